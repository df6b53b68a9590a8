"""COCO-WholeBody keeps the feet, the face and the hands in fields beside COCO's 17 keypoints."""

from typing import Any

from msgspec import Raw, Struct

from precomp.skeletons.known import SKELETONS
from precomp.sources.files.jsonfile import decode
from precomp.sources.objects.by_image import category_key, flag, numbers
from precomp.sources.objects.document import Document, as_raw, posed_category

_WHOLE = SKELETONS["wholebody"]
_BODY, *_PARTS = _WHOLE.parts
_NULL = Raw(b"null")


class _Parts(Struct, gc=False):
    foot_kpts: Raw = _NULL
    face_kpts: Raw = _NULL
    lefthand_kpts: Raw = _NULL
    righthand_kpts: Raw = _NULL
    foot_valid: Any = None
    face_valid: Any = None
    lefthand_valid: Any = None
    righthand_valid: Any = None


class _Contents(Struct):
    annotations: list[_Parts]


def add_parts(document: Document, text: bytes) -> None:
    """Give each person of a COCO-WholeBody file all 133 joints, in place. Leave other files alone.

    A part that is absent or not valid is unlabelled. The parts' flags are 1 or a detector's
    confidence, and never mean hidden, so any above 0 becomes visible.
    """
    body = len(_WHOLE.parts[_BODY])
    people = [n for n, each in enumerate(document.categories) if len(each.keypoints or ()) == body]
    if not (people and document.annotations and b'_kpts"' in text):
        return
    entries = decode(text, _Contents, document.path).annotations
    if all(entry == _Parts() for entry in entries):
        return
    keys = {None, *(category_key(document.categories[n].id) for n in people)}
    for annotation, entry in zip(document.annotations, entries, strict=True):
        if category_key(annotation.category_id) not in keys:
            continue
        values = numbers(annotation.keypoints) or [0.0] * (3 * body)
        for part in _PARTS:
            valid = getattr(entry, f"{part}_valid")
            points = numbers(getattr(entry, f"{part}_kpts")) if valid is None or flag(valid) else []
            points[2::3] = [2.0 if v > 0 else v for v in points[2::3]]
            values += points or [0.0] * (3 * len(_WHOLE.parts[part]))
        annotation.keypoints = as_raw(values)
    whole = posed_category(_WHOLE.joints, _WHOLE.limbs)
    for category in (document.categories[n] for n in people):
        category.keypoints, category.skeleton = whole.keypoints, whole.skeleton
    for name in _Parts.__struct_fields__:
        del document.other_fields[name]
