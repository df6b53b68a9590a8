"""This module asks the system to read the next samples ahead, while they come from a disk.

Left alone, it reads when a kernel touches a page: one request at a time, and with as much again of
the neighbouring samples, which a shuffled order has no use for.
"""

import mmap
import resource
import threading
from collections.abc import Callable, Sequence

import numpy as np

from precomp.arrays import Ints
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


class ReadAhead:
    def __init__(self, sample_bytes: float) -> None:
        self._window = max(1, int(_WINDOW_BYTES / sample_bytes))
        self._plan: Picks | None = None
        self._asked = self._disk = 0
        self._lock = threading.Lock()

    def reach(self, picks: Picks, columns: Sequence[int], find: Find) -> None:
        """Request the samples that follow a batch. Call this before the batch is read."""
        plan, window = picks.whole, max(self._window, len(picks.index))
        with self._lock:
            if plan is not self._plan and not picks.start:
                self._plan, self._asked = plan, 0
            if plan is None or plan is not self._plan:  # The epoch before may end late.
                return
            start, stop = self._asked, picks.start + 2 * window
            if stop - start < window or start >= len(plan.index):
                return
            self._asked = stop
            before, self._disk = self._disk, _disk_reads()
        if self._disk != before:  # Hints cost a tenth of a batch that is in memory already.
            at = find(plan.view, plan.index[start:stop])
            threading.Thread(target=_ask, args=(at, columns), name="read-ahead").start()


def _disk_reads() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return 1 + usage.ru_inblock + usage.ru_majflt


def _ask(at: Addresses, columns: Sequence[int]) -> None:
    _will_need(at.addresses, at.sizes, np.array(columns, np.int64))


@kernel
def _will_need(addresses: Ints, sizes: Ints, columns: Ints) -> None:
    for n in range(addresses.shape[1]):
        start = end = 0
        for column in columns:
            first = addresses[column, n]
            if not start <= first <= end + _PAGE:  # Neighbours in a tar make one request.
                _hint(start, end)
                start = first - first % _PAGE
            end = first + sizes[column, n]
        _hint(start, end)


@kernel
def _hint(start: int, end: int) -> None:
    for at in range(start, end, _REQUEST):
        _madvise(at, min(_REQUEST, end - at), _WILL_NEED)
