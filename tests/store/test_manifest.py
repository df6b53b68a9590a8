import shutil

import pytest

from precomp import DataError
from tests.datasets import loader, plain_batch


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
