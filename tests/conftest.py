import os
from pathlib import Path

import pytest

from tests.datasets import SMALL, build, random_dataset
from tests.servers import bucket, offline, serve  # noqa: F401


@pytest.fixture(scope="session")
def real():
    """The folder with data/ and reference/."""
    folder = os.environ.get("PRECOMP_TEST_DATA")
    if not folder:
        pytest.skip("PRECOMP_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """70 training and 5 validation images. Do not change it."""
    return random_dataset(tmp_path_factory.mktemp("source"), {"train": 70, "val": 5})


@pytest.fixture(scope="session")
def built(source, tmp_path_factory):
    """`source` in each pixel storage, with 3 views. Do not change them."""
    root = tmp_path_factory.mktemp("built")
    return {
        image: build(source, root / image, image=image, views=3, set=SMALL)
        for image in ("raw", "packed", "jpeg")
    }


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """Tiny builds spend most of their time in fsync, and no test cuts the power."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(autouse=True)
def one_rank(monkeypatch):
    for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)
