"""A contact sheet of what the loader returns, with the targets over the pixels."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from precomp.arrays import Bytes
from precomp.errors import DataError, UsageError
from precomp.loading.loader import Loader
from precomp.reports import overlays
from precomp.store.files import write_file
from precomp.text import printable
from precomp_schemas.manifest import Manifest

_PANEL, _GAP, _CAPTION, _LEGEND = 304, 16, 24, 44
_PAPER, _INK = (24, 24, 28), (230, 230, 230)
_COLUMNS = 2


def write_preview(root: Path, manifest: Manifest, file: Path) -> None:
    if file.suffix.lower() != ".png":
        raise UsageError(f"A preview is a PNG file. Name it {file.stem or 'preview'}.png.")
    cards = [card for split in manifest.splits for card in _cards(root, split)]
    width, height = max(c.width for c in cards) + _GAP, max(c.height for c in cards) + _GAP // 2
    rows = -(-len(cards) // _COLUMNS)
    sheet = Image.new("RGB", (_COLUMNS * width + _GAP, _LEGEND + rows * height + _GAP), _PAPER)
    _draw_legend(sheet, manifest)
    for n, card in enumerate(cards):
        sheet.paste(card, (_GAP + n % _COLUMNS * width, _LEGEND + n // _COLUMNS * height))
    png = io.BytesIO()
    sheet.save(png, "PNG", compress_level=3)
    try:
        write_file(file.parent, file.name, png.getvalue())
    except OSError as error:
        raise DataError(f"Cannot write {file}: {error.strerror}. Choose another place.") from error


def _cards(root: Path, split: str) -> Iterator[Image.Image]:
    """From a batch of an augmented view, with the labelled samples first."""
    with Loader(root, split, 16, tensors="numpy", threads=1, world_size=1) as loader:
        loader.set_epoch(1)
        batch = next(iter(loader))
        unlabelled = ~batch["keypoints"].any(axis=(1, 2, 3))
        for row in np.argsort(unlabelled, kind="stable")[: 6 if split == "train" else 2]:
            sample = {key: value[row] for key, value in batch.items()}
            caption = f"{split} {sample['index']}{', flipped' if sample['flipped'] else ''}: "
            caption += printable(loader.source(sample["index"])["file"])
            yield _card(list(_panels(sample, loader.info)), caption.replace("\n", " "))


def _panels(sample: dict[str, Any], info: dict[str, Any]) -> Iterator[Bytes]:
    picture = np.ascontiguousarray(sample["image"].transpose(1, 2, 0))
    colours = overlays.joint_colours(info["joints"], info["flip_pairs"])
    masked = (
        overlays.with_loss_mask(picture, sample["loss_mask"]) if "loss_mask" in sample else picture
    )
    yield overlays.with_skeletons(masked, sample["keypoints"], info["limbs"], colours)
    if "heatmaps" in sample:
        yield overlays.with_heatmaps(picture, sample["heatmaps"], colours)
    if "pafs" in sample:
        yield overlays.with_pafs(picture, sample["pafs"])


def _card(panels: list[Bytes], caption: str) -> Image.Image:
    scale = _PANEL / max(panels[0].shape[:2])
    height, width = (max(1, round(side * scale)) for side in panels[0].shape[:2])
    card = Image.new("RGB", (len(panels) * (_PANEL + 2), _CAPTION + height), _PAPER)
    ImageDraw.Draw(card).text((0, 4), caption, _INK, ImageFont.load_default(14))
    for n, panel in enumerate(panels):
        small = Image.fromarray(panel).resize((width, height), Image.Resampling.LANCZOS)
        card.paste(small, (n * (width + 2), _CAPTION))
    return card


def _draw_legend(sheet: Image.Image, manifest: Manifest) -> None:
    names = {field.name for split in manifest.splits.values() for field in split.layout.fields}
    panels = ["keypoints", *(name for name in ("heatmaps", "pafs") if name in names)]
    entries = [(f"Panels: {', '.join(panels)}.", _INK)]
    if manifest.skeleton and manifest.skeleton.flip_pairs:
        entries += [("left side", overlays.LEFT), ("right side", overlays.RIGHT)]
    if "loss_mask" in names:
        entries.append(("masked from the loss", overlays.MASKED))
    if "pafs" in names:
        entries.append(("Limbs that point:", _INK))
        tints = overlays.direction_colours(np.array([[1, 0, -1, 0]]), np.array([[0, 1, 0, -1]]))
        for way, (r, g, b) in zip(("right", "down", "left", "up"), tints[0], strict=True):
            entries.append((way, (round(r), round(g), round(b))))
    draw, font, x = ImageDraw.Draw(sheet), ImageFont.load_default(16), float(_GAP)
    for text, colour in entries:
        draw.text((x, 12), text, colour, font)
        x += draw.textlength(text, font) + 18
