"""Test-time flipping: the outputs for mirrored inputs, turned into those for the inputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from precomp.arrays import as_array
from precomp.errors import UsageError, suggest
from precomp.targets.checks import checked_numbers
from precomp.targets.yolo import is_target

__all__ = ["flip_back"]

_USUAL_OUTPUTS = ("heatmaps", "pafs", "labels", "grid")


def flip_back(outputs: Any, info: Mapping[str, Any]) -> Any:
    """Mirror a batch of outputs by the dataset's own rules, which `info = loader.info` holds.

    `outputs` is a dict keyed like the batch, or one array where the network has one output, in the
    loader's layout and at any stride. The result is of the same kind, and tensors keep their
    device, type and gradient. `labels` are scores or ids, and `grid` is YOLO's raw output.
    """
    if not (isinstance(info, Mapping) and "fields" in info):
        raise UsageError("flip_back(outputs, info) takes loader.info second.")
    if not info["flip"]:
        advice = (
            "The build turned it off, and `precomp inspect` prints why. Usually the names do not "
            "show which joints or classes swap: build with --set flip_pairs=... to list them, or "
            "with --set 'flip_pairs=[]' if none do."
            if info["recipe"]["flip"]
            else "Build it with --set flip=true."
        )
        raise UsageError(f"Flipping is off in this dataset, so it has no rule to flip by. {advice}")
    if isinstance(outputs, Mapping):
        return {key: _flipped(key, value, info) for key, value in outputs.items()}
    keys = [key for key in _USUAL_OUTPUTS if key in info["fields"]]
    if len(keys) != 1:
        raise UsageError("outputs must be a dict keyed like the batch, to say which is which.")
    return _flipped(keys[0], outputs, info)


def _flipped(key: str, value: Any, info: Mapping[str, Any]) -> Any:
    fields = info["fields"]
    known = [name for name in fields if name == "grid" or isinstance(fields[name]["flip"], Mapping)]
    if key not in known:
        raise UsageError(f"flip_back has no rule for {key!r}. {suggest(key, known)}")
    array = value if hasattr(value, "detach") else checked_numbers(key, value)
    rule, last = fields[key]["flip"], info["layout"] == "nhwc"
    if rule is None:
        return _mirrored_grid(array, last, info)
    if "channels" in rule:
        return _mirrored(key, array, last, "x", rule["channels"], rule["signs"])
    if len(fields[key]["shape"]) == 3:
        planes = _mirrored(key, array, last, rule["axis"], rule["planes"])
        return _renamed(key, planes, rule["classes"])
    if array.ndim == 3:
        plane = _mirrored(key, array[:, None], False, rule["axis"], [0])[:, 0]
        return _renamed(key, plane, rule["classes"])
    return _mirrored(key, array, last, rule["axis"], rule["classes"])


def _mirrored_grid(grid: Any, last: bool, info: Mapping[str, Any]) -> Any:
    """Mirror YOLO's raw output, whose anchors may have an axis of their own."""
    if grid.ndim != 5:
        return _mirrored("grid", grid, last, "x", *_grid_rule(info))
    count, depth, shape = len(info["anchors"]), 5 + len(info["classes"]), tuple(grid.shape)
    at = 3 if last else 1
    if shape[at : at + 2] != (count, depth):
        raise UsageError(
            f"grid with five axes must be a network's raw output, with axes of {count} anchors and "
            f"{depth} values in place of the channels. It is {shape}."
        )
    if depth == 6:  # With one class, a target has the same shape, and its tx is no logit.
        values = np.moveaxis(as_array(grid), (at, at + 1), (1, 2))
        if is_target(values) and values[:, :, 4].any():
            raise UsageError("grid is a batch's target. flip_back takes a network's raw output.")
    merged = grid.reshape(*shape[:at], count * depth, *shape[at + 2 :])
    return _mirrored("grid", merged, last, "x", *_grid_rule(info)).reshape(shape)


def _grid_rule(info: Mapping[str, Any]) -> tuple[list[int], list[int]]:
    """`sigmoid(-tx) = 1 - sigmoid(tx)`, so negating `tx` mirrors a centre within its cell."""
    slot = list(range(5 + len(info["classes"])))
    for a, b in info["class_flip_pairs"]:
        slot[5 + a], slot[5 + b] = 5 + b, 5 + a
    channels = [anchor * len(slot) + to for anchor in range(len(info["anchors"])) for to in slot]
    return channels, [1 if channel % len(slot) else -1 for channel in channels]


def _mirrored(
    key: str, maps: Any, last: bool, axis: str, channels: Sequence[int], signs: Sequence[int] = ()
) -> Any:
    """Reverse `axis`, and move channel `c` to `channels[c]`, times `signs[c]`."""
    if maps.ndim != 4 or maps.shape[3 if last else 1] != len(channels):
        shape = f"rows, columns, {len(channels)}" if last else f"{len(channels)}, rows, columns"
        raise UsageError(
            f"{key} must be (batch, {shape}), in the loader's layout, not {tuple(maps.shape)}."
        )
    origins = np.argsort(channels).tolist()
    moved = maps[..., origins] if last else maps[:, origins]
    if negated := [to for to, sign in zip(channels, signs, strict=False) if sign < 0]:
        moved[(..., negated) if last else (slice(None), negated)] *= -1
    along = (3 if axis == "x" else 2) - last
    return moved.flip(along) if hasattr(moved, "detach") else np.flip(moved, along).copy()


def _renamed(key: str, ids: Any, classes: Sequence[int]) -> Any:
    """Class `c` becomes `classes[c]`, and ignore stays."""
    if "int" not in str(ids.dtype):
        raise UsageError(f"{key} of the shape {tuple(ids.shape)} must be integer class ids.")
    places = [(ids == old, new) for old, new in enumerate(classes) if old != new]
    for place, new in places:
        ids[place] = new
    return ids
