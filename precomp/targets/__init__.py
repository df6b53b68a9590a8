"""A target of your own is written with the names here.

`target.py` has the protocol, and `builtin/` the recipes' targets. The files `heatmaps`, `pafs`,
`labels` and `yolo` have their arithmetic, as plain `encode` and `decode` functions.
"""

from precomp.annotations.sample import Scene
from precomp.fields import (
    BoxesField,
    LabelsField,
    LabelsFlip,
    MapsField,
    MapsFlip,
    PixelsField,
    PointsField,
)
from precomp.metrics.outputs import Outputs
from precomp.targets.target import Target

__all__ = [
    "BoxesField",
    "LabelsField",
    "LabelsFlip",
    "MapsField",
    "MapsFlip",
    "Outputs",
    "PixelsField",
    "PointsField",
    "Scene",
    "Target",
]
