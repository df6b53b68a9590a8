"""COCO's JSON, as the official files and as labelling tools write it."""

from functools import cache
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.context import ReadContext
from precomp.sources.files.annotation_files import (
    OFFICIAL,
    candidates,
    dataset_root,
    pick_documents,
    read_files,
)
from precomp.sources.objects.convert import read_source
from precomp.sources.objects.document import Document, read_document
from precomp.sources.record import Dataset, Request, Source
from precomp.text.formatting import some_names
from precomp_schemas.recipe import Reads

_DEFAULTS: dict[Reads, str] = {
    "keypoints": "openpose",
    "boxes": "yolov2",
    "label maps": "segmentation",
}


def open_dataset(request: Request) -> Dataset:
    src = request.src
    paths = candidates(src, ".json") or candidates(src, ".xml")[:1]

    @cache
    def parsed(prefix: str) -> tuple[list[Document], list[str], list[str]]:
        return read_files(src, _of_kind(paths, prefix), request.splits, read_document, "COCO files")

    def read(context: ReadContext) -> Source:
        posed = "keypoints" in context.annotations
        documents, unread, warnings = parsed(
            "person_keypoints_" if posed or not both else "instances_"
        )
        passed = [d.path for d in documents if posed and not d.has_keypoints]
        usable = [d for d in documents if d.path not in passed]
        warnings += [f"Passed over: {path} has no keypoints." for path in passed]
        if documents and not usable:
            raise DataError(f"{documents[0].path} has no keypoints. Name another file with --src.")
        chosen = pick_documents(usable, request, unread)
        return read_source(dataset_root(src), chosen, context, warnings)

    # Official COCO's files are large, and their names say what they hold.
    both = all(
        any(p.name.startswith(s) for p in paths) for s in ("person_keypoints_", "instances_")
    )
    documents = [] if both else parsed("person_keypoints_")[0]
    if not both and not documents:  # There are only files of other splits, so this raises.
        pick_documents([], request, parsed("person_keypoints_")[1])
    offers = _offers(documents) if documents else tuple(_DEFAULTS)
    if not offers:
        others = some_names(list(documents[0].other_fields))
        raise DataError(
            f"{documents[0].path} has no keypoints, boxes or polygons"
            + (f", only {others}. Name another file." if others else ". Export the labels again.")
        )
    return Dataset(src, offers, _DEFAULTS[offers[0]], read)


def _of_kind(paths: list[Path], prefix: str) -> list[Path]:
    """Leaves out the files that official COCO keeps for other tasks."""
    for start in (prefix, "instances_"):
        if any(path.name.startswith(start) for path in paths):
            return [p for p in paths if p.name.startswith(start) or not OFFICIAL.match(p.name)]
    return paths


def _offers(documents: list[Document]) -> tuple[Reads, ...]:
    """Keypoints win over boxes, and boxes over polygons, from which boxes can also be made."""
    found: list[tuple[Reads, bool]] = [
        ("keypoints", any(document.has_keypoints for document in documents)),
        ("boxes", any(document.lists("bbox") for document in documents)),
        ("label maps", outlines := any(document.lists("segmentation") for document in documents)),
        ("boxes", outlines),
    ]
    return tuple(dict.fromkeys(kind for kind, present in found if present))
