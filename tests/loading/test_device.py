"""The code that serves a GPU, on the CPU's device. Those that need a GPU skip without one."""

import contextlib
import threading

import numpy as np
import pytest
import torch

from precomp import DataError, Loader
from precomp.loading import device, loader
from tests.datasets import build
from tests.loading.test_damage import SHARD, copy, overwrite  # noqa: F401

CPU = torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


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
    batch = batches._current().batch(batches._order.epoch(0))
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


@needs_gpu
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_batches_on_a_busy_gpu_equal_those_on_the_cpu(built, layout):
    options = {"batch_size": 3, "rank": 2, "world_size": 3, "layout": layout}
    found, work = [], torch.ones(4096, 4096, device="cuda")
    for batch in Loader(built["raw"], device="cuda", **options):
        work @ work  # The clones below wait for it, while the batch itself is dropped.
        assert all(value.is_cuda for value in batch.values())
        found.append({key: value.clone() for key, value in batch.items()})
    assert_same(found, Loader(built["raw"], **options))
