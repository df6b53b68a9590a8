"""This module asks the system to read the next samples ahead, while they come from a disk.

Left alone, it reads when a kernel touches a page: one request at a time, and with as much again of
the neighbouring samples, which a shuffled order has no use for.
"""

import mmap
import resource
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from precomp.arrays import Ints
from precomp.errors import DataError
from precomp.kernels import native
from precomp.kernels.jit import kernel
from precomp.loading.order.sampler import Picks
from precomp.loading.shards.addresses import Addresses

_WINDOW_BYTES = 64e6
"""This much is requested at once. One to two such windows are ahead of the current batch."""
_REQUEST = 256 * 1024
"""Linux cuts a larger hint short."""
_PAGE, _WILL_NEED = mmap.PAGESIZE, mmap.MADV_WILLNEED
_madvise = native.function("madvise", 3)

Find = Callable[[int, Ints], Addresses]
Following = Callable[[], Picks] | None
"""This gives the next epoch's plan, if that may be read ahead."""


class ReadAhead:
    def __init__(self, sample_bytes: float) -> None:
        self._window = max(1, int(_WINDOW_BYTES / sample_bytes))
        self._plan: Picks | None = None
        self._next: Picks | None = None
        self._asked = self._disk = 0
        self._lock = threading.Lock()

    def reach(self, picks: Picks, columns: Sequence[int], find: Find, following: Following) -> None:
        """Request the samples that follow a batch. Call this before the batch is read."""
        plan, window = picks.whole, max(self._window // picks.images.shape[1], len(picks.index))
        with self._lock:
            if plan is not self._plan and not picks.start:
                before_it = self._plan if plan is self._next else None
                self._asked = self._asked - len(before_it.index) if before_it else 0
                self._plan, self._next = plan, None
            if plan is None or plan is not self._plan:  # The epoch before may end late.
                return
            start, stop, rows = self._asked, picks.start + 2 * window, len(plan.index)
            if stop - start < window:
                return
            self._asked = stop
            before, self._disk = self._disk, _disk_reads()
            if self._disk == before:  # Hints cost a tenth of a batch that is in memory already.
                return
            parts = [(plan.view, plan.images[start:stop].ravel())]
            if following and stop > rows:
                self._next = later = following()
                parts.append((later.view, later.images[max(start - rows, 0) : stop - rows].ravel()))
        threading.Thread(target=_ask, args=(parts, columns, find), name="read-ahead").start()


def _ask(parts: list[tuple[int, Ints]], columns: Sequence[int], find: Find) -> None:
    with suppress(DataError):  # The batch that needs a damaged shard reports it.
        for view, index in parts:
            if len(index):
                at = find(view, index)
                _will_need(at.addresses, at.whole_sizes, np.sort(columns))


def _disk_reads() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return 1 + usage.ru_inblock + usage.ru_majflt


@kernel
def _will_need(addresses: Ints, sizes: Ints, columns: Ints) -> None:
    for n in range(addresses.shape[1]):
        start = end = 0
        for place in range(len(columns) + 1):
            first = addresses[columns[place], n] if place < len(columns) else -1
            if not start <= first <= end + _PAGE:  # Neighbours in a tar make one request.
                for at in range(start, end, _REQUEST):
                    _madvise(at, min(_REQUEST, end - at), _WILL_NEED)
                start = end = first - first % _PAGE
            if place < len(columns):
                end = max(end, first + sizes[columns[place], n])
