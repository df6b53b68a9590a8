"""Too many bad samples stop a build."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from precomp.errors import DataError
from precomp.text.formatting import counted
from precomp_schemas.manifest import Problem

_TOLERATED_SHARE, _TOLERATED_COUNT = 0.05, 5


def count_reasons(problems: Iterable[Problem]) -> dict[str, int]:
    """Return how often each reason occurs, the most common first."""
    return dict(Counter(problem.reason for problem in problems).most_common())


def stop_at(problem: Problem, file: str) -> DataError:
    return DataError(f"{file}: {problem.detail} With --on-error skip, it is left out.")


@dataclass
class BadSampleCounter:
    """This counts a split's bad samples. Many nearly always mean a wrong path or setting."""

    file: str
    folder: str
    total: int
    strict: bool
    problems: list[Problem] = field(default_factory=list)

    def add(self, problems: Iterable[Problem]) -> None:
        self.problems += problems
        bad = len(self.problems)
        if bad and self.strict:
            raise stop_at(self.problems[0], self.file)
        if bad == self.total or bad > max(_TOLERATED_COUNT, _TOLERATED_SHARE * self.total):
            reason, count = next(iter(count_reasons(self.problems).items()))
            example = next(problem for problem in self.problems if problem.reason == reason)
            share = "none is left" if bad == self.total else f"at least {bad:,} are bad (over 5%)"
            raise DataError(
                f"Of {counted(self.total, 'image')} from {self.file}, sought in {self.folder}, "
                f"{share}. The commonest cause is: {reason} ({count:,}). {example.detail}"
            )
