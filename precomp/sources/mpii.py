"""MPII as pytorch-pose's JSON, as HRNet's JSON, or as the hourglass `.h5`."""

import hashlib
import io
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from precomp.errors import DataError
from precomp.sources import jsonfile
from precomp.sources.annotation_files import (
    candidates,
    dataset_root,
    own_name,
    pick_documents,
    read_files,
)
from precomp.sources.coco_document import (
    MATLAB,
    POSE_COCO,
    Annotation,
    CategoryEntry,
    Document,
    ImageEntry,
    as_raw,
    other_format,
)
from precomp.sources.documents import read_source
from precomp.sources.jsonfile import number
from precomp.sources.limits import MAX_H5_BYTES
from precomp.sources.listing import flag
from precomp.sources.places import NothingHere, entries, subfolders
from precomp.sources.record import Dataset, Request, Source
from precomp.sources.splits import TRAIN, pick_named
from precomp.sources.terms import Terms
from precomp.sources.textfile import read_text
from precomp.text import size_text
from precomp_schemas.manifest import Problem

# fmt: off
_PERSON = CategoryEntry(1, "person", [
    "right_ankle", "right_knee", "right_hip", "left_hip", "left_knee", "left_ankle",
    "pelvis", "thorax", "upper_neck", "head_top",
    "right_wrist", "right_elbow", "right_shoulder", "left_shoulder", "left_elbow", "left_wrist",
], [
    [1, 2], [2, 3], [3, 7], [6, 5], [5, 4], [4, 7], [7, 8], [8, 9], [9, 10],
    [11, 12], [12, 13], [13, 8], [16, 15], [15, 14], [14, 8],
])
# fmt: on
_PIXELS, _DOWN, _HEAD = 200, 15, 25
"""In each unit of scale: the box's side, how far its centre moves down, and PCKh's head size."""
_H5_PADDING = 1.25
_LSP_GROWTH = 1.4375 / 1.25
"""pytorch-pose pads LSP's scale by 1.4375 and MPII's by 1.25, and moves only MPII's centre down."""
_LSP_MIDPOINTS = {6: (2, 3), 7: (12, 13)}
"""LSP has no pelvis or thorax, so that file puts them between the hips and the shoulders."""
_MPII = "MPII's JSON or .h5"
_H5_KEYS = "imgname", "center", "scale", "part", "visible"


@dataclass(frozen=True)
class _Person:
    image: str
    centre: list[float]
    """1-based, and moved down already."""
    scale: float
    joints: list[list[float]]
    """1-based x and y, and a flag as COCO's."""
    size: tuple[Any, Any] = (None, None)
    validation: bool | None = None
    scaled_by_head: bool = True
    """Whether the scale comes from the head's size, as MPII's does."""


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


def open_dataset(request: Request) -> Dataset:
    src = request.src
    paths = candidates(src, ".json", ".h5")
    others = [path for path in paths if path.suffix.lower() != ".h5"]
    # The forms hold the same people, so one is read. A file that marks its splits is always needed.
    marked, hrnet = [], []
    for path in others:
        text = read_text(path)
        if POSE_COCO.search(text):
            continue
        if b'"isValidation"' in text:
            marked.append(path)
        elif b'"center"' in text:
            hrnet.append(path)
    chosen = marked[:1] or hrnet or [path for path in paths if path not in others] or paths
    if not (marked or hrnet) and others == paths:
        _refuse_matlab(src)
    wanted = () if marked else request.splits
    people: dict[Path, list[_Person]] = {}

    def parse(path: Path, data: bytes) -> Document:
        people[path] = (
            _from_h5(path, data) if data.startswith(b"\x89HDF") else _from_json(path, data)
        )
        return Document(path, hashlib.sha256(data).hexdigest(), [], [], [_PERSON], coco_flags=True)

    found, unread, warnings = read_files(src, chosen, wanted, parse, "MPII files")
    twins = [
        path
        for path in paths
        if path not in chosen and (path in marked + hrnet or path not in others)
    ]
    warnings += [f"Passed over: {path}, since {chosen[0].name} is read." for path in twins[:3]]

    def read(terms: Terms) -> Source:
        if marked:
            parts: dict[str, list[_Person]] = {}
            for person in people[marked[0]]:
                parts.setdefault("val" if person.validation else TRAIN, []).append(person)
            names = pick_named(parts, request.splits)
            splits = {n: (own_name(marked[0]), _document(found[0], parts[n])) for n in names}
        else:
            splits = pick_documents([_document(d, people[d.path]) for d in found], request, unread)
        return read_source(dataset_root(src), splits, terms, warnings)

    return Dataset(src, ("keypoints",), "hourglass", read)


def _refuse_matlab(src: Path) -> None:
    """Explains the official download, which holds only a `.mat` file."""
    folders = [src, *subfolders(src)] if src.is_dir() else []
    for path in (src, *(path for folder in folders for path in entries(folder))):
        if path.suffix.lower() == ".mat":
            raise NothingHere(f"{path} {MATLAB}.")


def _document(empty: Document, people: list[_Person]) -> Document:
    images: dict[str, ImageEntry] = {}
    annotations, origins, faults = [], [], {}
    for n, person in enumerate(people):
        images.setdefault(person.image, ImageEntry(person.image, person.image, None, *person.size))
        origins.append(f"person {n} of {empty.path.name}")
        # Rounded, so that the forms give the same shards whatever digits each has kept.
        scale, centre = round(person.scale, 5), np.round(person.centre, 2) - 0.5
        if centre.shape != (2,) or not (np.isfinite(centre).all() and 0 < scale < 1000):
            detail = f"{origins[-1]} has no usable centre and scale."
            faults[person.image] = Problem(person.image, "bad centre or scale", detail)
            centre, scale = np.zeros(2), 1.0
        box = [*(centre - _PIXELS * scale / 2).tolist(), _PIXELS * scale, _PIXELS * scale]
        joints = as_raw([value for x, y, v in person.joints for value in (x - 1, y - 1, v)])
        head = _HEAD * scale if person.scaled_by_head else None
        annotations.append(
            Annotation(n, person.image, 1, bbox=as_raw(box), keypoints=joints, head_size=head)
        )
    return replace(
        empty,
        images=list(images.values()),
        annotations=annotations,
        origins=origins,
        faults={place: faults[name] for place, name in enumerate(images) if name in faults},
    )


def _joint(x: Any, y: Any, visible: bool) -> list[float]:
    """A joint with coordinates is labelled, even when hidden. Others are at 0 or -1."""
    x, y = number(x), number(y)
    return [x, y, 0 if x <= 0 and y <= 0 else 2 if visible else 1]


def _from_json(path: Path, text: bytes) -> list[_Person]:
    if POSE_COCO.search(text) and b'"joint_self"' in text:
        raise other_format(path, text, _MPII)
    try:
        people = [_from_entry(entry) for entry in jsonfile.decode(text, list[_Entry], path)]
    except ValueError as error:
        if b'"center"' not in text and b'"objpos"' not in text:
            raise other_format(path, text, _MPII) from error
        raise DataError(f"{path} does not follow an MPII format: {error}. Fix it.") from error
    return people


def _from_entry(entry: _Entry) -> _Person:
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
    return _Person(image, centre, scale, joints, size, flag(entry.isValidation), not is_lsp)


def _from_h5(path: Path, data: bytes) -> list[_Person]:
    import h5py

    try:
        with h5py.File(io.BytesIO(data)) as file:
            _check_size(path, [file[key] for key in _H5_KEYS if key in file])
            names, centres, scales = (file[key][()] for key in ("imgname", "center", "scale"))
            parts = file["part"][()] if "part" in file else np.zeros((len(names), 0, 2))
            visible = file["visible"][()] if "visible" in file else np.ones(parts.shape[:2])
        return [
            _Person(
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
    """Checks the arrays' headers. A chunk is unpacked whole, even if larger than its array."""
    size = sum(
        max(math.prod(array.shape), math.prod(array.chunks or ())) * array.dtype.itemsize
        for array in arrays
    )
    if size > MAX_H5_BYTES:
        raise DataError(
            f"{path} unpacks to {size_text(size)}, past the limit of 256 MiB for an .h5. "
            "Download it again, or split it."
        )
