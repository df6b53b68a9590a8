"""This module starts a runner in another process, and calls its methods."""

import os
import shutil
import subprocess
import sys
from functools import cache
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

# Some loaders look up hosts or versions, so they get a network namespace with no way out.
_OFFLINE = ("unshare", "--net", "--map-root-user")
_ENVIRONMENT = {
    # Fresh pages are slow, and this keeps glibc from giving freed ones back.
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    # Threads that spin while they wait would count as CPU.
    "OMP_WAIT_POLICY": "passive",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "TQDM_DISABLE": "1",
}


class NotRun(Exception):
    """A contender cannot run here, and the message says why."""


@cache
def _can_go_offline() -> bool:
    command = [*_OFFLINE, "true"]
    found = shutil.which(command[0]) is not None
    return found and subprocess.run(command, capture_output=True).returncode == 0


def foreign_python(peers: Path | None) -> list[str]:
    """Return the command that starts Python for the other loaders."""
    if peers is None or not (peers / "bin" / "python").exists():
        raise NotRun("the environment of `make peers` is missing")
    if not _can_go_offline():
        raise NotRun("no network namespace can be made for it")
    return [*_OFFLINE, str(peers / "bin" / "python")]


class Process:
    def __init__(self, python: list[str] | None, tuned: bool) -> None:
        """Start a runner with `python`, or this one. `tuned` sets what helps the other loaders."""
        self._connection, theirs = Pipe()
        self._process = subprocess.Popen(
            [*(python or [sys.executable]), "-m", "benchmarks.peers.runner", str(theirs.fileno())],
            cwd=Path(__file__).parents[2],
            env=os.environ | (_ENVIRONMENT if tuned else {}),
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
        theirs.close()

    def call(self, method: str, *arguments: object, apart: bool = False) -> Any:
        """Call a method of the runner. With `apart`, a fork runs it, so that it leaves no trace."""
        try:
            self._connection.send((method, arguments, apart))
            answer = self._connection.recv()
        except (EOFError, OSError):
            raise RuntimeError(f"A contender failed in {method}{arguments}.") from None
        if isinstance(answer, ImportError):
            raise NotRun(f"it is not installed ({answer})")
        return answer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._connection.close()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
