import functools

import pytest

from precomp.store.formats import STORES
from tests.datasets import build
from tests.store.make_version import every_job


@pytest.fixture(params=STORES)
def format(request):
    return request.param


@pytest.fixture(scope="session")
def jobs(tmp_path_factory):
    return every_job(tmp_path_factory.mktemp("sources"), (("train", 4), ("val", 2)))


@pytest.fixture(scope="session")
def tiny(jobs, tmp_path_factory):
    """`tiny(format, recipe, image)` is a dataset of a few samples. Do not change it."""

    @functools.cache
    def made(format, recipe="openpose", image="packed", **options):
        out = tmp_path_factory.mktemp(recipe)
        return build(out=out, **jobs[recipe] | options, format=format, image=image)

    return made
