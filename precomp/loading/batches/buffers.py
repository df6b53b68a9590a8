"""A batch's memory is reused once nothing refers to it.

The system hands out fresh memory as pages that it must first fault in and zero, which costs more
than making the batch.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from precomp.arrays import Array, Bytes
from precomp.kernels.simd import LINE

Allocate = Callable[[int], Bytes]


def pageable(size: int) -> Bytes:
    return np.empty(size, np.uint8)


class _Lease:
    """This is the base of an array. Every view of that array, and every tensor, keeps it alive."""

    def __init__(
        self, memory: Bytes, spare: deque[Bytes], shape: tuple[int, ...], dtype: str
    ) -> None:
        self._memory, self._spare = memory, spare
        address = memory.__array_interface__["data"][0]
        self.__array_interface__ = {
            "data": (address + -address % LINE, False),
            "shape": shape,
            "typestr": dtype,
            "version": 3,
        }

    def __del__(self) -> None:
        self._spare.append(self._memory)


class Buffers:
    """This pool gives arrays, and holds the memory of at most `keep` unused ones."""

    def __init__(self, keep: int, allocate: Allocate = pageable) -> None:
        self._allocate = allocate
        self._spare: deque[Bytes] = deque(maxlen=keep)

    def take(self, shape: tuple[int, ...], dtype: np.dtype[Any], rows: int) -> Array:
        """Return `rows` of `shape`, whose contents are left over from an earlier array."""
        size = rows * math.prod(shape) * dtype.itemsize + LINE
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = None
        if memory is None or len(memory) < size:
            memory = self._allocate(size)
        return np.asarray(_Lease(memory, self._spare, (rows, *shape), dtype.str))

    def release(self) -> None:
        self._spare = deque(maxlen=self._spare.maxlen)
