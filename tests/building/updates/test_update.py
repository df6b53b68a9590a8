"""The same command brings a dataset up to date with its sources."""

import shutil

import numpy as np
import pytest

from precomp import DataError, UsageError
from tests.building.output.test_bucket import scratch, spy  # noqa: F401
from tests.building.tiny import FORMATS, SETTINGS, contents, spoil, stamps, stored
from tests.building.updates.editing import Source, meaning
from tests.datasets import loader, manifest

pytestmark = pytest.mark.usefixtures("small_shards")
BOXES = {"recipe": "yolov2", "set": SETTINGS | {"stride": 8}}


@pytest.fixture
def data(tmp_path):
    return Source(tmp_path / "data", train=16, val=5)


@pytest.fixture
def out(data, tmp_path, small_shards):
    return data.build(tmp_path / "out")


def written(out, before):
    """Return the shards that were written since `stamps` gave `before`."""
    paths = (path for path, stamp in stamps(out).items() if stamp != before.get(path))
    return {path[: path.index("-") + 6] for path in paths if "/view" in path}


def test_a_dry_run_counts_the_changes_and_only_those_images_are_decoded(
    data, out, capsys, decoded, check_fresh
):
    images = data.images["train"]
    data.repaint(images[0])
    data.annotate(images[1])
    data.occlude(images[2])
    del images[3:5]
    data.add(3)
    before = contents(out)
    data.build(out, dry_run=True, quiet=False)
    assert (
        "Update\n  train: 3 images added, 2 removed, 1 changed, 2 relabelled\n"
        "  val: no image or label has changed\n"
    ) in capsys.readouterr().out
    assert contents(out) == before
    decoded.clear()
    data.build(out)
    assert set(decoded) == {f"train/{n}.bmp" for n in (1, 2, 22, 23, 24)}
    check_fresh(data, out)


@pytest.mark.parametrize("format", FORMATS)
def test_a_label_fix_rewrites_its_own_shards_alone_and_decodes_nothing(
    data, tmp_path, decoded, format
):
    out = data.build(tmp_path / "out", format=format)
    before = stamps(out)
    data.occlude(data.pick())
    decoded.clear()
    data.build(out, format=format)
    assert decoded == []
    assert len(written(out, before)) == 2
    assert stored(out) == stored(data.build(tmp_path / "fresh", format=format))


def test_new_images_leave_most_shards_alone_and_a_rerun_does_nothing(
    data, out, check_fresh, capsys
):
    before = stamps(out)
    data.add(1)
    data.build(out)
    assert len(written(out, before)) == 2
    check_fresh(data, out)
    before = stamps(out)
    data.build(out, quiet=False)
    assert (stamps(out), "nothing to do" in capsys.readouterr().out) == (before, True)


def test_annotations_that_were_only_saved_again_change_no_shard(data, out, check_fresh):
    before = stamps(out)
    data.images["train"].reverse()
    assert written(data.build(out), before) == set()
    check_fresh(data, out)


def test_renumbered_image_ids_and_a_reordered_val_equal_a_fresh_build(data, out, check_fresh):
    for image in data.images["train"]:
        image["id"] += 1
    data.images["val"].reverse()
    check_fresh(data, data.build(out))


def test_images_that_turn_bad_and_good_again_follow_a_fresh_build(data, out, check_fresh):
    path = data.path(data.pick())
    whole = spoil(path)
    assert loader(data.build(out)).num_samples == 15
    for image in data.images["train"]:
        data.occlude(image)
    check_fresh(data, data.build(out))
    path.write_bytes(whole)
    check_fresh(data, data.build(out))


def test_held_out_images_stay_held_out(tmp_path, check_fresh):
    def held(out):
        batches = loader(out, "val")
        return {batches.source(n)["file"] for n in range(batches.num_samples)}

    data = Source(tmp_path / "data", train=16, val_fraction=0.3, val_group="name")
    before = held(out := data.build(tmp_path / "out"))
    data.add(12, anywhere=True)
    assert before < held(data.build(out))
    check_fresh(data, out)


def test_views_storage_and_fitted_anchors_stay(tmp_path, monkeypatch, capsys):
    options = {"recipe": "yolov2", "views": None, "set": BOXES["set"] | {"yolo.anchors": "auto"}}
    data = Source(tmp_path / "data", train=9, **options)
    before = manifest(out := data.build(tmp_path / "out", views=8))
    monkeypatch.setattr("precomp.building.plan.RAW_UP_TO", 1)
    monkeypatch.setattr("precomp.building.plan.default_views", lambda samples: 2)
    data.add(9)
    after = manifest(data.build(out, quiet=False))
    assert "yolo.anchors stays" in capsys.readouterr().out
    assert (after["splits"]["train"]["views"], after["splits"]["train"]["samples"]) == (8, 18)
    assert (after["image"], after["recipe"]) == ("raw", before["recipe"])
    anew = manifest(data.build(out, overwrite=True))
    assert (anew["splits"]["train"]["views"], anew["image"]) == (2, "packed")
    assert anew["recipe"] != before["recipe"]


def test_a_class_may_be_appended_but_none_renumbered(
    tmp_path, check_fresh, decoded, without_probes
):
    data = Source(tmp_path / "data", train=16, **BOXES)
    before = stamps(out := data.build(tmp_path / "out"))
    data.categories.append({"id": 2, "name": "cup"})
    data.add(1, category=2)
    assert len(written(data.build(out), before)) == 2
    check_fresh(data, out)
    before = contents(out)
    data.categories.insert(0, {"id": 0, "name": "ant"})
    with pytest.raises(DataError, match=r"class 0 was 'person' and would be renumbered.*overwrite"):
        data.build(out)
    assert contents(out) == before
    decoded.clear()
    data.build(out, overwrite=True)
    assert decoded == []
    check_fresh(data, out)


@pytest.mark.parametrize(
    ("key", "message"), [("keypoints", "joint 0 was 'head'"), ("skeleton", "limbs have changed")]
)
def test_other_joints_or_limbs_need_overwrite(data, out, key, message):
    data.categories[0][key] = data.categories[0][key][::-1]
    with pytest.raises(DataError, match=message):
        data.build(out)


def test_a_lost_split_or_an_unrelated_source_needs_overwrite(data, out, tmp_path):
    before, other = contents(out), Source(tmp_path / "other", train=0, val=1)
    other.last_id, other.images["val"] = 100, []
    other.add(3), other.add(2, "val")
    with pytest.raises(DataError, match="none of its images is in these sources"):
        other.build(out)
    shutil.rmtree(data.root / "val")
    del data.images["val"]
    with pytest.raises(DataError, match="the splits were train, val and are now train"):
        data.build(out)
    assert contents(out) == before


def test_one_split_is_updated_alone(data, out):
    before = stamps(out)
    data.occlude(data.pick()), data.add(1, "val")
    data.build(out, split="val")
    assert [split["samples"] for split in manifest(out)["splits"].values()] == [16, 6]
    assert all(name.startswith("val/") for name in written(out, before))


@pytest.mark.parametrize("harm", ["flip", "cut", "delete", "measures"])
def test_damage_is_never_copied(data, out, check_fresh, harm):
    tar = out / "train/view01-00001.tar"
    content = bytearray(tar.read_bytes())
    content[2000] ^= 1
    if harm == "delete":
        tar.unlink()
    elif harm == "measures":
        receipt = out / ".precomp/receipts/train-00001.json"
        receipt.write_text(receipt.read_text().replace('"eA', '"fA'))
    else:
        tar.write_bytes(content[: 3000 if harm == "cut" else None])
    for image in data.images["train"]:
        data.occlude(image)
    check_fresh(data, data.build(out))


@pytest.mark.parametrize(
    "lost",
    [["manifest.json"], ["train/view01-00000.tar"], ["manifest.json", "val/view00-00000.tar"]],
)
def test_an_updated_dataset_is_repaired_in_its_own_order(data, out, lost):
    data.add(5), data.remove(2)
    before = contents(data.build(out))
    for name in lost:
        (out / name).unlink()
    assert contents(data.build(out, views=None)) == before


def test_without_its_notes_a_dataset_is_kept_until_it_changes(data, out, check_fresh, capsys):
    data.add(5)
    before = stamps(data.build(out))
    shutil.rmtree(out / ".precomp")
    assert stamps(data.build(out)) == before
    (out / "train/view01-00000.tar").unlink()
    assert meaning(data.build(out)) == meaning(data.build(out.with_name("fresh")))
    data.add(1, "val")
    data.build(out, quiet=False)
    assert "val: built again in full" in capsys.readouterr().out
    check_fresh(data, out)


def test_parts_update_together_and_the_old_dataset_stays_until_the_last(data, out, check_fresh):
    before = stored(out)
    data.add(9), data.remove(1, "val")
    for part in ("2/2", "2/2"):
        assert stored(data.build(out, part=part)) == before
    check_fresh(data, data.build(out, part="1/2"))


def test_a_stopped_update_leaves_nothing_once_its_edit_is_undone(data, out):
    before = contents(out)
    for _ in range(2):
        for image in data.images["train"]:
            data.occlude(image)
        data.build(out, part="1/2")
    assert contents(out) == before


@pytest.mark.parametrize("format", FORMATS)
def test_files_of_many_megabytes_are_copied_exactly(tmp_path, format):
    large = {"size": "800x800", "margin": 0}
    data = Source(tmp_path / "data", train=4, format=format, views=1, set=large)
    out = data.build(tmp_path / "out")
    data.occlude(data.images["train"][1])
    assert stored(data.build(out)) == stored(data.build(tmp_path / "fresh"))


@pytest.mark.slow
def test_workers_update_too(data, out, check_fresh):
    data.add(9), data.occlude(data.pick("val"))
    check_fresh(data, data.build(out, workers=2))


def test_a_bucket_gets_only_the_shards_that_changed(data, out, bucket, monkeypatch, decoded):
    url, sent = bucket.upload(out), []
    spy(monkeypatch, lambda method, key: sent.extend([key] * (method == "put_object")))
    data.occlude(data.pick())
    decoded.clear()
    data.build(url)
    assert (decoded, sum(key.endswith(".tar") for key in sent)) == ([], 2)
    data.build(out)
    assert bucket.objects() == {name: (out / name).read_bytes() for name in contents(out)}


def test_a_trainer_is_told_and_its_checkpoint_resumes_at_the_next_epoch(data, out):
    running = loader(out, batch_size=4)
    next(iter(running))
    state = running.state_dict()
    data.add(9)
    data.build(out)
    with pytest.raises(DataError, match="was updated or rebuilt while"):
        for _ in range(3):
            list(running)
    resumed = loader(out, batch_size=5)
    with pytest.raises(UsageError, match="strict=False"):
        resumed.load_state_dict(state)
    resumed.load_state_dict(state, strict=False)
    assert resumed.state_dict()["epoch"] == 1
    assert sorted(np.concatenate([batch["index"] for batch in resumed])) == list(range(25))
