"""A setup holds what is settled about a dataset, for its annotation kinds and targets."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from precomp.fields import LabelsFlip
from precomp_schemas.manifest import Skeleton
from precomp_schemas.recipe import Recipe
from precomp_schemas.vocabulary import Vocabulary


@dataclass(frozen=True)
class Setup:
    """Only a build fills in the members from `flip` on. A built dataset's fields hold them."""

    recipe: Recipe
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    skeleton: Skeleton | None = None
    """Targets are rendered for this skeleton, which may differ from the source's."""
    flip: bool = False
    joint_partners: tuple[int, ...] | None = None
    class_partners: tuple[int, ...] | None = None
    inputs_flip: LabelsFlip | None = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def of_saved(
        cls, recipe: Recipe, skeleton: Skeleton | None, source_joints: tuple[str, ...], **words: Any
    ) -> Self:
        """Return the setup of saved settings. Without `source_joints`, they are the skeleton's."""
        source = skeleton and Skeleton(source_joints or skeleton.joints, ())
        return cls(recipe, Vocabulary(source, **words), skeleton)

    def has_other_limbs(self, skeleton: Skeleton | None) -> bool:
        return bool(skeleton and self.skeleton and skeleton.limbs != self.skeleton.limbs)

    @property
    def source_joints(self) -> tuple[str, ...]:
        return self.vocabulary.skeleton.joints if self.vocabulary.skeleton else ()

    def without_flip(self, why: Exception) -> Self:
        return replace(self, flip=False, warnings=(*self.warnings, f"Flipping is off: {why}"))
