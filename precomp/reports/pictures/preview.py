"""A preview is a contact sheet of the loader's samples, with the targets over the pixels."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

from precomp.errors import DataError, check_choice
from precomp.reports.pictures import callouts
from precomp.reports.pictures.panels import pictures
from precomp.reports.pictures.samples import Shown, every_view, some_samples
from precomp.reports.pictures.sheet import Card, panels, sheet
from precomp.store.disk.files import write_file
from precomp.store.remote import Root
from precomp.targets.target_set import TargetSet
from precomp_schemas.manifest import Manifest

_WIDTH, _GAPS = 1940, 80
_PANELS_ACROSS, _LARGEST = 6, 560
_MOSAICS_ACROSS = 4
_FIRST_SPLIT, _OTHER_SPLITS = 12, 4
_MOST_PIXELS = 8_000_000
"""The panels of one sheet or page shrink to share this many, so that memory has a limit."""


def choose_samples(
    root: Root, manifest: Manifest, split: str | None = None, sample: int | None = None
) -> list[list[Shown]]:
    """Return a list for each split, with `train` first, or else one `sample` in all its views."""
    names = sorted(manifest.splits, key=lambda name: name != "train")
    if split is not None:
        check_choice("split", split, names)
        names = [split]
    if sample is not None:
        return [every_view(root, names[0], sample)]
    return [
        some_samples(root, name, _OTHER_SPLITS if n else _FIRST_SPLIT)
        for n, name in enumerate(names)
    ]


def fitting_side(shown: Sequence[Shown], side: int) -> int:
    """Return the longer side for the panels of these samples, which is at most `side`."""
    first = shown[0]
    width, height = first.info["size"]
    count = len(shown) * len(panels(pictures(first.sample, first.info, 8)))
    return min(side, math.isqrt(_MOST_PIXELS * max(width, height) // (count * min(width, height))))


def close_ups(shown: Sequence[Shown], most: int) -> list[Card]:
    """Return close-ups of the clearest people, from different samples where there are several."""
    rated = [(callouts.clearest(s.sample, s.info)[0], s) for s in shown if s.info["joints"]]
    posed = [each for merit, each in sorted(rated, key=lambda pair: -pair[0]) if merit]
    numbers = [int(each.sample["index"]) for each in posed]
    order = sorted(range(len(posed)), key=lambda n: numbers[n] in numbers[:n])
    best = (posed[n] for n in order[:most])
    return [Card(s.caption, [callouts.named_joints(s.sample, s.info)]) for s in best]


def preview_png(manifest: Manifest, groups: list[list[Shown]], whole: bool = False) -> bytes:
    """Draw the sheet. Unless `whole`, the first split gets a few rows, and each other one."""
    first = groups[0][0]
    count = len(panels(pictures(first.sample, first.info, 8)))
    # A mosaic has four images' worth of small objects, so it gets a larger panel.
    most = _MOSAICS_ACROSS if first.info.get("crop", {}).get("mosaic") else _PANELS_ACROSS
    across = max(1, min(most // count, max(map(len, groups))))
    across -= across % 2 if whole and across > 1 else 0  # A view and its mirror stay together.
    cards = [close_ups(groups[0], _WIDTH // callouts.WIDTH)]
    for n, group in enumerate(groups):
        width, height = group[0].info["size"]
        wide = (_WIDTH - _GAPS) // min(across * count, _PANELS_ACROSS)
        side = min(wide * max(width, height) // width, _LARGEST)
        rows = 1 if n else 3 if cards[0] else 4
        kept = group if whole else group[: min(len(group) // across, rows) * across or None]
        side = fitting_side(kept, side)
        cards.append([Card(s.caption, panels(pictures(s.sample, s.info, side))) for s in kept])
    layout = next(iter(manifest.splits.values())).layout
    facts = TargetSet.of(manifest).describe(layout)
    png = io.BytesIO()
    heading = [f"Recipe {manifest.recipe.name}: {facts[0]}", *facts[1:]]
    sheet(heading, cards, _WIDTH).save(png, "PNG", compress_level=3)
    return png.getvalue()


def write_preview(root: Root, manifest: Manifest, file: Path) -> None:
    write_report(file, preview_png(manifest, choose_samples(root, manifest)))


def write_report(file: Path, data: bytes) -> None:
    try:
        write_file(file.parent, file.name, data)
    except OSError as error:
        raise DataError(f"Cannot write {file}: {error.strerror}. Choose another place.") from error
