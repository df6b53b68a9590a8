"""Decide everything about a build before anything is written."""

import dataclasses
import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec

from precomp.building.estimate import STORAGES, sample_bytes
from precomp.building.sample import Renderer
from precomp.building.tally import Tally, stop_at
from precomp.building.task import Task
from precomp.errors import DataError
from precomp.sources.locate import FoundImages, find_images
from precomp.sources.record import Record, Source, SourceSplit
from precomp.sources.splits import TRAIN
from precomp.store.formats import STORES
from precomp.targets.skeleton import Rig, make_rig
from precomp_schemas.manifest import FORMAT_VERSION, Inputs, Job, Storage
from precomp_schemas.recipe import Recipe

RAW_UP_TO = 2 * 2**30
SHARD_BYTES = 256e6


@dataclass(frozen=True)
class Options:
    """The arguments of `build` that shape the plan."""

    source: str
    out: Path
    images: Path | None
    recipe: Recipe
    views: int | None
    format: Literal["wds"]
    image: Storage | Literal["auto"]
    seed: int
    limit: int | None
    strict: bool


@dataclass(frozen=True)
class SplitPlan:
    source: SourceSplit
    images: FoundImages
    unlabelled: int
    """Images that are left out because nobody in them is labelled."""
    renderer: Renderer
    views: int
    sample_bytes: dict[Storage, float]

    def total_bytes(self, storage: Storage) -> float:
        return self.sample_bytes[storage] * len(self.images.records) * self.views

    @property
    def task_count(self) -> int:
        """Enough to keep shards small, and to keep many workers busy on a small dataset."""
        samples = len(self.images.records)
        by_size = math.ceil(self.sample_bytes[self.renderer.storage] * samples / SHARD_BYTES)
        return min(samples, max(by_size, min(16, math.ceil(samples / 32))))


@dataclass(frozen=True)
class Plan:
    options: Options
    source: Source
    rig: Rig
    storage: Storage
    splits: dict[str, SplitPlan]
    warnings: tuple[str, ...]
    """About the targets, and so kept in the manifest."""

    def total_bytes(self, storage: Storage) -> float:
        return sum(split.total_bytes(storage) for split in self.splits.values())

    def task_bytes(self, task: Task) -> float:
        return self.splits[task.split].sample_bytes[self.storage] * len(task.records) * task.views

    def tallies(self) -> dict[str, Tally]:
        strict = self.options.strict
        return {name: _tally(s.source, s.images, strict) for name, s in self.splits.items()}

    @cached_property
    def job(self) -> Job:
        options = self.options
        inputs = {
            name: Inputs(
                split.source.sha256,
                _sha256([(record.file, record.file_size) for record in split.images.records]),
                split.views,
                split.task_count,
            )
            for name, split in self.splits.items()
        }
        return Job(
            FORMAT_VERSION,
            options.format,
            options.source,
            options.recipe,
            self.storage,
            options.seed,
            options.limit,
            inputs,
        )

    @cached_property
    def tasks(self) -> list[Task]:
        root, job = self.options.out.absolute(), _sha256(self.job)
        tasks = []
        for split in self.splits.values():
            records, count = split.images.records, split.task_count
            for n in range(count):
                first, end = len(records) * n // count, len(records) * (n + 1) // count
                run = records[first:end]
                tasks.append(
                    Task(root, job, self.options.format, split.renderer, split.views, n, first, run)
                )
        return tasks


def default_views(samples: int) -> int:
    """A small dataset gets the variety that it lacks, and a large one stays small on disk."""
    return min(max(round(200_000 / samples), 4), 16)


def make_plan(source: Source, options: Options) -> Plan:
    rig = make_rig(source.skeleton, options.recipe)
    splits = {split.name: _plan_split(split, source.root, rig, options) for split in source.splits}
    storage = options.image
    if storage == "auto":
        raw = sum(split.total_bytes("raw") for split in splits.values())
        storage = "raw" if raw <= RAW_UP_TO else "packed"
    for name, split in splits.items():
        renderer = dataclasses.replace(split.renderer, storage=storage)
        splits[name] = dataclasses.replace(split, renderer=renderer)
    return Plan(options, source, rig, storage, splits, rig.warnings + _warnings(options.recipe))


def _plan_split(split: SourceSplit, root: Path, rig: Rig, options: Options) -> SplitPlan:
    if options.strict and split.bad_annotations:
        raise stop_at(split.bad_annotations[0], split.file)
    records, unlabelled = _select(split, options.limit)
    images = find_images(records, split, root, options.images)
    tally = _tally(split, images, options.strict)
    views = (options.views or default_views(len(images.records))) if split.name == TRAIN else 1
    most_people = max(1, *(len(record.people) for record in images.records))
    renderer = Renderer(split.name, options.recipe, rig, STORAGES[0], most_people, options.seed)
    sizes = sample_bytes(renderer, images.records, views, STORES[options.format], tally)
    return SplitPlan(split, images, unlabelled, renderer, views, sizes)


def _select(split: SourceSplit, limit: int | None) -> tuple[list[Record], int]:
    records: list[Record] = []
    unlabelled = 0
    for record in split.records:
        if len(records) == limit:
            break
        if len(record.people) or split.name != TRAIN:
            records.append(record)
        else:
            unlabelled += 1
    if records:
        return records, unlabelled
    what = "has no image with a labelled keypoint" if split.records else "lists no images"
    faults = split.bad_annotations + split.unknown_images
    cause = f" {len(faults):,} of its annotations are bad: {faults[0].detail}" if faults else ""
    raise DataError(
        f"{split.file} {what}.{cause} Export it again, or choose other splits with --split."
    )


def _tally(split: SourceSplit, images: FoundImages, strict: bool) -> Tally:
    tally = Tally(split.file, images.folder, len(images.records) + len(images.missing), strict)
    tally.add(images.missing)
    return tally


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
