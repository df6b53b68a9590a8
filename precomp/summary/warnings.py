"""Warnings about a built dataset, from its manifest alone. Each names a way out.

The limits leave room for what sound public datasets show, and docs/inspecting.md lists them.
"""

import json
import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from precomp.skeletons.pairs import example, swapped_pairs
from precomp.skeletons.sides import UnclearSides, mirror_partners
from precomp.summary.description import is_background, some_names
from precomp.summary.statistics import Totals
from precomp.text.formatting import shell_word
from precomp_schemas.manifest import Manifest, Skeleton, Split
from precomp_schemas.statistics import LENGTH_UNIT

_UNKNOWN_PIXELS = "label pixels of no class, now ignore"
_DROPPED_BOXES = "box outside the image"
_FEW = 5
"""Fewer objects than this show no pattern."""


def all_warnings(manifest: Manifest) -> list[str]:
    """Those that the build's plan gave, then those that its statistics give."""
    return [*manifest.warnings, *data_warnings(manifest)]


def data_warnings(manifest: Manifest) -> list[str]:
    warnings = list(_unswapped(manifest))
    totals = {name: Totals(split) for name, split in manifest.splits.items()}
    found: dict[str, str] = {}
    for name, split in manifest.splits.items():
        if totals[name].known:
            for kind, text in _split_warnings(manifest, name, split, totals):
                # A fault of the whole dataset is told once.
                found[kind] = f"{found[kind]} So too in {name}." if kind in found else text
    return [*warnings, *found.values()]


Found = Iterator[tuple[str, str]]
"""Kinds of fault, with their warnings."""


def _split_warnings(
    manifest: Manifest, name: str, split: Split, everywhere: dict[str, Totals]
) -> Found:
    totals = everywhere[name]
    checks = [_dark(totals)]
    if name == "train":
        checks.append(_missing(manifest, everywhere))
    if manifest.recipe.labels:
        checks.append(_label_maps(split, totals))
    else:
        checks += [_empty(manifest, name, totals), _objects(manifest, split, totals)]
    if manifest.skeleton:
        checks += [_sides(manifest.skeleton, totals), _limbs(manifest.skeleton, totals)]
    return ((kind, f"In {name}, {text}") for check in checks for kind, text in check)


def _unswapped(manifest: Manifest) -> Iterator[str]:
    skeleton = manifest.skeleton
    if skeleton and any(split.layout.flip for split in manifest.splits.values()):
        given = set(map(frozenset, skeleton.flip_pairs))
        with suppress(UnclearSides):
            named = swapped_pairs(mirror_partners(skeleton.joints))
            for a, b in [pair for pair in named if frozenset(pair) not in given][:1]:
                yield (
                    f"A flip does not swap {skeleton.joints[a]!r} with {skeleton.joints[b]!r}, so "
                    "mirrored samples have their sides wrong. Add them to flip_pairs, or build "
                    "with --set flip_pairs=auto."
                )


def _missing(manifest: Manifest, everywhere: dict[str, Totals]) -> Found:
    noun, names = "classes", tuple(each.name for each in manifest.classes)
    if manifest.skeleton:
        noun, names = "joints", manifest.skeleton.joints
    counts = {name: totals.counts(noun, len(names)) for name, totals in everywhere.items()}
    absent = np.flatnonzero(counts["train"] == 0).tolist()
    if manifest.recipe.yolo:  # Some tools list a background, which has no boxes.
        absent = [n for n in absent if not is_background(names[n])]
    if not absent:
        return
    # What is scored and never trained on matters most, and comes first.
    scored = [n for n in absent if any(each[n] for each in counts.values())]
    listed = [names[n] for n in dict.fromkeys(scored + absent)]
    also = f" Other splits have {len(scored):,} of them." if scored else ""
    if manifest.limit:
        fix = "Build without --limit to count all labels."
    elif manifest.skeleton:
        fix = "Add labels, or take those joints out of the annotations."
    elif manifest.recipe.classes.keep:
        fix = "Add labels, or take them out of classes.keep."
    else:
        dropped = [*manifest.recipe.classes.drop, *listed]
        value = json.dumps(dropped, ensure_ascii=False) if len(dropped) <= 6 else "[...]"
        setting = shell_word(f"classes.drop={value}")
        fix = f"Check the class ids against the list of classes, add labels, or --set {setting}."
    never = f"{noun} never {'appears' if len(absent) == 1 else 'appear'}"
    yield "missing", f"{len(absent):,} of {len(names):,} {never}: {some_names(listed)}.{also} {fix}"


def _empty(manifest: Manifest, name: str, totals: Totals) -> Found:
    images, bare = totals.counts("per_image").sum(), totals.counts("per_image", 1)[0]
    labelled = totals.counts("joints" if manifest.skeleton else "classes").any()
    if name in ("train", "val") and not labelled:
        yield "empty", "no image has a label. Check that its annotations are the right ones."
    elif name == "train" and _over(bare, images, 0.5):
        yield (
            "bare",
            f"{bare:,} of {images:,} images have no box. Unless they are meant as background, "
            "check that the labels name their images.",
        )


def _objects(manifest: Manifest, split: Split, totals: Totals) -> Found:
    recipe, objects = manifest.recipe, totals.counts("sizes").sum()
    dropped = split.dropped_annotations.get(_DROPPED_BOXES, 0)
    outside = totals.count("outside") + dropped
    labels = totals.counts("joints").sum() if manifest.skeleton else objects + dropped
    if _over(outside, labels, 0.05):
        what = "joints lie outside" if manifest.skeleton else "boxes reach outside"
        form = "x and y are not swapped" if manifest.skeleton else "sizes are not given as corners"
        yield (
            "outside",
            f"{outside:,} of {labels:,} {what} their images. Check that {form}, and that the "
            "annotations have the widths and heights that the labels were made at.",
        )
    small, crowded = totals.count("small"), totals.count("crowded")
    if _over(small, objects, 0.5 if recipe.yolo else 0.2):
        yield (
            "small",
            f"{small:,} of {objects:,} {'boxes' if recipe.yolo else 'people'} are smaller than a "
            f"cell of {recipe.stride} px. Check that the labels are in pixels, or --set a larger "
            "size or a smaller stride.",
        )
    elif _over(crowded, objects, 0.4):
        yield (
            "crowded",
            f"{crowded:,} of {objects:,} boxes are missing from the grid, since another has their "
            "cell and anchor. Remove repeated labels, or --set a larger size, or yolo.anchors "
            "that fit the boxes.",
        )


def _label_maps(split: Split, totals: Totals) -> Found:
    unknown, pixels = split.counts.get(_UNKNOWN_PIXELS, 0), totals.count("label_pixels")
    if _over(unknown, pixels, 0.005):
        yield (
            "unknown",
            f"{unknown / pixels:.1%} of the label pixels have unknown colours or ids, and are "
            "ignored. Add them to the table of --classes, or --set a larger "
            "labels.colour_tolerance. Labels that were resized smoothly must be exported again.",
        )


def _dark(totals: Totals) -> Found:
    if pixels := totals.count("pixels"):
        brightness = math.sqrt(totals.counts("pixel_squares", 3).max() / pixels)
        if brightness < 12:
            yield (
                "dark",
                f"the images are nearly black, at about {brightness:.0f} of 255. If they have more "
                "than 8 bits, choose a narrower pixels.window.",
            )


def _sides(skeleton: Skeleton, totals: Totals) -> Found:
    names, count = skeleton.joints, len(skeleton.limbs)
    backs, people = totals.count("backs"), totals.count("backs") + totals.count("fronts")
    if _mostly(backs, people, 0.6):
        yield (
            "backs",
            f"left and right look swapped: by their labels, {backs:,} of {people:,} people are "
            "seen from behind. Left is the person's own, and not the viewer's. If the preview "
            "shows it the other way, swap the sides in the joints' names.",
        )
    counts = (totals.counts(field, count) for field in ("crossed", "limb_pairs"))
    rows = zip(skeleton.limbs, *counts, strict=True)
    crossed = [
        (f"{names[a]} to {names[b]}", n, of) for (a, b), n, of in rows if _mostly(n, of, 0.75)
    ]
    for limb, times, pairs in crossed[:1]:
        others = f" So do {some_names([each[0] for each in crossed[1:]], 3)}." * (len(crossed) > 1)
        yield (
            "crossed",
            f"the limb from {limb} crosses to the other side in {times:,} of {pairs:,} people."
            f"{others} Left and right look swapped at one end: check the order of the joints' "
            "names, and the skeleton.",
        )


def _limbs(skeleton: Skeleton, totals: Totals) -> Found:
    names, limbs = skeleton.joints, skeleton.limbs
    counts, sums = (totals.counts(field, len(limbs)) for field in ("limbs", "limb_lengths"))
    lengths = sums / counts.clip(1) / LENGTH_UNIT
    # Among a few joints, or with many limbs, a right skeleton is as long as any other.
    telling = 8 <= len(names) >= len(limbs) / 2 and counts.max(initial=0) >= _FEW
    if telling and sums.sum() / counts.sum() > 0.7 * LENGTH_UNIT:
        a, b = limbs[lengths.argmax()]
        yield (
            "limbs",
            "the skeleton looks wrong: its limbs are about as long as lines between random "
            f"joints, and the longest is from {names[a]} to {names[b]}. Check that the joints' "
            "names are in the order of the keypoints, or give the limbs, as in "
            f"{example('limbs', names[0], names[1])}.",
        )


def _over(part: int, whole: int, share: float) -> bool:
    return part >= _FEW and part > share * whole


def _mostly(part: int, whole: int, share: float) -> bool:
    """Over the share, and three standard deviations more than a coin would give."""
    return _over(part, whole, share) and part - whole / 2 >= 1.5 * math.sqrt(whole)
