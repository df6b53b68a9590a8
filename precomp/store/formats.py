"""The stores, by the name that a manifest gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from precomp.arrays import Array
from precomp.store.disk import tar, zarr
from precomp.store.disk.shard import MappedShard, ShardWriter
from precomp.store.index import Index
from precomp.store.members import Member
from precomp.store.remote import Root
from precomp_schemas.manifest import File, Job, Manifest, Shard


@dataclass(frozen=True)
class Store:
    shard_paths: Callable[[str, int, int, Mapping[str, int]], tuple[str, ...]]
    """The files of one split's, view's and task's shard, given `member_axes`."""
    writer: Callable[[Path, Sequence[str], Sequence[Member]], ShardWriter]
    open_index: Callable[[Root, Shard, Sequence[Member]], Index]
    sample_size: Callable[[Sequence[Array | bytes]], int]
    """The bytes that a sample with these values takes on disk."""
    group_paths: Callable[[Job], tuple[str, ...]] = lambda job: ()
    """The files that belong to no shard."""
    group_files: Callable[[Manifest], dict[str, bytes]] = lambda manifest: {}
    """Their contents, by path. They are written after the shards, and before the manifest."""
    read_files: Callable[[Shard], tuple[File, ...]] = lambda shard: shard.files
    """Those of a shard's files that `open_shard` needs."""

    def open_shard(self, root: Path, shard: Shard, members: Sequence[Member]) -> MappedShard:
        return MappedShard(root, *self.open_index(root, shard, members), members)


STORES = {
    "wds": Store(tar.shard_paths, tar.TarWriter, tar.open_index, tar.sample_size),
    "zarr": Store(
        zarr.shard_paths,
        zarr.ZarrWriter,
        zarr.open_index,
        zarr.sample_size,
        zarr.group_paths,
        zarr.group_files,
        zarr.read_files,
    ),
}
