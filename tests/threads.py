"""Wait for threads that the code under test starts in the background."""

import threading
import time


def running(prefix, but=()):
    return [t for t in threading.enumerate() if t.name.startswith(prefix) and t not in but]


def still_running(prefix, but=(), seconds=60):
    """Wait for the threads whose names start with `prefix` to end, and return those that do not.

    It polls, because a listed thread may not have started yet, and then `join` raises.
    """
    deadline = time.monotonic() + seconds
    while (left := running(prefix, but)) and time.monotonic() < deadline:
        time.sleep(0.002)
    return left
