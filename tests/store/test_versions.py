"""Shards from every release still open. Never rebuild these: add a folder for a new version."""

import numpy as np
import pytest

from precomp.reports.verify import verify
from precomp_schemas.manifest import FORMAT_VERSION
from tests.datasets import loader, manifest
from tests.store.make_version import FOLDER, KEPT, KEPT_ONCE, passes, plain_passes

VERSIONS = {1: (KEPT, passes), 2: (KEPT_ONCE, plain_passes)}


@pytest.mark.parametrize(
    ("version", "job"), [(n, job) for n in range(1, FORMAT_VERSION + 1) for job in VERSIONS[n][0]]
)
def test_each_format_version_gives_the_batches_that_it_gave(version, job):
    folder = FOLDER / str(version) / job
    assert manifest(folder)["format_version"] == version
    verify(folder, pytest.fail)
    found = VERSIONS[version][1](folder)
    for name, expected in np.load(folder.with_suffix(".npz")).items():
        # Decoders differ a little, and so may the rounding of a resize.
        lossy = (job == "jpeg" or version > 1) and name.endswith("image")
        np.testing.assert_allclose(found[name], expected, atol=2 if lossy else 1e-5, rtol=0)
    assert loader(folder).source(1)["file"].startswith("train/")
