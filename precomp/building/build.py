"""`precomp.build`: check the arguments, plan, run the tasks, and write the manifest."""

import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import msgspec

from precomp.building import folder
from precomp.building.console import Console, plan_lines, summary_lines
from precomp.building.estimate import STORAGES
from precomp.building.executor import Routine, execute
from precomp.building.plan import Options, Plan, SplitPlan, make_plan
from precomp.building.reading import Wanted, read
from precomp.building.tally import count_reasons
from precomp.building.task import Receipt, Task, check_task, run_task
from precomp.errors import DataError, UsageError, check_choice, whole_number
from precomp.machine import usable_cores
from precomp.recipes import Changes
from precomp.sources import READERS
from precomp.sources.record import Request
from precomp.sources.splits import TRAIN
from precomp.store.files import write_file
from precomp.store.formats import STORES
from precomp.store.manifest import write_manifest
from precomp.targets.own import own_target
from precomp.targets.scene import Target
from precomp_schemas.manifest import MAX_VIEWS, Format, Manifest, Problem, Split, Storage

PathLike = str | os.PathLike[str]


def build(
    source: str,
    *,
    out: PathLike,
    src: PathLike | Iterable[PathLike] | None = None,
    images: PathLike | None = None,
    labels: PathLike | None = None,
    classes: PathLike | None = None,
    recipe: PathLike | None = None,
    set: Changes = (),
    targets: Iterable[Target] = (),
    split: str | Iterable[str] | None = None,
    val_fraction: float | None = None,
    views: int | None = None,
    format: Format = "wds",
    image: Storage | Literal["auto"] = "auto",
    workers: int | None = None,
    seed: int = 0,
    limit: int | None = None,
    on_error: Literal["skip", "fail"] = "skip",
    dry_run: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Path:
    """Render a dataset into shards in `out`, and return that folder.

    The arguments are those of `precomp build`. `set` takes a mapping such as
    `{"heatmaps.sigma": 6}`, or `KEY=VALUE` strings. `targets` are your own, as
    docs/own-targets.md describes. `quiet` prints nothing but warnings.
    Raises UsageError for a wrong argument or recipe, and DataError for bad data.
    """
    start = time.monotonic()
    check_choice("source", source, READERS)
    check_choice("format", format, STORES)
    check_choice("image storage", image, ("auto", *STORAGES))
    check_choice("on-error mode", on_error, ("skip", "fail"))
    workers = usable_cores() if workers is None else whole_number("workers", workers, 1)
    out = _folder("out", out, must_exist=False)
    views = None if views is None else whole_number("views", views, 1, MAX_VIEWS)
    limit = None if limit is None else whole_number("limit", limit, 1)
    seed, own = whole_number("seed", seed), tuple(map(own_target, targets))
    changes = set if isinstance(set, Mapping | str) else list(set)
    request = Request(
        splits=[split] if isinstance(split, str) else list(split or ()),
        images=None if images is None else _folder("images", images, must_exist=True),
        labels=None if labels is None else _folder("labels", labels, must_exist=True),
        classes=None if classes is None else os.fspath(classes),
    )
    named = [src] if isinstance(src, str | os.PathLike) else list(src or ())
    sources = [_local("src", path) for path in named]
    strict = on_error == "fail"
    wanted = Wanted(source, sources, request, recipe, changes, own, limit, val_fraction, strict)
    console = Console(quiet)
    try:
        console.remark("Planning. A first run also compiles the kernels, once.")
        plan = make_plan(read(wanted), Options(out, views, format, image, seed))
        found = folder.survey(plan, overwrite)
        console.say(plan_lines(plan, found))
        console.warn(_warnings(plan))
        if dry_run:
            try:
                folder.check_allowed(plan, found, overwrite)
            except DataError as error:
                console.warn([str(error)])
            console.say(["This was a dry run, and nothing was written."])
        elif found.finished:
            console.say(summary_lines(plan, found.finished, None))
        else:
            folder.check_allowed(plan, found, overwrite)
            manifest = _carry_out(plan, workers, overwrite, console)
            console.say(summary_lines(plan, manifest, time.monotonic() - start))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(
            f"{error.filename or out}: {error.strerror or error}. Put that right and run "
            "the same command, which goes on where this one stopped."
        ) from error
    return out


def _local(name: str, path: PathLike) -> Path:
    if "://" in os.fspath(path) or not os.fspath(path):
        raise UsageError(f"--{name} takes a local path, not {os.fspath(path)!r}.")
    return Path(path).expanduser()


def _folder(name: str, path: PathLike, must_exist: bool) -> Path:
    place = _local(name, path)
    if not os.path.isdir(place) and (must_exist or os.path.lexists(place)):
        raise DataError(f"{place} is not a folder. Name one with --{name}.")
    return place


def _warnings(plan: Plan) -> list[str]:
    warnings = [*plan.reading.warnings, *plan.warnings]
    others = [split for split in plan.source.splits if split.name not in (TRAIN, "val", "test")]
    if TRAIN not in plan.splits and others:
        warnings.append(
            f"Only a split named {TRAIN} gets augmented views, and there is none. To train on "
            f"{others[0].name}, build it alone with --src {others[0].file}."
        )
    if plan.choice.recipe.view.fit == "crop" and (plan.options.views or 1) > 1:
        warnings.append("This recipe draws nothing at random, so it stores one view.")
    return list(dict.fromkeys(warnings))


def _carry_out(plan: Plan, workers: int, overwrite: bool, console: Console) -> Manifest:
    with folder.locked(plan.options.out) as lock:
        found = folder.survey(plan, overwrite)  # Another build may have ended meanwhile.
        folder.check_allowed(plan, found, overwrite)
        if found.loses_shards:
            _run(check_task, "Checking", plan, {}, workers, lock, console)
        folder.prepare(plan, found)
        receipts = _run(run_task, "Building", plan, found.done, workers, lock, console)
        words = plan.source.vocabulary
        manifest = Manifest(
            **msgspec.structs.asdict(plan.job),
            skeleton=plan.choice.rig.skeleton if plan.choice.rig else None,
            source_joints=words.skeleton.joints if words.skeleton else (),
            classes=words.classes,
            cameras=words.cameras,
            input_classes=words.input_classes,
            warnings=plan.warnings,
            splits={
                name: _split(
                    split, [receipts[t.receipt_path] for t in plan.tasks if t.split == name]
                )
                for name, split in plan.splits.items()
            },
            files=(),
        )
        groups = STORES[manifest.format].group_files(manifest)
        files = tuple(write_file(plan.options.out, path, data) for path, data in groups.items())
        manifest = msgspec.structs.replace(manifest, files=files)
        write_manifest(plan.options.out, manifest)
    return manifest


def _run(
    routine: Routine,
    doing: str,
    plan: Plan,
    done: dict[str, Receipt],
    workers: int,
    lock: int,
    console: Console,
) -> dict[str, Receipt]:
    tallies = plan.tallies()
    for task in plan.tasks:
        if receipt := done.get(task.receipt_path):
            tallies[task.split].add(receipt.bad_samples)
    tasks = [task for task in plan.tasks if task.receipt_path not in done]
    total, left = (sum(len(task.records) for task in some) for some in (plan.tasks, tasks))
    with console.progress(doing, total - left, total) as step:

        def listen(task: Task, problem: Problem | None) -> None:
            if problem:
                tallies[task.split].add([problem])
            step()

        return done | execute(routine, tasks, workers, listen, lock)


def _split(plan: SplitPlan, receipts: list[Receipt]) -> Split:
    shards = sorted((s for receipt in receipts for s in receipt.shards), key=lambda s: s.view)
    bad = (*plan.chosen.images.bad, *(problem for r in receipts for problem in r.bad_samples))
    dropped = (*plan.chosen.split.bad_annotations, *plan.chosen.split.unknown_images)
    return Split(
        samples=sum(shard.samples for shard in shards if shard.view == 0),
        views=plan.views,
        layout=plan.renderer.layout,
        shards=tuple(shards),
        skipped=plan.chosen.skipped | count_reasons(bad),
        bad_samples=bad,
        dropped_annotations=count_reasons(dropped),
        bad_annotations=dropped,
    )
