"""A runner is a process that times one contender at one setting, on request."""

import ctypes
import multiprocessing
import os
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

import numpy as np
import torch

from benchmarks.peers.job import Array, Batch, Entry, Records
from precomp.reports.bench.timing import Timing, settle, take_turn, timed

_libc = ctypes.CDLL(None)


def _workers() -> list[int]:
    return [child.pid for child in multiprocessing.active_children() if child.pid]


def _cpu() -> float:
    """Return the CPU seconds of this process and its workers."""
    seconds, clock = time.process_time(), ctypes.c_int()
    for worker in _workers():
        if _libc.clock_getcpuclockid(worker, ctypes.byref(clock)):
            raise OSError(f"cannot read the CPU time of process {worker}")
        seconds += time.clock_gettime(clock.value)
    return seconds


def _memory() -> int:
    """Return the bytes of this process and its workers, without mapped files."""
    texts = (Path(f"/proc/{n}/smaps_rollup").read_text() for n in (os.getpid(), *_workers()))
    return 1024 * sum(map(int, re.findall(r"Pss_(?:Anon|Shmem): +(\d+)", "".join(texts))))


class Runner:
    def __init__(self) -> None:
        self._stream: Iterator[Batch] = iter(())
        self._baseline = self._peak = _memory()

    def ready(self) -> None:
        """Do nothing. An answer shows that torch is imported."""

    def write(self, module: str, entry: Entry) -> None:
        import_module(f"benchmarks.peers.{module}").write(Records(entry), entry.folder)

    def open(self, module: str, entry: Entry, samples: int, seconds: float) -> tuple[float, Timing]:
        """Return the seconds from the import to the first batch, and the first epoch's timing.

        That epoch ends after `samples` or `seconds`.
        """
        start = time.perf_counter()
        self._stream = import_module(f"benchmarks.peers.{module}").batches(entry)
        seen = np.asarray(next(self._stream)[0]).tolist()
        first_batch = time.perf_counter() - start

        def rest() -> Iterator[int]:
            while len(seen) < samples:
                numbers = next(self._stream)[0].tolist()
                seen.extend(numbers)
                yield len(numbers)

        timing = timed(rest(), seconds, clock=_cpu)
        settle(_cpu)
        # Workers with unequal shares start their second epochs apart.
        if len(set(seen)) < 0.75 * len(seen):
            raise ValueError(f"only {len(set(seen))} of its first {len(seen)} samples differ")
        return first_batch, timing

    def turn(self, seconds: float) -> Timing:
        timing = take_turn((len(batch[0]) for batch in self._stream), seconds, 4, _cpu)
        self._peak = max(self._peak, _memory())
        return timing

    def peak_memory(self) -> int:
        return self._peak - self._baseline

    def batch(self) -> list[Array]:
        """Return a batch once the queue is full again, which shows if it was overwritten."""
        batch = next(self._stream)
        numbers = np.array(batch[0].tolist())
        settle(_cpu)
        return [numbers, *(part.numpy() for part in batch[1:])]


def _answer(connection: Connection, work: Callable[[], object]) -> None:
    try:
        connection.send(work())
    except ImportError as error:
        connection.send(ImportError(str(error)))


def _leave(error: BaseException | None = None) -> NoReturn:
    """Exit without waiting for the threads of an endless stream."""
    if error:
        traceback.print_exception(error)
    for child in multiprocessing.active_children():
        child.terminate()
        child.join()
    os._exit(bool(error))


def _serve(connection: Connection, runner: Runner) -> None:
    while True:
        try:
            method, arguments, apart = connection.recv()
        except EOFError:
            return
        work = partial(getattr(runner, method), *arguments)
        if not apart:
            _answer(connection, work)
        elif child := os.fork():
            if os.waitpid(child, 0)[1]:
                return
        else:
            _answer(connection, work)
            return


def main() -> None:
    # FFCV's reader would wait for ever for a thread that has failed.
    threading.excepthook = lambda failure: _leave(failure.exc_value)
    torch.set_num_threads(1)
    try:
        _serve(Connection(int(sys.argv[1])), Runner())
    except BaseException as error:
        _leave(error)
    _leave()


if __name__ == "__main__":
    main()
