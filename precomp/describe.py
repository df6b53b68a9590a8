"""What both a build and `precomp inspect` say about a dataset."""

from precomp.text import counted
from precomp_schemas.manifest import Layout, Problem, Skeleton, Split
from precomp_schemas.recipe import Recipe


def sides_text(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}"


def crop_text(layout: Layout) -> str:
    if layout.size == layout.canvas:
        return sides_text(layout.size)
    return f"{sides_text(layout.size)} from {sides_text(layout.canvas)}"


def recipe_lines(recipe: Recipe, skeleton: Skeleton | None, flip: bool) -> list[str]:
    skeleton = skeleton or Skeleton((), ())
    targets = [f"stride {recipe.stride}"]
    if recipe.heatmaps:
        sigma = recipe.heatmaps.sigma
        cells = f"{sigma / recipe.stride:.3g} {'cell' if sigma == recipe.stride else 'cells'}"
        targets.append(f"heatmaps with sigma {sigma:g} px = {cells}")
    if recipe.pafs and skeleton.limbs:
        targets.append(f"PAFs with half-width {recipe.pafs.half_width:g} px")
    if recipe.loss_mask:
        targets.append("loss mask")
    flipping = f"a flip swaps {counted(len(skeleton.flip_pairs), 'pair')}" if flip else "no flips"
    return [
        f"  {', '.join(targets)}",
        f"  {counted(len(skeleton.joints), 'joint')}, {counted(len(skeleton.limbs), 'limb')}; "
        + flipping,
    ]


def left_out_lines(splits: dict[str, Split]) -> list[str]:
    """Each reason with its count and one example."""
    lines = []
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
    return ["Skipped", *lines] if lines else ["Nothing was skipped."]


def _example(reason: str, problems: tuple[Problem, ...]) -> list[str]:
    return [f"    {problem.detail}" for problem in problems if problem.reason == reason][:1]
