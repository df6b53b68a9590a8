"""A network's raw outputs in the form of a batch's targets, so that they are drawn alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from precomp.arrays import Array, Flags, as_array
from precomp.errors import UsageError
from precomp.metrics.outputs import Outputs
from precomp.reports.pictures.panels import Info, Sample
from precomp.targets import heatmaps, labels, pafs, yolo

_PLANAR = ("pixels", "sparse_maps", "label_maps", "grid")
_DRAWN = (*_PLANAR, "points", "boxes")
_USUAL = ("heatmaps", "pafs", "labels", "grid")
_SURE = 0.1
"""The least peak that is drawn as a joint."""
_MOST = 20
"""People or boxes. An untrained network finds them everywhere."""


def channels_first(rows: Array, key: str, info: Info) -> Array:
    if info["layout"] == "nhwc" and info["fields"][key]["kind"] in _PLANAR:
        return np.moveaxis(rows, (1, 2), (-2, -1))
    return rows


def predictions(outputs: Any, info: Info, chosen: Flags) -> list[Sample]:
    """For the `chosen` rows of the batch."""
    arrays = _arrays(outputs, info, len(chosen))
    unused = np.zeros(0, np.int64), np.zeros((0, 2, 3))
    given = Outputs(arrays, chosen, *unused, tuple(info["size"]), info["layout"] == "nhwc")
    found: dict[str, Any] = {}
    for key, array in arrays.items():
        field = info["fields"][key]
        if key == "heatmaps" and info["recipe"]["heatmaps"]:
            joints = len(info["joints"])
            found[key] = _floats(given.maps(key, joints, joints + 1)[0])
        elif field["kind"] == "sparse_maps":
            found[key] = _floats(given.maps(key, len(field["fill"]))[0])
        elif field["kind"] == "grid" and array.ndim == 4:
            found |= _boxes(given, info)
        elif field["kind"] == "label_maps" and array.ndim == 4 and len(field["shape"]) == 2:
            named = key == "labels" and info["recipe"]["labels"]
            count = len(info["classes"]) if named else array.shape[3 if given.channels_last else 1]
            found[key] = labels.decode(given.maps(key, count)[0])
        else:
            found[key] = _as_target(given, key, info)
    if "heatmaps" in found and "keypoints" in info["fields"] and info["recipe"]["heatmaps"]:
        found.setdefault("keypoints", _people(found, info))
    return [{key: rows[n] for key, rows in found.items()} for n in range(chosen.sum())]


def _arrays(outputs: Any, info: Info, length: int) -> dict[str, Any]:
    keys = [key for key, field in info["fields"].items() if field["kind"] in _DRAWN]
    usual = [key for key in _USUAL if key in keys]
    if not isinstance(outputs, Mapping):
        outputs = {usual[0]: outputs} if len(usual) == 1 else {}
    arrays = {key: outputs[key] for key in keys if key in outputs}
    if not arrays:
        raise UsageError(
            f"outputs must be a dict keyed like the batch, with {' or '.join(usual or keys)}."
        )
    for key, array in arrays.items():
        if tuple(getattr(array, "shape", ()))[:1] != (length,):
            raise UsageError(
                f"{key} must be an array with the batch's {length} rows. Of a network with "
                "several stages, pass the last."
            )
    return arrays


def _floats(maps: Any) -> Array:
    return as_array(maps).astype(np.float32)


def _as_target(given: Outputs, key: str, info: Info) -> Array:
    """Class ids may have any stride, and there may be any number of people or boxes."""
    field, rows = info["fields"][key], as_array(given.unpadded(given.arrays[key]))
    wanted = np.broadcast_to(0, (len(rows), *field["shape"]))
    if rows.ndim == wanted.ndim:
        rows, wanted = (channels_first(each, key, info) for each in (rows, wanted))
        fixed = {"label_maps": slice(-2), "points": slice(2, None), "boxes": slice(2, None)}
        part = fixed.get(field["kind"], slice(None))
        whole = field["kind"] != "label_maps" or rows.dtype.kind in "biu"
        if whole and rows.shape[part] == wanted.shape[part]:
            return rows.astype(np.uint8) if field["kind"] == "label_maps" else np.nan_to_num(rows)
    raise UsageError(
        f"{key} is {rows.dtype} {tuple(given.arrays[key].shape)}, which is neither a network's raw "
        f"output nor like its target, {field['dtype']} {(len(given.valid), *field['shape'])}."
    )


def _people(found: dict[str, Any], info: Info) -> list[Array]:
    maps, joints = found["heatmaps"], len(info["joints"])
    stride, background = info["size"][0] // maps.shape[3], maps.shape[1] > joints
    if "pafs" in found and found["pafs"].shape[2:] == maps.shape[2:] and info["limbs"]:
        everyone = pafs.decode(
            maps, found["pafs"], info["limbs"], stride=stride, background=background
        )
        people = [each.keypoints[:_MOST] for each in everyone]
    else:
        people = list(heatmaps.decode(maps, stride=stride, background=background)[:, None])
    for each in people:
        each[..., 2] = 2 * (each[..., 2] >= _SURE)
    return people


def _boxes(given: Outputs, info: Info) -> dict[str, Any]:
    anchors = len(info["anchors"])
    raw = _floats(given.maps("grid", anchors * (5 + len(info["classes"])))[0])
    logits = raw.reshape(len(raw), anchors, -1, *raw.shape[2:])[:, :, 4]
    found: dict[str, Any] = {"grid": (np.tanh(logits / 2) + 1) / 2}
    if "boxes" in info["fields"]:
        found["boxes"] = []
        for rows in yolo.decode(raw, info["anchors"]):
            centres, sides, scores, classes = np.split(rows[:_MOST], [2, 4, 5], axis=1)
            corners = [(centres + way * sides / 2) * info["size"] for way in (-1, 1)]
            found["boxes"].append(np.hstack([*corners, classes, scores]))
    return found
