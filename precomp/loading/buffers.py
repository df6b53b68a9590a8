"""Memory for batches, used again once nothing refers to it.

The system hands out fresh memory as pages that it must first fault in and zero, which costs more
than making the batch.
"""

import math
from collections import deque

import numpy as np

from precomp.arrays import Array, Bytes
from precomp.simd import LINE


class _Lease:
    """The base of an array. Every view of that array, and every tensor, keeps it alive."""

    def __init__(
        self, memory: Bytes, spare: deque[Bytes], shape: tuple[int, ...], dtype: str
    ) -> None:
        self._memory, self._spare = memory, spare
        address = memory.ctypes.data
        self.__array_interface__ = {
            "data": (address + -address % LINE, False),
            "shape": shape,
            "typestr": dtype,
            "version": 3,
        }

    def __del__(self) -> None:
        self._spare.append(self._memory)


class Buffers:
    """For arrays of up to `shape[0]` rows. At most `keep` unused ones are held."""

    def __init__(self, shape: tuple[int, ...], dtype: str, keep: int) -> None:
        self._shape, self._dtype = shape, np.dtype(dtype)
        self._spare: deque[Bytes] = deque(maxlen=keep)

    def take(self, rows: int) -> Array:
        """An array whose contents are left over from an earlier one."""
        if rows > self._shape[0]:
            raise ValueError(f"asked for {rows} rows of {self._shape}")
        try:
            memory = self._spare.pop()
        except IndexError:
            memory = np.empty(math.prod(self._shape) * self._dtype.itemsize + LINE, np.uint8)
        return np.asarray(_Lease(memory, self._spare, (rows, *self._shape[1:]), self._dtype.str))

    def release(self) -> None:
        self._spare = deque(maxlen=self._spare.maxlen)
