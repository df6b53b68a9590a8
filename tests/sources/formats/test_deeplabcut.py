"""DeepLabCut's labelled frames."""

import numpy as np
import pytest

from precomp import DataError
from tests.building.readings import reading
from tests.datasets import picture, save

ONE = """scorer,me,me,me,me
bodyparts,snout,snout,tail,tail
coords,x,y,x,y
labeled-data/clip/img0.png,10.25,20,30,40
labeled-data/clip/img1.png,,,50,60
"""
SEVERAL = """scorer,,,me,me,me,me,me,me,me,me,me,me
individuals,,,ann,ann,ann,ann,bob,bob,bob,bob,single,single
bodyparts,,,snout,snout,tail,tail,snout,snout,tail,tail,corner,corner
coords,,,x,y,x,y,x,y,x,y,x,y
labeled-data,clip,img0.png,10.25,20,30,40,,,50,60,1,1
labeled-data,clip,img1.png,,,,,,,50,60,1,1
"""
FIRST, SECOND = [[10.75, 20.5, 2], [30.5, 40.5, 2]], [[0, 0, 0], [50.5, 60.5, 2]]


def lay_out(root, text=ONE, video="clip", scorer="me"):
    for n in range(2):
        save(root / f"labeled-data/{video}/img{n}.png", picture(n))
    file = root / f"labeled-data/{video}/CollectedData_{scorer}.csv"
    file.write_text(text)
    return file


def read(src):
    found = reading(src, source="deeplabcut")
    return found, {r.file: r.people.tolist() for r in found.splits["train"].records}


@pytest.mark.parametrize(
    "text",
    [
        ONE,
        ONE.replace("/", "\\").replace("\n", "\r\n"),
        ONE.replace("/clip/", "/old name/"),
        ONE.replace(",,,", ",NaN,nan,"),
        ONE.replace(",", ";").replace("10.25", "10,25"),
        f"My mice,,,,\n\n{ONE},,,,\n",
    ],
    ids=range(6),
)
def test_one_animal_is_read_however_the_table_was_saved(tmp_path, text):
    lay_out(tmp_path, text)
    found, people = read(tmp_path)
    assert people == {"labeled-data/clip/img0.png": [FIRST], "labeled-data/clip/img1.png": [SECOND]}
    assert (found.targets.setup.skeleton.joints, found.unused) == (("snout", "tail"), ())


def test_each_labelled_individual_is_an_animal_and_the_scenes_points_are_named(tmp_path):
    found, people = read(lay_out(tmp_path, SEVERAL))
    assert list(people.values()) == [[FIRST, SECOND], [SECOND]]
    assert found.unused == ("the points that belong to no animal: corner",)


def test_the_config_gives_the_order_the_limbs_and_the_scorer(tmp_path):
    lay_out(tmp_path)
    lay_out(tmp_path, ONE.replace("snout", "ear"), "other")
    lay_out(tmp_path, ONE.replace("30", "99"), scorer="you")
    with pytest.raises(DataError, match="has both CollectedData_me"):
        read(tmp_path)
    config = "scorer: me\nbodyparts: [tail, snout]\nskeleton: [[snout, tail], [part1, part2]]"
    (tmp_path / "config.yaml").write_text(config)
    found, people = read(tmp_path / "config.yaml")
    skeleton = found.targets.setup.skeleton
    assert (skeleton.joints, skeleton.limbs) == (("tail", "snout", "ear"), ((1, 0),))
    assert people["labeled-data/clip/img0.png"] == [[*FIRST[::-1], [0, 0, 0]]]
    assert people["labeled-data/other/img0.png"] == [[FIRST[1], [0, 0, 0], FIRST[0]]]


def test_a_value_that_is_no_number_costs_only_its_animal(tmp_path):
    found, people = read(lay_out(tmp_path, SEVERAL.replace("10.25", "1O")))
    np.testing.assert_array_equal(list(people.values()), [[SECOND], [SECOND]])
    assert "ann in line 5" in found.splits["train"].split.bad_annotations[0].detail


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("x,y,x,y", "x,y,likelihood,x", "predictions"),
        ("x,y,x,y", "x,y,x,x", "one x and one y for the body part 'tail'"),
        ("coords,x,y,x,y\n", "", "lacks DeepLabCut's rows"),
        ("10.25", "10,25", "line 4 has more values"),
        ("img1", "img0", "line 5 labels .*img0.png again"),
    ],
)
def test_a_table_with_no_safe_reading_is_refused(tmp_path, old, new, cause):
    with pytest.raises(DataError, match=cause):
        read(lay_out(tmp_path, ONE.replace(old, new)))


def test_a_column_of_notes_is_named_and_a_lost_column_is_refused(tmp_path):
    found, people = read(lay_out(tmp_path, ONE.replace("\n", ",notes\n")))
    assert (list(people.values()), found.unused) == ([[FIRST], [SECOND]], ("the columns notes",))
    with pytest.raises(DataError, match="one x and one y for the body part 'snout'"):
        read(lay_out(tmp_path, SEVERAL.replace("coords,,,x", "coords,,,")))
