"""Threads that work a few steps ahead of their reader, and hand over results in order."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Generic, TypeVar

T = TypeVar("T")


def queue_depth(threads: int) -> int:
    return threads + 1


class Prefetch(Generic[T]):
    """Its threads end with `rest`, `stop` or the last reference."""

    def __init__(self, jobs: Iterator[Callable[[], T]], threads: int) -> None:
        self._jobs, self._threads = jobs, threads
        self._queue: deque[Future[T]] = deque()
        self._pool: ThreadPoolExecutor | None = None
        self._resting: ThreadPoolExecutor | None = None
        self._process = os.getpid()
        self._fill()

    @property
    def usable(self) -> bool:
        """Threads do not follow a fork."""
        return self._process == os.getpid()

    def take(self) -> T:
        result = self._queue[0].result()
        self._queue.popleft()
        self._fill()
        return result

    def _fill(self) -> None:
        self._pool = self._pool or ThreadPoolExecutor(self._threads, "precomp-loader")
        jobs = islice(self._jobs, queue_depth(self._threads) - len(self._queue))
        self._queue.extend(map(self._pool.submit, jobs))

    def rest(self) -> None:
        """The threads finish what is queued, and end. `take` starts new ones."""
        if self._pool:
            self._pool.shutdown(wait=False)
            self._resting, self._pool = self._pool, None

    def stop(self, wait: bool = True) -> None:
        for pool in (self._pool, self._resting):
            if pool and self.usable:
                pool.shutdown(wait, cancel_futures=True)
        self._queue.clear()
        self._jobs = iter(())

    def __del__(self) -> None:
        self.stop(wait=False)  # The garbage collector may call this under any lock.
