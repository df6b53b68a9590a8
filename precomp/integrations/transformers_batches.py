"""This module turns batches into the inputs of transformers' vision models, and their outputs back.

It was tested with transformers 5.27.
"""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from precomp.errors import UsageError
from precomp.integrations.classes import Classes, model_labels
from precomp.integrations.rows import (
    Batch,
    check_loader,
    for_whole_batch,
    found_boxes,
    model_rows,
    used_boxes,
)
from precomp.loading.loader import Loader
from precomp.loading.network_input import normalize
from precomp_schemas.recipe import IGNORE

_MASKED = "detr", "conditional_detr", "dab-detr", "deformable_detr", "table-transformer"
"""These models count positions from the corner of what `pixel_mask` shows. Others, such as RT-DETR
and YOLOS, ignore a mask, so their boxes are relative to the whole input."""


class Adapter:
    """An adapter serves one detector, semantic segmenter or classifier from one loader.

    Pixels are normalised as the image `processor` does it, while their size is the loader's.
    Classes are matched to `config.id2label` by name, or as `classes` says. Inputs are made on the
    model's device, or on `device`.
    """

    def __init__(
        self,
        loader: Loader,
        model: Any,
        processor: Any,
        classes: Classes = None,
        device: Any = None,
    ) -> None:
        info, config = check_loader(loader, "transformers' Adapter").info, model.config
        keys = [key for key in ("boxes", "labels", "class_id") if key in info["fields"]]
        if not keys:
            raise UsageError(
                "This Loader has no boxes, labels or class_id to train on. Build with --recipe "
                "detect, segmentation or classify, and name that key among any fields=."
            )
        self.key = keys[0]
        """This is the key of the batch that the model learns."""
        if self.key == "boxes" and not hasattr(processor, "post_process_object_detection"):
            raise UsageError(
                "This Loader has boxes, so it needs a detector and its image processor, not "
                f"{type(processor).__name__}."
            )
        names = [config.id2label[n] for n in range(config.num_labels)]
        self.labels = model_labels(info["classes"], names, classes)
        """This has the model's label for each of the dataset's classes."""
        self._table = torch.tensor(self.labels)
        if self.key == "labels":
            self._table = _label_map_table(self.labels, config)
        self._mean, self._std, self._bgr = _normalisation(processor)
        self._masked = self.key == "boxes" and config.model_type in _MASKED
        if self._masked and "content" not in info["fields"]:
            raise UsageError(
                f"{config.model_type} must be told where the padding is, which only images that "
                "are stored once say. Build with --recipe detect, and keep content in any fields=."
            )
        self._model, self._processor, self._device = model, processor, device

    def inputs(self, batch: Batch) -> dict[str, Any]:
        """Return the keywords of the model's `forward`, without the batch's padding row."""
        device, rows = self._device or self._model.device, model_rows(batch)
        image, values = (batch[key][:rows].to(device) for key in ("image", self.key))
        pixels = normalize(image.flip(1) if self._bgr else image, self._mean, self._std)
        table = self._table = self._table.to(device)
        if self.key != "boxes":
            # A loss over no labels is NaN, so a padding row that stands alone gets the first class.
            ids = values.long() * batch["valid"][0].to(device)
            return {"pixel_values": pixels, "labels": table[ids]}

        frames, labels = self._frames(batch), []
        for boxes, (left, top, right, bottom) in zip(values, frames, strict=True):
            used = boxes[used_boxes(boxes)]
            corners = used[:, :4].view(-1, 2, 2) - used.new_tensor([left, top])
            low, high = (corners / used.new_tensor([right - left, bottom - top])).unbind(1)
            centred = torch.cat([(low + high) / 2, high - low], dim=1)
            labels.append({"class_labels": table[used[:, 4].long()], "boxes": centred})
        images = _at_top_left(pixels, frames) if self._masked else {"pixel_values": pixels}
        return images | {"labels": labels}

    def results(self, batch: Batch, outputs: Mapping[str, Tensor]) -> dict[str, Any]:
        """Return the model's outputs as `Evaluator.update` takes them.

        Labels that the dataset lacks are left out, so a classifier chooses among the dataset's.
        """
        logits = outputs["logits"].detach().float()
        if self.key != "boxes":
            scores = logits[for_whole_batch(list(range(len(logits))), batch)][:, self.labels]
            if self.key == "labels":
                scores = interpolate(scores, batch["image"].shape[-2:], mode="bilinear")
            return {self.key: scores}

        frames, rows = self._frames(batch), []
        raw = SimpleNamespace(logits=logits, pred_boxes=outputs["pred_boxes"].detach().float())
        found = self._processor.post_process_object_detection(raw, threshold=0)
        for each, (left, top, right, bottom) in zip(found, frames, strict=False):
            boxes = each["boxes"] * logits.new_tensor([right - left, bottom - top] * 2)
            boxes += logits.new_tensor([left, top] * 2)
            rows.append(found_boxes(each | {"boxes": boxes}, self.labels))
        return {"boxes": for_whole_batch(rows, batch)}

    def _frames(self, batch: Batch) -> list[list[int]]:
        """Return, for each of the model's rows, the rectangle that its boxes are relative to."""
        (height, width), rows = batch["image"].shape[-2:], model_rows(batch)
        whole = [0, 0, width, height]
        if not self._masked:
            return [whole] * rows
        return [
            r if r[0] < r[2] and r[1] < r[3] else whole for r in batch["content"][:rows].tolist()
        ]


def _at_top_left(pixels: Tensor, frames: list[list[int]]) -> dict[str, Any]:
    """Pad each image's content with zeros to the batch's largest, as DETR's processor does."""
    width, height = (max(frame[n + 2] - frame[n] for frame in frames) for n in range(2))
    moved = pixels.new_zeros(len(frames), 3, height, width)
    mask = pixels.new_zeros(len(frames), height, width, dtype=torch.int64)
    for n, (left, top, right, bottom) in enumerate(frames):
        moved[n, :, : bottom - top, : right - left] = pixels[n, :, top:bottom, left:right]
        mask[n, : bottom - top, : right - left] = 1
    return {"pixel_values": moved, "pixel_mask": mask}


def _label_map_table(labels: list[int], config: Any) -> Tensor:
    """Return the model's label for each byte of a label map."""
    keys = "semantic_loss_ignore_index", "loss_ignore_index"
    key = next((key for key in keys if hasattr(config, key)), keys[0])
    if (ignore := getattr(config, key, IGNORE)) in labels:
        raise UsageError(
            f"The model ignores the label {ignore}, which one of the dataset's classes would get. "
            f"Set config.{key} to -100."
        )
    return torch.tensor(labels + [ignore] * (IGNORE + 1 - len(labels)))


def _normalisation(processor: Any) -> tuple[list[float], list[float], bool]:
    """Return the processor's mean and standard deviation, and whether it gives blue first.

    Processors name these settings in many ways, so they are measured on plain colours.
    """
    if not callable(processor):
        raise UsageError(
            "The model's image processor is needed, since it says how pixels are normalised. Pass "
            "processing_class=AutoImageProcessor.from_pretrained(name)."
        )
    images = [Image.new("RGB", (64, 64), colour) for colour in ("black", "white", "red")]
    pixels = processor(images=images, return_tensors="pt")["pixel_values"].double()
    black, white, red = pixels[..., pixels.shape[-2] // 2, pixels.shape[-1] // 2]
    if black.shape != (3,) or not (white > black).all():
        raise UsageError(
            f"{type(processor).__name__} does not give one RGB image of its own size for each "
            "image, so precomp cannot stand in for it. Write the inputs with Loader(transform=...)."
        )
    std = 1 / (white - black)
    return (-black * std).tolist(), std.tolist(), bool(((red - black) * std)[2] > 0.5)
