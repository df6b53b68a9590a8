"""Parse the people in each of MPII's file formats."""

import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from precomp.errors import DataError
from precomp.sources.files import jsonfile
from precomp.sources.files.jsonfile import number
from precomp.sources.limits import MAX_H5_BYTES
from precomp.sources.objects.by_image import flag
from precomp.sources.objects.document import (
    POSE_COCO,
    other_format,
)
from precomp.text.formatting import size_text

_DOWN = 15
"""The window's centre moves down by this many pixels for each unit of scale."""
_H5_PADDING = 1.25
_LSP_GROWTH = 1.4375 / 1.25
"""pytorch-pose pads LSP's scale by 1.4375 and MPII's by 1.25, and moves only MPII's centre down."""
_LSP_MIDPOINTS = {6: (2, 3), 7: (12, 13)}
"""LSP has no pelvis or thorax, so that file puts them between the hips and the shoulders."""
_MPII = "MPII's JSON or .h5"
_H5_KEYS = "imgname", "center", "scale", "part", "visible"


@dataclass(frozen=True)
class Person:
    image: str
    centre: list[float]
    """The centre is 1-based, and has been moved down already."""
    scale: float
    joints: list[list[float]]
    """Each joint has a 1-based x and y, and COCO's flag."""
    size: tuple[Any, Any] = (None, None)
    validation: bool | None = None
    scaled_by_head: bool = True
    """If true, the scale comes from the head's size, as MPII's does."""


class _Entry(msgspec.Struct):
    image: str | None = None  # HRNet's keys.
    center: Any = None
    scale: Any = None
    joints: list[list[Any]] | None = None
    joints_vis: list[Any] | None = None
    img_paths: str | None = None  # pytorch-pose's keys.
    objpos: Any = None
    scale_provided: Any = None
    joint_self: list[list[Any]] | None = None
    img_width: Any = None
    img_height: Any = None
    isValidation: Any = None
    dataset: Any = None


def read_people(path: Path, data: bytes) -> list[Person]:
    return _from_h5(path, data) if data.startswith(b"\x89HDF") else _from_json(path, data)


def _joint(x: Any, y: Any, visible: bool) -> list[float]:
    """A joint with coordinates is labelled, even when hidden. Others are at 0 or -1."""
    x, y = number(x), number(y)
    return [x, y, 0 if x <= 0 and y <= 0 else 2 if visible else 1]


def _from_json(path: Path, text: bytes) -> list[Person]:
    if POSE_COCO.search(text) and b'"joint_self"' in text:
        raise other_format(path, text, _MPII)
    try:
        people = [_from_entry(entry) for entry in jsonfile.decode(text, list[_Entry], path)]
    except ValueError as error:
        if b'"center"' not in text and b'"objpos"' not in text:
            raise other_format(path, text, _MPII) from error
        raise DataError(f"{path} does not follow an MPII format: {error}. Fix it.") from error
    return people


def _from_entry(entry: _Entry) -> Person:
    image = entry.image or entry.img_paths
    if not image:
        raise ValueError('an entry has neither "image" nor "img_paths"')
    scale = entry.scale if entry.image else entry.scale_provided
    scale = number(scale[0] if isinstance(scale, list) and scale else scale)
    centre = entry.center if entry.image else entry.objpos
    centre = [number(value) for value in centre] if isinstance(centre, list) else []
    is_lsp = str(entry.dataset).lower().startswith(("leeds", "lsp"))
    if is_lsp:
        scale *= _LSP_GROWTH
    elif len(centre) == 2:
        centre[1] += _DOWN * scale
    rows = entry.joints or entry.joint_self or []
    if any(len(row) < (2 if entry.joints else 3) for row in rows):
        raise ValueError(f"a joint of {image} has too few values")
    if entry.joints:  # HRNet's flag means labelled, and says nothing of what is hidden.
        flags = [
            f[0] if isinstance(f, list) and f else f for f in entry.joints_vis or [1] * len(rows)
        ]
        if len(flags) != len(rows):
            raise ValueError(f"{image} has {len(rows)} joints and {len(flags)} joints_vis")
        joints = [_joint(row[0], row[1], flag(f)) for row, f in zip(rows, flags, strict=True)]
    else:
        joints = [_joint(row[0], row[1], flag(row[2])) for row in rows]
    if is_lsp and len(joints) == 16:
        for middle, ends in _LSP_MIDPOINTS.items():
            joints[middle][2] = min(joints[end][2] for end in ends)
    size = entry.img_width, entry.img_height
    return Person(image, centre, scale, joints, size, flag(entry.isValidation), not is_lsp)


def _from_h5(path: Path, data: bytes) -> list[Person]:
    import h5py

    try:
        with h5py.File(io.BytesIO(data)) as file:
            _check_size(path, [file[key] for key in _H5_KEYS if key in file])
            names, centres, scales = (file[key][()] for key in ("imgname", "center", "scale"))
            parts = file["part"][()] if "part" in file else np.zeros((len(names), 0, 2))
            visible = file["visible"][()] if "visible" in file else np.ones(parts.shape[:2])
        return [
            Person(
                # The oldest files spell each name as a row of character codes.
                (name if isinstance(name, bytes) else bytes(map(int, name))).rstrip(b"\0").decode(),
                [float(value) for value in centre],
                float(scale) / _H5_PADDING,
                [_joint(x, y, v > 0) for (x, y), v in zip(joints.tolist(), flags, strict=True)],
            )
            for name, centre, scale, joints, flags in zip(
                names, centres, scales, parts, visible, strict=True
            )
        ]
    except (
        OSError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        RuntimeError,
        OverflowError,
    ) as error:
        raise DataError(
            f"{path} is not an MPII .h5 with imgname, center, scale and part ({error}). "
            "Download it again."
        ) from error


def _check_size(path: Path, arrays: list[Any]) -> None:
    """Refuse large arrays by their headers. A chunk is unpacked whole, even beyond its array."""
    size = sum(
        max(math.prod(array.shape), math.prod(array.chunks or ())) * array.dtype.itemsize
        for array in arrays
    )
    if size > MAX_H5_BYTES:
        raise DataError(
            f"{path} unpacks to {size_text(size)}, past the limit of 256 MiB for an .h5. "
            "Download it again, or split it."
        )
