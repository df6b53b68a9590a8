"""An epoch has a row for each sample, unless samples are chosen or images are cut into windows."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from precomp.arrays import Ints
from precomp.errors import UsageError
from precomp.loading.order.cropping import Cropping
from precomp.tiles.tiling import window_counts, windows_per_epoch

_MOST_ROWS = 10**9


@dataclass(frozen=True, eq=False)
class Rows:
    """These are an epoch's rows before any shuffle, over all ranks."""

    index: Ints
    keys: Ints
    """A row's draws depend on its key: its sample, plus the split's size for each repeat."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.index.tobytes()).hexdigest()[:12]


def numbered_rows(index: Ints, samples: int) -> Rows:
    order = np.argsort(index, kind="stable")
    repeats = np.empty_like(index)
    repeats[order] = np.arange(len(index)) - index[order].searchsorted(index[order])
    index.flags.writeable = False
    return Rows(index, index + samples * repeats)


def chosen_samples(chosen: Any, samples: int) -> Ints:
    """Return the argument `samples=` as checked sample numbers."""
    try:
        index = np.array(chosen.tolist() if hasattr(chosen, "tolist") else list(chosen))
    except (TypeError, ValueError):
        index = np.array(None)
    if index.shape == (0,):
        raise UsageError("samples is empty. Name one or more, or leave it out to read them all.")
    if index.ndim != 1 or index.dtype.kind not in "iu":
        raise UsageError("samples must be a list of sample numbers, as in samples=[0, 5, 7].")
    if len(wrong := index[(index < 0) | (index >= samples)]):
        raise UsageError(f"The split has the samples 0 to {samples - 1}, and no sample {wrong[0]}.")
    return index.astype(np.int64)


def windowed(index: Ints, sources: Ints, cropping: Cropping, augment: bool) -> Ints:
    """Repeat each sample for each of its windows. `sources` has every image's size, as `(N, 2)`."""
    size = cropping.largest
    if augment:
        counts = windows_per_epoch(sources[index], size)
    else:
        counts = window_counts(sources[index], size, cropping.overlap).prod(axis=1)
    if counts.sum(dtype=np.float64) > _MOST_ROWS:
        raise UsageError(
            f"Windows of {size[0]}x{size[1]} would give an epoch over {_MOST_ROWS:,} rows. Choose "
            "a larger size."
        )
    return index.repeat(counts)
