"""Read-only memory maps that hold no file descriptor.

Python's own `mmap` keeps one open for each map, and a large dataset has more shards than the
usual limit of 1,024.
"""

import ctypes
import mmap
import os
import weakref
from collections.abc import Callable
from pathlib import Path

import numpy as np

from precomp.arrays import Bytes

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_FAILED = ctypes.c_void_p(-1).value


class _Pages:
    def __init__(self, address: int, size: int, unwatch: Callable[[], None]) -> None:
        self.__array_interface__ = {
            "data": (address, True),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }
        # Not at exit, when a thread may still be reading.
        weakref.finalize(self, _unmap, address, size, unwatch).atexit = False


def _unmap(address: int, size: int, unwatch: Callable[[], None]) -> None:
    unwatch()
    _libc.munmap(address, size)


def map_file(path: Path) -> Bytes:
    """The file's bytes, mapped for as long as the array or a view of it lives.

    If the file is cut meanwhile, they turn to zeros: see `guard`.
    """
    from precomp.store import guard  # With numba, which reading a manifest must not load.

    guard.arm()
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
    if address == _FAILED:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), str(path))
    return np.asarray(_Pages(address, size, guard.watch(address, size)))
