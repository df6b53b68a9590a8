"""Order, crop and flip: pure functions of the seed, the epoch and the sample."""

from dataclasses import dataclass

import numpy as np

from precomp.arrays import Flags, Ints
from precomp.draws import random_bits
from precomp_schemas.manifest import Layout


@dataclass(frozen=True)
class Picks:
    """The rows of a batch, or of a rank's whole epoch."""

    view: int
    index: Ints
    valid: Flags
    crops: Ints
    """`(rows, 3)`: the crop's left and top on the canvas, and whether it is then mirrored."""

    def rows(self, start: int, count: int) -> "Picks":
        part = slice(start, start + count)
        return Picks(self.view, self.index[part].copy(), self.valid[part].copy(), self.crops[part])


@dataclass(frozen=True)
class Order:
    samples: int
    views: int
    layout: Layout
    seed: int
    shuffle: bool
    augment: bool
    rank: int
    world_size: int

    def epoch(self, epoch: int) -> Picks:
        """Ranks take turns along one order. Those that come up short get a row of padding."""
        order = np.arange(self.samples)
        if self.shuffle:
            order = np.argsort(random_bits(self.samples, "order", self.seed, epoch), kind="stable")
        places = np.arange(-(-self.samples // self.world_size)) * self.world_size + self.rank
        index = order[places % self.samples].astype(np.int64)
        return Picks(epoch % self.views, index, places < self.samples, self._crops(epoch, index))

    def _crops(self, epoch: int, index: Ints) -> Ints:
        layout, step = self.layout, self.layout.crop_step
        room = np.subtract(layout.canvas, layout.size) // step
        if not self.augment:
            return np.tile(np.array([*(room // 2 * step), 0], np.int64), (len(index), 1))
        bits = random_bits(3 * self.samples, "crop", self.seed, epoch).reshape(-1, 3)[index]
        choices = np.array([*(room + 1), 1 + layout.flip], np.uint64)
        crops: Ints = (bits % choices).astype(np.int64) * (step, step, 1)
        return crops
