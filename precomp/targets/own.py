"""This module checks users' own targets against what their fields declare."""

from dataclasses import dataclass, replace
from typing import Any, get_args

import msgspec
import numpy as np

from precomp.arrays import Array, as_array
from precomp.errors import UsageError
from precomp.images.planes import interleaved
from precomp.targets.fingerprint import fingerprint
from precomp.targets.scene import Scene, Target
from precomp_schemas.manifest import (
    BoxesField,
    LabelsField,
    MapsField,
    PixelsField,
    PointsField,
    StoredField,
)
from precomp_schemas.recipe import IGNORE

_FLOAT16_MAX = 65504


@dataclass(frozen=True)
class OwnTarget:
    target: Target
    field: StoredField
    fingerprint: str
    """This digest of the code and values that it uses lets a rerun notice a change."""

    def render(self, scene: Scene) -> Array:
        if scene.pixels is not None:
            scene = replace(scene, pixels=interleaved(scene.pixels))
        value = as_array(self.target.render(scene))
        if fault := _fault(self.field, value, scene.canvas):
            raise UsageError(
                f"{type(self.target).__name__}.render gave {value.dtype} {value.shape} for "
                f"{scene.file}, but the field {self.field.name} takes {fault}."
            )
        whole = isinstance(self.field, PixelsField | LabelsField)
        return np.array(value, np.uint8 if whole else np.float32, order="C")


def own_target(target: Any) -> OwnTarget:
    kinds = get_args(StoredField)
    declared = getattr(target, "field", None)
    if isinstance(target, type) or type(declared) not in kinds or not hasattr(target, "render"):
        raise UsageError(
            f"A target is an object with a `render(scene)` method and a `field`, which is one of "
            f"{', '.join(kind.__name__ for kind in kinds)}. {target!r} is not."
        )
    try:
        values = msgspec.to_builtins(declared, enc_hook=lambda value: value.tolist())
        kind: Any = type(declared)
        field: StoredField = msgspec.convert(values, kind)
    except (msgspec.ValidationError, AttributeError) as error:
        raise UsageError(f"The field of {type(target).__name__} is wrong: {error}.") from error
    return OwnTarget(target, field, fingerprint(target, msgspec.to_builtins(field)))


def _fault(field: StoredField, value: Array, canvas: tuple[int, int]) -> str | None:
    """What the field takes, if `value` is not that."""
    width, height = canvas
    if value.dtype.kind not in "biuf" or not np.isfinite(value).all():
        return "finite numbers"
    match field:
        case PixelsField():
            right = value.shape == (height, width, 3) and value.dtype == np.uint8
            return None if right else f"uint8 {(height, width, 3)}"
        case MapsField():
            shape = len(field.fill), height // field.stride, width // field.stride
            right = value.shape == shape and abs(value.astype(np.float32)).max() <= _FLOAT16_MAX
            return None if right else f"{shape}, with values that a float16 holds"
        case LabelsField():
            sides = (field.planes, height, width) if field.planes else (height, width)
            right = value.shape == sides and bool(
                np.isin(value, [*range(field.classes), IGNORE]).all()
            )
            return None if right else f"{sides}, with ids below {field.classes} or {IGNORE}"
        case PointsField():
            right = value.shape[1:] == (field.joints, 3) and len(value) <= field.rows
            return None if right else f"up to {field.rows} of {(field.joints, 3)}"
        case BoxesField():
            right = value.shape[1:] == (5,) and len(value) <= field.rows
            right = right and bool(np.isin(value[:, 4], range(field.classes)).all())
            return None if right else f"up to {field.rows} boxes of classes below {field.classes}"
