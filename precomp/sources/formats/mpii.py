"""Read MPII from pytorch-pose's JSON, HRNet's JSON or the hourglass `.h5`."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from precomp.skeletons.known import SKELETONS
from precomp.sources.context import ReadContext
from precomp.sources.files.annotation_files import (
    candidates,
    dataset_root,
    own_name,
    pick_documents,
    read_files,
)
from precomp.sources.files.listing import NoDatasetFound, entries, subfolders
from precomp.sources.files.textfile import read_text
from precomp.sources.formats.mpii_people import Person, read_people
from precomp.sources.objects.convert import read_source
from precomp.sources.objects.document import (
    MATLAB,
    POSE_COCO,
    Annotation,
    CategoryEntry,
    Document,
    ImageEntry,
    as_raw,
)
from precomp.sources.record import Dataset, Request, Source
from precomp.sources.splits.names import TRAIN, pick_named
from precomp_schemas.manifest import Problem

# fmt: off
_PERSON = CategoryEntry(1, "person", list(SKELETONS["mpii"].joints), [
    [1, 2], [2, 3], [3, 7], [6, 5], [5, 4], [4, 7], [7, 8], [8, 9], [9, 10],
    [11, 12], [12, 13], [13, 8], [16, 15], [15, 14], [14, 8],
])
# fmt: on
_PIXELS, _HEAD = 200, 25
"""The box's side and PCKh's head size have this many pixels for each unit of scale."""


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
    people: dict[Path, list[Person]] = {}

    def parse(path: Path, data: bytes) -> Document:
        people[path] = read_people(path, data)
        return Document(path, hashlib.sha256(data).hexdigest(), [], [], [_PERSON], coco_flags=True)

    found, unread, warnings = read_files(src, chosen, wanted, parse, "MPII files")
    twins = [
        path
        for path in paths
        if path not in chosen and (path in marked + hrnet or path not in others)
    ]
    warnings += [f"Passed over: {path}, since {chosen[0].name} is read." for path in twins[:3]]

    def read(context: ReadContext) -> Source:
        if marked:
            parts: dict[str, list[Person]] = {}
            for person in people[marked[0]]:
                parts.setdefault("val" if person.validation else TRAIN, []).append(person)
            names = pick_named(parts, request.splits)
            splits = {n: (own_name(marked[0]), _document(found[0], parts[n])) for n in names}
        else:
            splits = pick_documents([_document(d, people[d.path]) for d in found], request, unread)
        return read_source(dataset_root(src), splits, context, warnings)

    return Dataset(src, ("keypoints",), "hourglass", read)


def _refuse_matlab(src: Path) -> None:
    """Refuse the official download, which holds only a `.mat` file, and say what to use."""
    folders = [src, *subfolders(src)] if src.is_dir() else []
    for path in (src, *(path for folder in folders for path in entries(folder))):
        if path.suffix.lower() == ".mat":
            raise NoDatasetFound(f"{path} {MATLAB}.")


def _document(empty: Document, people: list[Person]) -> Document:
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
