"""A plan decides everything about a build before anything is written."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec

from precomp.building.bad_samples import BadSampleCounter
from precomp.building.estimate import STORAGES, sample_bytes
from precomp.building.executors.schedule import Schedule
from precomp.building.fingerprint import (
    digest,
    images_digest,
    make_entries,
    record_digest,
    settings_digests,
    split_digest,
    vocabulary_digest,
)
from precomp.building.inputs.contents import Progress, file_digests
from precomp.building.inputs.overlap import kept_records, overlap_warnings
from precomp.building.inputs.reading import BuildInputs
from precomp.building.inputs.selection import Selection
from precomp.building.options import WriteOptions
from precomp.building.output.changes import changes, same_job, same_sources
from precomp.building.output.existing import Existing, read_existing
from precomp.building.rendering.renderer import Renderer
from precomp.building.task import Task
from precomp.building.updates.division import Division, fresh_division, updated_division
from precomp.building.updates.reuse import StoredSplit
from precomp.errors import UsageError
from precomp.sources.record import Record, Source
from precomp.sources.splits.names import TRAIN, train_first
from precomp.store.formats import STORES
from precomp.store.layout import check_layout
from precomp.store.members import layout_members, member_axes
from precomp.targets.target_set import TargetSet
from precomp_schemas.manifest import FORMAT_VERSION, VIEWS_VERSION, Inputs, Job, Manifest, Storage
from precomp_schemas.recipe import Recipe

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
    """These are in the order in which a fresh build stores them."""
    files: list[list[bytes]]
    """Each record has a digest of each of its files."""

    @property
    def mixed(self) -> bool:
        return _is_mixed(self.renderer.split, self.selection)

    @cached_property
    def digests(self) -> list[str]:
        return list(map(record_digest, self.records, self.files))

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
    existing: Existing
    job: Job
    splits: dict[str, SplitPlan]
    divisions: dict[str, Division]
    warnings: tuple[str, ...]
    """These are about the targets, and so the manifest keeps them."""
    kept: dict[str, Inputs]
    """These splits of the destination's dataset stay as they are, since --split names others."""
    rebuilds: bool
    """The destination's dataset is replaced by what a fresh build would write."""
    reused: Existing | None
    """Tasks take samples and pixels from this dataset."""

    @property
    def source(self) -> Source:
        return self.inputs.source

    @property
    def targets(self) -> TargetSet:
        return self.inputs.targets

    @property
    def storage(self) -> Storage:
        return self.job.image

    @property
    def keeps_shards(self) -> bool:
        """Say whether shards that the destination already has may stay."""
        return not self.rebuilds or self.reused is self.existing

    def total_bytes(self, storage: Storage) -> float:
        return sum(split.total_bytes(storage) for split in self.splits.values())

    def task_bytes(self, task: Task) -> float:
        samples = sum(record.samples for record in task.records)
        return self.splits[task.split].sample_bytes[self.storage] * samples * task.views

    def counters(self) -> dict[str, BadSampleCounter]:
        return {name: split.selection.tally() for name, split in self.splits.items()}

    @property
    def digest(self) -> str:
        return digest([self.job, [task.digest for task in self.tasks]])

    @cached_property
    def tasks(self) -> list[Task]:
        return [task for name in self.splits for task in self._split_tasks(name)]

    def _split_tasks(self, name: str) -> Iterator[Task]:
        split, division, shared = (
            self.splits[name],
            self.divisions[name],
            split_digest(self.job, name),
        )
        settings = settings_digests(self.job, name, split.renderer.layout, self.targets.setup)
        receipts, stored = {}, None
        if self.reused and (manifest := self.reused.manifest) and name in manifest.splits:
            receipts, root = self.reused.receipts[name], self.reused.out.root
            members = layout_members(manifest.splits[name].layout)
            stored = StoredSplit(
                root.absolute() if isinstance(root, Path) else root, manifest.format, members, {}
            )
        reuse = (
            division.reuse(receipts, settings, split.views)
            if stored
            else [None] * len(split.records)
        )
        for number, group in enumerate(division.groups):
            entries, taken = [division.entries[n] for n in group], [reuse[n] for n in group]
            shards = {r.match.task: receipts[r.match.task].shards for r in taken if r}
            yield Task(
                self.options.out,
                digest([shared, entries[0].key, [split.digests[n] for n in group]]),
                settings,
                self.job.format,
                split.renderer,
                split.views,
                number,
                [split.records[n] for n in group],
                entries,
                taken,
                stored and replace(stored, shards=shards),
            )


def default_views(samples: int) -> int:
    """Return more views for a small dataset, which lacks variety and costs little disk."""
    return min(max(round(200_000 / samples), 4), 32)


def make_plan(
    inputs: BuildInputs,
    options: WriteOptions,
    schedule: Schedule,
    existing: Existing,
    progress: Progress,
) -> Plan:
    old, manifest = existing.job, existing.manifest
    splits = {
        name: _plan_split(name, inputs, options, existing, progress) for name in inputs.splits
    }
    named = manifest if inputs.options.request.splits else None
    kept = (
        {name: each for name, each in named.inputs.items() if name not in splits} if named else {}
    )
    storage = options.image
    if storage == "auto" and old and (kept or existing.followed_job(options.overwrite)):
        storage = old.image
    elif storage == "auto":
        raw = sum(split.total_bytes("raw") for split in splits.values())
        storage = "raw" if raw <= RAW_UP_TO else "packed"
    for name, split in splits.items():
        splits[name] = replace(split, renderer=replace(split.renderer, storage=storage))
    warnings = inputs.targets.setup.warnings
    records = {name: each.records for name, each in inputs.splits.items()}
    records |= kept_records(inputs, named) if named else {}
    warnings += tuple(overlap_warnings(records, bool(inputs.options.val_fraction)))

    job = _job(inputs, options, storage, splits, kept)
    differs = bool(old and changes(old, manifest, job, inputs.targets.setup))
    # A part that is run again must not undo the others' work, nor a rerun that of a stopped switch.
    again = (schedule.part.whole and not existing.just_switched) or not (old and same_job(old, job))
    rebuilds = differs or (options.overwrite and again and bool(manifest))
    # --overwrite that no difference calls for asks for everything to be rendered again.
    reused = (
        existing if manifest and not (rebuilds and (options.delete_first or not differs)) else None
    )
    if options.reuse and (rebuilds or not manifest):
        reused = read_existing(options.reuse)
    divisions = {
        name: _divide(split, job.inputs[name], None if rebuilds else existing, reused)
        for name, split in splits.items()
    }
    for name, division in divisions.items():
        counts = {"tasks": len(division.groups), "updated": division.updated}
        job.inputs[name] = msgspec.structs.replace(job.inputs[name], **counts)
    return Plan(
        inputs,
        options,
        schedule,
        existing,
        job,
        splits,
        divisions,
        warnings,
        kept,
        rebuilds,
        reused,
    )


def _job(
    inputs: BuildInputs,
    options: WriteOptions,
    storage: Storage,
    splits: dict[str, SplitPlan],
    kept: dict[str, Inputs],
) -> Job:
    """Return the job of a fresh build."""
    read = inputs.options
    each = kept | {
        name: Inputs(
            split.selection.split.sha256,
            images_digest(split.selection.records),
            split.views,
            split.task_count,
            member_axes(split.renderer.layout),
            vocabulary_digest(inputs.source.vocabulary),
            digest(split.digests),
        )
        for name, split in splits.items()
    }
    return Job(
        FORMAT_VERSION
        if inputs.targets.recipe.crop or inputs.targets.recipe.view.fresh
        else VIEWS_VERSION,
        options.format,
        read.source,
        inputs.targets.recipe,
        {target.field.name: target.fingerprint for target in read.targets},
        storage,
        options.seed,
        read.limit,
        read.val_fraction,
        {name: each[name] for name in sorted(each, key=train_first)},
        read.val_group,
    )


def _divide(
    split: SplitPlan, new: Inputs, updated: Existing | None, reused: Existing | None
) -> Division:
    """Divide a split into tasks, around the shards of the dataset that is `updated`, if any."""
    name, entries = split.renderer.split, make_entries(split.records, split.files)
    if updated and updated.job and (old := updated.job.inputs.get(name)):
        receipts = updated.receipts.get(name, {})
        unchanged, listed = same_sources(old, new), len(receipts) == old.tasks
        if updated.manifest and unchanged and not listed:
            return replace(
                fresh_division(entries, old.tasks, {}), updated=old.updated, unlisted=True
            )
        if updated.manifest and receipts:
            return updated_division(entries, new.tasks, receipts, split.mixed)
        if unchanged and listed:  # Only the manifest is lost, and no task has anything to copy.
            division = updated_division(entries, new.tasks, receipts, split.mixed)
            return replace(division, comparison=None)
    return fresh_division(entries, new.tasks, reused.receipts.get(name, {}) if reused else {})


def _plan_split(
    name: str, inputs: BuildInputs, options: WriteOptions, existing: Existing, progress: Progress
) -> SplitPlan:
    selection, recipe = inputs.splits[name], inputs.targets.recipe
    views = 1
    if name == TRAIN and recipe.view.fit != "crop" and not recipe.crop:
        followed = existing.followed_job(options.overwrite)
        earlier = followed.inputs.get(name) if followed else None
        views = options.views or (earlier.views if earlier else default_views(selection.samples))
    renderer = inputs.renderer(name, STORAGES[0], options.seed)
    try:
        check_layout(renderer.layout)
    except ValueError as error:
        raise UsageError(f"The targets cannot be stored: {error}.") from error
    records = selection.records
    sizes = _stored_bytes(name, recipe, options, existing.manifest) or sample_bytes(
        renderer, records, views, STORES[options.format], selection.tally()
    )
    if _is_mixed(name, selection):
        records = sorted(records, key=_mixing_key)
    files = file_digests(records, selection.images.folder, progress)
    return SplitPlan(selection, renderer, views, sizes, records, files)


def _stored_bytes(
    name: str, recipe: Recipe, options: WriteOptions, manifest: Manifest | None
) -> dict[Storage, float]:
    """Return the mean bytes of a view for an update, which need not render any to find out."""
    if options.overwrite or not (manifest and (split := manifest.splits.get(name))):
        return {}
    alike = (manifest.recipe, manifest.format) == (recipe, options.format)
    if not (alike and options.image in ("auto", manifest.image)):
        return {}
    return {manifest.image: split.size / split.samples / split.views}


def _is_mixed(split: str, selection: Selection) -> bool:
    return split == TRAIN and selection.samples > MIXED_ABOVE


def _mixing_key(record: Record) -> str:
    """Order an image by its identity alone, so that adding or removing others does not move it.

    A remote loader mixes only a few shards at a time, and sources are often sorted by class.
    """
    return digest(record.file if record.image_id is None else str(record.image_id))
