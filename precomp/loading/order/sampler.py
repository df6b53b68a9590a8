"""Order, crop and flip are pure functions of the seed, the epoch and the sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from precomp.arrays import Doubles, Flags, Ints
from precomp.draws import bits_at, random_bits
from precomp.loading.order.cropping import Cropping
from precomp.loading.order.rows import Rows
from precomp.loading.order.zooming import Zooming, centred_windows
from precomp.tiles.tiling import Colour, Size, draw_partners, tile_count
from precomp_schemas.manifest import Layout

STEPS_PER_SIZE = 10

Pool = tuple[Ints, int | Ints, int | Ints]
"""A mosaic's other images come from these samples: from a first place on, and among so many."""


def view_of(epoch: int, views: int) -> int:
    """Return the stored view that an epoch reads. Each round of `views` epochs reads them all.

    The first round is in order. Later ones are shuffled, so that a loop that trains on only every
    second or third epoch still sees every view.
    """
    lap, turn = divmod(epoch, views)
    return int(np.argsort(random_bits(views, "views", lap))[turn]) if lap and views > 1 else turn


@dataclass(frozen=True)
class Picks:
    """Picks are the samples, crops and flips of one batch, or of the rest of a rank's epoch."""

    epoch: int
    view: int
    index: Ints
    valid: Flags
    crops: Ints
    """This is `(rows, 3)`: the crop's left and top on the canvas, and whether it is mirrored."""
    keys: Ints
    images: Ints
    """This is `(rows, tiles)`: each row's own sample, and then the others of its mosaic."""
    order: "Order"
    size: Size
    windows: Doubles | None = None
    """Scaled windows have these in place of the crops' left and top. See `Zooming.windows`."""
    whole: "Picks | None" = None
    """A batch's rows were taken from these, which also say what comes next."""
    start: int = 0
    """This is the batch's first row in `whole`."""

    @property
    def padded(self) -> bool:
        return b"\0" in self.valid.tobytes()  # Several times as fast as `all`.

    @property
    def read(self) -> Ints:
        """Return the samples that are read, which are `images` row by row."""
        return self.images.reshape(-1)

    def rows(self, start: int, count: int, size: Size | None = None) -> "Picks":
        part = slice(start, start + count)
        own = self.index[part].copy(), self.valid[part].copy()
        drawn = self.crops[part], self.keys[part], self.images[part]
        windows, size = None if self.windows is None else self.windows[part], size or self.size
        return Picks(self.epoch, self.view, *own, *drawn, self.order, size, windows, self, start)


@dataclass(frozen=True)
class Order:
    """An epoch's `position` counts the rows that all ranks together have handed over."""

    samples: int
    views: int
    layout: Layout
    seed: int
    shuffle: bool
    augment: bool
    rank: int = 0
    world_size: int = 1
    cropping: Cropping | None = None
    colour: Colour | None = None
    chosen: Ints | None = None
    """The user restricted the epochs to these samples."""
    listed: Rows | None = None
    """These are the epoch's rows, unless each sample has one."""
    zooming: Zooming | None = None

    @property
    def crop_changes(self) -> dict[str, Any] | None:
        """Return what the user changed of the crop, or None if the stored views fix it."""
        settings = self.cropping or self.zooming
        return settings.changes if settings else None

    @property
    def length(self) -> int:
        """Return the number of rows in an epoch, over all ranks."""
        return len(self.listed.index) if self.listed else self.samples

    @property
    def tiles(self) -> int:
        """Return the number of images that are read for a row."""
        return tile_count(self.cropping.crop) if self.cropping and self.augment else 1

    @property
    def is_random(self) -> bool:
        """Say whether a row differs from epoch to epoch, apart from its view."""
        return self.augment or bool(self.colour)

    @cached_property
    def rows(self) -> Rows:
        return self.listed or Rows(*[np.arange(self.samples)] * 2)

    def rows_left(self, position: int) -> int:
        """Return how many rows each rank still gets from `position` on."""
        return max(0, -(-(self.length - position) // self.world_size))

    def epoch(self, epoch: int, position: int = 0) -> Picks:
        """Return this rank's rows. Ranks take turns along one order, and pad where it runs out."""
        order = np.arange(self.length)
        if self.shuffle:
            # The bits never repeat, so every kind of sort gives the same order.
            order = np.argsort(random_bits(self.length, "order", self.seed, epoch))
        places = position + np.arange(self.rows_left(position)) * self.world_size + self.rank
        return self.pick(epoch, self.rows.keys[order[places % self.length]], places < self.length)

    def pick(self, epoch: int, keys: Ints, valid: Flags, pool: Pool | None = None) -> Picks:
        """Return rows with the view, crop, flip and mosaic that they have in `epoch`.

        A sample's number is the key of its first row.
        """
        keys = keys.astype(np.int64)
        index = keys % self.samples
        images, size = index[:, None], self.cropping.largest if self.cropping else self.layout.size
        if self.cropping and self.tiles > 1:
            samples, first, count = pool or (self.rows.index, 0, self.length)
            drawn = draw_partners(self.cropping.crop, self.seed, epoch, keys, count)
            others = samples[np.reshape(first, (-1, 1)) + drawn]
            images = np.hstack([images, np.where((drawn < 0) | ~valid[:, None], images, others)])
        view, crops = view_of(epoch, self.views), self._crops(epoch, keys)
        windows = None
        if self.zooming and self.augment:
            windows = self.zooming.windows(self.layout, self.seed, epoch, keys)
        elif self.zooming:
            windows = centred_windows(self.layout, len(keys))
        return Picks(epoch, view, index, valid, crops, keys, images, self, size, windows)

    def size_at(self, epoch: int, step: int) -> Size | None:
        """Return the size of an epoch's batch `step` in multi-scale training, or else None."""
        if not (self.augment and self.cropping and len(sizes := self.cropping.sizes) > 1):
            return None
        (bits,) = bits_at(np.array([step // STEPS_PER_SIZE]), "size", self.seed, epoch).tolist()
        return sizes[int(bits) % len(sizes)]

    def _crops(self, epoch: int, keys: Ints) -> Ints:
        layout, step = self.layout, self.layout.crop_step
        if self.cropping:
            return np.zeros((len(keys), 3), np.int64)
        room = np.subtract(layout.canvas, layout.size) // step
        if not self.augment:
            return np.tile(np.array([*(room // 2 * step), 0], np.int64), (len(keys), 1))
        bits = bits_at(3 * keys[:, None] + np.arange(3), "crop", self.seed, epoch)
        choices = np.array([*(room + 1), 1 + layout.flip], np.uint64)
        crops: Ints = (bits % choices).astype(np.int64) * (step, step, 1)
        return crops
