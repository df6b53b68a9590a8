"""The detection examples find each object at its centre, and predict its box and mask there.

This file holds what they share: how their maps are read, and how they become finished results.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

STRIDE = 4
PROTOTYPES = 8
"""A mask is a weighted sum of this many maps of the whole image, cut to its box."""
MOST_OBJECTS = 30


def cell_centres(maps: Tensor) -> Tensor:
    """Return the x and y of each cell of `(..., rows, columns)`, as `(2, rows, columns)` pixels."""
    rows, columns = (torch.arange(side, device=maps.device) for side in maps.shape[-2:])
    return (torch.stack(torch.meshgrid(columns, rows, indexing="xy")) + 0.5) * STRIDE


def class_logits(outputs: dict[str, Tensor]) -> Tensor:
    """Return `(B, classes, rows, columns)`, shifted so that an untrained network finds little."""
    return outputs["centres"] - 3


def cell_boxes(outputs: dict[str, Tensor]) -> Tensor:
    """Return each cell's `x1, y1, x2, y2`, as `(B, 4, rows, columns)`."""
    centres, reach = cell_centres(outputs["edges"]), 4 * STRIDE * outputs["edges"].exp()
    return torch.cat([centres - reach[:, :2], centres + reach[:, 2:]], dim=1)


def inside(boxes: Tensor, maps: Tensor) -> Tensor:
    """Return `(N, rows, columns)`: which cells of `maps` lie in each of `(N, 4)` boxes."""
    centres, corners = cell_centres(maps), boxes[:, :4, None, None]
    return ((centres >= corners[:, :2]) & (centres < corners[:, 2:])).all(dim=1)


def mask_logits(outputs: dict[str, Tensor], row: int, cells: Tensor) -> Tensor:
    """Return `(N, rows, columns)` for the objects of one image, which lie at flat `cells`."""
    weights = outputs["weights"][row].flatten(1)[:, cells]
    return torch.einsum("pn,phw->nhw", weights, outputs["prototypes"][row])


def finished(outputs: dict[str, Tensor]) -> dict[str, Any]:
    """Return what Evaluator and Preprocessor take. Other examples' outputs need no change."""
    if "centres" not in outputs:
        return outputs
    chances = class_logits(outputs).sigmoid()
    peaks = chances * (chances == max_pool2d(chances, 3, 1, 1))
    scores, places = peaks.flatten(1).topk(min(MOST_OBJECTS, peaks[0].numel()))
    classes, cells = places // peaks[0, 0].numel(), places % peaks[0, 0].numel()
    corners = cell_boxes(outputs).flatten(2).gather(2, cells[:, None].expand(-1, 4, -1)).mT
    found: dict[str, Any] = {"boxes": torch.dstack([corners, classes, scores])}
    if "prototypes" in outputs:
        found["masks"] = [
            mask_logits(outputs, row, cells[row]).sigmoid() * inside(corners[row], peaks)
            for row in range(len(peaks))
        ]
    return found
