"""A build and `precomp inspect` both describe a dataset in these words."""

import json

from precomp.store.remote import Root
from precomp.text.formatting import counted
from precomp_schemas.fixes import by_phrase
from precomp_schemas.manifest import (
    Layout,
    Manifest,
    Problem,
)


def sides_text(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}"


def crop_text(layout: Layout) -> str:
    if layout.once:
        return f"{sides_text(layout.size)}, stored once"
    if layout.size == layout.canvas:
        return sides_text(layout.size)
    return f"{sides_text(layout.size)} from {sides_text(layout.canvas)}"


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
        for what, count in by_phrase(split.counts).items()
    ]
    return (["Skipped", *lines] if lines else ["Nothing was skipped."]) + (
        ["Corrected", *corrected] if corrected else []
    )


def _example(reason: str, problems: tuple[Problem, ...]) -> list[str]:
    return [f"    {problem.detail}" for problem in problems if problem.reason == reason][:1]
