"""A worker process. It runs the tasks that its pipe brings, and ends when that closes."""

import contextlib
import os
import pickle
import sys
import traceback
from multiprocessing.connection import Connection

from precomp.geometry import one_thread


def serve(pipe: Connection) -> None:
    with one_thread(), contextlib.suppress(EOFError, ConnectionError):
        while True:
            routine, task = pipe.recv()
            try:
                result = routine(task, pipe.send)
            except Exception as error:
                result = _portable(error)
            pipe.send(result)


def _portable(error: Exception) -> Exception:
    trace = "".join(traceback.format_exception(error))
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In a worker:\n{trace}")
    return error


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
    os._exit(0)  # Nothing is left open, and unloading LLVM keeps the parent waiting.
