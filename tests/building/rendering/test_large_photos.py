"""Training views come from photos decoded at a half, a quarter or an eighth of their size."""

import json
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from precomp import geometry
from precomp.images import photos
from precomp.images.photos import BadSample, stored_photo
from precomp.recipes import load_recipe
from tests.datasets import build, document, loader, person

RECIPE = load_recipe("openpose")
WIDTH, HEIGHT = 1001, 801
UNDO = {6: 8, 8: 6}


def waves(x, y):
    """A slip of one source pixel changes them by up to three grey levels."""
    return 128 + 100 * np.sin(np.stack([x, y, (x + y) / 2]) / 33)


def save_waves(file, orientation=1):
    y, x = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    image = Image.fromarray(waves(x, y).round().astype(np.uint8).transpose(1, 2, 0))
    image.getexif()[ExifTags.Base.Orientation] = UNDO.get(orientation, orientation)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image).save(file, quality=98, exif=exif if orientation > 1 else b"")
    return file


def build_photo(file, box=(400, 300, 200, 200), size="64x48", **options):
    values = document() | {"annotations": [person(1, [500, 400, 2] * 5) | {"bbox": box}]}
    values["images"] = [{"id": 1, "file_name": file.name, "width": WIDTH, "height": HEIGHT}]
    (source := file.with_name("train.json")).write_text(json.dumps(values))
    settings = {"size": size, "margin": 16}
    return build(source, file.with_name("out"), image="raw", workers=1, set=settings, **options)


@pytest.fixture
def reductions(monkeypatch):
    """Of the photos that are read."""
    found, turned = set(), photos.Photo.turned

    def noted(photo, turn):
        found.add(photo.reduction)
        return turned(photo, turn)

    monkeypatch.setattr(photos.Photo, "turned", noted)
    return found


@pytest.mark.parametrize(
    ("name", "orientation"),
    [*(("a.jpg", n) for n in range(1, 9)), ("a.png", 1), ("a.png", 7), ("a.tif", 6)],
)
def test_pixels_lie_where_to_source_says(tmp_path, reductions, name, orientation):
    save_waves(tmp_path / name, orientation)
    out = build_photo(tmp_path / name, views=3)
    assert reductions == {4}
    with loader(out) as views:
        for _ in range(3):
            (batch,) = views
            rows, columns = np.mgrid[:48, :64] + 0.5
            x, y = np.tensordot(batch["to_source"][0], [columns, rows, np.ones_like(rows)], 1)
            inside = (x > 30) & (x < WIDTH - 30) & (y > 30) & (y < HEIGHT - 30)
            assert inside.mean() > 0.5
            # Filters lower the waves. A shift would add to each a part of its slope.
            found = batch["image"][0][:2, inside] - 128.0
            for channel, place in zip(found, (x[inside] / 33, y[inside] / 33), strict=True):
                parts = np.stack([np.sin(place), np.cos(place)], axis=1)
                height, slope = np.linalg.lstsq(parts, channel)[0]
                assert 95 < height < 101
                assert abs(33 * slope / height) < 0.5


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize(("scale", "factor"), [(3, 1), (0.25, 1), (0.24, 2), (0.1, 4), (0.01, 8)])
def test_it_keeps_twice_the_pixels_that_are_seen(tmp_path, name, scale, factor):
    file = str(save_waves(tmp_path / name))
    photo, _ = stored_photo(name, file, RECIPE, lambda size: scale)
    assert (photo.size, photo.reduction) == ((WIDTH, HEIGHT), factor)
    expected = np.asarray(Image.open(file).reduce(factor))
    assert photo.pixels.shape == expected.shape
    assert abs(photo.pixels.astype(int) - expected).mean() < 1.5


@pytest.mark.parametrize(("side", "factor"), [(60, 1), (800, 4)])
def test_a_small_person_keeps_the_photos_detail(tmp_path, reductions, side, factor):
    box = 500 - side / 2, 400 - side / 2, side, side
    build_photo(save_waves(tmp_path / "a.jpg"), box, "48x64", recipe="topdown", views=1)
    assert reductions == {factor}


def test_a_photo_that_is_yet_to_be_turned_keeps_enough_for_its_upright_size(tmp_path):
    file = str(save_waves(tmp_path / "a.jpg", 6))
    photo, _ = stored_photo(
        "a.jpg", file, RECIPE, lambda size: 0.2 if size == (WIDTH, HEIGHT) else 0.01
    )
    assert (photo.size, photo.reduction) == ((HEIGHT, WIDTH), 2)


@pytest.mark.parametrize(("scale", "period"), [(0.26, 4.5), (0.13, 9), (0.12, 9), (0.06, 19)])
def test_stripes_too_fine_for_the_view_alias_little_more_than_from_the_whole_photo(
    tmp_path, scale, period
):
    stripes = np.tile(128 + 100 * np.sin(2 * np.pi * np.arange(1600) / period), (400, 1))
    Image.fromarray(stripes.astype(np.uint8)).save(file := str(tmp_path / "a.jpg"), quality=98)

    def left_over(photo):
        matrix = geometry.affine(*[scale * photo.reduction] * 2)
        return geometry.warp(photo.pixels, matrix, (90, 20)).std()

    whole, reduced = (
        stored_photo("a.jpg", file, RECIPE, how)[0] for how in (None, lambda size: scale)
    )
    assert left_over(reduced) < left_over(whole) + 8


def lossless_jpeg(image, padding=b""):
    """Each value is predicted from its left, and each size of difference has a code of 4 bits."""
    values = image.astype(int)
    predicted = np.roll(values, 1, axis=1)
    predicted[1:, 0], predicted[0, 0] = values[:-1, 0], 128

    def code(difference):
        size = abs(difference).bit_length()
        rest = f"{(difference - (difference < 0)) % (1 << size):0{size}b}"
        return f"{size:04b}{rest[:size]}"

    def segment(marker, body):
        return struct.pack(">BBH", 255, marker, len(body) + 2) + body

    bits = "".join(map(code, (values - predicted).ravel().tolist()))
    bits += "1" * (-len(bits) % 8)
    parts = [
        b"\xff\xd8" + segment(0xEE, b"Adobe\0d" + bytes(5)) + padding,
        segment(0xC3, struct.pack(">BHHB", 8, *image.shape) + b"R\x11\0G\x11\0B\x11\0"),
        segment(0xC4, bytes([0, 0, 0, 0, 9, *[0] * 12, *range(9)])),
        segment(0xDA, b"\3R\0G\0B\0\1\0\0"),
        int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0") + b"\xff\xd9",
    ]
    return b"".join(parts)


@pytest.mark.parametrize("padding", [b"", b"\xff\xff"])
def test_a_lossless_jpeg_is_decoded_whole(tmp_path, padding):
    image = np.random.default_rng(0).integers(256, size=(100, 120, 3), dtype=np.uint8)
    (file := tmp_path / "a.jpg").write_bytes(lossless_jpeg(image, padding))
    photo, _ = stored_photo("a.jpg", str(file), RECIPE, lambda size: 0.01)
    np.testing.assert_array_equal(photo.pixels, image)


def test_a_cut_file_is_still_noticed(tmp_path):
    file = save_waves(tmp_path / "a.jpg")
    file.write_bytes(file.read_bytes()[:-2000])
    with pytest.raises(BadSample, match=r"a\.jpg cannot be decoded"):
        stored_photo("a.jpg", str(file), RECIPE, lambda size: 0.01)


@pytest.mark.parametrize("name", ["openpose", "hourglass", "topdown", "segmentation", "yolov2"])
def test_no_view_is_larger_than_the_bound(name):
    recipe, random = load_recipe(name), np.random.default_rng(0)
    output, canvas, shares = (192, 256), (224, 288), []
    for _ in range(300):
        image = tuple(random.integers(20, 5000, 2).tolist())
        boxes = [tuple(random.uniform(1, 900, 4)) for _ in range(2)]
        draw = geometry.draw_view(recipe.view, random.random(8).tolist(), plain=False)
        if recipe.person:
            matrix = geometry.person_view(boxes[1], recipe.person.padding, output, canvas, draw)
        else:
            matrix = geometry.window_view(image, output, canvas, recipe.view.fit, (), draw)
        bound = geometry.largest_scale(recipe, image, output, canvas, boxes)
        shares.append(np.linalg.norm(matrix[:2, :2], 2) / bound)
    assert 0.9 < max(shares) < 1 + 1e-9
