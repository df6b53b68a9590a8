"""Random numbers here are pure functions of their names, in every version of NumPy."""

import hashlib
import json

import numpy as np
from numpy.typing import NDArray

from precomp.arrays import Doubles, Ints


def random_bits(count: int, *name: int | str) -> NDArray[np.uint64]:
    """Return the first `count` outputs of SplitMix64, seeded with a hash of `name`."""
    return bits_at(np.arange(count), *name)


def bits_at(places: Ints, *name: int | str) -> NDArray[np.uint64]:
    """Return the outputs of `random_bits` at `places`, without computing those between them."""
    digest = hashlib.blake2b(json.dumps(name).encode(), digest_size=8).digest()
    bits: NDArray[np.uint64] = (places + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits += np.uint64(int.from_bytes(digest, "little"))
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits


def uniform(count: int, *name: int | str) -> Doubles:
    """Return `count` numbers in [0, 1), which depend only on `name`."""
    return (random_bits(count, *name) >> np.uint64(11)) * 2.0**-53


def uniform_rows(keys: Ints, count: int, *name: int | str) -> Doubles:
    """Return `(len(keys), count)` numbers in [0, 1). A row depends only on its key and `name`."""
    return (bits_at(count * keys[:, None] + np.arange(count), *name) >> np.uint64(11)) * 2.0**-53
