"""This module renders one self-contained HTML page with the summary, charts and a gallery."""

import base64
import io

import jinja2
from markupsafe import Markup
from PIL import Image

from precomp.arrays import Bytes
from precomp.reports.page.charts import charts
from precomp.reports.pictures.colours import Legend, ink_on
from precomp.reports.pictures.overlays import Layer
from precomp.reports.pictures.panels import LOSS_MASK, Picture, pictures
from precomp.reports.pictures.preview import close_ups, fitting_side
from precomp.reports.pictures.samples import Shown
from precomp.reports.summary import summary_lines
from precomp.store.remote import Root
from precomp.summary.warnings import all_warnings
from precomp.text.formatting import printable
from precomp_schemas.manifest import Manifest

_SIDE = 448
_CLASS_NAMES = "class names"


def page_html(root: Root, manifest: Manifest, groups: list[list[Shown]]) -> bytes:
    """Return the page as UTF-8. Each overlay gets a checkbox, and a picture's first one is on."""
    cards = [
        (each.caption, pictures(each.sample, each.info, side))
        for group in groups
        for side in [fitting_side(group, _SIDE)]
        for each in group
    ]
    stacks = [picture.layers for _, some in cards for picture in some]
    layers = [item for stack in stacks for item in stack.items()]
    legends: dict[str, Legend] = {}
    for name, layer in layers:
        legends.setdefault(name, {}).update(layer.legend)
    switches = [*legends, *[_CLASS_NAMES] * any(layer.tags for _, layer in layers)]
    firsts = {next((n for n, each in stack.items() if not each.joins), "") for stack in stacks}
    page = _template().render(
        title=f"{root}, with the recipe {manifest.recipe.name}",
        warnings=[each.text for each in all_warnings(manifest)],
        summary=summary_lines(root, manifest),
        charts=list(charts(manifest)),
        close_ups=close_ups(groups[0], 2),
        cards=cards,
        legends=legends,
        # The ids go into the style sheet, where escaping would not make a user's name safe.
        switches={name: f"layer{n}" for n, name in enumerate(switches)},
        shown=firsts | {name for name, layer in layers if layer.joins} | {LOSS_MASK, _CLASS_NAMES},
        dimming={name for name, layer in layers if layer.dims},
        class_names=_CLASS_NAMES,
    )
    return page.encode()


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "css": lambda colour: f"#{bytes(colour).hex()}",
        "percent": "{:.2%}".format,
        "ink_on": ink_on,
        "data_url": _data_url,
        "maps_first": _maps_first,
    }
    return environment.get_template("page.html")


def _maps_first(picture: Picture) -> list[tuple[str, Layer]]:
    """Return a picture's layers in drawing order, with maps below lines."""
    return sorted(
        picture.layers.items(), key=lambda i: not (i[1].dims or i[1].joins or i[0] == LOSS_MASK)
    )


def _data_url(pixels: Bytes) -> Markup:
    """Encode an RGB photo as JPEG, or an RGBA layer as PNG."""
    kind, file = "png" if pixels.shape[2] == 4 else "jpeg", io.BytesIO()
    Image.fromarray(pixels).save(file, kind, quality=92, subsampling=0)
    return Markup(f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}")
