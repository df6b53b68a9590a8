"""What the values of a dataset's masks mean, decided once from all of them."""

from collections import Counter

import cv2
import numpy as np
import pytest
from PIL import Image

from precomp import DataError
from precomp.sources.masks import tables as label_tables
from precomp.sources.masks.decoding import read_label
from precomp.sources.masks.tables import find_table
from precomp.sources.record import BadSample, LabelFile
from tests.datasets import save

ROWS, COLUMNS = np.indices((60, 80))
DISC = np.hypot(ROWS - 30, COLUMNS - 22) < 16
BAR = (abs(ROWS - 28) < 20) & (abs(COLUMNS - 62) < 14)
TWO, THREE = DISC.astype(np.uint8), (DISC + 2 * BAR).astype(np.uint8)
NAMES = {2: "background\ncrack", 3: "background\ndisc\ncup"}


def paint(ids, *values, dtype=np.uint8):
    return np.array(values, dtype)[ids]


def with_palette(indices, *colours):
    image = Image.fromarray(indices)
    image.putpalette(np.ravel(colours).tolist())
    return image


def dotted(mask, value):
    mask = mask.copy()
    mask[0, 0] = value
    return mask


def read(folder, masks, table=None, ignore=()):
    """Return the class names, and each mask's class numbers or the reason why it is bad.

    A mask may come with its suffix.
    """
    files = []
    for n, mask in enumerate(masks):
        mask, suffix = mask if isinstance(mask, tuple) else (mask, "png")
        files.append(save(folder / f"{n}.{suffix}", mask))
    if table:
        (folder / "classes.txt").write_text(table)
    found, _ = find_table(None, [folder], files, ignore=ignore)
    found = found.labelled(range(len(found.classes)), ignore)
    results = []
    for file in files:
        try:
            results.append(read_label(LabelFile(file.name, str(file), found), 3, Counter()))
        except BadSample as bad:
            results.append(bad.reason)
    return [each.name for each in found.classes], results


WHITE = TWO * 255
SOFT = cv2.GaussianBlur(WHITE, (0, 0), 1)
BINARY = {
    "0 and 255": WHITE,
    "0 and 1": TWO,
    "0 and 254": TWO * 254,
    "1 bit": Image.fromarray(DISC),
    "16 bits": paint(TWO, 0, 65535, dtype=np.uint16),
    "16 bits of 0 and 1": TWO.astype(np.uint16),
    "32 bits": (WHITE.astype(np.int32), "tif"),
    "floats": (TWO.astype(np.float32), "tif"),
    "floats to 255": (WHITE.astype(np.float32), "tif"),
    "soft floats": (SOFT / np.float32(255), "tif"),
    "soft edges": SOFT,
    "soft edges in 16 bits": SOFT * np.uint16(257),
    "a wide blur": cv2.GaussianBlur(WHITE, (0, 0), 2.5),
    "JPEG": (WHITE, "jpg"),
    "lossy WebP": (WHITE, "webp"),
    "a few edge greys": cv2.blur(WHITE, (2, 2)),
    "three channels": np.dstack([WHITE] * 3),
    "red on black": paint(TWO, (0, 0, 0), (255, 0, 0)),
    "brick on black": paint(TWO, (0, 0, 0), (200, 30, 30)),
    "white alpha": paint(TWO, (255, 255, 255, 0), (255, 255, 255, 255)),
    "black alpha": paint(TWO, (0, 0, 0, 0), (0, 0, 0, 255)),
    "grey and alpha": paint(TWO, (255, 0), (255, 255)),
    "half-clear paint": paint(TWO, (0, 0, 0, 0), (0, 255, 0, 128)),
    "soft alpha": np.dstack([WHITE * 0] * 3 + [SOFT]),
    "a cut-out": np.dstack([*np.random.default_rng(0).integers(0, 256, (3, 60, 80), "u1"), WHITE]),
    "white first in a palette": with_palette(1 - TWO, (255, 255, 255), (0, 0, 0)),
    "GIF": (WHITE, "gif"),
}


def assert_disc(found):
    """Soft edges may move the outline by a pixel."""
    outline = abs(np.hypot(ROWS - 30, COLUMNS - 22) - 16) < 1.5
    np.testing.assert_array_equal(found[~outline], TWO[~outline])
    assert found.max() == 1


@pytest.mark.parametrize("table", [None, NAMES[2], "crack", "id,name\n0,background\n255,crack"])
@pytest.mark.parametrize("form", BINARY)
def test_a_binary_mask_is_background_and_foreground(tmp_path, form, table):
    if form in ("brick on black", "half-clear paint"):  # These have no 255.
        table = table and table.replace("255,", "1,")
    names, (found, blank) = read(tmp_path, [BINARY[form], TWO * 0], table)
    assert len(names) == 2
    assert_disc(found)
    assert not blank.any()


MIXABLE = ["0 and 1", "1 bit", "16 bits", "floats", "soft edges", "JPEG", "white alpha", "GIF"]


@pytest.mark.parametrize("table", [None, NAMES[2]])
@pytest.mark.parametrize("many", ["0 and 255", "0 and 1"])
def test_binary_masks_of_mixed_forms_agree(tmp_path, table, many):
    masks = [BINARY[many]] * 6 + [BINARY[form] for form in MIXABLE]
    for found in read(tmp_path, masks, table)[1]:
        assert_disc(found)


ODD = {
    "a grey pixel": dotted(WHITE, 128),
    "a pixel of 1": dotted(WHITE, 1),
    "a grey pixel alone": dotted(WHITE * 0, 100),
    "a red pixel": dotted(np.dstack([WHITE] * 3), (255, 0, 0)),
    "a grey region": paint(THREE, 0, 255, 128),
    "ids": THREE,
    "colours": paint(THREE, (0, 0, 0), (255, 0, 0), (0, 0, 255)),
}


@pytest.mark.parametrize("table", [None, NAMES[2]])
@pytest.mark.parametrize("odd", ODD)
def test_one_odd_file_changes_nothing_for_the_others(tmp_path, odd, table):
    names, (first, *others) = read(tmp_path, [ODD[odd]] + [WHITE] * 5, table)
    assert len(names) == 2
    np.testing.assert_array_equal(others, [TWO] * 5)
    if "pixel" in odd:
        np.testing.assert_array_equal(first[1:], TWO[1:] * ("alone" not in odd))
    else:
        assert first.startswith("unknown label")


def test_a_far_off_pixel_adds_no_classes(tmp_path):
    names, (found,) = read(tmp_path, [dotted(THREE, 200)])
    assert len(names) == 3
    np.testing.assert_array_equal(found, dotted(THREE, 255))


@pytest.mark.parametrize("table", [None, NAMES[2]])
@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535)])
def test_white_beside_the_id_1_is_ignore_in_every_mask(tmp_path, table, dtype, white):
    ids = [paint(THREE, 0, 1, 2), BAR * np.uint8(2), BAR * np.uint8(2), TWO]
    found = read(tmp_path, [paint(each, 0, 1, white, dtype=dtype) for each in ids], table)[1]
    np.testing.assert_array_equal(found, [paint(each, 0, 1, 255) for each in ids])


@pytest.mark.parametrize("count", [2, 3, 21, 150])
def test_ids_that_change_at_every_pixel_are_no_noise(tmp_path, count):
    ids = np.random.default_rng(0).choice(np.array([*range(count), 255], "u1"), TWO.shape)
    ids[:5] = 255
    names, (found,) = read(tmp_path, [ids])
    assert len(names) == count
    np.testing.assert_array_equal(found, ids)


def test_the_recipe_can_say_that_white_is_ignore(tmp_path):
    found = read(tmp_path, [TWO, WHITE], NAMES[2], ignore=[255])[1]
    np.testing.assert_array_equal(found, [TWO, WHITE])


def test_a_mask_that_the_sample_missed_is_never_misread(tmp_path, monkeypatch):
    monkeypatch.setattr(label_tables, "_SAMPLE_OF_TWO", 2)
    monkeypatch.setattr(label_tables, "_SAMPLE", 2)
    assert read(tmp_path / "a", [TWO, TWO, WHITE, TWO], NAMES[2])[1][2] == "unclear label"
    for late in (TWO, BINARY["white alpha"]):
        assert_disc(read(tmp_path / "b", [WHITE, WHITE, late, WHITE], NAMES[2])[1][2])


@pytest.mark.parametrize(
    "table", ["crack\nbackground", "crack,255,255,255\nground,0,0,0", "255,crack\n0,ground"]
)
def test_white_is_the_object_wherever_the_table_lists_it(tmp_path, table):
    names, (found,) = read(tmp_path, [SOFT], table)
    assert (names[found[30, 22]], names[found[0, 0]] != "crack") == ("crack", True)


THREE_CLASSES = {
    "0, 127 and 255": lambda ids: paint(ids, 0, 127, 255),
    "0, 100 and 200": lambda ids: paint(ids, 0, 100, 200),
    "16 bits": lambda ids: paint(ids, 0, 32768, 65535, dtype=np.uint16),
    "thousands": lambda ids: paint(ids, 0, 1000, 2000, dtype=np.uint16),
    "fractions": lambda ids: (paint(ids, 0, 0.5, 1, dtype=np.float32), "tif"),
    "float ids": lambda ids: (ids.astype(np.float32), "tif"),
    "the red channel": lambda ids: np.dstack([ids, ids * 0, ids * 0]),
    "the blue channel": lambda ids: np.dstack([ids * 0, ids * 0, ids]),
    "ids in alpha": lambda ids: np.dstack([ids * 0] * 3 + [ids]),
    "ids on transparent": lambda ids: np.dstack([ids] * 3 + [(ids > 0) * np.uint8(255)]),
    "GIF": lambda ids: (paint(ids, 0, 127, 255), "gif"),
}


@pytest.mark.parametrize("table", [None, NAMES[3]])
@pytest.mark.parametrize("form", THREE_CLASSES)
def test_three_classes_are_the_same_in_masks_that_lack_some(tmp_path, form, table):
    ids = [THREE, TWO, BAR * np.uint8(2), TWO * 0]
    names, found = read(tmp_path, map(THREE_CLASSES[form], ids), table)
    assert len(names) == 3
    np.testing.assert_array_equal(found, ids)


@pytest.mark.parametrize("table", [None, NAMES[3], "0,background\n128,disc\n255,cup"])
def test_the_soft_edge_of_white_is_never_the_grey_class(tmp_path, table):
    big = THREE.repeat(4, axis=0).repeat(4, axis=1)
    soft = cv2.GaussianBlur(paint(big, 0, 127, 255), (0, 0), 0.8)
    for found in read(tmp_path, [soft, (soft, "jpg")], table)[1]:
        assert (found == big).mean() > 0.96
        assert not (found[:, 180:] == 1).any()


def test_levels_that_the_table_cannot_name_are_refused(tmp_path):
    levels = paint(THREE, 0, 128, 255)
    with pytest.raises(DataError, match=r"greys 0, 128, 255.*2 classes"):
        read(tmp_path, [levels], NAMES[2])
    (found,) = read(tmp_path, [levels], NAMES[2], ignore=[128])[1]
    np.testing.assert_array_equal(found, paint(THREE, 0, 255, 1))
    with pytest.raises(DataError, match=r"black and white.*3 classes"):
        read(tmp_path, [WHITE], NAMES[3])


def test_nan_negative_and_blended_floats_are_ignore(tmp_path):
    mask = paint(THREE, 0, np.nan, 2, dtype=np.float32)
    mask[0, :2] = -1, 1.5
    (found,) = read(tmp_path, [(mask, "tif")], NAMES[3])[1]
    expected = paint(THREE, 0, 255, 2)
    expected[0, :2] = 255
    np.testing.assert_array_equal(found, expected)


def test_ids_in_three_channels_of_16_bits(tmp_path):
    file = tmp_path / "a.png"
    cv2.imwrite(str(file), np.dstack([THREE.astype(np.uint16)] * 3))
    table, _ = find_table(None, [], [file])
    np.testing.assert_array_equal(read_label(LabelFile("a", str(file), table), 3, Counter()), THREE)


BLACK_LAST = "sky,128,0,0\ncar,200,30,30\nvoid,0,0,0"
BLACK = {
    "grey": TWO * 0,
    "rgb": np.dstack([TWO * 0] * 3),
    "palette": with_palette(TWO * 0, (0, 0, 0)),
    "one odd pixel": dotted(np.dstack([TWO * 0] * 3), 1),
}


@pytest.mark.parametrize("form", BLACK)
def test_a_label_of_zeros_is_read_as_the_datasets_other_labels_are(tmp_path, form):
    colours = paint(THREE, (128, 0, 0), (200, 30, 30), (0, 0, 0))
    for other, expected in (
        (THREE, 0),
        (np.dstack([THREE, THREE * 0, THREE * 0]), 0),
        (colours, 2),
    ):
        zeros, *others = read(tmp_path, [BLACK[form], other, other], BLACK_LAST)[1]
        assert (zeros[1:] == expected).all()
        np.testing.assert_array_equal(others, [THREE] * 2)


def test_colours_on_a_transparent_ground_have_the_background_there(tmp_path):
    mask = paint(THREE, (9, 9, 9, 0), (255, 0, 0, 255), (0, 0, 255, 255))
    (found,) = read(tmp_path, [mask], "background,0,0,0\ndisc,255,0,0\ncup,0,0,255")[1]
    np.testing.assert_array_equal(found, THREE)


def test_several_masks_of_one_image_are_merged(tmp_path):
    second = BAR * np.uint8(2)
    second[30, 22], second[31, 22] = 2, 1
    files = [save(tmp_path / f"{n}.png", m) for n, m in enumerate((TWO, second, TWO[1:]))]
    table, _ = find_table(None, [], files)
    first, other, small = map(str, files)
    expected = THREE.copy()
    expected[30, 22] = 255
    found = read_label(LabelFile("0.png", first, table, (other,)), 3, Counter())
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(BadSample, match=r"2\.png and 0\.png .* differ in size"):
        read_label(LabelFile("0.png", first, table, (small,)), 3, Counter())


@pytest.mark.parametrize(("mask", "classes"), [(WHITE, 2), (THREE, 3)])
def test_a_table_that_fits_is_confirmed_from_a_sample(tmp_path, monkeypatch, mask, classes):
    opened = []
    image = label_tables.open_label("a", str(save(tmp_path / "a.png", mask)))
    monkeypatch.setattr(label_tables, "open_label", lambda *file: opened.append(file) or image)
    (tmp_path / "classes.txt").write_text(NAMES[classes])
    find_table(None, [tmp_path], [tmp_path / "a.png"] * 200_000)
    assert len(opened) < 1200


@pytest.mark.parametrize(
    ("mask", "table"),
    [
        (THREE, "disc\ncup"),
        (paint(THREE, 0, 128, 255), "disc\ncup"),
        (THREE, "1,disc\n2,cup"),
        (paint(THREE, (0, 0, 0), (255, 0, 0), (0, 0, 255)), "disc,255,0,0\ncup,0,0,255"),
    ],
)
def test_a_table_without_the_background_is_named_as_the_cause(tmp_path, mask, table):
    file = save(tmp_path / "a.png", mask)
    (tmp_path / "classes.txt").write_text(table)
    with pytest.raises((DataError, BadSample), match="lack the background"):
        read_label(LabelFile("a", str(file), find_table(None, [tmp_path], [file])[0]), 3, Counter())


def test_a_small_last_class_does_not_hide_that_the_table_lacks_the_background(tmp_path):
    mask = TWO.copy()
    mask[:4, :4] = 2
    with pytest.raises(DataError, match=r"lack the background.*labels\.ignore=2"):
        read(tmp_path, [mask], "disc\ncup")
    (found,) = read(tmp_path, [mask], "ground\ndisc", ignore=[2])[1]
    np.testing.assert_array_equal(found, paint(mask, 0, 1, 255))
