"""Sizes, crops and chosen samples hold for every reader, rank and resumed epoch."""

import json
import pickle

import numpy as np
import pytest
import torch

import precomp
from precomp import UsageError
from precomp.loading.batches import device
from precomp.reports.bench.speed import measure, speed_lines
from precomp.store.manifest import read_manifest
from tests.datasets import loader, snippets
from tests.loading.test_device import CPU, assert_same, through

WINDOWS = {"size": 32, "crop": {"fit": "none"}}


def rows(batches):
    """Return each valid row's bytes, without the masks, whose padding depends on the batch."""
    return [
        b"".join(np.asarray(batch[key][n]).tobytes() for key in batch if key != "masks")
        for batch in batches
        for n in np.flatnonzero(batch["valid"])
    ]


@pytest.mark.parametrize("options", [{}, WINDOWS, {"samples": [9, 3, 3, 40, 11]}])
def test_ranks_batch_sizes_and_a_dataset_give_the_same_rows(once, options):
    path, options = once("instances"), options | {"colour": {"value": 0.4}}
    whole = rows(loader(path, **options))
    assert len(set(whole)) == len(whole) == len(loader(path, **options).samples)
    ranks = [rows(loader(path, batch_size=4, rank=n, world_size=3, **options)) for n in range(3)]
    assert ranks == [whole[n::3] for n in range(3)]
    if "samples" not in options:
        dataset = precomp.Dataset(path, tensors="numpy", **options)
        dataset.set_epoch(0)
        assert sorted(rows([precomp.collate(list(dataset))])) == sorted(whole)


def test_chosen_samples_keep_their_order_and_are_the_only_partners(once, built):
    chosen = [31, 2, 17, 5]
    for path in (built["raw"], once()):
        (batch,) = loader(path, samples=chosen, shuffle=False)
        assert batch["index"].tolist() == chosen
    assert set(batch["tile_index"].ravel()) - {-1} == set(chosen)


def test_all_ranks_draw_one_size_for_every_ten_steps(once):
    options = {"batch_size": 1, "world_size": 2, "size": [32, (64, 48), "40x20"]}
    ranks = [loader(once(), rank=rank, **options) for rank in range(2)]
    a, b = ([[batch["image"].shape[2:] for batch in rank] for _ in range(4)] for rank in ranks)
    assert a == b
    assert all(size == epoch[n // 10 * 10] for epoch in a for n, size in enumerate(epoch))
    assert {size for epoch in a for size in epoch} == {(32, 32), (48, 64), (20, 40)}


@pytest.mark.parametrize(
    "change", [{"mosaic": 0, "size": [32, 48, 64]}, {"fit": "none", "size": 56}]
)
def test_set_crop_waits_for_the_next_epoch_and_every_state_resumes(once, change):
    batches, seen, states = loader(once(), batch_size=4, size=[32, 40, 44]), [], []
    for epoch in range(2):
        for step, batch in enumerate(batches):
            if (epoch, step) == (0, 0):
                batches.set_crop(**change)
            seen.append(rows([batch]))
            states.append(json.loads(json.dumps(batches.state_dict())))
    later = loader(once(), batch_size=4, crop=change)
    later.set_epoch(1)
    expected = [
        rows([b]) for each in (loader(once(), "train", 4, size=[32, 40, 44]), later) for b in each
    ]
    assert seen == expected
    assert batches.info["crop"] == later.info["crop"]
    for done in (1, 9, 11, 12, 13, len(seen) - 1):
        resumed = loader(once(), batch_size=4)
        resumed.load_state_dict(states[done - 1])
        assert json.loads(json.dumps(resumed.state_dict())) == states[done - 1]
        resumed = pickle.loads(pickle.dumps(resumed))
        assert [rows([b]) for _ in range(1 + (done < 12)) for b in resumed] == seen[done:]


def test_an_epoch_of_other_samples_is_not_resumed(once):
    batches = loader(once(), batch_size=2, samples=range(9))
    next(iter(batches))
    with pytest.raises(UsageError, match="other samples="):
        loader(once(), batch_size=2).load_state_dict(batches.state_dict())


@pytest.mark.parametrize(("format", "options"), [("wds", {}), ("zarr", WINDOWS)])
def test_a_remote_mosaic_draws_from_open_shards_and_resumes(once, serve, tmp_path, format, options):
    path = once("detect", "raw" if format == "wds" else "packed", format)
    url, indices = serve(path).url, []
    for rank in range(2):
        own = options | {"batch_size": 4, "rank": rank, "world_size": 2, "cache": tmp_path}
        with loader(url, **own) as remote, loader(url, **own) as resumed:
            batches = []
            for batch in remote:
                batches.append(batch)
                if len(batches) == 2:
                    resumed.load_state_dict(remote.state_dict())
            assert rows(resumed) == rows(batches[2:])
        index, images, valid = (
            np.concatenate([batch[key] for batch in batches])
            for key in ("index", "tile_index", "valid")
        )
        indices += index[valid].tolist()
        assert ((images >= 0) & (images != index[:, None])).any()
        for row, t in np.argwhere(images >= 0):
            places = np.flatnonzero(index // 3 == images[row, t] // 3)
            assert places[0] - len(index) // 3 <= row <= places[-1] + len(index) // 3
    assert sorted(indices) == loader(path, **options).samples.tolist()


def test_a_remote_split_keeps_the_order_of_chosen_samples(once, serve, tmp_path):
    options = {"samples": [31, 2, 30, 5, 2], "shuffle": False, "augment": False, "batch_size": 2}
    with loader(serve(once()).url, cache=tmp_path, **options) as remote:
        assert rows(remote) == rows(loader(once(), **options))
        assert np.array_equal(remote.source_sizes(), loader(once()).source_sizes())


def test_a_pipeline_makes_mosaics_and_every_window(once):
    samples = list(precomp.Decoder(once(), tensors="numpy").pipeline())
    assert sorted(int(each["index"]) for each in samples) == list(range(45))
    assert max(len(set(each["tile_index"]) - {-1}) for each in samples) == 4
    decoder = precomp.Decoder(once(), "val", tensors="numpy", **WINDOWS)
    ranks = [precomp.collate(list(decoder.pipeline(rank=n, world_size=2))) for n in range(2)]
    for rank in ranks:
        del rank["__key__"]
    assert rows(ranks) == rows(loader(once(), "val", **WINDOWS))


def test_a_dataloader_collates_masks_and_a_device_gets_every_key(once, monkeypatch):
    dataset = precomp.Dataset(once("instances"))
    dataset.set_epoch(0)
    batches = precomp.Loader(once("instances"), batch_size=9, shuffle=False)
    expected = list(batches)
    assert_same(torch.utils.data.DataLoader(dataset, 9), expected)
    moved = through(device.Device(CPU), monkeypatch, once("instances"), "train", 9, shuffle=False)
    assert_same(moved, expected)
    assert torch.equal(precomp.instance_masks(dataset[3]), precomp.instance_masks(expected[0])[3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": {"mosiac": 0}}, "Did you mean mosaic"),
        ({"crop": {"mosaic": 2}}, "crop.mosaic"),
        ({"crop": {"scale": (2, 1)}}, "from low to high"),
        ({"crop": {"scale": float("nan")}}, "crop.scale"),
        ({"crop": {"padding": 256}}, "crop.padding"),
        ({"crop": {"overlap": 1}}, "from 0 to 0.9"),
        ({"crop": {"area": [0.1, 1], "mosaic": 1}}, "area=None"),
        ({"size": [640, 480]}, "one size or two"),
        ({"size": (0, 64)}, "at least 1"),
        ({"size": []}, "empty"),
        ({"colour": {"hue": 1.5}}, "from 0 to 1"),
        ({"colour": {"saturaton": 0.5}}, "Did you mean saturation"),
        ({"samples": [45]}, "no sample 45"),
        ({"samples": [True]}, "list of sample numbers"),
    ],
)
def test_a_wrong_argument_is_named(once, options, message):
    with pytest.raises(UsageError, match=message):
        loader(once(), **options)


def test_what_a_dataset_cannot_do_is_refused(once, built):
    with pytest.raises(UsageError, match="stores views, so its size is fixed"):
        loader(built["raw"], size=64)
    fixed = once(flip=False)
    assert not next(iter(loader(fixed)))["flipped"].any()
    with pytest.raises(UsageError, match="flip = false"):
        loader(fixed, crop={"flip_vertical": 0.5})


def test_the_docs_python_runs(once, tmp_path, monkeypatch):
    (tmp_path / "shards").symlink_to(once("instances"))
    monkeypatch.chdir(tmp_path)
    names = {"epochs": 2}
    for code in snippets("docs/augmentation.md"):
        exec(code, names)
    assert names["masks"][0].shape[1:] == (96, 128)
    assert (names["batch"]["tile_index"][:, 1:] == -1).all()


@pytest.mark.slow
@pytest.mark.parametrize("image", ["raw", "jpeg"])
def test_bench_times_mosaics(once, image):
    speed = measure(
        once("detect", image), read_manifest(once("detect", image)), "train", seconds=0.1
    )
    assert speed.samples == 45
    text = "\n".join(speed_lines(speed))
    assert "also resizes" in text
    assert ("decodes up to 4 images" in text) == (speed.decode is not None) == (image == "jpeg")
