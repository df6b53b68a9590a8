"""The hand-over to a device. The loader's threads send each batch, ahead of the trainer."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from precomp.arrays import Array, Bytes
from precomp.errors import UsageError
from precomp.loading.batch import Batch
from precomp.loading.buffers import pageable
from precomp.loading.cells import Cells
from precomp.loading.ranks import variable


class Device:
    """Any device. A copy has ended when the call that makes it returns."""

    as_cells = True
    _non_blocking = False

    def __init__(self, place: torch.device) -> None:
        self.place = place

    def allocate(self, size: int) -> Bytes:
        return pageable(size)

    def send(self, arrays: Batch) -> Batch:
        """`arrays` is held until the copies have ended, so its memory is not used again before."""
        with self._sending():
            batch: Batch = {
                key: value if isinstance(value, Cells) else self._copy(value)
                for key, value in arrays.items()
            }
            for key, value in arrays.items():
                if isinstance(value, Cells):
                    batch[key] = self._expand(value, batch["valid"])
        return batch

    def hand_over(self, batch: Batch) -> None:
        pass

    @contextmanager
    def _sending(self) -> Iterator[None]:
        yield

    def _copy(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self.place, non_blocking=self._non_blocking, copy=True)

    def _expand(self, cells: Cells, valid: torch.Tensor) -> torch.Tensor:
        fill = self._copy(np.array(cells.field.fill, np.float32))
        maps = torch.empty(cells.shape, dtype=torch.float32, device=self.place)
        maps.copy_(fill if cells.channels_last else fill[:, None, None])
        maps.view(-1).index_copy_(0, self._copy(cells.places), self._copy(cells.values))
        if cells.field.weighs_loss:
            maps.masked_fill_(~valid[:, None, None, None], 0)
        return maps


class Gpu(Device):
    """Copies go from pinned memory on a side stream, beside the trainer's own work."""

    _non_blocking = True

    def __init__(self, place: torch.device) -> None:
        super().__init__(place)
        self._stream = torch.cuda.Stream(place, priority=-1)

    def allocate(self, size: int) -> Bytes:
        with torch.cuda.device(self.place):  # Or this thread would make a context on GPU 0.
            return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()

    @contextmanager
    def _sending(self) -> Iterator[None]:
        with torch.cuda.device(self.place), torch.cuda.stream(self._stream):
            try:
                yield
            finally:
                done = torch.cuda.Event(blocking=True)  # The thread sleeps, and does not spin.
                done.record(self._stream)
                done.synchronize()

    def hand_over(self, batch: Batch) -> None:
        """Or else torch would give a dropped batch's memory to the side stream too early."""
        stream = torch.cuda.current_stream(self.place)
        for tensor in batch.values():
            tensor.record_stream(stream)


def open_device(device: object) -> Device:
    name = str(device) if not isinstance(device, int) else f"cuda:{device}"
    try:
        if name == "cuda" and (local := variable("LOCAL_RANK")) is not None:
            # A launcher may show each rank only its own GPU.
            name = f"cuda:{local if torch.cuda.device_count() > 1 else 0}"
        place = torch.empty(0, device=name).device
    except (AssertionError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UsageError(f'torch cannot use device={device!r}: {cause}. Try "cpu".') from error
    return Gpu(place) if place.type == "cuda" else Device(place)
