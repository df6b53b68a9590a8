"""The counts of objects that reach no target equal a recount of the stored views."""

import numpy as np
import pytest

from precomp.reports.summary import summary_lines
from precomp.store.manifest import read_manifest
from precomp.summary.statistics import lost_object_lines, split_statistics
from tests.datasets import SMALL, build, plain_batch, stock_samples
from tests.labelled import built, things

ZOOMED = {"view.scale": [3.0, 4.0]}


def test_people_outside_every_view_are_counted(source, tmp_path):
    out = build(source, tmp_path, views=3, limit=30, split="train", set=SMALL | ZOOMED)
    seen = []
    for view in range(3):
        people = np.concatenate([each["keypoints"] for each in stock_samples(out, view=view)])
        x, y, v = people.transpose(2, 0, 1)
        seen.append(((x >= 0) & (x < 96) & (y >= 0) & (y < 80) & (v > 0)).any(axis=1))
    unseen = (~np.any(seen, axis=0)).sum()
    assert 0 < unseen < (~seen[0]).sum()
    assert split_statistics(read_manifest(out), "train")["objects_in_no_view"] == unseen
    line = f"train: {unseen} of {len(people)} people in no stored view"
    assert line in "".join(summary_lines(out, read_manifest(out)))


def test_boxes_outside_every_view_are_counted(tmp_path):
    manifest = built(things(tmp_path / "src"), recipe="yolov2", changes=ZOOMED, views=2)
    seen = []
    for view in range(2):
        stored = stock_samples(tmp_path / "out", view=view)
        seen.append([])
        for left, top, right, bottom, _ in np.concatenate([each["boxes"] for each in stored]):
            kept = max(min(right, 160) - max(left, 0), 0) * max(min(bottom, 128) - max(top, 0), 0)
            seen[-1].append(kept >= 0.25 * (right - left) * (bottom - top))
    unseen = (~np.any(seen, axis=0)).sum()
    assert split_statistics(manifest, "train")["objects_in_no_view"] == unseen > 0


@pytest.mark.parametrize("copies", [1, 2])
def test_boxes_that_the_grid_cannot_hold_are_counted(tmp_path, copies):
    def nested(boxes, split):
        return np.array([[20, 20, 40, 40, 1], [20.5, 20.5, 39, 39, 2]])[:copies]

    manifest = built(things(tmp_path / "src", nested), recipe="yolov2", split="val")
    assert plain_batch(tmp_path / "out", "val")["grid"][:, :, 4].sum() == 6
    assert split_statistics(manifest, "val")["boxes_missing_from_grid"] == 6 * (copies - 1)
    text = "".join(lost_object_lines(manifest))
    assert "val: 6 of 12 boxes missing from the grid" in text if copies == 2 else not text
