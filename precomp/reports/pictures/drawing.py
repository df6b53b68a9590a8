"""`precomp.draw` turns a batch, and a network's outputs for it, into one picture."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from precomp.arrays import Bytes, as_array
from precomp.errors import UsageError, whole_number
from precomp.fields import Field, info_fields
from precomp.reports.pictures.panels import Info, Picture, Sample, pictures
from precomp.reports.pictures.predictions import channels_first, predictions
from precomp.reports.pictures.sheet import Card, panels, sheet

__all__ = ["draw"]

_PANELS_ACROSS = 6


def draw(
    batch: Any, info: Info, outputs: Any = None, *, samples: int = 4, size: int = 320
) -> Bytes:
    """Draw the first `samples` of a batch with their targets, as uint8 `(H, W, 3)` RGB.

    `info` is `loader.info`. `outputs` are a model's outputs for the batch, as the Evaluator takes
    them. Each is drawn beside its target. Tensors may lie on any device. `size` is a panel's longer
    side, in pixels.
    """
    if not (isinstance(batch, Mapping) and isinstance(info, Mapping) and "fields" in info):
        raise UsageError("draw(batch, info) takes a loader's batch, and then loader.info.")
    samples, size = whole_number("samples", samples, 1), whole_number("size", size, 32, 4096)
    kinds = {key: field for key, field in info_fields(info).items() if key in batch}
    keys = [key for key, field in kinds.items() if type(field).draw is not Field.draw]
    if not keys:
        raise UsageError("The batch has no pixels or targets to draw. Check the Loader's fields.")
    length = len(batch[keys[0]])
    if len(info.get("sizes", ())) > 1 and "image" in batch:
        info = _at_size_of(batch["image"], info)
    fields = info["fields"]
    for key in keys:
        shape, wanted = tuple(batch[key].shape), (length, *fields[key]["shape"])
        fits = all(a == b or not b for a, b in zip(shape, wanted, strict=False))
        if len(shape) != len(wanted) or not fits:
            raise UsageError(
                f'batch["{key}"] is {shape}, and info says {wanted}. '
                "Pass the batch as its loader gave it, with that loader's info."
            )
    chosen = np.ones(length, np.bool_)
    if "valid" in batch and as_array(batch["valid"]).any():
        chosen = as_array(batch["valid"]).astype(np.bool_)
    chosen &= chosen.cumsum() <= samples
    rows = np.flatnonzero(chosen).tolist()
    arrays = {key: channels_first(as_array(batch[key][rows]), kinds[key], info) for key in keys}
    predicted = [] if outputs is None else predictions(outputs, info, chosen)

    cards = []
    for n, row in enumerate(rows):
        sample = {key: array[n] for key, array in arrays.items()}
        shown = panels(pictures(sample, info, size))
        if predicted:
            shown = list(_beside(shown, _predicted_panels(sample, predicted[n], info, size)))
        caption = f"sample {int(batch['index'][row])}" if "index" in batch else f"row {row}"
        cards.append(
            Card(caption + ", flipped" * bool("flipped" in batch and batch["flipped"][row]), shown)
        )
    return np.array(sheet((), [cards], _PANELS_ACROSS * (size + 16)))


def _at_size_of(images: Any, info: Info) -> Info:
    """Return `info` for one batch of multi-scale training, where it describes the largest."""
    axes = slice(0, 2) if info["layout"] == "nhwc" else slice(-2, None)
    sides, fields = images.shape[1:][axes], dict(info["fields"])
    for key, field in info_fields(info).items():
        if field.planar:
            shape = np.array(fields[key]["shape"])
            shape[axes] = shape[axes] * sides // info["size"][::-1]
            fields[key] = fields[key] | {"shape": tuple(shape.tolist())}
    return {**info, "size": (sides[1], sides[0]), "fields": fields}


def _predicted_panels(sample: Sample, predicted: Sample, info: Info, size: int) -> list[Picture]:
    photo = {"image": sample["image"]} if "image" in sample else {}
    found = panels(pictures(photo | predicted, info, size))
    return [panel for panel in found if panel.name != "image" or "image" in predicted]


def _beside(targets: list[Picture], predicted: list[Picture]) -> Iterator[Picture]:
    left = {
        each.name.split(", ")[0]: replace(each, name=f"predicted {each.name}") for each in predicted
    }
    for panel in targets:
        yield panel
        if (name := panel.name.split(", ")[0]) in left:
            yield left.pop(name)
    yield from left.values()
