"""Label images of ids, palette indices or colours, as class numbers."""

from collections import Counter
from functools import lru_cache

import numpy as np

from precomp.arrays import Array, Bytes
from precomp.jit import kernel
from precomp.photos import opened, orientation, turned
from precomp.sources.classes import ClassTable, Colour
from precomp.sources.label_meaning import GREYS, LabelImage, meaning
from precomp.sources.record import BadSample, LabelFile
from precomp_schemas.recipe import IGNORE

SNAPPED = "label pixels snapped to a near colour"
UNKNOWN = "label pixels of no class, now ignore"

_MOST_UNKNOWN = 0.05
# A code is one of these plus a class number. No other value is in any class.
_EXACT, _NEAR = 256, 512
_CLEAR = 1 << 24
"""The key of a pixel that is not opaque."""


def open_label(file: str, path: str) -> LabelImage:
    with opened(file, path) as (image, _):
        if image.mode == "F":
            raise ValueError("its pixels are floats")
        turn = 1 if image.format == "TIFF" else orientation(image)  # Pillow turns those itself.
        palette = None
        if image.mode in ("P", "PA"):
            given = np.array(image.getpalette() or (), np.uint8).reshape(-1, 3)[:256]
            palette = GREYS.copy()
            palette[: len(given), :3] = given
        if image.mode in ("1", "L", "P", "LA", "PA") or image.mode.startswith("I"):
            values = np.asarray(image.convert("L") if image.mode == "1" else image)
            values = values[..., 0] if values.ndim == 3 else values
        else:
            values = np.asarray(image.convert("RGBA"))
        return LabelImage(turned(values, turn), palette, image.format in ("JPEG", "MPO"))


def read_label(label: LabelFile, tolerance: int, counts: Counter[str]) -> Bytes:
    """`(H, W)` class numbers. What was snapped or unknown is added to `counts`."""
    image, table = open_label(label.file, label.path), label.table
    values = meaning(image, table)
    if values is None:
        detail = f"{label.file} is in colour. Give --classes a table with lines of name,r,g,b."
        raise BadSample("unknown label colours", detail)
    if image.lossy and values.ndim == 2 and not table.is_threshold:
        detail = f"{label.file} is a JPEG, which blurs class ids. Save it as PNG."
        raise BadSample("lossy label", detail)
    classes, snapped, unknown = classify(values, table, tolerance)
    if unknown > _MOST_UNKNOWN * classes.size:
        raise _unknown(label, values, table, tolerance, unknown / classes.size)
    counts.update(+Counter({SNAPPED: snapped, UNKNOWN: unknown}))
    return classes


def classify(values: Array, table: ClassTable, tolerance: int) -> tuple[Bytes, int, int]:
    """The class numbers, and how many pixels were snapped and how many unknown."""
    codes = _colour_codes(table, tolerance) if values.ndim == 3 else _id_codes(table)
    classes = np.empty(values.shape[:2], np.uint8)
    keys = _keys(values).reshape(-1)
    return classes, *_look_up(keys, values.ndim == 3, codes, classes.reshape(-1))


def _keys(values: Array) -> Array:
    if values.ndim == 3:
        return np.require(values, requirements=["C", "W"]).view("<u4")[..., 0]
    return np.minimum(values.astype(np.uint32), 2**16)


@kernel
def _look_up(keys: Array, colours: bool, codes: Array, classes: Bytes) -> tuple[int, int]:
    """Fill `classes`, and count the pixels that were snapped and those that are unknown."""
    unknown = near = 0
    for at in range(len(keys)):
        key = np.uint64(keys[at])
        if colours:
            key = np.uint64(key & 0xFFFFFF if key >> 24 == 255 else _CLEAR)
        code = codes[key]
        classes[at] = code & 255 if code >= _EXACT else IGNORE
        unknown += code < _EXACT
        near += code >= _NEAR
    return near, unknown


@lru_cache(maxsize=4)
def _id_codes(table: ClassTable) -> Array:
    codes = np.zeros(2**16 + 1, np.uint16)
    for value, number in ((IGNORE, None), *table.ids):
        if value < 2**16:
            codes[value] = _EXACT + table.label(number)
    return codes


@lru_cache(maxsize=4)
def _colour_codes(table: ClassTable, tolerance: int) -> Array:
    """A code for each colour. The system backs only the few pages that are written."""
    codes = np.zeros(_CLEAR + 1, np.uint16)
    cube = codes[:_CLEAR].reshape(256, 256, 256)  # Blue, green, red.
    numbers = [(colour[::-1], table.label(n)) for colour, n in table.colours]
    for colour, number in numbers:
        near = cube[tuple(slice(max(part - tolerance, 0), part + tolerance + 1) for part in colour)]
        near[:] = np.where((near == 0) | (near == _NEAR + number), _NEAR + number, 1)
    for colour, number in numbers:
        cube[colour] = _EXACT + number
    return codes


def _unknown(
    label: LabelFile, values: Array, table: ClassTable, tolerance: int, share: float
) -> BadSample:
    keys, pixels = np.unique(_keys(values), return_counts=True)
    strays = []
    for key in keys[np.argsort(-pixels, kind="stable")].tolist():
        colour = key & 255, key >> 8 & 255, key >> 16 & 255
        if values.ndim == 2 and not _id_codes(table)[key]:
            strays.append(str(key))
        elif values.ndim == 3 and key >> 24 != 255:
            strays.append("transparent")
        elif values.ndim == 3 and _colour_codes(table, tolerance)[key & 0xFFFFFF] < _EXACT:
            strays.append(f"{colour}, nearest to {_nearest(colour, table)}")
        if len(strays) == 3:
            break
    kind = "ids" if values.ndim == 2 else "colours"
    way_out = "--set labels.ignore=[...]" if values.ndim == 2 else "--set labels.colour_tolerance=N"
    return BadSample(
        f"unknown label {kind}",
        f"{share:.0%} of {label.file} is in no class. Its commonest such {kind} are "
        f"{'; '.join(dict.fromkeys(strays))}. Mend the table of --classes, or add {way_out}.",
    )


def _nearest(colour: Colour, table: ClassTable) -> str:
    known, number = min(table.colours, key=lambda entry: abs(np.subtract(entry[0], colour)).max())
    return f"{'void' if number is None else repr(table.classes[number].name)} {known}"
