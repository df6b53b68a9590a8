"""A worker process runs the tasks that its pipe brings, and never outlives its parent."""

import contextlib
import ctypes
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from typing import NoReturn

_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def serve(descriptor: int, parent: int) -> NoReturn:
    _end_with(parent)
    from precomp.geometry import one_thread  # Slow, and the parent may die meanwhile.

    keep_memory()
    os.set_inheritable(descriptor, False)
    pipe = Connection(descriptor)
    with one_thread(), contextlib.suppress(EOFError, ConnectionError):
        while True:
            routine, task = pipe.recv()
            try:
                result = routine(task, pipe.send)
            except Exception as error:
                result = portable(error)
            sys.stdout.flush()  # A user's target may print.
            pipe.send(result)
    os._exit(0)  # Nothing is left open, and unloading LLVM keeps the parent waiting.


def _end_with(parent: int) -> None:
    """End this process when its parent does, on Linux even while a call holds the GIL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    prctl = getattr(ctypes.CDLL(None), "prctl", None)
    if not prctl or prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL)):
        threading.Thread(target=watch, daemon=True).start()
    elif os.getppid() != parent:
        os._exit(1)


def keep_memory() -> None:
    """Stop glibc from returning each view's arrays to the system, and faulting them in again."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, 2**27)
        mallopt(_M_MMAP_THRESHOLD, 2**25)


def portable(error: Exception) -> Exception:
    """Return the error in a form that can be pickled, with its traceback as a note."""
    trace = "".join(traceback.format_exception(error))
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In a worker:\n{trace}")
    return error


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
