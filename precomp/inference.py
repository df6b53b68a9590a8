"""`precomp.Preprocessor` frames new photos for a trained network, and decodes its outputs."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from precomp import geometry
from precomp.annotations.setup import Setup
from precomp.arrays import Array, Bytes, checked_numbers
from precomp.errors import DataError, UsageError, check_choice
from precomp.evaluation.framing import Framing
from precomp.images.bands import UnusableValues, to_rgb
from precomp.images.framing import evaluation_size, evaluation_view
from precomp.images.photos import BadSample, naming_memory_errors, stored_photo
from precomp.loading.order.cropping import Changes, Sizes, crop_changes, read_cropping
from precomp.metrics.limits import most_objects
from precomp.metrics.oks_nms import OKS_NMS, check_threshold
from precomp.metrics.outputs import Outputs, is_half, take_outputs
from precomp.store.disk.files import write_file
from precomp.store.manifest import MANIFEST, find_dataset, pretty_json, read_manifest
from precomp.targets.target import (
    DecodeOptions,
    Decodes,
    Result,
    merged,
    named_apart,
    one_each,
    optional_keys,
    output_keys,
)
from precomp.targets.target_set import TargetSet
from precomp_schemas.manifest import CameraInputs, Category, Colour, Layout, Skeleton
from precomp_schemas.recipe import PixelSettings, Recipe

__all__ = ["Preprocessor"]

_VERSION = 2
_WORDS = "classes", "cameras", "input_classes", "palette", "camera_inputs"


class _Version(msgspec.Struct, frozen=True):
    preprocessor_version: int


class _Settings(_Version, frozen=True):
    recipe: Recipe
    skeleton: Skeleton | None
    classes: tuple[Category, ...]
    most_objects: int = 0
    cameras: tuple[str, ...] = ()
    input_classes: tuple[Category, ...] = ()
    palette: dict[str, Colour] = {}
    camera_inputs: CameraInputs | None = None
    crop: dict[str, Any] = {}
    """These are the changes to the recipe's size and crop."""
    source_joints: tuple[str, ...] = ()
    """OKS is taken over these. Settings from 0.1.0 lack them, and use the skeleton's."""


class Preprocessor:
    """This class frames new photos as a dataset's evaluation splits do, and decodes the outputs.

    `path` is the dataset's folder, URL or manifest, a file from `save`, or a dict from `to_dict`.
    `targets` are your own, for `decode`. Nothing needs torch, and framing photos needs no numba.
    `size` and `crop` are as for a Loader, and are saved with the other settings.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | Mapping[str, Any],
        *,
        layout: Literal["nchw", "nhwc"] = "nchw",
        size: Sizes | None = None,
        crop: Changes | None = None,
        targets: Iterable[Decodes] = (),
    ) -> None:
        check_choice("layout", layout, ("nchw", "nhwc"))
        settings = _load(path)
        self._framing, changes = _framing(settings.recipe, settings.crop | crop_changes(size, crop))
        self._settings = msgspec.structs.replace(settings, crop=changes)
        self._recipe = recipe = settings.recipe
        words = {key: getattr(settings, key) for key in _WORDS}
        setup = Setup.of_saved(recipe, settings.skeleton, settings.source_joints, **words)
        self._targets, self._own = TargetSet(setup), tuple(targets)
        self._size = self._framing.size if self._framing else evaluation_size(recipe)
        self._channels_last = layout == "nhwc"
        self.info: dict[str, Any] = {"size": self._size} | self._targets.info()
        """It has these keys of an evaluation Loader's `info`."""

    def to_dict(self) -> dict[str, Any]:
        """Return plain values for a checkpoint, which `torch.load(weights_only=True)` accepts."""
        return msgspec.json.decode(msgspec.json.encode(self._settings), type=dict)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dict` as a JSON file."""
        file = Path(path).expanduser()
        if file.is_dir() or file.name == MANIFEST:
            raise UsageError(
                f"save takes a file of its own, such as preprocessor.json, not {file}."
            )
        write_file(file.parent, file.name, pretty_json(self._settings))

    def read(self, path: str | os.PathLike[str]) -> Bytes:
        """Return an image file as uint8 `(H, W, 3)` RGB, as the dataset's build would have it.

        That covers its bands, its value window and whether EXIF turns it.
        """
        file = os.fspath(path)
        try:
            with naming_memory_errors(file):
                photo, turn = stored_photo(file, os.path.expanduser(file), self._recipe)
        except BadSample as bad:
            raise DataError(bad.detail) from bad
        shown = photo if self._recipe.exif in ("stored", "ignore") else photo.turned(turn)
        return np.require(shown.pixels, requirements=["W"])

    def __call__(
        self, images: Iterable[Any], boxes: Iterable[Any] | None = None
    ) -> dict[str, Array]:
        """Return a batch of NumPy arrays for a list of uint8 `(H, W, 3)` RGB images of any sizes.

        Where the dataset has a value window or chosen bands, an image may also be a sensor's own
        `(H, W)` or `(H, W, bands)` values.

        One-person recipes take `boxes`: for each image, one `x1, y1, x2, y2` or `(N, 4)` of them.
        A fifth value is the box's score, with which `decode` rescores people and drops duplicates.
        The batch then has a row for each box. `index` is the image that a row shows, and
        `source_sizes` has each image's width and height. With `crop.fit = "none"`, the batch has a
        row for each of the overlapping windows that cover an image.

        A dataset of cameras takes scenes: each is a dict of the cameras' RGB label images.
        """
        if not self._targets.has_photo:
            self._rows(0, boxes)
            return self._targets.kinds[0].frame_inputs(images, self._size, self._channels_last)
        photos = _checked_photos(images, self._recipe.pixels)
        sizes = [(photo.shape[1], photo.shape[0]) for photo in photos]
        rows, scores = self._rows(len(photos), boxes)
        if self._framing:
            rows = [
                (n, None) for n, size in enumerate(sizes) for _ in self._framing.to_source(size)
            ]
        index, (width, height) = np.array([n for n, _ in rows], np.int64), self._size
        shape = (height, width, 3) if self._channels_last else (3, height, width)
        pixels = np.empty((len(rows), *shape), np.uint8)
        inputs = pixels if self._channels_last else pixels.transpose(0, 2, 3, 1)
        to_source = np.empty((len(rows), 2, 3), np.float32)
        if self._framing:
            for n, photo in enumerate(photos):
                part = slice(*index.searchsorted([n, n + 1]))
                self._framing.inputs(photo, inputs[part])
                to_source[part] = self._framing.to_source(sizes[n])
        else:
            padding = self._recipe.view.padding
            for row, (n, box) in enumerate(rows):
                matrix = evaluation_view(self._recipe, sizes[n], box)
                inputs[row] = geometry.warp(photos[n], matrix, self._size, padding)
                to_source[row] = geometry.inverse(matrix)[:2]
        to_source[:, :, 2] += 0  # Which makes -0 into 0, as adding a crop does in the loader.
        batch: dict[str, Array] = {
            "image": pixels,
            "to_source": to_source,
            "index": index,
            "source_sizes": np.array(sizes, np.int64).reshape(-1, 2),
        }
        return batch if scores is None else batch | {"box_scores": np.array(scores, np.float32)}

    def decode(
        self,
        batch: Mapping[str, Any],
        outputs: Any,
        *,
        conf: float = 0.14,
        nms: float = 0.5,
        oks_nms: float = OKS_NMS,
        rle: bool = False,
    ) -> list[dict[str, Array]]:
        """Return what the network found in each image of a batch, in that image's own pixels.

        `outputs` are as for `Evaluator.update`. Boxes need a score above `conf`, and `nms` goes to
        `yolo.decode`. The keys are `keypoints` and `scores`; or `boxes`, `scores` and `classes`,
        with any `masks` or `keypoints`; or `labels`; or `class_id`. `rle` gives COCO's RLE masks.
        """
        if not (
            isinstance(batch, Mapping) and {"index", "to_source", "source_sizes"} <= set(batch)
        ):
            raise UsageError("decode(batch, outputs) takes this Preprocessor's whole batch first.")
        if is_half(batch["to_source"]):
            raise UsageError('batch["to_source"] has lost its precision. Cast only the image.')
        check_threshold(oks_nms)
        options = DecodeOptions(
            conf, nms, most_objects=self._settings.most_objects, rle=rle, oks_nms=oks_nms
        )
        targets = TargetSet(self._targets.setup, (), options).able_to(Decodes, self._own)
        sizes = list(map(tuple, checked_numbers("source_sizes", batch["source_sizes"]).tolist()))
        every = np.ones(len(batch["index"]), np.bool_)
        whole, wanted = (
            {**batch, "valid": every, "flipped": ~every},
            list(map(output_keys, targets)),
        )
        form = self._size, self._channels_last
        optional = optional_keys(targets)
        taken, served = take_outputs(whole, outputs, wanted, *form, sizes.__getitem__, optional)
        found: list[Result] = [{} for _ in sizes]
        if self._framing and self._framing.has_windows:
            taken = _with_windows(taken, self._framing, sizes)
            for target in (targets[n] for n in served):
                for own, result in zip(found, _decode_windows(target, taken), strict=True):
                    own |= named_apart(target, result, own)
            return found
        for target in (targets[n] for n in served):
            results = one_each(target, target.decode(taken), taken)
            for image, own in enumerate(found):
                rows = [results[row] for row in np.flatnonzero(taken.index == image).tolist()]
                result = _joined(rows or [getattr(target, "no_result", {})])
                if "box_scores" in batch and hasattr(target, "without_duplicates"):
                    result = target.without_duplicates(result, *self._boxes_of(batch, taken, image))
                own |= named_apart(target, result, own)
        return found

    def _boxes_of(
        self, batch: Mapping[str, Any], taken: Outputs, image: int
    ) -> tuple[Array, Array]:
        """Return the scores of an image's boxes, and the areas of their windows."""
        rows, (width, height) = (
            taken.index == image,
            np.subtract(self._size, self._recipe.window_inset),
        )
        areas = abs(np.linalg.det(taken.to_source[rows, :, :2])) * width * height
        return checked_numbers("box_scores", batch["box_scores"], np.float32)[rows], areas

    def _rows(
        self, images: int, boxes: Iterable[Any] | None
    ) -> tuple[list[tuple[int, geometry.Box | None]], list[float] | None]:
        """Return each row's image and box, and the boxes' scores if they have any."""
        name = self._recipe.name
        if not self._recipe.person:
            if boxes is not None:
                raise UsageError(f"The recipe {name} shows whole images, so leave out boxes=.")
            return [(n, None) for n in range(images)], None
        given = list(boxes) if isinstance(boxes, Iterable) else None
        if given is None or len(given) != images:
            raise UsageError(
                f"The recipe {name} shows one person a row, so boxes= must have an entry for each "
                f"of the {images} images, as in boxes=[[x1, y1, x2, y2]], or (N, 4) for several."
            )
        arrays = [_checked_boxes(n, entry) for n, entry in enumerate(given)]
        scored = any(each.shape[1] == 5 for each in arrays)
        if scored and any(each.shape[1] == 4 and len(each) for each in arrays):
            raise UsageError("Only some of the boxes have scores. Give all of them one, or none.")
        rows = [(n, row) for n, each in enumerate(arrays) for row in each.tolist()]
        scores = [row[4] for _, row in rows] if scored else None
        return [(n, (x, y, x2 - x, y2 - y)) for n, (x, y, x2, y2, *_) in rows], scores


def _framing(recipe: Recipe, changes: Changes) -> tuple[Framing | None, dict[str, Any]]:
    """Return the framing of images that are stored once, and `changes` as plain values."""
    size = evaluation_size(recipe)
    layout = Layout(size, size, 1, True, "x", (), (), once=recipe.crop is not None)
    if not (cropping := read_cropping(recipe, layout, changes)):
        return None, {}
    framing = Framing(cropping.crop, cropping.largest, cropping.short_side, cropping.overlap)
    return framing, cropping.changes


def _with_windows(taken: Outputs, framing: Framing, sizes: list[geometry.Size]) -> Outputs:
    index = taken.index.tolist()
    windows = list(map(framing.window, map(taken.source_size, index), taken.to_source))
    every = [(n, k) for n, size in enumerate(sizes) for k in range(len(framing.to_source(size)))]
    if [(n, window.number) for n, window in zip(index, windows, strict=True)] != every:
        raise UsageError(
            "decode merges each image's windows, so it takes the whole batch. Run the network on "
            "parts of it, and join the outputs."
        )
    return replace(taken, windows=windows)


def _decode_windows(target: Any, taken: Outputs) -> list[Result]:
    """Return a result for each image. Built-in targets merge before they expand any pixels."""
    if hasattr(target, "decode_windows"):
        return list(target.decode_windows(taken))
    results = one_each(target, target.decode(taken), taken)
    return [
        merged(target, [results[row] for row in rows], [taken.windows[row] for row in rows])
        for rows in taken.rows_by_image()
    ]


def _load(path: str | os.PathLike[str] | Mapping[str, Any]) -> _Settings:
    if isinstance(path, Mapping):
        return _parsed("This dict", dict(path))
    file = find_dataset(path)
    if not isinstance(file, Path) or file.is_dir() or not (file.exists() or file.suffix == ".json"):
        manifest = read_manifest(file)
        most = most_objects(split.layout for split in manifest.splits.values())
        words = {key: getattr(manifest, key) for key in (*_WORDS, "source_joints")}
        return _Settings(_VERSION, manifest.recipe, manifest.skeleton, most_objects=most, **words)
    try:
        return _parsed(str(file), file.read_bytes())
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror}. Check its path.") from error


def _parsed(what: str, data: bytes | dict[str, Any]) -> _Settings:
    try:
        values = msgspec.json.decode(data) if isinstance(data, bytes) else data
        version = msgspec.convert(values, _Version).preprocessor_version
        if version > _VERSION:
            raise DataError(
                f"{what} has preprocessor version {version}, and this precomp reads up to "
                f"{_VERSION}. Upgrade precomp."
            )
        return msgspec.convert(values, _Settings)
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{what} is not a Preprocessor's settings ({error}). Give it a dataset's folder, a "
            "file from Preprocessor.save, or a dict from Preprocessor.to_dict."
        ) from error


def _checked_photos(images: Any, settings: PixelSettings) -> list[Bytes]:
    alone = isinstance(images, str) or getattr(images, "ndim", 4) != 4
    if alone or not isinstance(images, Iterable):
        raise UsageError("Preprocessor takes a list of images. For one, pass [image].")
    photos = []
    for n, image in enumerate(images):
        if isinstance(image, str | os.PathLike):
            raise UsageError(f"images[{n}] is a path. Pass preprocessor.read(path).")
        photos.append(_as_rgb(f"images[{n}]", checked_numbers(f"images[{n}]", image), settings))
    return photos


def _as_rgb(name: str, values: Array, settings: PixelSettings) -> Bytes:
    """Return uint8 RGB. An array of the kind that `read` returns is taken as it is."""
    if values.dtype == np.uint8 and values.ndim == 3 and values.shape[2] == 3 and values.size:
        return values
    convertible = settings.bands if values.dtype == np.uint8 else settings.window != "auto"
    if not convertible or values.ndim not in (2, 3) or not values.size:
        raise UsageError(
            f"{name} must be uint8 (height, width, 3), not {values.dtype} {values.shape}. "
            "preprocessor.read(path) gives that from any image file."
        )
    if values.ndim == 3 and values.shape[0] <= 4 < values.shape[2]:
        raise UsageError(f"{name} is {values.shape}. Move its bands last: (height, width, bands).")
    try:
        return to_rgb(np.atleast_3d(values), settings)
    except UnusableValues as error:
        raise UsageError(f"{name} {error}") from error


def _checked_boxes(image: int, entry: Any) -> Array:
    """Return an image's boxes as `(N, 4)` or, with scores, `(N, 5)`."""
    boxes = checked_numbers(f"boxes[{image}]", entry, np.float64)
    if boxes.shape != (0,) and (boxes.ndim > 2 or boxes.shape[-1:] not in ((4,), (5,))):
        raise UsageError(
            f"boxes[{image}] must be x1, y1, x2, y2 or (N, 4), perhaps with a score as a fifth "
            f"value, not {boxes.shape}."
        )
    boxes = boxes.reshape(-1, boxes.shape[-1] or 4)
    for x1, y1, x2, y2, *score in boxes.tolist():
        if not (0 < x2 - x1 < np.inf and 0 < y2 - y1 < np.inf):
            raise UsageError(
                f"boxes[{image}] has {[x1, y1, x2, y2]}, which as x1, y1, x2, y2 is no box. If it "
                "is COCO's x, y, width, height, add x and y to the last two."
            )
        if score and not 0 <= score[0] <= 1:
            raise UsageError(f"boxes[{image}] has the score {score[0]}. Scores are from 0 to 1.")
    return boxes


def _joined(results: list[Result]) -> Result:
    """Join the results of the people who were cut from one image."""
    if len(results) == 1:
        return results[0]
    return {key: np.concatenate([each[key] for each in results]) for key in results[0]}
