"""This module asks the system to read the next samples ahead, while they come from a disk.

Left alone, it reads when a kernel touches a page: one request at a time, and with as much again of
the neighbouring samples, which a shuffled order has no use for. There are two better ways:

- **Exact** hints read only the samples' bytes, into small pages.
- **Blocks** of 2 MiB become huge pages, which take a sixth of the CPU to read and far less to map.
  A block also holds samples that come later, so this is only for a fast disk, and for a view that
  stays in memory until then.
"""

import mmap
import resource
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from precomp.arrays import Ints
from precomp.errors import DataError
from precomp.kernels import native
from precomp.kernels.cores import available_memory
from precomp.kernels.jit import kernel
from precomp.loading.order.ranks import local_ranks
from precomp.loading.order.sampler import Picks
from precomp.loading.shards.addresses import Addresses

_WINDOW_BYTES = 64e6
"""This much is requested at once. One to two such windows are ahead of the current batch."""
_REQUEST = 256 * 1024
"""Linux cuts a larger hint short."""
_FAST_DISK, _GRACE = 500e6, 0.25
"""Blocks are given up when a window lags this many bytes a second by this many seconds."""
_BLOCK_SAMPLES = 16
"""The disk's rate is checked after this many samples."""
_PAGE, _WILL_NEED, _POPULATE_READ = mmap.PAGESIZE, mmap.MADV_WILLNEED, 22
_madvise = native.function("madvise", 3)

Find = Callable[[int, Ints], Addresses]
Following = Callable[[], Picks] | None
"""This gives the next epoch's plan, if that may be read ahead."""


class ReadAhead:
    def __init__(self, sample_bytes: float, view_bytes: float) -> None:
        self._window, self._view_bytes = max(1, int(_WINDOW_BYTES / sample_bytes)), view_bytes
        self.in_blocks: bool | None = None
        self._ranks = 1
        self._plan: Picks | None = None
        self._next: Picks | None = None
        self._asked = self._disk = 0
        self._lock = threading.Lock()

    def choose(self, world_size: int, share: float) -> None:
        """Use blocks if this machine reads most of a view. `share` is of each sample's bytes."""
        self._ranks = local_ranks(world_size)
        wanted = sys.platform == "linux" and world_size <= self._ranks and share > 0.5
        self.in_blocks = wanted and self._view_bytes < available_memory() / 2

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
        threading.Thread(target=self._ask, args=(parts, columns, find), name="read-ahead").start()

    def _ask(self, parts: list[tuple[int, Ints]], columns: Sequence[int], find: Find) -> None:
        began, before, chosen = time.monotonic(), _disk_bytes(), np.array(columns, np.int64)
        with suppress(DataError):  # The batch that needs a damaged shard reports it.
            for view, index in parts:
                while len(index) and self.in_blocks:
                    at = find(view, index[:_BLOCK_SAMPLES])
                    failed = _advise(at.addresses, at.whole_sizes, chosen, _POPULATE_READ)
                    allowed = _GRACE + (_disk_bytes() - before) * self._ranks / _FAST_DISK
                    if failed or time.monotonic() - began > allowed:  # It needs Linux 5.14.
                        self.in_blocks = False
                    index = index[_BLOCK_SAMPLES:]
                if len(index):
                    at = find(view, index)
                    _advise(at.addresses, at.whole_sizes, chosen, _WILL_NEED)


def _disk_reads() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return 1 + usage.ru_inblock + usage.ru_majflt


def _disk_bytes() -> int:
    return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock


@kernel
def _advise(addresses: Ints, sizes: Ints, columns: Ints, advice: int) -> bool:
    """Call `madvise` on the members in `columns`, and return whether any call failed."""
    failed = False
    for n in range(addresses.shape[1]):
        start = end = 0
        for place in range(len(columns) + 1):
            first = addresses[columns[place], n] if place < len(columns) else -1
            if not start <= first <= end + _PAGE:  # Neighbours in a tar make one request.
                for at in range(start, end, _REQUEST):
                    failed |= _madvise(at, min(_REQUEST, end - at), advice) & 0xFFFFFFFF != 0
                start = first - first % _PAGE
            if place < len(columns):
                end = first + sizes[columns[place], n]
    return failed
