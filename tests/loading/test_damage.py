import os
import shutil
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from precomp import DataError
from tests.datasets import loader, manifest

SHARD = "train/view00-00001.tar"


@pytest.fixture
def copy(built, tmp_path):
    return shutil.copytree(built["packed"], tmp_path / "copy")


def overwrite(root, member, offset, data):
    """Change the first sample of SHARD."""
    column = manifest(root)["splits"]["train"]["layout"]["members"].index(member)
    start = np.load((root / SHARD).with_suffix(".index.npy"))[0, column, 0]
    with (root / SHARD).open("r+b") as file:
        file.seek(int(start) + offset)
        file.write(data)


@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 5000)])
def test_a_missing_or_cut_shard_of_a_later_view_is_named_at_once(copy, harm):
    harm(copy / "train/view02-00000.tar")
    with pytest.raises(DataError, match=r"view02-00000\.tar (is missing|has 5,000 bytes)"):
        loader(copy)


def test_a_shard_cut_while_mapped_raises_and_does_not_kill(copy):
    batches = loader(copy)
    list(batches)
    os.truncate(copy / SHARD, 100)
    batches.set_epoch(0)
    with pytest.raises(DataError, match=SHARD):
        list(batches)


def test_altered_pixels_fail_their_checksum_unless_that_is_off_or_they_are_not_read(copy):
    overwrite(copy, "image.base.npy", 9, b"\x01\x02\x03")
    with pytest.raises(DataError, match=rf"{SHARD} is damaged: image\.base\.npy of its sample 0"):
        list(loader(copy))
    assert len(list(loader(copy, verify=False))) == len(list(loader(copy, fields=["pafs"]))) == 1


@pytest.mark.parametrize("offset", [0, 2, 4])
def test_a_cell_outside_the_maps_is_caught_without_checksums(copy, offset):
    overwrite(copy, "heatmaps.npy", offset, b"\xff\xff")
    with pytest.raises(DataError, match=f"{SHARD}.*has a cell outside"):
        list(loader(copy, verify=False))


def test_a_broken_jpeg_is_caught_without_checksums(built, tmp_path):
    root = shutil.copytree(built["jpeg"], tmp_path / "copy")
    overwrite(root, "image.jpg", 0, bytes(30))
    with pytest.raises(DataError, match=f"{SHARD}.*cannot be decoded"):
        list(loader(root, verify=False))


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("image", ["raw", "packed", "jpeg"])
@pytest.mark.parametrize("keep", [0, 5000, -1600])
def test_a_shard_cut_between_its_check_and_its_read_raises(built, tmp_path, image, verify, keep):
    root = shutil.copytree(built[image], tmp_path / "copy")
    batches = loader(root, verify=verify)
    stream, picks = batches._current(), batches._order.epoch(0)
    right = stream.batch(picks)
    at = stream.shards.fetch(picks, stream.make.columns, verify)
    whole = (root / SHARD).read_bytes()
    os.truncate(root / SHARD, keep % len(whole))
    with pytest.raises(DataError, match=rf"{SHARD} has [\d,]+ bytes"):
        stream.make(at, picks)
    (root / SHARD).write_bytes(whole)
    (mended,) = batches
    assert all(np.array_equal(mended[key], right[key]) for key in right)


def test_a_shard_that_is_copied_over_again_and_again_never_gives_a_wrong_batch(copy):
    right = {int(b["index"][0]): b for b in loader(copy, batch_size=5)}
    whole, done = (copy / SHARD).read_bytes(), threading.Event()

    def copy_over():
        while not done.wait(0.001):
            (copy / SHARD).write_bytes(whole)

    batches, copier, raised = loader(copy, batch_size=5), threading.Thread(target=copy_over), 0
    copier.start()
    try:
        for _ in range(300):
            batches.set_epoch(0)
            try:
                for batch in batches:
                    expected = right[int(batch["index"][0])]
                    assert all(np.array_equal(batch[key], expected[key]) for key in batch)
            except DataError as error:
                assert SHARD in str(error)
                raised += 1
    finally:
        done.set()
        copier.join()
    assert raised


def test_a_shard_altered_after_its_first_read_is_verified_anew(copy):
    batches = loader(copy)
    list(batches)
    os.utime(copy / SHARD, (0, 0))
    batches.set_epoch(0)
    list(batches)
    overwrite(copy, "image.base.npy", 9, b"\x01\x02\x03")
    batches.set_epoch(0)
    with pytest.raises(DataError, match=f"{SHARD} is damaged"):
        list(batches)


@pytest.mark.parametrize("faulthandler", ["", "faulthandler.enable(); guard.arm()"])
def test_a_bus_error_that_is_not_a_shards_still_ends_the_process(tmp_path, faulthandler):
    code = f"""if True:
        import faulthandler, mmap, resource
        from precomp.store.disk import guard
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        guard.arm(); {faulthandler}
        with open("file", "w+b") as file:
            file.truncate(9000)
            pages = mmap.mmap(file.fileno(), 0)
            file.truncate(0)
            pages[5000]
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.returncode == -signal.SIGBUS
    assert (b"Bus error" in done.stderr) == bool(faulthandler)
