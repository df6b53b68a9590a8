"""Put a network's raw outputs in the form of a batch's targets, so that they are drawn alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from precomp.arrays import Array, Flags, as_array
from precomp.errors import UsageError
from precomp.fields import Field, info_fields
from precomp.metrics.outputs import Outputs, checked_output
from precomp.reports.pictures.panels import Info, Sample
from precomp.targets.target import optional_keys, output_keys
from precomp.targets.target_set import TargetSet

_USUAL = ("heatmaps", "pafs", "labels", "grid")


def channels_first(rows: Array, field: Field, info: Info) -> Array:
    moves = info["layout"] == "nhwc" and field.planar and rows.ndim > 3
    return np.moveaxis(rows, (1, 2), (-2, -1)) if moves else rows


def predictions(outputs: Any, info: Info, chosen: Flags) -> list[Sample]:
    """Return what to draw of the outputs, for each of the batch's `chosen` rows."""
    fields, targets = info_fields(info), TargetSet.of_info(info)
    raw: dict[str, Any] = {}
    finished = [key for each in targets.finished for key in output_keys(each)]
    arrays = _arrays(outputs, list(fields), finished, len(chosen))
    if arrays.keys() >= set(finished):
        finished += optional_keys(targets.finished)
    found: dict[str, Any] = {}
    for key, array in arrays.items():
        if key in finished:
            places = np.flatnonzero(chosen).tolist()
            raw[key] = [array[n] for n in places] if isinstance(array, list) else array[places]
            continue
        raw[key] = channels_first(
            as_array(array[np.flatnonzero(chosen).tolist()]), fields[key], info
        )
        try:
            found[key] = fields[key].prediction(raw[key], info)
        except ValueError as error:
            raise UsageError(
                f"{key} is {array.dtype} {tuple(array.shape)}, but must be {error}."
            ) from None
        if fields[key].planar:
            _check_stride(key, raw[key].shape[-2:], info["size"])
    rows, unused = int(chosen.sum()), np.zeros((0, 2, 3))
    size = info["size"][0], info["size"][1]
    given = Outputs(
        raw, np.ones(rows, np.bool_), np.arange(rows), unused, size, False, lambda _: size
    )
    for target in (*targets.finished, *targets.built_in):
        found = target.objects_to_draw(given) | found
    return [{key: rows[n] for key, rows in found.items()} for n in range(chosen.sum())]


def _arrays(outputs: Any, keys: list[str], finished: list[str], length: int) -> dict[str, Any]:
    usual = [key for key in _USUAL if key in keys] or finished
    if not isinstance(outputs, Mapping):
        outputs = {usual[0]: outputs} if len(usual) == 1 else {}
    arrays = {key: outputs[key] for key in keys if key in outputs}
    if not arrays:
        raise UsageError(
            f"outputs must be a dict keyed like the batch, with {' or '.join(usual or keys)}."
        )
    return {key: checked_output(key, value, length) for key, value in arrays.items()}


def _check_stride(key: str, cells: tuple[int, ...], size: tuple[int, int]) -> None:
    (rows, columns), (width, height) = cells, size
    if not columns or width % columns or rows * (width // columns) != height:
        raise UsageError(
            f"{key} has {columns}x{rows} cells, which cover the batch's {width}x{height} pixels at "
            "no whole stride. Resize it to the size of its target."
        )
