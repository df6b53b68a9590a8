"""Time a stream of batches that may work ahead of its reader.

It needs only the standard library, because the benchmark also runs it beside other loaders.
"""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

Clock = Callable[[], float]
"""A clock returns seconds of CPU."""

_POLL_SECONDS = 0.01
_MOST_SECONDS = 3.0


@dataclass(frozen=True)
class Timing:
    """Both times are in seconds for one sample."""

    cpu: float
    wall: float


def take_turn(
    batches: Iterator[int], seconds: float, least: int = 2, clock: Clock = time.process_time
) -> Timing:
    """Time an endless stream, which yields each batch's number of samples.

    The batches that it made ahead are taken before the clocks start, and those that it makes
    afterwards come after they stop. So its queue is empty at both ends, and the work that is timed
    is that of the batches that are counted.
    """
    timed(batches, seconds / 8, 1)
    timing = timed(batches, seconds, least, clock)
    settle(clock)
    return timing


def timed(
    batches: Iterable[int], seconds: float, least: int = 1, clock: Clock = time.process_time
) -> Timing:
    """Take batches until they end, or until both `seconds` and `least` of them have passed."""
    cpu, wall, samples = clock(), time.perf_counter(), 0
    for taken, count in enumerate(batches, 1):
        samples += count
        if taken >= least and time.perf_counter() - wall >= seconds:
            break
    elapsed = time.perf_counter() - wall
    return Timing((clock() - cpu) / samples, elapsed / samples)


def settle(clock: Clock = time.process_time) -> None:
    """Wait until work in the background has ended, so that nobody else's turn pays for it."""
    for _ in range(int(_MOST_SECONDS / _POLL_SECONDS)):
        before = clock()
        time.sleep(_POLL_SECONDS)
        if clock() - before < _POLL_SECONDS / 10:
            return


def median(timings: Iterable[Timing]) -> Timing:
    cpu, wall = zip(*((each.cpu, each.wall) for each in timings), strict=True)
    return Timing(statistics.median(cpu), statistics.median(wall))
