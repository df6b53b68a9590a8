"""Score a pretrained DETR through its own processor, and from packed shards.

Run it in the environment of `make test-trainers`:

    python -m benchmarks.pretrained_detr COCO_FOLDER WORK_FOLDER

The model's outputs are kept in the work folder, under a hash of its inputs, so a run that was
stopped goes on, and only a change of pixels costs time again.
"""

import argparse
import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from transformers import AutoImageProcessor, AutoModelForObjectDetection, TrainingArguments
from transformers.models.detr.modeling_detr import DetrObjectDetectionOutput

import precomp
from precomp.integrations.transformers import Trainer

MODEL = "facebook/detr-resnet-50"
TOLERANCE = 0.01


def remembering_model(folder: Path) -> Any:
    model = AutoModelForObjectDetection.from_pretrained(MODEL).eval()
    compute = model.to(memory_format=torch.channels_last).forward

    def forward(pixel_values: torch.Tensor, pixel_mask: torch.Tensor, labels: Any = None) -> Any:
        digest = hashlib.sha256(pixel_values.numpy().tobytes() + pixel_mask.numpy().tobytes())
        if not (file := folder / f"{digest.hexdigest()}.pt").exists():
            outputs = compute(pixel_values, pixel_mask, labels=labels)
            torch.save({key: outputs.get(key) for key in ("loss", "logits", "pred_boxes")}, file)
        return DetrObjectDetectionOutput(**torch.load(file))

    model.forward = forward
    return model


def detect_with_processor(model: Any, images: Path, truth: COCO, results: Path) -> None:
    """Write a COCO results file, with each image run alone, so that none is padded."""
    processor, rows = AutoImageProcessor.from_pretrained(MODEL), []
    for entry in truth.imgs.values():
        image = Image.open(images / entry["file_name"]).convert("RGB")
        with torch.inference_mode():
            outputs = model(**processor(image, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, 0, [image.size[::-1]])
        found["boxes"][:, 2:] -= found["boxes"][:, :2]
        columns = (found[key].tolist() for key in ("boxes", "labels", "scores"))
        rows += [
            {"image_id": entry["id"], "bbox": box, "category_id": label, "score": score}
            for box, label, score in zip(*columns, strict=True)
        ]
    results.write_text(json.dumps(rows))


def coco_map(truth: COCO, results: Path) -> float:
    scoring = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    return float(scoring.stats[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--batch-size", type=int, default=1)
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    truth = COCO(args.coco / "annotations/instances_val2017.json")
    model, own = remembering_model(args.work), args.work / "processor.json"
    detect_with_processor(model, args.coco / "val2017", truth, own)
    expected = coco_map(truth, own)

    # This is the processor's rule: a short side of 800, unless the long one would pass 1333.
    # A size must be a multiple of 4, and the Loader may then choose any.
    shards, settings = args.work / "shards", {"size": "1336x1336", "eval.short_side": 800}
    options: dict[str, Any] = {"recipe": "detect", "image": "packed", "split": "val"}
    precomp.build("coco", src=args.coco, out=shards, set=settings, **options)
    trainer = Trainer(
        model,
        TrainingArguments(args.work / "run", report_to="none", disable_tqdm=True),
        eval_dataset=precomp.Loader(
            shards, "val", args.batch_size, size=1333, crop={"short_side": 800}
        ),
        processing_class=AutoImageProcessor.from_pretrained(MODEL),
    )
    found = trainer.evaluate()["eval_map"]
    print(f"mAP of {len(truth.imgs)} images: processor {expected:.4f}, precomp {found:.4f}")
    if abs(found - expected) > TOLERANCE:
        raise SystemExit(f"They differ by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
