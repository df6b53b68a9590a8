"""Time the loader on a dataset, beside the limit that memory sets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np

from precomp.arrays import Ints
from precomp.errors import check_choice, whole_number
from precomp.loading.loader import Loader
from precomp.loading.order.ranks import default_threads
from precomp.loading.shards.local import StoredSplit
from precomp.reports.bench.limit import decode_steps, limit_steps
from precomp.reports.bench.timing import Timing, median, settle, take_turn, timed
from precomp.targets.target_set import TargetSet
from precomp.text.formatting import counted, size_text, table
from precomp.tiles.tiling import tile_count
from precomp_schemas.manifest import Manifest

_READ_AT_MOST = 2e9
"""A dataset with more bytes than this is timed on a part, which stays in the page cache."""
_ROUNDS = 5


@dataclass(frozen=True)
class Speed:
    split: str
    storage: str
    batch_size: int
    samples: int
    bytes_read: float
    first_read: Timing
    loader: Timing
    limit: Timing
    decode: Timing | None
    threads: int
    views: int
    epoch_batches: int
    resizes: bool
    tiles: int
    """A sample is made of up to this many stored images."""


def measure(
    root: Path,
    manifest: Manifest,
    split: str,
    *,
    batch_size: int = 32,
    threads: int | None = None,
    seconds: float = 3.0,
) -> Speed:
    """Time the loader and the limit in turns on the same data, and return their medians."""
    check_choice("split", split, manifest.splits)
    stored = manifest.splits[split]
    sample_bytes = stored.size / stored.samples / stored.views
    part = None
    if stored.layout.once and stored.size > _READ_AT_MOST:  # Or mosaics would read all of it.
        count_read = max(1, int(_READ_AT_MOST / sample_bytes))
        part = np.linspace(0, stored.samples - 1, count_read).astype(np.int64)
    open_loader = partial(
        Loader, root, split, batch_size, threads=threads, world_size=1, samples=part
    )
    with open_loader() as loader:  # A large image has a row for each of its windows.
        sample_bytes *= len(np.unique(loader.samples)) / len(loader.samples)
    most = max(1, int(_READ_AT_MOST / sample_bytes / whole_number("batch_size", batch_size, 1)))

    def read(loader: Loader) -> Iterator[tuple[int, Ints]]:
        """Yield each batch's view and indices, once over the data that is timed."""
        if len(loader) * stored.views > most:
            loader.set_epoch(0)  # Another epoch would read another part.
        views = range(stored.views)
        return islice(((v, np.asarray(batch["index"])) for v in views for batch in loader), most)

    def first_read() -> Timing:
        with open_loader() as fresh:
            return timed((len(index) for _, index in read(fresh)), math.inf)

    with open_loader() as loader:
        picks = list(read(loader))  # Loads the kernels, and fills the page cache.
        epoch_batches = len(loader)
        shards = StoredSplit(root, manifest, split)
        steps = {"limit": limit_steps(shards, picks, written_bytes(loader))}
        for step in steps["limit"]:
            step()  # Its pages are mapped here.
        if "image.jpg" in stored.layout.members:
            steps["decode"] = decode_steps(shards, picks)
        streams = {"loader": (len(index) for _ in count() for _, index in read(loader))}
        streams |= {name: (step() for step in cycle(each)) for name, each in steps.items()}
        samples, names = sum(len(index) for _, index in picks), list(streams)
        timings: dict[str, list[Timing]] = {name: [] for name in names}
        firsts: list[Timing] = []
        for number in range(_ROUNDS):
            if sum(each.wall for each in firsts) * samples < seconds / 2:
                settle()
                firsts.append(first_read())
            first = number % len(names)
            for name in names[first:] + names[:first]:
                timings[name].append(take_turn(streams[name], seconds / _ROUNDS / len(names)))

    medians, crop = {name: median(each) for name, each in timings.items()}, manifest.recipe.crop
    return Speed(
        split,
        f"{manifest.image} pixels" if TargetSet.of(manifest).has_photo else "label maps",
        max(len(index) for _, index in picks),
        samples,
        samples * sample_bytes,
        median(firsts),
        medians["loader"],
        medians["limit"],
        medians.get("decode"),
        threads or default_threads("decode" in steps, 1),
        len({view for view, _ in picks}) if len(picks) < most else 1,
        epoch_batches,
        bool(stored.layout.once or stored.layout.zoom),
        tile_count(crop) if crop and split == "train" else 1,
    )


def written_bytes(loader: Loader) -> int:
    """Return the bytes that a sample takes up in a batch."""
    batch = next(iter(loader))
    arrays = (a for each in batch.values() for a in (each if isinstance(each, list) else [each]))
    return sum(int(array.nbytes) for array in arrays) // len(batch["index"])


def speed_lines(speed: Speed) -> list[str]:
    rows = [["", "samples/s", "CPU a sample", "over the limit"]]
    for name, timing in (
        ("loader", speed.loader),
        ("loader, first read", speed.first_read),
        ("bare JPEG decode", speed.decode),
        ("limit", speed.limit),
    ):
        if timing:
            ratio = timing.cpu / speed.limit.cpu
            rows.append(
                [name, f"{1 / timing.wall:,.0f}", f"{timing.cpu * 1e6:,.1f} us", f"{ratio:.2f}x"]
            )
    samples = counted(speed.samples // speed.views, "sample")
    samples += f" x {speed.views} views" * (speed.views > 1)
    lines = [
        f"{speed.split}, {speed.storage}, batches of {speed.batch_size}, "
        f"{counted(speed.threads, 'thread')}: {samples} in {size_text(speed.bytes_read)}",
        *table(rows),
        "  The limit is one thread that only reads the stored bytes and writes a batch's bytes.",
        "  A first read also maps the pages and checks checksums. All are from the page cache.",
    ]
    if speed.resizes:
        lines.append("  This loader also resizes every sample, which the limit does not.")
    if speed.decode and speed.tiles > 1:
        lines.append(f"  A mosaic decodes up to {speed.tiles} images, and the bare decode one.")
    if speed.bytes_read < 1e9 or speed.epoch_batches < 10:
        lines.append(
            "  On so little data, the CPU's caches and each epoch's start sway the figures."
        )
    return lines
