"""A remote split is streamed through the cache, or read by ranges where that has no room."""

import logging
import os
import threading
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from precomp.arrays import Ints
from precomp.errors import DataError, UsageError
from precomp.loading.order.ranks import local_ranks
from precomp.loading.order.remote import MOST_WINDOW, remote_epoch, window
from precomp.loading.order.sampler import Order, Picks
from precomp.loading.shards.addresses import Addresses, Holder, locate
from precomp.loading.shards.local import Planner
from precomp.loading.shards.readahead import Following
from precomp.loading.shards.remote_feed import AHEAD, Feed, Source
from precomp.loading.shards.remote_members import InMemory, ShardIndex, fetch_index
from precomp.store.disk.shard import MappedShard
from precomp.store.formats import STORES
from precomp.store.manifest import check_sizes
from precomp.store.members import ANNOTATIONS, SOURCE, layout_members
from precomp.store.remote import Remote, cancelled_by, is_url
from precomp.store.remote.cache import Cache, Claim, default_folder, parse_size, total_size
from precomp.text.formatting import size_text
from precomp_schemas.manifest import Manifest, Shard

_METADATA_AHEAD = 256
"""A sequential reader gets the metadata of this many samples in one fetch."""
_METADATA_BYTES = 2**26

_log = logging.getLogger("precomp")


@dataclass(frozen=True)
class _Plan(Picks):
    """A plan releases its shards when it is collected, however its pass ended."""

    feed: Feed = field(kw_only=True)


class RemoteSplit:
    is_remote = True

    def __init__(
        self,
        root: Remote,
        manifest: Manifest,
        name: str,
        cache: str | os.PathLike[str] | None,
        cache_size: int | str | None,
    ) -> None:
        split = manifest.splits[name]
        self.members = layout_members(split.layout)
        self._root, self._store = root, STORES[manifest.format]
        self._shards = split.by_view
        self._starts = np.cumsum([0, *(shard.samples for shard in self._shards[0])])
        self._largest = max(total_size(self._store.read_files(shard)) for shard in split.shards)
        self._size = split.size
        size = None if cache_size is None else parse_size(cache_size)
        if size is not None and size < self._largest:
            raise UsageError(
                f"cache_size is {size_text(size)}, and cannot hold even one shard of {root}, "
                f"which takes up to {size_text(self._largest)}. Give it "
                f"{size_text((2 + 1 + AHEAD) * self._largest)} or more for each rank."
            )
        self._cache = Cache(_cache_folder(cache), size)
        self._feeds: weakref.WeakSet[Feed] = weakref.WeakSet()
        self._indexes: dict[tuple[int, int], ShardIndex] = {}
        self._metadata: dict[tuple[int, int], bytes] = {}
        self._metadata_size = 0
        self._interrupted = threading.Event()
        self._last_read = -2
        self._ranges: bool | None = None
        self._checked = self._warned = False

    def reads_ahead(self, order: Order) -> bool:
        """Return whether the cache has room for a loader that rests beside one that runs."""
        enough = _cache_users(order) * (MOST_WINDOW + 2 + AHEAD) * self._largest
        return self._cache.size >= min(enough, 2 * self._size)

    def planner(self, order: Order) -> Planner:
        self._cache.prepare()
        return partial(self._plan, order, self._interrupted)

    def prefetch(self, picks: Picks, columns: Sequence[int], following: Following) -> None:
        if following and isinstance(picks.whole, _Plan) and (spare := picks.whole.feed.spare):
            cast(_Plan, following()).feed.start(spare)

    def _plan(self, order: Order, interrupted: threading.Event, epoch: int, position: int) -> Picks:
        picks = remote_epoch(order, self._starts, epoch, position)
        shards = self._shards[picks.view]
        ranks = _cache_users(order)
        enough = min(ranks * (window(len(shards), order) + 1 + AHEAD), len(shards)) * self._largest
        source = Source(
            [total_size(self._store.read_files(shard)) for shard in shards],
            partial(self._claim, shards),
            partial(self._load, shards),
            partial(self._warn, f"has no room left of its {size_text(self._cache.size)}", enough),
            self._cache.size // ranks,
        )
        feed = Feed(source, self._numbers(picks.read))
        self._feeds.add(feed)
        if interrupted.is_set():
            feed.stop()
        plan = _Plan(**vars(picks), feed=feed)
        weakref.finalize(plan, feed.stop)
        if not self._checked:  # Now, and not hours into training. The ranks share the work.
            feed.start(AHEAD)
            shards = [shard for view in self._shards for shard in view]
            own = map(self._store.read_files, shards[order.rank :: order.world_size])
            with cancelled_by(interrupted):
                check_sizes(self._root, [file for files in own for file in files])
            self._checked = True
        return plan

    def fetch(self, picks: Picks, columns: Sequence[int], verify: bool) -> Addresses:
        with cancelled_by(self._interrupted):
            return self._fetch(picks, columns, verify)

    def _fetch(self, picks: Picks, columns: Sequence[int], verify: bool) -> Addresses:
        numbers = self._numbers(picks.read)
        find = partial(self._locate, picks.view, numbers, picks.read - self._starts[numbers])
        if not isinstance(picks.whole, _Plan):
            return find({}, columns, verify, None)
        feed = picks.whole.feed
        mapped = feed.take(picks.start * picks.images.shape[1], Counter(numbers.tolist()))
        with suppress(_CacheDamaged):
            return find(mapped, columns, verify, feed.cancel)
        mapped = {number: shard and feed.repair(number) for number, shard in mapped.items()}
        with suppress(_CacheDamaged):
            return find(mapped, columns, verify, feed.cancel)
        return find({}, columns, verify, feed.cancel)

    def read(self, index: int, member: str) -> bytes:
        column = self._column(member)
        in_order, self._last_read = 0 <= index - self._last_read <= 1, index
        if (data := self._metadata.get((index, column))) is not None:
            return data
        number = int(self._numbers(np.array(index)))
        shard, first = self._index(0, number), int(self._starts[number])
        row, samples = index - first, len(shard.table)
        if (data := shard.peek(row, column)) is not None:
            return data
        rows, columns = range(row, row + 1), {column}
        if not self._serves_ranges():
            rows = range(samples)
        elif in_order:
            rows = range(row, min(row + _METADATA_AHEAD, samples))
        if member in (SOURCE, ANNOTATIONS):
            columns = {n for n, m in enumerate(self.members) if m.name in (SOURCE, ANNOTATIONS)}
        found = shard.read([(r, c) for r in rows for c in columns], self._serves_ranges())
        if self._metadata_size > _METADATA_BYTES:
            self._metadata, self._metadata_size = {}, 0
        self._metadata.update({(first + r, c): data for (r, c), data in found.items()})
        self._metadata_size += sum(map(len, found.values()))
        return found[row, column]

    def interrupt(self) -> None:
        interrupted, self._interrupted = self._interrupted, threading.Event()
        interrupted.set()
        for feed in list(self._feeds):
            feed.stop()

    def release(self) -> None:
        self.interrupt()
        self._indexes, self._metadata, self._metadata_size = {}, {}, 0

    def _column(self, member: str) -> int:
        return [each.name for each in self.members].index(member)

    def _numbers(self, index: Ints) -> Ints:
        return self._starts.searchsorted(index, side="right") - 1

    def _locate(
        self,
        view: int,
        numbers: Ints,
        rows: Ints,
        mapped: Mapping[int, MappedShard | None],
        columns: Sequence[int],
        verify: bool,
        cancel: threading.Event | None,
    ) -> Addresses:
        shards = [mapped.get(number) for number in numbers.tolist()]
        here = np.array([shard is not None for shard in shards])
        addresses, sizes = np.zeros((2, len(self.members), len(rows)), np.int64)
        cached = Addresses(addresses[:, here], sizes[:, here], [])
        if here.any():
            try:
                cached = locate([s for s in shards if s], rows[here], columns if verify else ())
                cached.check_whole()
            except DataError:
                raise _CacheDamaged from None
        if here.all():
            return cached
        addresses[:, here], sizes[:, here] = cached.addresses, cached.sizes
        holders: dict[int, Holder] = {n: shard for n, shard in mapped.items() if shard}
        for number in set(numbers[~here].tolist()):
            index, samples = self._index(view, number), np.flatnonzero(numbers == number).tolist()
            cells = [(int(rows[n]), column) for n in samples for column in columns]
            held = holders[number] = InMemory(
                index, index.read(cells, self._serves_ranges(), cancel)
            )
            for n in samples:
                for column in columns:
                    data = held.read(int(rows[n]), column)
                    addresses[column, n], sizes[column, n] = data.ctypes.data, len(data)
        pairs = zip(numbers.tolist(), rows.tolist(), strict=True)
        places = [(holders[n], row) for n, row in pairs]
        return Addresses(addresses, sizes, places, cached.check_whole, verify)

    def _claim(self, shards: list[Shard], number: int, cancel: threading.Event) -> Claim | None:
        try:
            return self._cache.claim(self._root, self._store.read_files(shards[number]), cancel)
        except OSError as error:
            self._warn(f"cannot be written ({error.strerror})")
            return None

    def _load(
        self, shards: list[Shard], number: int, claim: Claim, cancel: threading.Event
    ) -> MappedShard | None:
        shard = None
        try:
            # If valid files do not open, ranged requests will name the server's as the cause.
            with claim.filled(cancel), suppress(DataError):
                shard = self._store.open_shard(claim.folder, shards[number], self.members)
        except OSError as error:
            self._warn(f"cannot be written ({error.strerror})")
        finally:
            if shard:
                weakref.finalize(shard, claim.lock.close).atexit = False
            else:
                claim.lock.close()
        return shard

    def _index(self, view: int, number: int) -> ShardIndex:
        if not (index := self._indexes.get((view, number))):
            shard = self._shards[view][number]
            cached = self._cache.entry_folder(self._root, self._store.read_files(shard))
            found = fetch_index(self._store, self._root, cached, shard, self.members)
            index = self._indexes[view, number] = found
        return index

    def _serves_ranges(self) -> bool:
        if self._ranges is None:
            smallest = min(self._shards[0][0].files, key=lambda file: (file.size < 2, file.size))
            self._ranges = (self._root / smallest.path).serves_ranges()
        return self._ranges

    def _warn(self, cause: str, enough: int | None = None) -> None:
        if not self._warned:
            self._warned = True
            way_out = "Make room on its disk, or name another folder with cache=."
            if enough:
                way_out = (
                    f"Give cache_size {size_text(enough)} or more, and as much again for each "
                    "other loader that uses the folder at the same time."
                )
            _log.warning(
                "The cache in %s %s, so samples of %s are fetched one by one, which is slow. %s",
                *(self._cache.folder, cause, self._root, way_out),
            )


class _CacheDamaged(Exception):
    pass


def _cache_users(order: Order) -> int:
    return min(local_ranks(order.world_size), order.world_size)


def _cache_folder(cache: object) -> Path:
    if cache is None:
        return default_folder()
    if not isinstance(cache, str | os.PathLike) or is_url(os.fspath(cache)):
        raise UsageError("cache must be the path of a folder on a local disk.")
    return Path(cache)
