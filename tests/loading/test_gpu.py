"""Every recipe's batches on a GPU equal those on the CPU: `make test-gpu`.

Each test also runs with the code for devices on the CPU's own device, which needs no GPU.
"""

import pytest
import torch

from precomp import Loader, instance_masks
from precomp.loading import loader
from precomp.loading.batches.device import Device
from precomp.recipes import built_in_names
from tests.datasets import build
from tests.store.make_version import every_job

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    found = every_job(tmp_path_factory.mktemp("sources"), (("train", 10), ("val", 1)))
    maps = found["segmentation"] | {"views": None, "set": {"size": "24x16"}}
    return found | {"segmentation once": maps}


@pytest.fixture(scope="module", params=[*built_in_names(), "segmentation once"])
def shards(request, jobs, tmp_path_factory):
    return build(out=tmp_path_factory.mktemp("shards"), **jobs[request.param] | {"limit": 10})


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
