import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

from precomp.recipes import load_recipe
from precomp.sources.files.images import read_image
from precomp.sources.record import BadSample, Record
from tests.datasets import SMALL, build, document, in_source, person, picture, stock_samples, write
from tests.datasets import plain_batch as batch_of


def encoded(image, kind, **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def run(data, size=None, **changes):
        (tmp_path / "a.jpg").write_bytes(data)
        record = Record("a.jpg", 1, size, path=str(tmp_path / "a.jpg"))
        return read_image(record, load_recipe("openpose", changes)).pixels

    return run


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("RGB", "JPEG", {"progressive": True}),
        ("L", "JPEG", {}),
        ("CMYK", "JPEG", {}),
        ("RGBA", "PNG", {}),
        ("P", "PNG", {"transparency": 0}),
        ("LA", "PNG", {}),
        ("1", "PNG", {}),
        ("RGB", "WEBP", {}),
        ("RGB", "BMP", {}),
        ("RGB", "TIFF", {}),
    ],
)
def test_any_kind_of_image_becomes_rgb_whatever_its_name(read, mode, kind, options):
    data = encoded(picture(0).convert(mode), kind, **options)
    pixels = read(data)
    assert (pixels.shape, pixels.dtype) == ((90, 120, 3), np.uint8)
    assert abs(pixels.astype(int) - Image.open(io.BytesIO(data)).convert("RGB")).max() <= 1


def test_sixteen_bits_keep_their_high_byte(read):
    deep = Image.fromarray(np.array([[0, 255, 256, 40000, 65535]], np.uint16))
    assert read(encoded(deep, "PNG"))[0, :, 1].tolist() == [0, 0, 1, 156, 255]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(9))
def test_exif_turns_an_image_unless_the_labels_or_recipe_say_not(read, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(picture(0), kind, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    stored = read(encoded(picture(0), kind))
    np.testing.assert_array_equal(read(data), upright)
    np.testing.assert_array_equal(read(data, upright.shape[1::-1]), upright)
    np.testing.assert_array_equal(read(data, exif="ignore"), stored)
    if orientation >= 5:
        np.testing.assert_array_equal(read(data, (120, 90)), stored)


@pytest.mark.parametrize(("mode", "kind"), [("RGB", "JPEG"), ("CMYK", "JPEG"), ("RGB", "PNG")])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_a_cut_image_is_bad_even_when_pillow_was_told_to_fill(read, monkeypatch, mode, kind, share):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    data = encoded(picture(0).convert(mode), kind)
    with pytest.raises(BadSample, match=r"a\.jpg") as error:
        read(data[: int(len(data) * share)])
    assert error.value.reason == "damaged image"
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_a_jpeg_with_its_middle_lost_is_bad(read):
    data = encoded(picture(0), "JPEG")
    with pytest.raises(BadSample):
        read(data[: len(data) // 2] + data[-2:])


def test_stray_bytes_between_jpeg_markers_do_no_harm(read):
    data = encoded(picture(0), "JPEG")
    np.testing.assert_array_equal(read(data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)), read(data))


def test_an_image_past_the_limit_is_refused_from_its_header(read):
    data = encoded(picture(0), "PNG")
    header = b"IHDR" + struct.pack(">II", 20000, 20000) + data[24:29]
    with pytest.raises(BadSample, match="20000x20000, past the limit"):
        read(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def test_a_wrong_size_names_both_and_the_way_out(read):
    data = encoded(picture(0), "PNG")
    with pytest.raises(BadSample, match=r"120x90, but .* 240x180.*rescale_labels=true"):
        read(data, (240, 180))
    with pytest.raises(BadSample, match="Turn the image"):
        read(data, (90, 120), rescale_labels=True)


def test_rescaled_labels_follow_the_resized_image(tmp_path):
    values = document()
    values["annotations"].append(person(keypoints=[], bbox=[50, 30, 20, 30]))
    file = write(tmp_path / "data" / "a.json", values)
    (before,) = stock_samples(build(file, tmp_path / "before"))
    picture(0, (240, 180)).save(tmp_path / "data" / "1.png")
    out = build(file, tmp_path / "after", set=SMALL | {"rescale_labels": True})
    np.testing.assert_allclose(in_source(batch_of(out))[0, 0, 0], [121, 41], atol=0.01)
    np.testing.assert_array_equal(stock_samples(out)[0]["loss_mask"], before["loss_mask"])


def test_public_awkward_images_read_as_pillow_shows_them(real, read):
    files = [file for file in (real / "data" / "awkward_images").iterdir() if file.suffix != ".md"]
    assert len(files) == 23
    for file in files:
        with Image.open(file) as image:
            shown = ImageOps.exif_transpose(image)
        deep = shown.mode.startswith("I")
        expected = (
            (np.asarray(shown) >> 8)[..., None] if deep else shown.convert("RGBA").convert("RGB")
        )
        assert abs(read(file.read_bytes()).astype(int) - expected).mean() < 0.5, file.name
