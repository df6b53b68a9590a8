import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from benchmarks.scenes import write_scenes
from precomp import DataError, UsageError
from precomp.targets import (
    BoxesField,
    LabelsField,
    LabelsFlip,
    MapsField,
    MapsFlip,
    PixelsField,
    PointsField,
)
from tests.datasets import boxes_dataset, build, loader, snippets

MIRROR = MapsFlip((0,), (1,))


@dataclass
class Own:
    field: object
    make: object

    def render(self, scene):
        return self.make(scene)


def test_the_docs_target_builds_on_workers_and_loads_without_its_code(tmp_path):
    boxes_dataset(tmp_path / "data" / "coco", [("train", 40)])
    code = snippets("docs/own-targets.md")[0].replace("targets=", "views=1, workers=2, targets=")
    (tmp_path / "script.py").write_text(code)
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, capture_output=True)
    (batch,) = loader(tmp_path / "shards")
    checked = 0
    for maps, boxes in zip(batch["centres"], batch["boxes"], strict=True):
        for x1, y1, x2, y2, number in boxes:
            if number >= 0 and min(x1, y1) > 0 and max(x2, y2) < 416:
                assert maps[0, int((y1 + y2) / 8), int((x1 + x2) / 8)] > 0.9
                checked += 1
    assert checked > 30
    assert batch["flipped"].any()


def test_every_stored_kind_can_be_ones_own(source, tmp_path):
    targets = [
        Own(PixelsField("negative", "raw"), lambda scene: 255 - scene.pixels),
        Own(
            LabelsField("bright", 2, LabelsFlip("x", (0,), (0, 1))),
            lambda s: s.pixels[..., 0] > 128,
        ),
        Own(PointsField("heads", 3, 1, (0,)), lambda scene: scene.keypoints[:, :1]),
        Own(BoxesField("whole", 1, 1, (0,)), lambda scene: [[0, 0, *scene.canvas, 0]]),
    ]
    (batch,) = loader(build(source, tmp_path, limit=10, targets=targets))
    np.testing.assert_array_equal(batch["negative"], 255 - batch["image"])
    np.testing.assert_array_equal(batch["bright"], batch["image"][:, 0] > 128)
    np.testing.assert_array_equal(batch["heads"], batch["keypoints"][:, :, :1])
    assert batch["whole"].tolist() == [[[0, 0, 80, 64, 0]]] * 10


def test_targets_get_contiguous_pixels_and_one_view_at_a_time(source, tmp_path):
    calls = []

    def noting(name):
        def render(scene):
            calls.append((name, scene.to_source.tobytes(), scene.pixels.flags.c_contiguous))
            return blank(scene)

        return Own(MapsField(name, 8, (0.0,), MIRROR), render)

    build(source, tmp_path, limit=2, views=3, workers=1, targets=[noting("a"), noting("b")])
    names, views, contiguous = zip(*calls, strict=True)
    assert len(set(views)) >= 6
    assert names == ("a", "b") * (len(calls) // 2)
    assert views[::2] == views[1::2]
    assert all(contiguous)


def blank(scene):
    return np.zeros((1, scene.canvas[1] // 8, scene.canvas[0] // 8))


def test_a_field_with_no_flip_rule_turns_flipping_off(source, tmp_path, capsys):
    out = build(source, tmp_path, limit=20, targets=[Own(MapsField("depth", 8, (0,), None), blank)])
    assert not next(iter(loader(out)))["flipped"].any()
    assert "the field depth has no flip rule" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (Own, "is not"),
        (Own("maps", blank), "MapsField"),
        (Own(MapsField("my.maps", 8, (0,), MIRROR), blank), r"\$\.name"),
        (Own(MapsField("heatmaps", 8, (0,), MIRROR), blank), "the name heatmaps is taken"),
        (Own(MapsField("source", 8, (0,), MIRROR), blank), "the name source is taken"),
        (Own(MapsField("a", 32, (0,), MIRROR), blank), "multiples of 32"),
        (Own(MapsField("a", 8, (0, 0), MIRROR), blank), "flip rule of a"),
        (Own(MapsField("a", 8, (1,), MapsFlip((0,), (-1,))), blank), "fill values"),
        (
            Own(MapsField("a", 4, (0,), MIRROR), blank),
            r"train/1.png, but the field a takes \(1, 20, 24\)",
        ),
        (Own(MapsField("a", 8, (0,), MIRROR), lambda s: blank(s) + np.nan), "finite"),
        (Own(MapsField("a", 8, (0,), MIRROR), lambda s: blank(s) + 1e6), "float16"),
        (Own(LabelsField("a", 2, None), lambda s: np.full(s.canvas[::-1], 2)), "ids below 2"),
        (Own(PointsField("a", 1, 1, (0,)), lambda s: np.ones((2, 1, 3))), "up to 1"),
    ],
    ids=range(13),
)
def test_a_target_that_breaks_its_word_is_refused_before_any_write(
    source, tmp_path, target, message
):
    with pytest.raises(UsageError, match=message):
        build(source, tmp_path / "out", limit=2, targets=[target])
    assert not (tmp_path / "out").exists()


class Level:
    field = MapsField("level", 8, (0,), MIRROR)

    def __init__(self, value):
        self.value = value

    def render(self, scene):
        return blank(scene) + self.value


def test_a_rerun_notices_a_changed_target(source, tmp_path, capsys):
    for _ in range(2):
        build(source, tmp_path, limit=2, targets=[Level(1)], quiet=False)
    assert "nothing to do" in capsys.readouterr().out
    with pytest.raises(DataError, match="level's target"):
        build(source, tmp_path, limit=2, targets=[Level(2)])


def test_maps_of_ones_own_turn_cam2bevs_upending_flip_off(tmp_path, capsys):
    config = write_scenes(tmp_path, {"train": 1}, (48, 30))
    target = Own(MapsField("depth", 8, (0,), MIRROR), blank)
    out = build(
        config, tmp_path / "out", "cam2bev", set={"size": "32x16", "flip": True}, targets=[target]
    )
    assert not loader(out).info["flip"]
    assert "depth cannot be mirrored as a view from above" in capsys.readouterr().err
