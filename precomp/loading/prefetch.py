"""Threads that work a few steps ahead of their reader, and hand over results in order."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Generic, TypeVar

from precomp.errors import UsageError

T = TypeVar("T")


def queue_depth(threads: int) -> int:
    return threads + 1


class Prefetch(Generic[T]):
    """Its threads end with the last result, an error, `stop`, or the last reference to it."""

    def __init__(
        self, jobs: Iterator[Callable[[], T]], threads: int, hand_over: Callable[[T], T]
    ) -> None:
        self._jobs = jobs
        self._hand_over = hand_over
        self._cut_short = False
        self._queue: deque[Future[T]] = deque()
        self._pool = ThreadPoolExecutor(threads, "precomp-loader")
        self._submit(queue_depth(threads))

    def __iter__(self) -> "Prefetch[T]":
        return self

    def __next__(self) -> T:
        if self._cut_short:  # Ending quietly would pass for a whole epoch.
            raise UsageError("This pass was ended by an error or by close(). Start another.")
        try:
            if not self._queue:
                raise StopIteration
            result = self._queue[0].result()
            self._queue.popleft()
            self._submit(1)
            return self._hand_over(result)
        except BaseException:
            self.stop()
            raise

    def _submit(self, count: int) -> None:
        self._queue.extend(map(self._pool.submit, islice(self._jobs, count)))

    def stop(self) -> None:
        self._cut_short |= bool(self._queue)
        self._queue.clear()
        self._pool.shutdown(cancel_futures=True)

    def __del__(self) -> None:
        # The garbage collector may call this on any thread, under any lock, so it must not wait.
        self._pool.shutdown(wait=False, cancel_futures=True)
