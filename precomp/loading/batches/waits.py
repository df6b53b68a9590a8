"""Measure how long the trainer has waited for its batches."""

import time


class Waits:
    def __init__(self) -> None:
        self._batches = 0
        self._waited = self._first = self._last = 0.0

    def add(self, asked: float) -> None:
        """Count a batch that has just arrived, and was asked for at that `time.perf_counter()`."""
        self._last = time.perf_counter()
        self._first = self._first if self._batches else asked
        self._batches += 1
        self._waited += self._last - asked

    def summary(self, reset: bool) -> dict[str, float]:
        seconds = self._last - self._first
        found = {
            "batches": self._batches,
            "seconds": seconds,
            "wait_seconds": self._waited,
            "wait_share": self._waited / seconds if seconds else 0.0,
        }
        if reset:
            self._batches, self._waited, self._first = 0, 0.0, self._last
        return found
