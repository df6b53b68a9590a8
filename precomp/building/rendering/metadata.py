"""The members that say where a sample comes from, and what it is scored against."""

from typing import Any

import cv2
import msgspec

from precomp.building.rendering.sample import Sample
from precomp.store.members import ANNOTATIONS, SOURCE, SOURCE_LABELS


def note(member: str, sample: Sample) -> bytes:
    return _WRITERS[member](sample)


def _source(sample: Sample) -> bytes:
    record, subject = sample.record, sample.subject
    values: dict[str, Any] = {"file": record.file, "image_id": record.image_id, "size": sample.size}
    if subject:
        values |= {"annotation_id": subject.annotation_id, "annotation": subject.place}
    return msgspec.json.encode(values)


def _annotations(sample: Sample) -> bytes:
    annotations: Any = msgspec.Raw(sample.record.annotations)
    if sample.record.in_shares:
        width, height = sample.size
        annotations = msgspec.json.decode(annotations)
        for annotation in annotations:
            x, y, w, h = annotation["bbox"]
            left, top, right, bottom = (min(max(edge, 0), 1) for edge in (x, y, x + w, y + h))
            box = left * width, top * height, (right - left) * width, (bottom - top) * height
            annotation.update(bbox=box, area=box[2] * box[3])
    return msgspec.json.encode({"size": sample.labelled_size, "annotations": annotations})


def _source_labels(sample: Sample) -> bytes:
    assert sample.labels is not None
    return cv2.imencode(".png", sample.labels)[1].tobytes()


_WRITERS = {SOURCE: _source, ANNOTATIONS: _annotations, SOURCE_LABELS: _source_labels}
