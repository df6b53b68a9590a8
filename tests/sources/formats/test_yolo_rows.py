import json

import numpy as np
import pytest

from precomp import DataError
from precomp.sources.formats.yolo.rows import LabelRows

ROW, BOX = "0 .5 .5 .2 .4", [0.4, 0.3, 0.2, 0.4]
PENTAGON = "0 .4 .3 .6 .3 .6 .5 .5 .7 .4 .5"
DIAMOND = "0 .5 .3 .6 .5 .5 .7 .4 .5"


def read(lines, posed=False):
    rows = LabelRows(posed)
    found = [rows.annotation(line, f"line {n}", n, "a") for n, line in enumerate(lines, 1)]
    unused = rows.finish()
    return [json.loads(bytes(each.bbox)) for each in found], [
        " ".join(s.split()[1:5]) for s in unused
    ]


@pytest.mark.parametrize(
    ("lines", "unused"),
    [
        ([ROW, "0 .4 .3 .6 .3 .6 .7 .4 .7"], []),
        ([ROW, f"{ROW} .87", f"{ROW} 1"], ["confidences of 2 rows"]),
        ([f"{ROW} 0", f"{ROW} 17"], ["track ids of 2"]),
        ([f"{ROW} .87 1"], ["confidences of 1 row", "track ids of 1"]),
        ([ROW, f"{ROW} .87 1", f"{ROW} .5 12"], ["confidences of 2 rows", "track ids of 2"]),
        ([PENTAGON, "0 .4 .3 .6 .3 .5 .7"], ["polygons of 2 rows"]),
        ([f"{PENTAGON} .9"], ["polygons of 1 row", "confidences of 1 row"]),
        ([DIAMOND] * 9, ["angles of 9 rows"]),
        (
            [f"{DIAMOND} .9 1", f"{DIAMOND} .8 3"],
            ["angles of 2 rows", "confidences of 2 rows", "track ids of 2"],
        ),
    ],
)
def test_each_form_gives_the_box_and_names_what_is_dropped(lines, unused):
    boxes, said = read(lines)
    np.testing.assert_allclose(boxes, [BOX] * len(lines))
    assert said == unused


def test_declared_keypoints_are_named():
    assert read([f"{ROW} .5 .5 2"], posed=True) == ([pytest.approx(BOX)], ["keypoints of 1 row"])


def test_a_triangle_on_the_bottom_edge_stays_one_among_polygons():
    boxes, _ = read([PENTAGON, "0 .5 .5 .2 .4 .8 1"])
    assert boxes[1] == pytest.approx([0.2, 0.4, 0.6, 0.6])


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([ROW, f"{ROW} .87 1"], "line 2 could be a triangle, or a box with a confidence"),
        ([f"{ROW} .3", f"{ROW} 1.4"], "line 2 ends in a value.*angle"),
        (["0 .95 .5 .5 .2 .4"], "line 1 seems to have a confidence or track id before"),
        (["0 7 .5 .5 .2 .4"], "line 1 seems to have a confidence or track id before"),
        ([f"{ROW} .42 .35 .58 .66"] * 5, "kpt_shape"),
        ([f"{ROW} .42 .35 .97 .58 .66 .88"] * 5, "kpt_shape"),
        ([f"{ROW}{' .42 .35 .97 .58 .66 .88' * 8} .9"], "kpt_shape"),
        (["0 50 50 20 40 .9"], "line 1 has values in pixels"),
    ],
)
def test_rows_with_no_safe_reading_are_refused(lines, cause):
    with pytest.raises(DataError, match=cause):
        read(lines)


def random_rows(seed, points, values, posed):
    """Twelve boxes with keypoints in a small part of each, or as many polygons, near the centre."""
    random, lines = np.random.default_rng(seed), []
    for _ in range(12):
        centre, size = random.uniform(0.4, 0.6, 2), random.uniform(0.1, 0.4, 2)
        if posed:
            joints = centre + size * random.uniform(-0.45, -0.15, (points, 2))
            row = [
                *centre,
                *size,
                *np.pad(joints, ((0, 0), (0, values - 2)), constant_values=1).flat,
            ]
        else:
            turns = np.exp(
                2j * np.pi * (np.arange(points) + random.uniform(0, 0.3, points)) / points
            )
            row = (centre + size / 2 * np.column_stack([turns.real, turns.imag])).flat
        lines.append(" ".join(map(str, [0, *row])))
    return lines


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("points", "values"), [(1, 2), (2, 2), (2, 3), (3, 2), (4, 2)])
def test_a_box_with_a_few_keypoints_is_never_a_polygon(seed, points, values):
    lines = random_rows(seed, points, values, posed=True)
    for some in (lines, lines[:3], [ROW] * 20 + lines):
        with pytest.raises(DataError, match="kpt_shape"):
            read(some)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("points", [3, 4, 5, 6])
def test_short_polygons_near_the_centre_are_no_boxes_with_keypoints(seed, points):
    assert len(read(random_rows(seed, points, 2, posed=False))[0]) == 12
