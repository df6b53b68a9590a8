"""A vocabulary names the joints, classes and cameras that a source's labels refer to."""

from dataclasses import dataclass, field

from precomp_schemas.manifest import CameraInputs, Category, Colour, Skeleton

Origin = tuple[str, int | None]
"""This is a name that a source gives a class, and the number of the class that it became."""


@dataclass(frozen=True)
class Vocabulary:
    skeleton: Skeleton | None = None
    classes: tuple[Category, ...] = ()
    cameras: tuple[str, ...] = ()
    input_classes: tuple[Category, ...] = ()
    origins: tuple[Origin, ...] = ()
    palette: dict[str, Colour] = field(default_factory=dict)
    camera_inputs: CameraInputs | None = None


def is_background(name: str) -> bool:
    return name.strip("_").lower() == "background"
