import shutil
from itertools import islice

import numpy as np
import pytest

from benchmarks.part import Setup
from benchmarks.peers import process, with_memmap, with_precomp
from benchmarks.peers.check import Tolerance, WrongBatch, check_batches
from benchmarks.peers.job import Entry, Records, Stored
from benchmarks.peers.race import Race, others, ours
from benchmarks.results import Standing
from tests.datasets import build


@pytest.fixture(scope="module")
def shards(source, tmp_path_factory):
    root = tmp_path_factory.mktemp("square")
    options = {"split": "train", "limit": 32, "views": 2, "set": {"size": "72x72", "margin": 16}}
    return {
        image: build(source, root / image, image=image, **options)
        for image in ("raw", "packed", "jpeg")
    }


def take(stream):
    return [[part.numpy().copy() for part in batch] for batch in islice(stream, 2)]


def our_batches(folder):
    return take(with_precomp.batches(Entry(folder, folder, "sparse", 1)))


@pytest.mark.parametrize("image", ["raw", "packed", "jpeg"])
def test_the_loaders_batches_pass_the_check_exactly(shards, image):
    check_batches(Stored(shards[image]), our_batches(shards[image]), Tolerance())


@pytest.mark.parametrize(("image", "maps", "pixels"), [("raw", "dense", 0), ("jpeg", "sparse", 8)])
@pytest.mark.slow
def test_the_other_loaders_kernels_pass_the_check(shards, tmp_path, image, maps, pixels):
    entry = Entry(shards[image], tmp_path, maps, 1)
    with_memmap.write(Records(entry), tmp_path)
    check_batches(Stored(entry.shards), take(with_memmap.batches(entry)), Tolerance(pixels))


def one_more(array):
    array = array.copy()
    array[3, 0, 4, 4] += 1
    return array


@pytest.mark.parametrize(
    ("part", "spoil", "message"),
    [
        (0, lambda numbers: np.roll(numbers, 1), "pixels are no crop"),
        (0, lambda numbers: numbers + 1000, "there is no sample"),
        (0, lambda numbers: np.arange(len(numbers)), "does not shuffle"),
        (1, one_more, "pixels are no crop"),
        (1, lambda images: images[:, ::-1], "pixels are no crop"),
        (1, lambda images: images[..., ::-1], "maps are not those"),
        (1, lambda images: images.astype(np.float32), "its arrays are"),
        (2, one_more, "maps are not those"),
        (3, np.abs, "maps are not those"),
        (4, lambda mask: mask * np.nan, "maps are not those"),
    ],
)
def test_the_check_finds_a_wrong_batch(shards, part, spoil, message):
    batch = our_batches(shards["raw"])[0]
    batch[part] = spoil(batch[part])
    with pytest.raises(WrongBatch, match=message):
        check_batches(Stored(shards["raw"]), [batch], Tolerance())


def test_the_check_refuses_a_loader_that_does_not_augment(shards):
    job, numbers = Stored(shards["raw"]), np.arange(0, 64, 2)
    images = np.stack([job.pixels(n)[:, :72, :72] for n in numbers])
    maps = np.stack([job.maps(n)[:, :9, :9] for n in numbers]).astype(np.float32)
    with pytest.raises(WrongBatch, match="every crop has the same"):
        check_batches(job, [[numbers, images, maps]], Tolerance())


def test_other_loaders_do_not_start_without_their_environment_or_a_namespace(tmp_path, monkeypatch):
    ffcv = others("raw", "dense", Tolerance())[0]
    with pytest.raises(process.NotRun, match="make peers"):
        ffcv.start(Setup(None, tmp_path, peers=tmp_path))
    (tmp_path / "bin").mkdir()
    shutil.copy(shutil.which("true"), tmp_path / "bin" / "python")
    monkeypatch.setattr(process, "_can_go_offline", lambda: False)
    with pytest.raises(process.NotRun, match="namespace"):
        ffcv.start(Setup(None, tmp_path, peers=tmp_path))


def test_the_lead_is_over_the_best_that_ran_and_names_the_absent():
    ffcv, memmap, spdl = others("raw", "dense", Tolerance())[:3]
    figures = {ours("packed").name: (1e-4, 9000), memmap.name: (3e-4, 6000), spdl.name: (2e-4, 10)}
    result = Race(
        {
            n: Standing(n, cpu, "", rate, "", None, None, 0, 0, 1)
            for n, (cpu, rate) in figures.items()
        },
        {ffcv.name: "it is not installed"},
    )
    row = result.lead("all", [ffcv, memmap, spdl], at_least=2.5)
    assert (row.ratio, row.missed) == (2, True)
    assert row.measured == "200 µs (SPDL) and 100 µs; 1.5× in samples/s; without FFCV"
    assert (
        str(result.lead("it", [ffcv], 1)) == "| it | it is not installed | not run | at least 1 |"
    )
