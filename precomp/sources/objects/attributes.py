"""Some fields change what an annotation means: crowds, ignore flags and rotations."""

import math
from collections import Counter
from collections.abc import Iterable

from precomp.sources.context import ReadContext
from precomp.sources.files.jsonfile import number
from precomp.sources.objects.by_image import flag, given_box
from precomp.sources.objects.document import Annotation, Document, as_raw
from precomp.sources.objects.regions import has_outline
from precomp.text.formatting import counted, some_names

_BOOKKEEPING = {
    *("color", "creator", "dataset_id", "events", "height", "isbbox", "milliseconds", "width"),
    *("category_name", "file_name", "image_name", "keyframe", "supercategory", "uuid"),
}
"""Tools add these fields, which say nothing new about the object."""
_FEW = 5


def apply_attributes(documents: Iterable[Document], context: ReadContext) -> list[str]:
    """Rewrite `iscrowd` and `bbox` to mean what they do in official COCO, and return warnings.

    Targets and scoring are both made from the result. What is dropped goes to `context.unused`.
    """
    documents = list(documents)
    warnings = [warning for document in documents for warning in document.warnings]
    warnings += _uncrowd_painted_masks(documents)
    files = {id(document.other_fields): document.other_fields for document in documents}
    fields = sum(files.values(), Counter[str]())  # Splits that were cut from one file share theirs.
    ignored = rotated = 0
    for document in documents:
        for annotation in document.annotations:
            if annotation.ignore and flag(annotation.ignore):
                annotation.iscrowd = 1
                ignored += 1
            if annotation.attributes:
                rotated += _apply_rotation(annotation)
                fields.update(_set_attributes(annotation))
    if rotated:
        context.unused.append(
            f"the rotation of {counted(rotated, 'object')}: each has the upright box around it"
        )
    if ignored and "boxes" in context.annotations:
        context.unused.append(
            f"{counted(ignored, 'region')} marked ignore: no box is made, and scoring ignores "
            "what is found there"
        )
    if named := [f"{name} ({n:,})" for name, n in fields.most_common() if name not in _BOOKKEEPING]:
        context.unused.append(
            f"fields of annotations, with how many have each: {some_names(named, 16)}"
        )
    return warnings


def _uncrowd_painted_masks(documents: list[Document]) -> list[str]:
    """Make objects of the masks that have `iscrowd` 1 only because they are stored as RLE.

    CVAT writes each painted mask so, and gives all its shapes the attribute `occluded`. Masks
    without that are crowds if the dataset has ordinary objects without it too.
    """
    masks = [a for d in documents for a in d.annotations if a.iscrowd and _is_rle_crowd(a)]
    painted = [a for a in masks if _from_cvat(a)]
    others = (a for d in documents for a in d.annotations if not _from_cvat(a))
    if (painted or len(masks) > _FEW) and all(flag(a.iscrowd) for a in others):
        painted = masks
    for annotation in painted:
        annotation.iscrowd = 0
    warnings = []
    if painted:
        warnings.append(
            f"{counted(len(painted), 'RLE mask')} with iscrowd 1 "
            f"{'is' if len(painted) == 1 else 'are'} trained on, since CVAT and other tools write "
            'every painted object so. To leave out a real crowd, give it "ignore": 1.'
        )
    crowds, total = len(masks) - len(painted), sum(len(d.annotations) for d in documents)
    if crowds > _FEW and 4 * crowds > total:
        warnings.append(
            f"{crowds:,} of {total:,} annotations are crowds, and are not trained on. If they are "
            'single objects, set their "iscrowd" to 0.'
        )
    return warnings


def _is_rle_crowd(annotation: Annotation) -> bool:
    is_rle = bytes(annotation.segmentation).startswith(b"{")
    return is_rle and flag(annotation.iscrowd) and not flag(annotation.ignore)


def _from_cvat(annotation: Annotation) -> bool:
    return isinstance(annotation.attributes, dict) and "occluded" in annotation.attributes


def _apply_rotation(annotation: Annotation) -> bool:
    """Replace a rotated box by the upright one around it, and return whether that is larger.

    CVAT stores the box before it is turned about its centre, and the angle in degrees. Outlines
    are stored already turned, and their boxes fit them.
    """
    attributes = annotation.attributes
    degrees = number(attributes.pop("rotation", 0)) if isinstance(attributes, dict) else 0
    if not (0 < abs(degrees) < math.inf and (box := given_box(annotation))):
        return False
    if has_outline(bytes(annotation.segmentation)):
        return False
    x, y, width, height = box
    cos, sin = (round(abs(f(math.radians(degrees))), 12) for f in (math.cos, math.sin))
    wide, tall = width * cos + height * sin, width * sin + height * cos
    annotation.bbox = as_raw([x + (width - wide) / 2, y + (height - tall) / 2, wide, tall])
    annotation.area = None  # Scoring then takes the new box's.
    return degrees % 90 != 0


def _set_attributes(annotation: Annotation) -> list[str]:
    """Return the names of the attributes that are neither empty, false nor 0."""
    if not isinstance(annotation.attributes, dict):
        return ["attributes"]
    return [name for name, value in annotation.attributes.items() if value and number(value) != 0]
