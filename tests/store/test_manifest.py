import shutil

import msgspec
import pytest

from precomp import DataError
from precomp.store.manifest import read_manifest, write_manifest
from precomp_schemas.manifest import Manifest
from tests.datasets import loader, manifest, plain_batch


def test_a_dataset_opens_after_a_move_and_without_the_builds_notes(built, tmp_path):
    moved = shutil.copytree(built["raw"], tmp_path / "é x", ignore=shutil.ignore_patterns(".*"))
    assert (plain_batch(moved)["image"] == plain_batch(built["raw"])["image"]).all()
    assert str(built["raw"].parent.parent) not in (moved / "manifest.json").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "Upgrade precomp"),
        ('"seed": 0', '"seed": 1', "fails its checksum"),
        ('"checksum"', "", "is damaged"),
    ],
)
def test_a_changed_manifest_is_refused(built, tmp_path, old, new, message):
    text = (built["raw"] / "manifest.json").read_text()
    (tmp_path / "manifest.json").write_text(text.replace(old, new))
    with pytest.raises(DataError, match=message):
        loader(tmp_path)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("shards", 0, "files", 0, "path"), "../other.tar"),
        (("shards", 0, "files", 1, "path"), "/other.npy"),
        (("shards", 0, "files"), [{"path": "train/view00-00000.tar", "size": 1, "crc32c": 0}]),
        (("samples",), 71),
        (("views",), 4),
        (("layout", "size"), [160, 64]),
        (("layout", "crop_step"), 2),
        (("layout", "fields", 1, "flip"), [0, 1, 2, 3, 9]),
        (("layout", "fields", 2, "stride"), 3),
        (("layout", "fields", 3, "flip"), None),
    ],
)
def test_a_manifest_that_would_mislead_a_kernel_is_refused(built, tmp_path, place, value):
    values = manifest(built["raw"])
    inner = values["splits"]["train"]
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    write_manifest(tmp_path, msgspec.convert(values, Manifest))
    with pytest.raises(DataError, match=r"manifest\.json is damaged"):
        read_manifest(tmp_path)
