"""An annotation kind owns its annotations, from a reader's record to a dataset's warnings.

Reading a dataset uses the kinds too, so their modules import kernels only inside methods.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from precomp.annotations.sample import Sample, Scene
from precomp.annotations.setup import Setup
from precomp.annotations.statistics import DataWarning, Reporter, Totals
from precomp.arrays import Array, Doubles, Flags
from precomp.fields import Field
from precomp.metrics.truth import Reader
from precomp.text.formatting import some_names
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import Recipe

if TYPE_CHECKING:
    from precomp.sources.decoder import AnnotationDecoder
    from precomp.sources.record import Record


class AnnotationKind(Reporter, ABC):
    name: ClassVar[str]
    """Recipes, targets and readers ask for the kind by this name."""
    per_object: ClassVar[bool] = False
    """Kinds that have a row for each object can share a recipe."""
    has_photo: ClassVar[bool] = True
    stored_as_views: ClassVar[bool] = True
    """If this is false, the recipe needs a `[crop]` table."""
    flip_axis: ClassVar[Literal["x", "y"]] = "x"
    truth_member: ClassVar[str]
    """Evaluation splits store `write_truth` in this member."""
    noun: ClassVar[str]
    """Reports count annotations in this unit, such as "boxes"."""
    category: ClassVar[tuple[str, str]] = "class", "classes"
    """Reports call one and several of `names` by these words."""

    def __init__(self, setup: Setup, leads: bool = True) -> None:
        """The recipe's first kind `leads`, and keeps the statistics that kinds have in common."""
        self.setup, self.recipe, self.leads = setup, setup.recipe, leads

    # Planning a build.

    @classmethod
    def checked_recipe(cls, recipe: Recipe) -> Recipe:
        """Return the recipe with any settings that the kind needs, or raise UsageError."""
        return recipe

    @abstractmethod
    def plan(self, splits: Mapping[str, Sequence["Record"]]) -> Setup:
        """Return the setup with the kind's flip rule and warnings, or raise for unusable data."""

    def fields(self, rows: int) -> tuple[Field, ...]:
        """Return fields that store the Scene attributes of their names, for `rows` objects."""
        return ()

    # Rendering.

    def read_files(
        self, record: "Record", decoder: "AnnotationDecoder"
    ) -> tuple["Record", dict[str, Any]]:
        """Return the record and `Sample.images`, from files that decide how the photo is read."""
        return record, {}

    @abstractmethod
    def load(self, sample: Sample, decoder: "AnnotationDecoder") -> None:
        """Add the annotations to a sample, in its pixels."""

    def focus_points(self, sample: Sample) -> list[tuple[float, float]]:
        """Return the points that a training view is placed on. Without any, it lies anywhere."""
        return []

    @abstractmethod
    def move(
        self, sample: Sample, to_canvas: Doubles, to_source: Doubles, canvas: tuple[int, int]
    ) -> dict[str, Any]:
        """Return the kind's attributes of the Scene of one view."""

    def frame_inputs(self, scenes: Any, size: tuple[int, int], last: bool) -> dict[str, Array]:
        """Return a Preprocessor's batch, for a kind with no photo. `last` moves channels last."""
        raise NotImplementedError

    # Evaluation.

    @abstractmethod
    def write_truth(self, sample: Sample) -> bytes:
        """Return the source's own labels, as an evaluation split stores them."""

    @abstractmethod
    def read_truth(self, read: Reader, index: int) -> Any:
        """Return what a target's `score` gets as the truth of a sample."""

    # Statistics and reports.

    @abstractmethod
    def measure(self, sample: Sample, scene: Scene) -> dict[str, Array]:
        """Return rows about a sample's plain view, which are joined over a task for `sums`.

        A build keeps them for later updates, so they should be small.
        """

    @abstractmethod
    def sums(self, rows: dict[str, Array]) -> dict[str, Any]:
        """Return fields of `Statistics`, as whole numbers or arrays of them."""

    def shown(self, scene: Scene) -> Flags:
        """Return, for each object, whether a view shows it."""
        return np.zeros(0, np.bool_)

    @property
    def names(self) -> Sequence[str]:
        return [each.name for each in self.setup.vocabulary.classes]

    @abstractmethod
    def present(self, row: Mapping[str, Array]) -> set[int]:
        """Return which of `names` a row of a batch shows. Previews choose samples by this."""

    @abstractmethod
    def describe_names(self, layout: Layout) -> tuple[str, str]:
        """Return a phrase about the joints or classes, and one about what a flip swaps."""

    def info(self) -> dict[str, Any]:
        """Return entries of the `info` of a Loader and of a Preprocessor."""
        return {}

    def class_flip_pairs(self, layout: Layout) -> list[tuple[int, int]]:
        return []

    def amount(self, count: int, total: int) -> str:
        """Return how much of the data one joint or class makes up, as text."""
        return f"{count:,}"

    def dataset_warnings(self, flips: bool) -> Iterator[DataWarning]:
        """Yield warnings that belong to no one split."""
        return iter(())

    def missing(
        self, totals: Totals, fix: Callable[[list[str]], str], optional: Collection[str] = ()
    ) -> Iterator[DataWarning]:
        """Warn of `names` that training never sees. `fix` gives the way out for a list of them."""
        if totals.name != "train":
            return
        manifest, names, noun = totals.manifest, self.names, self.category[1]
        counts = {n: Totals(manifest, n).counts(noun, len(names)) for n in manifest.splits}
        absent = [
            n for n, name in enumerate(names) if not counts["train"][n] and name not in optional
        ]
        if not absent:
            return
        # What is scored and never trained on matters most, and comes first.
        scored = [n for n in absent if any(each[n] for each in counts.values())]
        listed = [names[n] for n in dict.fromkeys(scored + absent)]
        also = f" Other splits have {len(scored):,} of them." if scored else ""
        way_out = "Build without --limit to count all labels." if manifest.limit else fix(listed)
        never = f"{noun} never {'appears' if len(absent) == 1 else 'appear'}"
        yield DataWarning(
            "missing",
            f"{len(absent):,} of {len(names):,} {never}: {some_names(listed)}.{also} {way_out}",
        )
