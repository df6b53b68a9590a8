"""Label images, and the folders that they lie in."""

import unicodedata

import numpy as np
import pytest
from PIL import Image, ImageFilter

from precomp import DataError, UsageError
from precomp.sources.classes.table import voc_colour
from tests.datasets import (
    SMALL,
    blocks,
    build,
    class_names,
    loader,
    manifest,
    picture,
    plain_batch,
    save,
    stock_samples,
)

COLOURS = np.array([[0, 0, 0], [200, 30, 30], [30, 200, 30]], np.uint8)
TABLE = "name,r,g,b\nsky,0,0,0\ncar,200,30,30\ntree,30,200,30\n"
IDS = blocks(0, 3)


def make(root, labels, table=TABLE, name="a.png", **options):
    """A validation split, which keeps the class numbers at their own size."""
    labels = labels if isinstance(labels, list) else [labels]
    for n, label in enumerate(labels):
        save(root / "data" / "val" / "images" / f"{n}{name}", picture(n), format="PNG")
        save(root / "data" / "val" / "labels" / f"{n}{name}", label)
    if table:
        (root / "data" / "classes.csv").write_text(table)
    return build(root / "data", root / "out", "folders", **options)


def numbers(out):
    return stock_samples(out, "val")[0]["source_labels"]


def with_palette(ids):
    image = Image.fromarray(ids)
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    return image


FORMS = {
    "grey": IDS,
    "16 bits": IDS.astype(np.uint16),
    "a palette of other colours": with_palette(IDS),
    "ids in three equal channels": np.dstack([IDS] * 3),
    "colours": COLOURS[IDS],
    "colours with opaque alpha": np.dstack([COLOURS[IDS], np.full_like(IDS, 255)]),
    "colours off by two": COLOURS[IDS] + np.array([2, 0, 1], np.uint8),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_same_class_numbers(tmp_path, form, capsys):
    out = make(tmp_path, FORMS[form], quiet=False)
    np.testing.assert_array_equal(numbers(out), IDS)
    assert class_names(out, "val") == ["sky", "car", "tree"]
    assert ("10,800 label pixels snapped" in capsys.readouterr().out) == ("off by" in form)


def test_ids_in_three_equal_channels_are_ids(tmp_path):
    np.testing.assert_array_equal(
        numbers(make(tmp_path, np.dstack([IDS] * 3), "sky\ncar\ntree")), IDS
    )


def test_a_colour_in_no_class_or_near_two_is_ignore_and_never_class_0(tmp_path, capsys):
    label = COLOURS[IDS]
    label[0], label[1], label[2] = (100, 15, 15), (204, 30, 30), (202, 30, 30)
    out = make(tmp_path, label, f"{TABLE}bus,204,30,30", quiet=False)
    assert numbers(out)[:3, 0].tolist() == [255, 3, 255]
    assert "240 label pixels of no class" in capsys.readouterr().out


def test_soft_edges_snap_or_are_ignore_and_never_another_class(tmp_path):
    ids = np.where(np.indices((90, 120))[1] < 60, 1, 2)
    soft = np.array(Image.fromarray(COLOURS[ids]).filter(ImageFilter.GaussianBlur(0.7)))
    near = abs(soft.astype(int) - COLOURS[ids]).max(axis=2) <= 3
    assert not near.all()
    np.testing.assert_array_equal(numbers(make(tmp_path, soft)), np.where(near, ids, 255))


def test_many_unknown_pixels_are_a_bad_sample_listed_with_the_nearest_class(tmp_path):
    label = COLOURS[IDS]
    label[:5] = 190, 30, 30
    out = make(tmp_path, [COLOURS[IDS], label, IDS + 1])
    first, second = manifest(out)["splits"]["val"]["bad_samples"]
    assert "6% of val/labels/1a.png" in first["detail"]
    assert "(190, 30, 30), nearest to 'car' (200, 30, 30)" in first["detail"]
    assert (second["reason"], "ids are 3." in second["detail"]) == ("unknown label ids", True)


def test_ignored_classes_leave_the_numbering_and_keep_their_source_ids(tmp_path):
    out = make(tmp_path, IDS, set=SMALL | {"labels.ignore": "sky"})
    np.testing.assert_array_equal(numbers(out), np.array([255, 0, 1])[IDS])
    assert loader(out, "val").info["classes"][0] == {"name": "car", "source_id": 1}
    with pytest.raises(UsageError, match="Did you mean tree"):
        make(tmp_path, IDS, set={"labels.ignore": "tre"})


def test_without_a_table_every_label_counts_for_the_classes(tmp_path):
    rare = IDS.copy()
    rare[0, :2] = 5, 255
    out = make(tmp_path, [IDS] * 70 + [rare], table=None, limit=1)
    assert class_names(out, "val") == [f"class_{n}" for n in range(6)]


@pytest.mark.parametrize(
    "table", [None, "skin\npolyp", "id,name\n0,skin\n255,polyp", "skin,0,0,0\npolyp,255,255,255"]
)
@pytest.mark.parametrize(
    ("mode", "name"), [("L", "a.png"), ("1", "a.png"), ("RGB", "a.png"), ("RGB", "a.jpg")]
)
def test_black_and_white_masks_are_two_classes(tmp_path, table, mode, name):
    inside = np.hypot(*(np.indices((90, 120)) - 45)) < 20
    masks = [Image.fromarray(each).convert(mode) for each in (inside, inside & False)]
    out = make(tmp_path, masks, table, name)
    np.testing.assert_array_equal(numbers(out), inside)
    assert len(class_names(out, "val")) == 2


def test_a_reordered_palette_whose_colours_all_have_a_class_goes_by_them(tmp_path):
    label = Image.fromarray(2 - IDS)
    label.putpalette(COLOURS[::-1].ravel().tolist())
    np.testing.assert_array_equal(numbers(make(tmp_path, label)), IDS)


BLACK_VOID = "name,r,g,b\nsky,128,0,0\ncar,200,30,30\nvoid,0,0,0\n"
GREY_TABLE = "name,r,g,b\nsky,255,255,255\ncar,128,128,128\nvoid,0,0,0\n"


def vocs_palette(ids):
    image = Image.fromarray(ids)
    image.putpalette([part for n in range(256) for part in voc_colour(n)])
    return image


@pytest.mark.parametrize("table", [BLACK_VOID, GREY_TABLE], ids=["colours", "greys"])
@pytest.mark.parametrize(
    "stored",
    [np.uint8, np.uint16, vocs_palette, lambda ids: np.dstack([ids] * 3)],
    ids=["grey", "16 bits", "palette", "rgb"],
)
def test_ids_stay_ids_in_a_label_whose_few_values_are_also_colours(tmp_path, table, stored):
    labels = [IDS * 0, IDS % 2, IDS, IDS[::-1]]
    out = make(tmp_path, [stored(ids) for ids in labels], table)
    np.testing.assert_array_equal([s["source_labels"] for s in stock_samples(out, "val")], labels)


def test_a_lone_grey_label_of_zeros_is_the_first_class(tmp_path):
    assert not numbers(make(tmp_path, IDS * 0, BLACK_VOID)).any()


@pytest.mark.parametrize(
    ("table", "mode"), [(BLACK_VOID, "RGB"), (BLACK_VOID, "P"), (GREY_TABLE, "L")], ids=range(3)
)
def test_a_black_label_among_colour_labels_is_the_class_of_black(tmp_path, table, mode):
    colours = np.loadtxt(table.splitlines()[1:], "u1", delimiter=",", usecols=(1, 2, 3))
    labels = [IDS * 0 + 2, IDS]
    images = [Image.fromarray(colours[ids]) for ids in labels]
    images = [image.quantize() if mode == "P" else image.convert(mode) for image in images]
    out = make(tmp_path, images, table)
    np.testing.assert_array_equal([s["source_labels"] for s in stock_samples(out, "val")], labels)


def test_a_stray_colour_does_not_turn_a_reordered_palette_into_ids(tmp_path):
    indices, expected = 2 - IDS, IDS.copy()
    indices[indices == 2], expected[expected == 0] = 1, 1
    indices[0], expected[0] = 2, 255
    label = Image.fromarray(indices)
    label.putpalette([*COLOURS[2], *COLOURS[1], 90, 90, 200])
    np.testing.assert_array_equal(numbers(make(tmp_path, label)), expected)


def test_a_palettes_index_255_is_ignore_though_the_table_lacks_its_colour(tmp_path):
    ids = IDS.copy()
    ids[:30] = 255
    table = "sky,0,0,0\ncar,128,0,0\ntree,0,128,0"
    np.testing.assert_array_equal(numbers(make(tmp_path, vocs_palette(ids), table)), ids)


def test_cityscapes_label_of_road_alone_is_road(tmp_path):
    save(tmp_path / "leftImg8bit/val/ulm/ulm_1_leftImg8bit.png", picture(0))
    save(tmp_path / "gtFine/val/ulm/ulm_1_gtFine_labelTrainIds.png", IDS * 0)
    assert not numbers(build(tmp_path, tmp_path / "out", "folders")).any()


def test_vocs_colours_serve_a_table_of_names(tmp_path):
    colours = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)
    out = make(tmp_path, colours[IDS], "sky\ncar\ntree")
    np.testing.assert_array_equal(numbers(out), IDS)
    assert class_names(out, "val") == ["sky", "car", "tree"]


def test_a_table_of_greys_reads_grey_labels_as_colours(tmp_path):
    table = "sky,0,0,0\ncar,128,128,128\ntree,255,255,255"
    np.testing.assert_array_equal(
        numbers(make(tmp_path, np.array([0, 128, 255], "u1")[IDS], table)), IDS
    )


def test_colours_with_no_table_and_ids_in_a_jpeg_are_refused(tmp_path):
    with pytest.raises(DataError, match="in colour, and no class table"):
        make(tmp_path / "colours", COLOURS[IDS], table=None)
    with pytest.raises(DataError, match="is a JPEG"):
        make(tmp_path / "lossy", IDS, name="a.jpg")


def test_a_label_of_another_size_is_bad_until_rescaled(tmp_path):
    with pytest.raises(DataError, match=r"120x90, but val/labels/0a\.png is 60x45"):
        make(tmp_path, IDS[::2, ::2])
    out = make(tmp_path, IDS[::2, ::2], set=SMALL | {"rescale_labels": True})
    np.testing.assert_array_equal(numbers(out), IDS)


def lay_out(root, pairs):
    """Each label is all one id: its pair's number."""
    for n, (image, label) in enumerate(pairs):
        if image:
            save(root / image, picture(n), format="PNG")
        if label:
            save(root / label, np.full((90, 120), n, np.uint8))
    (root / "classes.txt").write_text("\n".join("abcdefgh"))
    (root / "._classes.png").write_bytes(b"\0")


def paired(out):
    return {
        (split, sample["source"]["file"]): int(sample["labels"].min())
        for split in manifest(out)["splits"]
        for sample in stock_samples(out, split)
    }


@pytest.mark.parametrize(
    "pairs",
    [
        [("train/1.jpg", "train/1_mask.png"), ("val/images/1.jpg", "val/masks/1.png")],
        [
            ("train/images/with_mask/1.jpg", "train/masks/with_mask/1.png"),
            ("val/images/1.jpg", "val/gt/1.png"),
        ],
        [("train/1.png", "trainannot/1.png"), ("val/1.png", "valannot/1.png")],
        [("train/im_2.png", "train_labels/im_2_L.png"), ("val/im_2.png", "val_labels/im_2_L.png")],
        [
            ("images/training/a.jpg", "annotations/training/a.png"),
            ("images/validation/b.jpg", "annotations/validation/b.png"),
        ],
        [
            ("train/a.b_jpg.rf.1.jpg", "train/a.b_jpg.rf.1_mask.png"),
            ("valid/c.jpg", "valid/c_mask.png"),
        ],
        [
            ("img_dir/train/x/1.jpg", "ann_dir/train/x/1.png"),
            ("img_dir/val/y/1.JPG", "ann_dir/val/y/1.png"),
        ],
    ],
    ids=lambda pairs: pairs[0][1],
)
def test_layouts_are_paired_by_stem_without_flags(tmp_path, pairs):
    lay_out(tmp_path / "data", pairs)
    out = build(tmp_path / "data", tmp_path / "out", "folders")
    assert paired(out) == {("train", pairs[0][0]): 0, ("val", pairs[1][0]): 1}


@pytest.mark.parametrize("pattern", ["{kind}/{video}/{frame}", "{video}/{kind}/{frame}"])
def test_a_frame_never_takes_the_label_of_another_videos(tmp_path, pattern):
    def at(kind, video, frame):
        return f"{pattern.format(kind=kind, video=video, frame=frame)}.png"

    pairs = [(at("images", video, 1), at("masks", video, 1)) for video in ("a", "b")]
    lay_out(tmp_path / "data", [*pairs, (at("images", "a", 2), at("masks", "b", 2))])
    out = build(tmp_path / "data", tmp_path / "out", "folders")
    assert paired(out) == {("train", image): n for n, (image, _) in enumerate(pairs)}


def test_cityscapes_fine_labels_win_over_its_many_coarse_ones(tmp_path):
    for n, split in enumerate(("val", "train", "train_extra", "train_extra")):
        save(tmp_path / f"leftImg8bit/{split}/ulm/ulm_{n}_leftImg8bit.png", picture(0))
        for grade, value in (("gtCoarse", 7), ("gtFine", 26))[: 1 + (n < 2)]:
            save(tmp_path / f"{grade}/{split}/ulm/ulm_{n}_{grade}_labelIds.png", IDS * 0 + value)
    assert list(paired(build(tmp_path, tmp_path / "out", "folders")).values()) == [13, 13]


def test_gaps_never_shift_the_pairs(tmp_path):
    nfc, nfd = (unicodedata.normalize(form, "é") for form in ("NFC", "NFD"))
    pairs = [("1.jpg", None), ("10.jpg", "10.png"), (None, "10_left.png"), ("a/2.jpg", "a/2.png")]
    pairs += [("b/2.jpg", "b/2.png"), (f"{nfc}.jpg", f"{nfd}.png"), (None, "3.png")]
    lay_out(tmp_path, [(a and f"x/{a}", b and f"y/{b}") for a, b in pairs])
    out = build(None, tmp_path / "out", "folders", images=tmp_path / "x", labels=tmp_path / "y")
    assert {file: n for (_, file), n in paired(out).items()} == {
        "10.jpg": 1,
        "a/2.jpg": 3,
        "b/2.jpg": 4,
        f"{nfc}.jpg": 5,
    }
    skipped = manifest(out)["splits"]["train"]["skipped"]
    assert skipped["no label image"] == 1
    assert skipped["missing image"] >= 1


@pytest.mark.parametrize(
    "kinds", [("color",), ("color", "labelIds", "instanceIds"), ("labelIds", "labelTrainIds")]
)
def test_each_of_cityscapes_label_files_gives_its_19_classes(tmp_path, kinds):
    place = blocks(0, 4)
    values = {
        "color": np.array([[128, 64, 128], [0, 0, 142], [111, 74, 0], [255, 0, 0]], np.uint8),
        "labelIds": np.array([7, 26, 5, 25], np.uint8),
        "labelTrainIds": np.array([0, 13, 255, 12], np.uint8),
        "instanceIds": np.array([7, 26001, 5, 25000], np.uint16),
    }
    for split in ("train", "val"):
        save(
            tmp_path / "leftImg8bit" / split / "ulm" / f"ulm_{split}_1_leftImg8bit.png", picture(0)
        )
        for kind in kinds:
            save(
                tmp_path / "gtFine" / split / "ulm" / f"ulm_{split}_1_gtFine_{kind}.png",
                values[kind][place],
            )
    out = build(tmp_path, tmp_path / "out", "folders")
    np.testing.assert_array_equal(numbers(out), values["labelTrainIds"][place])
    assert manifest(out)["splits"]["val"]["skipped"] == {}
    assert loader(out).info["classes"][13] == {"name": "car", "source_id": 26}


def test_a_class_with_a_side_and_no_partner_turns_flipping_off(tmp_path, capsys):
    out = make(tmp_path, IDS, "road\nturn left\nstop")
    assert not loader(out, "val").info["flip"]
    assert "'turn left' has no clear partner" in capsys.readouterr().err


def test_a_changed_table_or_label_is_noticed(tmp_path):
    make(tmp_path, IDS)
    with pytest.raises(DataError, match="class 1 was 'car' and would be renumbered to mean 'van'"):
        make(tmp_path, IDS, TABLE.replace("car", "van"))
    updated = plain_batch(make(tmp_path, IDS * 0, TABLE), "val")["labels"]
    assert set(np.unique(updated)) - {255} == {0}


def test_the_public_colour_labels_that_match_no_entry_exactly_all_snap(real, tmp_path):
    data = real / "data" / "slag_color_csv"
    out = build(data, tmp_path, "folders", split="val")
    label = np.array(Image.open(data / "val_labels" / "img_560_L.png").convert("RGB"), int)
    table = np.loadtxt(data / "class_dict.csv", int, delimiter=",", skiprows=1, usecols=(1, 2, 3))
    distances = np.stack([abs(label - colour).max(axis=2) for colour in table])
    np.testing.assert_array_equal(
        numbers(out), np.where(distances.min(0) <= 3, distances.argmin(0), 255)
    )
