"""Decide once for a dataset how its images are read: EXIF, bands, value window, evaluation size."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from precomp import geometry
from precomp.annotations.setup import Setup
from precomp.arrays import Array
from precomp.building.inputs.image_sample import decoded, sample
from precomp.building.inputs.value_window import fit_windows
from precomp.errors import DataError
from precomp.images import bands
from precomp.images.framing import fit_evaluation_size
from precomp.images.headers import ORDINARY, Header
from precomp.images.photos import BadSample, Size
from precomp.sources.files.images import agreement, file_header, image_size, stored_size
from precomp.sources.record import Record
from precomp.sources.splits.names import TRAIN
from precomp.targets.target_set import TargetSet
from precomp.text.formatting import counted
from precomp_schemas.recipe import Recipe, parse_size

Images = Mapping[tuple[str, int], Sequence[Record]]
"""Records are grouped by their split's name and their source's number."""

_MEASURED, _DECODED_FOR_ALPHA = 1000, 16
"""For one decision, this many images' sizes are read, and this many images are decoded."""


@dataclass
class ImageSettings:
    """This has the recipe with the decisions written into it, and what the build says of them."""

    recipe: Recipe
    remarks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    unturned: set[str] = field(default_factory=set)
    """These images belong to sources that ignored EXIF, where other sources did not."""

    def mark(self, records: list[Record]) -> None:
        """Note, in place, which records' photos and label images ignore their EXIF orientation."""
        if self.unturned or self.recipe.exif in ("stored", "ignore"):
            records[:] = map(self.marked, records)

    def marked(self, record: Record) -> Record:
        if record.path in self.unturned:
            record = replace(record, exif_ignored=True)
        if record.label and (record.exif_ignored or self.recipe.exif in ("stored", "ignore")):
            cameras = tuple(replace(camera, upright=False) for camera in record.cameras)
            return replace(record, label=replace(record.label, upright=False), cameras=cameras)
        return record


def fit_to_images(
    recipe: Recipe, images: Images, all_images: Callable[[], Images] | None = None
) -> ImageSettings:
    """Read every image's header, and decode a sample of those that are deep or have extra bands.

    A build of part of a dataset passes `all_images`, which is called if a decision affects
    `images`, so that the part comes out as in a build of the whole.
    """
    settings = ImageSettings(recipe)
    headers = _unusual_headers(images, {}) if TargetSet(Setup(recipe)).has_photo else {}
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
    if deep := [(settings.marked(record), header) for record, header in unusual if header.deep]:
        pixels, remarks = fit_windows(settings.recipe, deep)
        settings.recipe = replace(settings.recipe, pixels=pixels)
        settings.remarks += remarks
    if recipe.eval.size == "auto":
        _decide_evaluation_size(settings, images)
    return settings


def _records(images: Images) -> Iterator[Record]:
    return (record for records in images.values() for record in records)


def _unusual_headers(images: Images, known: Mapping[str, Header]) -> dict[str, Header]:
    """Return, by path, the headers of all but upright 8-bit grey and RGB images."""
    found = ((r.path, known.get(r.path) or file_header(r.path)) for r in _records(images))
    return {path: h for path, h in found if h.orientation > 1 or h.deep or h.extra_bands}


def _labelled_size(record: Record) -> Size | None:
    """Return the size of a record's label image, or else its declared one. Raises BadSample."""
    if not record.label:
        return record.size
    size = stored_size(record.label.path)
    sideways = record.label.upright and file_header(record.label.path).orientation >= 5
    return size[::-1] if sideways else size


def _decide_exif(settings: ImageSettings, images: Images, headers: Mapping[str, Header]) -> None:
    """Decide for each source, by its sideways photos, whether its tool honoured EXIF."""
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
        for record in sample(sideways, _MEASURED):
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
    for record, values in decoded(sample(extra, _DECODED_FOR_ALPHA)):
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
    """Classify a last band. Transparency is mostly either clear or opaque."""
    most = band.max()
    if band.min() == most:
        return "constant"
    flat = np.count_nonzero(band == 0) + np.count_nonzero(band == most)
    return "alpha" if most in (1, 255, 65535) and flat > 0.75 * band.size else "data"


def _decide_evaluation_size(settings: ImageSettings, images: Images) -> None:
    recipe = settings.recipe
    whole = not recipe.crop or recipe.crop.evaluation_fit == "long"
    if recipe.view.fit == "crop" or recipe.person or not whole:
        settings.recipe = replace(recipe, eval=replace(recipe.eval, size=None))
        return
    evaluated = [r for (split, _), records in images.items() if split != TRAIN for r in records]
    sizes = []
    for record in sample(evaluated or _records(images), _MEASURED):
        with suppress(BadSample):
            marked = settings.marked(record)
            sizes.append(_labelled_size(marked) or image_size(marked, recipe))
    (width, height), short_side = fit_evaluation_size(recipe, sizes)
    short_side = recipe.eval.short_side or short_side
    fitted = replace(recipe.eval, size=f"{width}x{height}", short_side=short_side)
    settings.recipe = replace(recipe, eval=fitted)
    if evaluated and short_side:
        least = min(parse_size(recipe.size)) * recipe.ranges.scale[0] - 1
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
