"""An arm of the experiment says what is built, and which view is shown in each epoch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from experiments.accuracy.network import SIZE
from precomp import build
from precomp.loading.order.sampler import view_of

RECIPE = {"size": f"{SIZE}x{SIZE}", "margin": 8, "heatmaps.sigma": 4}
"""These change the `topdown` recipe. Its scales and rotations stay as they are."""


@dataclass(frozen=True)
class Arm:
    views: int | None = None
    """This is passed as `--views`. None leaves the default."""
    image: Literal["auto", "packed"] = "auto"
    shows: Literal["all", "second", "fresh"] = "all"
    """An arm shows all views in turn, or view 1 alone, or a new view in every epoch."""
    changes: dict[str, Any] = field(default_factory=dict)
    """These keys of the recipe change too."""

    def build(self, source: Path, work: Path, images: int, epochs: int, seed: int) -> Path:
        """Build the training split unless it exists, and return its folder."""
        views, draw = self.views, 1 + seed
        if self.shows == "fresh":
            # Seeds share this costly build. No view of it is seen twice, so none weighs much.
            views, draw = epochs + 1, 0
        parts = "train", images, views or "default", self.image, draw, *self.changes
        out = work / "-".join(map(str, parts))
        options = {"split": "train", "limit": images, "views": views, "image": self.image}
        _build(source, out, RECIPE | self.changes, seed=draw, **options)
        return out

    def loader_epoch(self, epoch: int, epochs: int, seed: int) -> int:
        """Return the loader's epoch to set. Its first epochs read the views in order."""
        if self.shows == "second":
            return next(e for e in (2 * epoch, 2 * epoch + 1) if view_of(e, 2) == 1)
        if self.shows == "fresh":
            return 1 + (epoch + 37 * seed) % epochs
        return epoch


ARMS = {
    "crop-and-flip": Arm(views=1),
    "1-augmented": Arm(views=2, shows="second"),
    "4-views": Arm(views=4),
    "4-spread": Arm(views=4, changes={"view.spread": True}),
    # The shift stands in for the other arms' crop, which moves by up to 4 of 64 pixels.
    "4-rotations": Arm(
        views=4, changes={"view.spread": True, "view.fresh": True, "view.shift": 4 / SIZE}
    ),
    "8-views": Arm(views=8),
    "16-views": Arm(views=16),
    "default": Arm(),
    "default-packed": Arm(image="packed"),
    "fresh": Arm(shows="fresh"),
}


def build_validation(source: Path, work: Path) -> Path:
    """Build the validation split with raw pixels, as a deployed network would see them."""
    out = work / "val"
    _build(source, out, RECIPE, split="val", image="raw")
    return out


def _build(src: Path, out: Path, keys: dict[str, Any], **options: Any) -> None:
    build("coco", src=src, out=out, recipe="topdown", set=keys, workers=1, quiet=True, **options)
