"""A reader's `size`, `crop` and `colour` are checked here, and applied to the recipe's own."""

import numbers
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import msgspec
import numpy as np

from precomp.errors import UsageError, check_choice, whole_number
from precomp.recipes.checks import checked_crop
from precomp.store.layout import check_crop
from precomp.tiles.tiling import OVERLAP, Colour, Size, tile_count
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import MAX_CANVAS, CropSettings, Recipe, parse_size

Sizes = int | str | Size | list[Any]
"""One size is `(W, H)`, "WxH" or a square's side. A list of sizes is multi-scale training."""
Changes = Mapping[str, Any]

_FLIPS = "flip_horizontal", "flip_vertical"


@dataclass(frozen=True)
class Cropping:
    """This says how images that are stored once are cut into a batch."""

    sizes: tuple[Size, ...]
    crop: CropSettings
    short_side: int | None
    overlap: float
    """Only evaluation uses this and `short_side`."""
    changes: dict[str, Any]
    """These are the keys that the user gave, with `size` among them, as plain values."""

    @property
    def largest(self) -> Size:
        return max(self.sizes, key=lambda size: size[0] * size[1])

    def describe(self) -> dict[str, Any]:
        """Return every key that `crop=` takes, with its value."""
        framing = {"short_side": self.short_side, "overlap": self.overlap}
        return msgspec.structs.asdict(self.crop) | framing


def crop_changes(size: Sizes | None, crop: Changes | None) -> dict[str, Any]:
    """Return a reader's arguments `size` and `crop` as one table."""
    if not (crop is None or isinstance(crop, Mapping)):
        raise UsageError(f'crop must be a dict, as in crop={{"mosaic": 0}}, not {crop!r}.')
    return dict(crop or {}) | ({} if size is None else {"size": size})


def read_cropping(recipe: Recipe, layout: Layout, changes: Changes) -> Cropping | None:
    """Return the recipe's cropping after `changes`, or None for stored views."""
    if not (layout.once and recipe.crop):
        if changes:
            raise UsageError(
                f"This dataset stores views, so its {next(iter(changes))} is fixed. Build it again "
                "with the change, or with a recipe that has a [crop] table, which a loader can "
                "change."
            )
        return None
    for key in changes:
        check_choice("crop key", key, ("size", *_keys(CropSettings), "short_side", "overlap"))
    table = {
        key: plain_values(value) for key, value in changes.items() if key in _keys(CropSettings)
    }
    crop = checked_crop(recipe.crop, table)
    if crop.area and table.get("mosaic"):
        raise UsageError("A crop with an area is one window. For a mosaic, also set area=None.")
    if not layout.flip:
        if asked := [key for key in _FLIPS if table.get(key)]:
            raise UsageError(
                f"{asked[0]} cannot be used, since this dataset was built with flip = false. "
                "Build it again with --set flip=true."
            )
        crop = msgspec.structs.replace(crop, **dict.fromkeys(_FLIPS, 0.0))

    sizes = _read_sizes(changes["size"]) if "size" in changes else (layout.size,)
    for size in sizes:
        try:
            check_crop(layout, size, tile_count(crop))
        except ValueError as error:
            raise UsageError(f"This crop of {size[0]}x{size[1]} cannot be made: {error}.") from None
    if "short_side" not in changes:
        zoom = max(min(np.divide(size, layout.size)) for size in sizes)
        short_side = recipe.eval.short_side and max(round(recipe.eval.short_side * zoom), 1)
    elif (short_side := changes["short_side"]) is not None:
        short_side = whole_number("short_side", short_side, 1, MAX_CANVAS)
    overlap = _share("overlap", changes.get("overlap", OVERLAP), 0.9)
    values = Cropping(sizes, crop, short_side, overlap, {}).describe() | {"size": list(sizes)}
    return Cropping(sizes, crop, short_side, overlap, {key: values[key] for key in changes})


def read_colour(colour: Changes | None, layout: Layout) -> Colour | None:
    """Return the colour augmentation, or None if it changes nothing."""
    if not (colour is None or isinstance(colour, Mapping)):
        raise UsageError(f'colour must be a dict, as in colour={{"hue": 0.015}}, not {colour!r}.')
    for key in colour or ():
        check_choice("colour key", key, (field.name for field in fields(Colour)))
    values = {key: _share(f"colour's {key}", value) for key, value in (colour or {}).items()}
    if not any(values.values()):
        return None
    if "image" not in (field.name for field in layout.fields):
        raise UsageError("This dataset has no image, so colour would change nothing. Leave it out.")
    return Colour(**values)


def _keys(table: type[msgspec.Struct]) -> tuple[str, ...]:
    return table.__struct_fields__


def plain_values(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [plain_values(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _share(name: str, value: Any, most: float = 1.0) -> float:
    if isinstance(value, bool) or not (
        isinstance(value, numbers.Real) and 0 <= float(value) <= most
    ):
        raise UsageError(f"{name} must be a number from 0 to {most:g}, not {value!r}.")
    return float(value)


def _read_sizes(value: Any) -> tuple[Size, ...]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple | range):
        return (_read_size(value),)
    if len(value) == 2 and all(isinstance(side, numbers.Number) for side in value):
        if not isinstance(value, tuple) and value[0] != value[1]:
            a, b = value
            raise UsageError(
                f"size={value!r} may be one size or two. Write ({a}, {b}) for a width and a "
                f"height, or [({a}, {a}), ({b}, {b})] for two squares."
            )
        return (_read_size(value),)
    if not value:
        raise UsageError("The list of sizes is empty. Give one or more, as in [(640, 640)].")
    return tuple(map(_read_size, value))


def _read_size(value: Any) -> Size:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,9}x[0-9]{1,9}", value):
        value = parse_size(value)
    sides = plain_values(value)
    sides = [sides] * 2 if isinstance(sides, numbers.Number) else sides
    if not (isinstance(sides, list) and len(sides) == 2):
        raise UsageError(f"A size is a width and a height, as in (640, 480), not {value!r}.")
    width, height = (whole_number("A size's side", side, 1, MAX_CANVAS) for side in sides)
    return width, height
