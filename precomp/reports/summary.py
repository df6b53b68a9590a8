"""A dataset in words or as JSON, from its manifest and the sizes of its files."""

from pathlib import Path
from typing import Any

import msgspec

from precomp.describe import crop_text, left_out_lines, load_lines, recipe_lines
from precomp.store.keys import batch_keys
from precomp.text import size_text, table
from precomp_schemas.manifest import Manifest, Split


def summary_json(manifest: Manifest) -> dict[str, Any]:
    values = {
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
        "warnings": manifest.warnings,
        "splits": {name: _split_json(split) for name, split in manifest.splits.items()},
    }
    return dict(msgspec.to_builtins(values))


def _split_json(split: Split) -> dict[str, Any]:
    keys = batch_keys(split.layout)
    return {
        "samples": split.samples,
        "views": split.views,
        "shards": len(split.shards),
        "bytes": split.size,
        "size": split.layout.size,
        "canvas": split.layout.canvas,
        "fields": {key: {"shape": shape, "dtype": dtype} for key, (shape, dtype) in keys.items()},
        "skipped": split.skipped,
        "mended": split.counts,
        "bad_samples": split.bad_samples,
        "dropped_annotations": split.dropped_annotations,
        "bad_annotations": split.bad_annotations,
    }


def summary_lines(root: Path, manifest: Manifest) -> list[str]:
    splits = manifest.splits
    first_name, first = next(iter(splits.items()))
    total = size_text(sum(split.size for split in splits.values()))
    rows = [["split", "samples", "views", "shards", "size", "on disk"]]
    for name, split in splits.items():
        counts = (f"{count:,}" for count in (split.samples, split.views, len(split.shards)))
        rows.append([name, *counts, crop_text(split.layout), size_text(split.size)])

    pixels = f" with {manifest.image} pixels"
    keys = [batch_keys(split.layout) for split in splits.values()]
    fields = [["key", "type", *splits]]
    for key, (_, dtype) in keys[0].items():
        shapes = (", ".join(map(str, ("B", *each[key][0]))) for each in keys)
        fields.append([key, dtype, *(f"({shape})" for shape in shapes)])
    return [
        f"{root}: {total} of WebDataset shards{'' if manifest.cameras else pixels}",
        *table(rows),
        f"Recipe {manifest.recipe.name}",
        *recipe_lines(
            manifest.recipe, first.layout, manifest.skeleton, manifest.classes, manifest.cameras
        ),
        "Batches",
        *table(fields),
        *left_out_lines(splits),
        *load_lines(root, first_name),
    ]
