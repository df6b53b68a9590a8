"""This module checks a contender's batches against NumPy crops and flips of the stored samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from benchmarks.peers.job import BATCH, Array, Stored


class WrongBatch(Exception):
    pass


@dataclass(frozen=True)
class Tolerance:
    pixels: float = 0.0
    """This limits the mean difference over a sample, in levels."""
    maps: float = 0.0
    """This limits a sample's summed difference, as a share of its maps' distance from their fill.
    """


def check_batches(job: Stored, batches: Sequence[Sequence[Array]], tolerance: Tolerance) -> None:
    """Find each sample's crop and flip from its pixels, and check that its maps have the same."""
    draws = []
    for numbers, images, *parts in batches:
        maps = np.concatenate(parts, axis=1)
        found = [(each.shape, each.dtype.name) for each in (images, maps)]
        wanted = [((BATCH, *job.shapes[0]), "uint8"), ((BATCH, *job.shapes[1]), "float32")]
        if found != wanted:
            raise WrongBatch(f"its arrays are {found}, not {wanted}")
        if not (np.abs(np.diff(numbers)) > 1).any():
            raise WrongBatch("it does not shuffle")
        for sample in zip(numbers.tolist(), images, maps, strict=True):
            draws.append(_check_sample(job, *sample, tolerance))
    for name, values in zip(("left", "top", "flip"), zip(*draws, strict=True), strict=True):
        if len(set(values)) < 2:
            raise WrongBatch(f"every crop has the same {name}")


def _check_sample(
    job: Stored, number: int, image: Array, maps: Array, tolerance: Tolerance
) -> tuple[int, int, int]:
    if not 0 <= number < len(job):
        raise WrongBatch(f"there is no sample {number}")
    canvas, pixels = job.pixels(number).astype(np.int16), image.astype(np.int16)

    def pixel_error(draw: tuple[int, int, int], every: int = 1) -> float:
        crop = _crop(canvas, job.side, draw[0] * job.stride, draw[1] * job.stride, draw[2])
        return float(np.abs(crop[:, ::every, ::every] - pixels[:, ::every, ::every]).mean())

    room = range((job.canvas - job.side) // job.stride + 1)
    draw = min(product(room, room, (0, 1)), key=lambda draw: pixel_error(draw, every=11))
    if (error := pixel_error(draw)) > tolerance.pixels:
        raise WrongBatch(
            f"sample {number}'s pixels are no crop of it: the best is off by {error:.2f}"
        )

    right = _crop(job.maps(number).astype(np.float32), maps.shape[-1], *draw)
    if draw[2]:
        right = (right * job.signs[:, None, None])[np.argsort(job.channels)]
    spread = np.abs(right - job.fill[:, None, None]).sum()
    if not np.abs(maps - right).sum() <= tolerance.maps * spread:
        raise WrongBatch(f"sample {number}'s maps are not those of its crop and flip, {draw}")
    return draw


def _crop(planes: Array, side: int, left: int, top: int, flip: int) -> Array:
    return planes[:, top : top + side, left : left + side][..., :: -1 if flip else 1]
