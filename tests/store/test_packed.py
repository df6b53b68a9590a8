import numpy as np
import pytest

from precomp.images.packed import pack
from precomp.images.planes import planar
from tests import plain
from tests.datasets import build, plain_batch


@pytest.mark.parametrize("seed", range(20))
def test_every_packed_pixel_is_within_a_byte(seed):
    random = np.random.default_rng(seed)
    shape = (3, *(4 * random.integers(1, 80, 2)))
    levels = [np.arange(256), [0, 255], [0, 1, 2, 254, 255], [250, 253, 255]][seed % 4]
    pixels = plain.unpack(*pack(random.choice(levels, shape).astype(np.uint8)))
    assert pixels.shape == shape
    assert pixels.min() >= 0
    assert pixels.max() <= 255


def test_flat_blocks_gentle_ramps_and_black_on_white_are_exact():
    random = np.random.default_rng(0)
    flat = random.integers(0, 240, (3, 5, 6), np.uint8).repeat(4, 1).repeat(4, 2)
    ramp = flat + random.integers(0, 16, (20, 24), np.uint8)
    text = np.broadcast_to(random.choice([0, 255], (20, 24)).astype(np.uint8), flat.shape)
    for planes in (flat, ramp, text):
        np.testing.assert_array_equal(plain.unpack(*pack(planes)), planes)


def test_packed_photos_are_closer_than_jpeg_at_quality_95(real, tmp_path):
    images = {
        image: plain_batch(
            build(real / "data" / "coco_tiny", tmp_path / image, image=image, split="train", set={})
        )["image"]
        for image in ("raw", "packed", "jpeg")
    }

    def psnr(name):
        errors = ((images[name].astype(np.float32) - images["raw"]) ** 2).mean((1, 2, 3))
        return np.mean(10 * np.log10(255**2 / errors))

    assert psnr("packed") > psnr("jpeg") > 35


def test_planar_is_a_transpose():
    image = np.random.default_rng(0).integers(0, 256, (8, 12, 3), np.uint8)
    np.testing.assert_array_equal(planar(image), image.transpose(2, 0, 1))
