import gc
import os
import threading
from functools import partial

import numpy as np
import pytest
import torch

from precomp import Loader, UsageError, normalize
from precomp.loading.batches import maker
from precomp.loading.batches.buffers import Buffers
from precomp.loading.batches.prefetch import Prefetch
from tests.datasets import JOINTS, loader, stock_samples
from tests.threads import running, still_running


@pytest.fixture(autouse=True)
def no_earlier_threads():
    gc.collect()
    assert not still_running("precomp")


def test_batches_and_info_have_the_documented_keys(built):
    batches = Loader(built["packed"], batch_size=4)
    fields = {
        "image": ((3, 64, 80), "uint8"),
        "keypoints": ((3, 5, 3), "float32"),
        "heatmaps": ((6, 8, 10), "float32"),
        "pafs": ((10, 8, 10), "float32"),
        "loss_mask": ((1, 8, 10), "float32"),
        "index": ((), "int64"),
        "valid": ((), "bool"),
        "flipped": ((), "bool"),
        "to_source": ((2, 3), "float32"),
    }
    batch = next(iter(batches))
    assert {key: (value.shape, value.dtype) for key, value in batch.items()} == {
        key: ((4, *shape), getattr(torch, dtype)) for key, (shape, dtype) in fields.items()
    }
    assert all(value.is_contiguous() for value in batch.values())
    info = batches.info
    assert {key: (f["shape"], f["dtype"]) for key, f in info["fields"].items()} == fields
    assert (info["stride"], info["joints"], info["flip_pairs"]) == (8, JOINTS, [(1, 2), (3, 4)])
    assert info["limbs"] == [(0, 1), (0, 2), (1, 3), (4, 2), (3, 4)]
    assert info["classes"] == [{"name": "person", "source_id": 1}]
    stored = stock_samples(built["packed"])
    for index in batch["index"]:
        found = batches.source(index)
        assert found["image_id"] == stored[index]["source"]["image_id"]
        assert found["file"] == f"train/{found['image_id']}.png"


def test_only_the_named_fields_come(built):
    (some,), (whole,) = loader(built["raw"], fields=["pafs"]), loader(built["raw"])
    assert set(some) == {"pafs", "index", "valid", "flipped", "to_source"}
    np.testing.assert_array_equal(some["pafs"], whole["pafs"])


@pytest.mark.parametrize("tensors", ["torch", "numpy"])
def test_no_later_batch_overwrites_a_kept_slice(built, tensors):
    batches = loader(built["packed"], batch_size=4, tensors=tensors)
    kept = []
    for batch in (batch for _ in range(3) for batch in batches):
        kept += [(value[1:], np.asarray(value[1:]).copy()) for value in batch.values()]
    batches.close()
    for value, copy in kept:
        np.testing.assert_array_equal(value, copy)


def test_writing_into_a_batch_changes_no_later_one(built):
    expected = list(loader(built["packed"], batch_size=4))
    batches = loader(built["packed"], batch_size=4)
    for _ in range(2):
        batches.set_epoch(0)
        for batch, right in zip(batches, expected, strict=True):
            for key, value in batch.items():
                np.testing.assert_array_equal(value, right[key])
                value.fill(1)


def test_memory_is_used_again_only_once_dropped():
    take = partial(Buffers(keep=2).take, (100,), np.dtype("float32"))
    first = take(4)
    address, view = first.ctypes.data, torch.from_numpy(first)[2:]
    del first
    other = take(4)
    assert other.ctypes.data != address
    del view
    assert take(4).ctypes.data == address


def test_leaving_a_loop_stops_its_threads(built):
    batches = loader(built["raw"], batch_size=2, threads=3)
    for _ in batches:
        assert running("precomp")
        break
    assert not still_running("precomp")
    with pytest.raises(ZeroDivisionError):
        for _ in batches:
            raise ZeroDivisionError
    assert not still_running("precomp")


def test_dropping_a_pass_never_waits_for_its_threads():
    """The garbage collector may drop one while it holds a lock that those threads need."""
    started, release, outcomes = threading.Event(), threading.Event(), []

    def job():
        started.set()
        outcomes.append(release.wait(10))

    held = Prefetch(iter([job]), 1)
    started.wait()
    del held
    release.set()
    assert not still_running("precomp")
    assert outcomes == [True]


def test_close_stops_a_held_pass_which_then_cannot_pass_for_a_whole_one(built):
    with loader(built["raw"], batch_size=2) as batches:
        held = iter(batches)
        next(held)
    assert not still_running("precomp")
    with pytest.raises(UsageError, match="close"):
        next(held)


def test_an_error_in_a_thread_reaches_the_caller(built, monkeypatch):
    def fail(*_):
        raise MemoryError(threading.current_thread().name)

    batches = loader(built["raw"], batch_size=2)
    with monkeypatch.context() as patch:
        patch.setattr(maker, "chain_matrices", fail)
        with pytest.raises(MemoryError, match="precomp-loader"):
            list(batches)
    assert not still_running("precomp")
    assert len(list(batches)) == 35


def test_mapped_shards_hold_no_file_descriptors(built):
    before = len(os.listdir("/dev/fd"))
    batches = loader(built["raw"])
    assert sum(len(batch["index"]) for _ in range(3) for batch in batches) == 210
    assert len(os.listdir("/dev/fd")) <= before


def test_a_loader_outlives_a_change_of_folder(built, monkeypatch, tmp_path):
    monkeypatch.chdir(built["raw"].parent)
    batches = loader("raw")
    monkeypatch.chdir(tmp_path)
    assert len(next(iter(batches))["index"]) == 70


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "valid"}, "Did you mean val?"),
        ({"fields": ["heatmap"]}, "Did you mean heatmaps?"),
        ({"batch_size": 0}, "at least 1"),
        ({"batch_size": 2.5}, "whole number"),
        ({"threads": 0}, "at least 1"),
        ({"rank": 2, "world_size": 2}, "at most 1"),
        ({"tensors": "jax"}, "torch, numpy"),
        ({"tensors": "numpy", "device": "cuda"}, 'needs tensors="torch"'),
        ({"device": "gpu"}, "cannot use device='gpu'"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(built, options, message):
    with pytest.raises(UsageError) as error:
        Loader(built["raw"], **options)
    assert message in str(error.value)


@pytest.mark.parametrize("index", [-1, 70, 1.5])
def test_source_refuses_what_is_no_index(built, index):
    with pytest.raises(UsageError, match="index"):
        loader(built["raw"]).source(index)


def test_batches_go_to_the_device(built):
    batch = next(iter(Loader(built["raw"], device="meta")))
    assert {value.device.type for value in (*batch.values(), normalize(batch["image"]))} == {"meta"}
