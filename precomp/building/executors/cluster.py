"""This executor runs tasks on a Ray cluster."""

import logging
import os
import pickle
import re
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import ray

import precomp
from precomp.building.executors.local import Executor, Listener, Routine, pickled
from precomp.building.executors.worker import keep_memory, portable
from precomp.building.output.receipts import Receipt
from precomp.building.task import Task
from precomp.errors import DataError, UsageError
from precomp.geometry import one_thread
from precomp_schemas.manifest import Problem

_RETRIES = 5
"""A task whose process or node is lost is retried this often. Its own errors never are."""
_SECONDS_BETWEEN_REPORTS = 0.25

Progress = tuple[int, Sequence[Problem]]
"""These are a task's count of records so far, and its bad ones. A retry starts from zero."""


@contextmanager
def on_ray(address: str | None, at_once: int | None) -> Iterator[Executor]:
    """Yield an executor that joins or starts Ray on first use, unless the caller has done so."""
    if address and ray.is_initialized():
        raise UsageError("This process has joined Ray already. Leave out ray_address to use that.")
    with ExitStack() as cleanup:

        def execute(routine: Routine, tasks: Sequence[Task], listener: Listener) -> None:
            if not ray.is_initialized():
                cleanup.enter_context(_connection(address))
            _execute(at_once or len(tasks), routine, tasks, listener)

        yield execute


@contextmanager
def _connection(address: str | None) -> Iterator[None]:
    handler = signal.getsignal(signal.SIGTERM)  # Ray sets its own.
    try:
        try:
            # Ray itself would go on trying for many minutes.
            named = address or os.environ.get("RAY_ADDRESS", "")
            if found := re.fullmatch(r"(?:ray://)?([\w.-]+):(\d+)", named):
                socket.create_connection((found[1], int(found[2])), timeout=10).close()
            ray.init(address, include_dashboard=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError, ImportError, OverflowError) as error:
            raise DataError(
                f"Cannot join Ray{f' at {named}' if named else ''}: {str(error).rstrip('.')}. "
                "--ray-address takes the HOST:PORT that `ray start --head` prints."
            ) from error
        yield
    finally:
        ray.shutdown()
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _execute(at_once: int, routine: Routine, tasks: Sequence[Task], listener: Listener) -> None:
    board = ray.remote(num_cpus=0, max_restarts=-1)(_ProgressBoard).remote()
    start = ray.remote(num_cpus=1, max_retries=_RETRIES)(_work).remote
    reporters = {task.name: _Reporter(task, listener) for task in tasks}
    waiting = deque(tasks)
    running: dict[Any, Task] = {}
    updates = board.take.remote()
    try:
        while waiting or running:
            while waiting and len(running) < at_once:
                task = waiting.popleft()
                running[start(pickled(routine, task), precomp.__version__, board)] = task
            for result in ray.wait(list(running), timeout=_SECONDS_BETWEEN_REPORTS)[0]:
                task = running.pop(result)
                reporters[task.name].advance(
                    (len(task.records), _receipt(result, task).bad_samples)
                )
            if ray.wait([updates], timeout=0)[0]:
                with suppress(ray.exceptions.RayError):  # Its node is lost, but receipts remain.
                    for name, progress in ray.get(updates).items():
                        reporters[name].advance(progress)
                updates = board.take.remote()
    finally:
        for result in running:
            ray.cancel(result, force=True)
        if running:
            ray.wait(list(running), num_returns=len(running), timeout=5)
        ray.kill(board)


def _receipt(result: Any, task: Task) -> Receipt:
    try:
        outcome: Receipt | Exception = ray.get(result)
    except ray.exceptions.RayError as error:
        cause = next((line for line in reversed(str(error).splitlines()) if line.strip()), "")
        raise DataError(
            f"Ray could not run the task for the images from {task.records[0].file} on "
            f"({type(error).__name__}: {cause.rstrip('.')}). Check that every node has precomp "
            "and enough memory, and run the same command to go on."
        ) from error
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


class _Reporter:
    """This reports each of a task's records to the listener once, however often it is tried."""

    def __init__(self, task: Task, listener: Listener) -> None:
        self._task, self._report = task, partial(listener, task)
        self._records = self._problems = 0

    def advance(self, progress: Progress) -> None:
        records, problems = progress
        new = problems[self._problems :]
        if record := self._task.can_read(new):
            raise DataError(
                f"{record.path} can be read here, but not on a node of the cluster. Check its "
                "permissions there, and run the same command to go on."
            )
        good = records - self._records - len(new)
        for problem in [*new, *[None] * good]:
            self._report(problem)
        self._problems += len(new)
        self._records += len(new) + max(good, 0)


class _ProgressBoard:
    """Tasks leave their progress with this actor, for the driver to collect."""

    def __init__(self) -> None:
        self._updates: dict[str, Progress] = {}

    def post(self, name: str, progress: Progress) -> None:
        self._updates[name] = progress

    def take(self) -> dict[str, Progress]:
        updates, self._updates = self._updates, {}
        return updates


def _work(payload: bytes, version: str, board: Any) -> Receipt | Exception:
    """Run a task on a node. An error is returned, since Ray would wrap one that is raised."""
    records, posted = 0, time.monotonic()
    problems: list[Problem] = []

    def report(problem: Problem | None) -> None:
        nonlocal records, posted
        records += 1
        problems.extend([problem] if problem else [])
        if time.monotonic() - posted >= _SECONDS_BETWEEN_REPORTS:
            posted = time.monotonic()
            board.post.remote(task.name, (records, problems))

    try:
        node = f"The node {socket.gethostname()}"
        if version != precomp.__version__:
            raise DataError(
                f"{node} has precomp {precomp.__version__}, and this machine has {version}. "
                "Install the same on both."
            )
        routine, task = pickle.loads(payload)
        _check_shared(node, task)
        keep_memory()
        with one_thread():
            receipt: Receipt = routine(task, report)
    except Exception as error:
        return portable(error)
    return receipt


def _check_shared(node: str, task: Task) -> None:
    """Raise unless the node sees the destination and the images, as the driver does."""
    if not task.out.sizes([task.mark]):
        raise DataError(
            f"{node} does not see this build in {task.out}. Choose an --out that every node has "
            "at the same path, or an s3:// address."
        )
    for record in task.records:
        try:
            same = not record.file_size or os.stat(record.path).st_size == record.file_size
        except OSError:
            same = False
        if not same:
            raise DataError(
                f"{node} does not have {record.path} as this machine does. Put the dataset where "
                "every node has it at the same path."
            )
