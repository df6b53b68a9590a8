"""Move batches to a device: ahead of the trainer for CUDA, and on its thread for any other."""

import numpy as np
import torch

from precomp.arrays import Array, Bytes
from precomp.errors import UsageError
from precomp.loading.batches.buffers import pageable
from precomp.loading.batches.maker import Batch
from precomp.loading.order.ranks import local_gpu


class Device:
    """This serves any device. Backends such as MPS are not safe to call from other threads."""

    is_device = True
    _non_blocking = False

    def __init__(self, place: torch.device) -> None:
        self.place = place

    @property
    def outdated(self) -> bool:
        return False

    def allocate(self, size: int) -> Bytes:
        return pageable(size)

    def send(self, arrays: Batch) -> Batch:
        return arrays

    def hand_over(self, batch: Batch) -> Batch:
        return self._transfer(batch)

    def _transfer(self, arrays: Batch) -> Batch:
        return {
            key: self._copy(value) if isinstance(value, np.ndarray) else value.expand(self._copy)
            for key, value in arrays.items()
        }

    def _copy(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self.place, non_blocking=self._non_blocking, copy=True)


class Gpu(Device):
    """Copies go from pinned memory on a side stream, beside the trainer's own work."""

    _non_blocking = True

    def __init__(self, place: torch.device, follows_current: bool = False) -> None:
        super().__init__(place)
        self._follows_current = follows_current
        self._stream = torch.cuda.Stream(place, priority=-1)

    @property
    def outdated(self) -> bool:
        # GPU 0 is also what a thread reports that never chose one.
        return self._follows_current and torch.cuda.current_device() not in (0, self.place.index)

    def allocate(self, size: int) -> Bytes:
        with torch.cuda.device(self.place):  # Or this thread would make a context on GPU 0.
            return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()

    def send(self, arrays: Batch) -> Batch:
        """`arrays` is held until the copies have ended, so its memory is not used again before."""
        with torch.cuda.device(self.place), torch.cuda.stream(self._stream):
            try:
                return self._transfer(arrays)
            finally:
                done = torch.cuda.Event(blocking=True)  # The thread sleeps, and does not spin.
                done.record(self._stream)
                done.synchronize()

    def hand_over(self, batch: Batch) -> Batch:
        """Keep torch from giving a dropped batch's memory to the side stream too early."""
        stream = torch.cuda.current_stream(self.place)
        for tensor in batch.values():
            tensor.record_stream(stream)
        return batch


def open_device(device: object) -> Device:
    name = str(device) if not isinstance(device, int) else f"cuda:{device}"
    try:
        place = torch.empty(0, device=f"cuda:{_current_gpu()}" if name == "cuda" else name).device
    except (AssertionError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UsageError(f'torch cannot use device={device!r}: {cause}. Try "cpu".') from error
    return Gpu(place, follows_current=name == "cuda") if place.type == "cuda" else Device(place)


def _current_gpu() -> int:
    """Return the GPU that "cuda" means to torch, after choosing LOCAL_RANK's if nobody has chosen.

    `set_device` initialises CUDA, so nobody has chosen before that. Afterwards, a program whose
    tensors are on LOCAL_RANK's GPU and not on GPU 0 has chosen it too.
    """
    cuda, local = torch.cuda, local_gpu()
    untouched = not cuda.is_initialized()
    if (current := cuda.current_device()) or not local:
        return current
    if untouched or (cuda.memory_allocated(local) and not cuda.memory_allocated(0)):
        cuda.set_device(current := local)
    return current
