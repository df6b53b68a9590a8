"""A task turns a run of records into shards, by the same routine wherever it runs."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from precomp.annotations.sample import PixelsNeeded
from precomp.building.output.destination import Destination
from precomp.building.output.lock import check_held
from precomp.building.output.receipts import Entry, Receipt, receipt_path
from precomp.building.rendering.renderer import Renderer, Values
from precomp.building.rendering.statistics import Measurer, Measures, sum_measures
from precomp.building.updates.reuse import Copier, Reuse, StoredSplit, Unreadable
from precomp.sources.record import BadSample, Record
from precomp.store.disk.files import NewFile, UncachedFile, write_file
from precomp.store.formats import STORES, ShardWriter
from precomp.store.members import layout_members, member_axes
from precomp.store.names import pending_path
from precomp_schemas.manifest import Problem, Shard

Report = Callable[[Problem | None], None]
"""This is called once a record, with the problem if it is bad. It may raise, to stop the task."""


@dataclass(frozen=True)
class Repair:
    """A repair names the files of a finished task that have since been lost or truncated."""

    receipt: Receipt
    lost: frozenset[str]


@dataclass(frozen=True)
class Task:
    out: Destination
    digest: str
    """This covers the whole split's sources and settings, and the task's share of them."""
    settings: tuple[str, str]
    """These are the split's `settings_digests`."""
    format: str
    renderer: Renderer
    views: int
    number: int
    records: list[Record]
    entries: list[Entry]
    reuse: list[Reuse | None]
    """Like `entries`, this has an item for each record."""
    stored: StoredSplit | None
    """What is reused comes from here."""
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
        path = receipt_path(self.split, self.number)
        return pending_path(path) if self.pending else path

    def shard_paths(self, view: int) -> tuple[str, ...]:
        members = member_axes(self.renderer.layout)
        paths = STORES[self.format].shard_paths(self.split, view, self.number, members)
        return tuple(map(pending_path, paths)) if self.pending else paths

    @property
    def paths(self) -> list[str]:
        return [path for view in range(self.views) for path in self.shard_paths(view)]

    def is_proved_by(self, receipt: Receipt) -> bool:
        """Say whether a receipt is for this task's samples, in the place where it writes."""
        if [file.path for file in receipt.files] not in ([], self.paths):
            return False
        if not receipt.entries:
            return receipt.job == self.digest
        alike = receipt.settings == self.settings[0] and len(receipt.entries) == len(self.entries)
        return alike and all(map(Entry.matches, receipt.entries, self.entries))

    def without_reuse(self) -> "Task":
        return replace(self, reuse=[None] * len(self.records))

    def can_read(self, problems: Iterable[Problem]) -> Record | None:
        """Return the first of these bad samples that can be read after all."""
        bad = {problem.file for problem in problems}
        for record in [record for record in self.records if record.file in bad] if bad else ():
            with suppress(BadSample):
                self.renderer.load(record, Counter())
                return record
        return None


def run_task(task: Task, report: Report) -> Receipt:
    reports = _Reports(report)
    if task.repair:
        task = task.without_reuse()
        if receipt := _repair(task, reports.restart()):
            return receipt
        check_held(task.out, task.mark)
        task.out.remove([task.receipt_path])
    with task.out.staging.stage(task.name) as stage:
        try:
            receipt = _render(task, range(task.views), stage, reports.restart())
        except Unreadable:
            receipt = _render(task.without_reuse(), range(task.views), stage, reports.restart())
        write_file(stage, task.receipt_path, receipt.encode())
        check_held(task.out, task.mark)
        if receipt.shards:
            task.out.publish(stage, [file.path for file in receipt.files])
        else:
            task.out.remove(task.out.sizes(task.paths))  # An earlier try may have read some.
        task.out.publish(stage, [task.receipt_path])
    return receipt


def check_task(task: Task, report: Report) -> Receipt:
    """Decode the task's images, and write nothing."""
    bad = []
    for record in task.records:
        try:
            task.renderer.load(record, Counter())
        except BadSample as error:
            bad.append(Problem(record.file, error.reason, error.detail))
            report(bad[-1])
        else:
            report(None)
    return Receipt(task.digest, (), tuple(bad))


class _Reports:
    """This passes on each record's report once, however often the task starts again."""

    def __init__(self, report: Report) -> None:
        self._report, self._passed, self._seen = report, 0, 0

    def restart(self) -> Report:
        self._seen = 0
        return self._pass_on

    def _pass_on(self, problem: Problem | None) -> None:
        self._seen += 1
        if self._seen > self._passed:
            self._passed += 1
            self._report(problem)


def _repair(task: Task, report: Report) -> Receipt | None:
    """Remake only the lost files, unless they come out different and so would not fit the rest."""
    assert task.repair
    receipt, lost = task.repair.receipt, task.repair.lost
    shards = [shard for shard in receipt.shards if any(file.path in lost for file in shard.files)]
    task = replace(task, pending=task.pending and lost <= set(task.paths))
    with task.out.staging.stage(task.name) as stage:
        again = _render(task, [shard.view for shard in shards], stage, report)
        if again.files != [file for shard in shards for file in shard.files]:
            return None
        check_held(task.out, task.mark)
        task.out.publish(stage, lost)
    return receipt


def _render(task: Task, views: Sequence[int], stage: Path, report: Report) -> Receipt:
    members = layout_members(task.renderer.layout)
    # A fresh build leaves its shards in the page cache, for the first epoch.
    file_type = UncachedFile if any(task.reuse) else NewFile
    bad, entries, measures = [], [], []
    writers: dict[int, ShardWriter] = {}
    with ExitStack() as cleanup:
        for view in views:
            writers[view] = STORES[task.format].writer(
                stage, task.shard_paths(view), members, file_type
            )
            cleanup.callback(writers[view].discard)
        copier = Copier(task.stored, writers)
        for record, entry, reuse in zip(task.records, task.entries, task.reuse, strict=True):
            problem = None
            if reuse and reuse.whole:
                measures.append(reuse.measures())
                copier.copy(reuse.match)
                entry = reuse.match.entry
            else:
                copier.flush()
                try:
                    own, samples = _samples(task.renderer, record, views, reuse, copier)
                except BadSample as error:
                    bad.append(problem := Problem(record.file, error.reason, error.detail))
                else:
                    for sample, view, values in samples:
                        writers[view].add(f"{entry.key + sample:09d}", values)
                    measures.append(own.result())
                    entry = msgspec.structs.replace(entry, measures=measures[-1].encode())
            entries.append(entry)
            report(problem)
        copier.flush()
        count = sum(entry.samples for entry in entries if entry.stored)
        shards = tuple(
            Shard(
                view,
                count,
                writer.commit(),
                *(() if view else sum_measures(task.renderer, measures)),
            )
            for view, writer in writers.items()
            if count
        )
    return Receipt(task.digest, shards, tuple(bad), *task.settings, tuple(entries))


_Samples = Iterable[tuple[int, int, Values]]
"""Each item has a sample's position in its record, a view, and the values of its members."""


def _samples(
    renderer: Renderer, record: Record, views: Sequence[int], reuse: Reuse | None, copier: Copier
) -> tuple[Measurer, _Samples]:
    """Render a record, on stored pixels if its views have not moved. Raises BadSample."""
    if reuse:
        with suppress(PixelsNeeded):
            measurer, samples = _rendered(renderer, record, views, reuse.measures())
            targets = list(samples)
            if measurer.has_earlier_matrices():
                count = len(renderer.layout.members) - len(targets[0][2])
                return measurer, (
                    (sample, view, [*copier.values(reuse.match, sample, view, count), *values])
                    for sample, view, values in targets
                )
    return _rendered(renderer, record, views, None)


def _rendered(
    renderer: Renderer, record: Record, views: Sequence[int], earlier: Measures | None
) -> tuple[Measurer, _Samples]:
    """With `earlier` measures, the photo is not read, and the values lack its members."""
    measurer = Measurer(renderer, earlier)
    samples = renderer.load(record, measurer.fixes, earlier.photo if earlier else None)

    def each_view() -> Iterator[tuple[int, int, Values]]:
        for n, sample in enumerate(samples):
            for view, (scene, values) in zip(views, renderer.render(sample, views), strict=True):
                measurer.add(sample, view, scene)
                yield n, view, values

    return measurer, each_view()
