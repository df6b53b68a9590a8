"""These trainers and validators of Ultralytics read from precomp. Tested with Ultralytics 8.4.190.

    YOLO("yolo11n.pt").train(data="data.yaml", trainer=DetectionTrainer)

`data` is a data YAML, whose shards are built on first use, or a folder or address of shards.
"""

import math
import os
import tempfile
from copy import copy
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import urlsplit

import torch
import yaml
from torch import distributed
from ultralytics.data.utils import get_split_fraction
from ultralytics.models import yolo
from ultralytics.nn.tasks import load_checkpoint
from ultralytics.utils import LOCAL_RANK, LOGGER, RANK
from ultralytics.utils.patches import override_configs

from precomp.building.build import build
from precomp.errors import DataError, UsageError
from precomp.integrations.ultralytics_batches import Images, TrainingBatches, ValidationBatches
from precomp.loading.loader import Loader
from precomp.store.remote import is_url

__all__ = [
    "DetectionTrainer",
    "DetectionValidator",
    "PoseTrainer",
    "PoseValidator",
    "SegmentationTrainer",
    "SegmentationValidator",
]

_RECIPES = {"detect": "detect", "segment": "instances", "pose": "detect-pose"}
_FIELDS = {"detect": [], "segment": ["masks"], "pose": ["keypoints"]}
_UNSUPPORTED = (
    *("degrees", "shear", "perspective", "mixup", "cutmix", "copy_paste"),
    *("bgr", "augmentations", "rect"),
)
_DOWNLOADS = ".yaml", ".yml", ".ndjson", ".zip", ".tar", ".gz", ".tgz"
"""Ultralytics fetches an address with one of these endings itself."""


class _Validator:
    """This class replaces the data loader in a validator of Ultralytics."""

    args: Any
    data: dict[str, Any]
    device: Any
    names: dict[int, str]
    stride: int
    cpu_trainer: Any = None

    def __call__(self, trainer: Any = None, model: Any = None, **more: Any) -> Any:
        validate = super().__call__  # type: ignore[misc]
        if trainer is None and self.cpu_trainer:
            # Ultralytics would load the final checkpoint of several ranks onto a GPU.
            self.cpu_trainer.ema.ema.load_state_dict(load_checkpoint(model)[0].state_dict())
            return validate(self.cpu_trainer) or {}
        self._given = self.args.data
        if trainer is not None or not _is_shards(self._given):
            return validate(trainer, model, **more)
        with tempfile.TemporaryDirectory() as folder:  # The classes are read from a YAML here.
            splits = dict.fromkeys(("train", "val", "test"), folder)
            self.args.data = _write_yaml(Path(folder), _describe(self._given, self.args) | splits)
            try:
                return validate(trainer, model, **more)
            finally:
                self.args.data = self._given

    def get_dataloader(self, dataset_path: Any, batch_size: int) -> ValidationBatches:
        args = copy(self.args)
        if args.classes is None and len(self.names) < self.data["nc"] and not args.single_cls:
            args.classes = list(range(len(self.names)))
        args.imgsz = math.ceil(args.imgsz / self.stride) * self.stride
        images = _images(_shards(self._given, self.data, args), args.split, args)
        stride = self.stride if args.rect else None
        return ValidationBatches(images, args, batch_size, stride, device=self.device)


class DetectionValidator(_Validator, yolo.detect.DetectionValidator):
    """Pass this as `validator=` to `YOLO.val`, to score boxes on shards."""


class SegmentationValidator(_Validator, yolo.segment.SegmentationValidator):
    """Pass this as `validator=` to `YOLO.val`, to score masks on shards."""


class PoseValidator(_Validator, yolo.pose.PoseValidator):
    """Pass this as `validator=` to `YOLO.val`, to score keypoints on shards."""


class DetectionTrainer(yolo.detect.DetectionTrainer):
    """Pass this as `trainer=` to `YOLO.train`, to train a detector from shards."""

    _task: ClassVar = "detect"
    _validator: ClassVar[Any] = DetectionValidator
    model: Any
    world_size: int
    save_dir: Path
    wdir: Path
    last: Path
    best: Path
    csv: Path

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._cpu_ranks = RANK != -1 and self.device.type == "cpu"
        if self._cpu_ranks:
            self.world_size = int(os.environ["WORLD_SIZE"])

    def get_dataset(self) -> dict[str, Any]:
        _check_arguments(self.args, self._task)
        if not _is_shards(self.args.data):
            return dict(super().get_dataset())
        data = _describe(self.args.data, self.args)
        if self.args.single_cls:
            data |= {"names": {0: "item"}, "nc": 1}
        return data | {"train": "train", self.args.split: self.args.split}

    def _setup_ddp(self) -> None:
        if not self._cpu_ranks:
            super()._setup_ddp()
        elif not distributed.is_initialized():
            distributed.init_process_group("gloo")

    def _setup_train(self) -> None:
        data = self.data
        if self.args.single_cls and not _is_shards(self.args.data):
            with override_configs(self.args, {"single_cls": False}):  # The build needs all names.
                data = self.get_dataset()
        if distributed.is_initialized():
            # Under torchrun, only rank 0 numbers a new run's folder. The others would take the
            # final checkpoint from an earlier run.
            places = [self.save_dir, self.wdir, self.last, self.best, self.csv]
            distributed.broadcast_object_list(places)
            self.save_dir, self.wdir, self.last, self.best, self.csv = places
        self.shards = _shards(self.args.data, data, self.args)
        if self._cpu_ranks:  # Ultralytics wraps a model only for GPUs, so it must not do it here.
            self.world_size = 1
        super()._setup_train()

    def _build_train_pipeline(self) -> None:
        if self._cpu_ranks:
            self.world_size = distributed.get_world_size()
            self.model = torch.nn.parallel.DistributedDataParallel(
                self.model, find_unused_parameters=True
            )
        super()._build_train_pipeline()

    def build_dataset(self, img_path: Any, mode: str = "train", batch: Any = None) -> Images:
        return _images(self.shards, "train" if mode == "train" else self.args.split, self.args)

    def get_dataloader(
        self, dataset_path: Any, batch_size: int = 16, rank: int = 0, mode: str = "train"
    ) -> TrainingBatches | ValidationBatches:
        images, args = self.build_dataset(dataset_path, mode), copy(self.args)
        place, ranks = (0, 1) if -1 in (rank, RANK) else (RANK, distributed.get_world_size())
        options = {"rank": place, "world_size": ranks, "device": self.device}
        if mode != "train":
            return ValidationBatches(images, args, batch_size, self.stride, **options)
        swaps = self._task != "pose" or self.data.get("flip_idx")
        if (args.fliplr or args.flipud) and not (swaps and images.index.info["flip"]):
            LOGGER.warning(
                "precomp: fliplr and flipud are off, because it is unknown which keypoints or "
                "classes swap sides. Give flip_idx in the data YAML, or build with flip_pairs."
            )
            args.fliplr = args.flipud = 0
        return TrainingBatches(
            images, args, batch_size, lambda: getattr(self, "epoch", 0), **options
        )

    def _close_dataloader_mosaic(self) -> None:
        LOGGER.info("Closing dataloader mosaic")
        self.train_loader.close_mosaic()

    def get_validator(self) -> Any:
        validator = self._validator(
            self.test_loader, self.save_dir, copy(self.args), _callbacks=self.callbacks
        )
        validator.cpu_trainer = self if self._cpu_ranks else None
        return validator


class SegmentationTrainer(DetectionTrainer, yolo.segment.SegmentationTrainer):
    """Pass this as `trainer=` to `YOLO.train`, to train instance segmentation from shards."""

    _task = "segment"
    _validator = SegmentationValidator


class PoseTrainer(DetectionTrainer, yolo.pose.PoseTrainer):
    """Pass this as `trainer=` to `YOLO.train`, to train boxes with keypoints from shards."""

    _task = "pose"
    _validator = PoseValidator


def _check_arguments(args: Any, task: str) -> None:
    if args.task != task:
        raise UsageError(
            f"This trainer is for the task {task}, and the model is for {args.task}. There are "
            "DetectionTrainer, SegmentationTrainer and PoseTrainer."
        )
    if given := [f"{key}={getattr(args, key)}" for key in _UNSUPPORTED if getattr(args, key, 0)]:
        raise UsageError(
            f"precomp's loader cannot do {', '.join(given)}. Leave that out, or train without "
            "trainer=, on Ultralytics' own loader."
        )
    if task == "segment" and 16 % args.mask_ratio:
        raise UsageError(f"precomp takes a mask_ratio of 1, 2, 4, 8 or 16, not {args.mask_ratio}.")


def _is_shards(data: Any) -> bool:
    if is_url(str(data)):
        return not urlsplit(data).path.lower().endswith(_DOWNLOADS)
    return (Path(data).expanduser() / "manifest.json").is_file()


def _describe(shards: Any, args: Any) -> dict[str, Any]:
    """Return what a data YAML would say about shards."""
    with Loader(shards, args.split, rank=0, world_size=1, tensors="numpy") as loader:
        info = loader.info
    if not (info.get("crop") and {"boxes", *_FIELDS[args.task]} <= info["fields"].keys()):
        raise DataError(
            f"These shards have the recipe {info['recipe']['name']}, which the task {args.task} "
            f"cannot use. Build them with --recipe {_RECIPES[args.task]}."
        )
    names = {n: each["name"] for n, each in enumerate(info["classes"])}
    data = {"names": names, "nc": len(names), "channels": 3}
    if args.task != "pose":
        return data
    joints, swaps = list(info["joints"]), dict(info["flip_pairs"])
    swaps |= {b: a for a, b in swaps.items()}
    return data | {
        "kpt_shape": [len(joints), 3],
        "kpt_names": dict.fromkeys(names, joints),
        "flip_idx": [swaps.get(n, n) for n in range(len(joints))] if info["flip"] else [],
    }


def _shards(given: Any, data: dict[str, Any], args: Any) -> str:
    """Return the place of the shards. Those of a data YAML are built or brought up to date."""
    if _is_shards(given):
        return str(given)
    if data["channels"] != 3:
        raise UsageError(f"precomp gives 3 channels, and {given} has channels: {data['channels']}.")
    recipe, side = _RECIPES[args.task], math.ceil(args.imgsz / 32) * 32
    ending = "" if args.split == "val" else f"-{args.split}"
    name = f"{Path(data['yaml_file']).stem}-{recipe}-{side}{ending}"
    out = Path(data["path"]).resolve() / "precomp-shards" / name
    # The first rank builds, and then the first of each other machine, which may have its own disk.
    for turn in (RANK <= 0, RANK > 0 and LOCAL_RANK == 0):
        if turn:
            _build(data, out, recipe, side, args)
        if distributed.is_initialized():
            distributed.barrier()
    return str(out)


def _build(data: dict[str, Any], out: Path, recipe: str, side: int, args: Any) -> None:
    """Build from the paths as Ultralytics has resolved them, so that both read the same files."""
    keys = "train", "val", "test", "names", "kpt_shape", "flip_idx", "kpt_names"
    resolved = {key: data[key] for key in keys if data.get(key)}
    with tempfile.TemporaryDirectory() as folder:
        try:
            build(
                "yolo",
                src=_write_yaml(Path(folder), resolved | {"path": str(out.parent.parent)}),
                out=out,
                recipe=recipe,
                set={"size": f"{side}x{side}"} | ({"keep_empty": 1} if args.task == "pose" else {}),
                split=list(dict.fromkeys(["train", args.split])),
                quiet=not args.verbose,
            )
        except DataError as error:
            error.add_note(
                f"This build was for {data['yaml_file']}. To start afresh, delete {out}. For other "
                f"options or another place, run `precomp build yolo --recipe {recipe}` yourself, "
                "and pass its --out as data=."
            )
            raise


def _images(shards: str, split: str, args: Any) -> Images:
    classes = [args.classes] if isinstance(args.classes, int) else args.classes
    fraction = get_split_fraction(args.fraction, split)
    return Images(shards, split, fraction, classes, bool(args.single_cls), _FIELDS[args.task])


def _write_yaml(folder: Path, values: dict[str, Any]) -> str:
    file = folder / "data.yaml"
    file.write_text(yaml.safe_dump(values), encoding="utf-8")
    return str(file)
