"""The code that serves a GPU, on the CPU's device. test_gpu.py has the tests that need one."""

import contextlib
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from precomp import DataError, Loader
from precomp.loading import loader
from precomp.loading.batches import device
from precomp.loading.order.ranks import gather_objects
from tests.datasets import build
from tests.loading.test_damage import SHARD, copy, overwrite  # noqa: F401

CPU = torch.device("cpu")


def through(to, monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(loader, "destination", lambda *_: to)
        return Loader(*arguments, **options)


def assert_same(found, expected):
    for there, here in zip(found, expected, strict=True):
        assert list(there) == list(here)
        for key in here:
            assert there[key].is_contiguous()
            assert there[key].dtype == here[key].dtype
            assert torch.equal(there[key].cpu(), here[key]), key


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("recipe", ["openpose", "topdown"])
def test_maps_expanded_by_torch_equal_the_kernels(source, tmp_path, monkeypatch, recipe, layout):
    out = build(source, tmp_path, recipe=recipe, limit=20, split="train")
    options = {"batch_size": 3, "rank": 2, "world_size": 3, "layout": layout}
    found = list(through(device.Device(CPU), monkeypatch, out, **options))
    assert not found[-1]["valid"].all()
    assert any(batch["flipped"].any() for batch in found)
    assert_same(found, Loader(out, **options))


def test_only_the_set_cells_are_copied(built, monkeypatch):
    to, sizes = device.Device(CPU), []
    to._copy = lambda array: sizes.append(array.size) or device.Device._copy(to, array)
    batches = through(to, monkeypatch, built["raw"], batch_size=70, fields=["pafs"])
    batch = to.hand_over(batches._current().batch(batches._order.epoch(0)))
    cells = int(batch["pafs"].count_nonzero())
    assert sorted(sizes)[-2:] == [cells, cells]


@pytest.mark.parametrize("offset", [0, 2, 4])
def test_a_cell_outside_the_maps_never_reaches_the_device(copy, monkeypatch, offset):  # noqa: F811
    overwrite(copy, "heatmaps.npy", offset, b"\xff\xff")
    with pytest.raises(DataError, match=f"{SHARD}.*has a cell outside"):
        list(through(device.Device(CPU), monkeypatch, copy, verify=False))


class PretendCuda:
    """Notes each copy's source, which must be unchanged when its event is waited for."""

    def __init__(self, monkeypatch):
        self.side, self.pinned, self.claimed, self.ended = object(), [], [], 0
        self.thread = threading.local()
        empty, to = torch.empty, torch.Tensor.to

        def allocate(*shape, pin_memory=False, **options):
            tensor = empty(*shape, **options)
            self.pinned += [tensor.numpy()] * pin_memory
            return tensor

        def start_copy(tensor, place, non_blocking, **options):
            assert non_blocking
            assert self.thread.stream is self.side
            array = tensor.numpy()
            if array.nbytes > 1000:
                assert any(np.shares_memory(array, memory) for memory in self.pinned)
            self.thread.copies.append((array.ctypes.data, array.tobytes()))
            return to(tensor, place, **options)

        monkeypatch.setattr(torch, "empty", allocate)
        monkeypatch.setattr(torch.Tensor, "to", start_copy)
        monkeypatch.setattr(torch.Tensor, "record_stream", lambda _, s: self.claimed.append(s))
        monkeypatch.setattr(torch.cuda, "Stream", lambda place, priority: self.side)
        monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
        monkeypatch.setattr(torch.cuda, "stream", self.stream)
        monkeypatch.setattr(torch.cuda, "Event", lambda blocking: self)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda _: threading.current_thread())

    @contextlib.contextmanager
    def stream(self, stream):
        self.thread.stream, self.thread.copies = stream, []
        yield
        assert not self.thread.copies

    def record(self, stream):
        assert stream is self.side
        self.thread.recorded = len(self.thread.copies)

    def synchronize(self):
        threading.Event().wait(0.002)  # The other threads go on making batches.
        for address, data in self.thread.copies[: self.thread.recorded]:
            for memory in self.pinned:
                if 0 <= (start := address - memory.ctypes.data) < len(memory):
                    assert memory[start : start + len(data)].tobytes() == data
                    self.ended += 1
        del self.thread.copies[: self.thread.recorded]


def test_pinned_memory_is_used_again_but_only_after_its_copy_has_ended(built, monkeypatch):
    expected = list(Loader(built["packed"], batch_size=2))
    cuda = PretendCuda(monkeypatch)
    with through(device.Gpu(CPU), monkeypatch, built["packed"], batch_size=2, threads=3) as batches:
        found = list(batches)
    assert_same(found, expected)
    assert 0 < len(cuda.pinned) < cuda.ended / 3
    assert cuda.claimed == [threading.current_thread()] * sum(map(len, found))


def test_other_devices_are_used_from_the_callers_thread_only(built, monkeypatch):
    threads, to = set(), torch.Tensor.to

    def noted(*arguments, **options):
        threads.add(threading.current_thread())
        return to(*arguments, **options)

    monkeypatch.setattr(torch.Tensor, "to", noted)
    batches = Loader(built["raw"], batch_size=8, device="meta", threads=2)
    assert {batch["heatmaps"].device for batch in batches} == {batches.device}
    assert threads == {threading.current_thread()}


class FourGpus:
    """This stands in for torch's choice of GPU, where using CUDA at all initialises it."""

    def __init__(self, monkeypatch, local_rank):
        self.current, self.initialised, self.used = 0, False, set()
        monkeypatch.setenv("LOCAL_RANK", str(local_rank))
        monkeypatch.setattr(torch, "empty", lambda _, device: self.tensor(device))
        for name, function in {
            "device_count": lambda: 4,
            "is_initialized": lambda: self.initialised,
            "current_device": lambda: self.current,
            "set_device": lambda gpu: vars(self).update(current=gpu, initialised=True),
            "memory_allocated": lambda gpu: 512 * (gpu in self.used),
            "Stream": lambda *_, priority: None,
        }.items():
            monkeypatch.setattr(torch.cuda, name, function)

    def tensor(self, name):
        gpu = self.current if name == "cuda" else torch.device(name).index
        self.initialised = True
        self.used.add(gpu)
        return SimpleNamespace(device=torch.device("cuda", gpu))


@pytest.mark.parametrize("chosen", [0, 1, 3])
def test_bare_cuda_follows_set_device_before_or_after(built, monkeypatch, chosen):
    FourGpus(monkeypatch, local_rank=2)
    torch.cuda.set_device(chosen)
    batches = Loader(built["raw"], device="cuda")
    assert batches.device.index == chosen
    torch.cuda.set_device(3)
    assert batches.device.index == 3
    assert Loader(built["raw"], device="cuda:1").device.index == 1


@pytest.mark.parametrize(("first", "expected"), [(None, 2), ("cuda", 0), ("cuda:2", 2)])
def test_without_set_device_the_model_and_the_batches_share_a_gpu(
    built, monkeypatch, first, expected
):
    gpus = FourGpus(monkeypatch, local_rank=2)
    model = first and gpus.tensor(first)
    batches = Loader(built["raw"], device="cuda")
    assert batches.device == (model or gpus.tensor("cuda")).device == torch.device("cuda", expected)


@pytest.mark.parametrize(
    ("chosen", "given", "expected"), [(0, None, 2), (0, "cpu", 2), (1, None, 1), (1, "cuda:3", 3)]
)
def test_a_gather_over_nccl_runs_on_the_ranks_own_gpu(monkeypatch, chosen, given, expected):
    FourGpus(monkeypatch, local_rank=2).current = chosen
    entered = []
    monkeypatch.setattr(torch.cuda, "device", lambda n: contextlib.nullcontext(entered.append(n)))
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda _: 1)
    monkeypatch.setattr(torch.distributed, "get_backend", lambda _: "nccl")
    monkeypatch.setattr(
        torch.distributed, "all_gather_object", lambda to, x, _: to.__setitem__(0, x)
    )
    assert gather_objects("mine", given and torch.device(given)) == ["mine"]
    assert entered == [expected]
