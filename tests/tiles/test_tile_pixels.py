import ctypes
import mmap

import cv2
import numba
import numpy as np
import pytest

from precomp.images.packed import pack
from precomp.kernels import simd, vectors
from precomp.kernels.lanes import vector_code
from precomp.tiles.colour import draw_colours, recolour
from precomp.tiles.pixels import place_pixels
from precomp.tiles.placement import frame_tiles
from precomp.tiles.stored import BadTileError, encode_pixels
from precomp.tiles.tiling import Colour
from precomp_schemas.recipe import CropSettings as Crop
from tests.tiles.scenes import CROPS, SHAPES, SIZE, buffers, drawn, each_tile

PADDING = (114, 3, 250)
IMAGES = [np.random.default_rng(w).integers(0, 256, (3, h, w), np.uint8) for w, h in SHAPES]


def between_guards(array, at_end):
    """Return a copy that touches a page which cannot be read."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, (array.nbytes // page + 3) * page), np.uint8)
    for start in (0, len(memory) - page):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0)
    copy = memory[-page - array.nbytes : -page] if at_end else memory[page : page + array.nbytes]
    copy[:] = array.ravel()
    return copy


def unpacked(image):
    _, height, width = image.shape
    base, step, index = pack(np.pad(image, ((0, 0), (0, -height % 4), (0, -width % 4)), "edge"))
    levels = np.stack([index & 15, index >> 4], axis=-1).reshape(len(index), -1)
    base, step = (each.astype(int).repeat(4, 1).repeat(4, 2) for each in (base, step))
    return (base + levels * step)[:, :height, :width]


def triangle(centres, step, size):
    weights = np.maximum(1 - abs(np.arange(size) + 0.5 - centres[:, None]) / max(abs(step), 1), 0)
    return weights / weights.sum(axis=1, keepdims=True)


def plain_pixels(tiles, images, index):
    out = np.empty((len(index), 3, *tiles.size[::-1]))
    out[:] = np.reshape(PADDING, (3, 1, 1))
    for n, t, place, xs, ys in each_tile(tiles):
        across, down = map(triangle, (xs, ys), tiles.maps[n, t, :, 0], tiles.shapes[n, t])
        out[n, :, *place] = down @ images[index[n, t]] @ across.T
    return out


def placed(tiles, stored, index, storage="raw", colours=None):
    out = np.zeros((len(index), 3, *tiles.size[::-1]), np.uint8)
    place_pixels(tiles, buffers(stored, index), storage, PADDING, out, colours)
    return out


@pytest.mark.parametrize("name", CROPS)
@pytest.mark.parametrize("storage", ["raw", "packed", "decoded"])
def test_tiles_equal_a_plain_resize_and_read_nothing_outside_the_member(name, storage):
    tiles, index = drawn(name)
    if storage == "decoded":
        stored = [np.dstack([*image, image[0]]) for image in IMAGES]
    else:
        stored = [encode_pixels(image, storage) for image in IMAGES]
    images = [unpacked(image) for image in IMAGES] if storage == "packed" else IMAGES
    expected = plain_pixels(tiles, images, index)
    for at_end in (False, True):
        out = placed(tiles, [between_guards(each, at_end) for each in stored], index, storage)
        assert abs(out - expected).max() < 4
        assert abs((out - expected).mean()) < 0.1


@pytest.mark.parametrize("scale", [0.1, 0.23, 0.49, 0.5, 0.55, 0.75, 0.97, 1, 1.3, 2])
def test_even_noise_matches_the_antialiased_resize_of_torch(scale):
    torch = pytest.importorskip("torch")
    image, size = IMAGES[5], np.rint(SHAPES[5] * scale).astype(int)
    crop, canvas = Crop(fit="none", place="top-left"), (size[0] + -size[0] % 4, size[1])
    tiles = frame_tiles(crop, canvas, SHAPES[5][None, None], size[None, None])
    out = placed(tiles, [encode_pixels(image, "raw")], np.zeros((1, 1), int))[..., : size[0]]
    expected = torch.nn.functional.interpolate(
        torch.tensor(image[None]).float(), size[::-1].tolist(), mode="bilinear", antialias=True
    )
    assert ((out - expected.numpy()) ** 2).mean() <= (255**2 / 10**5 if scale != 1 else 0)


def test_a_window_of_a_large_image_reads_only_its_own_strip_and_rows():
    image = np.random.default_rng(0).integers(0, 256, (3, 400, 3000), np.uint8)
    cells = between_guards(encode_pixels(image, "raw"), False)
    band = 32 * 384
    for start, stop in ((0, 148 * band), (172 * band, len(cells))):
        start, stop = (at // mmap.PAGESIZE * mmap.PAGESIZE for at in (start, stop))
        at = ctypes.c_void_p(cells.ctypes.data + start)
        assert not ctypes.CDLL(None).mprotect(at, stop - start, 0)
    shapes = np.array([[[3000, 400]]])
    tiles = frame_tiles(Crop(fit="none"), SIZE, shapes, shapes, corners=np.array([[1500, 200]]))
    out = placed(tiles, [cells], np.zeros((1, 1), int))
    assert (out[0] == image[:, 200:270, 1500:1600]).all()


def test_pixels_of_another_size_are_refused():
    tiles, index = drawn("jitter")
    stored = [encode_pixels(image, "raw") for image in IMAGES]
    stored[4] = stored[4][:-1]
    with pytest.raises(BadTileError, match="tile 0 of sample 4 does not match"):
        placed(tiles, stored, index)


def plain_colour(image, hue, saturation, value, brightness, contrast, *hole):
    hsv = cv2.cvtColor(image.transpose(1, 2, 0).astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0] + 360 * hue) % 360
    hsv[..., 1:] = np.minimum(hsv[..., 1:] * (saturation, value), 1)
    rgb = 255 * cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
    rgb = np.clip((rgb * brightness - 128) * contrast + 128, 0, 255)
    left, top, right, bottom = map(int, hole)
    rgb[top:bottom, left:right] = PADDING
    return rgb.transpose(2, 0, 1)


@pytest.mark.parametrize(
    "colour", [Colour(0.015, 0.7, 0.4), Colour(1, 1, 1), Colour(0, 0, 0, 1, 1, 0.5), Colour(0.5)]
)
def test_colour_equals_a_change_in_floating_point_hsv(colour):
    images = np.repeat(IMAGES[0][None], 40, axis=0)
    images[:, :, :20] = images[:, :, :20] // 85 * 85  # Greys, and channels that tie.
    images[:, :, 20:30] //= 32
    colours = draw_colours(colour, (97, 61), 0, 0, np.arange(40))
    expected = [plain_colour(image, *row) for image, row in zip(images, colours, strict=True)]
    recolour(images, colours, PADDING)
    assert abs(images - expected).max() < 3.5
    assert abs(images - expected).mean() < 0.4


def test_colour_in_tiles_equals_colour_afterwards_and_spares_the_padding():
    tiles, index = drawn("mosaic")
    stored = [encode_pixels(image, "raw") for image in IMAGES]
    colours = draw_colours(Colour(0.3, 0.7, 0.4, 0.2, 0.2, 0.5), SIZE, 0, 0, np.arange(len(index)))
    expected = placed(tiles, stored, index)
    changed = expected.copy()
    recolour(changed, colours, PADDING)
    for n, _, place, _, _ in each_tile(tiles):
        expected[n, :, *place] = changed[n, :, *place]
    assert (placed(tiles, stored, index, colours=colours) == expected).all()


@pytest.mark.parametrize("native", [True, False])
def test_vector_operations_give_the_same_bits_without_avx2(native, monkeypatch):
    if not native:
        monkeypatch.setattr(vectors, "_has_avx2", lambda: False)

    @vector_code
    def operations(at):
        a, b = (at.load(np.uint8, 64).take(range(start, start + 32)) for start in (0, 32))
        wide = a.view(np.int16), b.view(np.int16)
        (at + 64).store(vectors.shuffle(a, b & 15))
        (at + 96).store(vectors.dot_pairs(a, b.view(np.int8) >> 1))
        (at + 128).store(vectors.multiply_rounded(*wide))
        (at + 160).store(vectors.narrow(wide[0] >> 6, wide[1] >> 6))

    data = np.random.default_rng(0).integers(0, 256, (6, 32), np.uint8)
    numba.njit(lambda data: operations(simd.address(data)))(data)
    (a, b), wide = data[:2], data[:2].view(np.int16).astype(int)
    assert (data[2] == a[(b & 15) + (np.arange(32) & 16)]).all()
    products = a.astype(int) * (b.view(np.int8) >> 1)
    assert (data[3].view(np.int16) == products.reshape(-1, 2).sum(axis=1)).all()
    assert (data[4].view(np.int16) == wide[0] * wide[1] + 16384 >> 15).all()
    assert (data[5] == np.clip(wide >> 6, 0, 255).reshape(2, 2, 8).swapaxes(0, 1).ravel()).all()
