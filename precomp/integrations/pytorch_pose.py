"""This module gives pytorch-pose's `train()` and `validate()` their batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from precomp.errors import UsageError, check_choice
from precomp.loading.loader import Loader
from precomp.loading.network_input import normalize
from precomp.loading.split import Place

__all__ = ["PoseLoader"]

_GAIN = 0.2
_PIXELS = 200
"""pytorch-pose states a window's side as a `scale`, in units of this many pixels."""


@dataclass
class _Dataset:
    samples: int
    sigma: float
    """This is in cells. The trainer multiplies it before each epoch, under `--sigma-decay`."""

    def __len__(self) -> int:
        return self.samples


class PoseLoader:
    """This loader yields `(input, target, meta)` from a dataset with one person a sample.

    `mean` is subtracted from pixels in 0..1. `sigma` is in cells, and is the dataset's by default.
    Under another sigma, or `label_type="Cauchy"`, the maps are drawn from the batch's keypoints on
    its device. Other keywords go to `precomp.Loader`, which is kept as `loader`.
    """

    def __init__(
        self,
        path: Place,
        split: str = "train",
        batch_size: int = 6,
        *,
        mean: Sequence[float] | Tensor,
        sigma: float | None = None,
        label_type: str = "Gaussian",
        **options: Any,
    ) -> None:
        check_choice("label_type", label_type, ("Gaussian", "Cauchy"))
        self.loader = loader = Loader(path, split, batch_size, tensors="torch", **options)
        if not {"heatmaps", "keypoint_weights"} <= loader.info["fields"].keys():
            raise UsageError(
                f"pytorch-pose needs heatmaps of one person a sample, which {path} does not have. "
                "Build it with --recipe hourglass."
            )
        if sigma is not None and not sigma > 0:
            raise UsageError(f"sigma must be above 0, not {sigma}.")
        self._stored_sigma = loader.info["recipe"]["heatmaps"]["sigma"] / loader.info["stride"]
        self.dataset = _Dataset(loader.num_samples, sigma or self._stored_sigma)
        self._mean, self._cauchy = [float(value) for value in mean], label_type == "Cauchy"
        self._gain = _GAIN if options.get("augment", split == "train") else 0.0
        self._rows = None if split == "train" else _rows_in_file(loader)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor, dict[str, Tensor]]]:
        width, height = self.loader.info["size"]
        for batch in self.loader:
            # The trainer's decoder works in NumPy, and counts pixels from 1.
            index, to_source = batch["index"].cpu(), batch["to_source"].cpu()
            meta = {
                "index": index if self._rows is None else self._rows[index],
                "center": to_source @ torch.tensor([width / 2, height / 2, 1]) + 0.5,
                "scale": to_source[:, :, 1].norm(dim=1) * (height / _PIXELS),
                "target_weight": batch["keypoint_weights"][..., None],
            }
            image = normalize(batch["image"], self._mean, (1, 1, 1), gain=self._gain)
            stored = not self._cauchy and self.dataset.sigma == self._stored_sigma
            yield image, batch["heatmaps"] if stored else self._draw(batch["keypoints"]), meta

    def _draw(self, keypoints: Tensor) -> Tensor:
        """Return `(B, K, H, W)` maps of `(B, 1, K, 3)` keypoints, cut at three sigma each way."""
        sigma, stride = self.dataset.sigma, self.loader.info["stride"]
        joints = keypoints[:, 0]
        dx, dy = (
            torch.arange(side // stride, device=joints.device) + 0.5 - joints[..., [n]] / stride
            for n, side in enumerate(self.loader.info["size"])
        )
        # The half cell keeps the joint's own cell, however far sigma has decayed.
        columns, rows = ((d.abs() <= 3 * sigma + 0.5) & (joints[..., 2:] > 0) for d in (dx, dy))
        if self._cauchy:
            maps = (dy**2 + sigma**2)[..., None] + (dx**2)[..., None, :]
            maps.rsqrt_().pow_(3).mul_(sigma * rows[..., None]).mul_(columns[..., None, :])
        else:
            across, down = (torch.exp(d**2 / (-2 * sigma**2)) for d in (dx, dy))
            maps = (down * rows)[..., None] * (across * columns)[..., None, :]
        return cast(Tensor, maps)


def _rows_in_file(loader: Loader) -> Tensor | None:
    """Return each sample's row in `preds.mat`, which is scored in the annotations' order."""
    ids = [loader.source(n).get("annotation_id") for n in range(loader.num_samples)]
    if not all(isinstance(each, int) for each in ids):
        return None
    return torch.tensor(ids).argsort(stable=True).argsort()
