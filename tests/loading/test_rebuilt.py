import shutil

import pytest

from precomp import DataError, Dataset, Decoder, UsageError
from tests.datasets import build, loader, manifest
from tests.loading.test_order import rows

SMALL = {"limit": 6, "views": 2}


@pytest.fixture
def out(source, tmp_path):
    return build(source, tmp_path / "out", **SMALL)


def test_every_reader_is_told_that_its_dataset_was_rebuilt(source, out):
    batches, samples, decoder = loader(out), Dataset(out), Decoder(out)
    build(source, out, **SMALL, image="packed", overwrite=True)
    for read in (
        lambda: list(batches),
        lambda: batches.source(0),
        lambda: samples[0],
        lambda: list(decoder.pipeline()),
        lambda: batches.read_member(0, "source.json"),
    ):
        with pytest.raises(DataError, match="was updated or rebuilt while its split") as caught:
            read()
        assert "delete it" not in str(caught.value)


def test_a_remote_reader_is_told_too(source, out, serve, tmp_path):
    batches = loader(serve(out).url, cache=tmp_path / "cache")
    batches.source(0)
    build(source, out, **SMALL, seed=1, overwrite=True)
    with pytest.raises(DataError, match="was updated or rebuilt"):
        list(batches)


def test_a_build_that_is_under_way_is_named(out):
    batches = loader(out)
    (out / "manifest.json").unlink()
    shutil.rmtree(out / "train")
    with pytest.raises(DataError, match="is being rebuilt"):
        list(batches)


def test_a_change_to_another_split_neither_hides_damage_nor_stops_a_resume(source, out, tmp_path):
    batches = loader(out, batch_size=2)
    rest = iter(batches)
    next(rest)
    state, expected = batches.state_dict(), rows(rest)
    without_val = build(source, tmp_path / "train", **SMALL, split="train")
    shutil.copy(without_val / "manifest.json", out)
    resumed = loader(out, batch_size=2)
    resumed.load_state_dict(state)
    assert rows(resumed) == expected
    batches.close()
    for tar in (out / "train").glob("*.tar"):
        tar.unlink()
    with pytest.raises(DataError, match="is missing"):
        list(batches)


def test_a_state_may_name_its_dataset_by_the_manifests_checksum(out):
    batches = loader(out)
    state = batches.state_dict() | {"position": 2}
    batches.load_state_dict(state | {"dataset": manifest(out)["checksum"]})
    assert len(rows(batches)) == 4
    with pytest.raises(UsageError, match="another dataset"):
        batches.load_state_dict(state | {"dataset": "00000000"})
