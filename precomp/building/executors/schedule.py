"""A schedule says which tasks a command runs, and where. It never changes a stored byte."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TypeVar

from precomp.errors import UsageError, check_choice, whole_number

T = TypeVar("T")


@dataclass(frozen=True)
class Part:
    number: int = 1
    """Parts are numbered from 1."""
    count: int = 1

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

    @property
    def whole(self) -> bool:
        return self.count == 1

    def share(self, tasks: Sequence[T]) -> Sequence[T]:
        """Return this part's tasks. They are dealt in turn, so each has some of every split."""
        return tasks[self.number - 1 :: self.count]

    def owner(self, place: int) -> int:
        """Return the number of the part that takes the task at this position."""
        return place % self.count + 1


@dataclass(frozen=True)
class Schedule:
    part: Part
    workers: int | None
    """At most this many tasks run at once. None means one for each core."""
    on_ray: bool
    ray_address: str | None


def make_schedule(
    part: str | tuple[int, int] | None,
    workers: int | None,
    executor: str | None,
    ray_address: str | None,
) -> Schedule:
    if executor is not None:
        check_choice("executor", executor, ("local", "ray"))
    if ray_address is not None and executor == "local":
        raise UsageError("--ray-address is for --executor ray. Leave out one of the two.")
    if ray_address is not None and not (isinstance(ray_address, str) and ray_address):
        raise UsageError(f"--ray-address takes HOST:PORT or auto, not {ray_address!r}.")
    on_ray = executor == "ray" or ray_address is not None
    if on_ray and not find_spec("ray"):
        raise UsageError("--executor ray needs Ray. Run: pip install ray")
    workers = None if workers is None else whole_number("workers", workers, 1)
    return Schedule(Part() if part is None else _part(part), workers, on_ray, ray_address)


def _part(value: str | tuple[int, int]) -> Part:
    text = "/".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    found = re.fullmatch(r"\s*([0-9]{1,9})/([0-9]{1,9})\s*", text)
    if not found or not int(found[2]):
        raise UsageError(f"--part takes I/N with I from 1 to N, as in 3/8, not {value!r}.")
    part = Part(int(found[1]), int(found[2]))
    if not 1 <= part.number <= part.count:
        raise UsageError(
            f"There is no part {part}: parts are numbered from 1 to {part.count}. With SLURM, "
            f"use --array=1-{part.count}."
        )
    return part
