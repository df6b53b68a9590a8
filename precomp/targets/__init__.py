"""One file a target: how it is rendered and decoded, and its rule for a flip.

The names here are what a target of your own is written with.
"""

from precomp.targets.scene import Scene
from precomp_schemas.manifest import (
    BoxesField,
    LabelsField,
    LabelsFlip,
    MapsField,
    MapsFlip,
    PixelsField,
    PointsField,
)

__all__ = [
    "BoxesField",
    "LabelsField",
    "LabelsFlip",
    "MapsField",
    "MapsFlip",
    "PixelsField",
    "PointsField",
    "Scene",
]
