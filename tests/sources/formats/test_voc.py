import numpy as np
import pytest
from PIL import Image

from precomp import DataError
from precomp.sources.classes.table import voc_colour
from tests.datasets import (
    blocks,
    build,
    class_names,
    loader,
    manifest,
    picture,
    save,
    source_boxes,
    stock_samples,
)

BOX = "<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>40</xmax><ymax>60</ymax></bndbox>"
SIZE = "<size><width>120</width><height>90</height></size>"
CLEAN = (
    f"<annotation><filename>a.jpg</filename>{SIZE}"
    f"<object><name>dog</name><difficult>0</difficult>{BOX}</object></annotation>"
)
SETTINGS = {"size": "96x96"}


def kit(root, text=CLEAN, lists=(("val", "a"),)):
    year = root / "VOCdevkit" / "VOC2007"
    for name, stems in lists:
        for stem in stems.split():
            save(year / "JPEGImages" / f"{stem}.jpg", picture(0))
            (year / "Annotations").mkdir(exist_ok=True)
            (year / "Annotations" / f"{stem}.xml").write_bytes(
                text if isinstance(text, bytes) else text.encode()
            )
        (year / "ImageSets" / "Main").mkdir(parents=True, exist_ok=True)
        (year / "ImageSets" / "Main" / f"{name}.txt").write_text(stems.replace(" ", " \r\n\r\n"))
    return year


FORMS = {
    "clean": CLEAN,
    "floats": CLEAN.replace("11<", "11.0<").replace(">40", "> 4e1 "),
    "reordered": CLEAN.replace("<xmin>11</xmin><ymin>21</ymin>", "<ymin>21</ymin><xmin>11</xmin>"),
    "bare": f"<annotation><object>{BOX}<name> dog </name></object></annotation>",
    "a part": CLEAN.replace(
        "<name>", f"<part><name>head</name>{BOX.replace('1', '2')}</part><name>"
    ),
    "a wrong filename": CLEAN.replace("a.jpg", "C:\\old\\other.png"),
    "a size of zero": CLEAN.replace("120", "0").replace("90", "0"),
    "UTF-16": f'<?xml version="1.0" encoding="utf-8"?>\r\n{CLEAN}'.encode("utf-16"),
    "a namespace": CLEAN.replace("<annotation>", '<annotation xmlns="urn:x">'),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_right_box(tmp_path, form):
    kit(tmp_path, FORMS[form])
    out = build(tmp_path, tmp_path / "out", "voc", set=SETTINGS)
    assert source_boxes(out) == [[[10, 20, 40, 60, 0]]]
    assert class_names(out, "val") == ["dog"]


def test_official_files_have_the_twenty_classes_and_trainval_is_not_read_twice(tmp_path):
    official = CLEAN.replace(SIZE, f"<folder>VOC2007</folder>{SIZE}")
    year = kit(
        tmp_path, official, [("train", "a"), ("val", "b"), ("trainval", "a b"), ("dog_train", "a")]
    )
    out = build(tmp_path, tmp_path / "out", "voc", set=SETTINGS)
    assert list(manifest(out)["splits"]) == ["train", "val"]
    assert source_boxes(out)[0][0][4] == class_names(out).index("dog") == 11
    both = build(
        year / "ImageSets" / "Main" / "trainval.txt", tmp_path / "both", "voc", set=SETTINGS
    )
    assert loader(both).num_samples == 2


def test_classes_keep_their_numbers_whichever_splits_are_built(tmp_path):
    for split, name in (("train", "ant"), ("valid", "dog")):
        save(tmp_path / split / "a.b.JPG", picture(0), format="JPEG")
        (tmp_path / split / "a.b.xml").write_text(CLEAN.replace("dog", name))
    out = build(tmp_path, tmp_path / "out", "voc", split="val", set=SETTINGS)
    assert source_boxes(out)[0][0][4] == 1
    (tmp_path / "names.txt").write_text("dog\nant\n")
    out = build(tmp_path, tmp_path / "own", "voc", classes=tmp_path / "names.txt", set=SETTINGS)
    assert source_boxes(out)[0][0][4] == 0


def test_difficult_objects_stay_unless_the_recipe_says_and_are_marked_for_scoring(tmp_path):
    kit(tmp_path, CLEAN.replace("<difficult>0", "<difficult>1"))
    assert len(source_boxes(build(tmp_path, tmp_path / "with", "voc", set=SETTINGS))[0]) == 1
    out = build(tmp_path, tmp_path / "out", "voc", set=SETTINGS | {"yolo.keep_difficult": False})
    assert source_boxes(out) == [[]]
    assert stock_samples(out, "val")[0]["annotations"]["annotations"][0]["difficult"] == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN[:50], "not valid XML"),
        (f'<!DOCTYPE a [<!ENTITY x "dog">]>{CLEAN.replace("dog", "&x;")}', "entities"),
        ("<annotations/>", "Export the labels as PASCAL VOC"),
    ],
)
def test_a_file_that_cannot_be_read_is_a_bad_sample(tmp_path, text, cause):
    year = kit(tmp_path, lists=[("val", "a b")])
    (year / "Annotations" / "b.xml").write_text(text)
    (problem,) = manifest(build(tmp_path, tmp_path / "out", "voc", set=SETTINGS))["splits"]["val"][
        "bad_samples"
    ]
    assert problem["detail"].startswith("Annotations/b.xml")
    assert cause in problem["detail"]


def test_an_empty_list_is_passed_over_with_a_warning(tmp_path, capsys):
    kit(tmp_path, lists=[("train", ""), ("val", "a")])
    assert list(manifest(build(tmp_path, tmp_path / "out", "voc", set=SETTINGS))["splits"]) == [
        "val"
    ]
    assert "train.txt lists no images" in capsys.readouterr().err


def test_two_years_need_one_named(tmp_path):
    kit(tmp_path).rename(tmp_path / "VOCdevkit" / "VOC2012")
    kit(tmp_path)
    with pytest.raises(DataError, match=r"VOC2007 and .*VOC2012"):
        build(tmp_path, tmp_path / "out", "voc")


def test_masks_are_their_palette_indices(tmp_path):
    year, ids = kit(tmp_path, lists=[("val", "a b")]), blocks(0, 21)
    ids[:5] = 255
    mask = Image.fromarray(ids)
    mask.putpalette([part for n in range(256) for part in voc_colour(n)])
    save(year / "SegmentationClass" / "b.png", mask)
    (year / "ImageSets" / "Segmentation").mkdir()
    (year / "ImageSets" / "Segmentation" / "val.txt").write_text("b\n")
    out = build(tmp_path, tmp_path / "out", "voc", recipe="segmentation")
    (sample,) = stock_samples(out, "val")
    np.testing.assert_array_equal(sample["source_labels"], ids)
    assert (sample["source"]["file"], class_names(out, "val")[15]) == ("JPEGImages/b.jpg", "person")


def test_cvats_lists_subfolders_and_names_that_end_in_a_number(tmp_path):
    for name, stem in (("Train", "day/photo 1"), ("Validation", "night/photo")):
        save(tmp_path / "JPEGImages" / f"{stem}.jpg", picture(0))
        for file, text in (
            (f"Annotations/{stem}.xml", CLEAN),
            (f"ImageSets/Main/{name}.txt", stem),
        ):
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_text(text)
    out = build(tmp_path, tmp_path / "out", "voc", set=SETTINGS)
    files = [loader(out, split).source(0)["file"] for split in ("train", "val")]
    assert files == ["JPEGImages/day/photo 1.jpg", "JPEGImages/night/photo.jpg"]
