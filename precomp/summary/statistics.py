"""A split's statistics come from the sums that its shards hold in the manifest."""

from typing import Any

import numpy as np

from precomp.annotations.statistics import Totals
from precomp.targets.target_set import TargetSet
from precomp_schemas.manifest import Manifest


def split_statistics(manifest: Manifest, name: str) -> dict[str, Any]:
    """Return plain values, as docs/inspecting.md lists them. Lists follow the joints or classes."""
    totals = Totals(manifest, name)
    values: dict[str, Any] = {}
    if not totals.known:
        return values
    if pixels := totals.count("pixels"):
        mean = totals.counts("pixel_sums", 3) / pixels
        variance = totals.counts("pixel_squares", 3) / pixels - mean**2
        values["pixel_mean"] = (mean / 255).tolist()
        values["pixel_std"] = (np.sqrt(variance.clip(0)) / 255).tolist()
    for part in TargetSet.of(manifest).reporters:
        values |= part.statistics(totals)
    return values


def lost_object_lines(manifest: Manifest) -> list[str]:
    """List the labelled objects that never reach a target, if there are any."""
    lines = [
        f"  {name}: {line}"
        for name in manifest.splits
        for part in reversed(TargetSet.of(manifest).reporters)
        for line in part.lost_objects(Totals(manifest, name))
    ]
    return ["Labelled, but not in the targets", *lines] if lines else []
