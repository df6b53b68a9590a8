"""An overwrite switches from the old dataset to the new one, and one of them is always whole.

The new shards are built in each split's `pending` folder. One write of the manifest then makes them
the dataset, where they lie. Only after that do the old files go. The new ones are linked or copied
to the usual names, and a second manifest lists those, so the result equals a fresh build.
"""

from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from precomp.building.output.destination import NOTES, Destination
from precomp.building.output.existing import (
    PENDING_JOB,
    SWITCHING,
    job_of,
    noted_job,
    pending_paths,
    receipt_paths,
    shard_paths,
)
from precomp.building.task import Receipt
from precomp.store.consistency import pending_splits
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


def begin_switch(out: Destination, old: Job, manifest: Manifest) -> None:
    """Make the pending shards the dataset.

    This manifest lists no files but the shards', since the others cannot change at the same moment.
    """
    out.write({JOB: pretty_json(old)})  # Only this note will say which files are the old ones.
    with out.staging.stage(NOTES) as stage:
        write_manifest(stage, manifest)
        out.publish(stage, [MANIFEST])


def finish_switch(out: Destination, manifest: Manifest, check_lock: Callable[[], None]) -> Manifest:
    """Give the pending shards their usual names. This can be stopped and repeated at any point."""
    if built := pending_splits(manifest):
        kept = manifest.splits.keys() - built
        groups = STORES[manifest.format].group_files(manifest)
        out.write({SWITCHING: b"", **groups})
        check_lock()
        if old := noted_job(out, JOB):
            out.remove(list(receipt_paths(old, kept)))
            out.remove([path for path in STORES[old.format].group_paths(old) if path not in groups])
            out.remove(list(shard_paths(old, kept)))
        out.write({JOB: pretty_json(job_of(manifest))})
        # A pending file that was deleted meanwhile is remade later, like any other lost file.
        there = out.sizes([pending_path(path) for path in shard_paths(manifest, kept)])
        out.copy({final_path(path): path for path in there})
        check_lock()
        out.write(_final_receipts(out, [*map(pending_path, receipt_paths(manifest, kept))]))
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


def _final_receipts(out: Destination, paths: list[str]) -> dict[str, bytes]:
    receipts = {}
    for path, data in out.read(paths).items():
        with suppress(ValueError, RecursionError):  # A finished dataset needs no receipts.
            receipt = msgspec.json.decode(data, type=Receipt)
            receipt = replace(receipt, shards=_final_shards(receipt.shards))
            receipts[final_path(path)] = pretty_json(receipt)
    return receipts


def _final_shards(shards: tuple[Shard, ...]) -> tuple[Shard, ...]:
    return tuple(
        replace(shard, files=tuple(replace(f, path=final_path(f.path)) for f in shard.files))
        for shard in shards
    )
