import shutil

import pytest

from precomp import DataError
from tests.datasets import build, digests, loader, manifest, plain_batch
from tests.store.test_damage import changed, forge


def test_a_dataset_opens_after_a_move_and_without_the_builds_notes(built, tmp_path):
    moved = shutil.copytree(built["raw"], tmp_path / "é x", ignore=shutil.ignore_patterns(".*"))
    assert (plain_batch(moved)["image"] == plain_batch(built["raw"])["image"]).all()
    assert str(built["raw"].parent.parent) not in (moved / "manifest.json").read_text()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 3', "Upgrade precomp"),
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
        (("format_version",), 3),
        (("format",), "parquet"),
        (("recipe", "simcc"), {"ratio": 2}),
        (("recipe", "heatmaps", "sigma"), [8, 6]),
        (("splits", "train", "layout", "fields", 0, "kind"), "instance_masks"),
    ],
)
def test_a_later_releases_dataset_asks_for_an_upgrade_and_is_not_built_over(
    source, built, tmp_path, place, value
):
    out = shutil.copytree(built["raw"], tmp_path / "out")
    forge(out, changed(manifest(out), place, value))
    before = digests(out)
    for use in (lambda: loader(out), lambda: build(source, out, views=3)):
        with pytest.raises(DataError, match="Upgrade precomp") as caught:
            use()
        assert "is damaged" not in str(caught.value)
    assert digests(out) == before
