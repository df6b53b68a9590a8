"""A recipe with a `[crop]` table stores each image once, and any other stores views."""

from collections.abc import Mapping
from typing import Any

from precomp.errors import UsageError
from precomp_schemas.recipe import MIN_AREA

_MARGIN = 64
_GREY = 128, 128, 128


def choose_storing(values: dict[str, Any], changes: Mapping[str, Any], needs_views: str) -> None:
    """Convert a recipe's values, in place, to the form that the user's `changes` ask for.

    The new form keeps the old one's fit and range of scales. `needs_views` names an option of the
    build that only views can serve.
    """
    given = {key.partition(".")[0]: key for key, value in changes.items() if value is not False}
    for_views = given.get("view") or given.get("margin") or needs_views
    if for_views and "crop" in given:
        raise UsageError(
            f"{given['crop']} stores each image once, and {for_views} needs stored views. Leave "
            "out one of them."
        )
    crop = values.get("crop")
    if isinstance(crop, dict) and (for_views or changes.get("crop") is False):
        if for_views and changes.get("crop") is not False:
            _check_same_variety(crop, for_views)
        _to_views(values, crop)
    elif crop is None and "crop" in given:
        _to_once(values, changes)


def _check_same_variety(crop: dict[str, Any], reason: str) -> None:
    if crop.get("mosaic") or crop.get("area") or crop.get("fit") == "none":
        raise UsageError(
            f"{reason} needs stored views, which cannot give what this recipe's [crop] draws each "
            "epoch. Leave it out, or store views all the same with --set crop=false."
        )


def _to_views(values: dict[str, Any], crop: dict[str, Any]) -> None:
    del values["crop"]
    values.setdefault("margin", _MARGIN)
    fit = "short" if crop.get("fit") == "short" else "long"
    values.setdefault("view", {"fit": fit, "scale": crop.get("scale", 1)})


def _to_once(values: dict[str, Any], changes: Mapping[str, Any]) -> None:
    values.pop("margin", None)
    view, grid = values.pop("view", None), values.get("yolo")
    values["crop"] = crop = {"padding": _GREY, "min_side": 0, "min_area": MIN_AREA, "shift": 0.1}
    if isinstance(view, dict):
        if view.get("rotation") and "person" not in values:
            raise UsageError(
                "its view.rotation is something that only stored views can give. Leave out the "
                "keys of crop, or start from another of `precomp recipes`."
            )
        crop |= {"fit": view.get("fit", "short"), "scale": view.get("scale", 1)}
    if isinstance(grid, dict):
        crop["min_area"] = changes.get("yolo.min_area", grid.get("min_area", MIN_AREA))
