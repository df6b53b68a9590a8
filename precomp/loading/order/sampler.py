"""Order, crop and flip are pure functions of the seed, the epoch and the sample."""

from dataclasses import dataclass

import numpy as np

from precomp.arrays import Flags, Ints
from precomp.draws import bits_at, random_bits
from precomp_schemas.manifest import Layout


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
    whole: "Picks | None" = None
    """A batch's rows were taken from these, which also say what comes next."""
    start: int = 0
    """This is the batch's first row in `whole`."""

    @property
    def padded(self) -> bool:
        return b"\0" in self.valid.tobytes()  # Several times as fast as `all`.

    def rows(self, start: int, count: int) -> "Picks":
        part = slice(start, start + count)
        index, valid = self.index[part].copy(), self.valid[part].copy()
        return Picks(self.epoch, self.view, index, valid, self.crops[part], self, start)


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

    def rows_left(self, position: int) -> int:
        """Return how many rows each rank still gets from `position` on."""
        return max(0, -(-(self.samples - position) // self.world_size))

    def epoch(self, epoch: int, position: int = 0) -> Picks:
        """Return this rank's rows. Ranks take turns along one order, and pad where it runs out."""
        order = np.arange(self.samples)
        if self.shuffle:
            # The bits never repeat, so every kind of sort gives the same order.
            order = np.argsort(random_bits(self.samples, "order", self.seed, epoch))
        places = position + np.arange(self.rows_left(position)) * self.world_size + self.rank
        return self.pick(epoch, order[places % self.samples], places < self.samples)

    def pick(self, epoch: int, index: Ints, valid: Flags) -> Picks:
        """Return these samples with the view, crop and flip that they have in `epoch`."""
        index = index.astype(np.int64)
        return Picks(epoch, view_of(epoch, self.views), index, valid, self._crops(epoch, index))

    def _crops(self, epoch: int, index: Ints) -> Ints:
        layout, step = self.layout, self.layout.crop_step
        room = np.subtract(layout.canvas, layout.size) // step
        if not self.augment:
            return np.tile(np.array([*(room // 2 * step), 0], np.int64), (len(index), 1))
        bits = bits_at(3 * index[:, None] + np.arange(3), "crop", self.seed, epoch)
        choices = np.array([*(room + 1), 1 + layout.flip], np.uint64)
        crops: Ints = (bits % choices).astype(np.int64) * (step, step, 1)
        return crops
