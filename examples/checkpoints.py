"""A checkpoint holds all that predicting needs, and all that resuming does, as plain values."""

from pathlib import Path
from typing import Any

import torch

from network import Network
from precomp import Preprocessor, UsageError


def save(path: Path, model: Network, preprocessor: Preprocessor, **training: Any) -> None:
    """Write a checkpoint atomically, so that a run that is killed here keeps its last one."""
    values = {
        "network": {"heads": model.heads, "stride": model.stride},
        "weights": model.state_dict(),
        "preprocessor": preprocessor.to_dict(),
        "training": training,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.part")
    torch.save(values, unfinished)
    unfinished.replace(path)


def load(path: Path, shards: str | None = None) -> tuple[Network, Preprocessor, dict[str, Any]]:
    """Return what `save` was given. With `shards`, check that the channels mean the same there."""
    if not path.is_file():
        raise UsageError(f"There is no checkpoint {path}. Each train_*.py example writes one.")
    values = torch.load(path, map_location="cpu", weights_only=True)
    model, preprocessor = Network(**values["network"]), Preprocessor(values["preprocessor"])
    model.load_state_dict(values["weights"])
    theirs = Preprocessor(shards).info if shards else preprocessor.info
    for key in ("stride", "joints", "limbs", "classes", "anchors"):
        if theirs[key] != preprocessor.info[key]:
            raise UsageError(f"{path} and {shards} differ in their {key}. Name another checkpoint.")
    return model, preprocessor, values["training"]
