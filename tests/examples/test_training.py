import json
import os
import re
import shutil
import socket
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
from PIL import Image

from precomp.demo.dataset import write_dataset
from tests.datasets import ROOT, build

SETTINGS = {
    "openpose": {"size": "64x64", "eval.size": "96x96", "stride": 4, "heatmaps.sigma": 3},
    "topdown": {"size": "64x64", "heatmaps.sigma": 4},
    "segmentation": {"size": "64x64"},
    "yolov2": {"size": "64x64", "stride": 16},
}


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    write_dataset(folder, {"train": 21, "val": 5})
    return folder


@pytest.fixture(scope="module")
def shards(figures, tmp_path_factory):
    @cache
    def of(recipe):
        out, settings = tmp_path_factory.mktemp(recipe), SETTINGS[recipe] | {"margin": 16}
        return build(figures, out, recipe=recipe, views=2, set=settings)

    return of


def printed(text, figure):
    return [float(value) for value in re.findall(rf"\b{figure} ([\d.]+)", text)]


def scored(run, shards, *more):
    lines = run("score.py", "checkpoint.pt", shards, *more).splitlines()
    return {name: float(value) for value, name in (line.split(maxsplit=1) for line in lines)}


def saved(path="checkpoint.pt"):
    return torch.load(path, weights_only=True)


def interrupted(run, monkeypatch, *arguments, steps):
    """Train YOLOv2, and stop as Ctrl-C would once that many steps are done."""
    step, left = torch.optim.AdamW.step, iter(range(steps))

    def or_stop(optimizer):
        if next(left, None) is None:
            raise KeyboardInterrupt
        step(optimizer)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(torch.optim.AdamW, "step", or_stop)
        run("train_yolov2.py", *arguments)


@pytest.mark.parametrize(
    ("recipe", "epochs", "figure", "gain"),
    [
        ("openpose", 12, "pck", 20),
        ("topdown", 5, "pck", 40),
        ("segmentation", 12, "miou", 0.1),
        ("yolov2", 12, "map50", 0.2),
    ],
)
@pytest.mark.slow
def test_each_example_learns_and_its_checkpoint_scores_alike(
    run, shards, recipe, epochs, figure, gain
):
    scores = printed(run(f"train_{recipe}.py", shards(recipe), "--epochs", epochs), figure)
    assert scores[-1] > scores[0] + gain
    assert scored(run, shards(recipe))[figure] == scores[-1]


def test_a_prediction_lies_on_the_upright_photo_and_needs_no_dataset(run, figures, shards):
    shutil.copytree(shards("topdown"), "shards")
    run("train_topdown.py", "--epochs", 2)
    scored(run, "shards", "--coco", "results.json")
    shutil.rmtree("shards")
    labels = json.loads((figures / "annotations" / "person_keypoints_val.json").read_bytes())
    x, y, width, height = next(a for a in labels["annotations"] if a["num_keypoints"])["bbox"]
    exif = Image.Exif()
    exif[0x0112] = 6
    with Image.open(figures / "val" / "0001.jpg") as photo:
        photo.rotate(90, expand=True).save("photo.png", exif=exif)
        upright = np.array(photo)

    box = "--box", x, y, x + width, y + height
    text = run("predict.py", "checkpoint.pt", "photo.png", *box, "--threshold", 0)
    points = np.array(re.findall(r"at ([-\d.]+), ([-\d.]+)", text), float)
    with open("results.json") as results:
        scored_points = np.reshape(json.load(results)[0]["keypoints"], (-1, 3))[:, :2]
    assert points == pytest.approx(scored_points + 0.5, abs=0.1)
    with Image.open("prediction.png") as picture:
        drawn = np.array(picture)
    assert 0 < (drawn != upright).any(axis=2).mean() < 0.05
    assert np.isin(drawn[int(points[-1, 1]), int(points[-1, 0])], 255).all()


def test_a_run_that_is_stopped_mid_epoch_ends_with_the_same_weights(run, shards, monkeypatch):
    arguments = shards("yolov2"), "--epochs", 3, "--save-every", 1
    run("train_yolov2.py", *arguments, "--checkpoint", "whole.pt")
    interrupted(run, monkeypatch, *arguments, steps=4)
    assert "resumed checkpoint.pt after 1.33 epochs" in run("train_yolov2.py", *arguments)
    torch.testing.assert_close(saved()["weights"], saved("whole.pt")["weights"], rtol=0, atol=0)


@pytest.mark.slow
def test_two_ranks_under_torchrun_finish_what_one_process_began(run, shards, monkeypatch):
    arguments = shards("yolov2"), "--epochs", "8", "--save-every", "1"
    interrupted(run, monkeypatch, *arguments, steps=19)
    with socket.create_server(("127.0.0.1", 0)) as free:
        place = "--master-addr", "127.0.0.1", "--master-port", str(free.getsockname()[1])
    torchrun = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *place
    done = subprocess.run(
        [*torchrun, ROOT / "examples" / "train_yolov2.py", *arguments, "--device", "cpu"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    assert done.stdout.count("resumed") == done.stdout.count("epoch 8/8") == 1
    # Of 21 samples, 13 were left for one step of 16, and a whole epoch then takes two.
    assert saved()["training"]["optimizer"]["state"][0]["step"] == 19 + 1 + 2
    assert scored(run, shards("yolov2"))["map50"] == printed(done.stdout, "map50")[-1] > 0


def test_a_run_goes_on_after_a_rebuild_only_when_told(run, figures, shards):
    run("train_yolov2.py", shards("yolov2"), "--epochs", 1)
    build(figures, "fewer", recipe="yolov2", limit=4, set=SETTINGS["yolov2"])
    with pytest.raises(SystemExit, match=r"Cannot resume.*pass --rebuilt"):
        run("train_yolov2.py", "fewer", "--epochs", 2)
    assert "epoch 2/2" in run("train_yolov2.py", "fewer", "--epochs", 2, "--rebuilt")


def test_the_wrong_shards_or_checkpoint_get_a_message_and_nothing_is_overwritten(run, shards):
    with pytest.raises(SystemExit, match="needs labels, which the recipe yolov2 lacks"):
        run("train_segmentation.py", shards("yolov2"))
    with pytest.raises(SystemExit, match=r"no checkpoint checkpoint\.pt"):
        run("predict.py", "checkpoint.pt", "photo.jpg")
    run("train_yolov2.py", shards("yolov2"), "--epochs", 1)
    with pytest.raises(SystemExit, match="differ in their"):
        run("train_segmentation.py", shards("segmentation"))
    with pytest.raises(SystemExit, match=r"photo\.jpg cannot be read"):
        run("predict.py", "checkpoint.pt", "photo.jpg")
    assert list(saved()["network"]["heads"]) == ["grid"]
