"""Every recipe's batches on a GPU equal those on the CPU: `make test-gpu`.

Each test also runs with the code for devices on the CPU's own device, which needs no GPU.
"""

import pytest
import torch

from precomp import Loader, instance_masks
from precomp.loading import loader
from precomp.loading.batches.device import Device
from tests.datasets import ROOT, build
from tests.store.make_version import once_jobs, tiny_jobs
from tests.stored import build_once

RECIPES = sorted(file.stem for file in (ROOT / "precomp" / "recipes").glob("*.toml"))
COUNTS = ("train", 10), ("val", 1)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    once, views = (make(tmp_path_factory.mktemp("src"), COUNTS) for make in (once_jobs, tiny_jobs))
    once["detect"] = once["instances"]
    return once, views


@pytest.fixture(scope="module", params=RECIPES)
def shards(request, jobs, tmp_path_factory):
    (once, views), recipe, out = jobs, request.param, tmp_path_factory.mktemp("shards")
    if recipe in once:
        return build_once(out=out, image="packed", **once[recipe] | {"recipe": recipe})
    one_person = {"src": views["topdown"]["src"], "recipe": recipe, "set": {"size": "48x64"}}
    return build(out=out, **views.get(recipe, one_person) | {"limit": 10})


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_batches_on_a_busy_device_equal_those_on_the_cpu(shards, device, layout, monkeypatch):
    options = {"batch_size": 2, "rank": 2, "world_size": 3, "layout": layout}
    with monkeypatch.context() as patch:
        if device == "cpu":
            patch.setattr(loader, "destination", lambda *_: Device(torch.device("cpu")))
        there = Loader(shards, device=device, **options)
    found, work = [], torch.ones((4096 if device == "cuda" else 2,) * 2, device=device)
    for _ in range(3):
        for batch in there:
            work @ work  # The clones below wait for it, while the batch itself is dropped.
            assert {value.device.type for value in batch.values()} == {device}
            found.append({key: value.clone() for key, value in batch.items()})

    here = Loader(shards, **options)
    for batch, expected in zip(found, (each for _ in range(3) for each in here), strict=True):
        assert list(batch) == list(expected)
        for key, value in expected.items():
            assert batch[key].dtype == value.dtype
            assert batch[key].cpu().equal(value), key
        if "masks" in batch:
            masks = [torch.cat(instance_masks(each, 2)).cpu() for each in (batch, expected)]
            assert masks[0].equal(masks[1])
