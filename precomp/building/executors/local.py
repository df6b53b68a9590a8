"""This executor runs tasks in this process, or in worker processes.

Workers are plain subprocesses, not multiprocessing's. They inherit no threads or CUDA state from
a training script, and never import that script, so it needs no `__main__` guard.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait

import cloudpickle

from precomp.building.output.receipts import Receipt
from precomp.building.task import Report, Task
from precomp.errors import DataError, UsageError
from precomp.geometry import one_thread
from precomp_schemas.manifest import Problem

Routine = Callable[[Task, Report], Receipt]
Listener = Callable[[Task, Problem | None], None]
Executor = Callable[[Routine, Sequence[Task], Listener], None]
"""An executor runs the routine on every task, and reports each record to the listener once."""

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def execute(workers: int, routine: Routine, tasks: Sequence[Task], listener: Listener) -> None:
    if min(workers, len(tasks)) <= 1:
        with one_thread():
            for task in tasks:
                routine(task, partial(listener, task))
        return
    waiting = deque(tasks)
    with ExitStack() as cleanup:
        busy = []
        for _ in range(min(workers, len(tasks))):
            busy.append(_Worker())
            cleanup.callback(busy[-1].kill)
        for worker in busy:
            worker.start(routine, waiting.popleft())
        while busy:
            ready = wait([worker.pipe for worker in busy], timeout=1)
            for worker in list(busy):
                if worker.pipe not in ready:
                    worker.check()
                elif not isinstance(message := worker.receive(), Receipt):
                    listener(worker.task, message)
                elif waiting:
                    worker.start(routine, waiting.popleft())
                else:
                    busy.remove(worker)
                    worker.kill()


def pickled(routine: Routine, task: Task) -> bytes:
    """Serialise a task, with the code of any target that a script or a notebook defines."""
    try:
        return bytes(cloudpickle.dumps((routine, task)))
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(
            f"A target cannot be sent to the workers: {error}. Open files and the like in its "
            "render method, or pass workers=1."
        ) from error


def _spawn(descriptor: int) -> "subprocess.Popen[bytes]":
    path = os.pathsep.join(entry for entry in sys.path if isinstance(entry, str))
    return subprocess.Popen(
        [
            sys.executable,
            "-P",
            "-m",
            "precomp.building.executors.worker",
            str(descriptor),
            str(os.getpid()),
        ],
        stdin=subprocess.DEVNULL,
        pass_fds=(descriptor,),
        env={**os.environ, **_ONE_THREAD, "PYTHONPATH": path},
        process_group=0,  # Ctrl-C goes to the parent alone.
    )


class _Worker:
    task: Task

    def __init__(self) -> None:
        self.pipe: Connection
        self.pipe, theirs = Pipe()
        with theirs:
            self._process = _spawn(theirs.fileno())

    def start(self, routine: Routine, task: Task) -> None:
        self.task, self._reports = task, 0
        try:
            self.pipe.send_bytes(pickled(routine, task))
        except OSError as error:
            raise self._death() from error

    def receive(self) -> Receipt | Problem | None:
        try:
            message: Receipt | Problem | Exception | None = self.pipe.recv()
        except (EOFError, OSError) as error:
            raise self._death() from error
        if isinstance(message, Exception):
            raise message
        self._reports += 1
        return message

    def check(self) -> None:
        """Raise if the worker has died. Its pipe stays open then, if a target has forked."""
        if self._process.poll() is not None:
            raise self._death()

    def kill(self) -> None:
        """Kill the worker at once, which is safe since its unfinished files are in a stage."""
        self._process.kill()
        self._process.wait()
        self.pipe.close()

    def _death(self) -> DataError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self.kill()
        status = self._process.returncode
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        record = self.task.records[min(self._reports, len(self.task.records) - 1)]
        return DataError(
            f"A worker {how} while it worked on {record.file}. Run the same command to go on, "
            "with fewer --workers if memory ran out."
        )
