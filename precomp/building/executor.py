"""Run tasks here, or in worker processes. This decides only where and when.

Workers are plain subprocesses, not multiprocessing's. They inherit no threads or CUDA state from
a training script, and never import that script, so it needs no `__main__` guard.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait

import cloudpickle

from precomp.building.task import Receipt, Report, Task
from precomp.errors import DataError, UsageError
from precomp.geometry import one_thread
from precomp_schemas.manifest import Problem

Routine = Callable[[Task, Report], Receipt]
Listener = Callable[[Task, Problem | None], None]

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Or else glibc gives each view's arrays back to the system, and faults them in again for the next.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**27), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


def execute(
    routine: Routine, tasks: Sequence[Task], workers: int, listener: Listener, lock: int
) -> dict[str, Receipt]:
    """Each task's receipt, by its path. Workers hold `lock` open for as long as they live."""
    if min(workers, len(tasks)) <= 1:
        with one_thread():
            return {task.receipt_path: routine(task, partial(listener, task)) for task in tasks}
    receipts: dict[str, Receipt] = {}
    waiting = deque(tasks)
    pool: list[_Worker] = []
    try:
        pool.extend(_Worker(lock) for _ in range(min(workers, len(tasks))))
        busy = {worker.pipe: worker for worker in pool}
        for worker in pool:
            worker.start(routine, waiting.popleft())
        while busy:
            ready = wait(list(busy))
            for worker in [worker for pipe, worker in busy.items() if pipe in ready]:
                message = worker.receive()
                if not isinstance(message, Receipt):
                    listener(worker.task, message)
                    continue
                receipts[worker.task.receipt_path] = message
                if waiting:
                    worker.start(routine, waiting.popleft())
                else:
                    del busy[worker.pipe]
    finally:
        for worker in pool:
            worker.pipe.close()  # Its next report fails, and it cleans up.
        for worker in pool:
            worker.join()
    return receipts


def _pickled(routine: Routine, task: Task) -> bytes:
    """cloudpickle takes along the code of a target that a script or a notebook defines."""
    try:
        return bytes(cloudpickle.dumps((routine, task)))
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(
            f"A target cannot be sent to the workers: {error}. Open files and the like in its "
            "render method, or pass workers=1."
        ) from error


class _Worker:
    task: Task

    def __init__(self, lock: int) -> None:
        self.pipe: Connection
        self.pipe, theirs = Pipe()
        path = os.pathsep.join(entry for entry in sys.path if isinstance(entry, str))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "precomp.building.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), lock),
                env={**_KEEP_MEMORY, **os.environ, **_ONE_THREAD, "PYTHONPATH": path},
                process_group=0,  # Ctrl-C goes to the parent alone.
            )

    def start(self, routine: Routine, task: Task) -> None:
        self.task = task
        try:
            self.pipe.send_bytes(_pickled(routine, task))
        except OSError as error:
            raise self._death() from error

    def receive(self) -> Receipt | Problem | None:
        try:
            message: Receipt | Problem | Exception | None = self.pipe.recv()
        except (EOFError, OSError) as error:
            raise self._death() from error
        if isinstance(message, Exception):
            raise message
        return message

    def join(self) -> None:
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _death(self) -> DataError:
        self.join()
        status = self._process.returncode
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return DataError(
            f"A worker {how}, among the images from {self.task.records[0].file} on. Run the same "
            "command to go on, with fewer --workers if memory ran out."
        )
