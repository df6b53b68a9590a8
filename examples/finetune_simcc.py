"""Fine-tune a pretrained ResNet-18 with a SimCC head, score it, and predict on a photo.

pip install timm
precomp build coco --src data/coco --recipe rtmpose --out shards/
python examples/finetune_simcc.py shards/ --photo photo.jpg
"""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

import timm
import torch
from PIL import Image
from torch import Tensor, nn

import precomp
from predict import draw_people

Tensors = dict[str, Tensor]

KEYS = "simcc_x", "simcc_y"
COLOUR = {"hue": 0.015, "saturation": 0.3, "value": 0.3, "erase": 0.5}


class PoseNetwork(nn.Module):
    """The network maps uint8 images to each joint's logits over the bins of x and of y."""

    def __init__(self, info: dict[str, Any]) -> None:
        super().__init__()
        self.backbone = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, num_classes=0, global_pool=""
        )
        cells = 16 * math.prod(math.ceil(side / 32) for side in info["size"])
        self.maps = nn.Sequential(
            nn.Conv2d(512, 16 * len(info["joints"]), 1),
            nn.PixelShuffle(4),
            nn.Flatten(2),
            nn.LayerNorm(cells),
        )
        bins = {key: info["fields"][key]["shape"][1] for key in KEYS}
        self.bins = nn.ModuleDict({key: nn.Linear(cells, count) for key, count in bins.items()})

    def forward(self, image: Tensor) -> Tensors:
        maps = self.maps(self.backbone(precomp.normalize(image)))
        return {key: layer(maps) for key, layer in self.bins.items()}


def loss(logits: Tensors, batch: Tensors) -> Tensor:
    """Return the cross-entropy with each joint's bins, under the joints' weights."""
    entropies = [
        -(logits[key].log_softmax(2) * batch[key]).sum(2) / batch[key].sum(2).clamp(min=1)
        for key in KEYS
    ]
    return ((entropies[0] + entropies[1]) * batch["keypoint_weights"]).mean()


@torch.no_grad()
def predict(network: nn.Module, image: Tensor, info: dict[str, Any]) -> Tensors:
    """Return bins that peak at 1 when they are as sharp as a target, with test-time flipping."""
    passes = [network.eval()(image)]
    if info["flip"]:
        passes.append(precomp.flip_back(network(image.flip(3)), info))
    return {
        key: torch.stack([each[key].softmax(2) for each in passes]).mean(0) * sigma * math.tau**0.5
        for key, sigma in zip(KEYS, info["recipe"]["simcc"]["sigma"], strict=True)
    }


def report(start: str, network: nn.Module, validation: precomp.Loader) -> None:
    evaluator = precomp.Evaluator(validation)
    for batch in validation:
        evaluator.update(batch, predict(network, batch["image"], validation.info))
    metrics = evaluator.compute()
    shown = (f"{name} {metrics[name]:.3f}" for name in ("pck", "oks_ap") if name in metrics)
    print(start, *shown, sep="  ", flush=True)


def train(network: nn.Module, loader: precomp.Loader, epochs: int, rate: float) -> None:
    optimizer = torch.optim.AdamW(network.train().parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, epochs * len(loader))
    for epoch in range(epochs):
        if epoch == int(0.93 * epochs) and loader.info["recipe"]["view"]["fresh"]:
            loader.set_crop(scale=(0.75, 1.25), shift=0)  # RTMPose's gentler last stage.
        losses = []
        for batch in loader:
            value = loss(network(batch["image"]), batch)
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
            schedule.step()
            losses.append(value.detach())
        print(f"epoch {epoch + 1}/{epochs}  loss {torch.stack(losses).mean():.3f}", flush=True)


def show(network: nn.Module, info: dict[str, Any], options: argparse.Namespace) -> None:
    preprocessor = precomp.Preprocessor(options.shards)
    photo = preprocessor.read(options.photo)
    picture = Image.fromarray(photo)
    batch = preprocessor([photo], boxes=[options.box or (0, 0, *picture.size)])
    outputs = predict(network, torch.from_numpy(batch["image"]).to(options.device), info)
    (found,) = preprocessor.decode(batch, outputs)
    draw_people(picture, found, info, options.threshold)
    picture.save(options.out)
    print(f"wrote {options.out}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shards")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--learning-rate", type=float, default=3e-3)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--weights", type=Path, default="simcc.pt", help="written after training")
    parser.add_argument("--photo", type=Path)
    parser.add_argument(
        "--box",
        action="append",
        nargs=4,
        type=float,
        metavar=("X1", "Y1", "X2", "Y2"),
        help="once for each person in the photo. By default, the whole photo",
    )
    parser.add_argument(
        "--threshold", type=float, default=0.2, help="for the joints that are drawn"
    )
    parser.add_argument("--out", type=Path, default="prediction.png")
    options = parser.parse_args()
    if options.photo and (
        not options.photo.is_file() or options.out.resolve() == options.photo.resolve()
    ):
        parser.error("--photo must be an image file, and another one than --out")

    shards, size, device = options.shards, options.batch_size, options.device
    fields = ["image", *KEYS, "keypoint_weights"]
    with (
        precomp.Loader(
            shards, "train", size, device=device, fields=fields, colour=COLOUR
        ) as loader,
        precomp.Loader(shards, "val", size, device=device, fields=fields) as validation,
    ):
        torch.manual_seed(0)
        network = PoseNetwork(loader.info).to(device)
        report("untrained", network, validation)
        train(network, loader, options.epochs, options.learning_rate)
        torch.save(network.state_dict(), options.weights)
        report("trained", network, validation)
        if options.photo:
            show(network, validation.info, options)


if __name__ == "__main__":
    try:
        main()
    except precomp.PrecompError as error:
        sys.exit(str(error))
