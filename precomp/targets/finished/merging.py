"""Join what a model found in the overlapping windows of one image.

Two windows' detections of a class are one object if they agree in the region that both windows
show. So the pieces of an object of any size are joined, and objects that one window tells apart
stay apart, which non-maximum suppression could not promise.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from pycocotools import mask as coco_mask

from precomp.arrays import Array, Doubles, Flags, Floats
from precomp.images.masks import as_rle, box_rle, rle_counts
from precomp.metrics.outputs import Window
from precomp.targets.finished.detections import Detections, best_rows

_SAME = 0.5
"""Two detections agree from this IoU up, within the region that their windows share."""
_NEAR = 2.0
"""A box that ends within this many pixels of its window's edge may go on beyond it."""

_Match = tuple[float, float, int, int]
"""This has the IoU and the shared area of two detections, and their rows."""


def merged(parts: Sequence[Detections], windows: Sequence[Window]) -> Detections:
    """Return an image's objects by falling score, given each window's."""
    if len(parts) == 1:
        return parts[0]
    owners = np.repeat(np.arange(len(parts)), [len(part.boxes) for part in parts])
    bounds, cores = np.array([(w.bounds, w.core) for w in windows], float)[owners].swapaxes(0, 1)
    every = _stacked(parts)
    corners = every.boxes[:, :4]
    clipped = corners.clip(bounds[:, [0, 1, 0, 1]], bounds[:, [2, 3, 2, 3]])
    inner = bounds != (0, 0, *windows[0].source_size)
    cut = (inner & (abs(clipped - bounds) < _NEAR)).any(axis=1)
    centres = (clipped[:, :2] + clipped[:, 2:]) / 2
    central = ((centres >= cores[:, :2]) & (centres <= cores[:, 2:])).all(axis=1)
    # What a box has beyond the edge that cuts it is a guess, where another window can look.
    seen = np.where(inner, clipped, corners)

    rows = []
    for group in _groups(list(_matches(every, owners, windows)), owners):
        if len(group) > 1:
            rows.append(_join(every, np.array(group), seen, bounds, cut))
        elif central[group[0]] or not cut[group[0]]:
            # Otherwise a neighbour had a better view of this piece, and found nothing like it.
            rows.append(group[0])
    found = every[np.array(rows, np.int64)]
    return found[best_rows(found.boxes)]


def _stacked(parts: Sequence[Detections]) -> Detections:
    masks = [part.masks for part in parts if part.masks is not None]
    people = [part.keypoints for part in parts if part.keypoints is not None]
    return Detections(
        np.concatenate([part.boxes for part in parts]),
        np.concatenate(masks) if masks else None,
        parts[0].mask_size,
        np.concatenate(people) if people else None,
    )


def _groups(matches: list[_Match], owners: Array) -> list[list[int]]:
    """Link the best matches first. An object gets at most one detection from each window."""
    groups = {row: [row] for row in range(len(owners))}
    group_of = np.arange(len(owners))
    for _, _, first, second in sorted(matches, reverse=True):
        ours, theirs = group_of[first], group_of[second]
        if set(owners[groups[ours]].tolist()).isdisjoint(owners[groups[theirs]].tolist()):
            group_of[groups[theirs]] = ours
            groups[ours] += groups.pop(theirs)
    return list(groups.values())


def _matches(every: Detections, owners: Array, windows: Sequence[Window]) -> Iterator[_Match]:
    bounds = np.array([window.bounds for window in windows], float)
    regions = _shared(bounds[:, None], bounds)
    starts = owners.searchsorted(np.arange(len(windows) + 1))
    for a, b in np.argwhere(np.triu(_area(regions) > 0, 1)).tolist():
        sides = []
        for window in (a, b):
            rows = np.arange(starts[window], starts[window + 1])
            boxes = _shared(every.boxes[rows, :4], regions[a, b])
            sides.append((rows[_area(boxes) > 0], boxes[_area(boxes) > 0]))
        (ours, our_boxes), (theirs, their_boxes) = sides
        if not (len(ours) and len(theirs)):
            continue
        shared = _area(_shared(our_boxes[:, None], their_boxes))
        ious = shared / (_area(our_boxes)[:, None] + _area(their_boxes) - shared)
        if every.masks is not None:
            region = regions[a, b] * np.tile(np.divide(every.mask_size, windows[0].source_size), 2)
            ious = _mask_ious(every[ours], every[theirs], region, ious)
        same = (ious >= _SAME) & (every.boxes[ours, 5, None] == every.boxes[theirs, 5])
        for n, m in np.argwhere(same).tolist():
            yield round(float(ious[n, m]), 3), float(shared[n, m]), int(ours[n]), int(theirs[m])


def _mask_ious(ours: Detections, theirs: Detections, region: Doubles, by_box: Doubles) -> Doubles:
    """Return the masks' IoUs within a region. Where neither mask enters it, the boxes decide."""
    window = box_rle((*region[:2], *region[2:] - region[:2]), ours.mask_size)
    our_masks, their_masks = ours.rles, theirs.rles
    our_areas, their_areas = (
        np.array([coco_mask.area(one) for one in each], float)[:, None]
        for each in (our_masks, their_masks)
    )
    # Against a crowd, pycocotools divides by the first mask's area.
    shared = coco_mask.iou(our_masks, their_masks, [1] * len(their_masks)) * our_areas
    ours_within = coco_mask.iou(our_masks, [window], [1]) * our_areas
    theirs_within = coco_mask.iou(their_masks, [window], [1]) * their_areas
    union = ours_within + np.transpose(theirs_within) - shared
    return np.where(union > 0.5, shared / np.maximum(union, 1), by_box)


def _join(every: Detections, group: Array, seen: Doubles, bounds: Doubles, cut: Flags) -> int:
    """Write one object into a row of its group, and return that row.

    A window that shows the whole object gives its box and mask. Otherwise, they are the union.
    """
    union = np.concatenate([seen[group, :2].min(axis=0), seen[group, 2:].max(axis=0)])
    visible = _shared(union, np.concatenate([bounds[group, :2].min(0), bounds[group, 2:].max(0)]))
    whole = (_shared(visible, bounds[group]) == visible).all(axis=1)
    group = group[np.lexsort([-every.boxes[group, 4], cut[group], ~whole])]
    row = int(group[0])
    every.boxes[row, 4] = every.boxes[group, 4].max()
    if not whole.any():
        every.boxes[row, :4] = union
        if every.masks is not None:
            pieces = [as_rle(counts, every.mask_size) for counts in every.masks[group]]
            every.masks[row] = rle_counts(coco_mask.merge(pieces))
    if every.keypoints is not None:
        every.keypoints[row] = _joined_keypoints(every.keypoints[group], bounds[group])
    return row


def _joined_keypoints(people: Floats, bounds: Doubles) -> Floats:
    """Take each joint from the first window that found it within its own bounds."""
    points, found = people[..., :2], people[..., 2] != 0
    inside = ((points >= bounds[:, None, :2]) & (points <= bounds[:, None, 2:])).all(axis=2)
    best = (found * (1 + inside)).argmax(axis=0)
    joined: Floats = people[best, np.arange(people.shape[1])]
    return joined


def _shared(boxes: Doubles, others: Doubles) -> Doubles:
    low, high = np.maximum(boxes, others)[..., :2], np.minimum(boxes, others)[..., 2:]
    return np.concatenate([low, high], axis=-1)


def _area(boxes: Doubles) -> Doubles:
    areas: Doubles = (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)
    return areas
