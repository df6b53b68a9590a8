"""A split's statistics, from the sums that its shards hold in the manifest."""

from typing import Any

import numpy as np

from precomp.arrays import Doubles, Ints
from precomp.summary.description import class_flip_pairs
from precomp_schemas.manifest import Manifest, Split


class Totals:
    """The fields of Statistics, each summed over a split."""

    def __init__(self, split: Split) -> None:
        self._parts = [shard.statistics for shard in split.shards if shard.statistics]
        self.known = self.count("samples") == split.samples

    def count(self, name: str) -> int:
        return sum(getattr(part, name) for part in self._parts)

    def counts(self, name: str, length: int | None = None) -> Ints:
        """Without a `length`, up to the last that is not 0."""
        texts = (getattr(part, name).strip() for part in self._parts)
        rows = [np.fromstring(text, np.int64, sep=" ")[:length] for text in texts if text]
        total = np.zeros(max(map(len, rows), default=0) if length is None else length, np.int64)
        for row in rows:
            total[: len(row)] += row
        return total


def split_statistics(manifest: Manifest, name: str) -> dict[str, Any]:
    """Plain values, as docs/inspecting.md lists them. Lists follow the joints or the classes."""
    split, totals = manifest.splits[name], Totals(manifest.splits[name])
    values: dict[str, Any] = {}
    if not totals.known:
        return values
    if pixels := totals.count("pixels"):
        mean = totals.counts("pixel_sums", 3) / pixels
        variance = totals.counts("pixel_squares", 3) / pixels - mean**2
        values["pixel_mean"] = (mean / 255).tolist()
        values["pixel_std"] = (np.sqrt(variance.clip(0)) / 255).tolist()
    if manifest.skeleton:
        values["joint_counts"] = totals.counts("joints", len(manifest.skeleton.joints)).tolist()
    else:
        counts = totals.counts("classes", len(manifest.classes))
        values["class_counts"] = counts.tolist()
        swaps = class_flip_pairs(split.layout) if split.layout.flip else []
        values["class_weights"] = _class_weights(counts, swaps).tolist()
    if manifest.recipe.labels:
        values["ignored_pixels"] = totals.count("ignored")
    else:
        values["objects_per_image"] = totals.counts("per_image").tolist()
        values["object_sizes"] = totals.counts("sizes").tolist()
        values["objects_in_no_view"] = totals.count("unseen")
    if manifest.recipe.yolo:
        values["boxes_missing_from_grid"] = totals.count("crowded")
    return values


def lost_object_lines(manifest: Manifest) -> list[str]:
    """List the labelled objects that never reach a target, if there are any."""
    lines = []
    for name, split in manifest.splits.items():
        totals = Totals(split)
        per_image = totals.counts("per_image")
        objects = f"{np.arange(len(per_image)) @ per_image:,}"
        if crowded := totals.count("crowded"):
            lines.append(
                f"  {name}: {crowded:,} of {objects} boxes missing from the grid, since another "
                "box has the same cell and anchor"
            )
        if unseen := totals.count("unseen"):
            noun = "people" if manifest.skeleton else "boxes"
            fix = f"; --views above {split.views} shows more" if name == "train" else ""
            lines.append(f"  {name}: {unseen:,} of {objects} {noun} in no stored view{fix}")
    return ["Labelled, but not in the targets", *lines] if lines else []


def _class_weights(counts: Ints, swaps: list[tuple[int, int]]) -> Doubles:
    """The median count over each one's own. Classes that a flip swaps are seen equally often."""
    seen = counts.astype(np.float64)
    for a, b in swaps:
        seen[[a, b]] = (seen[a] + seen[b]) / 2
    weights = np.zeros(len(seen))
    if seen.any():
        weights[seen > 0] = np.median(seen[seen > 0]) / seen[seen > 0]
    return weights
