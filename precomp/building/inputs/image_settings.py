"""Decide once for a dataset how its images are read: EXIF, bands, value window, evaluation size."""

import heapq
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from precomp import geometry
from precomp.arrays import Array
from precomp.errors import DataError
from precomp.images import bands
from precomp.images.framing import fit_evaluation_size
from precomp.images.headers import ORDINARY, Header
from precomp.images.photos import BadSample, Size, stored_values
from precomp.sources.files.images import agreement, file_header, image_size, stored_size
from precomp.sources.record import Record
from precomp.sources.splits.names import TRAIN
from precomp.text.formatting import counted
from precomp_schemas.recipe import Recipe, parse_size

Images = Mapping[tuple[str, int], Sequence[Record]]
"""Records by their split's name and their source's number."""

_MEASURED, _DECODED, _DECODED_FOR_ALPHA = 1000, 100, 16
"""How many images' sizes are read, and how many are decoded, for one decision."""
_DECODED_BYTES, _LEAST_DECODED = 2**28, 8
"""Large files are decoded only up to this total, if there are that many by then."""


@dataclass
class ImageSettings:
    """The recipe with the decisions written into it, and what the build says about them."""

    recipe: Recipe
    remarks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    unturned: set[str] = field(default_factory=set)
    """The paths of sources that ignored EXIF, where other sources did not."""

    def mark(self, records: list[Record]) -> None:
        """Set `exif_ignored`, in place, in the records that need it."""
        for n, record in enumerate(records if self.unturned else ()):
            if record.path in self.unturned:
                records[n] = replace(record, exif_ignored=True)


def fit_to_images(
    recipe: Recipe, images: Images, all_images: Callable[[], Images] | None = None
) -> ImageSettings:
    """Read every image's header, and decode a sample of those that are deep or have extra bands.

    A build of part of a dataset passes `all_images`, which is called if a decision affects
    `images`, so that the part comes out as in a build of the whole.
    """
    settings = ImageSettings(recipe)
    headers = {} if recipe.reads == "cameras" else _unusual_headers(images, {})
    if all_images and (headers or recipe.eval.size == "auto"):
        known = {r.path: headers.get(r.path, ORDINARY) for r in _records(images)}
        images = {**images, **all_images()}
        headers = _unusual_headers(images, known)
    unusual = [(r, headers[r.path]) for r in _records(images) if r.path in headers]
    if recipe.exif == "auto":
        _decide_exif(settings, images, headers)
    if recipe.pixels.bands:
        settings.remarks.append(f"bands {', '.join(map(str, recipe.pixels.bands))} of each image")
    else:
        _check_bands(settings, [r for r, h in unusual if h.extra_bands], headers, images)
    if deep := [record for record, header in unusual if header.deep]:
        _decide_window(settings, deep)
    if recipe.eval.size == "auto":
        _decide_evaluation_size(settings, images)
    return settings


def _records(images: Images) -> Iterator[Record]:
    return (record for records in images.values() for record in records)


def _unusual_headers(images: Images, known: Mapping[str, Header]) -> dict[str, Header]:
    """Return, by path, the headers of all but upright 8-bit grey and RGB images."""
    found = ((r.path, known.get(r.path) or file_header(r.path)) for r in _records(images))
    return {path: h for path, h in found if h.orientation > 1 or h.deep or h.extra_bands}


def _sample(records: Iterable[Record], count: int) -> list[Record]:
    """Choose by a hash of the names, which depends neither on their order nor on their splits."""
    return heapq.nsmallest(
        count, records, key=lambda r: (zlib.crc32(ascii(r.file).encode()), r.file)
    )


def _decoded(records: Iterable[Record], count: int) -> Iterator[tuple[Record, Array]]:
    """Yield the values of a sample of the images. Bad ones are left for the build to report."""
    total = 0
    for done, record in enumerate(_sample(records, count)):
        if total > _DECODED_BYTES and done >= _LEAST_DECODED:
            return
        with suppress(BadSample):
            values = stored_values(record.file, record.path)
            total += values.nbytes
            yield record, values


def _labelled_size(record: Record) -> Size | None:
    """Return the size of a record's label image, or else its declared one. Raises BadSample."""
    if not record.label:
        return record.size
    size = stored_size(record.label.path)
    return size[::-1] if file_header(record.label.path).orientation >= 5 else size


def _decide_exif(settings: ImageSettings, images: Images, headers: Mapping[str, Header]) -> None:
    """Each source has its own labelling tool. Its sideways photos show what that tool did."""
    sources, tagged = defaultdict[int, list[Record]](list), defaultdict[int, list[Record]](list)
    for (_, number), records in sorted(images.items(), key=lambda item: item[0][1]):
        sources[number] += records
        for record in records:
            if headers.get(record.path, ORDINARY).orientation > 1:
                tagged[number].append(record)
    ignoring = []
    for number, records in tagged.items():
        votes = Counter[int]()
        sideways = (r for r in records if headers[r.path].orientation >= 5 and (r.size or r.label))
        for record in _sample(sideways, _MEASURED):
            with suppress(BadSample):
                votes[agreement(stored_size(record.path), _labelled_size(record))] += 1
        stored, upright = votes[1], votes[-1]
        if stored > upright:
            ignoring.append(number)
        what = "kept as stored" if stored > upright else "turned upright"
        why = f"the labels' sizes fit {upright:,} upright and {stored:,} as stored"
        if not stored + upright:
            why = "if the labelling tool did not turn them, add --set exif=stored"
        where = f" in source {number}" if len(sources) > 1 else ""
        photos = f"{counted(len(records), 'photo')} with an EXIF rotation{where}"
        settings.remarks.append(f"{photos}, {what}: {why}")
        if stored and upright:
            settings.warnings.append(
                f"Of {photos}, {why}. Those follow their own sizes. Any whose size does not show "
                f"it, as after a half turn, is {what}: check a preview, and choose with "
                "--set exif=upright or --set exif=stored."
            )
    if ignoring and len(ignoring) == len(tagged):
        settings.recipe = replace(settings.recipe, exif="stored")
    else:
        settings.unturned = {record.path for number in ignoring for record in sources[number]}


def _check_bands(
    settings: ImageSettings, extra: list[Record], headers: Mapping[str, Header], images: Images
) -> None:
    """Ask for bands if most images have more than RGB, and else report what is dropped.

    A TIFF's own tags are no guide, since writers call a fourth band alpha by default.
    """
    kinds: dict[str, list[Record]] = {"constant": [], "alpha": [], "data": []}
    for record, values in _decoded(extra, _DECODED_FOR_ALPHA):
        kinds["data" if values.shape[2] > 4 else _kind_of_band(values[..., -1])].append(record)
    unclear = [record for record in kinds["data"] if headers[record.path].tiff]
    seen, total = sum(map(len, kinds.values())), sum(map(len, images.values()))
    if 2 * len(unclear) * len(extra) > seen * total:
        file, count = unclear[0].file, headers[unclear[0].path].bands
        raise DataError(f"{file}, like most of the images, {bands.ask_for_bands(count)}")
    dropped = [r for r in kinds["data"] + kinds["alpha"] if headers[r.path].bands <= 4]
    if dropped:
        count = sum(headers[record.path].bands <= 4 for record in extra)
        band = f"alpha or last band of {counted(count, 'image')}, such as {dropped[0].file}"
        settings.unused.append(f"The {band}.")
        if dropped[0].path in {record.path for record in kinds["data"]}:
            settings.warnings.append(
                f"The {band}, is dropped, but looks like data rather than transparency. To use it, "
                "choose bands from 1, as in --set pixels.bands=4,1,2."
            )


def _kind_of_band(band: Array) -> str:
    """Transparency is mostly either clear or opaque."""
    most = band.max()
    if band.min() == most:
        return "constant"
    flat = np.count_nonzero(band == 0) + np.count_nonzero(band == most)
    return "alpha" if most in (1, 255, 65535) and flat > 0.75 * band.size else "data"


def _decide_window(settings: ImageSettings, deep: list[Record]) -> None:
    pixels, how = settings.recipe.pixels, ""
    window = pixels.window
    if window == "auto":
        found = []
        for _, values in _decoded(deep, _DECODED):
            with suppress(bands.UnusableValues):
                found.append(bands.levels(bands.chosen_bands(values, pixels.bands)))
        if not (measured := [each for each in found if each]):
            return
        window, how = bands.fit_window(measured), f", fitted to {len(measured):,} of them"
        settings.recipe = replace(settings.recipe, pixels=replace(pixels, window=window))
    settings.remarks.append(
        f"values {window[0]:.10g} to {window[1]:.10g} become 0 to 255 in "
        f"{counted(len(deep), 'image')} of over 8 bits (pixels.window{how})"
    )


def _decide_evaluation_size(settings: ImageSettings, images: Images) -> None:
    recipe = settings.recipe
    if recipe.view.fit == "crop" or recipe.person:
        settings.recipe = replace(recipe, eval=replace(recipe.eval, size=None))
        return
    evaluated = [r for (split, _), records in images.items() if split != TRAIN for r in records]
    sizes = []
    for record in _sample(evaluated or _records(images), _MEASURED):
        with suppress(BadSample):
            sizes.append(_labelled_size(record) or image_size(record, recipe))
    (width, height), short_side = fit_evaluation_size(recipe, sizes)
    short_side = recipe.eval.short_side or short_side
    fitted = replace(recipe.eval, size=f"{width}x{height}", short_side=short_side)
    settings.recipe = replace(recipe, eval=fitted)
    if evaluated and short_side:
        least = min(parse_size(recipe.size)) * recipe.view.scale[0] - 1
        views = (geometry.whole_view(size, (width, height), short_side) for size in sizes)
        small = sum(
            (view.diagonal()[:2] * size).min() < least
            for view, size in zip(views, sizes, strict=True)
        )
        settings.remarks.append(
            f"evaluation images have a short side of up to {short_side}, in {width}x{height}"
            + (
                f"; {small / len(sizes):.1%} are too long to fit at a training scale"
                if small
                else ""
            )
        )
