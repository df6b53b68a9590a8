"""Threads work a few steps ahead of their reader, and hand over results in order.

Waking a thread costs the reader a system call, and often its core or the GIL. So while results lie
ready, the reader only takes one, and a pacer sees the gap a moment later and fills it. The pacer
also frees the result before, which the reader has dropped by then.
"""

import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")

_PAUSES = 0.004, 0.5
"""These are the least and most seconds between the pacer's checks."""


def queue_depth(threads: int) -> int:
    return threads + 1


class Prefetch(Generic[T]):
    """This runs jobs ahead. Its threads end with `rest`, `stop` or the last reference to it."""

    def __init__(self, jobs: Iterator[Callable[[], T]], threads: int) -> None:
        self._jobs, self._threads = jobs, threads
        self._queue: deque[Future[T]] = deque()
        self._taken: deque[T] = deque(maxlen=2)
        self._pool: ThreadPoolExecutor | None = None
        self._resting: ThreadPoolExecutor | None = None
        self._end_pacer: threading.Event | None = None
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._fill()

    @property
    def usable(self) -> bool:
        """Say whether this is still the process that has the threads, and not a fork."""
        return self._process == os.getpid()

    def take(self) -> T:
        queue = self._queue
        result = queue[0].result()
        queue.popleft()
        if len(queue) < self._threads or not queue[0].done():
            self._fill()
            return result
        self._taken.append(result)
        if not self._end_pacer:
            self._end_pacer = threading.Event()
            pacer = weakref.ref(self), self._end_pacer
            threading.Thread(target=_pace, args=pacer, name="precomp-pacer", daemon=True).start()
        return result

    def _fill(self, pacer_ended: threading.Event | None = None) -> bool:
        with self._lock:
            room = queue_depth(self._threads) - len(self._queue)
            if not room or (pacer_ended and pacer_ended.is_set()):
                return False
            while len(self._taken) > bool(pacer_ended):
                self._taken.popleft()
            self._pool = self._pool or ThreadPoolExecutor(self._threads, "precomp-loader", _defer)
            for job in islice(self._jobs, room):
                self._queue.append(self._pool.submit(job))
            return True

    def rest(self) -> None:
        """Let the threads fill the queue, and end. `take` starts new ones."""
        self._stop_pacing()
        self._fill()
        self._taken.clear()
        if self._pool:
            self._pool.shutdown(wait=False)
            self._resting, self._pool = self._pool, None

    def _stop_pacing(self) -> None:
        if self._end_pacer:
            self._end_pacer.set()
            self._end_pacer = None

    def stop(self, wait: bool = True) -> None:
        if not self.usable:
            return
        self._stop_pacing()
        with self._lock:
            self._jobs = iter(())
            self._queue.clear()
            self._taken.clear()
        for pool in (self._pool, self._resting):
            if pool:
                pool.shutdown(wait, cancel_futures=True)

    def __del__(self) -> None:
        self.stop(wait=False)  # The garbage collector may call this under any lock.


def _pace(owner: "weakref.ref[Prefetch[T]]", end: threading.Event) -> None:
    """Refill the queue, checking less often the longer the reader's steps are."""
    least, most = _PAUSES
    filled = time.monotonic()
    with suppress(RuntimeError):  # A pool takes no work once Python is exiting.
        while not end.wait(min(max((time.monotonic() - filled) / 4, least), most)):
            if (prefetch := owner()) and prefetch._fill(end):
                filled = time.monotonic()
            del prefetch


def _defer() -> None:
    """Keep this thread from pushing the trainer off a core. Its share of the CPU is unchanged."""
    with suppress(AttributeError, OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
