"""Read the `joints.mat` of Leeds Sports Pose (LSP), and of its extended training set (LSPET)."""

import hashlib
import io
import re
from pathlib import Path

import numpy as np

from precomp.arrays import Doubles
from precomp.errors import DataError, UsageError
from precomp.skeletons.known import SKELETONS
from precomp.sources.context import ReadContext
from precomp.sources.files.listing import IMAGE_SUFFIXES, NoDatasetFound, child, entries
from precomp.sources.objects.convert import read_source
from precomp.sources.objects.document import (
    Annotation,
    Document,
    ImageEntry,
    as_raw,
    posed_category,
)
from precomp.sources.record import Dataset, Request, Source
from precomp.sources.splits.names import TRAIN, pick_named

_LSP = SKELETONS["lsp"]
_LSP_IMAGES = 2000
"""LSP's first half is for training, and its second half for testing."""
_MAX_IMAGES, _MAX_BYTES = 500_000, 256 * 2**20


def open_dataset(request: Request) -> Dataset:
    src = request.src
    path = child(src, "joints.mat") if src.is_dir() else src
    if not path or path.suffix.lower() != ".mat":
        raise NoDatasetFound(f"There is no joints.mat at {src}. Name LSP's folder with --src.")

    def read(context: ReadContext) -> Source:
        people, extended = _read_people(path)
        folder = request.images or child(path.parent, "images") or path.parent
        names = _image_names(folder, len(people), path)
        rows = range(len(people))
        half = _LSP_IMAGES // 2 if len(people) == _LSP_IMAGES and not extended else len(people)
        parts = {name: own for name, own in ((TRAIN, rows[:half]), ("test", rows[half:])) if own}
        splits = {
            name: (name, _document(path, folder, people, names, parts[name]))
            for name in pick_named(parts, request.splits)
        }
        return read_source(path.parent, splits, context, [], [path])

    return Dataset(path, ("keypoints",), "topdown", read)


def _read_people(path: Path) -> tuple[Doubles, bool]:
    """Return `(images, 14, 3)` as COCO has them, and whether the file is in LSPET's form.

    LSP's matrix is `(3, 14, images)`, and its flag is 1 for a hidden joint. LSPET's is
    `(14, 3, images)`, and its flag is 0 for an unlabelled one. Both count pixels from 1.
    """
    try:
        import scipy.io
    except ImportError:
        raise UsageError(
            "Reading joints.mat needs SciPy. Install it with `pip install scipy`."
        ) from None
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is past the limit of 256 MiB")
        data = path.read_bytes()
        shape = {name: size for name, size, _ in scipy.io.whosmat(io.BytesIO(data))}.get("joints")
        if not shape or sorted(shape[:2]) != [3, 14] or len(shape) > 3:
            raise ValueError("it has no matrix `joints` of 3 x 14 or 14 x 3 values an image")
        if not 0 < shape[-1] <= _MAX_IMAGES:
            raise ValueError(f"it has no image, or is past the limit of {_MAX_IMAGES:,}")
        matrix = scipy.io.loadmat(io.BytesIO(data), variable_names=["joints"])["joints"]
        matrix = np.atleast_3d(matrix).astype(np.float64)
    except Exception as error:  # SciPy raises many kinds.
        raise DataError(
            f"{path} cannot be read as LSP's joints.mat: {error}. Download it again."
        ) from error
    extended = shape[0] == 14
    people: Doubles = matrix.transpose((2, 0, 1) if extended else (2, 1, 0)) - (1, 1, 0)
    flags = people[..., 2] > 0
    people[..., 2] = np.where(flags, 2, 0) if extended else np.where(flags, 1, 2)
    return people, extended


def _image_names(folder: Path, count: int, path: Path) -> list[str]:
    """Return each row's image, by the number in its name, which counts from 1.

    High-resolution LSPET lacks some numbers, and has a row for each image that is left.
    """
    numbered = {
        int(found[1]): file.name
        for file in entries(folder, IMAGE_SUFFIXES)
        if (found := re.fullmatch(r"(?i)im(\d+)", file.stem))
    }
    if len(numbered) == count:
        return [numbered[n] for n in sorted(numbered)]
    if not numbered or max(numbered) > count:
        raise DataError(
            f"{path} has {count:,} people, and {folder} has {len(numbered):,} images named like "
            "im0001.jpg, which do not match them. Name the right folder with --images."
        )
    return [numbered.get(n, f"im{n:0{len(str(count))}}.jpg") for n in range(1, count + 1)]


def _document(path: Path, folder: Path, people: Doubles, names: list[str], rows: range) -> Document:
    own = people[rows.start : rows.stop]
    return Document(
        path,
        hashlib.sha256(own.tobytes()).hexdigest(),
        [ImageEntry(n + 1, names[n]) for n in rows],
        [Annotation(n + 1, n + 1, 1, keypoints=as_raw(people[n].ravel().tolist())) for n in rows],
        [posed_category(_LSP.joints, _LSP.limbs)],
        [f"person {n + 1} of {path.name}" for n in rows],
        folder=folder,
        coco_flags=True,
    )
