"""The floor is the least that any loader must do. It is timed on a dataset's own files.

Each function takes the `picks` that the loader read, a view and the indices for each batch, and
returns steps that make one batch each and return its length. Only the steps are timed.
"""

import math
import mmap
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

import numba
import numpy as np
import simplejpeg

from precomp.arrays import Bytes, Ints
from precomp.kernels import simd
from precomp.kernels.jit import kernel
from precomp.loading.shards.local import StoredSplit
from precomp.store.disk.mapping import map_file
from precomp_schemas.manifest import Manifest

Steps = list[Callable[[], int]]


def copy_steps(
    root: Path, manifest: Manifest, name: str, picks: list[tuple[int, Ints]]
) -> dict[str, Steps]:
    """Copy a crop of raw pixels and label maps from a mapped file, and zero the other maps.

    All goes into one reused batch, by NumPy and by a kernel, and the faster is the floor. The
    bytes come from random places in the shards of the `picks`' views, whatever those hold.
    """
    split = manifest.splits[name]
    layout = split.layout
    (width, height), canvas = layout.size, layout.canvas
    dense = [field for field in layout.fields if field.planar or not field.stored_members(layout)]
    sizes = [(field.dtype, math.prod(field.shape(layout))) for field in dense]
    copied = sum(count for dtype, count in sizes if dtype == "uint8")
    zeroed = sum(count * np.dtype(dtype).itemsize for dtype, count in sizes if dtype != "uint8")
    planes = copied // (width * height)
    length = planes * math.prod(canvas)
    views = {view for view, _ in picks}
    files = [shard.files[0] for shard in split.shards if shard.view in views]
    maps = [map_file(root / file.path) for file in files if file.size >= length]
    maps = maps or [_scratch_file(length)]

    rows = max(len(index) for _, index in picks)
    images = np.empty((rows, planes, height, width), np.uint8)
    targets = np.empty((rows, zeroed), np.uint8)

    def by_numpy(crops: list[Bytes]) -> int:
        for n, crop in enumerate(crops):
            images[n] = crop
        targets[: len(crops)].fill(0)
        return len(crops)

    def by_kernel(crops: list[Bytes], addresses: Ints) -> int:
        _copy_rows(addresses, canvas, images[: len(crops)])
        targets[: len(crops)].fill(0)
        return len(crops)

    random = np.random.default_rng(0)
    top, left = (canvas[1] - height) // 2, (canvas[0] - width) // 2
    steps: dict[str, Steps] = {"numpy": [], "kernel": []}
    for _, index in picks:
        crops = []
        for data in (maps[n] for n in random.integers(len(maps), size=len(index))):
            start = int(random.integers(len(data) - length + 1)) // 64 * 64
            whole = data[start : start + length].reshape(planes, canvas[1], canvas[0])
            crops.append(whole[:, top : top + height, left : left + width])
        addresses = np.array([crop.ctypes.data for crop in crops], np.int64)
        steps["numpy"].append(partial(by_numpy, crops))
        steps["kernel"].append(partial(by_kernel, crops, addresses))
    return steps


@kernel
def _copy_rows(crops: Ints, canvas: tuple[int, int], out: Bytes) -> None:
    height, width = out.shape[2:]
    for n in range(len(out)):
        for channel in range(out.shape[1]):
            for y in range(height):
                start = crops[n] + (channel * canvas[1] + y) * canvas[0]
                row, to = numba.carray(simd.pointer(start), width, np.uint8), out[n, channel, y]
                for x in range(width):
                    to[x] = row[x]


def decode_steps(root: Path, manifest: Manifest, name: str, picks: list[tuple[int, Ints]]) -> Steps:
    """Decode the `picks`' JPEG members into one reused buffer."""
    split = StoredSplit(root, manifest, name)
    column = split.column("image.jpg")

    def decode(members: list[Bytes]) -> int:
        for member in members:
            simplejpeg.decode_jpeg(member, "RGB", buffer=buffer)
        return len(members)

    located = [split.locate(view, index, ()) for view, index in picks]
    batches = [[at.read(n, column) for n in range(len(at.places))] for at in located]
    for member in chain(*batches):
        member[:: mmap.PAGESIZE].max()  # Maps its pages.
    sides = (simplejpeg.decode_jpeg_header(member)[:2] for member in chain(*batches))
    buffer = np.empty(3 * max(map(math.prod, sides)), np.uint8)
    return [partial(decode, members) for members in batches]


def _scratch_file(size: int) -> Bytes:
    with tempfile.NamedTemporaryFile() as file:
        file.write(bytes(size))
        file.flush()
        return map_file(Path(file.name))
