"""An instance mask is kept as a window of its image, so that its cost follows the object."""

from typing import NamedTuple

import numpy as np

from precomp.arrays import Array


class Mask(NamedTuple):
    """The 2D `pixels` are not 0 on the object, and begin at `left` and `top` in the image."""

    pixels: Array
    left: int
    top: int

    def resized(self, image: tuple[int, int], size: tuple[int, int]) -> "Mask":
        """Return the mask in an image of `size`, by the nearest pixel. It never becomes empty."""
        if image == size:
            return self
        starts, picks = [], []
        corner = self.left, self.top
        for old, new, start, side in zip(image, size, corner, self.pixels.shape[::-1], strict=True):
            places = np.arange(start * new // old, -(-(start + side) * new // old))
            under = (2 * places + 1) * old // (2 * new) - start
            starts.append(int(places[0]) + int(np.count_nonzero(under < 0)))
            picks.append(under[(under >= 0) & (under < side)])
        pixels = self.pixels[picks[1][:, None], picks[0]]
        if pixels.any():
            return Mask(pixels, *starts)
        inside = np.argwhere(self.pixels)
        left, top = (inside[len(inside) // 2][::-1] + corner + 0.5) * size / image
        return Mask(np.ones((1, 1), np.uint8), int(left), int(top))
