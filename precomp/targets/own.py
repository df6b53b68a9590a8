"""Users' own targets are checked against what they declare."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec

from precomp.annotations import KINDS
from precomp.annotations.sample import Scene, SceneWithoutPixels
from precomp.arrays import Array, as_array
from precomp.errors import UsageError, check_choice
from precomp.fields import Field, declared_field
from precomp.images.planes import interleaved
from precomp.targets.fingerprint import fingerprint
from precomp.targets.target import Target


@dataclass(frozen=True)
class OwnTarget:
    target: Target
    field: Field
    needs: tuple[str, ...]
    fingerprint: str
    """This digest of the code and values that it uses lets a rerun notice a change."""

    def render(self, scene: Scene) -> Array:
        if not isinstance(scene, SceneWithoutPixels) and scene.pixels is not None:
            scene = replace(scene, pixels=interleaved(scene.pixels))
        value = as_array(self.target.render(scene))
        try:
            return self.field.checked(value, scene.canvas)
        except ValueError as fault:
            raise UsageError(
                f"{type(self.target).__name__}.render gave {value.dtype} {value.shape} for "
                f"{scene.file}, but the field {self.field.name} takes {fault}."
            ) from None


def own_target(target: Any) -> OwnTarget:
    name = type(target).__name__
    if isinstance(target, type) or not (hasattr(target, "field") and hasattr(target, "render")):
        raise UsageError(
            "A target is an object with a `render(scene)` method and a `field`, such as a "
            f"MapsField. {target!r} is not."
        )
    try:
        field = declared_field(target.field)
    except ValueError as error:
        raise UsageError(f"The field of {name} is wrong: {error}.") from error
    needs = getattr(target, "needs", ())
    needs = (needs,) if isinstance(needs, str) else tuple(needs)
    for each in needs:
        check_choice(f"annotation for {name}.needs named", each, KINDS)
    return OwnTarget(target, field, needs, fingerprint(target, msgspec.to_builtins(field)))
