"""A task turns a run of records into shards, by the same routine wherever it runs."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from precomp.annotations.sample import Sample
from precomp.building.output.destination import Destination
from precomp.building.output.lock import check_held
from precomp.building.rendering.renderer import Renderer
from precomp.building.rendering.statistics import StatisticsCollector
from precomp.sources.record import BadSample, Record
from precomp.store.disk.files import write_file
from precomp.store.disk.shard import ShardWriter
from precomp.store.formats import STORES
from precomp.store.manifest import RECEIPTS, pretty_json
from precomp.store.members import layout_members, member_axes
from precomp.store.names import pending_path
from precomp_schemas.manifest import File, Problem, Shard

Report = Callable[[Problem | None], None]
"""This is called once a record, with the problem if it is bad. It may raise, to stop the task."""


class Receipt(Struct, frozen=True):
    """A receipt is written last, and proves a task done. It has no shards if all were bad."""

    job: str
    shards: tuple[Shard, ...]
    bad_samples: tuple[Problem, ...]

    @property
    def files(self) -> list[File]:
        return [file for shard in self.shards for file in shard.files]


@dataclass(frozen=True)
class Repair:
    """A repair names the files of a finished task that have since been lost or truncated."""

    receipt: Receipt
    lost: frozenset[str]


@dataclass(frozen=True)
class Task:
    out: Destination
    digest: str
    """It covers all that decides the task's bytes, so that no other task takes its receipt."""
    format: str
    renderer: Renderer
    views: int
    number: int
    first: int
    """This is the position of the task's first sample in the split."""
    records: list[Record]
    mark: str = ""
    """This is the path of the build's lock, without which a task publishes nothing."""
    repair: Repair | None = None
    pending: bool = False
    """The task writes beside an older dataset, and not under the usual names."""

    @property
    def split(self) -> str:
        return self.renderer.split

    @property
    def name(self) -> str:
        return f"{self.split}-{self.number:05d}"

    @property
    def receipt_path(self) -> str:
        path = f"{RECEIPTS}/{self.name}.json"
        return pending_path(path) if self.pending else path

    def shard_paths(self, view: int) -> tuple[str, ...]:
        members = member_axes(self.renderer.layout)
        paths = STORES[self.format].shard_paths(self.split, view, self.number, members)
        return tuple(map(pending_path, paths)) if self.pending else paths

    @property
    def paths(self) -> list[str]:
        return [path for view in range(self.views) for path in self.shard_paths(view)]

    def can_read(self, problems: Iterable[Problem]) -> Record | None:
        """Return the first of these bad samples that can be read after all."""
        bad = {problem.file for problem in problems}
        for record in [record for record in self.records if record.file in bad] if bad else ():
            with suppress(BadSample):
                self.renderer.load(record, Counter())
                return record
        return None


def run_task(task: Task, report: Report) -> Receipt:
    if task.repair:
        if _repaired(task, task.repair, report):
            return task.repair.receipt
        check_held(task.out, task.mark)
        task.out.remove([task.receipt_path])
        report = _ignore
    with task.out.staging.stage(task.name) as stage:
        receipt = _render(task, range(task.views), stage, report)
        write_file(stage, task.receipt_path, pretty_json(receipt))
        check_held(task.out, task.mark)
        if receipt.shards:
            task.out.publish(stage, [file.path for file in receipt.files])
        else:
            task.out.remove(task.out.sizes(task.paths))  # An earlier try may have read some.
        task.out.publish(stage, [task.receipt_path])
    return receipt


def check_task(task: Task, report: Report) -> Receipt:
    """Decode the task's images, and write nothing."""
    bad: list[Problem] = []
    for _ in _samples(task, report, bad, Counter()):
        pass
    return Receipt(task.digest, (), tuple(bad))


def _repaired(task: Task, repair: Repair, report: Report) -> bool:
    """Remake only the lost files. If they come out different, the others would not fit them."""
    shards = [s for s in repair.receipt.shards if any(f.path in repair.lost for f in s.files)]
    with task.out.staging.stage(task.name) as stage:
        again = _render(task, [shard.view for shard in shards], stage, report)
        if again.files != [file for shard in shards for file in shard.files]:
            return False
        check_held(task.out, task.mark)
        task.out.publish(stage, repair.lost)
    return True


def _render(task: Task, views: Sequence[int], stage: Path, report: Report) -> Receipt:
    members = layout_members(task.renderer.layout)
    bad: list[Problem] = []
    counts: Counter[str] = Counter()
    collector = StatisticsCollector(task.renderer)
    writers: dict[int, ShardWriter] = {}
    with ExitStack() as cleanup:
        for view in views:
            writers[view] = STORES[task.format].writer(stage, task.shard_paths(view), members)
            cleanup.callback(writers[view].discard)
        count = 0
        for place, sample in _samples(task, report, bad, counts):
            count += 1
            rendered = task.renderer.render(sample, views)
            for view, (scene, values) in zip(views, rendered, strict=True):
                writers[view].add(f"{place:09d}", values)
                if view == 0:
                    collector.add(sample, scene)
                else:
                    collector.add_view(scene)
        notes = dict(sorted(counts.items())), collector.result()
        shards = tuple(
            Shard(view, count, writer.commit(), *(({}, None) if view else notes))
            for view, writer in writers.items()
            if count
        )
    return Receipt(task.digest, shards, tuple(bad))


def _samples(
    task: Task, report: Report, bad: list[Problem], counts: Counter[str]
) -> Iterator[tuple[int, Sample]]:
    place = task.first
    for record in task.records:
        try:
            samples = task.renderer.load(record, counts)
        except BadSample as error:
            bad.append(Problem(record.file, error.reason, error.detail))
            report(bad[-1])
        else:
            yield from enumerate(samples, place)
            report(None)
        place += record.samples


def _ignore(problem: Problem | None) -> None:
    """The records have been reported once."""
