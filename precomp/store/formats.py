"""`STORES` has the functions of each format, under the name that a manifest gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from precomp.arrays import Array
from precomp.fields import Member
from precomp.store.disk import tar, zarr
from precomp.store.disk.files import NewFile
from precomp.store.disk.reader import ShardReader
from precomp.store.disk.shard import MappedShard
from precomp.store.index import Index
from precomp.store.remote import Root
from precomp_schemas.manifest import File, Job, Manifest, Shard


class ShardWriter(Protocol):
    def add(self, key: str, values: Sequence[Array | bytes]) -> None:
        """Append one sample, given as a value for each member."""

    def copy(self, reader: ShardReader, rows: range) -> None:
        """Append samples of a shard that has the same format and members, keys included."""

    def commit(self) -> tuple[File, ...]:
        """Sync the files, and give them their final names."""

    def discard(self) -> None:
        """Remove whatever was not committed."""


@dataclass(frozen=True)
class Store:
    shard_paths: Callable[[str, int, int, Mapping[str, int]], tuple[str, ...]]
    """This returns a shard's files, given its split, view and task, and `member_axes`."""
    writer: Callable[[Path, Sequence[str], Sequence[Member], type[NewFile]], ShardWriter]
    open_index: Callable[[Root, Shard, Sequence[Member]], Index]
    sample_size: Callable[[Sequence[Array | bytes]], int]
    """This returns the bytes that a sample with these values takes on disk."""
    read_files: Callable[[Shard], tuple[File, ...]]
    """This returns those of a shard's files that `open_shard` needs."""
    read_sizes: Callable[[Root, Shard, Sequence[Member]], Array]
    """This returns the member `SIZES` of all samples as `(samples, 4)`, from one small file."""
    group_paths: Callable[[Job], tuple[str, ...]] = lambda job: ()
    """This returns the files that belong to no shard."""
    group_files: Callable[[Manifest], dict[str, bytes]] = lambda manifest: {}
    """This returns those files' contents by path. They are written just before the manifest."""

    def open_shard(self, root: Path, shard: Shard, members: Sequence[Member]) -> MappedShard:
        return MappedShard(root, *self.open_index(root, shard, members), members)


STORES = {
    "wds": Store(
        tar.shard_paths,
        tar.TarWriter,
        tar.open_index,
        tar.sample_size,
        tar.read_files,
        tar.read_sizes,
    ),
    "zarr": Store(
        zarr.shard_paths,
        zarr.ZarrWriter,
        zarr.open_index,
        zarr.sample_size,
        zarr.read_files,
        zarr.read_sizes,
        zarr.group_paths,
        zarr.group_files,
    ),
}
