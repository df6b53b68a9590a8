"""This module describes a dataset as text or as JSON, from its manifest alone."""

from typing import Any

import msgspec
import numpy as np

from precomp.store.keys import Key, batch_keys, batch_layout
from precomp.store.remote import Root
from precomp.summary.description import crop_text, left_out_lines, load_lines
from precomp.summary.statistics import lost_object_lines, split_statistics
from precomp.summary.warnings import all_warnings
from precomp.targets.target_set import TargetSet
from precomp.text.formatting import size_text, table
from precomp.tiles.tiling import tile_count
from precomp_schemas.fixes import by_phrase
from precomp_schemas.manifest import Manifest, Split

FORMAT_NAMES = {"wds": "WebDataset shards (wds)", "zarr": "zarr shards"}


def summary_json(manifest: Manifest) -> dict[str, Any]:
    warnings = all_warnings(manifest)
    values = {
        "finished": True,
        "format": manifest.format,
        "format_version": manifest.format_version,
        "source": manifest.source,
        "recipe": manifest.recipe,
        "image": manifest.image,
        "seed": manifest.seed,
        "bytes": sum(split.size for split in manifest.splits.values()),
        "skeleton": manifest.skeleton,
        "classes": manifest.classes,
        "cameras": manifest.cameras,
        "input_classes": manifest.input_classes,
        "warnings": [each.text for each in warnings],
        "warning_codes": [each.code for each in warnings],
        "splits": {
            name: _split_json(split, _default_keys(manifest, name))
            | {"statistics": split_statistics(manifest, name)}
            for name, split in manifest.splits.items()
        },
    }
    return dict(msgspec.to_builtins(values))


def _default_keys(manifest: Manifest, name: str) -> dict[str, Key]:
    """Return the keys of a default loader's batches. A mosaic has the rows of four images."""
    layout, crop = manifest.splits[name].layout, manifest.recipe.crop
    if layout.once and crop and name == "train":
        layout = batch_layout(layout, layout.size, tile_count(crop))
    return batch_keys(layout)


def _split_json(split: Split, keys: dict[str, Key]) -> dict[str, Any]:
    return {
        "samples": split.samples,
        "views": split.views,
        "shards": len(split.shards),
        "bytes": split.size,
        "size": split.layout.size,
        "canvas": split.layout.canvas,
        "fields": {key: {"shape": shape, "dtype": dtype} for key, (shape, dtype) in keys.items()},
        "skipped": split.skipped,
        "mended": by_phrase(split.counts),
        "bad_samples": split.bad_samples,
        "dropped_annotations": split.dropped_annotations,
        "bad_annotations": split.bad_annotations,
    }


def summary_lines(root: Root, manifest: Manifest) -> list[str]:
    splits, targets = manifest.splits, TargetSet.of(manifest)
    first_name = "train" if "train" in splits else next(iter(splits))
    first = splits[first_name]
    total = size_text(sum(split.size for split in splits.values()))
    rows = [["split", "samples", "views", "shards", "size", "on disk"]]
    for name, split in splits.items():
        counts = (f"{count:,}" for count in (split.samples, split.views, len(split.shards)))
        rows.append([name, *counts, crop_text(split.layout), size_text(split.size)])

    pixels = f" with {manifest.image} pixels"
    keys = [_default_keys(manifest, name) for name in splits]
    fields = [["key", "type", *splits]]
    for key, (_, dtype) in keys[0].items():
        shapes = (", ".join(str(side or "any") for side in ("B", *each[key][0])) for each in keys)
        fields.append([key, dtype, *(f"({shape}{',' * (shape == 'B')})" for shape in shapes)])
    return [
        f"{root}: {total} of {FORMAT_NAMES[manifest.format]}{pixels * targets.has_photo}",
        *table(rows),
        f"Recipe {manifest.recipe.name}",
        *targets.describe(first.layout),
        "Batches",
        *table(fields),
        *_statistics_lines(manifest),
        *left_out_lines(manifest),
        *lost_object_lines(manifest),
        *load_lines(root, first_name),
    ]


def size_range(digits: int) -> str:
    """Return the range of sizes that entry number `digits` of `object_sizes` counts."""
    return f"{2 ** (digits - 1)} to {2**digits} px" if digits else "under 1 px"


def _statistics_lines(manifest: Manifest) -> list[str]:
    columns = [
        _statistics_column(manifest, split_statistics(manifest, name)) for name in manifest.splits
    ]
    titles = dict.fromkeys(title for column in columns for title in column)
    rows = [[title, *(column.get(title, "-") for column in columns)] for title in titles]
    return ["Statistics", *table([["", *manifest.splits], *rows])] if rows else []


def _statistics_column(manifest: Manifest, values: dict[str, Any]) -> dict[str, str]:
    column, kind = {}, TargetSet.of(manifest).kinds[0]
    if any((per_image := values.get("objects_per_image", []))[1:]):
        noun, total = kind.noun, np.arange(len(per_image)) @ per_image
        column[noun] = f"{total:,}"
        column[f"{noun} an image"] = f"{total / sum(per_image):.1f}, at most {len(per_image) - 1:,}"
    if sizes := values.get("object_sizes"):
        column["median size"] = size_range(int(np.searchsorted(np.cumsum(sizes), sum(sizes) / 2)))
    noun, names = kind.category[0], kind.names
    counts = values.get(f"{noun}_counts", [])
    if present := sorted((n for n, count in enumerate(counts) if count), key=counts.__getitem__):
        for title, n in (("commonest", present[-1]), ("rarest", present[0])):
            amount = kind.amount(counts[n], sum(counts))
            column[f"{title} {noun}"] = f"{names[n]} ({amount})"
        if len(present) < len(counts):
            column["never labelled"] = f"{len(counts) - len(present):,} of {len(counts):,}"
    for key in ("pixel_mean", "pixel_std"):
        if key in values:
            column[key.replace("_", " ")] = ", ".join(f"{value:.3f}" for value in values[key])
    return column
