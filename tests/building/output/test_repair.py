"""Building again after files were deleted."""

import json
import shutil

import pytest

from precomp import DataError
from tests.building.tiny import FORMATS, build, contents, spoil, stamps
from tests.datasets import loader

LOST = [
    ("wds", "train/view01-00001.tar", [("train-00001", [1])]),
    ("wds", "train/view00-00001.index.npy", [("train-00001", [0])]),
    ("zarr", "train/view00-00002/image/c.0.0.0.0", [("train-00002", [0])]),
    ("zarr", "train/view01-00001/index/zarr.json", [("train-00001", [1])]),
    ("zarr", "val/view00-00000/zarr.json", [("val-00000", [0])]),
    ("zarr", "train/zarr.json", []),
    ("zarr", "zarr.json", []),
]
MADE_LAST = {"manifest.json", "zarr.json", "train/zarr.json", "val/zarr.json"}


@pytest.mark.parametrize(
    ("format", "name", "needed", "notes"),
    [
        *((*case, notes) for case in LOST for notes in ("kept", "lost")),
        *((format, "manifest.json", [], "kept") for format in FORMATS),
    ],
)
def test_a_deleted_file_is_remade_alone(
    src, clean, tmp_path, rendered, format, name, needed, notes
):
    out = shutil.copytree(clean[format], tmp_path / "out")
    before = stamps(out)
    (out / name).unlink()
    if notes == "lost":
        shutil.rmtree(out / ".precomp")
    build(src, out, format=format)
    lost = ".precomp/receipts" if notes == "lost" else "nothing"
    assert contents(out) == {n: x for n, x in contents(clean[format]).items() if lost not in n}
    assert rendered == needed
    changed = {path for path, stamp in stamps(out).items() if stamp != before[path]}
    assert changed | MADE_LAST == {name} | MADE_LAST


def test_a_manifest_with_a_damaged_setting_is_not_taken_for_another_build(
    src, clean, tmp_path, rendered
):
    out = shutil.copytree(clean["wds"], tmp_path / "out")
    text = (out / "manifest.json").read_text()
    (out / "manifest.json").write_text(text.replace('"seed": 0', '"seed": 1'))
    assert (contents(build(src, out)), rendered) == (contents(clean["wds"]), [])


def test_a_damaged_receipt_costs_its_task_alone(src, clean, tmp_path, rendered):
    out = shutil.copytree(clean["wds"], tmp_path / "out")
    (out / "manifest.json").unlink()
    (out / ".precomp/receipts/train-00002.json").write_text("[" * 10_000)
    assert contents(build(src, out)) == contents(clean["wds"])
    assert rendered == [("train-00002", [0, 1])]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("images", [["1.png"], ["1.png", "2.png"]])
def test_all_views_are_remade_if_the_lost_one_comes_out_different(
    src, tmp_path, monkeypatch, format, images
):
    """The edit is hidden from the build, as a new version of an image library would be."""
    monkeypatch.setattr("precomp.building.inputs.contents._digest", lambda path: None)
    out = build(src, tmp_path / "out", format=format)
    changed = shutil.copytree(src, tmp_path / "src")
    for image in images:
        spoil(changed / "train" / image)
    lost = out / "train/view01-00000"
    shutil.rmtree(lost) if format == "zarr" else lost.with_suffix(".tar").unlink()
    build(changed, out, format=format)
    assert loader(out).num_samples == 7 - len(images)
    assert contents(out) == contents(build(changed, tmp_path / "fresh", format=format))


def test_overwrite_from_zarr_leaves_no_empty_folder_and_keeps_the_users(src, clean, tmp_path):
    out = shutil.copytree(clean["zarr"], tmp_path / "out")
    (out / "train/view00-00000/image/mine").write_text("mine")
    after = contents(build(src, out, overwrite=True))
    assert after.pop("train/view00-00000/image/mine")
    assert after == contents(clean["wds"])


def test_names_in_a_job_file_delete_nothing_outside_the_folder(src, clean, tmp_path):
    out = shutil.copytree(clean["zarr"], tmp_path / "out")
    (out / "manifest.json").unlink()
    job = json.loads((out / ".precomp/job.json").read_text())
    job["inputs"]["train"]["members"] = {"../../../mine": 1}
    (out / ".precomp/job.json").write_text(json.dumps(job))
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/zarr.json").write_text("mine")
    with pytest.raises(DataError, match="is in the way"):
        build(src, out, format="zarr", overwrite=True)
    assert (tmp_path / "mine/zarr.json").exists()
