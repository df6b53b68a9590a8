from functools import cache

import pytest

from tests.datasets import build
from tests.evaluation.shapes import shapes_dataset


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """The annotations of five small images, of which the second has no object."""
    sizes = [(128, 96), (90, 120), (200, 150), (57, 83), (128, 128)]
    return shapes_dataset(tmp_path_factory.mktemp("shapes"), sizes, reach=(6, 60))


@pytest.fixture(scope="session")
def shapes_as(shapes, tmp_path_factory):
    @cache
    def built(recipe):
        out, settings = tmp_path_factory.mktemp(recipe), {"size": "128x128"}
        return build(
            shapes.parent.parent, out, recipe=recipe, views=None, image="raw", set=settings
        )

    return built
