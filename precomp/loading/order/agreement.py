"""Check that all ranks read the same pass, since otherwise some samples are lost and others repeat.

A collective would hang when one rank takes a batch by itself. So each rank posts its recent passes
to torch.distributed's key-value store and reads those of its peers, and every wait has a limit.
The first rank of a process group is the peer of every other, and they are all its peers.
"""

import functools
import os
import time
import weakref
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

import msgspec

from precomp.errors import UsageError
from precomp.loading.order.ranks import joined_distributed

WAIT_SECONDS = 5.0
"""A rank waits this long for a peer to arrive, or to leave a pass that differs from its own."""
_POSTED_PASSES = 16


class Settings(msgspec.Struct, frozen=True):
    """These decide how a loader shares an epoch among the ranks."""

    split: str
    dataset: str
    storage: str
    shuffle: bool
    seed: int | None
    """The seed is None where nothing is drawn at random."""
    batch_size: int
    drop_last: bool
    samples: str | None = None
    """This is a hash of the epoch's rows, unless each sample has one."""

    def start(self, epoch: int, position: int) -> "Start":
        return Start(self, None if self.seed is None else epoch, position)


class Start(msgspec.Struct, frozen=True):
    """A pass begins here. `epoch` is None where all epochs are alike, as in validation."""

    settings: Settings
    epoch: int | None
    position: int


class PassRecord(msgspec.Struct, eq=False):
    """This is how far a rank has got in one pass."""

    start: Start
    repeat: int
    """The rank had finished this many passes with the same start before."""
    number: int
    """The rank had begun this many passes before."""
    batches: int = 0
    running: bool = True
    finished: bool = False

    @property
    def abandoned(self) -> bool:
        return not (self.running or self.finished)


class Upcoming(Protocol):
    def next_start(self) -> Start | None:
        """Return where a loader's next pass would begin, if the ranks share it."""


class _Post(msgspec.Struct):
    time: float
    passes: list[PassRecord]
    refused: dict[int, int]
    """This maps a peer to the number of its pass that was found to differ."""


class Ledger:
    """The ledger holds the passes of this process, and compares them with those of its peers."""

    def __init__(self, ranks: tuple[int, ...] = ()) -> None:
        """`ranks` are the global ranks of a process group, or none for all of them."""
        self._ranks, self._key = ranks, f"precomp/passes/{zlib.crc32(repr(ranks).encode())}"
        os.register_at_fork(after_in_child=self.reset)
        self.loaders: weakref.WeakSet[Upcoming] = weakref.WeakSet()
        self.reset()

    def reset(self) -> None:
        # torchrun's store outlives a restart, and its restart count can differ between nodes.
        # So a post counts only if it is younger than this process.
        self._since = time.time()
        self._recent: list[PassRecord] = []
        self._known: dict[tuple[Start, int], PassRecord] = {}
        self._finished: Counter[Start] = Counter()
        self._refused: dict[int, int] = {}

    def begin(self, start: Start) -> PassRecord:
        number = self._recent[-1].number + 1 if self._recent else 0
        record = PassRecord(start, self._finished[start], number)
        self._known[start, record.repeat] = record
        self._recent = [*self._recent, record][-_POSTED_PASSES:]
        return record

    def end(self, record: PassRecord, batches: int, finished: bool) -> None:
        record.batches, record.running, record.finished = batches, False, finished
        self._finished[record.start] += finished
        if self._recent:  # A forked child inherits passes, and must not use its parent's store.
            with _store() as found:
                if found:
                    self._post(*found[:2])

    def check(self, own: PassRecord, batches: int, wait_for_peers: bool) -> None:
        """Raise if a peer is in another pass, before `own` hands over one more than `batches`."""
        with _store() as found:
            if not found:
                return
            store, rank, world_size = found
            first, *others = self._ranks or range(world_size)
            own.batches, peers = batches, others if rank == first else [first]
            deadline, pause = time.monotonic() + WAIT_SECONDS, 0.001
            while True:
                self._post(store, rank)
                posts = {peer: self._read(store, peer) for peer in peers}
                for peer, post in posts.items():
                    if post.refused.get(rank) == own.number:
                        raise _disagreement(rank, own, peer, post.passes[-1])
                peers = [peer for peer in peers if not _matches(own, posts[peer].passes)]
                conflicts = {
                    p: r for p in peers if (r := self._conflicting_pass(own, posts[p].passes))
                }
                if conflicts and not batches:
                    upcoming = {loader.next_start() for loader in list(self.loaders)}
                    if all(conflict.start in upcoming for conflict in conflicts.values()):
                        return  # This may be one look at a second loader. Its next batch decides.
                if not (conflicts or (peers and wait_for_peers)):
                    return
                if time.monotonic() >= deadline:
                    break
                time.sleep(pause := min(2 * pause, 0.1))
            self._refused |= {peer: conflict.number for peer, conflict in conflicts.items()}
            for peer, conflict in conflicts.items():
                raise _disagreement(rank, own, peer, conflict)

    def _conflicting_pass(self, own: PassRecord, passes: list[PassRecord]) -> PassRecord | None:
        """Return a peer's last pass over the split, unless this rank has taken part in that too."""
        split = own.start.settings.split
        last = next((p for p in reversed(passes) if p.start.settings.split == split), None)
        if not last or last.abandoned or last.start == own.start or passes[0].number > own.number:
            return None
        ours = self._known.get((last.start, last.repeat))
        skipped = not ours or (ours.abandoned and (ours.batches <= 1 or last.finished))
        return last if skipped else None

    def _post(self, store: Any, rank: int) -> None:
        post = _Post(time.time(), self._recent, self._refused)
        store.set(f"{self._key}/{rank}", msgspec.json.encode(post))

    def _read(self, store: Any, rank: int) -> _Post:
        if store.check([key := f"{self._key}/{rank}"]):
            post = msgspec.json.decode(store.get(key), type=_Post)
            if post.time > self._since:
                return post
        return _Post(0, [], {})


def _matches(own: PassRecord, passes: list[PassRecord]) -> bool:
    """Return whether a peer is in the same pass, or has been further in it."""
    return any(
        other.running or (other.repeat == own.repeat and other.batches > own.batches)
        for other in passes
        if other.start == own.start
    )


@contextmanager
def _store() -> Iterator[tuple[Any, int, int] | None]:
    """Yield the ranks' store, this rank and the world size, if torch.distributed is initialised."""
    if not (distributed := joined_distributed()):
        yield None
        return
    group = distributed.group.WORLD
    # Releases of torch from before the public method have only the private function.
    find = (
        getattr(group, "get_group_store", None) or distributed.distributed_c10d._get_default_store
    )
    with suppress(distributed.DistError):  # The rank that serves the store may have exited.
        yield find(), group.rank(), group.size()


def _disagreement(rank: int, own: PassRecord, peer: int, other: PassRecord) -> UsageError:
    ours, theirs = (
        msgspec.structs.asdict(start.settings) | {"epoch": start.epoch, "position": start.position}
        for start in (own.start, other.start)
    )
    differences = [f"{k} ({v} against {theirs[k]})" for k, v in ours.items() if v != theirs[k]]
    fix = "Give every rank the same build of the dataset, and the same Loader arguments."
    if own.start.settings == other.start.settings:
        fix = (
            "Load the same state on every rank. If one rank takes a batch by itself, call "
            "set_epoch on all of them before the next pass."
        )
    return UsageError(
        f"Ranks {rank} and {peer} disagree on the {' and the '.join(differences) or 'pass'}, so "
        f"they would lose some samples and repeat others. {fix} A loader that only one rank reads "
        "needs rank=0, world_size=1."
    )


LEDGER = Ledger()
_group_ledger = functools.cache(Ledger)


def ledger_of(group: Any) -> Ledger:
    """Return the ledger of a process group, or for None that of all ranks."""
    if group is None or not (distributed := joined_distributed()):
        return LEDGER
    ranks = tuple(distributed.get_process_group_ranks(group))
    return LEDGER if len(ranks) == distributed.get_world_size() else _group_ledger(ranks)
