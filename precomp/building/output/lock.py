"""Keep builds that would clash out of one destination, with no more than its files.

A process puts up a mark, and then looks for others' marks. Of two that see each other, the later
one steps back. A mark is dead once its `flock` is free and it was made on this machine. Since
`flock` may not reach other machines, and S3 has none, any other is a lease: its maker renews it,
and it is dead when that has stopped.
"""

import hashlib
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from precomp.building.executors.schedule import Part
from precomp.building.output.destination import Destination
from precomp.errors import DataError
from precomp.store.manifest import WORK_FOLDER

LOCKS = f"{WORK_FOLDER}/locks"
LEASE = 30.0
"""The seconds after which a mark that has not been renewed is dead."""
_RENEWALS = 6
"""In the time of a lease."""
_GRACE = 2.0
"""The seconds that a live rival is given to step back, or to end."""

_TURN = "turn"
_MARK = re.compile(r"\d+-\w+\.(?P<kind>[\w-]+)\.(?P<machine>\w+)")

Remark = Callable[[str], None]


def claim(out: Destination, job: str, part: Part, remark: Remark) -> AbstractContextManager[str]:
    """For as long as a build runs. Only the other parts of the same job may run beside it.

    Gives the path of its mark.
    """
    family = f"{job[:16]}-{part.count}-"
    kind = f"{family}{part.number}"

    def clashes(other: str) -> bool:
        return other == kind or (other != _TURN and not other.startswith(family))

    def refusal(other: str) -> DataError:
        if other == kind and not part.whole:
            return DataError(f"Part {part} is already being built in {out}. Wait for it.")
        why = "" if part.whole else " Parts need the same settings, sources and N to run together."
        return DataError(
            f"Another build is writing to {out}.{why} Wait for it, or choose another --out."
        )

    waiting = f"Another build has locked {out}. Waiting up to {LEASE:g} s to see if it still runs."
    return _hold(_Rivals(out, kind, clashes, refusal, lambda: remark(waiting)))


def turn(out: Destination, remark: Remark) -> AbstractContextManager[str]:
    """For what one part does for all: setting the destination up, and writing the manifest."""
    waiting = f"Waiting for another part, which is setting up or finishing {out}."
    return _hold(_Rivals(out, _TURN, _TURN.__eq__, None, lambda: remark(waiting)))


def check_held(out: Destination, mark: str) -> None:
    if not out.sizes([mark]):
        raise DataError(
            f"This build has lost its lock on {out}: the lock was deleted, or another build took "
            "over while this one stood still. Run the same command to go on."
        )


def clear_dead(out: Destination) -> None:
    """For a finished build, which may have been killed before it let go, or be read-only."""
    with suppress(OSError, DataError):
        if out.marks(LOCKS):
            rivals = _Rivals(out, _TURN, lambda other: False, None, lambda: None)
            with out.mark(rivals.path):
                rivals.look()


class _Rivals:
    """Others' marks that clash with one's own. Without a `refusal`, they are waited for."""

    def __init__(
        self,
        out: Destination,
        kind: str,
        clashes: Callable[[str], bool],
        refusal: Callable[[str], DataError] | None,
        say_waiting: Callable[[], None],
    ) -> None:
        self.out, self._clashes, self._refusal = out, clashes, refusal
        self._say_waiting: Callable[[], None] | None = say_waiting
        self._machine = _machine()
        self._name = f"{time.time_ns():020d}-{secrets.token_hex(4)}.{kind}.{self._machine}"
        self.path = f"{LOCKS}/{self._name}"
        self._start = time.monotonic()
        self._clock = -float("inf")  # The storage's, less this process's.
        self._first_times: dict[str, float] = {}
        self._living: list[str] = []

    def look(self) -> list[str]:
        """Their names. The dead among all marks are removed."""
        before = time.monotonic()
        times = self.out.marks(LOCKS)
        if self._name in times:
            self._clock = max(self._clock, times.pop(self._name) - time.monotonic())
        rivals, self._living = [], []
        for name, renewed in times.items():
            if not (found := _MARK.fullmatch(name)):
                continue
            with self.out.probe(f"{LOCKS}/{name}") as held:
                ended = held is False and found["machine"] == self._machine
                if ended or (not held and before + self._clock - renewed > LEASE):
                    self.out.remove([f"{LOCKS}/{name}"])
                elif self._clashes(found["kind"]):
                    rivals.append(name)
                    if held or self._first_times.setdefault(name, renewed) != renewed:
                        self._living.append(found["kind"])
        return rivals

    def wait_out(self, earlier: bool) -> bool:
        """Wait while the first rival is earlier than this mark, or later. Is any left then?"""
        while (rivals := self.look()) and (min(rivals) < self._name) == earlier:
            waited = time.monotonic() - self._start
            if waited >= _GRACE and self._refusal and self._living:
                raise self._refusal(self._living[0])
            if waited >= _GRACE and self._say_waiting:
                self._say_waiting()
                self._say_waiting = None
            time.sleep(min(0.01 + waited / 10, 1))
        return bool(rivals)


@contextmanager
def _hold(rivals: _Rivals) -> Iterator[str]:
    """Burns's and Lamport's exclusion with one bit a process."""
    while True:
        with rivals.out.mark(rivals.path), _renewed(rivals.out, rivals.path):
            if not rivals.wait_out(earlier=False):
                yield rivals.path
                return
        rivals.wait_out(earlier=True)


@contextmanager
def _renewed(out: Destination, path: str) -> Iterator[None]:
    ended = threading.Event()

    def keep_on() -> None:
        while not ended.wait(LEASE / _RENEWALS):
            with suppress(Exception):  # The next may succeed, and tasks notice a lost mark.
                out.renew(path)

    thread = threading.Thread(target=keep_on, name="precomp-lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(_GRACE)


def _machine() -> str:
    """The same wherever `flock` is sure to be: in every container on one running kernel."""
    try:
        name = Path("/proc/sys/kernel/random/boot_id").read_bytes()
    except OSError:
        name = socket.gethostname().encode()
    return hashlib.sha256(name).hexdigest()[:12]
