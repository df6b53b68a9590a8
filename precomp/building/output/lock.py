"""A lock made of plain files keeps conflicting builds out of one destination.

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
"""A mark that has not been renewed for this many seconds is dead."""
_RENEWALS = 6
"""A mark is renewed this many times in one lease."""
_GRACE = 2.0
"""A live competitor has this many seconds to step back, or to end."""

_TURN = "turn"
_MARK = re.compile(r"\d+-\w+\.(?P<kind>[\w-]+)\.(?P<machine>\w+)")

Notify = Callable[[str], None]


def claim(out: Destination, job: str, part: Part, notify: Notify) -> AbstractContextManager[str]:
    """Lock the destination for a build, and yield the path of its mark.

    Only the other parts of the same job may run beside it.
    """
    family = f"{job[:16]}-{part.count}-"
    kind = f"{family}{part.number}"

    def conflicts(other: str) -> bool:
        return other == kind or (other != _TURN and not other.startswith(family))

    def refusal(other: str) -> DataError:
        if other == kind and not part.whole:
            return DataError(f"Part {part} is already being built in {out}. Wait for it.")
        why = "" if part.whole else " Parts need the same settings, sources and N to run together."
        return DataError(
            f"Another build is writing to {out}.{why} Wait for it, or choose another --out."
        )

    waiting = f"Another build has locked {out}. Waiting up to {LEASE:g} s to see if it still runs."
    return _hold(_Contenders(out, kind, conflicts, refusal, lambda: notify(waiting)))


def turn(out: Destination, notify: Notify) -> AbstractContextManager[str]:
    """Exclude the other parts, to set the destination up or to write the manifest."""
    waiting = f"Waiting for another part, which is setting up or finishing {out}."
    return _hold(_Contenders(out, _TURN, _TURN.__eq__, None, lambda: notify(waiting)))


def check_held(out: Destination, mark: str) -> None:
    if not out.sizes([mark]):
        raise DataError(
            f"This build has lost its lock on {out}: the lock was deleted, or another build took "
            "over while this one stood still. Run the same command to go on."
        )


def clear_dead(out: Destination) -> None:
    """Remove the marks that killed builds left on a finished dataset, unless it is read-only."""
    with suppress(OSError, DataError):
        if out.marks(LOCKS):
            contenders = _Contenders(out, _TURN, lambda other: False, None, lambda: None)
            with out.mark(contenders.path):
                contenders.look()


class _Contenders:
    """This watches the marks that conflict with its own. Without a `refusal`, it waits for them."""

    def __init__(
        self,
        out: Destination,
        kind: str,
        conflicts: Callable[[str], bool],
        refusal: Callable[[str], DataError] | None,
        say_waiting: Callable[[], None],
    ) -> None:
        self.out, self._conflicts, self._refusal = out, conflicts, refusal
        self._say_waiting: Callable[[], None] | None = say_waiting
        self._machine = _machine()
        self._name = f"{time.time_ns():020d}-{secrets.token_hex(4)}.{kind}.{self._machine}"
        self.path = f"{LOCKS}/{self._name}"
        self._start = time.monotonic()
        self._clock = -float("inf")  # This is the storage's clock minus this process's.
        self._first_times: dict[str, float] = {}
        self._living: list[str] = []

    def look(self) -> list[str]:
        """Remove all dead marks, and return the names of those that conflict."""
        before = time.monotonic()
        times = self.out.marks(LOCKS)
        if self._name in times:
            self._clock = max(self._clock, times.pop(self._name) - time.monotonic())
        contenders, self._living = [], []
        for name, renewed in times.items():
            if not (found := _MARK.fullmatch(name)):
                continue
            with self.out.probe(f"{LOCKS}/{name}") as held:
                ended = held is False and found["machine"] == self._machine
                if ended or (not held and before + self._clock - renewed > LEASE):
                    self.out.remove([f"{LOCKS}/{name}"])
                elif self._conflicts(found["kind"]):
                    contenders.append(name)
                    if held or self._first_times.setdefault(name, renewed) != renewed:
                        self._living.append(found["kind"])
        return contenders

    def wait_out(self, earlier: bool) -> bool:
        """Wait while the first conflicting mark is earlier, or later. Say whether any is left."""
        while (contenders := self.look()) and (min(contenders) < self._name) == earlier:
            waited = time.monotonic() - self._start
            if waited >= _GRACE and self._refusal and self._living:
                raise self._refusal(self._living[0])
            if waited >= _GRACE and self._say_waiting:
                self._say_waiting()
                self._say_waiting = None
            time.sleep(min(0.01 + waited / 10, 1))
        return bool(contenders)


@contextmanager
def _hold(contenders: _Contenders) -> Iterator[str]:
    """Take the lock by Burns's and Lamport's one-bit algorithm for mutual exclusion."""
    while True:
        with contenders.out.mark(contenders.path), _renewed(contenders.out, contenders.path):
            if not contenders.wait_out(earlier=False):
                yield contenders.path
                return
        contenders.wait_out(earlier=True)


@contextmanager
def _renewed(out: Destination, path: str) -> Iterator[None]:
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(LEASE / _RENEWALS):
            with suppress(Exception):  # The next may succeed, and tasks notice a lost mark.
                out.renew(path)

    thread = threading.Thread(target=renew, name="precomp-lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(_GRACE)


def _machine() -> str:
    """Return an id of the running kernel, on which `flock` works across all containers."""
    try:
        name = Path("/proc/sys/kernel/random/boot_id").read_bytes()
    except OSError:
        name = socket.gethostname().encode()
    return hashlib.sha256(name).hexdigest()[:12]
