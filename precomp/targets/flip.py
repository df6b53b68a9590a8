"""`precomp.flip_back` turns the outputs for mirrored inputs into those for the inputs."""

from collections.abc import Mapping
from typing import Any

from precomp.arrays import checked_numbers
from precomp.errors import UsageError, suggest
from precomp.fields import Field, info_fields

__all__ = ["flip_back"]

_USUAL_OUTPUTS = ("heatmaps", "pafs", "labels", "grid")


def flip_back(outputs: Any, info: Mapping[str, Any]) -> Any:
    """Mirror a batch of outputs by the dataset's own rules, which `info = loader.info` holds.

    `outputs` is a dict keyed like the batch, or one array where the network has one output, in the
    loader's layout and at any stride. The result is of the same kind, and tensors keep their
    device, type and gradient. `labels` are scores or ids, and `grid` is YOLO's raw output.
    """
    if not (isinstance(info, Mapping) and "fields" in info):
        raise UsageError("flip_back(outputs, info) takes loader.info second.")
    if not info["flip"]:
        advice = (
            "The build turned it off, and `precomp inspect` prints why. Usually the names do not "
            "show which joints or classes swap: build with --set flip_pairs=... to list them, or "
            "with --set 'flip_pairs=[]' if none do."
            if info["recipe"]["flip"]
            else "Build it with --set flip=true."
        )
        raise UsageError(f"Flipping is off in this dataset, so it has no rule to flip by. {advice}")
    fields = info_fields(info)
    known = [name for name, field in fields.items() if type(field).flip_back is not Field.flip_back]

    def flipped(key: str, value: Any) -> Any:
        if key not in known:
            way_out = suggest(key, known) if known else "Name it in the Loader's fields too."
            raise UsageError(f"flip_back has no rule for {key!r}. {way_out}")
        array = value if hasattr(value, "detach") else checked_numbers(key, value)
        return fields[key].flip_back(array, info)

    if isinstance(outputs, Mapping):
        return {key: flipped(key, value) for key, value in outputs.items()}
    keys = [key for key in _USUAL_OUTPUTS if key in known]
    keys = keys or [key for key in known if key != "keypoints"] or known
    if len(keys) != 1:
        raise UsageError("outputs must be a dict keyed like the batch, to say which is which.")
    return flipped(keys[0], outputs)
