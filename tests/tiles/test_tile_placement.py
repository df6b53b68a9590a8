import numpy as np
import pytest
from msgspec.structs import replace

from precomp.geometry import inverse, whole_view
from precomp.tiles.placement import draw_tiles, frame_tiles
from precomp.tiles.stored import BadTileError
from precomp.tiles.tiling import covering_windows, draw_partners, windows_per_epoch
from precomp_schemas.recipe import CropSettings as Crop
from tests.tiles.scenes import CROPS, SHAPES, SIZE, drawn, each_tile


def many(crop, size, shape, count=4000):
    shapes = np.tile(shape, (count, 4 if crop.mosaic else 1, 1))
    crop = replace(crop, flip_horizontal=0)
    return draw_tiles(crop, size, 0, 0, np.arange(count), shapes, shapes)


def windows(tiles):
    """Return `(B, 2, 2)`: the start and end in the stored image of each first tile."""
    step, origin = tiles.maps[:, :1, :, 0], tiles.maps[:, :1, :, 1]
    return np.sort(origin + step * tiles.rects[:, 0].reshape(-1, 2, 2), axis=1)


@pytest.mark.parametrize("name", CROPS)
def test_a_draw_depends_on_the_sample_and_not_on_its_batch(name):
    tiles, index = drawn(name)
    keys = np.array([17, 3])
    shapes = SHAPES[index[keys]]
    for seed, epoch in ((1, 2), (2, 1), (1, 3)):
        again = draw_tiles(CROPS[name], SIZE, seed, epoch, keys, shapes, shapes)
        assert np.array_equal(again.maps, tiles.maps[keys]) == ((seed, epoch) == (1, 2))


@pytest.mark.parametrize("name", CROPS)
def test_tiles_lie_within_their_images_and_do_not_overlap(name):
    tiles, _ = drawn(name, 300)
    cover = np.zeros((300, *SIZE[::-1]), int)
    for n, t, place, xs, ys in each_tile(tiles):
        cover[n, *place] += 1
        assert cover[n, *place].shape == (len(ys), len(xs))
        for centres, side in zip((xs, ys), tiles.shapes[n, t], strict=True):
            assert 0 < centres.min() <= centres.max() < side
    assert cover.max() == 1
    for each, content in zip(cover, tiles.content, strict=True):
        ys, xs = np.nonzero(each)
        expected = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] if len(xs) else [0] * 4
        assert content.tolist() == expected


def test_a_mosaic_meets_in_the_middle_half_of_its_scaled_canvas():
    tiles = many(Crop(1, (0.5, 1.5), shift=0.1), (640, 640), (640, 480))
    scales = 1 / tiles.maps[:, 3, 0, 0]
    meeting = -tiles.maps[:, 3, :, 1] / tiles.maps[:, 3, :, 0]
    rng, shares = np.random.default_rng(0), np.linspace(0.05, 0.95, 10)
    scale, point, shift = rng.uniform((0.5, -320, -64), (1.5, 320, 64), (50000, 3)).T
    expected = np.quantile(320 + scale * point + shift, shares)
    assert np.allclose(np.quantile(scales, shares), 0.5 + shares, atol=0.03)
    assert np.allclose(np.quantile(meeting, shares, axis=0).T, expected, atol=20)
    assert np.allclose(tiles.maps[:, 0, :, 1] + tiles.maps[:, 0, :, 0] * meeting, (640, 480))


def test_only_the_share_of_mosaics_has_partners_and_more_tiles():
    crop = Crop(0.3, fit="short")
    partners = draw_partners(crop, 0, 0, np.arange(4000), 5)
    mosaic = partners[:, 0] >= 0
    assert mosaic.mean() == pytest.approx(0.3, abs=0.03)
    assert set(partners[mosaic].ravel()) == set(range(5))
    assert (many(crop, SIZE, (90, 90)).shown[:, 1:].any(axis=1) == mosaic).all()


def test_jitter_keeps_small_images_at_the_top_left_and_moves_over_large_ones():
    tiles = many(Crop(scale=(0.1, 2), shift=0.1, place="top-left"), (100, 100), (100, 100))
    start, large = windows(tiles)[:, 0], tiles.maps[:, 0, 0, 0] < 0.9
    assert not tiles.content[:, :2].any()
    assert (tiles.content[large, 2:] == 100).all()
    room = 100 - 100 * tiles.maps[large, 0, :, 0]
    assert (start[large] / room).mean() == pytest.approx(0.5, abs=0.02)


def test_a_resized_crop_fills_the_output_with_a_window_in_range():
    crop = Crop(area=(0.08, 1), aspect=(3 / 4, 4 / 3))
    tiles = many(crop, (224, 224), (500, 400))
    width, height = np.diff(windows(tiles), axis=1)[:, 0].T
    assert (tiles.content == (0, 0, 224, 224)).all()
    assert np.quantile(width * height / 200000, [0, 1]) == pytest.approx([0.08, 1], abs=0.02)
    assert np.quantile(width / height, [0, 1]) == pytest.approx([3 / 4, 4 / 3], abs=0.02)
    assert np.allclose(windows(many(crop, (224, 224), (3000, 30), 5)), [[1480, 0], [1520, 30]])


def test_windows_at_the_own_scale_see_the_edges_as_often_as_the_middle():
    seen = np.zeros(2000)
    for start, end in windows(many(Crop(fit="none"), (400, 400), (2000, 2000)))[..., 0].astype(int):
        seen[start:end] += 1
    assert seen.min() > 0.85 * seen[1000]
    assert windows_per_epoch(np.array([[8000, 8000], [100, 1280]]), (640, 640)).tolist() == [156, 2]


@pytest.mark.parametrize("short_side", [None, 30])
def test_evaluation_frames_the_whole_image_as_views_do(short_side):
    sources = 3 * SHAPES[:, None]
    tiles = frame_tiles(Crop(), SIZE, SHAPES[:, None], sources, short_side)
    matrices = tiles.to_source(np.tile(3 * np.eye(2, 3), (len(SHAPES), 1, 1, 1)))
    for (matrix,), (source,) in zip(matrices, sources, strict=True):
        assert np.allclose(matrix, inverse(whole_view(source, SIZE, short_side))[:2])


def test_evaluation_can_take_the_centre_at_a_short_side():
    shapes = np.array([[[1024, 512]]])
    tiles = frame_tiles(Crop(area=(0.08, 1)), (224, 224), shapes, shapes, 256)
    assert windows(tiles).tolist() == [[[288, 32], [736, 480]]]


def test_evaluation_windows_cover_the_image_and_overlap():
    corners = covering_windows((1000, 50), SIZE, 0.2)
    assert corners[[0, -1]].tolist() == [[0, 0], [900, 0]]
    assert np.diff(corners[:, 0]).max() <= 80


@pytest.mark.parametrize("shape", [(0, 5), (5, -1), (70000, 5)])
def test_impossible_shapes_are_refused(shape):
    with pytest.raises(BadTileError, match="impossible size"):
        many(Crop(), SIZE, shape, 1)
