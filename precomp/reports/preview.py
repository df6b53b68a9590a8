"""A contact sheet of what the loader returns, with the targets over the pixels."""

import io
from collections.abc import Iterator
from itertools import zip_longest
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

_PANEL, _GAP, _CAPTION, _LINE = 304, 16, 24, 22
_PANELS_ACROSS = 6
_PAPER, _INK = (24, 24, 28), (230, 230, 230)

Sample = dict[str, Any]
Legend = dict[str, tuple[int, ...]]
"""Words, and their colours."""


def write_preview(root: Path, manifest: Manifest, file: Path) -> None:
    if file.suffix.lower() != ".png":
        raise UsageError(f"A preview is a PNG file. Name it {file.stem or 'preview'}.png.")
    legend: Legend = {}
    cards = [card for split in manifest.splits for card in _cards(root, split, legend)]
    width, height = max(c.width for c in cards) + _GAP, max(c.height for c in cards) + _GAP // 2
    columns = max(1, min(len(cards), (_PANELS_ACROSS * (_PANEL + _GAP)) // width))
    top = _legend(legend, max(columns * width, 640))
    size = top.width + _GAP, top.height + -(-len(cards) // columns) * height + _GAP
    sheet = Image.new("RGB", size, _PAPER)
    sheet.paste(top)
    for n, card in enumerate(cards):
        sheet.paste(card, (_GAP + n % columns * width, top.height + n // columns * height))
    png = io.BytesIO()
    sheet.save(png, "PNG", compress_level=3)
    try:
        write_file(file.parent, file.name, png.getvalue())
    except OSError as error:
        raise DataError(f"Cannot write {file}: {error.strerror}. Choose another place.") from error


def _cards(root: Path, split: str, legend: Legend) -> Iterator[Image.Image]:
    """Labelled samples come first, and of a training split as many flipped as not."""
    with Loader(root, split, 16, tensors="numpy", threads=1, world_size=1) as loader:
        samples: list[Sample] = []
        for epoch in range(1, 5 if split == "train" else 2):  # Epoch 0 has the plain view.
            loader.set_epoch(epoch)
            batch = next(iter(loader))
            samples += [
                {key: v[row] for key, v in batch.items()} for row in range(len(batch["index"]))
            ]
        distinct = {(int(s["index"]), bool(s["flipped"])): s for s in samples}
        ranked = sorted(distinct.values(), key=_is_empty)
        still, flipped = ([s for s in ranked if s["flipped"] == way] for way in (False, True))
        mixed = [s for pair in zip_longest(still, flipped) for s in pair if s]
        for sample in mixed[: 6 if split == "train" else 2]:
            caption = f"{split} {sample['index']}{', flipped' if sample['flipped'] else ''}: "
            caption += printable(loader.source(sample["index"])["file"])
            panels = dict(_panels(sample, loader.info))
            legend |= {f"Panels: {', '.join(panels)}.": _INK} | _keys(sample, loader.info)
            yield _card(list(panels.values()), caption.replace("\n", " "))


def _is_empty(sample: Sample) -> bool:
    if "boxes" in sample:
        return bool(sample["boxes"][0, 4] < 0)
    return "keypoints" in sample and not sample["keypoints"].any()


def _panels(sample: Sample, info: dict[str, Any]) -> Iterator[tuple[str, Bytes]]:
    if info["cameras"]:
        maps = zip((*info["cameras"], "labels"), (*sample["inputs"], sample["labels"]), strict=True)
        yield from ((name, overlays.class_colours()[ids]) for name, ids in maps)
        return
    picture = np.ascontiguousarray(sample["image"].transpose(1, 2, 0))
    if info["joints"]:
        colours = overlays.joint_colours(info["joints"], info["flip_pairs"])
        masked = picture
        if info["recipe"]["loss_mask"]:
            masked = overlays.with_loss_mask(picture, sample["loss_mask"])
        yield (
            "keypoints",
            overlays.with_skeletons(masked, sample["keypoints"], info["limbs"], colours),
        )
        if info["recipe"]["heatmaps"]:
            yield "heatmaps", overlays.with_heatmaps(picture, sample["heatmaps"], colours)
        if info["recipe"]["pafs"] and info["limbs"]:
            yield "pafs", overlays.with_pafs(picture, sample["pafs"])
    elif info["anchors"]:
        names = [each["name"] for each in info["classes"]]
        yield "boxes", overlays.with_boxes(picture, sample["boxes"], names)
        yield "grid", overlays.with_grid(picture, sample["grid"], info["anchors"])
    else:
        yield "image", picture
        yield "labels", overlays.with_labels(picture, sample["labels"])


def _keys(sample: Sample, info: dict[str, Any]) -> Legend:
    legend: Legend = {}
    if info["flip_pairs"]:
        legend |= {"left side": overlays.LEFT, "right side": overlays.RIGHT}
    if info["recipe"]["loss_mask"]:
        legend["masked from the loss"] = overlays.MASKED
    if info["recipe"]["pafs"] and info["limbs"]:
        tints = overlays.direction_colours(np.array([[1, 0, -1, 0]]), np.array([[0, 1, 0, -1]]))
        ways = zip(
            ("right", "down", "left", "up"), np.rint(tints[0]).astype(int).tolist(), strict=True
        )
        legend |= {"Limbs that point:": _INK} | {way: tuple(tint) for way, tint in ways}
    if info["recipe"]["labels"]:
        legend["Black is ignore."] = _INK
        colours = overlays.class_colours().tolist()
        for key, classes in (("labels", info["classes"]), ("inputs", info["input_classes"])):
            for n in np.intersect1d(sample.get(key, ()), range(len(classes))).astype(int).tolist():
                name = " ".join(printable(classes[n]["name"]).split())
                if legend.get(name, tuple(colours[n])) != tuple(colours[n]):
                    name += f" ({key})"
                legend[name] = tuple(colours[n])
    return legend


def _card(panels: list[Bytes], caption: str) -> Image.Image:
    scale = _PANEL / max(panels[0].shape[:2])
    height, width = (max(1, round(side * scale)) for side in panels[0].shape[:2])
    card = Image.new("RGB", (len(panels) * (width + 2), _CAPTION + height), _PAPER)
    ImageDraw.Draw(card).text((0, 4), caption, _INK, ImageFont.load_default(14))
    for n, panel in enumerate(panels):
        small = Image.fromarray(panel).resize((width, height), Image.Resampling.LANCZOS)
        card.paste(small, (n * (width + 2), _CAPTION))
    return card


def _legend(legend: Legend, width: int) -> Image.Image:
    font = ImageFont.load_default(16)
    places, x, y = [], _GAP, _GAP // 2
    for text in legend:
        length = round(font.getlength(text))
        if x + length > width and x > _GAP:
            x, y = _GAP, y + _LINE
        places.append((x, y))
        x += length + 18
    image = Image.new("RGB", (width, y + _LINE + _GAP // 2), _PAPER)
    for place, (text, colour) in zip(places, legend.items(), strict=True):
        ImageDraw.Draw(image).text(place, text, colour, font)
    return image
