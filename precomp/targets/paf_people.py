"""People are assembled from heatmaps and part affinity fields, on any skeleton."""

import math
from typing import Any, NamedTuple

import numpy as np

from precomp.arrays import Doubles, Floats, Ints
from precomp.errors import UsageError, whole_number
from precomp.kernels.jit import kernel
from precomp.targets.checks import checked_maps, checked_numbers
from precomp.targets.heatmap_peaks import checked_heatmaps, find_peaks

MAX_PEOPLE = 64

_SAMPLES = 10
"""A field is read at this many points between two peaks."""

_MOST_MISSES = 2


class People(NamedTuple):
    """These are the people of one image, by falling score."""

    keypoints: Floats
    """`(people, joints, 3)` holds x and y in input pixels and the peak's value, or zeros."""
    scores: Floats
    """A score is the sum of a person's peaks and links, over the number of joints and limbs."""


def decode(
    heatmaps: Any,
    pafs: Any,
    limbs: Any,
    *,
    stride: int,
    background: bool = False,
    peak_threshold: float = 0.1,
    limb_threshold: float = 0.05,
    min_joints: int = 2,
    max_people: int = MAX_PEOPLE,
) -> list[People]:
    """Group the peaks of `(B, joints + background, H, W)` by the fields `(B, 2 * limbs, H, W)`.

    Two peaks above `peak_threshold` can be linked when the field along the line between them is
    above `limb_threshold` at 8 of 10 points. Links are taken from the strongest down, unless one
    would give a person a joint twice. Only a joint's `max_people` highest peaks take part.
    """
    maps, joints = checked_heatmaps(heatmaps, background)
    ends, fields = _checked_limbs(limbs, joints), checked_maps("pafs", pafs)
    expected = (len(maps), 2 * len(ends), *maps.shape[2:])
    if fields.shape != expected:
        raise UsageError(
            f"For heatmaps of {maps.shape} and {len(ends)} limbs, pafs must be {expected}, not "
            f"{fields.shape}."
        )
    if not (peak_threshold >= 0 and limb_threshold >= 0):
        raise UsageError(
            "peak_threshold and limb_threshold must be at least 0, not "
            f"{peak_threshold} and {limb_threshold}."
        )
    stride = whole_number("stride", stride, 1)
    min_joints = whole_number("min_joints", min_joints, 1)
    max_people = whole_number("max_people", max_people, 1)

    everyone = []
    for image in range(len(maps)):
        peaks = np.zeros((joints, max_people, 3), np.float32)
        find_peaks(maps[image], stride, float(peak_threshold), peaks)
        counts = np.count_nonzero(peaks[..., 2], axis=1).astype(np.int64)
        links = np.empty((counts[ends].prod(axis=1).sum(), 4), np.float64)
        found = _links(peaks, counts, fields[image], ends, stride, float(limb_threshold), links)
        links = links[np.argsort(-links[:found, 3], kind="stable")]
        keypoints, strengths = _assemble(peaks, counts, ends, links)
        scores = (keypoints[..., 2].sum(axis=1) + strengths) / (joints + len(ends))
        whole = np.flatnonzero(np.count_nonzero(keypoints[..., 2], axis=1) >= min_joints)
        order = whole[np.argsort(-scores[whole], kind="stable")[:max_people]]
        everyone.append(People(keypoints[order], scores[order].astype(np.float32)))
    return everyone


def _checked_limbs(limbs: Any, joints: int) -> Ints:
    ends = checked_numbers("limbs", limbs, np.float64)
    if ends.ndim != 2 or ends.shape[1] != 2 or not np.isin(ends, np.arange(joints)).all():
        raise UsageError(f"limbs must be pairs of joints from 0 to {joints - 1}.")
    return ends.astype(np.int64)


@kernel
def _links(
    peaks: Floats,
    counts: Ints,
    fields: Floats,
    limbs: Ints,
    stride: int,
    threshold: float,
    links: Doubles,
) -> int:
    """Write rows of `limb, first peak, second peak, strength`, and count them."""
    found = 0
    for limb in range(len(limbs)):
        a, b = limbs[limb, 0], limbs[limb, 1]
        for first in range(counts[a]):
            for second in range(counts[b]):
                x, y = peaks[a, first, 0] / stride, peaks[a, first, 1] / stride
                dx, dy = peaks[b, second, 0] / stride - x, peaks[b, second, 1] / stride - y
                length = math.hypot(dx, dy)
                if length == 0:
                    continue
                total, misses = 0.0, 0
                for sample in range(_SAMPLES):
                    share = sample / (_SAMPLES - 1)
                    ux = _read(fields[2 * limb], x + share * dx, y + share * dy)
                    uy = _read(fields[2 * limb + 1], x + share * dx, y + share * dy)
                    along = (ux * dx + uy * dy) / length
                    total += along
                    misses += along <= threshold
                    if misses > _MOST_MISSES:
                        break
                if misses <= _MOST_MISSES and 0 < total < math.inf:
                    links[found, 0], links[found, 1], links[found, 2] = limb, first, second
                    links[found, 3] = total / _SAMPLES
                    found += 1
    return found


@kernel
def _read(cells: Floats, x: float, y: float) -> float:
    """Interpolate bilinearly at a finite place that is counted in cells."""
    rows, columns = cells.shape
    x, y = min(max(x - 0.5, 0.0), columns - 1), min(max(y - 0.5, 0.0), rows - 1)
    left, top = int(x), int(y)
    right, bottom = min(left + 1, columns - 1), min(top + 1, rows - 1)
    upper = cells[top, left] + (x - left) * (cells[top, right] - cells[top, left])
    lower = cells[bottom, left] + (x - left) * (cells[bottom, right] - cells[bottom, left])
    return float(upper + (y - top) * (lower - upper))


@kernel
def _assemble(peaks: Floats, counts: Ints, limbs: Ints, links: Doubles) -> tuple[Floats, Doubles]:
    """Each peak starts as a person, and links merge them. One that was merged away is all zero.

    Returns their keypoints, and the sum of each one's links.
    """
    joints, most, _ = peaks.shape
    people = counts.sum()
    owners = np.empty((joints, most), np.int64)
    members = np.full((people, joints), -1, np.int64)
    person = 0
    for joint in range(joints):
        for peak in range(counts[joint]):
            owners[joint, peak], members[person, joint] = person, peak
            person += 1

    strengths = np.zeros(people, np.float64)
    for link in links:
        limb = int(link[0])
        one, other = owners[limbs[limb, 0], int(link[1])], owners[limbs[limb, 1], int(link[2])]
        if one != other:
            clashes = 0
            for joint in range(joints):
                clashes += members[one, joint] >= 0 and members[other, joint] >= 0
            if clashes:
                continue
            for joint in range(joints):
                peak = members[other, joint]
                if peak >= 0:
                    owners[joint, peak], members[one, joint], members[other, joint] = one, peak, -1
            strengths[one] += strengths[other]
        strengths[one] += link[3]

    keypoints = np.zeros((people, joints, 3), np.float32)
    for joint in range(joints):
        for peak in range(counts[joint]):
            for n in range(3):
                keypoints[owners[joint, peak], joint, n] = peaks[joint, peak, n]
    return keypoints, strengths
