"""Single samples have different numbers of mask runs, which are padded when they are collated."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from precomp.arrays import Array


def collate(samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return a batch from the items of a `Dataset` or `Decoder`, with their masks padded.

    A torch DataLoader needs this only for NumPy items, and webdataset's `batched` always.
    """
    return {key: _stack([sample[key] for sample in samples]) for key in samples[0]}


def _stack(values: list[Any]) -> Any:
    if not hasattr(values[0], "shape"):
        return values
    if values[0].shape[1:] == (4,) and str(values[0].dtype).endswith("int16"):
        return stack_runs(values)
    if isinstance(values[0], np.ndarray | np.generic):
        return np.stack(values)
    return sys.modules["torch"].stack(values)


def stack_runs(rows: Sequence[Any]) -> Any:
    out: Array = np.zeros((len(rows), max(map(len, rows)), 4), np.int16)
    for to, runs in zip(out, rows, strict=True):
        to[: len(runs)] = np.asarray(runs)
    return out if isinstance(rows[0], np.ndarray) else sys.modules["torch"].from_numpy(out)
