"""The statistics as bar charts. They are tables, so that their names and numbers are text."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from precomp.reports.page.markup import element
from precomp.reports.summary import size_range
from precomp.summary.statistics import split_statistics
from precomp_schemas.manifest import Manifest

Columns = dict[str, list[int]]
"""Each split's counts."""

_SINGLE_COUNTS = 10
"""Images with more objects than this are counted in ranges that double."""


def charts(manifest: Manifest) -> Iterator[Element]:
    values = {name: split_statistics(manifest, name) for name in manifest.splits}

    def columns(key: str) -> Columns:
        found = {name: each[key] for name, each in values.items() if key in each}
        length = max(map(len, found.values()), default=0)
        return {name: each + [0] * (length - len(each)) for name, each in found.items() if length}

    if manifest.skeleton and (joints := columns("joint_counts")):
        yield _chart("Labels of each joint", manifest.skeleton.joints, joints, flag_zeros=True)
    if classes := columns("class_counts"):
        first = "train" if "train" in classes else next(iter(classes))
        order = np.argsort(np.negative(classes[first]), kind="stable").tolist()
        yield _chart(
            f"{'Pixels' if manifest.recipe.labels else 'Boxes'} of each class",
            [manifest.classes[n].name for n in order],
            {name: [counts[n] for n in order] for name, counts in classes.items()},
            flag_zeros=True,
            weights=(first, [values[first]["class_weights"][n] for n in order]),
        )
    noun = "people" if manifest.skeleton else "boxes"
    if per_image := columns("objects_per_image"):
        yield _chart(f"Images by their number of {noun}", *_in_ranges(per_image))
    if sizes := columns("object_sizes"):
        used = np.flatnonzero(np.sum(list(sizes.values()), axis=0))
        rows = range(used[0], used[-1] + 1)
        title = f"{noun.capitalize()} by their longer side (a cell is {manifest.recipe.stride} px)"
        shown = {name: counts[rows.start : rows.stop] for name, counts in sizes.items()}
        yield _chart(title, list(map(size_range, rows)), shown)


def _in_ranges(per_image: Columns) -> tuple[list[str], Columns]:
    length = len(next(iter(per_image.values())))
    starts = [*range(_SINGLE_COUNTS), *(_SINGLE_COUNTS * 2**n for n in range(16))]
    starts = [start for start in starts if start < length]
    ends = [start - 1 for start in (*starts[1:], length)]
    names = [f"{a}" if a == b else f"{a} to {b}" for a, b in zip(starts, ends, strict=True)]
    return names, {name: np.add.reduceat(each, starts).tolist() for name, each in per_image.items()}


def _chart(
    title: str,
    names: Sequence[str],
    columns: Columns,
    flag_zeros: bool = False,
    weights: tuple[str, list[float]] | None = None,
) -> Element:
    """Each split's bars have a scale of their own."""
    heads = ["", *columns, *([f"weight in {weights[0]}"] if weights else ())]
    tops = {split: max(counts) or 1 for split, counts in columns.items()}
    rows = [element("tr", *(element("th", head, scope="col") for head in heads))]
    for n, name in enumerate(names):
        cells = [
            element(
                "td",
                f"{counts[n]:,}",
                kind="bar none" if flag_zeros and not counts[n] else "bar",
                style=f"--share:{counts[n] / tops[split]:.1%}",
            )
            for split, counts in columns.items()
        ]
        cells += [element("td", f"{weights[1][n]:.3g}")] if weights else []
        rows.append(element("tr", element("th", name, scope="row"), *cells))
    table = element("div", element("table", *rows), kind="scrolls", tabindex="0")
    return element("figure", element("figcaption", title), table, kind="chart")
