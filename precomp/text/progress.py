"""Progress goes to standard error, as a bar on a terminal and as occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from precomp.text.formatting import size_text

BYTES = "B"
_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(doing: str, done: int, total: int, unit: str) -> Iterator[Callable[..., object]]:
    """Yield a function to call with each finished count, which defaults to 1.

    `unit` is `BYTES`, or a plural such as "images".
    """
    if not sys.stderr.isatty():
        yield _Lines(doing, done, total, unit).step
        return
    sized = unit == BYTES
    unit = unit if sized else f" {unit}"
    with tqdm(
        desc=doing, initial=done, total=total, unit=unit, unit_scale=sized, smoothing=0.02
    ) as bar:
        yield bar.update


class _Lines:
    def __init__(self, doing: str, done: int, total: int, unit: str) -> None:
        self._doing, self._before, self._done, self._total = doing, done, done, total
        self._unit = unit
        self._start = self._printed = time.monotonic()

    def step(self, count: int = 1) -> None:
        if not count:
            return
        self._done += count
        now = time.monotonic()
        if self._done == self._total or now - self._printed >= _SECONDS_BETWEEN_LINES:
            self._printed = now
            done, total, unit = self._done, self._total, self._unit
            rate = (done - self._before) / max(now - self._start, 1e-6)
            if unit == BYTES:
                state = f"{size_text(done)} of {size_text(total)}, {size_text(rate)}/s"
            else:
                state = f"{done:,} of {total:,} {unit}, {rate:,.1f} {unit}/s"
            left = tqdm.format_interval((total - done) / rate)
            print(f"{self._doing}: {state}, {left} left", file=sys.stderr, flush=True)
