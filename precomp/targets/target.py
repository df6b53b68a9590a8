"""These protocols say what a target is. docs/own-targets.md explains them."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

from precomp.annotations.sample import Scene
from precomp.annotations.setup import Setup
from precomp.annotations.statistics import Reporter
from precomp.arrays import Array
from precomp.errors import UsageError
from precomp.fields import Field
from precomp.metrics.oks_nms import OKS_NMS
from precomp.metrics.outputs import Outputs, Window
from precomp_schemas.recipe import Recipe

if TYPE_CHECKING:
    from precomp.sources.record import Record

ImageSize = Callable[["Record", Recipe], tuple[int, int]]
"""This function reads the width and height of a record's image, or raises BadSample."""
MOST_DRAWN = 20
"""Only this many people or boxes are drawn, since an untrained network finds them everywhere."""

Result = dict[str, Array]
"""A result holds what a network found in one sample, in the source image's coordinates."""


class Target(Protocol):
    """A target may also have `needs`, the names of the annotation kinds that it is made from."""

    @property
    def field(self) -> Field:
        """The field says how the target is stored, cropped and flipped."""

    def render(self, scene: Scene) -> Array: ...


@runtime_checkable
class Decodes(Protocol):
    """A target that decodes may also have `outputs`, the keys to read in place of its field's."""

    def decode(self, outputs: Outputs) -> Sequence[Result]:
        """Return a result for each sample of a batch."""


@runtime_checkable
class Scores(Decodes, Protocol):
    """A target that scores may also have `measure(outputs, truths)`, to keep less than `decode`.

    Where large images are cut into windows, it needs `merge(results, windows)`, which returns one
    image's result from those of its windows.
    """

    def score(self, results: Sequence[Any], truths: Sequence[Any]) -> dict[str, float]:
        """Return metrics, given a result and the source's own labels for each sample of a split."""


def output_keys(target: Any) -> tuple[str, ...]:
    return tuple(getattr(target, "outputs", None) or (target.field.name,))


def optional_keys(targets: Iterable[Any]) -> list[str]:
    """Return the outputs that some targets read if they are given, such as the masks of boxes."""
    return [key for target in targets for key in getattr(target, "optional_outputs", ())]


def merged(target: Any, results: Sequence[Any], windows: Sequence[Window]) -> Any:
    """Return one image's result, given those of its windows in reading order."""
    if hasattr(target, "merge"):
        return target.merge(results, windows)
    if len(results) > 1:
        raise UsageError(
            f'crop.fit = "none" cuts large images into windows, so {type(target).__name__} needs '
            "the method merge(results, windows)."
        )
    return results[0]


def one_each(target: Any, results: Sequence[Any], outputs: Outputs) -> Sequence[Any]:
    if len(results) != len(outputs.index):
        raise UsageError(
            f"{type(target).__name__}.decode gave {len(results)} results for {len(outputs.index)} "
            "samples. Leave out the rows that pad a batch, with outputs.unpadded(array)."
        )
    return results


def named_apart(target: Any, values: dict[str, Any], taken: Container[str]) -> dict[str, Any]:
    """Put the target's key before those of its names that an earlier target has taken."""
    prefix = f"{output_keys(target)[0]}_"
    return {prefix * (name in taken) + name: value for name, value in values.items()}


@dataclass(frozen=True)
class DecodeOptions:
    """These arguments of Evaluator and `Preprocessor.decode` go to the built-in targets."""

    conf: float = 0.14
    nms: float = 0.5
    sigmas: Any = None
    pck_threshold: float = 0.1
    pckh_threshold: float = 0.5
    max_detections: int | None = None
    most_objects: int = 0
    """No sample has more objects than this, and the limits on detections follow it."""
    resolution: str = "source"
    rle: bool = False
    oks_nms: float = OKS_NMS


class BuiltInTarget(Reporter):
    """A built-in target is made from its recipe table, and may report on the dataset."""

    fitted: ClassVar[tuple[str, ...]] = ()
    """`fit` replaces "auto" in these keys of the table, from the training split."""

    def __init__(self, setup: Setup, options: DecodeOptions) -> None:
        self.setup, self.recipe, self.options = setup, setup.recipe, options

    @property
    def needs(self) -> tuple[str, ...]:
        return ("keypoints",)

    def check(self) -> None:
        """Raise UsageError if the table does not go with the rest of the recipe."""

    @property
    def field(self) -> Field:
        raise NotImplementedError

    @property
    def fields(self) -> tuple[Field, ...]:
        """At most one of a target's fields is stored. The loader fills the others."""
        return (self.field,)

    def render(self, scene: Scene) -> Array:
        raise NotImplementedError

    def fit(self, training: Sequence["Record"], image_size: ImageSize) -> tuple[Recipe, str]:
        """Return the recipe with values for the `fitted` keys, and a line for the plan."""
        raise NotImplementedError

    def recipe_warnings(self) -> Iterator[str]:
        return iter(())

    def count(self, scene: Scene) -> dict[str, int]:
        """Return what a sample's plain view adds to fields of `Statistics`."""
        return {}

    def objects_to_draw(self, outputs: Outputs) -> dict[str, list[Array]]:
        """Return, by batch key, each sample's decoded objects in input pixels, for `draw`."""
        return {}

    def info(self) -> dict[str, Any]:
        """Return entries of `loader.info`."""
        return {}
