"""A member is one array or one run of bytes that a shard stores for each sample."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from precomp.arrays import Array, Bytes

ANY_ROWS = 2**32
"""As `most_rows`, this leaves only the size of a shard as a limit."""


@dataclass(frozen=True)
class Member:
    """A member is an array of `shape` or, with `most_rows`, up to that many such arrays.

    `axes` and `meaning` are for those who read a shard without precomp. `axes` names a shard's
    first axis, and then each axis of `shape`. Two axes with the same name have the same length.
    """

    name: str
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[str, ...]
    meaning: str
    most_rows: int | None = None
    in_pieces: bool = False
    """If this member is large, its field verifies the pieces that it reads, and no more."""

    @cached_property
    def unit(self) -> int:
        """Return the size in bytes of one array of `shape`."""
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def read(self, data: Bytes) -> Array:
        """Return a copy of stored bytes, with this member's type and shape."""
        rows = () if self.most_rows is None else (-1,)
        return data.copy().view(self.dtype).reshape(rows + self.shape)

    def check(self, value: Array | bytes) -> None:
        """Raise ValueError, which says what this member takes, if it cannot store `value`."""
        if not self.name.endswith(".npy"):
            fits, wanted = isinstance(value, bytes), "bytes"
        else:
            shape, wanted = np.shape(value), f"{np.dtype(self.dtype)} {self.shape}"
            fits = getattr(value, "dtype", "V") == np.dtype(self.dtype)
            if self.most_rows is not None:
                fits = fits and bool(shape) and shape[0] <= self.most_rows
                shape, wanted = shape[1:], f"up to {self.most_rows} rows of {wanted}"
            fits = fits and shape == self.shape
        if not fits:
            raise ValueError(f"{wanted} in {self.name}")


def array_member(name: str, dtype: str, axes: dict[str, int], meaning: str) -> Member:
    """Declare the member `name.npy`, whose `axes` have the same lengths in every sample."""
    return Member(f"{name}.npy", dtype, tuple(axes.values()), ("sample", *axes), meaning)


def rows_member(name: str, dtype: str, most: int, axes: dict[str, int], meaning: str) -> Member:
    """Declare the member `name.npy`, which has up to `most` rows. `axes` are those of one row."""
    names = tuple(f"{name}_{axis}" for axis in ("row", *axes))
    return Member(f"{name}.npy", dtype, tuple(axes.values()), names, meaning, most)


def bytes_member(name: str, meaning: str) -> Member:
    """Declare a member that is a whole file, such as `image.jpg`."""
    return Member(name, "u1", (), (f"{name.replace('.', '_')}_byte",), meaning, ANY_ROWS)
