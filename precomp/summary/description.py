"""What both a build and `precomp inspect` say about a dataset."""

import json
from collections.abc import Sequence

from precomp.skeletons.pairs import swapped_pairs
from precomp.store.remote import Root
from precomp.text.formatting import counted
from precomp_schemas.manifest import (
    BoxesField,
    Category,
    LabelsField,
    Layout,
    Manifest,
    Problem,
    Skeleton,
)
from precomp_schemas.recipe import Recipe


def sides_text(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}"


def crop_text(layout: Layout) -> str:
    if layout.size == layout.canvas:
        return sides_text(layout.size)
    return f"{sides_text(layout.size)} from {sides_text(layout.canvas)}"


def recipe_lines(
    recipe: Recipe,
    layout: Layout,
    skeleton: Skeleton | None,
    classes: Sequence[Category],
    cameras: Sequence[str],
) -> list[str]:
    names = [field.name for field in layout.fields]
    targets = ["one sample a person"] if recipe.person else []
    if not recipe.labels:
        targets.append(f"stride {recipe.stride}")
    if recipe.heatmaps:
        sigma = recipe.heatmaps.sigma
        cells = f"{sigma / recipe.stride:.3g} {'cell' if sigma == recipe.stride else 'cells'}"
        targets.append(f"heatmaps with sigma {sigma:g} px = {cells}")
    if recipe.pafs and "pafs" in names:
        targets.append(f"PAFs with half-width {recipe.pafs.half_width:g} px")
    if recipe.yolo:
        targets.append(f"boxes, and a grid of {counted(len(recipe.yolo.anchors), 'anchor')}")
    targets += ["loss mask"] * recipe.loss_mask + ["label maps"] * bool(recipe.labels)
    if cameras:
        targets.append(f"inputs from {some_names(cameras)}")

    if skeleton:
        what = f"{counted(len(skeleton.joints), 'joint')}, {counted(len(skeleton.limbs), 'limb')}"
        paired = {n for pair in skeleton.flip_pairs for n in pair}
        staying = [name for n, name in enumerate(skeleton.joints) if n not in paired]
        flip = (
            f"a flip swaps all joints but {some_names(staying)}" if staying else "a flip swaps all"
        )
        flip = flip if paired else "a flip swaps no joints"
    else:
        listed = [category.name for category in classes]
        what = f"{len(listed)} {'class' if len(listed) == 1 else 'classes'}: {some_names(listed)}"
        swaps = [f"{listed[a]} with {listed[b]}" for a, b in class_flip_pairs(layout)]
        flip = f"a flip swaps {some_names(swaps) or 'no classes'}"
    return [f"  {', '.join(targets)}", f"  {what}; {flip if layout.flip else 'no flips'}"]


def class_flip_pairs(layout: Layout) -> list[tuple[int, int]]:
    partners: tuple[int, ...] = ()
    for field in layout.fields:
        match field:
            case LabelsField(name="labels", flip=flip) if flip and not partners:
                partners = flip.classes
            case BoxesField(name="boxes", flip=order) if order and not partners:
                partners = order
    return list(swapped_pairs(partners))


def is_background(name: str) -> bool:
    return name.strip("_").lower() == "background"


def some_names(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def load_lines(root: Root, split: str) -> list[str]:
    folder = json.dumps(str(root), ensure_ascii=False)
    return [
        "Load it",
        "  from precomp import Loader",
        f'  loader = Loader({folder}, split="{split}", batch_size=32)',
    ]


def left_out_lines(manifest: Manifest) -> list[str]:
    """List each reason for leaving something out, with its count and one example."""
    splits, lines = manifest.splits, []
    for name, split in splits.items():
        for noun, counts, problems in (
            ("image", split.skipped, split.bad_samples),
            ("annotation", split.dropped_annotations, split.bad_annotations),
        ):
            for reason, count in counts.items():
                lines.append(f"  {name}: {counted(count, noun)}: {reason}")
                lines += _example(reason, problems)
    if any(split.bad_samples or split.bad_annotations for split in splits.values()):
        lines.append("  `precomp inspect --json` lists each one.")
    lines += [f"  not used: {what}" for what in manifest.unused]
    corrected = [
        f"  {name}: {count:,} {what}"
        for name, split in splits.items()
        for what, count in split.counts.items()
    ]
    return (["Skipped", *lines] if lines else ["Nothing was skipped."]) + (
        ["Corrected", *corrected] if corrected else []
    )


def _example(reason: str, problems: tuple[Problem, ...]) -> list[str]:
    return [f"    {problem.detail}" for problem in problems if problem.reason == reason][:1]
