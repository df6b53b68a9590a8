"""A file lock ends with its process, however that dies."""

import fcntl
import os
import threading
import weakref
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Self


class FileLock:
    """A lock excludes other threads as well as other processes."""

    _descriptor = -1

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        _open.add(self)

    @property
    def is_open(self) -> bool:
        return self._descriptor >= 0

    def try_take(self, shared: bool = False) -> bool:
        try:
            fcntl.flock(
                self._descriptor, fcntl.LOCK_NB | (fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            )
        except BlockingIOError:
            return False
        return True

    def take(self, cancel: threading.Event, shared: bool = False) -> None:
        while not self.try_take(shared):
            if cancel.wait(0.005):
                raise CancelledError

    def close(self, unlock: bool = True) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            if unlock:  # A child that was just forked may still have the file open.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()


_open: weakref.WeakSet[FileLock] = weakref.WeakSet()


def _leave_to_parent() -> None:
    """Close inherited locks in a child, which must neither release them nor keep them held."""
    for lock in list(_open):
        lock.close(unlock=False)


os.register_at_fork(after_in_child=_leave_to_parent)
