"""Which epoch comes next, how far it has got, and the batches that are made ahead for it."""

import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass

from precomp.errors import UsageError
from precomp.loading.batch import Batch
from precomp.loading.prefetch import Prefetch
from precomp.loading.stream import Stream
from precomp.loading.waits import Waits

Transform = Callable[[Batch], Batch]


@dataclass
class Cursor:
    epoch: int
    position: int = 0
    started: bool = False


class Epochs:
    def __init__(self, transform: Transform | None) -> None:
        self.cursor = Cursor(0)
        self.waits = Waits()
        self.transform = transform
        self._ahead: tuple[Stream, Cursor, Prefetch[Batch]] | None = None
        self._passes: weakref.WeakSet[Pass] = weakref.WeakSet()

    def open(self, stream: Stream) -> "Pass":
        cursor, batches = self.next_pass(stream)
        self.keep_ahead(stream, Cursor(cursor.epoch, cursor.position), batches)
        self._passes.add(opened := Pass(self, stream))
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
        """They are used if the next pass does begin at `start`."""
        batches.rest()
        self._ahead = stream, start, batches

    def close(self) -> None:
        for each in list(self._passes):
            each.stop()
        if self._ahead:
            self._ahead[0].supply.interrupt()
            self._ahead[2].stop()
        self._ahead = None


class Pass:
    """Its epoch is settled by its first batch: Lightning calls `set_epoch` after `iter()`."""

    def __init__(self, epochs: Epochs, stream: Stream) -> None:
        self._epochs, self._stream = epochs, stream
        self._cursor: Cursor | None = None
        self._batches: Prefetch[Batch] | None = None
        self._whole = self._stopped = False

    def __iter__(self) -> "Pass":
        return self

    def __next__(self) -> Batch:
        asked = time.perf_counter()
        if self._whole:
            raise StopIteration
        if self._stopped:  # Ending quietly would pass for a whole epoch.
            raise UsageError("This pass was ended by an error or by close(). Start another.")
        epochs, stream = self._epochs, self._stream
        if not self._cursor:
            self._cursor, self._batches = epochs.next_pass(stream)
            self._move(self._cursor, 0)
        if not self._batches:
            raise StopIteration
        try:
            batch = self._batches.take()
            stream.destination.hand_over(batch)
            epochs.waits.add(asked)
            if epochs.transform:
                batch = _transformed(epochs.transform, batch)
        except BaseException:
            self.stop()
            raise
        self._move(self._cursor, stream.step)
        return batch

    def _move(self, cursor: Cursor, rows: int) -> None:
        cursor.position += rows
        self._whole = not self._stream.batches_left(cursor.position)
        cursor.started |= bool(rows) or self._whole
        if self._whole and self._batches:  # Now, since some trainers never ask past the end.
            if self._stream.supply.across_epochs:
                self._epochs.keep_ahead(self._stream, Cursor(cursor.epoch + 1), self._batches)
            self._batches = None

    def stop(self) -> None:
        self._stopped = True
        if self._batches:
            self._stream.supply.interrupt()
            self._batches.stop()


def _transformed(transform: Transform, batch: Batch) -> Batch:
    try:
        result = transform(batch)
    except StopIteration as error:  # It would end the epoch in silence.
        raise RuntimeError("transform raised StopIteration") from error
    if result is None:
        raise UsageError("transform returned None. Have it return the batch.")
    return result
