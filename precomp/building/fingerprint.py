"""This module spells out what identifies a build.

Digests are taken of plain data, under the keys that recipes and manifests use, and never of an
internal class. Settings at their defaults are left out, so a release that adds one can resume an
earlier release's build. A change here makes every stopped build start again.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from precomp.annotations.setup import Setup
from precomp.building.output.receipts import Entry
from precomp.sources.record import LabelFile, Record
from precomp.sources.splits.names import TRAIN
from precomp.store.members import layout_members
from precomp_schemas.manifest import Job, Layout
from precomp_schemas.vocabulary import Vocabulary

_TRAINING_ONLY = (
    *("seed", "margin", "keep_empty", "view.rotation", "view.stretch", "view.scale"),
    *("view.shift", "view.half_body", "view.truncate", "view.spread", "view.fresh"),
)
"""Evaluation splits do not depend on the settings whose names start like these."""
_TARGETS_ONLY = (
    *("recipe", "source", "format", "val_", "the hash of", "stride", "flip", "joints", "limbs"),
    *(
        "category",
        "annotations",
        "classes.",
        "loss_mask",
        "heatmaps",
        "pafs",
        "labels",
        "yolo",
        "eval.sigmas",
    ),
    *("person.occluded_weight", "keep_empty", "crop.", "skeleton."),
    *("person.joint_weights", "simcc"),
)
"""A view's pixels do not depend on these, given its matrix. Any other setting is assumed to."""
_ENCODER = msgspec.json.Encoder(enc_hook=lambda value: value.tolist())
_EMPTY = ()
_REVISION = 1
"""Raise this when a release renders or measures a record differently, so that none is reused."""


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()


def images_digest(records: list[Record]) -> str:
    """Return the digest of the images' names and sizes, which a job keeps for each split."""
    return digest([(record.file, record.file_size) for record in records])


def vocabulary_digest(words: Vocabulary) -> str:
    skeleton = words.skeleton and {
        "joints": words.skeleton.joints,
        "limbs": words.skeleton.limbs,
        "flip_pairs": words.skeleton.flip_pairs,
    }
    values = {
        "skeleton": skeleton,
        "classes": words.classes,
        "cameras": words.cameras,
        "input_classes": words.input_classes,
        "origins": words.origins,
    }
    return digest(values)


def record_digest(record: Record, files: Sequence[bytes]) -> str:
    """Digest a record's name, its number of samples and the digests of its `files`."""
    return digest([record.file, record.samples, hashlib.sha256(b"".join(files)).hexdigest()])


def make_entries(records: Sequence[Record], files: Sequence[Sequence[bytes]]) -> list[Entry]:
    """Describe records by their contents, wherever their files lie, given those files' digests."""
    tables: dict[int, str] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, LabelFile):
            if id(value.table) not in tables:  # Most records share one, and it may be large.
                tables[id(value.table)] = digest(value.table)
            return _stated_fields(value, "file", "path", "others") | {
                "table": tables[id(value.table)]
            }
        if isinstance(value, tuple) and value and isinstance(value[0], LabelFile):
            return list(map(plain, value))
        if isinstance(value, np.ndarray):
            return value.dtype.str, value.shape, value.tobytes()
        return value

    entries = []
    for record, (image, *others) in zip(records, files, strict=True):
        stated = _stated_fields(record, "path", "file_size")
        labels = _ENCODER.encode([{key: plain(value) for key, value in stated.items()}, others])
        photo = image + bytes([record.exif_ignored])
        digests = (hashlib.sha256(each).hexdigest()[:24] for each in (photo, labels))
        entries.append(
            Entry(record.file, record.image_id, record.samples, next(digests), next(digests))
        )
    return entries


def _stated_fields(struct: msgspec.Struct, *without: str) -> dict[str, Any]:
    """Leave out what is empty, so that a release which adds a field sees no record as changed."""
    values = msgspec.structs.asdict(struct)
    return {
        key: value
        for key, value in values.items()
        if key not in without and value is not None and value is not False and value is not _EMPTY
    }


def split_digest(job: Job, split: str) -> str:
    """Digest all that decides a split's bytes, except for the contents of its images."""
    stated = _stated(job, split)
    inputs = job.inputs[split]
    sources = inputs.annotations, inputs.images, inputs.vocabulary
    return digest([split, sorted(stated.items()), sources, inputs.views, inputs.tasks])


def settings_digests(job: Job, split: str, layout: Layout, setup: Setup) -> tuple[str, str]:
    """Digest what decides a record's members, and what decides its pixels, whatever the records.

    Neither has the names of the classes, since a record holds only their numbers.
    """
    stated = _stated(job, split)
    del stated["format_version"]
    sizes = _REVISION, split, layout.size, layout.canvas
    members = [(each.name, each.dtype, each.shape, each.meaning) for each in layout_members(layout)]
    limbs = setup.skeleton and setup.skeleton.limbs
    names = setup.source_joints, limbs, setup.vocabulary.cameras
    pixels = sorted(item for item in stated.items() if not item[0].startswith(_TARGETS_ONLY))
    views = job.inputs[split].views
    return (
        digest([sizes, sorted(stated.items()), views, members, names]),
        digest([sizes, pixels]),
    )


def _stated(job: Job, split: str) -> dict[str, Any]:
    """Return the settings that affect a split, and are not at their defaults."""
    return {
        k: value for k, value, default in _settings(job) if value != default and affects(k, split)
    }


def settings(job: Job) -> dict[str, Any]:
    """Return a job's settings, under the names that users give them."""
    return {key: value for key, value, _ in _settings(job) if key != "format_version"}


def affects(key: str, split: str) -> bool:
    """Say whether a setting decides how a split's images are rendered."""
    if key == "limit":  # The images that it selects are compared themselves.
        return False
    return not key.startswith("eval." if split == TRAIN else _TRAINING_ONLY)


def _settings(job: Job) -> Iterator[tuple[str, Any, Any]]:
    """Yield each setting's name, value and default."""
    options = {
        "format_version": job.format_version,
        "format": job.format,
        "source": job.source,
        "image": job.image,
        "seed": job.seed,
        "limit": job.limit,
        "val_fraction": job.val_fraction,
        "val_group": job.val_group,
        **{f"the hash of {name}'s target": code for name, code in job.own_targets.items()},
    }
    yield from ((key, value, None) for key, value in options.items())
    for key, value, default in _recipe_settings(job.recipe, ""):
        yield "recipe" if key == "name" else key, value, default


def _recipe_settings(table: msgspec.Struct, prefix: str) -> Iterator[tuple[str, Any, Any]]:
    for field in msgspec.structs.fields(table):
        key, value = prefix + field.encode_name, getattr(table, field.name)
        default = field.default_factory() if callable(field.default_factory) else field.default
        if not isinstance(value, msgspec.Struct):
            yield key, value, default
            continue
        if default is None:  # An optional table counts even when it is empty.
            yield key, True, None
        yield from _recipe_settings(value, f"{key}.")
