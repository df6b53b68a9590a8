"""These checks decide whether a build may go ahead, given what its destination holds."""

from precomp.building.output.changes import conflicts
from precomp.building.output.existing import dataset_paths, pending_paths, shard_paths
from precomp.building.output.folder import Folder
from precomp.building.output.status import BuildStatus, room
from precomp.building.plan import Plan
from precomp.errors import DataError
from precomp.store.manifest import MANIFEST
from precomp.store.names import pending_path
from precomp.text.formatting import shell_word, size_text


def check_allowed(plan: Plan, status: BuildStatus) -> None:
    """Raise DataError if the build would destroy what it was not told to, or would not fit."""
    if status.switching:  # Any build may finish that, and is checked afterwards.
        return
    _check_foreign_files(plan, status)
    _check_other_splits(plan, status)
    reasons = status.changes or ["it was being replaced"] * status.deletes_first
    compared = [each.comparison for each in plan.divisions.values() if each.comparison]
    if status.manifest and compared and not any(any(each.matches) for each in compared):
        reasons = reasons or ["none of its images is in these sources"]
    if reasons and status.old_bytes and not plan.options.overwrite:
        what = "; ".join(reasons)
        hint = f", with --reuse {shell_word(str(plan.options.out))} to take its pixels"
        reusable = any(any(task.reuse) for task in plan.tasks) and not plan.options.reuse
        raise DataError(
            f"{plan.options.out} holds another build: {what}. Add --overwrite to replace it, or "
            f"choose another --out{hint * reusable}."
        )
    _check_room(plan, status)


def _check_foreign_files(plan: Plan, status: BuildStatus) -> None:
    own = {MANIFEST, *dataset_paths(status.old)} if status.old else set()
    own.update(pending_paths(status.stopped) if status.stopped else ())
    pending = map(pending_path, shard_paths(plan.job, plan.kept)) if status.pending else ()
    for path in (MANIFEST, *dataset_paths(plan.job), *pending):
        if path in status.sizes and path not in own:
            raise DataError(
                f"{plan.options.out.root / path} is in the way, and nothing shows that this "
                "version of precomp wrote it. Move it, or choose another --out."
            )


def _check_other_splits(plan: Plan, status: BuildStatus) -> None:
    """Protect the splits that --split does not name."""
    out, old = plan.options.out, status.old
    if not plan.inputs.options.request.splits:
        return
    others = {n: each for n, each in old.inputs.items() if n not in plan.splits} if old else {}
    if plan.kept != (others if status.manifest else {}):
        raise DataError(f"Another build changed {out} meanwhile. Run the same command again.")
    if not old or not (plan.kept or status.sizes.keys() & shard_paths(old, plan.splits)):
        return
    names = ", ".join(others)
    if not status.manifest:
        raise DataError(
            f"{out} holds an unfinished build that also has {names}, which would be lost. Finish "
            "that build first, leave out --split, or choose another --out."
        )
    if differences := conflicts(old, plan.job, plan.kept):
        same_release = old.recipe.version == plan.job.recipe.version
        raise DataError(
            f"{out} also holds {names}, which would no longer match: {'; '.join(differences)}. "
            f"{'Use the earlier settings, rebuild' if same_release else 'Rebuild'} every split "
            "with --overwrite and no --split, or choose another --out."
        )


def _check_room(plan: Plan, status: BuildStatus) -> None:
    out = plan.options.out
    needed, free = room(plan, status)
    if needed <= free:
        return
    if not isinstance(out, Folder):
        raise DataError(
            f"Shards wait in {out.staging.folder} until they are uploaded. That needs about "
            f"{size_text(needed)}, and {size_text(free)} is free. Set TMPDIR to a larger disk, or "
            "use fewer --workers."
        )
    lack = f"The build needs about {size_text(needed)}, and the disk of {out} has {size_text(free)}"
    if not status.deletes_first and needed <= free + status.old_bytes:
        raise DataError(
            f"{lack} free, so there is no room for both the old dataset and the new one. Make "
            f"room, or add --delete-first to free the old one's {size_text(status.old_bytes)} "
            "before the new one is whole, and render everything again."
        )
    smaller = "" if plan.storage == "jpeg" else "a smaller --image, "
    raise DataError(f"{lack} free. Make room, or choose {smaller}fewer --views or another --out.")
