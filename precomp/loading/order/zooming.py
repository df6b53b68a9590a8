"""With `view.fresh`, the loader draws the scale and shift of each sample's window on its view."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from precomp.arrays import Doubles, Ints
from precomp.draws import uniform_rows
from precomp.errors import UsageError, check_choice
from precomp.geometry import quantile
from precomp.loading.order.cropping import Changes, plain_values
from precomp.recipes.checks import checked_crop
from precomp_schemas.manifest import Layout
from precomp_schemas.recipe import CropSettings, ViewSettings

_SHARES = np.linspace(0, 1, 257)


@dataclass(frozen=True)
class Zooming:
    view: ViewSettings
    changes: dict[str, Any]
    """These are the keys that the user gave, as plain values."""

    def describe(self) -> dict[str, Any]:
        """Return every key that `crop=` takes, with its value."""
        return {"scale": self.view.scale, "shift": self.view.shift}

    def windows(self, layout: Layout, seed: int, epoch: int, keys: Ints) -> Doubles:
        """Return `(rows, 3)`: each window's left and top on the canvas, and its scale.

        A shift ends where the window would leave the canvas.
        """
        draws, (scales, shifts) = uniform_rows(keys, 4, "zoom", seed, epoch), self._quantiles
        scale = np.interp(draws[:, :1], _SHARES, scales)
        shift = np.interp(draws[:, 1:3], _SHARES, shifts) * (draws[:, 3:] < self.view.shift_share)
        room = (layout.canvas - scale * layout.size).clip(0)
        return np.hstack([(room / 2 + shift * layout.size).clip(0, room), scale])

    @cached_property
    def _quantiles(self) -> Doubles:
        view, shares = self.view, _SHARES.tolist()
        ranges = (view.scale, view.scale_sigma), ((-view.shift, view.shift), view.shift_sigma)
        return np.array(
            [
                [quantile(ends, each, sigma, view.truncate) for each in shares]
                for ends, sigma in ranges
            ]
        )


def centred_windows(layout: Layout, rows: int) -> Doubles:
    """Return the windows of a pass that draws nothing, which copy the middle of the canvas."""
    return np.tile([*np.subtract(layout.canvas, layout.size) / 2, 1], (rows, 1))


def read_zooming(view: ViewSettings, layout: Layout, changes: Changes) -> Zooming:
    """Return the recipe's draws after `changes`. A sigma keeps its proportion to its range."""
    for key in changes:
        check_choice("crop key", key, ("scale", "shift"))
    given = {key: plain_values(value) for key, value in changes.items()}
    crop = checked_crop(CropSettings(scale=view.scale, shift=view.shift), given)
    if crop.scale[1] > (widest := min(np.divide(layout.canvas, layout.size))) + 1e-6:
        raise UsageError(
            f"The stored views hold a scale of up to {widest:.3g}, not {crop.scale[1]:g}. Build "
            "them again with a wider view.scale."
        )
    before, after = (high - low for low, high in (view.scale, crop.scale))
    view = replace(
        view,
        scale=crop.scale,
        scale_sigma=view.scale_sigma * after / (before or 1),
        shift=crop.shift,
        shift_sigma=view.shift_sigma * crop.shift / (view.shift or 1),
    )
    return Zooming(view, {key: getattr(crop, key) for key in changes})
