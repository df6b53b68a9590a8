import numpy as np
import pytest
import torch
from PIL import Image

import precomp
from benchmarks.scenes import write_scenes
from precomp.reports.pictures import drawing
from precomp.reports.pictures.colours import LEFT, RIGHT
from precomp.reports.pictures.drawing import draw
from precomp.targets import BoxesField, LabelsField, MapsField, PixelsField, PointsField
from tests import labelled
from tests.datasets import ROOT, build, folders_dataset, loader, snippets


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    labelled.built(labelled.people(folder / "pose" / "src"), limit=3, changes={"size": "160x128"})
    labelled.built(labelled.things(folder / "boxes" / "src"), recipe="yolov2", limit=3)
    labelled.built(folders_dataset(folder / "labels" / "src"), "folders", limit=3)
    scenes = write_scenes(folder / "cameras" / "src", {"train": 3}, (96, 60))
    build(scenes, folder / "cameras" / "out", "cam2bev", set={"size": "48x32"})
    return {kind.name: kind / "out" for kind in folder.iterdir()}


def first(root, **options):
    batches = loader(root, **options)
    return next(iter(batches)), batches.info


@pytest.fixture
def panels(monkeypatch):
    """Draws, and gives the first sample's panels by their titles."""
    cards, sheet = [], drawing.sheet
    monkeypatch.setattr(drawing, "sheet", lambda *a: cards.append(a[1][0][0]) or sheet(*a))

    def drawn(*arguments):
        draw(*arguments, samples=1, size=160)
        return {
            panel.name: [*panel.layers.values(), panel][-1 - bool(panel.layers)]
            for panel in cards[-1].panels
        }

    return drawn


@pytest.mark.parametrize("kind", ["pose", "boxes", "labels", "cameras"])
def test_torch_and_numpy_in_either_layout_give_one_picture(roots, kind):
    pictures = []
    for options in ({}, {"tensors": "torch"}, {"layout": "nhwc", "tensors": "torch"}):
        batch, info = first(roots[kind], **options)
        outputs = {
            key: batch[key] for key in ("heatmaps", "pafs", "grid", "labels") if key in batch
        }
        pictures.append(draw(batch, info, outputs, samples=2, size=64))
    assert (pictures[0].dtype, pictures[0].shape[2]) == (np.uint8, 3)
    for other in pictures[1:]:
        np.testing.assert_array_equal(other, pictures[0])


def test_predicted_maps_lie_beside_their_targets_and_are_decoded_to_people(roots, panels):
    batch, info = first(roots["pose"], tensors="torch")
    outputs = {key: batch[key].clone().requires_grad_() for key in ("heatmaps", "pafs")}
    found = panels(batch, info, outputs)
    assert list(found) == [
        *("keypoints, loss_mask", "predicted keypoints", "heatmaps", "predicted heatmaps"),
        *("pafs", "predicted pafs"),
    ]
    for key in outputs:
        np.testing.assert_array_equal(found[key].pixels, found[f"predicted {key}"].pixels)
    for side in (LEFT, RIGHT):
        target, predicted = (
            np.argwhere((layer.pixels == (*side, 255)).all(axis=2)).mean(axis=0)
            for layer in list(found.values())[:2]
        )
        assert abs(target - predicted).max() < 8


def test_a_raw_grid_is_decoded_to_boxes_with_their_scores(roots, panels):
    batch, info = first(roots["boxes"])
    raw = np.zeros((3, 5, 8, 6, 8), np.float32)
    raw[:, :, 4] = -20
    raw[0, 0, 4:6, 3, 4] = 20
    found = panels(batch, info, raw.reshape(3, 40, 6, 8))
    assert [tag.text for tag in found["predicted boxes"].tags] == ["cup 1.00"]
    for key in ("predicted boxes", "predicted grid"):
        rows, columns = np.nonzero(found[key].pixels[..., 3])
        assert (columns.mean() + 0.5, rows.mean() + 0.5) == pytest.approx((90, 70), abs=1)


def test_class_scores_at_any_stride_become_a_label_map(roots, panels):
    batch, info = first(roots["labels"])
    scores = torch.zeros(3, 3, 8, 10, dtype=torch.bfloat16)
    scores[:, 2] = 1
    assert [name for name, _ in panels(batch, info, scores)["predicted labels"].legend] == [
        "right arm"
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30])
def test_a_network_that_has_diverged_is_still_drawn(roots, value):
    for kind, shapes in (
        ("pose", {"heatmaps": (3, 19, 16, 20), "pafs": (3, 38, 16, 20)}),
        ("boxes", {"grid": (3, 40, 6, 8)}),
    ):
        outputs = {key: np.full(shape, value, np.float32) for key, shape in shapes.items()}
        assert draw(*first(roots[kind]), outputs, samples=1, size=64).any()


def test_padding_rows_are_left_out_and_fields_may_be_missing_or_normalized(roots, panels):
    batch, info = first(roots["pose"])
    padded = batch | {"valid": np.array([False, True, False])}
    alone = {key: rows[1:2] for key, rows in batch.items()}
    np.testing.assert_array_equal(draw(padded, info, size=64), draw(alone, info, size=64))
    assert list(panels(*first(roots["pose"], fields=["pafs"]))) == ["pafs"]
    assert panels({"image": precomp.normalize(batch["image"])}, info)["image"].pixels.std() > 20


class Own:
    def __init__(self, field, value):
        self.field, self.value = field, value

    def render(self, scene):
        return self.value


def test_users_own_targets_are_drawn_by_their_kind(tmp_path, panels):
    depth = np.full((2, 16, 20), 7.0)
    depth[1, :8] = 3
    targets = [
        Own(MapsField("depth", 4, (7.0, 7.0), None), depth),
        Own(LabelsField("parts", 3, None, planes=2), np.full((2, 64, 80), 2)),
        Own(PointsField("tips", 1, 1, None), np.array([[[20, 30, 2]]])),
        Own(BoxesField("faces", 1, 9, None), np.array([[10, 20, 30, 40, 7]])),
        Own(PixelsField("thermal", "raw"), np.full((64, 80, 3), 77, np.uint8)),
    ]
    src = labelled.people(tmp_path / "src")
    labelled.built(src, targets=targets, limit=1, split="train", changes={"margin": 0})
    batch, info = first(tmp_path / "out", layout="nhwc")
    found = panels(batch, info, {each.field.name: batch[each.field.name] for each in targets})
    for prefix in ("", "predicted "):
        assert found[f"{prefix}depth"].pixels[[0, -1], 0, 3].tolist() == [255, 0]
        assert [tag.text for tag in found[f"{prefix}parts 1"].tags] == ["parts 2"]
        assert found[f"{prefix}tips"].pixels[60, 40, 3] == 255
        assert [tag.text for tag in found[f"{prefix}faces"].tags] == ["7"]
        assert (found[f"{prefix}thermal"].pixels == 77).all()


def test_wrong_arguments_say_what_is_wanted(roots):
    batch, info = first(roots["pose"])
    for arguments, message in (
        ((batch, batch), "loader.info"),
        ((batch, loader(roots["pose"], "val").info), "that loader's info"),
        (({"index": batch["index"]}, info), "no pixels or targets"),
        ((batch, info, batch["heatmaps"]), "a dict keyed like the batch, with heatmaps or pafs"),
        ((batch, info, {"pafs": batch["pafs"][:1]}), "3 rows"),
        ((batch, info, {"pafs": batch["heatmaps"]}), r"\(batch, 38, rows, columns\)"),
        (
            (*first(roots["labels"]), np.zeros((3, 64, 80))),
            "integer ids like its target, or scores",
        ),
    ):
        with pytest.raises(precomp.UsageError, match=message):
            draw(*arguments)


def test_the_pages_python_runs(roots, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("docs", "precomp-demo"):
        (tmp_path / folder).mkdir()
    (tmp_path / "shards").symlink_to(roots["labels"])
    (tmp_path / "precomp-demo" / "shards").symlink_to(roots["pose"])
    names = {"model": torch.nn.Conv2d(3, 3, 1)}
    for code in snippets("docs/inspecting.md"):
        exec(code, names)
    assert names["loss"].isfinite()
    assert Image.open("docs/preview.png").width > 900
    assert (ROOT / "docs" / "preview.png").stat().st_size < 300_000
