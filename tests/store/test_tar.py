import io
import subprocess
import sys
import tarfile

import google_crc32c
import numpy as np
import pytest

from tests.datasets import manifest, snippets, stock_samples


def test_a_shard_is_what_tarfile_would_write(built):
    data = (built["packed"] / "val" / "view00-00000.tar").read_bytes()
    again = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(data)) as ours,
        tarfile.open(fileobj=again, mode="w", format=tarfile.USTAR_FORMAT) as theirs,
    ):
        for member in ours:
            fresh = tarfile.TarInfo(member.name)
            fresh.size = member.size
            theirs.addfile(fresh, ours.extractfile(member))
    assert again.getvalue().rstrip(b"\0") == data.rstrip(b"\0")
    assert data.endswith(bytes(1024))


@pytest.mark.parametrize("image", ["raw", "packed", "jpeg"])
def test_the_index_and_manifest_describe_the_files(built, image):
    for split in manifest(built[image])["splits"].values():
        for shard in split["shards"]:
            tar, index = ((built[image] / f["path"]).read_bytes() for f in shard["files"])
            for file, data in zip(shard["files"], (tar, index), strict=True):
                assert (file["size"], file["crc32c"]) == (len(data), google_crc32c.value(data))
            table = np.load(io.BytesIO(index))
            assert table.shape == (shard["samples"], len(split["layout"]["members"]), 3)
            with tarfile.open(fileobj=io.BytesIO(tar)) as members:
                for member, row in zip(members, table.reshape(-1, 3).tolist(), strict=True):
                    start = member.offset_data + 128 * member.name.endswith(".npy")
                    data = tar[start : member.offset_data + member.size]
                    assert row == [start, len(data), google_crc32c.value(data)]


@pytest.mark.parametrize("image", ["raw", "packed", "jpeg"])
def test_the_format_page_decodes_every_member(built, image):
    samples = stock_samples(built[image], "val")
    assert [sample["source"]["file"] for sample in samples] == [f"val/{n}.png" for n in range(1, 6)]
    for sample, exact in zip(samples, stock_samples(built["raw"], "val"), strict=True):
        assert sample.keys() == {
            *("image", "keypoints", "heatmaps", "pafs", "loss_mask"),
            *("to_source", "source", "annotations"),
        }
        assert abs(sample["image"] - exact["image"].astype(int)).mean() < 5
        assert sample["heatmaps"].shape == (6, 12, 12)
        assert sample["annotations"]["annotations"][0]["num_keypoints"] > 0


def test_stock_webdataset_reads_shards_without_precomp(built):
    code = "\n".join(
        [
            "import sys; sys.modules['precomp'] = sys.modules['precomp_schemas'] = None",
            snippets("docs/format.md")[0],
            "print(sum(s['image'].shape == (3, 80, 96) for s in samples(sys.argv[1], 'train', 2)))",
            "tar = sys.argv[1] + '/val/view00-00000.tar'",
            "stock = webdataset.WebDataset(tar, shardshuffle=False)",
            "print(next(iter(stock.decode()))['image.base.npy'].shape)",
        ]
    )
    command = [sys.executable, "-c", code, built["packed"]]
    assert subprocess.check_output(command, text=True) == "70\n(3, 24, 24)\n"
