"""Run a checkpoint on a photo, and draw the result in the photo's own coordinates.

python examples/predict.py checkpoint.pt photo.jpg --out prediction.png
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw

import checkpoints
from centres import finished
from precomp import PrecompError

Found = dict[str, NDArray[Any]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--out", type=Path, default="prediction.png")
    parser.add_argument("--threshold", type=float, default=0.2, help="for joints and boxes")
    parser.add_argument(
        "--box",
        action="append",
        nargs=4,
        type=float,
        metavar=("X1", "Y1", "X2", "Y2"),
        help="for one-person networks: once for each person. By default, the whole photo",
    )
    options = parser.parse_args()
    if options.out.resolve() == options.photo.resolve():
        parser.error("--out would overwrite the photo")

    model, preprocessor, _ = checkpoints.load(options.checkpoint)
    photo, info = preprocessor.read(options.photo), preprocessor.info
    picture = Image.fromarray(photo)
    boxes = options.box or ([(0, 0, *picture.size)] if info["recipe"]["person"] else None)
    batch = preprocessor([photo], boxes and [boxes])
    with torch.no_grad():
        outputs = finished(model.eval()(torch.from_numpy(batch["image"])))
    (found,) = preprocessor.decode(batch, outputs, conf=options.threshold)

    names = [each["name"] for each in info["classes"]]
    if "keypoints" in found:
        draw_people(picture, found, info, options.threshold)
    elif "boxes" in found:
        draw_boxes(picture, found, names)
    elif "class_id" in found:
        print("best first:", ", ".join(names[number] for number in found["classes"]))
        ImageDraw.Draw(picture).text(
            (4, 4), names[found["class_id"]], "white", stroke_width=1, stroke_fill=0
        )
    else:
        draw_labels(picture, found, names)
    picture.save(options.out)
    print(f"wrote {options.out}")


def draw_people(picture: Image.Image, found: Found, info: dict[str, Any], least: float) -> None:
    pen, width = ImageDraw.Draw(picture), line_width(picture)
    for number, person in enumerate(found["keypoints"].tolist()):
        sure = {joint: (x, y) for joint, (x, y, peak) in enumerate(person) if peak > least}
        for a, b in info["limbs"]:
            if a in sure and b in sure:
                pen.line([sure[a], sure[b]], colour(number), width)
        for joint, (x, y) in sure.items():
            pen.circle((x, y), 1.5 * width, "white", "black")
            print(f"{number} {info['joints'][joint]}: {person[joint][2]:.2f} at {x:.1f}, {y:.1f}")


def draw_boxes(picture: Image.Image, found: Found, names: list[str]) -> None:
    pen, width = ImageDraw.Draw(picture), line_width(picture)
    for mask, number in zip(found.get("masks", ()), found["classes"], strict=False):
        picture.paste(colour(number), mask=Image.fromarray(mask * np.uint8(140)))
    for box, score, number in zip(found["boxes"], found["scores"], found["classes"], strict=True):
        pen.rectangle(box.tolist(), outline=colour(number), width=width)
        text: Any = {"font_size": 5 * width, "anchor": "ld", "stroke_width": 1, "stroke_fill": 0}
        pen.text((box[0], max(box[1], 6 * width)), names[number], colour(number), **text)
        print(f"{names[number]}: {score:.2f} at", ", ".join(f"{side:.1f}" for side in box))


def draw_labels(picture: Image.Image, found: Found, names: list[str]) -> None:
    for number, name in enumerate(names):
        mask = found["labels"] == number
        if mask.any():
            print(f"{name}: {mask.mean():.1%} of the photo")
            if name.strip("_") != "background":
                picture.paste(colour(number), mask=Image.fromarray(mask * np.uint8(140)))


def colour(number: int) -> tuple[int, ...]:
    return ImageColor.getrgb(f"hsv({137 * number % 360}, 85%, 100%)")


def line_width(picture: Image.Image) -> int:
    return max(2, max(picture.size) // 250)


if __name__ == "__main__":
    try:
        main()
    except PrecompError as error:
        sys.exit(str(error))
