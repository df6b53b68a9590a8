"""This module tracks the epoch and the position in it, and keeps the batches made in advance."""

import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass

from precomp.errors import DataError, UsageError
from precomp.loading.batches.maker import Batch
from precomp.loading.batches.prefetch import Prefetch
from precomp.loading.batches.stream import Stream
from precomp.loading.batches.waits import Waits
from precomp.loading.order.agreement import LEDGER, Ledger, PassRecord, Settings, Start
from precomp.loading.split import OpenSplit

Transform = Callable[[Batch], Batch]


@dataclass
class Cursor:
    epoch: int
    position: int = 0
    started: bool = False


class Epochs:
    """A loader's epochs share one cursor, and the batches prefetched for the next pass."""

    def __init__(self, opened: OpenSplit, transform: Transform | None) -> None:
        self.opened, self.transform = opened, transform
        self.last_finished: int | None = None
        self._shared: Settings | None = None
        self.ledger = LEDGER
        self.cursor = Cursor(0)
        self.jumps = 0
        self.waits = Waits()
        self._ahead: tuple[Stream, Cursor, Prefetch[Batch]] | None = None
        self._passes: weakref.WeakSet[Pass] = weakref.WeakSet()

    def __reduce__(self) -> tuple[object, ...]:
        return Epochs, (self.opened, self.transform), {"cursor": self.cursor}

    def jump(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.jumps += 1

    def open(self, find_stream: Callable[[], Stream]) -> "Pass":
        cursor, batches = self.next_pass(stream := find_stream())
        self.keep_ahead(stream, Cursor(cursor.epoch, cursor.position), batches)
        self._passes.add(opened := Pass(self, find_stream))
        return opened

    def next_pass(self, stream: Stream) -> tuple[Cursor, Prefetch[Batch]]:
        if self.cursor.started:
            self.cursor = Cursor(self.cursor.epoch + 1)
        cursor, ahead, self._ahead = self.cursor, self._ahead, None
        if ahead and ahead[0] is stream and ahead[1] == cursor and ahead[2].usable:
            return cursor, ahead[2]
        if ahead:
            ahead[2].stop(wait=False)
        return cursor, Prefetch(stream.jobs(cursor.epoch, cursor.position), stream.threads)

    def keep_ahead(self, stream: Stream, start: Cursor, batches: Prefetch[Batch]) -> None:
        """Keep prefetched batches, which are used if the next pass does begin at `start`."""
        batches.rest()
        self._ahead = stream, start, batches

    def share(self, settings: Settings | None, ledger: Ledger) -> None:
        self._shared, self.ledger = settings, ledger
        ledger.loaders.add(self)

    def next_start(self) -> Start | None:
        cursor = Cursor(self.cursor.epoch + 1) if self.cursor.started else self.cursor
        return self._shared.start(cursor.epoch, cursor.position) if self._shared else None

    @property
    def passes_running(self) -> int:
        return sum(each.running for each in self._passes)

    def close(self) -> None:
        for each in list(self._passes):
            each.stop()
        self.drop_ahead()

    def drop_ahead(self) -> None:
        if self._ahead:
            self._ahead[0].shards.interrupt()
            self._ahead[2].stop()
        self._ahead = None


@dataclass(frozen=True)
class _Running:
    stream: Stream
    cursor: Cursor
    batches: Prefetch[Batch]
    jumps: int


class Pass:
    """A pass is fixed only at its first batch, since Lightning calls `set_epoch` after `iter()`."""

    def __init__(self, epochs: Epochs, find_stream: Callable[[], Stream]) -> None:
        self._epochs, self._find_stream = epochs, find_stream
        self._running: _Running | None = None
        self._finished = self._stopped = False
        self._batches = self._next_check = 0
        self._record: PassRecord | None = None

    @property
    def running(self) -> bool:
        return bool(self._running) and not self._stopped

    def __iter__(self) -> "Pass":
        return self

    def __next__(self) -> Batch:
        asked, epochs = time.perf_counter(), self._epochs
        if self._stopped and not self._finished:  # Ending quietly would pass for a whole epoch.
            raise UsageError("This pass was ended by an error or by close(). Start another.")
        if not (self._running or self._finished):
            stream = self._find_stream()
            self._running = _Running(stream, *epochs.next_pass(stream), epochs.jumps)
            self._move(self._running, 0)
        if not (running := self._running):
            raise StopIteration
        try:
            batch = running.batches.take()
            if self._batches == self._next_check:
                self._compare_with_ranks(running)
            batch = running.stream.destination.hand_over(batch)
            epochs.waits.add(asked)
            if epochs.transform:
                batch = _transformed(epochs.transform, batch)
        except BaseException as error:
            self.stop()
            if isinstance(error, DataError):
                epochs.opened.raise_if_rebuilt(error)
            raise
        self._batches += 1
        self._move(running, running.stream.step)
        return batch

    def _compare_with_ranks(self, running: _Running) -> None:
        """Compare before the first batch, and then ever less often for peers that came late."""
        epochs, stream, cursor = self._epochs, running.stream, running.cursor
        if not stream.shared:
            return
        self._next_check = 2 * self._batches or 1
        if not self._batches and epochs.passes_running > 1:
            return  # One rank may look at a batch from within a pass.
        if not self._record:
            position = cursor.position - self._batches * stream.step
            self._record = epochs.ledger.begin(stream.shared.start(cursor.epoch, position))
        routine = self._batches > 0 or epochs.last_finished == cursor.epoch - 1
        epochs.ledger.check(self._record, self._batches, wait_for_peers=not routine)

    def _end_record(self) -> None:
        if record := self._record:
            self._record = None
            self._epochs.ledger.end(record, self._batches, self._finished)

    def _move(self, running: _Running, rows: int) -> None:
        epochs, stream, cursor = self._epochs, running.stream, running.cursor
        if epochs.jumps == running.jumps:  # So a look at a batch in between changes nothing.
            epochs.cursor = cursor
        cursor.position += rows
        self._finished = not stream.batches_left(cursor.position)
        cursor.started |= bool(rows) or self._finished
        if self._finished:  # Now, since some trainers never ask past the end.
            self._running = None
            if stream.shards.reads_ahead(stream.order):
                epochs.keep_ahead(stream, Cursor(cursor.epoch + 1), running.batches)
            epochs.last_finished = cursor.epoch
            self._end_record()

    def stop(self) -> None:
        self._stopped = True
        if self._running:
            self._running.stream.shards.interrupt()
            self._running.batches.stop()
            self._epochs.drop_ahead()  # The interrupt has cancelled those too.
        self._end_record()

    def __del__(self) -> None:
        self._end_record()


def _transformed(transform: Transform, batch: Batch) -> Batch:
    try:
        result = transform(batch)
    except StopIteration as error:  # It would end the epoch in silence.
        raise RuntimeError("transform raised StopIteration") from error
    if result is None:
        raise UsageError("transform returned None. Have it return the batch.")
    return result
