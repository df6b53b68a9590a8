import pytest

from precomp.errors import UsageError
from precomp.recipes import built_in_text, load_recipe
from precomp.recipes.checks import checked_crop
from precomp_schemas.recipe import ViewSettings


def test_segmentation_is_stored_once_with_the_scales_of_its_views():
    crop, view = load_recipe("segmentation").crop, load_recipe("segmentation", ["crop=false"]).view
    assert (crop.fit, crop.scale) == (view.fit, view.scale) == ("short", (0.75, 1.5))


def test_a_crop_key_stores_yolov2_once_with_its_own_ranges():
    recipe = load_recipe("yolov2", ["crop.mosaic=0.5", "yolo.min_area=0.1"])
    assert (recipe.margin, recipe.view) == (0, ViewSettings())
    crop = recipe.crop
    assert (crop.fit, crop.scale, crop.mosaic, crop.min_area) == ("long", (0.8, 1.4), 0.5, 0.1)
    assert load_recipe("yolov2").crop is None


@pytest.mark.parametrize(
    ("changes", "reason", "margin", "scale"),
    [
        ([], "--views", 64, (0.75, 1.5)),
        (["crop=false"], "", 64, (0.75, 1.5)),
        (["margin=32"], "", 32, (0.75, 1.5)),
        (["view.scale=1,2"], "", 64, (1, 2)),
    ],
)
@pytest.mark.parametrize("as_file", [False, True])
def test_segmentation_has_views_when_they_are_asked_for(
    tmp_path, as_file, changes, reason, margin, scale
):
    (file := tmp_path / "mine.toml").write_text(built_in_text("segmentation"))
    recipe = load_recipe(file if as_file else "segmentation", changes, needs_views=reason)
    assert (recipe.crop, recipe.margin, recipe.view) == (None, margin, ViewSettings(scale=scale))


@pytest.mark.parametrize(
    ("recipe", "changes", "message"),
    [
        ("segmentation", ["crop.shift=0.1", "margin=8"], "crop.shift stores .* margin needs"),
        ("detect", ["view.rotation=10"], "view.rotation needs stored views.*crop=false"),
        ("instances", ["crop=false"], "masks cannot be stored as views"),
        ("topdown", ["crop.shift=0"], r"\[person\] are for stored views"),
        ("openpose", ["crop.shift=0"], "view.rotation .* only stored views"),
        ("yolov2", ["pixels.longest_side=99"], "stored once"),
        ("detect", ["crop.scale=2,1"], r"Did you mean \[1.0, 2.0\]"),
        ("detect", ["crop.padding=1,2"], "takes 3 numbers"),
        ("detect", ["crop.mosiac=0"], "crop.mosaic"),
        ("detect-pose", ["annotations=keypoints,masks"], "cannot share"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(recipe, changes, message):
    with pytest.raises(UsageError, match=message):
        load_recipe(recipe, changes)


def test_changes_to_a_crop_are_checked_like_a_recipe():
    crop = load_recipe("classify").crop
    changed = checked_crop(crop, {"area": None, "padding": 0})
    assert (changed.area, changed.padding, changed.aspect) == (None, (0, 0, 0), crop.aspect)
    with pytest.raises(UsageError, match="nearest allowed value is 1"):
        checked_crop(crop, {"flip_vertical": 2})
