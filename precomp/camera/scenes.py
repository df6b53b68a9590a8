"""This module turns new scenes into the inputs of a network that was trained on cameras."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from precomp import geometry
from precomp.arrays import Bytes, checked_numbers
from precomp.camera.projection import project
from precomp.camera.rig import HOMOGRAPHY, Rig, checked_rgb
from precomp.errors import DataError, UsageError
from precomp.images.class_ids import resample_ids
from precomp_schemas.manifest import CameraInputs
from precomp_schemas.recipe import IGNORE

_MOST_UNKNOWN = 0.05


@dataclass(frozen=True)
class SceneReader:
    inputs: tuple[str, ...]
    """These are the names of the network's inputs."""
    settings: CameraInputs
    tolerance: int
    size: geometry.Size

    def read(self, scene: Any, name: str) -> Bytes:
        """Return `(inputs, H, W)` class ids. Messages call the scene `name`."""
        cameras = list(self.settings.rig)[1:]
        if isinstance(scene, Sequence) and len(scene) == len(self.inputs) and not cameras:
            scene = dict(zip(self.inputs, scene, strict=True))
        given = scene.keys() if isinstance(scene, Mapping) else ()
        projects = bool(cameras) and HOMOGRAPHY not in given
        needed = [
            c for i in self.inputs for c in (cameras if projects and i == HOMOGRAPHY else [i])
        ]
        if not all(camera in given for camera in needed):
            more = HOMOGRAPHY in needed and not cameras
            raise UsageError(
                f"{name} must be a dict with an image for each of {', '.join(needed)}."
                + " To project raw images here, build the dataset with --cameras DIR." * more
            )
        images = {camera: _rgb(scene[camera], f"{name}[{camera!r}]") for camera in needed}
        if projects:
            images[HOMOGRAPHY] = self._projected({c: images[c] for c in cameras}, name)
        return np.stack([self._ids(images[each], f"{each} of {name}") for each in self.inputs])

    @cached_property
    def _rig(self) -> Rig:
        drone, *cameras = self.settings.rig.values()
        try:
            return msgspec.convert({"drone": drone, "cameras": cameras}, Rig)
        except msgspec.ValidationError as error:
            raise DataError(f"The saved rig is damaged: {error}. Save it again.") from error

    def _projected(self, images: dict[str, Bytes], name: str) -> Bytes:
        for (camera, image), known in zip(images.items(), self._rig.cameras, strict=True):
            height, width = image.shape[:2]
            if not known.fits((width, height)):
                raise UsageError(
                    f"{name}[{camera!r}] is {width}x{height}, and its camera file is for about "
                    f"{2 * known.px:.0f}x{2 * known.py:.0f}. Give it at that size."
                )
        return project(self._rig, list(images.values()))

    def _ids(self, image: Bytes, name: str) -> Bytes:
        to_source = geometry.inverse(geometry.centre_crop(image.shape[1::-1], self.size))
        shifts = np.array([0, 8, 16], np.int32)
        planes = [resample_ids(image[..., n], to_source, self.size) for n in range(3)]
        packed = sum(plane.astype(np.int32) << n for plane, n in zip(planes, shifts, strict=True))
        keys, places, pixels = np.unique(packed, return_inverse=True, return_counts=True)
        known, classes = map(np.array, zip(*self.settings.colours, strict=True))
        distances = abs((keys[:, None] >> shifts & 255)[:, None] - known).max(axis=2)
        # As in a build, an exact colour wins, and a near one must be near to one class only.
        near = distances <= self.tolerance * distances.all(axis=1, keepdims=True)
        first, last = np.where(near, classes, 256).min(axis=1), np.where(near, classes, -1).max(1)
        if (share := pixels[first != last].sum() / places.size) > _MOST_UNKNOWN:
            raise UsageError(
                f"{share:.0%} of {name} is in no class of the dataset's palette. Give label images "
                "in its colours, as RGB and not as OpenCV's BGR."
            )
        return np.where(first == last, first, IGNORE).astype(np.uint8)[places]


def _rgb(image: Any, name: str) -> Bytes:
    if isinstance(image, str) or hasattr(image, "__fspath__"):
        raise UsageError(f"{name} is a path. Pass preprocessor.read(path).")
    return checked_rgb(checked_numbers(name, image), name)
