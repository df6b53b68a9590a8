"""Train and score a small Keras model on shards from `cam2bev`, from NumPy batches, channels last.

precomp build cam2bev --src model/config.yml --out shards/
python examples/keras_cam2bev.py shards/
"""

import argparse
from collections.abc import Iterator
from typing import Any

import keras
from keras import layers

from precomp import Evaluator, Loader

WIDTH = 24
MOST_CELLS = 512


def block(x: Any, stride: int = 1) -> Any:
    x = layers.Conv2D(WIDTH, 3, stride, "same", use_bias=False)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def network(info: dict[str, Any]) -> Any:
    """Return a model without homographies: a dense layer learns where each camera's cells lie."""
    height, width, cameras = info["fields"]["inputs"]["shape"]
    inputs, views = keras.Input((height, width, cameras), dtype="uint8"), []
    for camera in range(cameras):
        # Batches hold a byte a pixel, and become one-hot only here, on the model's device.
        x = keras.ops.one_hot(inputs[..., camera], len(info["input_classes"]))
        while x.shape[1] * x.shape[2] > MOST_CELLS:
            x = block(x, stride=2)
        _, rows, columns, channels = x.shape
        x = layers.Permute((2, 1))(layers.Reshape((rows * columns, channels))(x))
        x = layers.Dense(
            rows * columns, kernel_initializer=keras.initializers.RandomNormal(0, 1e-3)
        )(x)
        views.append(layers.Reshape((rows, columns, channels))(layers.Permute((2, 1))(x)))
    x = block(block(layers.Concatenate()(views)))
    scores = layers.Resizing(height, width)(layers.Conv2D(len(info["classes"]), 1)(x))
    return keras.Model(inputs, scores)


def endless(loader: Loader) -> Iterator[tuple[Any, Any]]:
    while True:  # Each pass is the next epoch.
        for batch in loader:
            yield batch["inputs"], batch["labels"]


def miou(model: Any, loader: Loader) -> float:
    evaluator = Evaluator(loader)
    for batch in loader:
        evaluator.update(batch, model.predict_on_batch(batch["inputs"]))
    return evaluator.compute()["miou"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shards", nargs="?", default="shards")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--out", metavar="FILE.keras", help="save the model")
    options = parser.parse_args()

    loader, validation = (
        Loader(options.shards, split, options.batch_size, tensors="numpy", layout="nhwc")
        for split in ("train", "val")
    )
    keras.utils.set_random_seed(0)
    model = network(loader.info)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=255)
    rate = keras.optimizers.schedules.CosineDecay(3e-3, options.epochs * len(loader))
    model.compile(keras.optimizers.Adam(rate), loss)
    print(f"untrained  miou {miou(model, validation):.3f}")
    model.fit(
        endless(loader),
        steps_per_epoch=len(loader),
        epochs=options.epochs,
        shuffle=False,
        verbose=2,
    )
    print(f"trained  miou {miou(model, validation):.3f}")
    if options.out:
        model.save(options.out)


if __name__ == "__main__":
    main()
