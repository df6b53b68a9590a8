"""This module defines the job that every contender does, and reads its stored samples."""

import itertools
import json
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import simplejpeg
from numpy.typing import NDArray

Array = NDArray[Any]
Batch = tuple[Any, ...]
"""A batch has the samples' numbers, `(B, 3, H, W)` pixels, and float32 maps in parts."""

BATCH = 32
HEADER = 64
"""A record begins with its number and the bytes of its maps, as two int64."""


@dataclass(frozen=True)
class Entry:
    """An entry is a contender at one setting."""

    shards: Path
    """Its samples come from this dataset."""
    folder: Path
    """It reads the files in this folder."""
    maps: Literal["dense", "sparse"]
    parallel: int
    """It uses this many threads or processes."""


class Stored:
    """This reads a dataset of `openpose` as docs/format.md says, without the loader.

    Samples are numbered through all views.
    """

    def __init__(self, root: Path) -> None:
        manifest = json.loads((root / "manifest.json").read_bytes())
        split = manifest["splits"]["train"]
        layout = split["layout"]
        self.image: str = manifest["image"]
        self.recipe: dict[str, Any] = manifest["recipe"]
        self.limbs: list[list[int]] = manifest["skeleton"]["limbs"]
        self.per_view: int = split["samples"]
        self.side: int = layout["size"][0]
        self.canvas: int = layout["canvas"][0]
        self.stride: int = layout["crop_step"]

        fields = {field["name"]: field for field in layout["fields"]}
        self.partners: list[int] = fields["keypoints"]["flip"]
        self._first_channels: dict[str, int] = {}
        fill: list[float] = []
        channels: list[int] = []
        signs: list[int] = []
        for name in ("heatmaps", "pafs", "loss_mask"):
            self._first_channels[name] = len(fill)
            channels += [len(fill) + channel for channel in fields[name]["flip"]["channels"]]
            signs += fields[name]["flip"]["signs"]
            fill += fields[name]["fill"]
        self.fill = np.array(fill, np.float32)
        self.channels, self.signs = np.array(channels), np.array(signs, np.float32)
        """In a mirrored sample, channel `c` moves to `channels[c]`, times `signs[c]`."""

        self._root, self._members = root, layout["members"]
        shards = sorted(split["shards"], key=lambda shard: shard["view"])
        self._rows = [(shard["files"], row) for shard in shards for row in range(shard["samples"])]

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the shapes of one sample's pixels and maps in a batch."""
        cells = self.side // self.stride
        return (3, self.side, self.side), (len(self.fill), cells, cells)

    def member(self, number: int, name: str, dtype: str = "u1") -> Array:
        (tar, index), row = self._rows[number]
        table = np.load(self._root / index["path"])
        offset, size, _ = table[row, self._members.index(name)].tolist()
        return np.fromfile(self._root / tar["path"], np.uint8, size, offset=offset).view(dtype)

    def pixels(self, number: int) -> Array:
        """Return the whole canvas as `(3, H, W)`."""
        side = self.canvas
        if self.image == "raw":
            return self.member(number, "image.npy").reshape(3, side, side)
        if self.image == "jpeg":
            decoded: Array = simplejpeg.decode_jpeg(self.member(number, "image.jpg"))
            return decoded.transpose(2, 0, 1)
        base, step = (
            self.member(number, f"image.{name}.npy", dtype)
            .reshape(3, side // 4, -1)
            .astype(np.int16)
            for name, dtype in (("base", "u1"), ("step", "i1"))
        )
        pairs = self.member(number, "image.index.npy")
        levels = np.stack([pairs & 15, pairs >> 4], axis=1).reshape(side, side)
        pixels: Array = base.repeat(4, 1).repeat(4, 2) + levels * step.repeat(4, 1).repeat(4, 2)
        return pixels

    def cells(self, number: int) -> Array:
        """Return rows of channel, row, column and the bits of a float16, over all maps."""
        parts = []
        for name, first in self._first_channels.items():
            parts.append(self.member(number, f"{name}.npy", "u2").reshape(-1, 4))
            parts[-1][:, 0] += first
        return np.concatenate(parts)

    def maps(self, number: int) -> Array:
        side, cells = self.canvas // self.stride, self.cells(number)
        maps = np.empty((len(self.fill), side, side), np.float16)
        maps[:] = self.fill[:, None, None]
        maps[cells[:, 0], cells[:, 1], cells[:, 2]] = cells[:, 3].view(np.float16)
        return maps


class Records:
    """A record is a sample as one run of bytes, which is the cheapest form for any format."""

    def __init__(self, entry: Entry) -> None:
        self._stored, self._dense = Stored(entry.shards), entry.maps == "dense"

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, number: int) -> bytes:
        stored = self._stored
        maps = stored.maps(number) if self._dense else stored.cells(number)
        pixels = stored.member(number, "image.jpg" if stored.image == "jpeg" else "image.npy")
        header = struct.pack("<qq", number, maps.nbytes).ljust(HEADER, b"\0")
        return header + maps.tobytes() + pixels.tobytes() + bytes(-len(pixels) % 8)


def shuffled(samples: int, epoch: int) -> Array:
    return np.random.default_rng(epoch).permutation(samples)


def endless_batches(count: int, batch: int = 8) -> Iterator[list[int]]:
    """Yield the sample numbers of each batch, in epoch after shuffled epoch."""
    for epoch in itertools.count():
        order = shuffled(count, epoch).tolist()
        yield from (order[at : at + batch] for at in range(0, count, batch))
