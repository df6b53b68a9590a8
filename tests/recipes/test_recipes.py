import pytest

from precomp import UsageError
from precomp.recipes import built_in_text, load_recipe
from precomp.targets.target_set import annotation_names
from precomp_schemas.__main__ import schema_files


def test_openpose_has_its_documented_numbers():
    recipe = load_recipe("openpose")
    assert (recipe.size, recipe.margin, recipe.stride) == ("368x368", 64, 8)
    assert (recipe.heatmaps.sigma, recipe.heatmaps.cutoff, recipe.pafs.half_width) == (8, 0.01, 8)
    assert (recipe.heatmaps.sampling, recipe.heatmaps.background) == ("area", True)
    assert recipe.eval.size == "640x640"


def test_changes_read_as_one_would_say_them():
    changes = ["size=432x368", "heatmaps.sigma = 6", "flip=False", "view.scale=1,2", "pafs=false"]
    recipe = load_recipe("openpose", changes)
    assert (recipe.size, recipe.heatmaps.sigma, recipe.flip) == ("432x368", 6, False)
    assert (recipe.view.scale, recipe.pafs, recipe.heatmaps.background) == ((1, 2), None, True)
    assert load_recipe("openpose", {"size": (432, 368)}).size == "432x368"
    assert load_recipe("openpose", ["size=256"]).size == "256x256"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r")])
def test_a_printed_recipe_saved_by_any_editor_is_the_same(tmp_path, encoding, newline):
    file = tmp_path / "mine.toml"
    file.write_text(built_in_text("openpose"), encoding, newline=newline)
    assert load_recipe(file) == load_recipe("openpose")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("heatmaps.sigmaa=6", "Did you mean heatmaps.sigma?"),
        ("heatmap.sigma=6", "Did you mean heatmaps.sigma?"),
        ("sigma=6", "Did you mean heatmaps.sigma or simcc.sigma?"),
        ("heatmaps.sampling=center", "Did you mean centre?"),
        ("flip=flase", "Did you mean false?"),
        ("size=370x368", "The nearest is 368x368"),
        ("size=368*368", "as in 368x368"),
        ("margin=30", "The nearest is 32"),
        ("heatmaps.sigma=-1", "nearest allowed value is 0.1"),
        ("heatmaps.sigma=nan", "takes a number"),
        ("view.scale=[2, 1]", "Did you mean [1.0, 2.0]?"),
        ("size=80000x80000", "limit"),
        ("heatmaps=3", "heatmaps.sigma"),
        ("flip_pairs=3", "pairs of joints"),
        ("size", "KEY=VALUE"),
    ],
)
def test_a_wrong_key_or_value_names_the_nearest_right_one(change, message):
    with pytest.raises(UsageError) as error:
        load_recipe("openpose", [change])
    assert message in str(error.value)


def test_a_wrong_name_or_file_is_named(tmp_path):
    with pytest.raises(UsageError, match="Did you mean openpose"):
        load_recipe("opnepose")
    with pytest.raises(UsageError, match=r"gone\.toml"):
        load_recipe(tmp_path / "gone.toml")
    (tmp_path / "bad.toml").write_text("margin = 8\nsize = 368x368\n")
    with pytest.raises(UsageError, match=r"bad\.toml is not valid TOML.*line 2"):
        load_recipe(tmp_path / "bad.toml")


def test_the_schema_files_are_those_that_make_schemas_writes():
    for path, text in schema_files().items():
        assert path.read_bytes() == text


@pytest.mark.parametrize(
    ("name", "size", "margin", "stride", "scale", "reads"),
    [
        ("cpm-mobile", "192x192", 32, 2, (0.95, 1.2), "keypoints"),
        ("hourglass", "256x256", 32, 4, (0.75, 1.25), "keypoints"),
        ("topdown", "192x256", 32, 4, (0.65, 1.35), "keypoints"),
        ("segmentation", "512x512", 0, 1, (0.75, 1.5), "label maps"),
        ("cam2bev", "512x256", 0, 1, (1, 1), "cameras"),
        ("yolov2", "416x416", 64, 32, (0.8, 1.4), "boxes"),
    ],
)
def test_the_other_recipes_have_their_documented_numbers(name, size, margin, stride, scale, reads):
    recipe = load_recipe(name)
    assert (recipe.name, recipe.size, recipe.margin, recipe.stride) == (name, size, margin, stride)
    assert (recipe.ranges.scale, recipe.flip) == (scale, name != "cam2bev")
    assert annotation_names(recipe) == (reads,)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("yolov2", "size=400x400", "The nearest is 416x416"),
        ("yolov2", "yolo.anchors=[1, 2]", "takes pairs"),
        ("yolov2", "yolo.anchors=[[0, 2]]", "nearest allowed value"),
        ("segmentation", "heatmaps.sigma=2", "different annotations"),
        ("segmentation", "labels.ignore=[1.5]", "names or ids"),
        ("cam2bev", "margin=32", "margin = 0"),
        ("cam2bev", "view.fit=short", "cameras need"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(name, change, message):
    with pytest.raises(UsageError, match=message):
        load_recipe(name, [change])
