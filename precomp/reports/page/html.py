"""One HTML page with the summary, warnings, charts and a gallery. It has no script, and its
policy lets the browser fetch nothing."""

import base64
import io
from collections.abc import Iterator, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from PIL import Image

from precomp.arrays import Bytes
from precomp.reports.page.charts import charts
from precomp.reports.page.markup import element
from precomp.reports.pictures.colours import Colour, Legend, ink_on
from precomp.reports.pictures.overlays import Tag
from precomp.reports.pictures.panels import LOSS_MASK, Picture, pictures
from precomp.reports.pictures.preview import close_ups, fitting_side
from precomp.reports.pictures.samples import Shown
from precomp.reports.summary import summary_lines
from precomp.store.remote import Root
from precomp.summary.warnings import all_warnings
from precomp_schemas.manifest import Manifest

_SIDE = 448
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_NAMES = "class names"

Cards = list[tuple[str, list[Picture]]]
"""Each sample's caption and pictures."""


def page_html(root: Root, manifest: Manifest, groups: list[list[Shown]]) -> bytes:
    cards = [
        (each.caption, pictures(each.sample, each.info, side))
        for group in groups
        for side in [fitting_side(group, _SIDE)]
        for each in group
    ]
    switches = _switches(cards)
    title = f"{root}, with the recipe {manifest.recipe.name}"
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("link", rel="icon", href="data:,"),
        element("title", title),
        element("style", _style(cards, list(switches))),
    )
    warnings = [element("li", warning) for warning in all_warnings(manifest)]
    body = element(
        "body",
        element("h1", title),
        element("h2", "Warnings"),
        element("ul", *warnings, kind="warnings") if warnings else element("p", "There are none."),
        element("h2", "Summary"),
        element("pre", "\n".join(summary_lines(root, manifest))),
    )
    if drawn := list(charts(manifest)):
        body.extend([element("h2", "Statistics"), element("div", *drawn, kind="charts")])
    if named := close_ups(groups[0], 2):
        figures = (_card(card.caption, card.panels, []) for card in named)
        body.extend([element("h2", "Joint names"), element("div", *figures, kind="close-ups")])
    body.append(
        element(
            "section",
            element("h2", "Samples, as the loader returns them"),
            _controls(switches),
            _legend(cards, list(switches)),
            element("div", *(_card(*card, list(switches)) for card in cards), kind="gallery"),
        )
    )
    page = tostring(element("html", head, body, lang="en"), "unicode", method="html")
    return f"<!doctype html>\n{page}\n".encode()


def _switches(cards: Cards) -> dict[str, bool]:
    """The layers from the lowest up, and whether each is on at first: a picture's first is."""
    every = [picture for _, some in cards for picture in some]
    firsts = {next(iter(picture.layers), "") for picture in every} | {LOSS_MASK}
    names = dict.fromkeys(name for picture in every for name in picture.layers)
    switches = {name: name in firsts for name in names}
    if any(layer.tags for picture in every for layer in picture.layers.values()):
        switches[_NAMES] = True
    return switches


def _style(cards: Cards, switches: list[str]) -> str:
    """Only numbers go into the rules."""
    layers = [item for _, some in cards for picture in some for item in picture.layers.items()]
    dimming = {name for name, layer in layers if layer.dims}
    rules = [files(__package__).joinpath("page.css").read_text(encoding="utf-8")]
    for n, name in enumerate(switches):
        rules.append(f"section:has(#switch{n}:not(:checked)) .layer{n} {{ display: none }}")
        if name in dimming:
            rules.append(f"section:has(#switch{n}:checked) .pixels {{ filter: brightness(.4) }}")
    return "\n".join(rules)


def _controls(switches: dict[str, bool]) -> Element:
    boxes = [
        element("input", type="checkbox", id=f"switch{n}", **({"checked": ""} if on else {}))
        for n, on in enumerate(switches.values())
    ]
    large = element("label", element("input", type="checkbox", id="large"), "large pictures")
    labels = (element("label", box, name) for box, name in zip(boxes, switches, strict=True))
    return element("div", *labels, large, kind="controls")


def _legend(cards: Cards, switches: list[str]) -> Element:
    legends: dict[str, Legend] = {name: {} for name in switches}
    for picture in (picture for _, some in cards for picture in some):
        for name, layer in picture.layers.items():
            legends[name] |= layer.legend
    entries = [
        element(
            "li",
            *([element("i", style=f"background:{_css(colour)}")] if colour else ()),
            text,
            kind=f"layer{n}",
        )
        for n, legend in enumerate(legends.values())
        for text, colour in sorted(legend, key=lambda entry: entry[1] is None)
    ]
    return element("ul", *entries, kind="legend")


def _card(caption: str, shown: Sequence[Picture], switches: list[str]) -> Element:
    stacks = [element("div", *_stack(picture, switches), kind="stack") for picture in shown]
    titled = [
        element("div", stack, *([element("small", picture.name or "labels")] * (len(shown) > 1)))
        for stack, picture in zip(stacks, shown, strict=True)
    ]
    row = element("div", *titled, kind="pictures")
    return element("figure", row, element("figcaption", caption), kind="wide" * (len(shown) > 1))


def _stack(picture: Picture, switches: list[str]) -> Iterator[Element]:
    def switch(name: str) -> str:
        return f" layer{switches.index(name)}" if name in switches else ""

    yield element("img", src=_data(picture.pixels), alt=picture.name, kind="pixels")
    # Maps go below lines.
    for name, layer in sorted(
        picture.layers.items(), key=lambda i: not (i[1].dims or i[0] == LOSS_MASK)
    ):
        tags = (_tag(tag, picture.pixels, switch(_NAMES)) for tag in layer.tags)
        image = element("img", src=_data(layer.pixels), alt=name)
        yield element("div", image, *tags, kind=f"layer{switch(name)}")


def _tag(tag: Tag, pixels: Bytes, switch: str) -> Element:
    across, down = tag.x / pixels.shape[1], tag.y / pixels.shape[0]
    place = f"right:{1 - across:.2%}" if tag.before else f"left:{across:.2%}"
    colours = f"background:{_css(tag.colour)};color:{_css(ink_on(tag.colour))}"
    return element("span", tag.text, kind=f"tag{switch}", style=f"{place};top:{down:.2%};{colours}")


def _css(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"


def _data(pixels: Bytes) -> str:
    """Photos as JPEG, and layers without loss."""
    kind, file = "png" if pixels.shape[2] == 4 else "jpeg", io.BytesIO()
    Image.fromarray(pixels).save(file, kind, quality=92, subsampling=0)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
