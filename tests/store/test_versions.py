"""Shards from every release still open. Never rebuild these: add a folder for a new version."""

import numpy as np
import pytest

from precomp.reports.verify import verify
from precomp_schemas.manifest import VIEWS_VERSION
from tests.datasets import loader, manifest
from tests.store.make_version import FOLDER, KEPT, passes


@pytest.mark.parametrize("version", [VIEWS_VERSION])
@pytest.mark.parametrize("job", KEPT)
def test_each_format_version_gives_the_batches_that_it_gave(version, job):
    folder = FOLDER / str(version) / job
    assert manifest(folder)["format_version"] == version
    verify(folder, pytest.fail)
    found = passes(folder)
    for name, expected in np.load(folder.with_suffix(".npz")).items():
        lossy = job == "jpeg" and name.endswith("image")  # Decoders differ a little.
        np.testing.assert_allclose(found[name], expected, atol=2 if lossy else 1e-5, rtol=0)
    assert loader(folder).source(1)["file"].startswith("train/")
