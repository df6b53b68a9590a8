"""The loader hands these values to a field, so that it can fill its array in a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from precomp.arrays import Array, Bytes, Doubles, Flags, Ints
from precomp.errors import DataError
from precomp.tiles.stored import Buffers
from precomp.tiles.tiling import Tiles
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import CropSettings


class Stored(Protocol):
    """This locates a batch's members in memory. Each size is known to fit its `Member`."""

    @property
    def addresses(self) -> Ints:
        """Return each member's address, as `(members, samples)`."""

    @property
    def sizes(self) -> Ints:
        """Return each member's size in bytes, as `(members, samples)`."""

    def read(self, sample: int, column: int) -> Bytes:
        """Return the bytes of one member of one sample."""

    def checked_pieces(self, sample: int, column: int) -> Bytes | None:
        """Return a flag for each verified piece of a large member, or None to check none."""

    def damage(self, sample: int, column: int, cause: str) -> DataError:
        """Return the error to raise for a member with bad contents. It names the file."""


@dataclass(frozen=True)
class Placing:
    """This says where images that are stored once go in a batch, and under which settings."""

    tiles: Tiles
    crop: CropSettings
    augment: bool


@dataclass(frozen=True)
class PartialBatch:
    """This is a batch that is being made. `arrays` has the fields that are done."""

    stored: Stored
    crops: Ints
    """Each of these `(samples, 3)` rows is a crop's left and top, and whether it is mirrored."""
    valid: Flags
    padded: bool
    """This says whether any row is not `valid`, and only pads the batch."""
    arrays: dict[str, Any]
    colours: Doubles | None = None
    """These are the draws of the colour augmentation, if there is any."""
    placing: Placing | None = None
    """With this, `stored` has each sample's tiles in turn, in place of the samples."""

    @property
    def tiles(self) -> Tiles:
        assert self.placing
        return self.placing.tiles

    def buffers(self, column: int) -> Buffers:
        """Return the address and size of one member for each tile."""
        stored, samples = self.stored, len(self.valid)
        return Buffers(
            stored.addresses[column].reshape(samples, -1), stored.sizes[column].reshape(samples, -1)
        )

    def rows(self, column: int) -> tuple[Ints, Ints, Ints]:
        """Return the addresses and sizes of a member of rows, and the crops. Padding has size 0."""
        sizes = self.stored.sizes[column]
        sizes = sizes * self.valid if self.padded else sizes
        return self.stored.addresses[column], sizes, self.crops


class Compact(Protocol):
    """A field may cross to a device in a compact form, and become a tensor there."""

    def expand(self, copy: Callable[[Array], Any]) -> Any:
        """Return the whole tensor. `copy` moves an array to the device."""


Filler = Callable[[PartialBatch], Array | Compact]
Fill = Callable[[PartialBatch, Array], None]


@dataclass(frozen=True)
class FillerSetup:
    """This holds what stays the same for one field in all of a loader's batches."""

    layout: Layout
    columns: list[int]
    """These are the places of the field's members among a sample's."""
    shape: tuple[int, ...]
    """This is the shape of one sample, with channels first."""
    dtype: str
    channels_last: bool
    """This says whether the field has channels, and the batch wants them last."""
    to_device: bool
    """This says whether the filler may return a `Compact`."""
    pool: Callable[[tuple[int, ...], str], Callable[[int], Array]]
    """Given a row's shape and type, this returns a function that gives that many unset rows."""
    column: Callable[[str], int]
    """This returns the place of another field's member, and has the loader read it."""

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """Return the shape of one sample in the batch's own layout."""
        return (*self.shape[-2:], *self.shape[:-2]) if self.channels_last else self.shape

    def filler(self, fill: Fill, padding: float | None = None, any_layout: bool = False) -> Filler:
        """Return a filler that calls `fill(batch, out)`, and sets padding rows to `padding`.

        `fill` must write all of `out`. Its channels are first, unless `fill` handles `any_layout`.
        """
        from precomp.kernels.crop_pixels import interleave

        take = self.pool(self.batch_shape, self.dtype)
        moves = self.channels_last and not any_layout
        take_planes = self.pool(self.shape, self.dtype) if moves else None

        def make(batch: PartialBatch) -> Array:
            out = take(len(batch.crops))
            planes = take_planes(len(out)) if take_planes else out
            fill(batch, planes)
            if moves and out.dtype == np.uint8 and out.ndim == 4:
                interleave(planes.reshape(*planes.shape[:2], -1), out.reshape(len(out), -1))
            elif moves:
                out[:] = np.moveaxis(planes, (-2, -1), (1, 2))
            if batch.padded and padding is not None:
                out[~batch.valid] = padding
            return out

        return make
