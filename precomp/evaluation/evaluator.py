"""`precomp.Evaluator` has a dataset's targets decode and score a network's outputs."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from precomp.annotations.kind import AnnotationKind
from precomp.errors import UsageError, check_choice, whole_number
from precomp.evaluation.framing import Framing
from precomp.evaluation.passes import repeats, whole_pass
from precomp.loading.loader import Loader
from precomp.loading.order.ranks import group_rank
from precomp.metrics.limits import most_objects
from precomp.metrics.oks_nms import OKS_NMS, check_threshold
from precomp.metrics.outputs import Outputs, Window, is_half, take_outputs
from precomp.store.disk.files import write_file
from precomp.store.members import TO_SOURCE
from precomp.targets.target import (
    DecodeOptions,
    Scores,
    merged,
    named_apart,
    one_each,
    optional_keys,
    output_keys,
)
from precomp.targets.target_set import TargetSet

__all__ = ["Evaluator"]


class Evaluator:
    """Scores a model's raw outputs or finished results, against the source's own labels.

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
        oks_nms: float = OKS_NMS,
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
        check_threshold(oks_nms)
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
            conf, nms, sigmas, pck_threshold, pckh_threshold, *limits, resolution, oks_nms=oks_nms
        )
        self._targets = replace(stored, options=options).able_to(Scores, targets)
        self._kind = stored.kinds[0]
        self._loader = loader
        self._gpu: Any = None
        """This is the outputs' GPU, which is this rank's even if the loader has no device."""
        self.reset()

    def update(self, batch: Mapping[str, Any], outputs: Any) -> None:
        """Take the outputs for a batch, in the loader's layout.

        They are a dict keyed like the batch, or one array where the network has one output.
        Finished `boxes`, `masks` and `keypoints` are in the batch's pixels, as one array or as a
        list with an entry for each row. `boxes` may have a sixth column of scores.
        """
        loader = self._loader
        if (
            len(loader.info.get("sizes", ())) > 1
            and "image" in batch
            and tuple(batch["image"].shape[1:]) != tuple(loader.info["fields"]["image"]["shape"])
        ):
            raise UsageError("This batch's size was drawn. Make the Loader with augment=False.")
        wanted = list(map(output_keys, self._targets))
        form = loader.info["size"], loader.info["layout"] == "nhwc"
        source_size = cache(lambda index: tuple(loader.source(index)["size"]))
        optional = optional_keys(self._targets)
        taken, served = take_outputs(batch, outputs, wanted, *form, source_size, optional)
        if not ((taken.index >= 0) & (taken.index < loader.num_samples)).all():
            raise UsageError("This batch is not from the split that the Evaluator was made for.")
        taken = self._framed(taken, is_half(batch["to_source"]))
        if self._whole is not None:
            self.reset()
        results: list[dict[int, Any]] = [{} for _ in taken.index]
        for n in served:
            target = self._targets[n]
            measure = getattr(target, "measure", None)
            found = measure(taken, self._truths) if measure else target.decode(taken)
            for own, result in zip(results, one_each(target, found, taken), strict=True):
                own[n] = result
        for value in taken.arrays.values():
            array = value[0] if isinstance(value, list) else value
            if getattr(array, "is_cuda", False):
                self._gpu = array.device
        keys = frozenset(taken.arrays)
        windows: Sequence[Window | None] = taken.windows or [None] * len(results)
        rows = (_Row(keys, *pair) for pair in zip(windows, results, strict=True))
        self._own += zip(taken.index.tolist(), rows, strict=True)

    def _framed(self, taken: Outputs, rounded: bool) -> Outputs:
        """Add each row's window, and restore matrices that were `rounded` to half precision.

        Lightning casts whole batches so.
        """
        framing, index = Framing.of_info(self._loader.info), taken.index.tolist()
        if framing and framing.has_windows:
            windows = list(map(framing.window, map(taken.source_size, index), taken.to_source))
            exact = [framing.to_source(each.source_size)[each.number] for each in windows]
            if not np.allclose(
                taken.to_source, np.reshape(exact, (-1, 2, 3)), rtol=0.01, atol=0.01
            ):
                raise UsageError(
                    "This batch's windows are not those of evaluation. Make the Loader with "
                    "augment=False, and call set_crop only between passes."
                )
            taken = replace(taken, windows=windows)
        elif not rounded:
            return taken
        elif framing:
            exact = [framing.to_source(taken.source_size(n))[0] for n in index]
        else:
            exact = [np.frombuffer(self._loader.read_member(n, TO_SOURCE)) for n in index]
        return replace(taken, to_source=np.reshape(exact, (-1, 2, 3)))

    def compute(self) -> dict[str, float]:
        """Return the metrics of a whole pass. Call it on every rank, and all get the same."""
        metrics: dict[str, float] = {}
        found, truths = self._results()
        for target, results in found:
            metrics |= named_apart(target, target.score(results, truths), metrics)
        return metrics

    def write_coco(self, path: str | os.PathLike[str]) -> None:
        """Write the pass's boxes, masks or keypoints as a COCO results file.

        Call it on every rank or, after `compute`, on any one.
        """
        scored, truths = self._results()
        found = [pair for pair in scored if hasattr(pair[0], "coco_results")]
        if len(found) != 1:
            raise UsageError(
                "A COCO results file holds keypoints or boxes, not label maps, classes or two "
                "targets' results. Give update the outputs for one of them."
            )
        text, encoder = bytearray(b"["), msgspec.json.Encoder()
        for entry in found[0][0].coco_results(found[0][1], truths):
            text += b"," * (len(text) > 1)
            encoder.encode_into(entry, text, -1)
        text += b"]"
        write_file(Path(path).parent, Path(path).name, bytes(text))

    def reset(self) -> None:
        """Forget the pass so far."""
        self._own: list[tuple[int, _Row]] = []
        self._whole: dict[int, dict[int, Any]] | None = None
        self._truths = _Truths(self._loader, self._kind, range(self._loader.num_samples))

    def _results(self) -> tuple[list[tuple[Any, list[Any]]], "_Truths"]:
        """Return each target that got outputs with its result for each sample, and their truths."""
        if self._whole is None:
            loader, framing = self._loader, Framing.of_info(self._loader.info)
            device = loader.device if self._gpu is None else self._gpu
            rows = loader.samples if framing and framing.has_windows else np.unique(loader.samples)
            samples = whole_pass(self._own, rows, loader.world_size, device, self._group)
            if len({row.keys for rows in samples.values() for row in rows}) > 1:
                raise UsageError(
                    "The batches of this pass had different outputs. Give all the same."
                )
            self._whole = {index: self._joined(index, rows) for index, rows in samples.items()}
            self._own = []
        whole = list(self._whole.values())
        found = [(self._targets[n], [each[n] for each in whole]) for n in whole[0]]
        return found, _Truths(self._loader, self._kind, list(self._whole))

    def _joined(self, index: int, rows: list["_Row"]) -> dict[int, Any]:
        """Return each target's result for an image, given the rows that showed it."""
        by_number = {row.window.number: (row.window, row.results) for row in rows if row.window}
        if not by_number:
            return rows[0].results
        if len(by_number) < len(rows):
            raise repeats(1, index)
        windows, results = zip(*map(by_number.__getitem__, sorted(by_number)), strict=True)
        return {n: merged(self._targets[n], [r[n] for r in results], windows) for n in results[0]}


class _Row(NamedTuple):
    keys: frozenset[str]
    """These outputs were given."""
    window: Window | None
    results: dict[int, Any]
    """Each is under the number of its target."""


class _Truths(Sequence[Any]):
    """Each sample's own labels are read when asked for, since label images would fill memory."""

    def __init__(self, loader: Loader, kind: AnnotationKind, samples: Sequence[int]) -> None:
        self._loader, self._kind, self._samples = loader, kind, samples
        self._last: tuple[int, Any] = -1, None
        """All windows of a large image ask for the same labels."""

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[n] for n in range(len(self))[index]]
        if (sample := self._samples[index]) != self._last[0]:
            self._last = sample, self._kind.read_truth(self._loader.read_member, sample)
        return self._last[1]
