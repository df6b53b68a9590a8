import numpy as np
import pytest

from precomp.reports.pictures.colours import (
    LEFT,
    MASKED,
    MIDDLE,
    RIGHT,
    class_colour,
    joint_colours,
)
from precomp.reports.pictures.panels import Panel
from precomp.reports.pictures.sheet import spelled
from precomp.targets import yolo

SIZE = 64, 64


def panel(scale=1, size=SIZE):
    return Panel(size, scale, {"classes": []})


def where(layer, colour):
    """The left, top, right and bottom edges of the opaque pixels of that colour."""
    rows, columns = np.nonzero((layer.pixels == (*colour, 255)).all(axis=2))
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def test_joints_are_drawn_where_they_lie_in_the_colour_of_their_side():
    colours, _ = joint_colours(["right_eye", "nose", "left_eye", "tail"], [(0, 2)])
    people = np.array([[[5.25, 8.25, 2], [16.25, 20.25, 2], [26.25, 8.25, 2], [5, 28, 0]]])
    layer = panel(2).skeletons(people, [(1, 3)], colours)
    for (x, y, _), colour in zip(people[0], (RIGHT, MIDDLE, LEFT), strict=False):
        left, top, right, bottom = where(layer, colour)
        assert ((left + right) / 2, (top + bottom) / 2) == pytest.approx((2 * x, 2 * y), abs=0.5)
    assert not layer.pixels[48:].any()


def test_sides_follow_the_names_whatever_a_flip_swaps():
    assert joint_colours(["RKnee", "LKnee", "tail"], [])[0] == [RIGHT, LEFT, MIDDLE]
    assert joint_colours(["left ear", "tail"], [])[0] == [LEFT, MIDDLE]
    colours, legend = joint_colours(["a", "b", "c"], [(1, 2)])
    assert colours == [MIDDLE, LEFT, RIGHT]
    assert not any("left" in words for words, _ in legend)


def test_maps_colour_their_own_cells():
    maps = np.zeros((2, 4, 4), np.float32)
    maps[0, 1, 2] = 1
    for layer, colour in (
        (panel().pafs(maps), (255, 38, 38, 255)),
        (panel().maps(maps, [LEFT]), (*LEFT, 255)),
        (panel().loss_mask(1 - maps[:1]), (*MASKED, 140)),
    ):
        np.testing.assert_array_equal(layer.pixels[..., 3] > 0, maps[0].repeat(16, 0).repeat(16, 1))
        assert tuple(layer.pixels[16, 32]) == colour


@pytest.mark.parametrize("way", [(1, 0), (0, 1), (-1, 0), (0, -1)])
def test_a_pafs_arrow_has_its_head_where_it_points_and_its_hue_is_in_the_legend(way):
    layer = panel(size=(33, 33)).pafs(np.reshape(way, (2, 1, 1)).astype(np.float32))
    arrow = abs(layer.pixels.astype(int) - layer.pixels[0, 0]).sum(axis=2)
    y, x = np.indices(arrow.shape) - 16
    assert (arrow * (x * way[0] + y * way[1])).sum() > 0
    (words,) = (
        w for w, hue in layer.legend if abs(layer.pixels[0, 0, :3] - np.array(hue)).max() < 2
    )
    assert (
        words.split()[-1] == {(1, 0): "right", (0, 1): "down", (-1, 0): "left", (0, -1): "up"}[way]
    )


def test_the_grid_is_drawn_where_its_boxes_are():
    boxes, anchors = np.array([[4, 6, 20, 28, 2], [0, 0, 0, 0, -1]], np.float32), [(1, 2), (3, 3)]
    named = panel(2).boxes(boxes, "abc")
    grid = panel().grid(yolo.encode(boxes, anchors, (32, 32), stride=8), anchors)
    assert where(named, class_colour(3)) == where(grid, class_colour(3)) == (8, 12, 40, 56)
    assert [tag.text for tag in named.tags] == ["c"]


def test_a_label_map_names_each_class_inside_its_region():
    ids = np.zeros((8, 8), np.uint8)
    ids[4:], ids[:, 7] = 2, 255
    layer = panel(size=(128, 128)).labels(ids, ["sky", "car", "road"])
    assert where(layer, class_colour(2)) == (0, 64, 112, 128)
    assert [words for words, _ in layer.legend] == ["sky", "road", "stripes are ignore (255)"]
    assert [(tag.text, tag.y > 64) for tag in layer.tags] == [("sky", False), ("road", True)]


def test_a_name_in_another_script_is_spelled_in_letters_that_the_font_has():
    assert spelled("café\n猫 пёж\x1b") == r"cafe Mao pezh\x1b"
