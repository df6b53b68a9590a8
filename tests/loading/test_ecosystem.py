import pickle
import random
import shutil

import numpy as np
import pytest
import torch
import webdataset
from torch.utils.data import DataLoader

from precomp import DataError, Dataset, Decoder, Loader, UsageError
from precomp.loading.order.sampler import view_of
from tests.datasets import build, document, loader, write
from tests.loading.test_damage import SHARD, overwrite
from tests.loading.test_device import assert_same
from tests.loading.test_order import rows

pytestmark = pytest.mark.filterwarnings("ignore:This (DataLoader|process)")


def test_a_dataloader_passes_the_batches_through(built):
    wrapped = DataLoader(Loader(built["raw"], batch_size=16), batch_size=None)
    plain = Loader(built["raw"], batch_size=16)
    assert len(wrapped) == 5
    for _ in range(2):
        assert_same(wrapped, plain)


@pytest.mark.parametrize("workers", [1, 2])
def test_dataloader_workers_are_refused(built, workers):
    batches = Loader(built["raw"], batch_size=16)
    list(batches)
    with pytest.raises(UsageError, match="num_workers=0"):
        next(iter(DataLoader(batches, batch_size=None, num_workers=workers)))


@pytest.mark.parametrize(("workers", "start"), [(0, None), (2, "fork"), (1, "spawn")])
@pytest.mark.slow
def test_a_dataset_gives_the_loaders_epochs_also_in_persistent_workers(built, workers, start):
    samples = Dataset(built["packed"], seed=3)
    options = {"persistent_workers": bool(workers), "multiprocessing_context": start}
    batches = DataLoader(samples, 16, num_workers=workers, **options)
    plain = Loader(built["packed"], batch_size=16, seed=3, shuffle=False)
    for epoch in range(2):
        samples.set_epoch(epoch)
        assert_same(batches, plain)
    assert samples.info == plain.info
    assert samples.source(7) == plain.source(7)
    assert torch.equal(pickle.loads(pickle.dumps(samples))[3]["image"], samples[3]["image"])


def test_without_set_epoch_each_read_is_another_view_crop_and_flip(built):
    samples = Dataset(built["raw"], tensors="numpy")
    random.seed(0)
    reads = [samples[-1] for _ in range(60)]
    assert {int(read["index"]) for read in reads} == {69}
    assert len({abs(read["to_source"][:, :2]).tobytes() for read in reads}) == 3
    assert len({read["image"].tobytes() for read in reads}) > 20
    plain = Dataset(built["raw"], "val")
    assert [int(sample["index"]) for sample in plain] == [0, 1, 2, 3, 4]
    assert torch.equal(plain[0]["image"], plain[0]["image"])
    with pytest.raises(IndexError, match="at most 4"):
        plain[5]


def pipeline(decoder, epoch=0):
    return webdataset.WebDataset(decoder.shards(epoch), shardshuffle=False).map(decoder)


def collated(samples, size):
    """Without the key that webdataset adds."""
    return ({k: v for k, v in b.items() if k != "__key__"} for b in DataLoader(samples, size))


@pytest.mark.parametrize("image", ["raw", "packed", "jpeg"])
def test_the_decode_stage_gives_the_loaders_samples(built, image):
    decoder = pickle.loads(pickle.dumps(Decoder(built[image], augment=False)))
    plain = Loader(built[image], batch_size=16, shuffle=False, augment=False)
    for epoch in range(2):
        assert_same(collated(pipeline(decoder, epoch), 16), plain)


def test_the_decode_stage_crops_and_flips_as_the_loader_may(built):
    batches, possible = loader(built["raw"], fields=["pafs"]), {}
    for epoch in (epoch for epoch in range(900) if view_of(epoch, 3) == 0):
        batches.set_epoch(epoch)
        (batch,) = batches
        possible |= dict(zip(rows([batch]), batch["pafs"], strict=True))
    random.seed(0)
    (found,) = collated(pipeline(Decoder(built["raw"], fields=["pafs"])), 70)
    found = {key: value.numpy() for key, value in found.items()}
    assert 20 < found["flipped"].sum() < 50
    for row, pafs in zip(rows([found]), found["pafs"], strict=True):
        np.testing.assert_array_equal(pafs, possible[row])


def test_the_decode_stage_numbers_samples_past_a_bad_one(tmp_path):
    write(tmp_path / "data" / "labels.json", document(4))
    (tmp_path / "data" / "2.png").write_bytes(b"no picture")
    out = build(tmp_path / "data", tmp_path / "out")
    assert [int(sample["index"]) for sample in pipeline(Decoder(out))] == [0, 1, 2]


def test_the_decode_stage_serves_no_damage(built, tmp_path):
    root = shutil.copytree(built["raw"], tmp_path / "copy")
    decoder = Decoder(root)
    overwrite(root, "image.npy", 9, b"\x01\x02\x03")
    with pytest.raises(DataError, match=f"{SHARD} is damaged: its sample 0+23 fails"):
        list(pipeline(decoder))
    stock = webdataset.WebDataset(decoder.shards(), shardshuffle=False)
    with pytest.raises(UsageError, match="names no shard"):
        decoder(next(iter(stock)) | {"__url__": "other.tar"})
    with pytest.raises(UsageError, match=r"Leave \.decode\(\) out"):
        list(stock.decode().map(decoder))


@pytest.mark.parametrize(("world_size", "workers"), [(1, 0), (3, 0), (3, 2), (8, 0)])
def test_the_pipeline_shares_an_epoch_among_ranks_and_workers(built, world_size, workers):
    decoder, found, sizes = Decoder(built["raw"], augment=False), [], set()
    for rank in range(world_size):
        samples = decoder.pipeline(4, rank=rank, world_size=world_size, buffer=8)
        samples = pickle.loads(pickle.dumps(samples)).map(dict)
        batches = list(DataLoader(samples, 5, num_workers=workers))
        sizes.add(tuple(len(batch["index"]) for batch in batches))
        found += batches
    assert len(sizes) == 1
    index, valid, pafs = (torch.cat([b[key] for b in found]) for key in ("index", "valid", "pafs"))
    assert sorted(index[valid].tolist()) == list(range(70)) != index[valid].tolist()
    plain = Loader(built["raw"], batch_size=70, shuffle=False, augment=False)
    plain.set_epoch(4)
    assert torch.equal(pafs[valid], next(iter(plain))["pafs"][index[valid]])
    assert not pafs[~valid].any()


def test_the_pipeline_finds_its_rank_and_keeps_validation_in_order(built, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    found = [(int(s["index"]), bool(s["valid"])) for s in Decoder(built["raw"], "val").pipeline()]
    assert found == [(3, True), (4, True), (0, False)]


@pytest.mark.parametrize("share", [0, 0.5])
def test_the_pipeline_never_reads_a_cut_shard_short(built, tmp_path, share):
    root = shutil.copytree(built["raw"], tmp_path / "copy")
    samples, tar = Decoder(root).pipeline(), root / SHARD
    tar.write_bytes(tar.read_bytes()[: int(tar.stat().st_size * share)])
    with pytest.raises(DataError, match=SHARD):
        list(samples)


@pytest.mark.parametrize("dispatch", [True, False])
def test_accelerate_may_not_share_an_epoch_out_again(built, monkeypatch, dispatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    from accelerate import Accelerator
    from accelerate.data_loader import prepare_data_loader

    accelerator, ranks = Accelerator(cpu=True), {"rank": 0, "world_size": 2}
    batches = Loader(built["raw"], batch_size=16, **ranks)
    assert accelerator.prepare(batches) is batches
    for samples in (batches, Decoder(built["raw"]).pipeline(**ranks)):
        wrapped = prepare_data_loader(
            DataLoader(samples), "cpu", 2, 0, put_on_device=True, dispatch_batches=dispatch
        )
        with pytest.raises(UsageError, match=r"accelerator\.prepare"):
            next(iter(wrapped))
    alone = accelerator.prepare(DataLoader(Loader(built["raw"], batch_size=16), batch_size=None))
    assert sorted(n for batch in alone for n in batch["index"].tolist()) == list(range(70))
