"""Evaluation shows an image that is stored once in one frame, or in overlapping windows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from precomp.arrays import Bytes, Doubles, Ints
from precomp.geometry import Size
from precomp.metrics.outputs import Window
from precomp.tiles.tiling import covering_windows
from precomp_schemas.recipe import CropSettings


@dataclass(frozen=True)
class Framing:
    """This is the geometry of the loader's `frame_tiles`, for one image and without numba."""

    crop: CropSettings
    size: Size
    short_side: int | None
    overlap: float

    @classmethod
    def of_info(cls, info: Mapping[str, Any]) -> Self | None:
        """Return a loader's framing, or None if it reads stored views."""
        if "crop" not in info:
            return None
        keys = dict(info["crop"])
        short_side, overlap = keys.pop("short_side"), keys.pop("overlap")
        return cls(CropSettings(**keys), info["size"], short_side, overlap)

    @property
    def has_windows(self) -> bool:
        return self.crop.evaluation_fit == "none"

    def to_source(self, source: Size) -> Doubles:
        """Return `(N, 2, 3)` from each of an image's inputs to the image, in reading order."""
        steps, starts = np.divide(source, self._scaled_size(source)), self._starts(source)
        matrices = np.zeros((len(starts), 2, 3))
        matrices[..., :2], matrices[..., 2] = np.diag(steps), -starts * steps
        return matrices

    def inputs(self, photo: Bytes, out: Bytes) -> None:
        """Fill `(N, H, W, 3)` with an image's inputs."""
        source = photo.shape[1], photo.shape[0]
        if (scaled := self._scaled_size(source)) != source:
            photo = np.asarray(Image.fromarray(photo).resize(scaled, Image.Resampling.BILINEAR))
        for (x, y), pixels in zip(self._starts(source).tolist(), out, strict=True):
            part = photo[max(-y, 0) : self.size[1] - y, max(-x, 0) : self.size[0] - x]
            pixels[:] = self.crop.padding
            pixels[max(y, 0) :, max(x, 0) :][: part.shape[0], : part.shape[1]] = part

    def window(self, source: Size, to_source: Doubles) -> Window:
        """Return the window of an image whose matrix is nearest to `to_source`."""
        corners = covering_windows(source, self.size, self.overlap)
        number = int(abs(corners - to_source[:, 2].clip(0)).sum(axis=1).argmin())
        corner = corners[number]
        core = np.array([(0, 0), source])
        for axis, side in enumerate(self.size):
            starts = np.unique(corners[:, axis])
            edges = [0, *(starts[:-1] + side + starts[1:]) // 2, source[axis]]
            core[:, axis] = edges[starts.searchsorted(corner[axis]) :][:2]
        bounds = np.concatenate([corner, np.minimum(corner + self.size, source)])
        return Window(number, source, tuple(bounds.tolist()), tuple(core.ravel().tolist()))

    def _scaled_size(self, source: Size) -> Size:
        if self.has_windows:
            return source
        if self.crop.evaluation_fit == "short":
            scale = (self.short_side or min(self.size)) / min(source)
        else:
            scale = min(*np.divide(self.size, source), (self.short_side or np.inf) / min(source))
        return max(round(source[0] * scale), 1), max(round(source[1] * scale), 1)

    def _starts(self, source: Size) -> Ints:
        """Return `(N, 2)`: where the scaled image's top left corner lies in each input."""
        room = np.subtract(self.size, self._scaled_size(source))
        start: Ints = room[None] // 2 * (self.crop.place == "centre")
        if not self.has_windows:
            return start
        return np.where(room < 0, -covering_windows(source, self.size, self.overlap), start)
