"""`precomp.Evaluator`."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from precomp.errors import UsageError, whole_number
from precomp.loading.loader import Loader
from precomp.metrics.boxes import BoxScorer
from precomp.metrics.label_maps import LabelScorer
from precomp.metrics.limits import COCO_BOXES, detection_limit, most_in_split
from precomp.metrics.outputs import is_half, take_outputs
from precomp.metrics.passes import whole_pass
from precomp.metrics.poses import PoseScorer
from precomp.metrics.truth import Truth, read_truth
from precomp.store.disk.files import write_file
from precomp.store.members import ANNOTATIONS, SOURCE_LABELS, TO_SOURCE

__all__ = ["Evaluator"]


class Evaluator:
    """Scores a network's raw outputs, in source coordinates, against the source's own labels.

    `sigmas` are for OKS: one number, one for each of the source's joints, or a known skeleton's
    name. `pck_threshold` is a share of a person's box's longer side, and `pckh_threshold` of the
    head size. `conf` and `nms` go to `yolo.decode`. `max_detections` limits an image's people or
    boxes: by default it is COCO's limit, raised if the split has more crowded images. The first
    `update` after `compute` or `write_coco` begins a new pass.
    """

    def __init__(
        self,
        loader: Loader,
        *,
        sigmas: Any = None,
        pck_threshold: float = 0.1,
        pckh_threshold: float = 0.5,
        conf: float = 0.005,
        nms: float = 0.5,
        max_detections: int | None = None,
    ) -> None:
        if not isinstance(loader, Loader):
            raise UsageError(f"Evaluator takes a precomp.Loader, not {type(loader).__name__}.")
        manifest, layout = loader._manifest, loader._layout
        if not {ANNOTATIONS, SOURCE_LABELS} & set(layout.members):
            raise UsageError(
                "A training split stores no source labels to score against. Make the Loader on an "
                'evaluation split, as in split="val".'
            )
        if not (0 < pck_threshold < math.inf and 0 < pckh_threshold < math.inf):
            raise UsageError(
                "pck_threshold and pckh_threshold must be above 0, not "
                f"{pck_threshold} and {pckh_threshold}."
            )
        if not (0 <= conf <= 1 and 0 <= nms <= 1):
            raise UsageError(f"conf and nms must be from 0 to 1, not {conf} and {nms}.")
        if max_detections is not None:
            max_detections = whole_number("max_detections", max_detections, 1)

        objects = most_in_split(layout)
        recipe, fields = manifest.recipe, [field.name for field in layout.fields]
        self._scorer: PoseScorer | BoxScorer | LabelScorer
        if recipe.heatmaps:
            thresholds = pck_threshold, pckh_threshold
            self._scorer = PoseScorer(manifest, sigmas, thresholds, objects, max_detections)
        elif recipe.yolo:
            limit = max_detections or detection_limit(objects, COCO_BOXES)
            self._scorer = BoxScorer(manifest, conf, nms, limit)
        elif recipe.labels:
            self._scorer = LabelScorer(manifest, self._read)
        else:
            raise UsageError(
                "Evaluator scores heatmaps, a grid or labels, and this dataset has only "
                f"{', '.join(fields)}."
            )
        self._loader = loader
        self._gpu: Any = None
        """The outputs' GPU, which is this rank's even if the loader has no device."""
        self._own: list[tuple[int, Any]] = []
        self._whole: list[Any] | None = None

    def update(self, batch: Mapping[str, Any], outputs: Any) -> None:
        """Take the outputs for a batch, in the loader's layout.

        They are a dict keyed like the batch, or one array where the network has one output.
        """
        loader = self._loader
        channels_last = loader.info["layout"] == "nhwc"
        taken = take_outputs(batch, outputs, self._scorer.keys, loader._layout.size, channels_last)
        if not ((taken.index >= 0) & (taken.index < loader.num_samples)).all():
            raise UsageError("This batch is not from the split that the Evaluator was made for.")
        if is_half(batch["to_source"]):  # Lightning casts whole batches to half precision.
            stored = b"".join(self._read(n, TO_SOURCE) for n in taken.index.tolist())
            taken = replace(taken, to_source=np.frombuffer(stored, np.float64).reshape(-1, 2, 3))
        predictions = self._scorer.predict(taken)
        for array in taken.arrays.values():
            if getattr(array, "is_cuda", False):
                self._gpu = array.device
        if self._whole is not None:
            self.reset()
        self._own += zip(taken.index.tolist(), predictions, strict=True)

    def compute(self) -> dict[str, float]:
        """The figures of a whole pass. Call it on every rank, and all get the same."""
        if isinstance(self._scorer, LabelScorer):
            return self._scorer.score(self._predictions())
        return self._scorer.score(self._predictions(), self._truths())

    def write_coco(self, path: str | os.PathLike[str]) -> None:
        """Write the pass's keypoints or boxes as a COCO results file.

        Call it on every rank or, after `compute`, on any one.
        """
        if isinstance(self._scorer, LabelScorer):
            raise UsageError("A COCO results file holds keypoints or boxes, not label maps.")
        results = self._scorer.results(self._predictions(), self._truths())
        write_file(Path(path).parent, Path(path).name, msgspec.json.encode(results))

    def reset(self) -> None:
        """Forget the pass so far."""
        self._own, self._whole = [], None

    def _predictions(self) -> list[Any]:
        if self._whole is None:
            loader = self._loader
            device = loader.device if self._gpu is None else self._gpu
            ranks = loader._order.world_size
            self._whole = whole_pass(self._own, loader.num_samples, ranks, device)
        return self._whole

    def _truths(self) -> list[Truth]:
        return [read_truth(self._read, n) for n in range(self._loader.num_samples)]

    def _read(self, index: int, member: str) -> bytes:
        """Through the loader, whose shards are opened anew in a rank that was forked or spawned."""
        return self._loader._read(index, member)
