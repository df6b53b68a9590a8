"""This module keeps each shard of a pass cached, from just before its first row to its last."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from precomp.arrays import Ints
from precomp.store.disk.locks import FileLock
from precomp.store.disk.shard import MappedShard
from precomp.store.remote.cache import Claim

AHEAD = 4
"""This many shards are prefetched, and this many downloads run at once."""
_WAIT_FOR_OWN = 10.0
"""A shard waits this many seconds for space that the pass's earlier batches still hold."""
_WAIT_FOR_OTHERS = 0.5
"""A pass waits this long, once, for other space: an abandoned pass may be about to free it."""


@dataclass(frozen=True)
class Source:
    """A source claims and loads the shards of one view, by number."""

    sizes: Sequence[int]
    claim: Callable[[int, threading.Event], Claim | None]
    load: Callable[[int, Claim, threading.Event], MappedShard | None]
    """The claim ends with the shard that this gives, or at once if it gives none."""
    no_room: Callable[[], None]
    share: int
    """This rank prefetches nothing once it holds this many bytes of the cache."""


@dataclass
class _Turn:
    shard: int
    first: int
    last: int
    """`first` and `last` are the rows of the pass between which the shard is needed."""
    left: int
    refused_at: float | None = None
    loading: Future[MappedShard | None] | None = None


class Feed:
    """A feed gives shards their space in the cache in the order of need, and downloads them.

    It never waits long for room, and does without instead: the rank that holds the room may be
    waiting for this one's gradients.
    """

    def __init__(self, source: Source, shards: Ints) -> None:
        """`shards` has the shard number of each row of the pass."""
        numbers, firsts, counts = np.unique(shards, return_index=True, return_counts=True)
        lasts = len(shards) - 1 - np.unique(shards[::-1], return_index=True)[1]
        table = np.column_stack([numbers, firsts, lasts, counts])[firsts.argsort()]
        self._turns = [_Turn(*row) for row in table.tolist()]
        self._places = {turn.shard: place for place, turn in enumerate(self._turns)}
        self._source = source
        self._settled = 0
        """So many turns have been given room, or have been left to ranged requests."""
        self.spare = 0
        """The next epoch may download this many shards, since this one has fewer to come."""
        self._patience = _WAIT_FOR_OTHERS
        self._held: list[tuple[_Turn, FileLock]] = []
        self._settling, self._counting = threading.Lock(), threading.Lock()
        self._pool = ThreadPoolExecutor(AHEAD, "precomp-download")
        self._process = os.getpid()
        self.cancel = threading.Event()
        _feeds.add(self)

    def take(self, start: int, rows: dict[int, int]) -> dict[int, MappedShard | None]:
        """Return the shards of the batch at row `start`. `rows` counts its rows by shard.

        One that has no room in the cache is None.
        """
        batch = range(start, start + sum(rows.values()))
        needed = max(self._places[shard] for shard in rows) + 1
        self._settle(batch, needed)
        while self._settled < needed:
            self._pause(0.005)
            self._settle(batch, needed)
        turns = [self._turns[self._places[shard]] for shard in rows]
        found = {turn.shard: self._loaded(turn.loading) for turn in turns}
        if self._settled == len(self._turns) and self._downloads_ended(needed):
            self.spare = max(self.spare, needed + AHEAD - self._settled)
        with self._counting:
            for turn in turns:
                turn.left -= rows[turn.shard]
                if not turn.left:
                    turn.loading = None
        return found

    def start(self, count: int) -> None:
        """Start to download the first `count` shards, if the cache has room for them now."""
        self._settle(range(0), count - AHEAD)

    def repair(self, shard: int) -> MappedShard | None:
        """Check a shard's files anew, and download those that are damaged."""
        claim = self._source.claim(shard, self.cancel)
        repaired: Future[MappedShard | None] = Future()
        repaired.set_result(self._source.load(shard, claim, self.cancel) if claim else None)
        turn = self._turns[self._places[shard]]
        with self._counting:
            if turn.left:
                turn.loading = repaired
        return repaired.result()

    def stop(self) -> None:
        """Cancel the downloads. The garbage collector may call this."""
        if self._process == os.getpid():
            self.cancel.set()
            self._pool.shutdown(wait=False)
            for turn in self._turns:
                turn.loading = None

    def _downloads_ended(self, first: int) -> bool:
        """Return whether the next epoch's downloads would no longer slow this one's."""
        loads = [turn.loading for turn in self._turns[first:]]
        return all(load.done() for load in loads if load)

    def _pause(self, seconds: float) -> None:
        if self.cancel.wait(seconds):
            raise CancelledError

    def _loaded(self, loading: Future[MappedShard | None] | None) -> MappedShard | None:
        while loading and not loading.done():
            self._pause(0)
            wait([loading], 0.1)
        self._pause(0)
        return loading.result() if loading else None

    def _settle(self, batch: range, needed: int) -> None:
        # An eviction takes a while, and a batch whose shards have their room need not wait.
        if not self._settling.acquire(blocking=self._settled < needed):
            return
        try:
            for turn in self._turns[self._settled : needed + AHEAD]:
                if not self._give_room(turn, batch):
                    return
                self._settled += 1
            if self._settled == len(self._turns):
                self._pool.shutdown(wait=False)
        finally:
            self._settling.release()

    def _give_room(self, turn: _Turn, batch: range) -> bool:
        """Start a shard's download or give up on caching it, or return False to decide later."""
        source = self._source
        self._pause(0)
        self._held = [(each, lock) for each, lock in self._held if lock.is_open]
        held = [each for each, _ in self._held]
        early = turn.first >= batch.stop
        if early and sum(source.sizes[each.shard] for each in (*held, turn)) > source.share:
            return False
        if claim := source.claim(turn.shard, self.cancel):
            self._held.append((turn, claim.lock))
            try:
                turn.loading = self._pool.submit(source.load, turn.shard, claim, self.cancel)
            except RuntimeError:  # It has just been stopped.
                claim.lock.close()
                raise CancelledError from None
            return True
        if turn.first not in batch:
            return False
        turn.refused_at = turn.refused_at or time.monotonic()
        own = any(each.last < batch.start for each in held)
        if time.monotonic() - turn.refused_at < (_WAIT_FOR_OWN if own else self._patience):
            return False
        self._patience = 0.0
        source.no_room()
        return True


_feeds: weakref.WeakSet[Feed] = weakref.WeakSet()


def _stop_all() -> None:
    for feed in list(_feeds):
        feed.stop()


# Python waits for every pool's threads before it runs `atexit`, and a download may take minutes.
with suppress(AttributeError, RuntimeError):
    threading._register_atexit(_stop_all)  # type: ignore[attr-defined]
