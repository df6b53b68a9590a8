"""`precomp.Decoder` gives a webdataset pipeline, and decodes the samples of any other."""

import io
import re
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from precomp.arrays import Bytes
from precomp.errors import DataError, UsageError, whole_number
from precomp.loading.batches.maker import Batch
from precomp.loading.order.cropping import Changes, Sizes, crop_changes
from precomp.loading.order.ranks import check_sharing, find_rank
from precomp.loading.order.sampler import view_of
from precomp.loading.shards.addresses import Addresses
from precomp.loading.single import SampleMaker
from precomp.loading.split import Place, open_split
from precomp.store.disk.files import crc32c
from precomp.store.disk.shard import CHECKSUM, SIZE, damaged, first_misfit
from precomp.store.disk.tar import NPY_HEADER
from precomp.store.manifest import check_files
from precomp.store.members import layout_members
from precomp_schemas.manifest import Split

_TAR_NAME = re.compile(r"view\d+-\d+\.tar")
_PARTNERS, _PARTNER_BYTES = 256, 256e6
"""So many recent samples are kept for mosaics, unless they would take more bytes than this."""


@dataclass(frozen=True)
class _Members:
    """These are one sample's members, as they came out of a tar."""

    tar: str
    key: str
    names: tuple[str, ...]
    data: list[Bytes]
    number: int = -1

    def read(self, row: int, column: int) -> Bytes:
        return self.data[column]

    def damage(self, row: int, column: int, cause: str) -> DataError:
        return damaged(self.tar, f"is damaged: {self.key}.{self.names[column]} {cause}")


class Decoder:
    """This turns a webdataset sample, before any `.decode()`, into a row of a loader's batch.

    It draws the crop and flip from Python's `random`, and checks each sample's checksums. A
    mosaic's other images come from the samples that it has decoded last.
    """

    def __init__(
        self,
        path: Place,
        split: str = "train",
        *,
        augment: bool | None = None,
        size: Sizes | None = None,
        crop: Changes | None = None,
        colour: Changes | None = None,
        fields: Iterable[str] | None = None,
        tensors: Literal["torch", "numpy"] | None = None,
        layout: Literal["nchw", "nhwc"] = "nchw",
    ) -> None:
        self._opened = opened = open_split(path, split, fields, layout)
        if opened.manifest.format != "wds":
            raise UsageError(
                f"{opened.root} is {opened.manifest.format}, which webdataset does not read. "
                "Use a Loader or a Dataset, or build it with --format wds."
            )
        check_files(opened.root, [opened.split])  # webdataset may read a cut tar short in silence.
        order = opened.order(0, False, augment, crop_changes(size, crop), colour)
        self.info: dict[str, Any] = opened.info(order)
        """This describes the split, as `Loader.info` does."""
        self._make = SampleMaker(opened, order, tensors)
        self._recent: deque[_Members] = deque(maxlen=_partners(opened.split))
        self._members = layout_members(opened.split.layout)
        self._known: dict[str, tuple[str, dict[bytes, int]]] = {}

    def shards(self, epoch: int = 0) -> list[str]:
        """Return the tar files of the view that this epoch reads."""
        root, split = self._opened.root, self._opened.split
        view = view_of(whole_number("epoch", epoch, 0), split.views)
        return [str(root / shard.files[0].path) for shard in split.by_view[view]]

    def pipeline(
        self,
        epoch: int = 0,
        *,
        seed: int = 0,
        shuffle: bool | None = None,
        buffer: int = 1000,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> Any:
        """Return a webdataset pipeline of this rank's decoded samples in one epoch.

        Ranks and DataLoader workers share the epoch so that each sample comes once, and each rank
        gets as many rows. `shuffle` mixes the shards, and then `buffer` samples at a time.
        """
        from precomp.loading.pipeline import EpochReader, make_pipeline

        rank, ranks = find_rank(rank, world_size)
        check_sharing(ranks, detected=world_size is None)
        shuffle = self._opened.name == "train" if shuffle is None else bool(shuffle)
        order = replace(self._make.order, seed=whole_number("seed", seed), shuffle=shuffle)
        order = replace(order, rank=rank, world_size=ranks)
        epoch, buffer = whole_number("epoch", epoch, 0), whole_number("buffer", buffer, 1)
        return make_pipeline(
            EpochReader(self._opened, order, epoch, buffer, self._check, self._row)
        )

    def __call__(self, sample: Mapping[str, Any]) -> Batch:
        with self._opened.reporting_rebuilds():
            members, order = self._check(sample), self._make.order
            if order.length > order.samples and not order.augment:
                raise UsageError(
                    "Evaluation cuts these images into several windows, and a call returns one. "
                    "Use decoder.pipeline(), a Dataset or a Loader."
                )
            return self._row(members, members.number, True)

    def _check(self, sample: Mapping[str, Any]) -> _Members:
        names, key = self._opened.split.layout.members, str(sample.get("__key__"))
        tar, numbers = self._index(str(sample.get("__url__")))
        members = _Members(tar, key, names, [])
        for column, name in enumerate(names):
            if name not in sample:
                raise members.damage(0, column, "is missing")
            if not isinstance(sample[name], bytes):
                raise UsageError(f"Decoder takes {name} as bytes. Leave .decode() out before it.")
            header = NPY_HEADER if name.endswith(".npy") else 0
            members.data.append(np.frombuffer(sample[name], np.uint8)[header:])
        # Keys skip bad samples, so a sample's number is found by what it holds.
        entries = np.array([(len(data), crc32c(data)) for data in members.data], np.uint32)
        if (number := numbers.get(entries.tobytes())) is None:
            raise damaged(tar, f"is damaged: its sample {key} fails its checksums")
        return replace(members, number=number)

    def _row(self, members: _Members, key: int, valid: bool) -> Batch:
        held = {members.number: members}
        if self._make.order.tiles > 1:
            self._recent.append(members)
            held = {each.number: each for each in list(self._recent)} | held
        picks = self._make.pick(key, None, valid, (np.array(list(held)), 0, len(held)))
        read = [held[number] for number in picks.read.tolist()]
        places = [[(data.ctypes.data, len(data)) for data in each.data] for each in read]
        addresses, sizes = np.array(places, np.int64).T.copy()
        return self._make(Addresses(addresses, sizes, [(each, 0) for each in read]), picks)

    def _index(self, url: str) -> tuple[str, dict[bytes, int]]:
        """Return the tar's path, and its samples' numbers by their members' sizes and checksums."""
        name = ["", *_TAR_NAME.findall(url)][-1]
        if name not in self._known:
            self._known[name] = self._read_index(name)
        return self._known[name]

    def _read_index(self, name: str) -> tuple[str, dict[bytes, int]]:
        root, shards = self._opened.root, self._opened.split.shards
        found = [n for n, s in enumerate(shards) if s.files[0].path.endswith(f"/{name}")]
        if not found:
            raise UsageError(
                f"This sample's __url__ names no shard of {self._opened.name} in {root}. "
                "Make the pipeline from decoder.shards(), or from copies under the same names."
            )
        shard = shards[found[0]]
        tar, index = shard.files[:2]
        try:
            data = (root / index.path).read_bytes()
        except FileNotFoundError:
            raise damaged(str(root / index.path), "is missing") from None
        if crc32c(data) != index.crc32c:
            raise damaged(str(root / index.path), "fails its checksum")
        table = np.load(io.BytesIO(data))
        shape = shard.samples, len(self._members), 3
        if table.shape != shape or first_misfit(table, self._members, [tar.size]):
            raise damaged(str(root / index.path), "is not the index that the manifest describes")
        first = sum(each.samples for each in shards[: found[0]] if each.view == shard.view)
        rows = table[..., [SIZE, CHECKSUM]].astype(np.uint32)
        return str(root / tar.path), {row.tobytes(): n for n, row in enumerate(rows, first)}


def _partners(split: Split) -> int:
    return min(max(int(_PARTNER_BYTES * split.samples / split.size), 4), _PARTNERS)
