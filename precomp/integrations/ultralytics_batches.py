"""This module gives a Loader the interface and the batches of Ultralytics' own data loaders."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from precomp.kernels.mask_runs import instance_masks
from precomp.loading.loader import Loader
from precomp.store.remote import is_url

Batch = dict[str, Any]

_GREY = 114
_REMOTE_READS = 32


class Images:
    """The first `fraction` of a split's images by name, which is a share or a count.

    Ultralytics calls this a dataset. Its labels are those of `classes`, or all without it.
    """

    def __init__(
        self,
        path: str,
        split: str,
        fraction: float,
        classes: Sequence[int] | None,
        single: bool,
        fields: Sequence[str],
    ) -> None:
        self.path, self.split, self.classes, self.single = path, split, classes, single
        self.fields = ["image", "boxes", *fields]
        self.index = Loader(path, split, rank=0, world_size=1, tensors="numpy")
        self.samples = list(range(self.index.num_samples))
        count = fraction if isinstance(fraction, int) else max(1, round(len(self) * fraction))
        if count < len(self):
            files = self._read(self.file)
            self.samples = sorted(sorted(self.samples, key=files.__getitem__)[:count])

    def __len__(self) -> int:
        return len(self.samples)

    def file(self, sample: int) -> str:
        return str(self.index.source(sample)["file"])

    @cached_property
    def sizes(self) -> Any:
        """Return the width and height of every source image of the split, as `(N, 2)`."""
        return self.index.source_sizes()

    @cached_property
    def im_files(self) -> list[str]:
        return self._read(self.file)

    @cached_property
    def labels(self) -> list[dict[str, Any]]:
        """Return each image's classes and boxes, for the plots, class weights and `max_det`."""
        labels = []
        for sample, boxes in zip(self.samples, self._read(self.index.source_boxes), strict=True):
            if self.classes is not None:
                boxes = boxes[np.isin(boxes[:, 4], self.classes)]
            low, high = boxes[:, :2] / self.sizes[sample], boxes[:, 2:4] / self.sizes[sample]
            bboxes = np.hstack([(low + high) / 2, high - low]).astype(np.float32)
            labels.append({"cls": boxes[:, 4:] * (not self.single), "bboxes": bboxes})
        return labels

    def _read(self, read: Callable[[int], Any]) -> list[Any]:
        if not is_url(self.path):
            return list(map(read, self.samples))
        with ThreadPoolExecutor(_REMOTE_READS) as threads:
            return list(threads.map(read, self.samples))


class _Files(Sequence[str]):
    """A training batch's file names are read only when it is plotted."""

    def __init__(self, images: Images, samples: Any) -> None:
        self._images, self._samples = images, samples

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, row: Any) -> Any:
        return self._images.file(int(self._samples[row]))


class _Share(list[int]):
    """Ultralytics counts and lists a rank's samples through its loader's sampler."""

    def set_epoch(self, epoch: int) -> None:
        """Do nothing, since training batches follow the trainer's own epoch on every rank."""


class _Batches:
    num_workers = 0
    drop_last = False
    loader: Loader | None = None

    def __init__(self, images: Images, args: Any, batch_size: int) -> None:
        self.dataset, self.args, self.batch_size = images, args, batch_size

    def close(self) -> None:
        if self.loader:
            self.loader.close()

    def _convert(self, batch: Batch, margins: tuple[int, int] = (0, 0)) -> Batch:
        """Return a batch in Ultralytics' form, with `margins` added to each side along x and y."""
        image, boxes = _with_margins(batch["image"], margins, _GREY), batch["boxes"]
        shift, size = boxes.new_tensor(margins), boxes.new_tensor(image.shape[:1:-1])
        kept = boxes[..., 4] >= 0
        if self.dataset.classes is not None:
            kept &= torch.isin(boxes[..., 4], boxes.new_tensor(self.dataset.classes))
        samples, rows = kept.nonzero(as_tuple=True)
        classes = boxes[..., 4] * (not self.dataset.single)
        result = {"img": image, "batch_idx": samples.float()}
        if "masks" in batch:
            rows, result["masks"], result["sem_masks"] = self._masks(batch, kept, classes, margins)
        corners = (boxes[samples, rows, :4].view(-1, 2, 2) + shift) / size
        result["bboxes"] = torch.cat([corners.mean(1), corners[:, 1] - corners[:, 0]], 1)
        result["cls"] = classes[samples, rows, None]
        if "keypoints" in batch:
            points = batch["keypoints"][samples, rows]
            xy = (points[..., :2] + shift) / size
            seen = (points[..., 2:] > 0) & ((xy >= 0) & (xy <= 1)).all(-1, keepdim=True)
            result["keypoints"] = torch.cat([xy, points[..., 2:]], -1) * seen
        return result

    def _masks(self, batch: Batch, kept: Any, classes: Any, margins: tuple[int, int]) -> Any:
        """Return the kept rows from large to small, their masks, and each cell's class."""
        stride = self.args.mask_ratio
        cells = margins[0] // stride, margins[1] // stride
        order, merged, apart, semantic = [], [], [], []
        for n, masks in enumerate(instance_masks(batch, stride)):
            masks = _with_margins(masks.view(torch.uint8), cells, 0)
            rows = kept[n].nonzero()[:, 0]
            areas = masks.flatten(1).sum(1, dtype=torch.int32)
            rows = rows[areas[rows].argsort(descending=True, stable=True)]
            masks, dtype = masks[rows], torch.uint8 if len(rows) < 256 else torch.int32
            numbers = torch.arange(1, len(rows) + 1, dtype=dtype, device=rows.device)
            # Where objects overlap, the smallest has the highest number and stays on top.
            ids = (masks * numbers[:, None, None]).amax(0) if len(rows) else masks.sum(0).byte()
            order.append(rows)
            merged.append(ids)
            apart.append(masks)
            semantic.append(functional.pad(classes[n, rows], (1, 0))[ids.int()])
        whole = torch.stack(merged) if self.args.overlap_mask else torch.cat(apart)
        return torch.cat(order), whole, torch.stack(semantic)


class TrainingBatches(_Batches):
    """Batches are augmented as `args` say, and each pass is the epoch that `epoch` returns."""

    def __init__(
        self,
        images: Images,
        args: Any,
        batch_size: int,
        epoch: Callable[[], int],
        **options: Any,
    ) -> None:
        super().__init__(images, args, batch_size)
        scale = args.scale if isinstance(args.scale, Sequence) else (1 - args.scale, 1 + args.scale)
        self._epoch, self.drop_last = epoch, bool(args.compile)
        self.loader: Loader = Loader(
            images.path,
            images.split,
            batch_size,
            seed=args.seed,
            fields=images.fields,
            drop_last=self.drop_last,
            samples=images.samples if len(images) < images.index.num_samples else None,
            size=(args.imgsz, args.imgsz),
            crop={
                **_LETTERBOX,
                "mosaic": args.mosaic,
                "scale": [max(factor, 0.01) for factor in scale],
                "shift": args.translate,
                "flip_horizontal": args.fliplr,
                "flip_vertical": args.flipud,
            },
            colour={"hue": args.hsv_h, "saturation": args.hsv_s, "value": args.hsv_v},
            **options,
        )
        self.sampler = _Share(images.samples[:: self.loader.world_size])

    def close_mosaic(self) -> None:
        self.loader.set_crop(mosaic=0)

    def reset(self) -> None:
        """Do nothing, since a pass starts only when its first batch is asked for."""

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Batch]:
        self.loader.set_epoch(self._epoch())
        for batch in self.loader:
            yield self._convert(batch) | {"im_file": _Files(self.dataset, batch["index"])}


class ValidationBatches(_Batches):
    """Images come in the order of their aspect, and each rank gets a run of whole batches.

    With a `stride`, a batch is the rectangle around its images, and not a square.
    """

    def __init__(
        self,
        images: Images,
        args: Any,
        batch_size: int,
        stride: int | None,
        rank: int = 0,
        world_size: int = 1,
        device: Any = None,
    ) -> None:
        super().__init__(images, args, batch_size)
        self._stride = stride
        sizes, files = images.sizes, dict(zip(images.samples, images.im_files, strict=True))
        order = sorted(files, key=lambda n: (sizes[n, 1] / sizes[n, 0], files[n]))
        self._files = files
        step = batch_size if len(order) >= batch_size * world_size else 1
        runs = np.array_split(np.arange(0, len(order), step), world_size)[rank]
        self.sampler = _Share(order[runs[0] : runs[-1] + step] if len(runs) else [])
        if self.sampler:
            self.loader = Loader(
                images.path,
                images.split,
                batch_size,
                fields=images.fields,
                shuffle=False,
                augment=False,
                rank=0,
                world_size=1,
                device=device,
                samples=self.sampler,
                size=(args.imgsz, args.imgsz),
                crop={**_LETTERBOX, "min_area": 0, "min_side": 0},
            )

    def __len__(self) -> int:
        return math.ceil(len(self.sampler) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.loader or ():
            samples = batch["index"].tolist()
            sizes = self.dataset.sizes[samples]
            left, top = margins = self._margins(sizes)
            if "masks" in batch:
                self._restore_boxes(batch, samples)
            yield self._convert(batch, margins) | {
                "im_file": [self._files[sample] for sample in samples],
                "ori_shape": [(height, width) for width, height in sizes.tolist()],
                "ratio_pad": [
                    ((1 / down, 1 / across), (left - x / across, top - y / down))
                    for (across, _, x), (_, down, y) in batch["to_source"].tolist()
                ],
            }

    def _restore_boxes(self, batch: Batch, samples: list[int]) -> None:
        """Score against the labelled boxes, and not the masks' bounds, which lose sharp tips."""
        for boxes, matrix, sample in zip(batch["boxes"], batch["to_source"], samples, strict=True):
            corners = boxes.new_tensor(self.dataset.index.source_boxes(sample)[:, :4]).view(
                -1, 2, 2
            )
            boxes[: len(corners), :4] = ((corners - matrix[:, 2]) / matrix.diagonal()).flatten(1)

    def _margins(self, sizes: Any) -> tuple[int, int]:
        """Return what each side of the square gains, or loses, in becoming the rectangle."""
        if not self._stride:
            return 0, 0
        side, stride = self.args.imgsz, self._stride
        extent = (sizes / sizes.max(axis=1, keepdims=True)).max(axis=0) * side
        # Ultralytics leaves at least half a stride of padding.
        across, down = (np.ceil(extent / stride + 0.5) * stride - side).astype(int).tolist()
        return across // 2, down // 2


_LETTERBOX = {
    "fit": "long",
    "place": "centre",
    "aspect": (1, 1),
    "area": None,
    "padding": (_GREY,) * 3,
}
"""These keys override those of shards that were built for another trainer."""


def _with_margins(planes: Any, margins: tuple[int, int], value: int) -> Any:
    across, down = margins
    if not (across or down):
        return planes
    return functional.pad(planes, (across, across, down, down), value=value)
