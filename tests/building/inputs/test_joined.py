"""What several sources, or a choice of classes, must not change in silence."""

import pytest

from precomp import DataError, UsageError
from tests.datasets import build, folders_dataset
from tests.labelled import built, things


def test_a_rerun_notices_that_the_sources_now_number_the_classes_otherwise(tmp_path):
    train = things(tmp_path / "a", names=("cup", "fork", "plate")) / "train"
    val = things(tmp_path / "b", names=("plate", "cup", "fork")) / "val"
    options = {"recipe": "yolov2", "out": tmp_path / "out", "set": {"size": "64x64"}}
    build([train, val], **options)
    with pytest.raises(DataError, match="class 0 was 'cup' and would be renumbered"):
        build([val, train], **options)


def test_an_ignored_id_that_is_another_class_in_each_source_is_refused(tmp_path):
    first = folders_dataset(tmp_path / "a", ("sky", "road", "void"))
    second = folders_dataset(tmp_path / "b", ("sky", "road", "table"))
    with pytest.raises(UsageError, match=r"the id 2, which is 'void' in .* and 'table' in"):
        build([first, second], tmp_path / "out", "folders", set={"labels.ignore": [2]})


def test_renamed_sides_turn_flipping_off_beside_a_name_with_no_partner(tmp_path):
    src = things(tmp_path / "src", names=("left hand", "right hand", "keep right"))
    changes = {
        "classes.rename": {"left hand": "sinister", "right hand": "dexter"},
        "classes.drop": ["keep right"],
    }
    manifest = built(src, recipe="yolov2", changes=changes)
    assert not manifest.splits["train"].layout.flip
    assert "'left hand' is 'right hand' in a mirror" in manifest.warnings[0]


def test_nothing_can_be_held_out_where_all_is_val(tmp_path):
    with pytest.raises(UsageError, match="there are only val"):
        built(things(tmp_path / "src") / "val", recipe="yolov2", val_fraction=0.5)
