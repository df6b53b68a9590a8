import mmap

import numpy as np
import pytest

from precomp.loading.shards import readahead
from tests.datasets import loader


@pytest.mark.parametrize("format", ["wds", "zarr"])
@pytest.mark.parametrize("recipe", ["detect", "instances", "segmentation"])
def test_the_hints_cover_every_byte_that_is_read_in_any_order_of_members(
    once, recipe, format, monkeypatch
):
    asked = []
    monkeypatch.setattr(readahead, "_will_need", readahead._will_need.py_func)
    monkeypatch.setattr(readahead, "_madvise", lambda at, size, _: asked.append((at, at + size)))
    stream = loader(once(recipe, format=format))._current()
    random, columns = np.random.default_rng(0), stream.make.columns
    for sample in range(6):
        asked.clear()
        index = np.array([sample])
        readahead._ask([(0, index)], random.permutation(columns), stream.shards.locate)
        at = stream.shards.locate(0, index)
        assert all(start % mmap.PAGESIZE == 0 for start, _ in asked)
        for first, size in zip(at.addresses[columns, 0], at.sizes[columns, 0], strict=True):
            assert not size or any(start <= first and first + size <= end for start, end in asked)
