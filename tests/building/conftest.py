import pytest

from precomp.building import task
from tests.building import tiny


@pytest.fixture(scope="session")
def _tiny_source(tmp_path_factory):
    return tiny.write_source(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def clean(_tiny_source, tmp_path_factory):
    """`src`, built in each format. Do not change them."""
    root = tmp_path_factory.mktemp("clean")
    with tiny.two_images_a_task():
        return {each: tiny.build(_tiny_source, root / each, format=each) for each in tiny.FORMATS}


@pytest.fixture
def src(_tiny_source):
    """A source for `tiny.build`. Do not change it."""
    with tiny.two_images_a_task():
        yield _tiny_source


@pytest.fixture
def rendered(monkeypatch):
    """The name and the views of each task that this process renders from now on."""
    seen, render = [], task._render

    def noting(each, views, *rest):
        seen.append((each.name, list(views)))
        return render(each, views, *rest)

    monkeypatch.setattr(task, "_render", noting)
    return seen
