"""This module lets a caller stop waiting for a request that blocks."""

import threading
from collections.abc import Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")

CANCEL: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)
"""This event cancels the requests that are given no event of their own."""


@contextmanager
def cancelled_by(cancel: threading.Event | None) -> Iterator[None]:
    token = CANCEL.set(cancel)
    try:
        yield
    finally:
        CANCEL.reset(token)


def cancellable(
    items: Generator[T, None, None], cancel: threading.Event | None
) -> Generator[T, None, None]:
    """Yield `items`, and raise `CancelledError` soon after `cancel` is set.

    Nothing interrupts a name lookup or a blocked socket. So a daemon thread computes each item
    on demand, and after a cancellation it is left to run into its timeout.
    """
    if cancel is None:
        yield from items
        return
    wanted: SimpleQueue[bool] = SimpleQueue()
    results: SimpleQueue[tuple[T] | BaseException] = SimpleQueue()

    def produce() -> None:
        with closing(items):
            try:
                while wanted.get():
                    results.put((next(items),))
            except BaseException as error:
                results.put(error)

    def take() -> tuple[T] | BaseException:
        wanted.put(not cancel.is_set())
        while not cancel.is_set():
            with suppress(Empty):
                return results.get(timeout=0.1)
        return CancelledError()

    threading.Thread(target=produce, name="precomp-request", daemon=True).start()
    try:
        while isinstance(result := take(), tuple):
            yield result[0]
        if not isinstance(result, StopIteration):
            raise result
    finally:
        result = CancelledError()  # An error in its own traceback would keep its callers alive.
        wanted.put(False)
