"""The one routine that turns a run of records into shards, wherever it runs."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from precomp.building.renderer import Renderer
from precomp.building.sample import Sample
from precomp.building.statistics import Gatherer
from precomp.sources.record import BadSample, Record
from precomp.store.files import sync_folder, write_file
from precomp.store.formats import STORES
from precomp.store.manifest import RECEIPTS, pretty_json
from precomp.store.members import layout_members, member_axes
from precomp.store.shard import ShardWriter
from precomp_schemas.manifest import Problem, Shard

Report = Callable[[Problem | None], None]
"""Called once a record, with the problem if it is bad. It may raise, to stop the task."""


class Receipt(Struct, frozen=True):
    """Written last, and so the proof that a task is done. It has no shards if all were bad."""

    job: str
    shards: tuple[Shard, ...]
    bad_samples: tuple[Problem, ...]


@dataclass(frozen=True)
class Task:
    root: Path
    job: str
    """A hash of the job, so that no other build takes this task's receipt for its own."""
    format: str
    renderer: Renderer
    views: int
    number: int
    first: int
    """The place of its first sample in the split."""
    records: list[Record]

    @property
    def split(self) -> str:
        return self.renderer.split

    @property
    def receipt_path(self) -> str:
        return f"{RECEIPTS}/{self.split}-{self.number:05d}.json"

    def shard_paths(self, view: int) -> tuple[str, ...]:
        members = member_axes(self.renderer.layout)
        return STORES[self.format].shard_paths(self.split, view, self.number, members)


def run_task(task: Task, report: Report) -> Receipt:
    members = layout_members(task.renderer.layout)
    bad: list[Problem] = []
    counts: Counter[str] = Counter()
    gatherer = Gatherer(task.renderer)
    writers: list[ShardWriter] = []
    with ExitStack() as cleanup:
        for view in range(task.views):
            writers.append(STORES[task.format].writer(task.root, task.shard_paths(view), members))
            cleanup.callback(writers[-1].discard)
        count = 0
        for place, sample in _samples(task, report, bad, counts):
            count += 1
            for view, writer in enumerate(writers):
                scene = task.renderer.scene(sample, view)
                writer.add(f"{place:09d}", task.renderer.encode(sample, scene))
                if view == 0:
                    gatherer.add(sample, scene)
        notes = dict(sorted(counts.items())), gatherer.result()
        shards = tuple(
            Shard(view, count, writer.commit(), *(({}, None) if view else notes))
            for view, writer in enumerate(writers)
            if count
        )
    sync_folder(task.root / task.split)
    receipt = Receipt(task.job, shards, tuple(bad))
    write_file(task.root, task.receipt_path, pretty_json(receipt))
    return receipt


def check_task(task: Task, report: Report) -> Receipt:
    """Decode the task's images, and write nothing."""
    bad: list[Problem] = []
    for _ in _samples(task, report, bad, Counter()):
        pass
    return Receipt(task.job, (), tuple(bad))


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
