"""The limit is what memory allows a loader: one read of the stored bytes, and one write of a batch.

Each function takes the `picks` that the loader read, a view and the indices for each batch, and
returns steps that make one batch each and return its length. Only the steps are timed.
"""

import math
import mmap
from collections.abc import Callable
from functools import partial
from itertools import chain

import numba
import numpy as np
import simplejpeg

from precomp.arrays import Bytes, Ints
from precomp.kernels import simd
from precomp.kernels.jit import kernel
from precomp.kernels.lanes import Lanes, vector_code
from precomp.kernels.simd import LINE
from precomp.loading.batches.buffers import Buffers
from precomp.loading.shards.addresses import Addresses
from precomp.loading.shards.local import StoredSplit
from precomp.store.members import ANNOTATIONS, SOURCE

Steps = list[Callable[[], int]]
Read = list[tuple[int, Ints]]

_CHUNK = 8 * LINE
_AHEAD = 4096


def limit_steps(split: StoredSplit, picks: Read, sample_bytes: int) -> Steps:
    """Read each sample's stored members, and stream `sample_bytes` for it into one reused batch.

    A mosaic counts as one stored image, which is about what its four tiles show together.
    """
    columns = [n for n, each in enumerate(split.members) if each.name not in (SOURCE, ANNOTATIONS)]
    whole_lines, rows = sample_bytes + -sample_bytes % LINE, max(len(index) for _, index in picks)
    out = Buffers(keep=0).take((whole_lines,), np.dtype(np.uint8), rows)

    def step(addresses: Ints, sizes: Ints, mapped: Addresses) -> int:
        read_and_write(addresses, sizes, out[: len(sizes)])
        return len(sizes)

    located = [split.locate(view, index) for view, index in picks]
    return [
        partial(step, at.addresses[columns].T.copy(), at.sizes[columns].T.copy(), at)
        for at in located
    ]


@vector_code
def _write_line(to: Lanes) -> None:
    to.stream(to.constant([1] * (LINE // 4), np.uint32))


@kernel
def read_and_write(addresses: Ints, sizes: Ints, out: Bytes) -> int:
    """Load a byte of every cache line of `(samples, members)`, and return the sum of those bytes.

    All of `out` is written in between, since memory is fastest with both going on at once.
    """
    total = 0
    for n in range(len(out)):
        to = start = simd.address(out) + n * out.shape[1]
        stored, done = 1, 0
        for size in sizes[n]:
            stored += size
        pace = out.shape[1] / stored
        for member in range(sizes.shape[1]):
            size = sizes[n, member]
            data = numba.carray(simd.pointer(addresses[n, member]), size, np.uint8)
            for chunk in range(0, size, _CHUNK):
                end = min(chunk + _CHUNK, size)
                for at in range(chunk, end, LINE):
                    simd.prefetch(addresses[n, member] + min(at + _AHEAD, size))
                    total += data[np.uint64(at)]
                due = start + int((done + end) * pace) - LINE
                while to <= due:
                    _write_line(to)
                    to += LINE
            done += size
        while to < start + out.shape[1]:
            _write_line(to)
            to += LINE
    simd.fence()
    return total


def decode_steps(split: StoredSplit, picks: Read) -> Steps:
    """Decode the `picks`' JPEG members into one reused buffer."""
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
