import accelerate
import pytest
import torch
from torch.utils.data import DataLoader

from precomp import Loader, UsageError
from precomp.integrations.accelerate import Accelerator
from tests.datasets import snippets
from tests.trainers import rectangles
from tests.trainers.gloo import on_ranks

SAMPLES = range(7)
"""Of three ranks with batches of two, two end on a padding row."""


def train(shards, folder, resume=False, skip=None):
    """Return the weights after two epochs, and each batch's samples and whether it stepped."""
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 3)
    loader = Loader(shards, batch_size=1, samples=SAMPLES)
    model, optimizer, batches = accelerator.prepare(
        model, torch.optim.Adam(model.parameters()), loader
    )
    if resume:
        accelerator.load_state(folder / "checkpoint")
    seen = []
    for epoch in range(loader.state_dict()["epoch"], 2):
        batches.set_epoch(epoch)
        for n, batch in enumerate(
            accelerator.skip_first_batches(batches, skip) if skip else batches
        ):
            with accelerator.accumulate(model):
                scores = model(batch["image"].float().mean((2, 3)) / 255)
                accelerator.backward(
                    torch.nn.functional.cross_entropy(
                        scores, batch["class_id"], ignore_index=-1, reduction="sum"
                    )
                )
                optimizer.step()
                optimizer.zero_grad()
            seen.append(
                (
                    accelerator.gather_for_metrics(batch["index"]).tolist(),
                    accelerator.sync_gradients,
                )
            )
            if (epoch, n, resume) == (1, 1, False):
                accelerator.save_state(folder / "checkpoint")
    accelerator.wait_for_everyone()
    return torch.cat([values.detach().flatten() for values in model.parameters()]), seen


def gathered(shards):
    """Return what is gathered of a whole pass that follows one that was left early."""
    accelerator = Accelerator(cpu=True)
    batches = accelerator.prepare(DataLoader(Loader(shards, "val", 2), batch_size=None))
    next(iter(batches))
    tensors, objects = [], []
    for batch in batches:
        tensors += accelerator.gather_for_metrics([batch["index"], batch["valid"]])[0].tolist()
        objects += accelerator.gather_for_metrics(list(map(str, batch["index"].tolist())))
    return tensors, objects


def refusals(shards):
    accelerator, loader = Accelerator(cpu=True), Loader(shards)
    optimizer = torch.optim.SGD(torch.nn.Linear(1, 1).parameters())
    with pytest.raises(UsageError, match="times too early"):
        accelerator.prepare(optimizer, loader, torch.optim.lr_scheduler.StepLR(optimizer, 1))
    with pytest.raises(UsageError, match="among 1 ranks"):
        accelerator.prepare(Loader(shards, rank=0, world_size=1))


def one_rank(shards, folder):
    if torch.distributed.is_initialized():
        refusals(shards)
    runs = train(shards, folder), train(shards, folder, True), train(shards, folder, True, 2)
    return *runs, gathered(shards)


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return rectangles.build(tmp_path_factory.mktemp("classify"), "classify")


@pytest.fixture(scope="module", params=[1, 2, 3])
def job(request, shards, tmp_path_factory):
    count, folder = request.param, tmp_path_factory.mktemp("job")
    return (
        [one_rank(shards, folder)]
        if count == 1
        else on_ranks(count, folder, one_rank, shards, folder)
    )


def test_each_sample_comes_once_and_in_the_order_of_one_rank(job, shards):
    alone = Loader(shards, samples=SAMPLES)
    order = [n for _ in range(2) for batch in alone for n in batch["index"].tolist()]
    assert sorted(order) == sorted([*SAMPLES] * 2)
    for (_, seen), *_, (tensors, objects) in job:
        assert [n for samples, _ in seen for n in samples] == order
        assert tensors == list(map(int, objects)) == list(range(5))


def test_an_epochs_last_batch_ends_the_accumulation(job):
    epoch = {1: [0, 1, 0, 1, 0, 1, 1], 2: [0, 1, 0, 1], 3: [0, 1, 1]}[len(job)]
    assert [stepped for _, stepped in job[0][0][1]] == epoch * 2


def test_load_state_resumes_within_an_epoch_and_skipping_then_skips_no_more(job):
    for (weights, seen), *resumed, _ in job:
        for other, rest in resumed:
            assert rest == seen[len(seen) // 2 + 2 :]
            assert torch.allclose(weights, other, atol=1e-7)


def test_batches_are_skipped_without_a_state(shards):
    accelerator = Accelerator(cpu=True)
    batches = accelerator.prepare(Loader(shards, "val", 2))
    rest = accelerator.skip_first_batches(batches, 1)
    assert [batch["index"].tolist() for batch in rest] == [[2, 3], [4]]
    assert (len(rest), len(list(batches))) == (2, 3)
    with pytest.raises(UsageError, match=r"accelerator\.skip_first_batches"):
        list(accelerate.skip_first_batches(batches, 1))


def test_a_validation_pass_that_was_left_early_is_not_resumed(shards, tmp_path):
    first, second = Accelerator(cpu=True), Accelerator(cpu=True)
    next(iter(first.prepare(Loader(shards, "val", 2))))
    first.save_state(tmp_path)
    batches = second.prepare(Loader(shards, "val", 2))
    second.load_state(tmp_path)
    assert len(list(batches)) == 3


def test_the_manuals_example_runs(shards, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shards").symlink_to(shards)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 64 * 64, 3))
    names = {"model": model, "optimizer": torch.optim.Adam(model.parameters()), "epochs": 2}
    (code,) = [each for each in snippets("docs/trainers.md") if "integrations.accelerate" in each]
    exec(code, names)
    names["accelerator"].load_state("checkpoint")
    assert names["loader"].state_dict()["epoch"] == 2
