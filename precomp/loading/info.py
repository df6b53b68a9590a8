"""`Loader.info` describes a split in plain values, from which a model can be sized."""

from typing import Any

import msgspec

from precomp.fields import Field
from precomp.loading.order.sampler import Order
from precomp.store.keys import batch_keys, batch_layout
from precomp.summary.statistics import split_statistics
from precomp.targets.target_set import TargetSet
from precomp_schemas.manifest import Manifest


def describe(
    manifest: Manifest, name: str, keys: list[str], layout: str, order: Order
) -> dict[str, Any]:
    split, crops = manifest.splits[name], {}
    if cropping := order.cropping:
        shown = batch_layout(split.layout, cropping.largest, order.tiles)
        split = msgspec.structs.replace(split, layout=shown)
        crops = {"sizes": list(cropping.sizes), "crop": cropping.describe()}
    elif order.zooming:
        crops = {"zoom": order.zooming.describe()}
    fields = {field.name: field for field in split.layout.fields}
    return {
        "fields": {
            key: {"shape": shape, "dtype": dtype}
            | _describe_field(fields.get(key), split.layout.flip)
            for key, (shape, dtype) in batch_keys(split.layout, layout == "nhwc").items()
            if key in keys
        },
        "layout": layout,
        "size": split.layout.size,
        **crops,
        "views": split.views,
        "flip": split.layout.flip,
        **TargetSet.of(manifest).split_info(split.layout),
        "statistics": split_statistics(manifest, name),
    }


def _describe_field(field: Field | None, flips: bool) -> dict[str, Any]:
    if field is None:
        return {"kind": None, "flip": None}
    entry = msgspec.to_builtins(field)
    flip = entry.get("flip") if flips else None
    return {"kind": field.kind, "flip": flip, **field.describe(), "entry": entry}
