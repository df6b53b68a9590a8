"""Convert VOC's XML files to documents."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import msgspec

from precomp.errors import DataError
from precomp.sources.classes.files import read_class_table
from precomp.sources.classes.numbering import is_background
from precomp.sources.classes.table import VOC_OBJECTS
from precomp.sources.files.jsonfile import number
from precomp.sources.files.listing import folded, relative
from precomp.sources.files.textfile import parse_xml, read_text
from precomp.sources.formats.voc_files import image_finder
from precomp.sources.objects.document import Annotation, CategoryEntry, Document, ImageEntry, as_raw
from precomp.sources.record import Request
from precomp.text.formatting import printable, some_names, tidy_name
from precomp_schemas.manifest import Problem

Split = tuple[Path, dict[str, Path | None], Path]
"""A split has its list or folder, each stem's XML file, and the folder of its images."""


_KNOWN_TAGS = {
    "name",
    "bndbox",
    "robndbox",
    "difficult",
    "attributes",
    "type",
    "pose",
    "truncated",
    "occluded",
}
"""These tags of an object are read, or written by every tool. The summary names any others."""


@dataclass(frozen=True)
class _Object:
    name: str
    box: list[float]
    difficult: str
    attributes: dict[str, str | float]
    other_tags: tuple[str, ...]


@dataclass(frozen=True)
class _File:
    digest: bytes
    official: bool
    filename: str
    size: tuple[str, str]
    objects: list[_Object]


def read_documents(
    splits: dict[str, Split], every_file: list[Path], root: Path, request: Request
) -> dict[str, Document]:
    parsed: dict[Path, _File | str] = {}
    for path in every_file:
        try:
            parsed[path] = _parse(read_text(path, small=True), relative(path, root))
        except DataError as error:
            parsed[path] = str(error).replace(printable(str(path)), relative(path, root))
    files = [each for each in parsed.values() if isinstance(each, _File)]
    used = {each.name for file in files for each in file.objects if each.name}
    names = _class_names(used, any(file.official for file in files), request)
    ids, warnings = _class_ids(used, names)
    categories = [CategoryEntry(n, name) for n, name in enumerate(names, 1)]

    documents = {}
    for split, (place, stems, folder) in splits.items():
        find_image = image_finder(folder, stems, root)
        images: list[ImageEntry] = []
        annotations: list[Annotation] = []
        origins, faults, other_tags = [], {}, Counter[str]()
        digest = hashlib.sha256(msgspec.json.encode(names))
        for stem, xml in stems.items():
            file = parsed[xml] if xml else f"{place.name} lists {stem}, which has no XML file."
            if isinstance(file, str):
                faults[len(images)] = Problem(stem, "unreadable annotation file", file)
                images.append(ImageEntry(stem, stem))
                continue
            digest.update(file.digest)
            images.append(ImageEntry(stem, find_image(stem, file.filename), None, *file.size))
            for n, each in enumerate(file.objects, 1):
                annotations.append(
                    Annotation(
                        len(annotations) + 1,
                        stem,
                        ids.get(each.name, f"<name>{each.name}</name>"),
                        bbox=as_raw(each.box),
                        difficult=each.difficult,
                        attributes=dict(each.attributes) or None,
                    )
                )
                other_tags.update(each.other_tags)
                origins.append(f"object {n} of {stem}.xml")
        if split == "test" and len(faults) == len(images) and len(splits) > 1:
            continue  # The official test set comes without its labels.
        documents[split] = Document(
            place,
            digest.hexdigest(),
            images,
            annotations,
            categories,
            origins,
            faults,
            folder,
            other_fields=other_tags,
            warnings=warnings,
        )
    return documents


def _parse(text: bytes, file: str) -> _File:
    root = parse_xml(text, file)
    if root.tag != "annotation":
        raise DataError(f"{file} starts with <{root.tag}>. Export the labels as PASCAL VOC.")
    objects = [_object(element) for element in root.findall("object")]
    size = _text(root, "size/width"), _text(root, "size/height")
    official = _text(root, "folder").startswith("VOC20")
    return _File(hashlib.sha256(text).digest(), official, _text(root, "filename"), size, objects)


def _object(element: Element) -> _Object:
    """Read an object's direct children only, since a `part` has a name and a box of its own."""
    attributes: dict[str, str | float] = {
        _text(each, "name"): _text(each, "value")
        for each in element.findall("attributes/attribute")
    }
    if (rotated := element.find("robndbox")) is not None:  # roLabelImg's, in radians.
        x, y, w, h, angle = (number(_text(rotated, tag)) for tag in ("cx", "cy", "w", "h", "angle"))
        box = [x - w / 2, y - h / 2, w, h]
        attributes["rotation"] = math.degrees(angle)
    else:
        corners = element.find("bndbox")
        x1, y1, x2, y2 = (number(_text(corners, tag)) for tag in ("xmin", "ymin", "xmax", "ymax"))
        box = [x1 - 1, y1 - 1, x2 - x1 + 1, y2 - y1 + 1]  # They count pixels from 1.
    others = (e for e in element if e.tag not in _KNOWN_TAGS)
    tags = dict.fromkeys(e.tag for e in others if len(e) or (e.text or "").strip() not in ("", "0"))
    name, difficult = tidy_name(_text(element, "name")), _text(element, "difficult") or "0"
    return _Object(name, box, difficult, attributes, tuple(tags))


def _text(parent: Element | None, tag: str) -> str:
    return (parent.findtext(tag) or "").strip() if parent is not None else ""


def _class_names(used: set[str], official: bool, request: Request) -> list[str]:
    if request.classes and request.classes != "voc":
        table, _ = read_class_table(Path(request.classes).expanduser())
        return [c.name for c in table.classes if not is_background(c.name)]
    if request.classes or (official and set(map(folded, used)) <= set(VOC_OBJECTS)):
        return list(VOC_OBJECTS)
    return sorted(used, key=lambda name: (folded(name), name))


def _class_ids(used: set[str], names: list[str]) -> tuple[dict[str, int], tuple[str, ...]]:
    """Return the id of each used name that is a class, and warnings.

    Letter case is ignored only for a name that is not listed, and that then matches one class.
    """
    ids = {tidy_name(name): n for n, name in enumerate(names, 1)}
    alike: dict[str, list[int]] = {}
    for name, n in ids.items():
        alike.setdefault(folded(name), []).append(n)
    guessed = {
        name: found[0]
        for name in sorted(used - ids.keys())
        if len(found := alike.get(folded(name), [])) == 1
    }
    warnings = []
    if pairs := [f"{name!r} as {names[n - 1]!r}" for name, n in guessed.items()]:
        warnings.append(
            f"Letter case is ignored, to read {some_names(pairs)}. To keep such classes apart, "
            "list both in --classes."
        )
    return ids | guessed, tuple(warnings)
