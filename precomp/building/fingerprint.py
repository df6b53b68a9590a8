"""This module spells out what identifies a build.

Digests are taken of plain data, under the keys that recipes and manifests use, and never of an
internal class. Settings at their defaults are left out, so a release that adds one can resume an
earlier release's build. A change here makes every stopped build start again.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

import msgspec

from precomp.sources.splits.names import TRAIN
from precomp_schemas.manifest import Job
from precomp_schemas.vocabulary import Vocabulary

_TRAINING_ONLY = ("seed", "margin", "keep_empty", "view.rotation", "view.stretch", "view.scale")
"""Evaluation splits do not depend on the settings whose names start like these."""


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()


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


def split_digest(job: Job, split: str) -> str:
    """Digest all that decides a split's bytes, except for the contents of its images."""
    stated = {
        key: value
        for key, value, default in _settings(job)
        if value != default and affects(key, split)
    }
    inputs = job.inputs[split]
    sources = inputs.annotations, inputs.images, inputs.vocabulary
    return digest([split, sorted(stated.items()), sources, inputs.views, inputs.tasks])


def settings(job: Job) -> dict[str, Any]:
    """Return a job's settings, under the names that users give them."""
    return {key: value for key, value, _ in _settings(job)}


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
