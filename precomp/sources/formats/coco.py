"""Read COCO's JSON, as the official files and labelling tools write it."""

from functools import cache
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.context import ReadContext
from precomp.sources.files.annotation_files import (
    OFFICIAL,
    candidates,
    dataset_root,
    own_name,
    pick_documents,
    read_files,
)
from precomp.sources.files.listing import subfolders
from precomp.sources.objects.convert import read_source
from precomp.sources.objects.document import Document, read_document
from precomp.sources.objects.wholebody import add_parts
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
        return read_files(src, _for_task(paths, prefix), request.splits, _parse, "COCO files")

    def read(context: ReadContext) -> Source:
        wants_keypoints = "keypoints" in context.annotations
        prefix = "person_keypoints_" if wants_keypoints or not official else "instances_"
        documents, unread, warnings = parsed(prefix)
        unusable = [d.path for d in documents if wants_keypoints and not d.has_keypoints]
        usable = [d for d in documents if d.path not in unusable]
        warnings += [f"Passed over: {path} has no keypoints." for path in unusable]
        if documents and not usable:
            raise DataError(f"{documents[0].path} has no keypoints. Name another file with --src.")
        chosen = pick_documents(usable, request, unread)
        return read_source(
            dataset_root(src), chosen, context, warnings, _other_tasks(paths, prefix)
        )

    # Official COCO's files are large, and their names say what they hold.
    official = all(
        any(p.name.startswith(s) for p in paths) for s in ("person_keypoints_", "instances_")
    )
    documents = [] if official else parsed("person_keypoints_")[0]
    if not official and not documents:  # There are only files of other splits, so this raises.
        pick_documents([], request, parsed("person_keypoints_")[1])
    offers = _offers(documents) if documents else (*_DEFAULTS, "masks")
    if not offers:
        others = some_names(list(documents[0].other_fields))
        raise DataError(
            f"{documents[0].path} has no keypoints, boxes or polygons"
            + (f", only {others}. Name another file." if others else ". Export the labels again.")
        )
    return Dataset(src, offers, _DEFAULTS[offers[0]], read)


def _parse(path: Path, text: bytes) -> Document:
    document = read_document(path, text)
    add_parts(document, text)
    return document


def _for_task(paths: list[Path], prefix: str) -> list[Path]:
    """Leave out the files that official COCO keeps for other tasks."""
    for start in (prefix, "instances_"):
        if any(path.name.startswith(start) for path in paths):
            return [p for p in paths if p.name.startswith(start) or not OFFICIAL.match(p.name)]
    return paths


def _other_tasks(paths: list[Path], prefix: str) -> list[Path]:
    """List official COCO's files and folders for other tasks, whose absence loses nothing."""
    others = set(paths) - set(_for_task(paths, prefix))
    folders = [f for top in {path.parent for path in others} for f in subfolders(top)]
    unlabelled = [
        dataset_root(path) / images / own_name(path)
        for path in others
        if path.name.startswith("image_info_")
        for images in ("", "images")
    ]
    return [*others, *unlabelled, *(folder for folder in folders if OFFICIAL.match(folder.name))]


def _offers(documents: list[Document]) -> tuple[Reads, ...]:
    """List the kinds of annotation, the default first. Boxes can also be made from polygons."""
    found: list[tuple[Reads, bool]] = [
        ("keypoints", any(document.has_keypoints for document in documents)),
        ("boxes", any(document.lists("bbox") for document in documents)),
        ("label maps", outlines := any(document.lists("segmentation") for document in documents)),
        ("boxes", outlines),
        ("masks", outlines),
    ]
    return tuple(dict.fromkeys(kind for kind, present in found if present))
