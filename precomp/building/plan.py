"""Decide everything about a build before anything is written."""

import dataclasses
import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np

from precomp.building.destination import Destination
from precomp.building.estimate import STORAGES, sample_bytes
from precomp.building.overlap import overlap_warnings
from precomp.building.reading import Reading
from precomp.building.renderer import Renderer
from precomp.building.schedule import Schedule
from precomp.building.selection import Selection
from precomp.building.tally import Tally
from precomp.building.task import Task
from precomp.errors import UsageError
from precomp.sources.record import Source
from precomp.sources.splits import TRAIN
from precomp.store.formats import STORES
from precomp.store.layout import check_layout
from precomp.store.members import member_axes
from precomp.targets.choice import Choice
from precomp_schemas.manifest import FORMAT_VERSION, Format, Inputs, Job, Storage
from precomp_schemas.recipe import Recipe

RAW_UP_TO = 2 * 2**30
SHARD_BYTES = 256e6


@dataclass(frozen=True)
class Options:
    """The arguments of `build` that say what is written, where and how."""

    out: Destination
    views: int | None
    format: Format
    image: Storage | Literal["auto"]
    seed: int
    overwrite: bool
    schedule: Schedule


@dataclass(frozen=True)
class SplitPlan:
    chosen: Selection
    renderer: Renderer
    views: int
    sample_bytes: dict[Storage, float]

    def total_bytes(self, storage: Storage) -> float:
        return self.sample_bytes[storage] * self.chosen.samples * self.views

    @property
    def task_count(self) -> int:
        """Enough to keep shards small, and to keep many workers busy on a small dataset."""
        samples = self.chosen.samples
        by_size = math.ceil(self.sample_bytes[self.renderer.storage] * samples / SHARD_BYTES)
        return min(len(self.chosen.records), max(by_size, min(16, math.ceil(samples / 32))))


@dataclass(frozen=True)
class Plan:
    options: Options
    reading: Reading
    storage: Storage
    splits: dict[str, SplitPlan]
    warnings: tuple[str, ...]
    """About the targets, and so kept in the manifest."""

    @property
    def source(self) -> Source:
        return self.reading.source

    @property
    def choice(self) -> Choice:
        return self.reading.choice

    def total_bytes(self, storage: Storage) -> float:
        return sum(split.total_bytes(storage) for split in self.splits.values())

    def task_bytes(self, task: Task) -> float:
        samples = sum(record.samples for record in task.records)
        return self.splits[task.split].sample_bytes[self.storage] * samples * task.views

    def tallies(self) -> dict[str, Tally]:
        return {name: split.chosen.tally() for name, split in self.splits.items()}

    @cached_property
    def job(self) -> Job:
        options, wanted = self.options, self.reading.wanted
        inputs = {
            name: Inputs(
                split.chosen.split.sha256,
                _sha256([(record.file, record.file_size) for record in split.chosen.records]),
                split.views,
                split.task_count,
                member_axes(split.renderer.layout),
                _sha256(self.source.vocabulary),
            )
            for name, split in self.splits.items()
        }
        return Job(
            FORMAT_VERSION,
            options.format,
            wanted.source,
            self.choice.recipe,
            {target.field.name: target.fingerprint for target in wanted.targets},
            self.storage,
            options.seed,
            wanted.limit,
            wanted.val_fraction,
            inputs,
        )

    @cached_property
    def tasks(self) -> list[Task]:
        out, job = self.options.out, _sha256(self.job)
        tasks = []
        for split in self.splits.values():
            records, count = split.chosen.records, split.task_count
            firsts = np.cumsum([0, *(record.samples for record in records)])
            # Runs of about as many samples, each with at least one record.
            even = np.searchsorted(firsts, np.arange(count + 1) * firsts[-1] // count)
            spare = np.maximum.accumulate(even - np.arange(count + 1)).clip(0, len(records) - count)
            edges = (spare + np.arange(count + 1)).tolist()
            for n in range(count):
                first, run = int(firsts[edges[n]]), records[edges[n] : edges[n + 1]]
                tasks.append(
                    Task(out, job, self.options.format, split.renderer, split.views, n, first, run)
                )
        return tasks


def default_views(samples: int) -> int:
    """A small dataset gets the variety that it lacks, and a large one stays small on disk."""
    return min(max(round(200_000 / samples), 4), 32)


def make_plan(reading: Reading, options: Options) -> Plan:
    choice = reading.choice
    splits = {name: _plan_split(name, reading, options) for name in reading.splits}
    storage = options.image
    if storage == "auto":
        raw = sum(split.total_bytes("raw") for split in splits.values())
        storage = "raw" if raw <= RAW_UP_TO else "packed"
    for name, split in splits.items():
        renderer = dataclasses.replace(split.renderer, storage=storage)
        splits[name] = dataclasses.replace(split, renderer=renderer)
    warnings = choice.warnings + _warnings(choice.recipe)
    records = {name: each.records for name, each in reading.splits.items()}
    warnings += tuple(overlap_warnings(records, bool(reading.wanted.val_fraction)))
    return Plan(options, reading, storage, splits, warnings)


def _plan_split(name: str, reading: Reading, options: Options) -> SplitPlan:
    chosen, recipe = reading.splits[name], reading.choice.recipe
    varies = name == TRAIN and recipe.view.fit != "crop"
    views = (options.views or default_views(chosen.samples)) if varies else 1
    renderer = reading.renderer(name, STORAGES[0], options.seed)
    try:
        check_layout(renderer.layout)
    except ValueError as error:
        raise UsageError(f"The targets cannot be stored: {error}.") from error
    sizes = sample_bytes(renderer, chosen.records, views, STORES[options.format], chosen.tally())
    return SplitPlan(chosen, renderer, views, sizes)


def _warnings(recipe: Recipe) -> tuple[str, ...]:
    if not recipe.heatmaps or 2 * recipe.heatmaps.sigma >= recipe.stride:
        return ()
    sigma = recipe.heatmaps.sigma
    return (
        f"heatmaps.sigma is {sigma:g} px, only {sigma / recipe.stride:.3g} cells, so peaks will be "
        f"weak. It counts input pixels: for {sigma:g} cells, add "
        f"--set heatmaps.sigma={sigma * recipe.stride:g}.",
    )


def _sha256(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()
