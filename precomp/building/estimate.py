"""A split's size is estimated from a few samples, rendered in each pixel storage."""

import dataclasses
from collections import Counter
from typing import get_args

import numpy as np

from precomp.annotations.sample import Sample
from precomp.building.bad_samples import BadSampleCounter
from precomp.building.rendering.renderer import Renderer
from precomp.sources.record import BadSample, Record
from precomp.store.formats import Store
from precomp_schemas.manifest import Problem, Storage

STORAGES: tuple[Storage, ...] = get_args(Storage)

_PROBES = 12


def sample_bytes(
    renderer: Renderer, records: list[Record], views: int, store: Store, counter: BadSampleCounter
) -> dict[Storage, float]:
    """Return the mean bytes of a stored view. This also compiles the kernels for all workers."""
    renderers = [dataclasses.replace(renderer, storage=storage) for storage in STORAGES]
    stride = -(-len(records) // _PROBES)
    sizes: list[list[int]] = []
    # The probes are evenly spread, and their neighbours stand in for bad ones.
    for record in (record for start in range(stride) for record in records[start::stride]):
        if sample := _loaded(renderer, record, counter):
            rendered = (next(each.render(sample, [len(sizes) % views])) for each in renderers)
            sizes.append([store.sample_size(values) for _, values in rendered])
            if len(sizes) == _PROBES:
                break
    return dict(zip(STORAGES, np.mean(sizes, axis=0).tolist(), strict=True))


def _loaded(renderer: Renderer, record: Record, counter: BadSampleCounter) -> Sample | None:
    try:
        return renderer.load(record, Counter())[0]
    except BadSample as error:
        counter.add([Problem(record.file, error.reason, error.detail)])
        return None
