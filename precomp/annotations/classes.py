"""Annotation kinds that have classes share their flip rule, statistics and warnings."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from precomp.annotations.kind import AnnotationKind
from precomp.annotations.setup import Setup
from precomp.annotations.statistics import Totals
from precomp.skeletons.pairs import class_partners, example, swapped_pairs
from precomp.skeletons.sides import UnclearSides, mirror_partners
from precomp.text.formatting import shell_word, some_names
from precomp_schemas.manifest import Layout
from precomp_schemas.vocabulary import Origin

if TYPE_CHECKING:
    from precomp.sources.record import Record

_MAY_HAVE_SIDE = re.compile(r"(?i:left|right)|(?<![a-zA-Z])[lr](?![a-z])|(?<![A-Z])[LR](?![a-z])")


class KindWithClasses(AnnotationKind):
    class_field: ClassVar[str]
    """The field of this name stores the classes."""

    def plan(self, splits: Mapping[str, Sequence["Record"]]) -> Setup:
        if not self.setup.flip:
            return self.setup
        pairs = self.recipe.flip_pairs if self.leads else "auto"  # Else they name joints.
        try:
            partners = class_partners(self.names, pairs)
            if pairs == "auto":
                _check_sides_kept(self.setup.vocabulary.origins, partners)
        except UnclearSides as why:
            return self.setup.without_flip(why)
        return replace(self.setup, class_partners=partners)

    def class_flip_pairs(self, layout: Layout) -> list[tuple[int, int]]:
        (field,) = (field for field in layout.fields if field.name == self.class_field)
        return list(swapped_pairs(field.class_partners))

    def describe_names(self, layout: Layout) -> tuple[str, str]:
        names = self.names
        swaps = [f"{names[a]} with {names[b]}" for a, b in self.class_flip_pairs(layout)]
        what = f"{len(names)} {self.category[len(names) != 1]}: {some_names(names)}"
        return what, f"a flip swaps {some_names(swaps) or 'no classes'}"

    def class_statistics(self, totals: Totals) -> dict[str, Any]:
        """Return each class's count, and as its weight the median count over its own."""
        counts, layout = totals.counts("classes", len(self.names)), totals.split.layout
        seen, weights = counts.astype(np.float64), np.zeros(len(counts))
        for a, b in self.class_flip_pairs(layout) if layout.flip else ():
            seen[[a, b]] = (seen[a] + seen[b]) / 2  # Flips show these equally often.
        if seen.any():
            weights[seen > 0] = np.median(seen[seen > 0]) / seen[seen > 0]
        return {"class_counts": counts.tolist(), "class_weights": weights.tolist()}

    def fix_missing(self, absent: list[str]) -> str:
        if self.recipe.classes.keep:
            return "Add labels, or take them out of classes.keep."
        dropped = [*self.recipe.classes.drop, *absent]
        value = json.dumps(dropped, ensure_ascii=False) if len(dropped) <= 6 else "[...]"
        setting = shell_word(f"classes.drop={value}")
        return f"Check the class ids against the list of classes, add labels, or --set {setting}."


def _check_sides_kept(origins: Sequence[Origin], partners: tuple[int, ...]) -> None:
    """Check that a left hand is still a right one in a mirror after both were renamed."""
    for (name, n), (other, mirrored) in _mirror_pairs(origins):
        if n is not None and partners[n] != mirrored:
            raise UnclearSides(
                f"{name!r} is {other!r} in a mirror, and the new names do not say so. To turn it "
                f"on, name the classes that swap, as in {example('flip_pairs', 'a', 'b')}."
            )


def _mirror_pairs(origins: Sequence[Origin]) -> Iterator[tuple[Origin, Origin]]:
    """Try each pair alone, so that an unclear name, such as "keep right", hides no others."""
    sided = [each for each in origins if _MAY_HAVE_SIDE.search(each[0])]
    for pair in itertools.permutations(sided, 2):
        with suppress(UnclearSides):
            if mirror_partners([name for name, _ in pair], loose=False) == (1, 0):
                yield pair
