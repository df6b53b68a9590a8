from functools import cache

import pytest

from tests.datasets import build
from tests.pose.people import SMALL, people_dataset


@pytest.fixture(scope="session")
def people(tmp_path_factory):
    return people_dataset(tmp_path_factory.mktemp("people"))


@pytest.fixture(scope="session")
def made(people, tmp_path_factory):
    """Return a function that builds a recipe with four views, once for each list of changes."""

    @cache
    def make(recipe, *changes):
        out, changes = tmp_path_factory.mktemp(recipe), [f"size={SMALL['size']}", *changes]
        return build(people, out, recipe=recipe, set=changes, views=4)

    return make
