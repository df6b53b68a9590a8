"""A batch of maps as its cells that are set, which is all that need cross the bus to a GPU."""

from dataclasses import dataclass

from precomp.arrays import Floats, Ints
from precomp_schemas.manifest import MapsField


@dataclass(frozen=True)
class Cells:
    field: MapsField
    shape: tuple[int, ...]
    channels_last: bool
    places: Ints
    """In the flattened batch, after the crop and flip."""
    values: Floats
