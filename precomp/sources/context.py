"""All the sources of one build share a recipe, and must agree on joints, classes and cameras."""

from collections.abc import Collection, Container
from pathlib import Path

from precomp.errors import DataError
from precomp.skeletons.joining import JointList
from precomp.sources.classes.numbering import ClassList
from precomp.sources.classes.table import ClassTable
from precomp.sources.splits.holdout import Holdout
from precomp.sources.splits.names import TRAIN, VAL
from precomp_schemas.manifest import CameraInputs, Category, Colour
from precomp_schemas.recipe import Recipe
from precomp_schemas.vocabulary import Vocabulary


class ReadContext:
    """Each source adds its joints and classes here, and must have the first one's cameras."""

    def __init__(
        self,
        recipe: Recipe,
        annotations: Collection[str],
        holdout: Holdout | None = None,
        several: bool = False,
    ) -> None:
        self.recipe = recipe
        self.annotations = annotations
        """The records are to have these kinds of annotation."""
        self.holdout = holdout
        self.joints = JointList(recipe)
        self.classes = ClassList(recipe, several)
        self.unused: list[str] = []
        """This has a sentence for each folder, list, file or field that a reader leaves unused.

        The manifest keeps them, so paths are relative to the dataset's folder.
        """
        self._first = Path()
        self._cameras: tuple[str, ...] = ()
        self._input_classes: tuple[Category, ...] = ()
        self._camera_inputs: CameraInputs | None = None
        self._colours: dict[int | None, Colour] = {}
        self._input_palette: dict[str, Colour] = {}

    def vocabulary(self) -> Vocabulary:
        """Return the names of the joints, classes and cameras, once all sources are read."""
        classes, origins = self.classes.classes(), tuple(self.classes.origins.items())
        skeleton = self.joints.skeleton if "keypoints" in self.annotations else None
        cameras = self._cameras, self._input_classes
        palette = {c.name: self._colours[n] for n, c in enumerate(classes) if n in self._colours}
        palette = self._input_palette | palette
        return Vocabulary(skeleton, classes, *cameras, origins, palette, self._camera_inputs)

    def divides(self, splits: Container[str]) -> bool:
        """Return whether a source with these splits has some training images held out."""
        return self.holdout is not None and TRAIN in splits and VAL not in splits

    def is_scored(self, split: str, splits: Container[str]) -> bool:
        """Return whether a split's images may be scored, and so keep their annotations."""
        return split != TRAIN or self.divides(splits)

    def labelled(self, table: ClassTable, source: Path) -> ClassTable:
        """Return a source's class table with the build's class numbers."""
        assert self.recipe.labels
        numbers = self.classes.labels(table.classes, source)
        for colour, n in table.colours:
            if n is not None and not self.classes.drops(table.classes[n].name):
                self.add_colour(numbers[n], colour)
        return table.labelled(numbers, self.recipe.labels.ignore)

    def add_colour(self, number: int | None, colour: Colour) -> None:
        """Record a class's own colour for pictures. The first that it is given stands."""
        self._colours.setdefault(number, colour)

    def fit_cameras(
        self, cameras: tuple[str, ...], table: ClassTable, config: Path, inputs: CameraInputs | None
    ) -> None:
        if not self._cameras:
            self._first, self._cameras, self._input_classes = config, cameras, table.classes
            self._camera_inputs = inputs
            named = [
                (table.classes[n].name, colour) for colour, n in table.colours if n is not None
            ]
            self._input_palette = dict(reversed(named))
        elif inputs != self._camera_inputs:
            self._camera_inputs = None  # A Preprocessor could not tell whose scenes it gets.
        for what, first, other in (
            ("cameras", self._cameras, cameras),
            ("input classes", *([c.name for c in t] for t in (self._input_classes, table.classes))),
        ):
            if first != other:
                raise DataError(
                    f"{self._first} has the {what} {', '.join(first)}, and {config} has "
                    f"{', '.join(other)}. List the same in both, in one order."
                )
