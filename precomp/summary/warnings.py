"""Warnings about a built dataset come from its manifest alone. Each names a way out."""

import math
from collections.abc import Iterator

from precomp.annotations.statistics import DataWarning, Totals
from precomp.targets.target_set import TargetSet
from precomp_schemas.manifest import Manifest


def all_warnings(manifest: Manifest) -> list[DataWarning]:
    """Return the warnings that the build's plan gave, then those that its statistics give."""
    return [*(DataWarning("plan", text) for text in manifest.warnings), *data_warnings(manifest)]


def data_warnings(manifest: Manifest) -> list[DataWarning]:
    targets = TargetSet.of(manifest)
    flips = any(split.layout.flip for split in manifest.splits.values())
    whole = [each for kind in targets.kinds for each in kind.dataset_warnings(flips)]
    found: dict[tuple[int, str], str] = {}
    for name in manifest.splits:
        totals = Totals(manifest, name)
        checks = _dark(totals), *(part.warnings(totals) for part in targets.reporters)
        for n, check in enumerate(checks if totals.known else ()):
            for code, text in check:  # A fault of the whole dataset is reported once.
                earlier = found.get((n, code))
                found[n, code] = f"{earlier} So too in {name}." if earlier else f"In {name}, {text}"
    return whole + [DataWarning(code, text) for (_, code), text in found.items()]


def _dark(totals: Totals) -> Iterator[DataWarning]:
    if pixels := totals.count("pixels"):
        brightness = math.sqrt(totals.counts("pixel_squares", 3).max() / pixels)
        if brightness < 12:
            yield DataWarning(
                "dark",
                f"the images are nearly black, at about {brightness:.0f} of 255. If they have more "
                "than 8 bits, choose a narrower pixels.window.",
            )
