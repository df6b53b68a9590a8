import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

from precomp import Evaluator, UsageError
from tests.datasets import loader, snippets
from tests.metrics.scoring import build, camera_scene, evaluated

RANK = """
import json, sys, torch.distributed as dist, precomp
path, folder, rank = sys.argv[1:]
dist.init_process_group("gloo", f"file://{folder}/meeting", rank=int(rank), world_size=2)
loader = precomp.Loader(path, "val", 2)
evaluator = precomp.Evaluator(loader)
found = []
for lazy_rank in ("1", None):
    evaluator.reset()
    for n, batch in enumerate(loader):
        if n or rank != lazy_rank:
            evaluator.update(batch, batch)
    try:
        found.append(evaluator.compute())
    except precomp.UsageError as error:
        found.append(str(error))
if rank == "1":
    evaluator.write_coco(f"{folder}/ranks.json")
print(json.dumps(found))
dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def shards(built):
    return built["raw"]


@pytest.fixture(scope="module")
def figures(shards):
    found = evaluated(shards).compute()
    assert 10 < found["pck"] < 100  # Some joints are outside their images.
    return found


def test_figures_are_plain_floats_and_nothing_is_printed(shards, capfd):
    found = evaluated(shards).compute()
    assert {type(value) for value in found.values()} == {float}
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    "options", [{"layout": "nhwc"}, {"shuffle": True}, {"tensors": "torch"}, {"batch_size": 5}]
)
def test_figures_do_not_depend_on_how_batches_come(shards, figures, options):
    batches = loader(shards, "val", **{"batch_size": 3} | options)
    evaluator = Evaluator(batches)
    for batch in batches:
        evaluator.update(batch, batch)
    assert evaluator.compute() == figures


def test_the_loader_need_not_read_the_targets(shards, figures):
    images = loader(shards, "val", 2, fields=["image"])
    evaluator = Evaluator(images)
    for batch, targets in zip(images, loader(shards, "val", 2), strict=True):
        evaluator.update(batch, targets)
    assert evaluator.compute() == figures


def test_an_update_after_compute_begins_the_next_pass(shards, figures):
    batches = loader(shards, "val", 2)
    evaluator, found = Evaluator(batches), []
    for factor in (1, 0, 1):
        for batch in batches:
            evaluator.update(batch, batch | {"heatmaps": batch["heatmaps"] * factor})
        found.append(evaluator.compute())
    assert found[0] == found[2] == figures == evaluator.compute()
    assert found[1]["pck"] == 0


def test_an_incomplete_or_doubled_pass_is_refused(shards, figures, tmp_path):
    batches = loader(shards, "val", 2)
    evaluator = Evaluator(batches)
    with pytest.raises(UsageError, match="0 of 5 samples"):
        evaluator.compute()
    first, second, third = batches
    for batch in (first, third):
        evaluator.update(batch, batch)
    with pytest.raises(UsageError, match="3 of 5 samples"):
        evaluator.write_coco(tmp_path / "results.json")
    for batch in (second, second):
        evaluator.update(batch, batch)
    with pytest.raises(UsageError, match="2 samples came more than once, such as index 2"):
        evaluator.compute()
    evaluator.reset()
    for batch in batches:
        evaluator.update(batch, batch)
    assert evaluator.compute() == figures


@pytest.mark.parametrize("tensors", ["numpy", "torch"])
def test_padding_rows_are_left_out(shards, figures, tensors):
    evaluator = Evaluator(loader(shards, "val"))
    for rank in range(7):  # The last two have nothing but padding.
        for batch in loader(shards, "val", 2, rank=rank, world_size=7, tensors=tensors):
            evaluator.update(batch, batch)
    assert evaluator.compute() == figures


def test_one_ranks_share_is_no_pass(shards):
    batches = loader(shards, "val", rank=0, world_size=2)
    evaluator = Evaluator(batches)
    for batch in batches:
        evaluator.update(batch, batch)
    with pytest.raises(UsageError, match="among 2 ranks"):
        evaluator.compute()


@pytest.mark.slow
def test_two_ranks_get_the_figures_of_one_and_fail_together(shards, figures, tmp_path):
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, "-c", RANK, shards, tmp_path]
    ranks = [
        subprocess.Popen([*command, rank], stdout=subprocess.PIPE, env=os.environ | loopback)
        for rank in "01"
    ]
    try:
        for rank in ranks:
            refusal, found = json.loads(rank.communicate(timeout=180)[0].splitlines()[-1])
            assert "3 of 5 samples" in refusal
            assert found == figures
    finally:
        for rank in ranks:
            rank.kill()
    evaluated(shards).write_coco(tmp_path / "alone.json")
    assert (tmp_path / "ranks.json").read_bytes() == (tmp_path / "alone.json").read_bytes()


def test_evaluating_needs_no_torch(shards, figures):
    code = (
        "import json, sys; sys.modules['torch'] = None; import precomp\n"
        "loader = precomp.Loader(sys.argv[1], 'val', tensors='numpy'); (batch,) = loader\n"
        "precomp.flip_back({'pafs': batch['pafs']}, loader.info)\n"
        "evaluator = precomp.Evaluator(loader); evaluator.update(batch, batch)\n"
        "print(json.dumps(evaluator.compute()))"
    )
    done = subprocess.run([sys.executable, "-c", code, shards], capture_output=True, check=True)
    assert json.loads(done.stdout) == figures


def test_the_rest_of_a_resumed_pass_is_refused_and_the_next_is_whole(shards, figures):
    before, batches = loader(shards, "val", 2), loader(shards, "val", 2)
    next(iter(before))
    batches.load_state_dict(before.state_dict())
    evaluator = Evaluator(batches)
    for batch in batches:
        evaluator.update(batch, batch)
    with pytest.raises(UsageError, match=r"3 of 5 samples.*resumed"):
        evaluator.compute()
    evaluator.reset()
    for batch in batches:
        evaluator.update(batch, batch)
    assert evaluator.compute() == figures


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_matrices_that_were_cast_to_half_precision_move_nothing(shards, tmp_path, half):
    batches, results = loader(shards, "val", 2, tensors="torch"), []
    evaluator = Evaluator(batches)
    for dtype in (torch.float32, half):
        for batch in batches:
            evaluator.update(batch | {"to_source": batch["to_source"].to(dtype)}, batch)
        evaluator.write_coco(tmp_path / "results.json")
        found = json.loads((tmp_path / "results.json").read_bytes())
        results.append(np.array([each["keypoints"] for each in found]))
    assert results[1] == pytest.approx(results[0], abs=0.002)


def test_a_copy_for_a_spawned_rank_scores_alike(tmp_path):
    batches = loader(camera_scene(tmp_path)[1], "val")
    evaluators = [Evaluator(batches)]
    evaluators.append(pickle.loads(pickle.dumps(evaluators[0])))
    (batch,) = batches
    for evaluator in evaluators:
        evaluator.update(batch, batch)
    assert evaluators[0].compute() == evaluators[1].compute() != {}


def test_a_training_split_is_refused(shards):
    with pytest.raises(UsageError, match="training split"):
        Evaluator(loader(shards, "train"))


@pytest.mark.parametrize("options", [{"pck_threshold": 0}, {"conf": 2}, {"sigmas": -1}])
def test_wrong_settings_are_refused_before_any_pass(shards, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        Evaluator(loader(shards, "val"), **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: (b["image"], b), "batch first"),
        (lambda b: (b, b["heatmaps"]), "dict with 'heatmaps' and 'pafs'"),
        (lambda b: (b, b | {"pafs": b["pafs"][:1]}), "has 5 rows"),
        (lambda b: (b, b | {"pafs": b["pafs"][:, 2:]}), r"\(batch, 10, rows, columns\)"),
        (lambda b: (b, b | {"heatmaps": b["heatmaps"][:, :, 1:]}), "no whole stride"),
        (lambda b: (b | {"flipped": np.ones(5, bool)}, b), "augment=False"),
        (lambda b: (b | {"index": b["index"] + 1}, b), "not from the split"),
    ],
)
def test_a_wrong_update_is_refused_and_leaves_no_trace(shards, figures, call, message):
    batches = loader(shards, "val")
    evaluator, (batch,) = Evaluator(batches), batches
    with pytest.raises(UsageError, match=message):
        evaluator.update(*call(batch))
    evaluator.update(batch, batch)
    assert evaluator.compute() == figures


def test_the_manuals_python_runs(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("coco", source, "shards", recipe="topdown", limit=3)
    names = {"model": torch.nn.Conv2d(3, 5, 4, 4)}
    for code in snippets("docs/evaluation.md"):
        exec(code.replace('"cuda"', '"cpu"'), names)
    assert len(json.loads((tmp_path / "results.json").read_bytes())) == names["loader"].num_samples
    assert names["keypoints"].shape == (len(names["image"]), 5, 3)

    class Module(names["Scored"]):
        def training_step(self, batch):
            return self.model(batch["image"].to(self.dtype)).mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0)

        def validation_step(self, batch):
            self.evaluator.update(batch, batch["heatmaps"])

    train, validation = (loader("shards", split, 1, tensors="torch") for split in ("train", "val"))
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = names["lightning"].Trainer(
        accelerator="cpu", max_epochs=2, precision="bf16-true", **quiet
    )
    assert len(validation) > trainer.num_sanity_val_steps > 0
    trainer.fit(Module(names["model"], validation), train, validation)
    expected = evaluated("shards").compute()
    assert trainer.callback_metrics["pck"].item() == pytest.approx(expected["pck"], rel=0.01)
    assert expected["pck"] > 0
    (scores,) = trainer.validate(
        names["Scored"](names["model"], validation), validation, verbose=False
    )
    assert set(scores) == set(expected)
