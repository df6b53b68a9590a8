"""This module makes read-only memory maps that hold no file descriptor.

Python's own `mmap` keeps one open for each map, and a large dataset has more shards than the usual
limit of 1,024.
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
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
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


def map_file(path: Path | str) -> Bytes:
    """Return a file's bytes, which stay mapped while the array or a view of it lives.

    If the file is truncated meanwhile, they turn to zeros: see `guard`.
    """
    from precomp.store.disk import guard

    guard.arm()
    descriptor = os.open(path, os.O_RDONLY)
    try:
        size = os.fstat(descriptor).st_size
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    finally:
        os.close(descriptor)
    if address == _FAILED:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), str(path))
    # Its end is read first, and a fault there would bring in much else from the disk.
    end = max(size - 2 * mmap.PAGESIZE, 0) // mmap.PAGESIZE * mmap.PAGESIZE
    _libc.madvise(address + end, size - end, mmap.MADV_WILLNEED)
    return np.asarray(_Pages(address, size, guard.watch(address, size)))
