"""`precomp.build` checks its arguments, makes a plan, runs it, and reports the result."""

import gc
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Literal

from precomp.building.console import Console, part_lines, plan_lines, summary_lines
from precomp.building.estimate import STORAGES
from precomp.building.executors.local import Executor, execute
from precomp.building.executors.schedule import Schedule, make_schedule
from precomp.building.inputs.reading import read
from precomp.building.options import ReadOptions, WriteOptions
from precomp.building.output import lock
from precomp.building.output.bucket import Bucket
from precomp.building.output.destination import Destination
from precomp.building.output.existing import read_existing
from precomp.building.output.folder import Folder
from precomp.building.output.preflight import check_allowed
from precomp.building.output.status import BuildStatus, read_status
from precomp.building.output.switch import finish_stopped_switch
from precomp.building.plan import Plan, make_plan
from precomp.building.run import run_build
from precomp.errors import DataError, UsageError, check_choice, whole_number
from precomp.kernels.cores import usable_cores
from precomp.recipes import Changes
from precomp.sources import READERS
from precomp.sources.record import Request
from precomp.sources.splits.names import TRAIN
from precomp.store.formats import STORES
from precomp.store.manifest import read_manifest
from precomp.store.remote import is_url, parse_url
from precomp.summary.warnings import data_warnings
from precomp.targets.own import own_target
from precomp.targets.target import Target
from precomp_schemas.manifest import MAX_VIEWS, Format, Storage

PathLike = str | os.PathLike[str]


def build(
    source: str,
    *,
    out: PathLike,
    src: PathLike | Iterable[PathLike] | None = None,
    images: PathLike | None = None,
    labels: PathLike | None = None,
    classes: PathLike | None = None,
    cameras: PathLike | None = None,
    person_boxes: PathLike | None = None,
    recipe: PathLike | None = None,
    set: Changes = (),
    targets: Iterable[Target] = (),
    split: str | Iterable[str] | None = None,
    val_fraction: float | None = None,
    val_group: str | None = None,
    views: int | None = None,
    format: Format = "wds",
    image: Storage | Literal["auto"] = "auto",
    workers: int | None = None,
    executor: Literal["local", "ray"] | None = None,
    ray_address: str | None = None,
    part: str | tuple[int, int] | None = None,
    seed: int = 0,
    limit: int | None = None,
    on_error: Literal["skip", "fail"] = "skip",
    dry_run: bool = False,
    overwrite: bool = False,
    delete_first: bool = False,
    reuse: PathLike | None = None,
    quiet: bool = False,
) -> Path | str:
    """Render a dataset into shards in `out`, and return that folder, or its s3:// address.

    A dataset that is already there is brought up to date with its sources.
    The arguments are those of `precomp build`. `set` takes a mapping such as
    `{"heatmaps.sigma": 6}`, or `KEY=VALUE` strings. `targets` are your own, as
    docs/own-targets.md describes. `part` is `"I/N"` or `(I, N)`, with I from 1 to N.
    `quiet` prints nothing but warnings.
    Raises UsageError for a wrong argument or recipe, and DataError for bad data.
    """
    start = time.monotonic()
    check_choice("source", source, READERS)
    check_choice("format", format, STORES)
    check_choice("image storage", image, ("auto", *STORAGES))
    check_choice("on-error mode", on_error, ("skip", "fail"))
    if val_group is not None and not val_fraction:
        raise UsageError("--val-group says what --val-fraction keeps together. Add that too.")
    schedule = make_schedule(part, workers, executor, ray_address)
    destination = _destination("out", out)
    writing = WriteOptions(
        out=destination,
        format=format,
        image=image,
        views=None if views is None else whole_number("views", views, 1, MAX_VIEWS),
        seed=whole_number("seed", seed),
        overwrite=overwrite or delete_first,
        delete_first=delete_first,
        dry_run=dry_run,
        reuse=None if reuse is None else _destination("reuse", reuse),
    )
    sources = [src] if isinstance(src, str | os.PathLike) else src or ()
    own = tuple(map(own_target, targets))
    reading = ReadOptions(
        source=source,
        src=[_local("src", path) for path in sources],
        request=Request(
            splits=[split] if isinstance(split, str) else list(split or ()),
            images=None if images is None else _folder("images", images, must_exist=True),
            labels=None if labels is None else _folder("labels", labels, must_exist=True),
            classes=None if classes is None else os.fspath(classes),
            cameras=None if cameras is None else _folder("cameras", cameras, must_exist=True),
        ),
        recipe=recipe,
        changes=set if isinstance(set, Mapping | str) else list(set),
        targets=own,
        limit=None if limit is None else whole_number("limit", limit, 1),
        val_fraction=None if val_fraction is None else _fraction(val_fraction),
        val_group=val_group,
        person_boxes=None if person_boxes is None else _local("person-boxes", person_boxes),
        strict=on_error == "fail",
        needs_views="a target of your own" if own else "--views" if views else "",
    )
    console = Console(quiet)
    try:
        console.notify("Planning. A first run also compiles the kernels, once.")
        _build(_plan(reading, writing, schedule, console), console, start)
    except BrokenPipeError:
        raise
    except OSError as error:
        where = error.filename or (
            destination if isinstance(destination, Folder) else destination.staging.folder
        )
        raise DataError(
            f"{where}: {error.strerror or error}. Fix that and run the same command, which "
            "resumes where this one stopped."
        ) from error
    return destination.root if isinstance(destination.root, Path) else str(destination)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the collector, which would scan a plan's millions of objects again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_without_garbage_collection()
def _plan(
    reading: ReadOptions, writing: WriteOptions, schedule: Schedule, console: Console
) -> Plan:
    if writing.reuse:
        read_manifest(writing.reuse.root)  # This says what is wrong, if there is no dataset.
    switched = not writing.dry_run and finish_stopped_switch(writing.out, console.notify)
    existing = replace(read_existing(writing.out), just_switched=switched)
    followed = existing.followed_job(writing.overwrite)
    inputs = read(reading, followed.recipe if followed else None)
    return make_plan(inputs, writing, schedule, existing, console.progress)


def _build(plan: Plan, console: Console, start: float) -> None:
    status = read_status(plan)
    console.say(plan_lines(plan, status))
    console.warn(_warnings(plan, status))
    if plan.options.dry_run:
        try:
            check_allowed(plan, status)
        except DataError as error:
            console.warn([str(error)])
        console.say(["This was a dry run, and nothing was written."])
    elif status.finished:
        lock.clear_dead(plan.options.out)
        console.say(summary_lines(plan, status.finished, None))
        console.warn(each.text for each in data_warnings(status.finished))
    else:
        check_allowed(plan, status)
        with _executor(plan.schedule) as executor:
            result = run_build(plan, executor, console)
        if isinstance(result, BuildStatus):
            console.say(part_lines(plan, result))
        else:
            console.say(summary_lines(plan, result, time.monotonic() - start))
            console.warn(each.text for each in data_warnings(result))


def _executor(schedule: Schedule) -> AbstractContextManager[Executor]:
    if not schedule.on_ray:
        return nullcontext(partial(execute, schedule.workers or usable_cores()))
    from precomp.building.executors.cluster import on_ray  # Ray is optional.

    return on_ray(schedule.ray_address, schedule.workers)


def _destination(name: str, out: PathLike) -> Destination:
    if not is_url(os.fspath(out)):
        return Folder(_folder(name, out, must_exist=False))
    remote = parse_url(os.fspath(out))
    if remote.scheme != "s3":
        raise UsageError(f"--{name} takes a folder or an s3:// address, and {remote} is neither.")
    return Bucket(remote)


def _fraction(value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise UsageError(
            f"--val-fraction takes a share above 0 and below 1, as in 0.2, not {value!r}."
        )
    return float(value)


def _local(name: str, path: PathLike) -> Path:
    text = os.fspath(path)
    if "://" in text or not text:  # A URL is not quoted, since it may hold a password.
        raise UsageError(f"--{name} takes a local path, not {'a URL' if text else 'nothing'}.")
    return Path(path).expanduser()


def _folder(name: str, path: PathLike, must_exist: bool) -> Path:
    place = _local(name, path)
    if not os.path.isdir(place) and (must_exist or os.path.lexists(place)):
        raise DataError(f"{place} is not a folder. Name one with --{name}.")
    return place


def _warnings(plan: Plan, status: BuildStatus) -> list[str]:
    warnings = [*plan.inputs.warnings, *plan.warnings, *status.warnings]
    others = [split for split in plan.source.splits if split.name not in (TRAIN, "val", "test")]
    if TRAIN not in plan.job.inputs and others:
        warnings.append(
            f"Only a split named {TRAIN} gets augmented views, and there is none. To train on "
            f"{others[0].name}, build it alone with --src {others[0].file}."
        )
    if plan.targets.recipe.view.fit == "crop" and (plan.options.views or 1) > 1:
        warnings.append("This recipe draws nothing at random, so it stores one view.")
    if status.finished and plan.options.overwrite and not plan.schedule.part.whole:
        warnings.append(
            "With --part, --overwrite replaces only a build from other settings or sources. To "
            "build this one afresh, choose another --out, or leave out --part."
        )
    return list(dict.fromkeys(warnings))
