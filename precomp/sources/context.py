"""All the sources of one build share a recipe, and must agree on joints, classes and cameras."""

from collections.abc import Collection, Container, Iterable
from pathlib import Path

from precomp.errors import DataError
from precomp.skeletons.layout import joint_layout
from precomp.skeletons.sides import joint_key
from precomp.sources.classes.numbering import ClassList
from precomp.sources.classes.table import ClassTable
from precomp.sources.splits.holdout import Holdout
from precomp.sources.splits.names import TRAIN, VAL
from precomp_schemas.manifest import Category, Skeleton
from precomp_schemas.recipe import Recipe
from precomp_schemas.vocabulary import Vocabulary


class ReadContext:
    """The first file that is read sets the joints and cameras, and later ones are fitted to it."""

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
        self.classes = ClassList(recipe, several)
        self.unused: list[str] = []
        """This has a sentence for each folder, list, file or field that a reader leaves unused.

        The manifest keeps them, so paths are relative to the dataset's folder.
        """
        self._first = Path()
        self._skeleton: Skeleton | None = None
        self._cameras: tuple[str, ...] = ()
        self._input_classes: tuple[Category, ...] = ()

    def vocabulary(self) -> Vocabulary:
        """Return the names of the joints, classes and cameras, once all sources are read."""
        classes, origins = self.classes.classes(), tuple(self.classes.origins.items())
        return Vocabulary(self._skeleton, classes, self._cameras, self._input_classes, origins)

    def divides(self, splits: Container[str]) -> bool:
        """Return whether a source with these splits has some training images held out."""
        return self.holdout is not None and TRAIN in splits and VAL not in splits

    def is_scored(self, split: str, splits: Container[str]) -> bool:
        """Return whether a split's images may be scored, and so keep their annotations."""
        return split != TRAIN or self.divides(splits)

    def labelled(self, table: ClassTable, source: Path) -> ClassTable:
        """Return a source's class table with the build's class numbers."""
        assert self.recipe.labels
        return table.labelled(self.classes.labels(table.classes, source), self.recipe.labels.ignore)

    def fit_cameras(self, cameras: tuple[str, ...], table: ClassTable, config: Path) -> None:
        if not self._cameras:
            self._first, self._cameras, self._input_classes = config, cameras, table.classes
        for what, first, other in (
            ("cameras", self._cameras, cameras),
            ("input classes", *([c.name for c in t] for t in (self._input_classes, table.classes))),
        ):
            if first != other:
                raise DataError(
                    f"{self._first} has the {what} {', '.join(first)}, and {config} has "
                    f"{', '.join(other)}. List the same in both, in one order."
                )

    def fit_joints(self, skeleton: Skeleton, file: Path) -> list[int]:
        """For each of the build's joints, its place among this file's."""
        if self._skeleton is None:
            self._first, self._skeleton = file, skeleton
        joints = self._skeleton.joints
        order = self._order(joints, skeleton.joints, file)
        limbs = tuple((order.index(a), order.index(b)) for a, b in skeleton.limbs)
        if not self._skeleton.limbs:
            self._skeleton = Skeleton(joints, limbs)
        elif limbs and self.recipe.pafs:
            ours, theirs = map(self._limb_names, (self._skeleton, Skeleton(joints, limbs)))
            if ours != theirs:
                only = sorted(ours - theirs), sorted(theirs - ours)
                raise DataError(
                    f"{self._difference('limbs', *only, file)} Make them agree, or give the limbs "
                    "with --set limbs=..."
                )
        return order

    def _order(self, ours: tuple[str, ...], theirs: tuple[str, ...], file: Path) -> list[int]:
        if ours == theirs:
            return list(range(len(ours)))
        for key in (str, joint_key):  # As they are written, or else in any spelling.
            places = {key(name): n for n, name in enumerate(theirs)}
            if len(places) == len(theirs) and sorted(places) == sorted(map(key, ours)):
                return [places[key(name)] for name in ours]
        shared = set(map(joint_key, ours)) & set(map(joint_key, theirs))
        only = [
            [name for name in names if joint_key(name) not in shared] for names in (ours, theirs)
        ]
        if not any(only):  # A name is repeated, so the lists must be alike.
            only = [list(ours), list(theirs)]
        raise DataError(
            f"{self._difference('joints', only[0], only[1], file)} Name them alike in both, or "
            "build each alone."
        )

    def _limb_names(self, skeleton: Skeleton) -> set[str]:
        """Of the limbs that would be rendered, whichever way each points."""
        drawn = joint_layout(skeleton, self.recipe).skeleton
        return {" to ".join(drawn.joints[n] for n in sorted(limb)) for limb in drawn.limbs}

    def _difference(self, what: str, ours: Iterable[str], theirs: Iterable[str], file: Path) -> str:
        sides = (("first", ", ".join(ours)), ("second", ", ".join(theirs)))
        only = "".join(f" Only the {side} has: {names}." for side, names in sides if names)
        return f"{self._first} and {file} have different {what}.{only}"
