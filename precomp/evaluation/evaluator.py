"""`precomp.Evaluator` has a dataset's targets decode and score a network's outputs."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from precomp.annotations.kind import AnnotationKind
from precomp.errors import UsageError, check_choice, whole_number
from precomp.evaluation.passes import whole_pass
from precomp.loading.loader import Loader
from precomp.loading.order.ranks import group_rank
from precomp.metrics.limits import most_objects
from precomp.metrics.outputs import is_half, take_outputs
from precomp.store.disk.files import write_file
from precomp.store.members import TO_SOURCE
from precomp.targets.target import DecodeOptions, Scores, named_apart, one_each, output_keys
from precomp.targets.target_set import TargetSet

__all__ = ["Evaluator"]


class Evaluator:
    """Scores a network's raw outputs, in source coordinates, against the source's own labels.

    `sigmas` are for OKS: one number, one for each of the source's joints, or a known skeleton's
    name. `pck_threshold` is a share of a person's box's longer side, and `pckh_threshold` of the
    head size. `conf` and `nms` go to `yolo.decode`. `max_detections` limits an image's people or
    boxes: by default it is COCO's limit, raised if the split has more crowded images. `targets`
    are your own, with `decode` and `score`. Results are gathered over `process_group`, which
    defaults to the loader's. The first `update` after `compute` or `write_coco` begins a new pass.
    `resolution="network"` scores label maps at the size of the batches.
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
        resolution: Literal["source", "network"] = "source",
        targets: Iterable[Scores] = (),
        process_group: Any = None,
    ) -> None:
        if not isinstance(loader, Loader):
            raise UsageError(f"Evaluator takes a precomp.Loader, not {type(loader).__name__}.")
        layout, stored = loader.manifest.splits[loader.split].layout, TargetSet.of(loader.manifest)
        if stored.kinds[0].truth_member not in layout.members:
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
        check_choice("resolution", resolution, ("source", "network"))
        if max_detections is not None:
            max_detections = whole_number("max_detections", max_detections, 1)

        if (
            process_group is not None
            and (size := group_rank(process_group)[1]) != loader.world_size
        ):
            raise UsageError(
                f"process_group has {size} ranks, and the Loader shares each pass among "
                f"{loader.world_size}. Give the Loader the same process_group."
            )
        self._group = loader.process_group if process_group is None else process_group

        limits = max_detections, most_objects([layout])
        options = DecodeOptions(
            conf, nms, sigmas, pck_threshold, pckh_threshold, *limits, resolution
        )
        self._targets = replace(stored, options=options).able_to(Scores, targets)
        self._truths = _Truths(loader, stored.kinds[0])
        self._loader = loader
        self._gpu: Any = None
        """This is the outputs' GPU, which is this rank's even if the loader has no device."""
        self._own: list[tuple[int, Any]] = []
        self._whole: list[Any] | None = None

    def update(self, batch: Mapping[str, Any], outputs: Any) -> None:
        """Take the outputs for a batch, in the loader's layout.

        They are a dict keyed like the batch, or one array where the network has one output.
        """
        loader = self._loader
        wanted = list(map(output_keys, self._targets))
        form = loader.info["size"], loader.info["layout"] == "nhwc"
        taken, served = take_outputs(
            batch, outputs, wanted, *form, lambda index: tuple(loader.source(index)["size"])
        )
        if not ((taken.index >= 0) & (taken.index < loader.num_samples)).all():
            raise UsageError("This batch is not from the split that the Evaluator was made for.")
        if is_half(batch["to_source"]):  # Lightning casts whole batches to half precision.
            stored = b"".join(loader.read_member(n, TO_SOURCE) for n in taken.index.tolist())
            taken = replace(taken, to_source=np.frombuffer(stored, np.float64).reshape(-1, 2, 3))
        results: list[dict[int, Any]] = [{} for _ in taken.index]
        for n in served:
            target = self._targets[n]
            measure = getattr(target, "measure", None)
            found = measure(taken, self._truths) if measure else target.decode(taken)
            for own, result in zip(results, one_each(target, found, taken), strict=True):
                own[n] = result
        for array in taken.arrays.values():
            if getattr(array, "is_cuda", False):
                self._gpu = array.device
        if self._whole is not None:
            self.reset()
        self._own += zip(taken.index.tolist(), results, strict=True)

    def compute(self) -> dict[str, float]:
        """Return the metrics of a whole pass. Call it on every rank, and all get the same."""
        metrics: dict[str, float] = {}
        for target, results in self._results():
            metrics |= named_apart(target, target.score(results, self._truths), metrics)
        return metrics

    def write_coco(self, path: str | os.PathLike[str]) -> None:
        """Write the pass's keypoints or boxes as a COCO results file.

        Call it on every rank or, after `compute`, on any one.
        """
        found = [pair for pair in self._results() if hasattr(pair[0], "coco_results")]
        if len(found) != 1:
            raise UsageError(
                "A COCO results file holds keypoints or boxes, not label maps or both. Give update "
                "the outputs for one of them."
            )
        results = found[0][0].coco_results(found[0][1], self._truths)
        write_file(Path(path).parent, Path(path).name, msgspec.json.encode(results))

    def reset(self) -> None:
        """Forget the pass so far."""
        self._own, self._whole = [], None

    def _results(self) -> list[tuple[Any, list[Any]]]:
        """Return each target that got outputs, with its result for each sample of the split."""
        if self._whole is None:
            loader = self._loader
            device = loader.device if self._gpu is None else self._gpu
            self._whole = whole_pass(
                self._own, loader.num_samples, loader.world_size, device, self._group
            )
        served = self._whole[0].keys()
        if any(each.keys() != served for each in self._whole):
            raise UsageError("The batches of this pass had different outputs. Give all the same.")
        return [(self._targets[n], [each[n] for each in self._whole]) for n in served]


@dataclass(frozen=True)
class _Truths(Sequence[Any]):
    """Each sample's own labels are read when asked for, since label images would fill memory."""

    loader: Loader
    kind: AnnotationKind

    def __len__(self) -> int:
        return self.loader.num_samples

    def __getitem__(self, index: Any) -> Any:
        if isinstance(chosen := range(len(self))[index], range):
            return [self[n] for n in chosen]
        return self.kind.read_truth(self.loader.read_member, chosen)
