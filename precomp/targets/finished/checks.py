"""One image's finished boxes, masks and keypoints are checked here."""

from typing import Any

import numpy as np

from precomp.arrays import Array, Doubles, checked_numbers
from precomp.errors import UsageError


def checked_boxes(given: Any, classes: int) -> Doubles:
    """Return `(N, 6)` rows of `x1, y1, x2, y2, score, class`. Unused rows have the class -1."""
    rows = checked_numbers("boxes", given, np.float64)
    if not rows.size:
        return np.empty((0, 6))
    if rows.ndim != 2 or rows.shape[1] not in (5, 6):
        raise UsageError(
            "boxes must have, for each image, rows of x1, y1, x2, y2, class, and perhaps a sixth "
            f"column of scores. One image's are {rows.shape}."
        )
    scores = rows[:, 5] if rows.shape[1] == 6 else np.ones(len(rows))
    # A network that has diverged finds nothing, which must not end its training.
    labels = np.where(np.isfinite(rows).all(axis=1), rows[:, 4], -1)
    if len(wrong := labels[(labels % 1 != 0) | (labels < -1) | (labels >= classes)]):
        way_out = (
            "If that is a score, swap the last two columns."
            if wrong[0] % 1
            else 'Classes are places in info["classes"], and not the ids of the source.'
        )
        raise UsageError(
            f"The fifth column of boxes must be a class from 0 to {classes - 1}, or -1 in an "
            f"unused row, and has {wrong[0]:g}. {way_out}"
        )
    used = rows[labels >= 0]
    if len(used) >= 4 and (used[:, 2:4] < used[:, :2]).any(axis=1).mean() > 0.5:
        raise UsageError(
            "Most of an image's boxes end before they begin. They must be x1, y1, x2, y2 in the "
            "batch's pixels, and not a corner or a centre with a size."
        )
    return np.column_stack([rows[:, :4], scores, labels])


def checked_keypoints(given: Any, joints: int) -> Doubles:
    """Return `(N, joints, 3)` rows of `x, y, confidence`, with zeros for joints not found."""
    people = checked_numbers("keypoints", given, np.float64)
    if not people.size:
        return np.empty((0, joints, 3))
    if people.shape[1:] not in ((joints, 2), (joints, 3)):
        raise UsageError(
            f"keypoints must have, for each image, (objects, {joints}, 2) or, with confidences, "
            f"(objects, {joints}, 3). One image's are {people.shape}."
        )
    if people.shape[2] == 2:
        people = np.dstack([people, np.ones(people.shape[:2])])
    found = np.isfinite(people).all(axis=2) & (people[..., 2] != 0)
    return np.where(found[..., None], people, 0)


def mask_stack(given: Any) -> Any:
    """Return `(N, rows, columns)`. A tensor stays on its device, since only some are needed."""
    masks = given if hasattr(given, "detach") else checked_numbers("masks", given)
    if masks.ndim == 2 and masks.shape[1] == 4 and str(masks.dtype).endswith("int16"):
        from precomp.kernels.mask_runs import instance_masks

        return instance_masks({"masks": masks})  # These are a batch's own.
    if masks.ndim == 4 and masks.shape[1] == 1:
        return masks[:, 0]
    if masks.ndim != 3 and tuple(masks.shape) != (0,):
        raise UsageError(
            "masks must have, for each image, (objects, rows, columns): a mask of the whole input "
            f"for each box. One image's are {tuple(masks.shape)}."
        )
    return masks


def checked_mask(given: Any) -> Array:
    """Return one mask as flags, or as float32 probabilities."""
    cells = checked_numbers("masks", given)
    if cells.dtype.kind in "biu":
        return cells.astype(np.bool_, copy=False)
    cells = cells.astype(np.float32, copy=False)
    if cells.min() < -0.01 or cells.max() > 1.01:
        raise UsageError(
            f"masks must be bool, or probabilities from 0 to 1, and one runs from {cells.min():g} "
            f"to {cells.max():g}. If they are logits, pass their sigmoid."
        )
    return cells


def check_aligned(key: str, values: Any, boxes: Doubles) -> None:
    """Raise unless there is an entry for each box, or for each up to the last one that is used."""
    used = int(np.flatnonzero(boxes[:, 5] >= 0).max(initial=-1)) + 1
    if not used <= len(values) <= len(boxes):
        raise UsageError(
            f"An image has {used} boxes and {len(values)} {key}. Row n of each must be one object."
        )
