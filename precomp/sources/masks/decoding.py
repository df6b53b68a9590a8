"""Decode label images of ids, palette indices or colours to class numbers."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import PurePath

import cv2
import numpy as np

from precomp.arrays import Array, Bytes
from precomp.images.photos import as_stored, opened, orientation, turned
from precomp.kernels.jit import kernel
from precomp.sources.cameras.made import make_label
from precomp.sources.classes.numbering import is_background
from precomp.sources.classes.table import ClassTable, Colour
from precomp.sources.masks.channels import GREYS, NEAR, LabelImage, stray_pixels
from precomp.sources.masks.greys import (
    DEEP_WHITE,
    Tones,
    between_levels,
    find_tones,
    nearest_levels,
)
from precomp.sources.masks.ids_or_colours import ids_or_colours
from precomp.sources.masks.levels import ADD_BACKGROUND, has_background
from precomp.sources.record import BadSample, LabelFile, MadeLabel
from precomp_schemas.fixes import OVERLAPPING_PIXELS, SNAPPED_PIXELS, UNKNOWN_PIXELS
from precomp_schemas.recipe import IGNORE

_MOST_UNKNOWN = 0.05
# A code is one of these plus a class number. No other value is in any class.
_EXACT, _NEAR = 256, 512
_CLEAR = 1 << 24
"""A pixel that is not opaque has this key."""


def open_label(file: str, path: str, upright: bool = True) -> LabelImage:
    """Decode a label image. Unless `upright`, it stays as stored, whatever its EXIF says."""
    with opened(file, path) as (image, data):
        deep = image.format == "PNG" and image.mode.startswith("RGB") and data[24] == 16
        turn = orientation(image)
        palette = None
        if image.mode in ("P", "PA"):
            given = np.array(image.getpalette() or (), np.uint8).reshape(-1, 3)[:256]
            palette = GREYS.copy()
            palette[: len(given), :3] = given
        if image.mode in ("1", "L", "P", "PA", "F") or image.mode.startswith("I"):
            values = np.asarray(image.convert("L") if image.mode == "1" else image)
            values = values[..., 0] if values.ndim == 3 else values
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
        else:
            values = np.asarray(image.convert("RGBA"))
        values = as_stored(values, image, turn)
        if deep and not values[..., :3].any():  # Pillow keeps the top 8 of 16 bits a channel.
            low = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
            assert low is not None
            values = cv2.cvtColor(low[..., :3].astype(np.uint8), cv2.COLOR_BGR2RGBA)
        lossy_webp = image.format == "WEBP" and data[12:16] == b"VP8 "
        lossy, one_bit = lossy_webp or image.format in ("JPEG", "MPO"), image.mode == "1"
    if lossy_webp and np.ptp(values[..., :3], axis=2).max() <= NEAR:  # It has no true greys.
        values = np.ascontiguousarray(values[..., 1])
    if values.dtype.kind != "u" and (values > DEEP_WHITE).any():
        raise BadSample("unknown label ids", f"{file} has values above 65,535. Save class ids.")
    return LabelImage(turned(values, turn if upright else 1), palette, lossy, one_bit)


def read_label(label: LabelFile, tolerance: int, counts: Counter[str]) -> Bytes:
    """Return `(H, W)` class numbers, and add the snapped and unknown pixels to `counts`.

    Further masks of the same image add their objects. Where two give different classes, the pixel
    is ignore. Masks of one class each are painted from the largest to the smallest instead.
    """
    table = label.table
    if isinstance(label, MadeLabel):
        return _classes(label.file, make_label(label, open_label), table, tolerance, counts)
    names = [each.name for each in table.classes]
    background = table.label(next((n for n, name in enumerate(names) if is_background(name)), 0))
    reading = replace(table, ids=table.ids[:2], labels=None) if label.classes else table
    masks: list[Bytes] = []
    for path in (label.path, *label.others):
        file = str(PurePath(label.file).with_name(PurePath(path).name))
        file = path if masks and file == label.file else file
        masks.append(
            _classes(file, open_label(file, path, label.upright), reading, tolerance, counts)
        )
        if masks[-1].shape != masks[0].shape:
            detail = f"{file} and {label.file} are masks of one image, and differ in size."
            raise BadSample("wrong image size", f"{detail} Save them at the image's size.")
    if label.classes:
        classes = np.full_like(masks[0], background)
        painted = zip(masks, map(table.label, label.classes), strict=True)
        for mask, number in sorted(painted, key=lambda each: -np.count_nonzero(each[0])):
            if number != background:
                classes[mask == IGNORE], classes[mask == 1] = IGNORE, number
        return classes
    classes = masks[0]
    for other in masks[1:]:
        clash = (classes != background) & (other != background) & (other != classes)
        classes = np.where(clash, np.uint8(IGNORE), np.where(classes == background, other, classes))
        counts.update(+Counter({OVERLAPPING_PIXELS: int(clash.sum())}))
    return classes


def _classes(
    file: str, image: LabelImage, table: ClassTable, tolerance: int, counts: Counter[str]
) -> Bytes:
    values = ids_or_colours(image, table)
    if values is None:
        detail = f"{file} is in colour. Give --classes a table with lines of name,r,g,b."
        raise BadSample("unknown label colours", detail)
    tones = None
    if values.ndim == 3:
        codes = _colour_codes(table, tolerance)
    elif table.grey_levels:
        tones = find_tones(values, image.lossy)
        codes = _level_codes(tones, table)
    else:
        codes = _id_codes(table)
        if image.one_bit and table.label(dict(table.ids).get(IGNORE)) == IGNORE:
            values = values // 255
        if table.white_unclear and find_tones(values, image.lossy).shown == {0, IGNORE}:
            raise BadSample(
                "unclear label",
                f"{file} is black and white, unlike the other labels. Save it as they are, or "
                "add --set labels.ignore=255 if white is ignore.",
            )
    if image.lossy and values.ndim == 2 and (tones is None or tones.holds_ids):
        raise BadSample(
            "lossy label",
            f"{file} is a JPEG or a lossy WebP, which blurs class ids. Save it as PNG.",
        )

    classes, snapped, unknown = _classify(values, codes)
    if unknown > _MOST_UNKNOWN * classes.size:
        raise _unknown(file, values, table, codes, unknown / classes.size)
    blended = between_levels(values, tones, table) if tones else None
    for void in (image.void(table.encoding), blended):
        if void is not None:
            unknown += int(np.count_nonzero(classes[void] != IGNORE))
            classes[void] = IGNORE
    counts.update(+Counter({SNAPPED_PIXELS: snapped, UNKNOWN_PIXELS: unknown}))
    return classes


def all_known(colours: Bytes, table: ClassTable) -> bool:
    """Return whether the table has all the colours of an RGBA image, but for stray pixels."""
    return _classify(colours, _colour_codes(table, 0))[2] <= stray_pixels(colours)


def _classify(values: Array, codes: Array) -> tuple[Bytes, int, int]:
    """Return the class numbers, and how many pixels were snapped and how many are unknown."""
    classes = np.empty(values.shape[:2], np.uint8)
    keys = _keys(values).reshape(-1)
    return classes, *_look_up(keys, values.ndim == 3, codes, classes.reshape(-1))


def _keys(values: Array) -> Array:
    if values.ndim == 3:
        return np.require(values, requirements=["C", "W"]).view("<u4")[..., 0]
    return values.astype(np.uint32)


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
    codes = np.zeros(2**16, np.uint16)
    for value, number in ((IGNORE, None), (DEEP_WHITE, None), *table.ids):
        if value < 2**16:
            codes[value] = _EXACT + table.label(number)
    return codes


def _level_codes(tones: Tones, table: ClassTable) -> Array:
    """Return a code for each value of one image of grey levels."""
    nearest, exact = nearest_levels(tones, table)
    # The last entry serves the values that belong to no level.
    codes = np.array([*(_NEAR + table.label(n) for _, n in table.ids), 0], np.uint16)[nearest]
    codes[exact] -= _NEAR - _EXACT
    return codes


@lru_cache(maxsize=4)
def _colour_codes(table: ClassTable, tolerance: int) -> Array:
    """Return a code for each colour. The system backs only the few pages that are written."""
    codes = np.zeros(_CLEAR + 1, np.uint16)
    cube = codes[:_CLEAR].reshape(256, 256, 256)  # Blue, green, red.
    numbers = [(colour[::-1], table.label(n)) for colour, n in table.colours]
    for colour, number in numbers:
        near = cube[tuple(slice(max(part - tolerance, 0), part + tolerance + 1) for part in colour)]
        near[:] = np.where((near == 0) | (near == _NEAR + number), _NEAR + number, 1)
    for colour, number in numbers:
        cube[colour] = _EXACT + number
    return codes


def _unknown(file: str, values: Array, table: ClassTable, codes: Array, share: float) -> BadSample:
    keys, pixels = np.unique(_keys(values), return_counts=True)
    strays = []
    for key in keys[np.argsort(-pixels, kind="stable")].tolist():
        colour = key & 255, key >> 8 & 255, key >> 16 & 255
        if values.ndim == 2 and not codes[key]:
            strays.append(str(key))
        elif values.ndim == 3 and key >> 24 != 255:
            strays.append("transparent")
        elif values.ndim == 3 and codes[key & 0xFFFFFF] < _EXACT:
            strays.append(f"{colour}, nearest to {_nearest(colour, table)}")
        if len(strays) == 3:
            break
    kind = "ids" if values.ndim == 2 else "colours"
    way_out = "--set labels.ignore=[...]" if values.ndim == 2 else "--set labels.colour_tolerance=N"
    if not has_background(table) and strays[0].startswith(("(0, 0, 0)", "transparent")):
        advice = f"{ADD_BACKGROUND} Its line is background,0,0,0."
    elif not has_background(table) and strays[0] in ("0", str(len(table.classes))):
        advice = (
            f"{ADD_BACKGROUND} Its id is 0. If {strays[0]} marks unlabelled pixels instead, add "
            f"--set labels.ignore={strays[0]}."
        )
    else:
        advice = f"Fix the table of --classes, or add {way_out}."
    return BadSample(
        f"unknown label {kind}",
        f"{share:.0%} of {file} is in no class. Its commonest such {kind} are "
        f"{'; '.join(dict.fromkeys(strays))}. {advice}",
    )


def _nearest(colour: Colour, table: ClassTable) -> str:
    known, number = min(table.colours, key=lambda entry: abs(np.subtract(entry[0], colour)).max())
    return f"{'void' if number is None else repr(table.classes[number].name)} {known}"
