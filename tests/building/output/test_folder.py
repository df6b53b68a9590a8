"""Building into a folder that already holds something."""

import os
import shutil

import pytest

from precomp import DataError
from tests.datasets import SMALL, build, digests, document, loader, write


@pytest.fixture
def out(built, tmp_path):
    return shutil.copytree(built["raw"], tmp_path / "out")


def stamps(root):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in root.rglob("*.tar")}


def test_a_finished_build_does_nothing_and_says_so(source, out, capsys):
    before = stamps(out)
    build(source, out, views=3, quiet=False)
    assert stamps(out) == before
    assert "nothing to do" in capsys.readouterr().out


@pytest.mark.parametrize("harm", [os.remove, lambda path: os.truncate(path, 100)])
def test_a_lost_manifest_is_remade_from_the_receipts(source, built, out, harm):
    before = stamps(out)
    harm(out / "manifest.json")
    build(source, out, views=3)
    assert (digests(out), stamps(out)) == (digests(built["raw"]), before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"views": 2}, "the views of train were 3 and are now 2"),
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"image": "jpeg"}, 'image was "raw" and is now "jpeg"'),
        ({"set": SMALL | {"heatmaps.sigma": 6}}, "heatmaps.sigma was 8.0 and is now 6.0"),
    ],
)
def test_other_settings_need_overwrite_which_leaves_only_the_new_and_the_users(
    source, out, tmp_path, options, message
):
    mine = {"notes.txt", "train/view00-99999.tar"}
    for name in mine:
        (out / name).write_text("mine")
    before, options = digests(out), {"views": 3} | options
    with pytest.raises(DataError, match=f"{message}.*--overwrite"):
        build(source, out, **options)
    assert digests(out) == before
    build(source, out, overwrite=True, **options)
    fresh = digests(build(source, tmp_path / "fresh", **options))
    assert digests(out) == fresh | {name: before[name] for name in mine}


def test_an_unfinished_build_takes_changed_sources_in(src, tmp_path):
    build(write(tmp_path / "a" / "a.json", document(6)), tmp_path / "out", part="1/2")
    file = write(tmp_path / "a" / "a.json", document(3))
    assert digests(build(file, tmp_path / "out")) == digests(build(file, tmp_path / "fresh"))


def test_delete_first_deletes_nothing_until_all_new_images_have_been_read(out, tmp_path):
    file = write(tmp_path / "data" / "a.json", document(40))
    (tmp_path / "data" / "40.png").write_bytes(b"")
    before = digests(out)
    with pytest.raises(DataError, match=r"40\.png"):
        build(file, out, delete_first=True, on_error="fail")
    assert digests(out) == before


@pytest.mark.parametrize("name", ["manifest.json", "train/view00-00000.tar"])
def test_someone_elses_file_is_never_replaced(source, tmp_path, name):
    (tmp_path / "train").mkdir()
    (tmp_path / name).write_text('{"name": "mine"}')
    before = digests(tmp_path)
    with pytest.raises(DataError, match=f"{name} is in the way"):
        build(source, tmp_path, overwrite=True)
    assert digests(tmp_path) == before


def test_shards_can_go_into_the_datasets_own_folder(tmp_path):
    write(tmp_path / "train" / "_annotations.coco.json", document(2))
    before = digests(tmp_path)
    for seed in (0, 1):
        build(tmp_path, tmp_path, seed=seed, overwrite=True)
    assert before.items() <= digests(tmp_path).items()
    assert loader(tmp_path).num_samples == 2


def test_an_image_fixed_before_the_rerun_is_taken_in(tmp_path):
    file = write(tmp_path / "data" / "a.json", document(3))
    image = tmp_path / "data" / "2.png"
    whole = image.read_bytes()
    image.write_bytes(bytes(len(whole)))
    (build(file, tmp_path / "out") / "manifest.json").unlink()
    image.write_bytes(whole)
    assert loader(build(file, tmp_path / "out")).num_samples == 3
