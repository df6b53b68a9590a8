import msgspec
import pytest

from precomp.store.manifest import read_manifest
from precomp.summary.description import left_out_lines
from precomp.summary.warnings import data_warnings
from tests.datasets import ROOT

PHRASE = "label pixels of no class, now ignore"


@pytest.mark.parametrize("key", ["unknown_pixels", PHRASE])
def test_counts_are_found_under_their_code_and_under_the_first_releases_phrase(key):
    manifest = read_manifest(ROOT / "tests/store/versions/1/segmentation")
    (shard,) = (split := manifest.splits["val"]).shards
    shards = (msgspec.structs.replace(shard, counts={key: 9000}),)
    manifest.splits["val"] = msgspec.structs.replace(split, shards=shards)
    assert "unknown" in [each.code for each in data_warnings(manifest)]
    assert f"  val: 9,000 {PHRASE}" in left_out_lines(manifest)
