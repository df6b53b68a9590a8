"""Ultralytics' pose labels have keypoints after each box, in the shape that the config declares."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from precomp.errors import DataError
from precomp.skeletons.joint_names import matching_skeletons
from precomp.skeletons.known import SKELETONS, Pairs
from precomp.sources.files.images import image_size
from precomp.sources.files.jsonfile import number
from precomp.sources.limits import MAX_JOINTS
from precomp.sources.objects.by_image import numbers
from precomp.sources.objects.document import CategoryEntry, Document, as_raw, posed_category
from precomp.sources.record import BadSample, Record
from precomp_schemas.recipe import Recipe


@dataclass(frozen=True)
class PoseConfig:
    """A config's `kpt_shape`, `flip_idx` and `kpt_names` describe the keypoints of every class."""

    joints: tuple[str, ...]
    values: int
    """Each keypoint has 2 values, or 3 with its flag."""
    flip_pairs: Pairs
    """A joint that a flip does not swap is paired with itself."""
    warnings: tuple[str, ...] = ()

    def category(self, class_id: int, name: str) -> CategoryEntry:
        """Return a class as a COCO category. It has limbs if its joints are a known skeleton's."""
        known = [each for each in matching_skeletons(self.joints) if each.joints == self.joints]
        return posed_category(self.joints, known[0].limbs if known else (), class_id, name)


def read_pose_config(values: dict[str, Any], path: Path) -> PoseConfig | None:
    """Return what a config says about keypoints, or None if it declares none."""
    if "kpt_shape" not in values:
        return None
    shape = _integers(values["kpt_shape"])
    if len(shape) != 2 or not 0 < shape[0] <= MAX_JOINTS or shape[1] not in (2, 3):
        raise DataError(
            f"{path} must give kpt_shape as up to {MAX_JOINTS:,} joints with 2 or 3 values each, "
            "as in `kpt_shape: [17, 3]`."
        )
    count, declared = shape[0], values.get("flip_idx") not in (None, "", "null", "~", [])
    flips = _integers(values["flip_idx"]) if declared else []
    places = list(range(count))
    if declared and (sorted(flips) != places or [flips[n] for n in flips] != places):
        raise DataError(
            f"{path} has a flip_idx that does not pair its {count} joints. Give each joint's "
            "mirror partner, counted from 0, or its own number if it has none."
        )
    pairs = tuple((a, b) for a, b in enumerate(flips) if a <= b)
    swapped = tuple((a, b) for a, b in pairs if a != b)
    joints, warnings = _joint_names(values.get("kpt_names"), count, path), []
    if not joints and count == 17 and swapped == SKELETONS["coco"].flip_pairs:
        joints = SKELETONS["coco"].joints
    if not joints and pairs and not swapped:
        warnings.append(
            f"The flip_idx of {path.name} swaps no joints. If some have a left and a right, "
            "correct it, or add --set flip=false."
        )
    joints = joints or tuple(f"joint_{n}" for n in places)
    return PoseConfig(joints, shape[1], pairs, tuple(warnings))


def _integers(value: Any) -> list[int]:
    """Return a list's whole numbers, with -1 for anything else."""
    items = value if isinstance(value, list) else str(value).strip("()").split(",")
    return [int(n) if n.is_integer() else -1 for n in map(number, items)]


def _joint_names(given: Any, count: int, path: Path) -> tuple[str, ...]:
    """Return the names that all classes share, or none. One network's joints serve them all."""
    if not given:
        return ()
    lists = list(given.values()) if isinstance(given, dict) else [given]
    for names in lists:
        if not isinstance(names, list) or [type(name) for name in names] != [str] * count:
            raise DataError(
                f"{path} must give kpt_names as a list of {count} names for each class, to match "
                "its kpt_shape."
            )
    return tuple(lists[0]) if all(names == lists[0] for names in lists) else ()


def in_pixels(document: Document, pose: PoseConfig, recipe: Recipe) -> Document:
    """Scale the normalised boxes and keypoints to their images, whose headers give their sizes."""
    assert document.folder
    sizes = {}
    for image in document.images:
        path = os.path.join(document.folder, image.file_name or "")
        with suppress(BadSample):  # The build reports it.
            sizes[image.id] = image_size(Record(path, None, path=path), recipe)
    for annotation in document.annotations:
        width, height = sizes.get(annotation.image_id, (1, 1))
        x, y, w, h = numbers(annotation.bbox)
        annotation.bbox = as_raw([x * width, y * height, w * width, h * height])
        values = numbers(annotation.keypoints)
        # COCO's keypoints are pixel indices, and these are measured from the image's corner.
        values[0::3] = [share * width - 0.5 for share in values[0::3]]
        values[1::3] = [share * height - 0.5 for share in values[1::3]]
        annotation.keypoints = as_raw(values)
    return replace(document, in_shares=False, flip_pairs=pose.flip_pairs, warnings=pose.warnings)
