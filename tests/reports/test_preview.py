import numpy as np
import pytest
from PIL import Image

from precomp.reports import overlays
from precomp.reports.preview import write_preview
from precomp.store.manifest import read_manifest
from precomp.targets import yolo
from tests.datasets import SMALL, build

BLACK = np.zeros((32, 32, 3), np.uint8)


def test_joints_are_drawn_where_they_lie_in_the_colour_of_their_side():
    colours = overlays.joint_colours(["right_eye", "nose", "left_eye", "tail"], [(0, 2)])
    people = np.array(
        [[[5.5, 8.5, 2], [16.5, 20.5, 1], [26.5, 8.5, 2], [5.5, 28.5, 0]]], np.float32
    )
    drawn = overlays.with_skeletons(BLACK, people, [(1, 3)], colours)
    found = [tuple(drawn[y, x]) for x, y in ((5, 8), (16, 20), (26, 8), (5, 28), (10, 25))]
    assert found == [overlays.RIGHT, overlays.MIDDLE, overlays.LEFT, (0, 0, 0), (0, 0, 0)]


def test_maps_colour_their_own_cells():
    maps = np.zeros((2, 4, 4), np.float32)
    maps[0, 1, 2] = 1
    for drawn, colour in (
        (overlays.with_pafs(BLACK, maps), (255, 0, 0)),
        (overlays.with_heatmaps(BLACK, maps, [overlays.LEFT]), overlays.LEFT),
        (overlays.with_loss_mask(BLACK, 1 - maps[:1]), (153, 0, 120)),
    ):
        expected = BLACK.copy()
        expected[8:16, 16:24] = colour
        np.testing.assert_array_equal(drawn, expected)


@pytest.mark.parametrize("changes", [{}, {"pafs": False, "loss_mask": False}, {"heatmaps": False}])
def test_the_sheet_shows_both_sides_below_its_legend(source, tmp_path, changes):
    root = build(source, tmp_path / "out", limit=3, set=SMALL | changes)
    write_preview(root, read_manifest(root), tmp_path / "sheet.png")
    with Image.open(tmp_path / "sheet.png") as sheet:
        pixels = np.asarray(sheet)[60:].astype(int)
    for colour in (overlays.LEFT, overlays.RIGHT):
        assert (abs(pixels - colour).max(axis=2) < 8).sum() > 200


def test_the_grid_is_drawn_where_its_boxes_are():
    boxes, anchors = np.array([[4, 6, 20, 28, 2], [0, 0, 0, 0, -1]], np.float32), [(1, 2), (3, 3)]
    grid = yolo.encode(boxes, anchors, (32, 32), stride=8)
    for drawn in (
        overlays.with_boxes(BLACK, boxes, "ab "),
        overlays.with_grid(BLACK, grid, anchors),
    ):
        rows, columns = np.nonzero((drawn == overlays.class_colours()[2]).all(axis=2))
        found = columns.min(), rows.min(), columns.max(), rows.max()
        np.testing.assert_allclose(found, boxes[0, :4], atol=1)


@pytest.mark.parametrize(
    ("source", "name", "recipe"),
    [
        ("mpii", "mpii", "hourglass"),
        ("aic", "aic", "cpm-mobile"),
        ("voc", "voc2012", "yolov2"),
        ("yolo", "yolo_coco128", "yolov2"),
        *(
            ("coco", n, "yolov2")
            for n in ("cvat_coco", "coco_wrong_boxes", "roboflow_chess", "labelme2coco")
        ),
        *(("folders", n, "segmentation") for n in ("camvid_11class", "cityscapes_color")),
        *(("folders", n, "segmentation") for n in ("slag_color_csv", "labelme_voc_palette")),
    ],
)
def test_public_datasets_build_with_their_default_recipe_and_preview(
    real, tmp_path, source, name, recipe
):
    root = build(real / "data" / name, tmp_path, source, set={}, limit=3, on_error="fail")
    manifest = read_manifest(root)
    assert (manifest.recipe.name, manifest.splits["train"].bad_samples) == (recipe, ())
    write_preview(root, manifest, tmp_path / "sheet.png")
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert len(sheet.getcolors(2**24)) > 1000
