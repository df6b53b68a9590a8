"""An update or an overwrite switches to its new shards, and one dataset is whole at every step.

The new shards are built in each split's `pending` folder. One write of the manifest then makes them
part of the dataset, where they lie. Only after that do the files that they replace go. The new ones
are linked or copied to the usual names, and a second manifest lists those.
"""

from msgspec.structs import replace

from precomp.building.output import lock
from precomp.building.output.destination import NOTES, Destination
from precomp.building.output.existing import (
    PENDING_JOB,
    SWITCHING,
    dataset_paths,
    job_of,
    listed_paths,
    noted_job,
    pending_files,
    pending_paths,
    read_owner,
    receipt_paths,
)
from precomp.building.output.receipts import read_receipts
from precomp.store.disk.files import write_file
from precomp.store.formats import STORES
from precomp.store.manifest import JOB, MANIFEST, pretty_json, write_manifest
from precomp.store.names import final_path, pending_path
from precomp_schemas.manifest import Job, Manifest, Shard


def publish_manifest(out: Destination, manifest: Manifest) -> Manifest:
    """Write the files that belong to no shard, and then the manifest, which lists them."""
    with out.staging.stage(NOTES) as stage:
        groups = STORES[manifest.format].group_files(manifest)
        files = tuple(write_file(stage, path, data) for path, data in groups.items())
        manifest = replace(manifest, files=files)
        write_manifest(stage, manifest)
        out.publish(stage, groups)
        out.publish(stage, [MANIFEST])
    return manifest


def switch(out: Destination, old: Job, manifest: Manifest, mark: str) -> Manifest:
    """Replace the dataset of the job `old`. `mark` is that of the lock that the caller holds.

    The first manifest lists only shards, since zarr's groups cannot change at the same moment.
    """
    out.write({JOB: pretty_json(old)})  # Only this note will say which files are the old ones.
    with out.staging.stage(NOTES) as stage:
        write_manifest(stage, manifest)
        out.publish(stage, [MANIFEST])
    return _finish(out, manifest, mark)


def is_switching(out: Destination, manifest: Manifest) -> bool:
    """Say whether a switch to this manifest has begun, and has not ended."""
    if pending_files(manifest) or out.sizes([SWITCHING]):
        return True
    lacks_groups = not manifest.files and bool(STORES[manifest.format].group_paths(manifest))
    return lacks_groups or noted_job(out, JOB) not in (None, job_of(manifest))


def finish_stopped_switch(out: Destination, notify: lock.Notify) -> bool:
    """Finish a switch that any build left, or wait for a running one. Say if there was one."""
    manifest = read_owner(out)[0]
    if not (manifest and is_switching(out, manifest)):
        return False
    with lock.turn(out, notify) as mark:
        finish_switch(out, mark)
    return True


def finish_switch(out: Destination, mark: str) -> None:
    """Finish a stopped switch, if there is one. The caller holds `lock.turn`."""
    manifest = read_owner(out)[0]
    if manifest and is_switching(out, manifest):
        _finish(out, manifest, mark)


def _finish(out: Destination, manifest: Manifest, mark: str) -> Manifest:
    """Give the pending shards their usual names. This can be stopped and repeated at any point."""
    groups = STORES[manifest.format].group_files(manifest)
    out.write({SWITCHING: b"", **groups})
    lock.check_held(out, mark)
    receipts = list(receipt_paths(manifest))
    if old := noted_job(out, JOB):
        needed = {*listed_paths(manifest), *groups, *receipts}
        out.remove([p for p in (*receipt_paths(old), *dataset_paths(old)) if p not in needed])
    out.write({JOB: pretty_json(job_of(manifest))})
    # A pending file that was deleted meanwhile is remade later, like any other lost file.
    out.copy({final_path(path): path for path in out.sizes(pending_files(manifest))})
    lock.check_held(out, mark)
    out.write(
        {
            final_path(path): replace(receipt, shards=_final_shards(receipt.shards)).encode()
            for path, receipt in read_receipts(out, map(pending_path, receipts)).items()
        }
    )
    splits = {
        name: replace(split, shards=_final_shards(split.shards))
        for name, split in manifest.splits.items()
    }
    manifest = publish_manifest(out, replace(manifest, splits=splits))
    discard_pending(out, manifest)
    out.remove([SWITCHING])
    return manifest


def discard_pending(out: Destination, job: Job) -> None:
    out.remove(pending_paths(job))
    out.remove([PENDING_JOB])


def _final_shards(shards: tuple[Shard, ...]) -> tuple[Shard, ...]:
    return tuple(
        replace(shard, files=tuple(replace(f, path=final_path(f.path)) for f in shard.files))
        for shard in shards
    )
