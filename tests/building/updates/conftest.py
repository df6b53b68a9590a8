import pytest

from precomp.building import plan
from precomp.building.rendering import sample
from tests.building.updates.editing import meaning, unlisted


@pytest.fixture
def small_shards(monkeypatch):
    """A fresh build has four images in a task."""
    count = property(lambda split: -(-len(split.records) // 4))
    monkeypatch.setattr(plan.SplitPlan, "task_count", count)
    monkeypatch.setattr(plan, "MIXED_ABOVE", 8)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the photos that this process decodes from now on."""
    names, read = [], sample.read_image
    monkeypatch.setattr(
        sample, "read_image", lambda each, *rest: names.append(each.file) or read(each, *rest)
    )
    return names


@pytest.fixture
def without_probes(monkeypatch, decoded):
    """`decoded` leaves out the few photos from which a rebuild's plan estimates its size."""
    estimate = plan.sample_bytes

    def unnoticed(*given):
        before, sizes = len(decoded), estimate(*given)
        del decoded[before:]
        return sizes

    monkeypatch.setattr(plan, "sample_bytes", unnoticed)


@pytest.fixture
def check_fresh(tmp_path_factory):
    """Assert that a dataset equals a fresh build of its source, and has no other files."""

    def check(source, out, **options):
        assert meaning(out) == meaning(source.build(tmp_path_factory.mktemp("fresh"), **options))
        assert not unlisted(out)

    return check
