"""VOC's XML files, as documents."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from precomp.errors import DataError
from precomp.sources.class_files import read_class_table
from precomp.sources.class_list import is_background
from precomp.sources.classes import VOC_OBJECTS
from precomp.sources.coco_document import Annotation, CategoryEntry, Document, ImageEntry, as_raw
from precomp.sources.jsonfile import number
from precomp.sources.places import files_below, folded, relative
from precomp.sources.record import Request
from precomp.sources.textfile import parse_xml, read_text
from precomp_schemas.manifest import Problem

Split = tuple[Path, dict[str, Path | None], Path]
"""The list or folder that it comes from, each stem's XML file, and the folder of its images."""


@dataclass(frozen=True)
class _File:
    digest: bytes
    official: bool
    filename: str
    size: tuple[str, str]
    objects: list[tuple[str, list[float], str]]
    """Each one's name, box and `difficult`."""


def read_documents(
    splits: dict[str, Split], every_file: list[Path], root: Path, request: Request
) -> dict[str, Document]:
    parsed: dict[Path, _File | str] = {}
    for path in every_file:
        try:
            parsed[path] = _parse(read_text(path, small=True), relative(path, root))
        except DataError as error:
            parsed[path] = str(error).replace(str(path), relative(path, root))
    names = _class_names([each for each in parsed.values() if isinstance(each, _File)], request)
    ids = {folded(name): n for n, name in enumerate(names, 1)}
    categories = [CategoryEntry(n, name) for n, name in enumerate(names, 1)]

    documents = {}
    for split, (place, stems, folder) in splits.items():
        found = _images(folder)
        images: list[ImageEntry] = []
        annotations: list[Annotation] = []
        origins, faults = [], {}
        digest = hashlib.sha256(repr(names).encode())
        for stem, xml in stems.items():
            file = parsed[xml] if xml else f"{place.name} lists {stem}, which has no XML file."
            if isinstance(file, str):
                faults[len(images)] = Problem(stem, "unreadable annotation file", file)
                images.append(ImageEntry(stem, stem))
                continue
            digest.update(file.digest)
            images.append(ImageEntry(stem, _image_name(stem, file, found, stems), None, *file.size))
            for n, (name, box, difficult) in enumerate(file.objects, 1):
                category = ids.get(folded(name), name)
                annotations.append(
                    Annotation(
                        len(annotations) + 1, stem, category, bbox=as_raw(box), difficult=difficult
                    )
                )
                origins.append(f"object {n} of {stem}.xml")
        if split == "test" and len(faults) == len(images) and len(splits) > 1:
            continue  # The official test set comes without its labels.
        documents[split] = Document(
            place, digest.hexdigest(), images, annotations, categories, origins, faults, folder
        )
    return documents


def _parse(text: bytes, file: str) -> _File:
    """By name, from direct children only: a `part` has a name and a box of its own."""

    def value(parent: Element | None, tag: str) -> str:
        return (parent.findtext(tag) or "").strip() if parent is not None else ""

    root = parse_xml(text, file)
    if root.tag != "annotation":
        raise DataError(f"{file} starts with <{root.tag}>. Export the labels as PASCAL VOC.")
    objects = []
    for element in root.findall("object"):
        corners = element.find("bndbox")
        x1, y1, x2, y2 = (number(value(corners, tag)) for tag in ("xmin", "ymin", "xmax", "ymax"))
        box = [x1 - 1, y1 - 1, x2 - x1 + 1, y2 - y1 + 1]  # They count pixels from 1.
        objects.append((value(element, "name"), box, value(element, "difficult") or "0"))
    size = value(root.find("size"), "width"), value(root.find("size"), "height")
    official = value(root, "folder").startswith("VOC20")
    return _File(hashlib.sha256(text).digest(), official, value(root, "filename"), size, objects)


def _class_names(files: list[_File], request: Request) -> list[str]:
    if request.classes == "voc":
        return list(VOC_OBJECTS)
    if request.classes:
        table, _ = read_class_table(Path(request.classes).expanduser())
        return [c.name for c in table.classes if not is_background(c.name)]
    used = {folded(name): name for file in reversed(files) for name, _, _ in file.objects if name}
    if any(file.official for file in files) and used.keys() <= set(VOC_OBJECTS):
        return list(VOC_OBJECTS)
    return [used[key] for key in sorted(used)]


def _images(folder: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for path in files_below(folder):
        found.setdefault(folded(path.stem), []).append(str(path.relative_to(folder)))
    for stem, names in found.items():  # Masks or thumbnails may lie further down.
        found[stem] = [name for name in names if "/" not in name] or names
    return found


def _image_name(
    stem: str, file: _File, found: dict[str, list[str]], stems: dict[str, Path | None]
) -> str:
    """The XML's own name comes first, since its `filename` goes stale when files are renamed."""
    stated = Path(file.filename.replace("\\", "/"))
    names = found.get(folded(stem), [])
    if len(names) == 1:
        return names[0]
    if stated.name in names:
        return stated.name
    if names:
        raise DataError(f"{stem}.xml could be for {names[0]} or {names[1]}. Move one away.")
    free = stated.stem not in stems and stated.name in found.get(folded(stated.stem), ())
    return stated.name if free else f"{stem}.jpg"
