"""From one sample of a batch to its pictures: pixels, with a layer for each target."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np

from precomp.arrays import Array, Bytes
from precomp.geometry import GREY, Size, resize_nearest
from precomp.reports.pictures import overlays
from precomp.reports.pictures.colours import Legend, class_colour, joint_colours, palette
from precomp.reports.pictures.overlays import Layer
from precomp.summary.description import is_background

Sample = dict[str, Array]
"""One row of a batch, with channels first."""
Info = Mapping[str, Any]
"""`Loader.info`."""

LOSS_MASK = "loss_mask"


@dataclass(frozen=True)
class Picture:
    name: str
    pixels: Bytes
    """`(H, W, 3)` RGB."""
    layers: dict[str, Layer] = field(default_factory=dict)

    @property
    def legend(self) -> Legend:
        return {entry: None for layer in self.layers.values() for entry in layer.legend}


def pictures(sample: Sample, info: Info, side: int) -> list[Picture]:
    """The longer side of each is `side`. Cameras come before the labels, and other pixels after."""
    width, height = info["size"]
    scale = side / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    blank = np.full((size[1], size[0], 3), GREY, np.uint8) // 2
    before, after = [], []
    layers: dict[str, Layer] = {}
    for key, value in sample.items():
        if key == "inputs" and info["cameras"]:
            for camera, ids in zip(info["cameras"], value, strict=True):
                before.append(Picture(camera, blank, {key: _camera(size, ids, info)}))
        elif info["fields"][key]["kind"] == "pixels" and key != "image":
            after.append(Picture(key, photo(value, size)))
        else:
            layers |= dict(_layers(key, value, info, size, scale, "image" in sample))
    pixels = photo(sample["image"], size) if "image" in sample else blank
    main = [Picture("image" if "image" in sample else "", pixels, layers)]
    return [*before, *(main if layers or "image" in sample else ()), *after]


def photo(planes: Array, size: Size) -> Bytes:
    """Floats, as `normalize` gives them, are stretched over the whole range."""
    pixels = np.ascontiguousarray(planes.transpose(1, 2, 0))
    if pixels.dtype != np.uint8:
        values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
        pixels = np.rint((values - values.min()) * 255 / (np.ptp(values) or 1)).astype(np.uint8)
    if size[0] >= 3 * pixels.shape[1]:
        return resize_nearest(pixels, size)
    how = cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, size, interpolation=how), np.uint8)


def _layers(
    key: str, value: Array, info: Info, size: Size, scale: float, on_photo: bool
) -> Iterator[tuple[str, Layer]]:
    """Users' own fields are drawn by their kind, with numbers for names."""
    recipe, entry = info["recipe"], info["fields"][key]
    classes = _names(info["classes"])
    match entry["kind"], key:
        case "points", "keypoints" if info["joints"]:
            colours, legend = joint_colours(info["joints"], info["flip_pairs"])
            layer = overlays.skeletons(size, scale, value, info["limbs"], colours)
            yield key, replace(layer, legend=legend | layer.legend)
        case "points", _:
            colours = [class_colour(n + 1) for n in range(value.shape[1])]
            yield key, overlays.skeletons(size, scale, value, (), colours)
        case "sparse_maps", "heatmaps" if recipe["heatmaps"]:
            colours, _ = joint_colours(info["joints"], info["flip_pairs"])
            yield key, overlays.maps(size, value, colours)
        case "sparse_maps", "pafs" if recipe["pafs"] and info["limbs"]:
            yield key, overlays.pafs(size, value)
        case "sparse_maps", "loss_mask" if recipe["loss_mask"]:
            yield key, overlays.loss_mask(size, value)
        case "sparse_maps", _:
            yield key, _own_maps(size, key, value, entry["fill"])
        case "boxes", _:
            named = key == "boxes" and recipe["yolo"]
            yield key, overlays.boxes(size, scale, value, classes if named else ())
        case "grid", _ if value.ndim == 4:
            yield key, overlays.grid(size, value, info["anchors"])
        case "grid", _:  # How sure a network is of a box, for each anchor.
            yield key, overlays.maps(size, value, [(255, 255, 255)] * len(value))
        case "label_maps", _:
            planes = value.reshape(-1, *value.shape[-2:])
            for n, ids in enumerate(planes):
                named = key == "labels" and recipe["labels"]
                names = classes if named else [f"{key} {number}" for number in range(255)]
                layer = overlays.labels(size, ids, names, _colours(names), 0.5 if on_photo else 1)
                yield key if len(planes) == 1 else f"{key} {n}", layer


def _names(classes: Sequence[Mapping[str, Any]]) -> list[str]:
    return [each["name"] for each in classes]


def _camera(size: Size, ids: Array, info: Info) -> Layer:
    """A class has the colour that its name has in the labels."""
    names = _names(info["input_classes"])
    every = _names(info["classes"])
    every += [name for name in names if name not in every]
    colours = palette().copy()
    colours[: len(names)] = _colours(every)[[every.index(name) % 256 for name in names]]
    return overlays.labels(size, ids, names, colours, 1)


def _colours(names: Sequence[str]) -> Bytes:
    """A background is dark, so that what lies on it stands out."""
    colours = palette().copy()
    colours[[n for n, name in enumerate(names[:256]) if is_background(name)]] = 40, 40, 56
    return colours


def _own_maps(size: Size, key: str, values: Array, fill: Sequence[float]) -> Layer:
    """By how far each cell is from its channel's fill, as a share of the farthest."""
    distances = np.nan_to_num(abs(values - np.reshape(fill, (-1, 1, 1))), posinf=0)
    colours = [class_colour(n + 3) for n in range(len(values))]
    layer = overlays.maps(size, distances / (distances.max() or 1), colours)
    used = np.flatnonzero(distances.any(axis=(1, 2))).tolist()[:20]
    return replace(layer, legend={(f"{key} {n}", colours[n]): None for n in used})
