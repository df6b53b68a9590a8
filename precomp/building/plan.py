"""A plan decides everything about a build before anything is written."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from precomp.building.bad_samples import BadSampleCounter
from precomp.building.estimate import STORAGES, sample_bytes
from precomp.building.executors.schedule import Schedule
from precomp.building.fingerprint import digest, split_digest, vocabulary_digest
from precomp.building.inputs.contents import Progress, record_digests
from precomp.building.inputs.overlap import kept_records, overlap_warnings
from precomp.building.inputs.reading import BuildInputs
from precomp.building.inputs.selection import Selection
from precomp.building.options import WriteOptions
from precomp.building.output.existing import sound_manifest
from precomp.building.rendering.renderer import Renderer
from precomp.building.task import Task
from precomp.errors import UsageError
from precomp.sources.record import Record, Source
from precomp.sources.splits.names import TRAIN, train_first
from precomp.store.formats import STORES
from precomp.store.layout import check_layout
from precomp.store.members import member_axes
from precomp.targets.target_set import TargetSet
from precomp_schemas.manifest import FORMAT_VERSION, VIEWS_VERSION, Inputs, Job, Storage

RAW_UP_TO = 2 * 2**30
SHARD_BYTES = 256e6
MIXED_ABOVE = 64
"""A training split of more samples is stored mixed. Up to two shards are read together anyway."""


@dataclass(frozen=True)
class SplitPlan:
    selection: Selection
    renderer: Renderer
    views: int
    sample_bytes: dict[Storage, float]
    records: list[Record]
    """These are in the order in which they are stored."""
    digests: list[str]
    """Each covers a record's name, its samples and the contents of its files."""

    def total_bytes(self, storage: Storage) -> float:
        return self.sample_bytes[storage] * self.selection.samples * self.views

    @property
    def task_count(self) -> int:
        """Return enough tasks to keep shards small, and many workers busy on a small dataset."""
        samples = self.selection.samples
        by_size = math.ceil(self.sample_bytes[self.renderer.storage] * samples / SHARD_BYTES)
        return min(len(self.selection.records), max(by_size, min(16, math.ceil(samples / 32))))


@dataclass(frozen=True)
class Plan:
    inputs: BuildInputs
    options: WriteOptions
    schedule: Schedule
    storage: Storage
    splits: dict[str, SplitPlan]
    warnings: tuple[str, ...]
    """These are about the targets, and so the manifest keeps them."""
    kept: dict[str, Inputs]
    """These splits of the destination's dataset stay as they are, since --split names others."""

    @property
    def source(self) -> Source:
        return self.inputs.source

    @property
    def targets(self) -> TargetSet:
        return self.inputs.targets

    def total_bytes(self, storage: Storage) -> float:
        return sum(split.total_bytes(storage) for split in self.splits.values())

    def task_bytes(self, task: Task) -> float:
        samples = sum(record.samples for record in task.records)
        return self.splits[task.split].sample_bytes[self.storage] * samples * task.views

    def counters(self) -> dict[str, BadSampleCounter]:
        return {name: split.selection.tally() for name, split in self.splits.items()}

    @cached_property
    def job(self) -> Job:
        options, read = self.options, self.inputs.options
        inputs = {
            name: Inputs(
                split.selection.split.sha256,
                digest([(record.file, record.file_size) for record in split.selection.records]),
                split.views,
                split.task_count,
                member_axes(split.renderer.layout),
                vocabulary_digest(self.source.vocabulary),
                digest(split.digests),
            )
            for name, split in self.splits.items()
        }
        inputs |= self.kept
        return Job(
            FORMAT_VERSION if self.targets.recipe.crop else VIEWS_VERSION,
            options.format,
            read.source,
            self.targets.recipe,
            {target.field.name: target.fingerprint for target in read.targets},
            self.storage,
            options.seed,
            read.limit,
            read.val_fraction,
            {name: inputs[name] for name in sorted(inputs, key=train_first)},
            read.val_group,
        )

    @property
    def digest(self) -> str:
        return digest([task.digest for task in self.tasks])

    @cached_property
    def tasks(self) -> list[Task]:
        out, format = self.options.out, self.options.format
        tasks = []
        for name, split in self.splits.items():
            records, count, shared = split.records, split.task_count, split_digest(self.job, name)
            firsts = np.cumsum([0, *(record.samples for record in records)])
            # Runs of about as many samples, each with at least one record.
            even = np.searchsorted(firsts, np.arange(count + 1) * firsts[-1] // count)
            spare = np.maximum.accumulate(even - np.arange(count + 1)).clip(0, len(records) - count)
            edges = (spare + np.arange(count + 1)).tolist()
            for n in range(count):
                first, run = int(firsts[edges[n]]), slice(edges[n], edges[n + 1])
                own = digest([shared, first, split.digests[run]])
                tasks.append(
                    Task(out, own, format, split.renderer, split.views, n, first, records[run])
                )
        return tasks


def default_views(samples: int) -> int:
    """Return more views for a small dataset, which lacks variety and costs little disk."""
    return min(max(round(200_000 / samples), 4), 32)


def make_plan(
    inputs: BuildInputs, options: WriteOptions, schedule: Schedule, progress: Progress
) -> Plan:
    splits = {name: _plan_split(name, inputs, options, progress) for name in inputs.splits}
    old = sound_manifest(options.out) if inputs.options.request.splits else None
    kept = {name: each for name, each in old.inputs.items() if name not in splits} if old else {}
    storage = options.image
    if storage == "auto" and old and kept:
        storage = old.image
    elif storage == "auto":
        raw = sum(split.total_bytes("raw") for split in splits.values())
        storage = "raw" if raw <= RAW_UP_TO else "packed"
    for name, split in splits.items():
        renderer = dataclasses.replace(split.renderer, storage=storage)
        splits[name] = dataclasses.replace(split, renderer=renderer)
    warnings = inputs.targets.setup.warnings
    records = {name: each.records for name, each in inputs.splits.items()}
    records |= kept_records(inputs, old) if old else {}
    warnings += tuple(overlap_warnings(records, bool(inputs.options.val_fraction)))
    return Plan(inputs, options, schedule, storage, splits, warnings, kept)


def _plan_split(
    name: str, inputs: BuildInputs, options: WriteOptions, progress: Progress
) -> SplitPlan:
    selection, recipe = inputs.splits[name], inputs.targets.recipe
    varies = name == TRAIN and recipe.view.fit != "crop" and not recipe.crop
    views = (options.views or default_views(selection.samples)) if varies else 1
    renderer = inputs.renderer(name, STORAGES[0], options.seed)
    try:
        check_layout(renderer.layout)
    except ValueError as error:
        raise UsageError(f"The targets cannot be stored: {error}.") from error
    sizes = sample_bytes(
        renderer, selection.records, views, STORES[options.format], selection.tally()
    )
    records = selection.records
    contents = record_digests(records, selection.images.folder, progress)
    digests = [digest([r.file, r.samples, own]) for r, own in zip(records, contents, strict=True)]
    order = list(range(len(records)))
    if name == TRAIN and selection.samples > MIXED_ABOVE:
        order.sort(key=lambda n: _mixing_key(records[n]))
    records, digests = [records[n] for n in order], [digests[n] for n in order]
    return SplitPlan(selection, renderer, views, sizes, records, digests)


def _mixing_key(record: Record) -> str:
    """Order an image by its identity alone, so that adding or removing others does not move it.

    A remote loader mixes only a few shards at a time, and sources are often sorted by class.
    """
    return digest(record.file if record.image_id is None else str(record.image_id))
