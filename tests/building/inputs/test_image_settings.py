"""A dataset decides once how its images are read, and the Preprocessor follows."""

import io
import json

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import precomp
from precomp import DataError, Loader, Preprocessor, UsageError, geometry
from precomp.building.rendering import renderer
from precomp.images import photos
from precomp.images.bands import fit_window, levels
from precomp.images.headers import exif_orientation, read_header
from precomp.recipes import built_in_text, load_recipe
from precomp.sources.files.images import image_size, read_image
from precomp.sources.record import BadSample, Record
from precomp_schemas.fixes import CLIPPED_IMAGES
from tests.building.readings import reading
from tests.datasets import build, save, stock_samples

RAMP = np.tile(np.linspace(0, 1, 64), (48, 1))
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><a tiff:Orientation="6"/></x:xmpmeta>'
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 6), np.uint8)


def listing(folder, split, sizes):
    """`sizes` has each file's declared width and height, or None."""
    images = [
        {"id": f"{split}{n}", "file_name": name}
        | ({"width": size[0], "height": size[1]} if size else {})
        for n, (name, size) in enumerate(sizes.items())
    ]
    box = {"category_id": 1, "bbox": [4, 4, 20, 20], "segmentation": [[4, 4, 24, 4, 24, 24]]}
    values = {
        "images": images,
        "annotations": [box | {"image_id": image["id"]} for image in images],
        "categories": [{"id": 1, "name": "part"}],
    }
    (folder / f"{split}.json").write_text(json.dumps(values))
    return folder


def tiffs(folder, arrays, split="val", **options):
    for n, values in enumerate(arrays):
        tifffile.imwrite(folder / f"{split}{n}.tif", values, **options)
    return listing(folder, split, {f"{split}{n}.tif": None for n in range(len(arrays))})


def tagged(file, turn, pixels=NOISE[..., :3]):
    exif = Image.Exif()
    exif[0x0112] = turn
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file, exif=exif)


def seen(folder, *more, **options):
    """The reading, and every image's pixels by its file's name."""
    found = reading(folder, *more, **{"recipe": "yolov2"} | options)
    records = [record for split in found.splits.values() for record in split.records]
    return found, {r.file: read_image(r, found.targets.recipe).pixels for r in records}


def read(file, **changes):
    return read_image(Record(file.name, 1, path=str(file)), load_recipe("yolov2", changes)).pixels


def built(folder, **changes):
    options = {"recipe": "yolov2", "set": {"size": "64x64"} | changes, "workers": 1, "quiet": True}
    out = precomp.build("coco", src=folder, out=folder / "out", **options)
    with Loader(out, "val", tensors="numpy") as loader:
        return out, next(iter(loader))


@pytest.mark.parametrize(
    ("name", "dtype", "low", "high", "colour"),
    [
        ("a.png", np.uint16, 7200, 8100, False),
        ("a.png", np.uint16, 0, 1020, True),
        ("a.pgm", np.uint16, 2500, 4000, False),
        ("a.ppm", np.uint16, 2500, 4000, True),
        ("a.tif", np.uint16, 0, 4000, True),
        ("a.tif", np.int16, -1000, 3000, False),
        ("a.tif", np.int32, 100_000, 900_000, False),
        ("a.tif", np.float32, 0, 1, True),
        ("a.tif", np.float64, -0.002, 0.003, False),
    ],
)
def test_deep_images_keep_their_contrast(tmp_path, name, dtype, low, high, colour):
    shares = np.dstack([RAMP, RAMP / 2, 1 - RAMP]) if colour else RAMP[..., None]
    assert cv2.imwrite(tmp_path / name, (low + shares * (high - low)).astype(dtype)[..., ::-1])
    found, pixels = seen(listing(tmp_path, "val", {name: None}))
    assert found.targets.recipe.pixels.window == (low, high)
    assert f"values {low} to {high} become 0 to 255" in found.remarks[0]
    assert abs(pixels[name] - shares * 255).max() < 1


def test_one_window_serves_all_splits_and_every_partial_build(tmp_path):
    tiffs(tmp_path, [(1000 + RAMP * 2000).astype(np.uint16)] * 2, "train")
    tiffs(tmp_path, [(1000 + RAMP * top).astype(np.uint16) for top in (500, 1000)])
    for options in ({}, {"split": ["val"]}, {"limit": 1}, {"split": ["val"], "limit": 1}):
        found, pixels = seen(tmp_path, **options)
        assert found.targets.recipe.pixels.window == (1000, 3000)
        assert pixels["val0.tif"].max() == 64


@pytest.mark.parametrize("odd", [0, 65535, -9999, np.nan, np.inf, -3.4e38])
def test_missing_data_hot_pixels_and_one_odd_file_do_not_move_the_window(odd):
    clean = (7200 + RAMP * 900)[..., None]
    marked = clean.copy()
    marked[:9], marked[20, 20] = odd, 16383
    assert fit_window([levels(marked)] * 4) == (7200, 8100)
    assert fit_window([*[levels(clean)] * 5, levels(RAMP[..., None] * 60000)]) == (7200, 8100)


def test_gdals_no_data_is_black_and_eight_bits_are_left_alone(tmp_path):
    values = (100 + RAMP * 50).astype(np.float32)
    values[:20] = 4444
    tiffs(tmp_path, [values, NOISE[..., :3]], extratags=[(42113, "s", 0, "4444")])
    found, pixels = seen(tmp_path)
    assert found.targets.recipe.pixels.window == (100, 150)
    assert not pixels["val0.tif"][:20].any()
    np.testing.assert_array_equal(pixels["val1.tif"], NOISE[..., :3])


def test_the_preprocessor_has_the_window_for_files_and_arrays(tmp_path):
    values = (7200 + RAMP * 900).astype(np.uint16)
    out, stored = built(tiffs(tmp_path, [values]), **{"pixels.window": "7200,7710"})
    preprocessor = Preprocessor(Preprocessor(out).to_dict())
    for image in (preprocessor.read(tmp_path / "val0.tif"), values, values.astype(np.float32)):
        np.testing.assert_array_equal(preprocessor([image])["image"], stored["image"])
    assert abs(stored["image"][0, 0, 30] - ((values[0] - 7200) / 2).clip(0, 255)).max() <= 0.5
    assert CLIPPED_IMAGES in (out / "manifest.json").read_text()
    with pytest.raises(UsageError, match="bands last"):
        preprocessor([np.stack([values] * 3)])


@pytest.mark.parametrize(
    ("count", "axis", "options"),
    [
        (4, 2, {"photometric": "rgb"}),
        (2, 2, {"photometric": "minisblack", "planarconfig": "contig"}),
        (6, 2, {"photometric": "minisblack", "planarconfig": "contig", "compression": "lzw"}),
        (5, 0, {"photometric": "minisblack", "planarconfig": "separate"}),
        (5, 0, {"photometric": "minisblack", "metadata": None}),
        (5, 2, {"photometric": "minisblack"}),
    ],
)
def test_bands_are_asked_for_and_then_chosen(tmp_path, count, axis, options):
    tiffs(tmp_path, [np.moveaxis(NOISE[..., :count], 2, axis)], **options)
    with pytest.raises(DataError, match=rf"val0\.tif.* has {count} bands.*pixels\.bands="):
        seen(tmp_path)
    _, pixels = seen(tmp_path, set=[f"pixels.bands={count},1,2"])
    np.testing.assert_array_equal(pixels["val0.tif"], NOISE[..., [count - 1, 0, 1]])
    file = tmp_path / "val0.tif"
    np.testing.assert_array_equal(read(file, **{"pixels.bands": 2}), NOISE[..., [1, 1, 1]])
    assert image_size(Record("a", 1, path=str(file)), load_recipe("yolov2")) == (64, 48)
    with pytest.raises(BadSample, match="has no band 9"):
        read(file, **{"pixels.bands": 9})


def test_the_window_and_the_preprocessor_follow_the_chosen_bands(tmp_path):
    values = np.dstack([RAMP * 60000, RAMP, RAMP, RAMP * 1020]).astype(np.uint16)
    out, stored = built(tiffs(tmp_path, [values], photometric="rgb"), **{"pixels.bands": 4})
    assert abs(stored["image"][0, :, 30] - RAMP[0] * 255).max() < 1
    np.testing.assert_array_equal(Preprocessor(out)([values])["image"], stored["image"])


@pytest.mark.parametrize(
    ("name", "alpha", "unused", "warned"),
    [
        ("a.tif", 255 + 0 * RAMP, False, False),
        ("a.tif", (RAMP * 2000).clip(0, 255), True, False),
        ("a.png", NOISE[..., 3], True, True),
    ],
)
def test_alpha_is_dropped_and_accounted_for(tmp_path, name, alpha, unused, warned):
    Image.fromarray(np.dstack([NOISE[..., :3], alpha]).astype(np.uint8)).save(tmp_path / name)
    found, pixels = seen(listing(tmp_path, "val", {name: None}))
    np.testing.assert_array_equal(pixels[name], NOISE[..., :3])
    assert any(name in line for line in found.unused) == unused
    assert any("pixels.bands" in line for line in found.warnings) == warned


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_a_cut_deep_image_is_bad(tmp_path, name, share):
    file, values = tmp_path / name, NOISE[..., :3].astype(np.uint16) * 16
    (tifffile.imwrite if name == "a.tif" else cv2.imwrite)(file, values)
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * share)])
    with pytest.raises(BadSample) as error:
        read(file, **{"pixels.window": [0, 4095]})
    assert error.value.reason == "damaged image"


def photographed(folder, split, turns, sideways_size):
    names = {f"{split}{n}.png": turn for n, turn in enumerate(turns)}
    for name, turn in names.items():
        tagged(folder / name, turn)
    sizes = {name: sideways_size if turn >= 5 else (64, 48) for name, turn in names.items()}
    return listing(folder, split, sizes)


@pytest.mark.parametrize("options", [{}, {"split": ["val"]}, {"limit": 1}])
@pytest.mark.parametrize(("declared", "half_turns"), [((64, 48), 0), ((48, 64), 2)])
def test_sideways_photos_decide_for_upside_down_ones(tmp_path, options, declared, half_turns):
    photographed(tmp_path, "train", [1, 6, 8], declared)
    found, pixels = seen(photographed(tmp_path, "val", [3], None), **options)
    np.testing.assert_array_equal(pixels["val0.png"], np.rot90(NOISE[..., :3], half_turns))
    assert found.targets.recipe.exif == ("auto" if half_turns else "stored")


def test_each_source_has_its_own_decision(tmp_path):
    sources = [
        photographed(tmp_path / name, "train", [6, 3], size)
        for name, size in (("a", (64, 48)), ("b", (48, 64)))
    ]
    _, pixels = seen(*sources)
    np.testing.assert_array_equal(pixels["a/train1.png"], NOISE[..., :3])
    np.testing.assert_array_equal(pixels["b/train1.png"], NOISE[::-1, ::-1, :3])


def test_a_photo_that_disagrees_follows_its_own_size_and_changes_no_other(tmp_path):
    photographed(tmp_path, "train", [6, 6, 3], (64, 48))
    found, pixels = seen(photographed(tmp_path, "val", [6], (48, 64)))
    np.testing.assert_array_equal(pixels["train2.png"], NOISE[..., :3])
    np.testing.assert_array_equal(pixels["val0.png"], np.rot90(NOISE[..., :3], -1))
    assert any("fit 1 upright and 2 as stored" in line for line in found.warnings)


def test_masks_show_what_their_tool_did(tmp_path):
    (tmp_path / "masks").mkdir()
    for turn in (6, 3):
        tagged(tmp_path / "images" / f"{turn}.jpg", turn)
        Image.fromarray((RAMP > 0.5).astype(np.uint8)).save(tmp_path / "masks" / f"{turn}.png")
    assert reading(tmp_path, source="folders").targets.recipe.exif == "stored"


def test_the_preprocessor_keeps_photos_as_stored_if_the_dataset_did(tmp_path):
    out, _ = built(photographed(tmp_path, "val", [6, 3], (64, 48)))
    np.testing.assert_array_equal(Preprocessor(out).read(tmp_path / "val1.png"), NOISE[..., :3])


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("endian", "<>")
def test_headers_have_the_orientation_that_pillow_wrote(kind, endian):
    for turn in range(1, 9):
        exif, stream = Image.Exif(), io.BytesIO()
        exif.endian = endian
        exif.update({0x010F: "maker", 0x0112: turn})
        Image.new("RGB", (8, 4)).save(stream, kind, exif=exif)
        stream.seek(0)
        assert read_header(stream).orientation == turn
    assert {exif_orientation(exif.tobytes()[:n]) for n in range(36)} == {1}


@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.tif"])
def test_xmp_turns_nothing(tmp_path, name):
    exif = Image.Exif()
    exif[0x010F] = "maker"
    options = {"tiffinfo": {700: XMP}} if name == "a.tif" else {"xmp": XMP, "exif": exif}
    Image.fromarray(NOISE[..., :3]).save(tmp_path / name, **options)
    with Image.open(tmp_path / name) as image:
        assert ImageOps.exif_transpose(image).size == (48, 64)
    expected = cv2.imread(tmp_path / name)[..., ::-1].astype(int)
    assert abs(read(tmp_path / name) - expected).mean() < 1


def test_a_preprocessor_of_the_first_release_still_matches_its_dataset(tmp_path):
    recipe = {"size": "64x64", "stride": 32, "yolo": {"anchors": [[1, 1]]}}
    old = {"preprocessor_version": 1, "recipe": recipe, "skeleton": None, "classes": []}
    preprocessor = Preprocessor(Preprocessor(old).to_dict())
    assert preprocessor([NOISE[:47, :, :3]])["to_source"][0, 1, 2] == -8.5
    Image.fromarray(NOISE[..., :3]).save(tmp_path / "a.jpg", xmp=XMP)
    assert preprocessor.read(tmp_path / "a.jpg").shape == (64, 48, 3)
    cv2.imwrite(tmp_path / "a.png", np.full((4, 4), 40000, np.uint16))
    assert (preprocessor.read(tmp_path / "a.png") == 156).all()


def test_an_odd_padding_leaves_pixels_as_they_are(tmp_path):
    pixels = NOISE[:47, :, :3]
    out, stored = built(tiffs(tmp_path, [pixels]))
    np.testing.assert_array_equal(stored["image"][0, :, 8:55].transpose(1, 2, 0), pixels)
    np.testing.assert_array_equal(Preprocessor(out)([pixels])["image"], stored["image"])


def test_a_shrunk_image_is_filtered_once():
    image = np.random.default_rng(0).integers(0, 256, (203, 300, 3), np.uint8)
    framed = geometry.warp(image, geometry.whole_view((300, 203), (64, 64)), (64, 64))
    expected = np.full_like(framed, 128)
    expected[10:53] = cv2.resize(image, (64, 43), interpolation=cv2.INTER_AREA)
    np.testing.assert_array_equal(framed, expected)


@pytest.mark.parametrize(
    ("sizes", "canvas"),
    [
        ([(2048, 1024)], "1024x512"),
        ([(500, 333), (333, 500), (300, 300)], "800x800"),
        ([(64, 64)] * 20 + [(300, 100)], "1152x512"),
    ],
)
def test_segmentation_is_evaluated_at_a_scale_that_training_sees(tmp_path, sizes, canvas):
    for split, each in (("train", [(64, 64)]), ("val", sizes)):
        names = {f"{split}{n}.png": size for n, size in enumerate(each)}
        for name in names:
            (tmp_path / name).touch()
        listing(tmp_path, split, names)
    for options in ({}, {"split": ["train"]}, {"limit": 1}):
        found = reading(tmp_path, recipe="segmentation", **options)
        assert found.targets.recipe.eval.size == canvas
    for size in sizes:
        scale = renderer.evaluation_view(found.targets.recipe, size, None)[0, 0]
        assert 0.75 <= scale * min(size) / 512 <= 1.01


@pytest.mark.parametrize(
    ("name", "side", "zoom"), [("openpose", 368, 1.275), ("cpm-mobile", 192, 1.075)]
)
def test_pose_recipes_fit_the_whole_image_and_then_zoom(tmp_path, name, side, zoom):
    def plain_scale(recipe):
        draw = geometry.draw_view(recipe.view, [0.5] * geometry.VIEW_DRAWS, plain=True)
        output = side, side
        return geometry.window_view((400, 600), output, output, recipe.view.fit, (), draw)[0, 0]

    assert plain_scale(load_recipe(name)) == pytest.approx(zoom * side / 600)
    (tmp_path / "old.toml").write_text(built_in_text(name).replace('fit = "long"', ""))
    assert plain_scale(load_recipe(tmp_path / "old.toml")) == pytest.approx(zoom * side / 400)


@pytest.mark.parametrize(("module", "name"), [(photos, "_rgb"), (geometry, "warp")])
def test_running_out_of_memory_names_the_image(tmp_path, monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: np.empty(2**60, np.uint8))
    with pytest.raises(DataError, match=r"Memory ran out on val0\.tif"):
        built(tiffs(tmp_path, [NOISE[..., :3]]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("pixels.window=9,1", "a low and a higher value"),
        ("pixels.window=4095", "a low and a higher value"),
        ("pixels.bands=1,2", "three bands, or one"),
        ("pixels.bands=0,1,2", "nearest allowed value is 1"),
        ("eval.sigmas=0", "above 0"),
        ("version=1", "only version 2"),
    ],
)
def test_wrong_settings_are_refused(change, message):
    with pytest.raises(UsageError, match=message):
        load_recipe("openpose", [change])


def warm(spot):
    """A thermal image of 400x400 with a hot object of 4x4, which the usual box has inside it."""
    values = np.tile(np.linspace(7200, 8100, 400), (400, 1)).astype(np.uint16)
    values[10:14, 10:14] = spot
    return values


def test_small_labelled_objects_are_inside_the_window_and_stuck_pixels_are_not(tmp_path):
    images = [warm(7500)] * 8 + [warm(12000), warm(5000)]
    images[0][20, 20] = images[-1][300:303, 300:303] = 16383
    found, _ = seen(tiffs(tmp_path, images))
    assert found.targets.recipe.pixels.window == (5000, 12000)


def test_the_objects_of_label_images_are_inside_the_window(tmp_path):
    for n, spot in enumerate((7500, 7500, 12000)):
        save(tmp_path / f"images/{n}.png", warm(spot))
        save(tmp_path / f"masks/{n}.png", (warm(0) == 0).astype(np.uint8))
    assert reading(tmp_path, source="folders").targets.recipe.pixels.window == (7200, 12000)


@pytest.mark.parametrize("changes", [{}, {"pixels.window": "7200,8100"}])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (20, 40), (7200, 8100)])
def test_floats_among_integers_keep_their_contrast(tmp_path, low, high, changes):
    floats = (low + RAMP * (high - low)).astype(np.float32)
    tiffs(tmp_path, [floats] + [(7200 + RAMP * 900).astype(np.uint16)] * 3)
    found, pixels = seen(tmp_path, set=changes)
    assert max(abs(each[..., 0] - RAMP * 255).max() for each in pixels.values()) < 1
    assert (found.targets.recipe.pixels.float_window == "auto") == (low == 7200)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("turn", [3, 6])
@pytest.mark.parametrize("exif", ["auto", "stored", "ignore"])
def test_a_mask_with_its_photos_exif_is_turned_as_the_photo_is(tmp_path, exif, turn, suffix):
    mask = (RAMP > 0.7).astype(np.uint8)
    tagged(tmp_path / "val/images/a.png", turn, np.dstack([mask] * 3))
    tagged(tmp_path / f"val/masks/a.{suffix}", turn, mask)
    out = build(tmp_path, tmp_path / "out", "folders", set={"exif": exif})
    turns = {3: 2, 6: -1}[turn] if exif == "auto" else 0
    found = stock_samples(out, "val")[0]["source_labels"]
    np.testing.assert_array_equal(found, np.rot90(mask, turns))
