"""Lay pictures out side by side in one image, with captions and a legend."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from anyascii import anyascii
from PIL import Image, ImageDraw, ImageFont

from precomp.reports.pictures.colours import FAINT, INK, PAPER, Colour, Legend, ink_on
from precomp.reports.pictures.overlays import TAG_HEIGHT, Layer
from precomp.reports.pictures.panels import LOSS_MASK, Picture
from precomp.text.formatting import printable

_GAP, _LINE, _SEAM = 16, 20, 3
_DIMMED = 0.35
_MOST_IN_LEGEND = 150


@dataclass(frozen=True)
class Card:
    """A card shows one sample. Each of its panels shows all the layers that it has."""

    caption: str
    panels: Sequence[Picture]


def panels(pictures: Iterable[Picture]) -> list[Picture]:
    """Give each layer a panel, unless it joins another.

    The loss mask goes under the first, and labels follow a photo.
    """
    found = []
    for picture in pictures:
        layers = dict(picture.layers)
        joined = {
            name: layers.pop(name) for name, each in picture.layers.items() if each.joins in layers
        }
        below = {}
        if LOSS_MASK in layers and len(layers) > 1:
            below[LOSS_MASK] = layers.pop(LOSS_MASK)
        if not layers or (picture.name == "image" and "labels" in layers):
            found.append(Picture(picture.name, picture.pixels))
        for name, layer in layers.items():
            below |= {key: each for key, each in joined.items() if each.joins == name}
            title = name if picture.name in ("image", "") else picture.name
            found.append(Picture(", ".join([title, *below]), picture.pixels, below | {name: layer}))
            below = {}
    return found


def sheet(heading: Sequence[str], groups: Sequence[Sequence[Card]], width: int) -> Image.Image:
    """Lay out the cards. Each group starts a row, and `width` is the most that cards may fill."""
    legend: Legend = {}
    for card in (card for group in groups for card in group):
        for panel in card.panels:
            legend |= panel.legend
    rows = [_flow([_card(card, width) for card in group], width, _GAP) for group in groups if group]
    width = max(480, *(row.width for row in rows))
    lines = [_words(line, INK if n == 0 else FAINT, 15, width) for n, line in enumerate(heading)]
    top = [*lines, *([_legend(legend, width)] if legend else ())]
    whole = _flow([*([_flow(top, 0, 4)] if top else ()), *rows], 0, _GAP)
    framed = Image.new("RGB", (whole.width + 2 * _GAP, whole.height + 2 * _GAP), PAPER)
    framed.paste(whole, (_GAP, _GAP))
    return framed


def flattened(picture: Picture) -> Image.Image:
    layers: list[Layer] = list(picture.layers.values())
    shade = _DIMMED if any(layer.dims for layer in layers) else 1
    image = Image.fromarray((picture.pixels * shade).astype("uint8"))
    for layer in layers:
        above = Image.fromarray(layer.pixels)
        image.paste(above, mask=above)
    draw = ImageDraw.Draw(image)
    for tag in (tag for layer in layers for tag in layer.tags):
        text, font = spelled(tag.text), ImageFont.load_default(TAG_HEIGHT - 3)
        length = font.getlength(text) + 4
        x, y = round(tag.x - length * tag.before), round(tag.y)
        draw.rectangle((x, y, x + length, y + TAG_HEIGHT - 1), tag.colour)
        draw.text((x + 2, y + TAG_HEIGHT - 4), text, ink_on(tag.colour), font, "ls")
    return image


def spelled(text: str) -> str:
    """Return `text` on one line in ASCII, which is all that Pillow's built-in font can draw."""
    return anyascii(printable(" ".join(text.split())))


def _card(card: Card, width: int) -> Image.Image:
    titled = [
        _flow([image, _words(panel.name, FAINT, 13, image.width)], 0, 0)
        for panel in card.panels
        for image in [flattened(panel)]
    ]
    row = _flow(titled, width, _SEAM)
    return _flow([_words(card.caption, INK, 14, row.width), row], 0, 0) if card.caption else row


def _legend(legend: Legend, width: int) -> Image.Image:
    entries = sorted(legend, key=lambda entry: entry[1] is None)
    if (more := len(entries) - _MOST_IN_LEGEND) > 0:
        entries[_MOST_IN_LEGEND:] = [(f"and {more} more", None)]
    parts = []
    for text, colour in entries:
        words = _words(text, INK if colour else FAINT, 14, width - _LINE)
        swatch = Image.new("RGB", (_LINE - 2, _LINE), PAPER)
        swatch.paste(colour or PAPER, (0, 3, 14, 17))
        parts.append(_flow([swatch, words], width, 0) if colour else words)
    return _flow(parts, width, _GAP, 2)


def _words(text: str, colour: Colour, size: int, width: int) -> Image.Image:
    """Draw one line. A long one loses its middle, since paths differ at their ends."""
    text, font = spelled(text), ImageFont.load_default(size)
    shown, kept = text, min(len(text), width)
    while kept and font.getlength(shown) > width:
        kept = kept * 9 // 10
        shown = f"{text[: kept // 2]}...{text[len(text) - kept // 2 :]}"
    image = Image.new("RGB", (int(font.getlength(shown)) + 1, _LINE), PAPER)
    ImageDraw.Draw(image).text((0, _LINE - 5), shown, colour, font, "ls")
    return image


def _flow(
    images: Sequence[Image.Image], width: int, gap: int, leading: int | None = None
) -> Image.Image:
    """Join images in rows of up to `width`. A width of 0 puts each below the last."""
    places, x, top, bottom = [], 0, 0, 0
    for image in images:
        if x and x + image.width > width:
            x, top = 0, bottom + (gap if leading is None else leading)
        places.append((x, top))
        x, bottom = x + image.width + gap, max(bottom, top + image.height)
    right = max(x + image.width for (x, _), image in zip(places, images, strict=True))
    whole = Image.new("RGB", (right, bottom), PAPER)
    for place, image in zip(places, images, strict=True):
        whole.paste(image, place)
    return whole
