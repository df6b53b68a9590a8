"""A stream turns a rank's epochs into one job for each batch, which threads then run."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count

from precomp.loading.batches.maker import Batch, BatchMaker
from precomp.loading.batches.tensors import Destination
from precomp.loading.order.agreement import Settings
from precomp.loading.order.sampler import Order, Picks
from precomp.loading.shards.local import ShardSource
from precomp.loading.shards.readahead import Following


@dataclass(frozen=True)
class Stream:
    order: Order
    batch_size: int
    drop_last: bool
    verify: bool
    threads: int
    shards: ShardSource
    make: BatchMaker
    destination: Destination
    shared: Settings | None
    """The ranks of torch.distributed must agree on these, if they share the epochs."""

    @property
    def step(self) -> int:
        """Return how far a batch moves the position."""
        return self.batch_size * self.order.world_size

    def batches_left(self, position: int, length: int | None = None) -> int:
        """Return the batches from `position` on, in an epoch of `length` rows or of its own."""
        left = max((length or self.order.length) - position, 0)
        return left // self.step if self.drop_last else -(-left // self.step)

    def jobs(self, first_epoch: int, position: int) -> Iterator[Callable[[], Batch]]:
        """Yield the rest of an epoch's jobs, and later epochs' if the source reads ahead."""
        planner, endless = self.shards.planner(self.order), self.shards.reads_ahead(self.order)
        plan = _once(partial(planner, first_epoch, position))
        for epoch in count(first_epoch + 1):
            following = _once(partial(planner, epoch, 0)) if endless else None
            for number in range(self.batches_left(position)):
                yield partial(self._batch, plan, following, number, position // self.step)
            if not following:
                return
            plan, position = following, 0

    def batch(self, picks: Picks) -> Batch:
        at = self.shards.fetch(picks, self.make.columns, self.verify)
        return self.destination.send(self.make(at, picks))

    def _batch(
        self, plan: Callable[[], Picks], following: Following, number: int, skipped: int
    ) -> Batch:
        whole = plan()
        size = self.order.size_at(whole.epoch, skipped + number)
        picks = whole.rows(number * self.batch_size, self.batch_size, size)
        self.shards.prefetch(picks, self.make.columns, following)
        return self.batch(picks)


def _once(plan: Callable[[], Picks]) -> Callable[[], Picks]:
    """The first thread that needs an epoch's order shuffles it, so that the trainer need not."""
    lock, made = threading.Lock(), list[Picks | Exception]()

    def planned() -> Picks:
        with lock:
            if not made:
                try:
                    made.append(plan())
                except Exception as error:  # Or each queued batch would wait for it to fail.
                    made.append(error)
        if isinstance(made[0], Exception):
            raise made[0]
        return made[0]

    return planned
