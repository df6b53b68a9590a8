import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch

import precomp
from experiments.trainers.shapes import write_shapes
from tests.datasets import digests, snippets

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": tempfile.mkdtemp()}

from ultralytics import YOLO
from ultralytics.models import yolo

from precomp.integrations import ultralytics as ours

TASKS = {
    "detect": ("yolo11n.yaml", "DetectionTrainer"),
    "segment": ("yolo11n-seg.yaml", "SegmentationTrainer"),
    "pose": ("yolo11n-pose.yaml", "PoseTrainer"),
}
SMALL = {"imgsz": 96, "batch": 4, "device": "cpu", "plots": False, "verbose": False}
STILL = dict.fromkeys(("mosaic", "scale", "translate", "fliplr", "hsv_h", "hsv_s", "hsv_v"), 0.0)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    splits = {"train": 13, "val": 19}
    return {task: str(write_shapes(tmp_path_factory.mktemp(task), task, splits)) for task in TASKS}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prepared(home, task, data, **settings):
    """A trainer from `home` that is ready for its first step."""
    model, name = TASKS[task]
    overrides = SMALL | {"model": model, "data": data, "project": str(Path.cwd())} | settings
    trainer = getattr(home or getattr(yolo, task), name)(overrides=overrides)
    trainer._setup_train()
    return trainer


def by_file(batches, overlap=True):
    """Each image's pixels and objects, in pixels, with the objects sorted from left to right."""
    found = {}
    for batch in batches:
        size = np.array(batch["img"].shape[:1:-1])
        for n, file in enumerate(batch["im_file"]):
            rows = batch["batch_idx"] == n
            boxes = batch["bboxes"][rows].numpy() * np.tile(size, 2)
            order = np.argsort(batch["cls"][rows, 0].numpy() * 1000 + boxes[:, 0] + boxes[:, 1] / 3)
            one = {"img": batch["img"][n].numpy().astype(float), "boxes": boxes[order]}
            one["cls"] = batch["cls"][rows].numpy()[order]
            if "masks" in batch:
                ids = torch.arange(1, len(boxes) + 1)[:, None, None]
                masks = batch["masks"][n] == ids if overlap else batch["masks"][rows] > 0
                one["masks"] = masks.numpy()[order]
                one["semantic"] = batch["sem_masks"][n].numpy()
            if "keypoints" in batch:
                one["points"] = (batch["keypoints"][rows].numpy() * [*size, 1])[order]
            if "ratio_pad" in batch:
                one["frame"] = [*batch["ori_shape"][n], *np.ravel(batch["ratio_pad"][n])]
            found[Path(file).name] = one
    return found


def assert_alike(found, expected, pixels):
    assert found.keys() == expected.keys()
    shared = either = 0
    for name, theirs in expected.items():
        mine = found[name]
        assert mine["img"].shape == theirs["img"].shape
        assert abs(mine["img"] - theirs["img"]).mean() < 5
        assert mine["cls"].tolist() == theirs["cls"].tolist()
        for key in {"boxes", "points"} & theirs.keys():
            np.testing.assert_allclose(mine[key], theirs[key], atol=pixels)
        if "masks" in theirs:
            both = mine["masks"] & theirs["masks"]
            shared, either = shared + both.sum(), either + (mine["masks"] | theirs["masks"]).sum()
            assert (mine["semantic"] == theirs["semantic"])[both.any(0)].sum() >= 0.9 * both.any(
                0
            ).sum()
    assert shared >= 0.8 * either


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("detect", {"fraction": 0.5, "classes": [0, 2], "fliplr": 1.0}),
        (
            "detect",
            {"single_cls": True, "fraction": [5, 0.5], "flipud": 1.0, "scale": (0.75, 0.75)},
        ),
        ("segment", {"classes": [1, 2], "fliplr": 1.0}),
        ("segment", {"overlap_mask": False, "mask_ratio": 2}),
        ("pose", {"fliplr": 1.0}),
    ],
)
def test_batches_equal_those_of_its_own_loader(data, task, settings):
    mine, theirs = (prepared(home, task, data[task], **STILL | settings) for home in (ours, None))
    overlap = settings.get("overlap_mask", True)
    for name in ("train_loader", "test_loader"):
        a, b = getattr(mine, name), getattr(theirs, name)
        assert (len(a), len(a.dataset), len(a.sampler)) == (len(b), len(b.dataset), len(b.sampler))
        found, expected = by_file(a, overlap), by_file(b, overlap)
        # They round a resized side up. In training, our box is the bounds of its mask's pixels.
        assert_alike(found, expected, 3 if (task, name) == ("segment", "train_loader") else 1.1)
        rows = [
            sorted(np.vstack([np.c_[x["cls"], x["bboxes"]] for x in each.dataset.labels]).tolist())
            for each in (a, b)
        ]
        np.testing.assert_allclose(np.sort(rows[0], 0), np.sort(rows[1], 0), atol=0.02)
    for name, one in expected.items():
        assert np.allclose(found[name]["frame"], one["frame"], atol=[0, 0, 0.02, 0.02, 1, 1])


def test_colour_and_mosaic_follow_the_arguments(data):
    def first_epoch(**settings):
        trainer = prepared(ours, "detect", data["detect"], **STILL | settings)
        return trainer, torch.cat([batch["img"] for batch in trainer.train_loader])

    _, still = first_epoch()
    for settings in ({"hsv_v": 0.4}, {"hsv_h": 0.2}, {"translate": 0.2}, {"seed": 1}):
        assert not first_epoch(**settings)[1].equal(still)
    trainer, mosaics = first_epoch(mosaic=1.0)
    assert not mosaics.equal(still)
    trainer._close_dataloader_mosaic()
    assert torch.cat([batch["img"] for batch in trainer.train_loader]).equal(still)


def results(trainer):
    with open(trainer.csv) as file:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]


def train(task, data, model=None, **settings):
    model = model or YOLO(TASKS[task][0])
    settings = SMALL | {"data": data, "epochs": 2, "project": str(Path.cwd())} | settings
    model.train(trainer=getattr(ours, TASKS[task][1]), **settings)
    return model


@pytest.mark.parametrize("task", TASKS)
def test_each_task_trains_plots_and_validates_from_a_folder_of_shards(data, task):
    shards = prepared(ours, task, data[task]).shards
    model = train(task, shards, plots=True, close_mosaic=1)
    rows = results(model.trainer)
    assert [row["epoch"] for row in rows] == [1, 2]
    assert all(
        0 < value < np.inf for key, value in rows[0].items() if "train/" in key and "sem" not in key
    )
    pictures = {file.name for file in model.trainer.save_dir.iterdir()}
    assert {"labels.jpg", "train_batch0.jpg", "results.png", "confusion_matrix.png"} <= pictures
    assert model.trainer.validator.seen == 19
    assert model.names == {0: "triangle", 1: "square", 2: "disc"}


def test_the_manuals_lines_build_once_and_a_label_fix_is_noticed(tmp_path, monkeypatch):
    write_shapes(tmp_path, "detect", {"train": 6, "val": 2})
    real = YOLO.train
    small = SMALL | {"epochs": 1, "project": str(tmp_path / "runs")}
    monkeypatch.setattr(YOLO, "train", lambda self, **given: real(self, **given | small))
    names = {}
    exec(snippets("docs/trainers.md")[0].replace("yolo11n.pt", "yolo11n.yaml"), names)
    shards = tmp_path / "precomp-shards" / "data-detect-96"
    times = {file: file.stat().st_mtime_ns for file in shards.rglob("*.tar")}
    before = digests(shards)
    assert prepared(ours, "detect", "data.yaml").shards == str(shards)
    assert digests(shards) == before
    assert times and times == {file: file.stat().st_mtime_ns for file in times}

    (tmp_path / "labels/train/train0000.txt").write_text("1 0.5 0.5 0.2 0.2\n2 .2 .2 .1 .1")
    images = prepared(ours, "detect", "data.yaml").train_loader.dataset
    fixed = [Path(file).stem for file in images.im_files].index("train0000")
    assert images.labels[fixed]["cls"].ravel().tolist() == [1, 2]


def test_a_resumed_run_gets_the_batches_that_it_would_have_got(data, serve):
    shards = Path(prepared(ours, "detect", data["detect"]).shards)
    seen = []

    class Stop(Exception):
        pass

    class Recording(ours.DetectionTrainer):
        stop_at = None

        def preprocess_batch(self, batch):
            if self.epoch == self.stop_at:
                raise Stop
            seen.append((self.epoch, int(batch["img"].sum())))
            return super().preprocess_batch(batch)

    settings = SMALL | {"data": serve(shards).url, "epochs": 3, "close_mosaic": 1}
    YOLO("yolo11n.yaml").train(trainer=Recording, project=str(Path.cwd()), **settings)
    whole, seen[:], Recording.stop_at = seen[:], [], 1
    stopped = YOLO("yolo11n.yaml")
    with pytest.raises(Stop):
        stopped.train(trainer=Recording, project=str(Path.cwd()), **settings)
    Recording.stop_at = None
    YOLO(stopped.trainer.last).train(trainer=Recording, resume=True)
    assert seen == whole
    assert len({total for _, total in whole}) == 12


@pytest.mark.parametrize(
    "name", ["degrees", "shear", "perspective", "mixup", "cutmix", "copy_paste"]
)
def test_an_argument_that_cannot_be_honoured_is_named(data, name):
    with pytest.raises(precomp.UsageError, match=f"{name}=0.5"):
        prepared(ours, "detect", data["detect"], **{name: 0.5})


def test_a_wrong_task_or_recipe_is_refused(data):
    with pytest.raises(precomp.UsageError, match="SegmentationTrainer"):
        YOLO("yolo11n-seg.yaml").train(
            data=data["segment"], trainer=ours.DetectionTrainer, project=str(Path.cwd())
        )
    with pytest.raises(precomp.DataError, match="--recipe instances"):
        prepared(ours, "segment", prepared(ours, "detect", data["detect"]).shards)


RANKS = """
import sys, torch
from ultralytics import YOLO
from precomp.integrations import ultralytics as ours

for task, (config, name) in {tasks}.items():
    seen = []

    class Recording(getattr(ours, name)):
        def preprocess_batch(self, batch):
            seen.append(list(batch["im_file"]))
            return super().preprocess_batch(batch)

    model = YOLO(config)
    model.train(trainer=Recording, data={data}[task], epochs=1, project={project!r}, **{small})
    trainer = model.trainer
    weights = torch.cat([each.flatten() for each in trainer.model.parameters()]).detach()
    objects = trainer.validator.metrics.nt_per_class
    objects = None if objects is None else int(objects.sum())
    torch.save((seen, weights, objects), f"{{task}}-{{torch.distributed.get_rank()}}.pt")
"""


def test_two_ranks_share_each_epoch_and_the_validation(tmp_path):
    splits = {"train": 12, "val": 7}
    data = {task: str(write_shapes(tmp_path / task, task, splits)) for task in TASKS}
    script = tmp_path / "ranks.py"
    script.write_text(RANKS.format(tasks=TASKS, data=data, small=SMALL, project=str(tmp_path)))
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*launch, "--master-addr=127.0.0.1", script], check=True, env=local, timeout=400)
    for task in TASKS:
        (a, weights, objects), (b, others, _) = (torch.load(f"{task}-{n}.pt") for n in (0, 1))
        files = sorted(Path(file).stem for batch in a + b for file in batch)
        assert files == [f"train{n:04d}" for n in range(12)]
        assert weights.equal(others)
        labels = (tmp_path / task / "labels/val").iterdir()
        assert objects == sum(len(file.read_text().splitlines()) for file in labels)
