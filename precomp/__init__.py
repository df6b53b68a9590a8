"""Precompute vision training targets once, then load them at the speed of a memory copy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from precomp.errors import DataError, PrecompError, UsageError, check_platform

if TYPE_CHECKING:
    from precomp.building.build import build
    from precomp.evaluation.evaluator import Evaluator
    from precomp.inference import Preprocessor
    from precomp.kernels.mask_runs import instance_masks
    from precomp.loading.batches.collation import collate
    from precomp.loading.dataset import Dataset
    from precomp.loading.decoder import Decoder
    from precomp.loading.loader import Loader
    from precomp.loading.network_input import normalize, one_hot
    from precomp.reports.pictures.drawing import draw
    from precomp.targets.flip import flip_back

__version__ = "0.2.0.dev0"
__all__ = [
    "DataError",
    "Dataset",
    "Decoder",
    "Evaluator",
    "Loader",
    "PrecompError",
    "Preprocessor",
    "UsageError",
    "build",
    "collate",
    "draw",
    "flip_back",
    "instance_masks",
    "normalize",
    "one_hot",
]

# Imported on first use, so that `import precomp` needs neither numba nor torch.
_HOMES = {
    "build": "precomp.building.build",
    "collate": "precomp.loading.batches.collation",
    "Dataset": "precomp.loading.dataset",
    "Decoder": "precomp.loading.decoder",
    "Evaluator": "precomp.evaluation.evaluator",
    "draw": "precomp.reports.pictures.drawing",
    "flip_back": "precomp.targets.flip",
    "instance_masks": "precomp.kernels.mask_runs",
    "Loader": "precomp.loading.loader",
    "Preprocessor": "precomp.inference",
    "normalize": "precomp.loading.network_input",
    "one_hot": "precomp.loading.network_input",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'precomp' has no attribute {name!r}")
    check_platform()
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
