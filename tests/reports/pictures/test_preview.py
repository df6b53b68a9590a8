import tracemalloc

import numpy as np
import pytest
from PIL import Image

from precomp.reports.page.html import page_html
from precomp.reports.pictures import preview
from precomp.reports.pictures.colours import LEFT, RIGHT
from precomp.reports.pictures.preview import choose_samples, close_ups, write_preview
from precomp.store.manifest import find_dataset, read_manifest
from tests.datasets import JOINTS, SMALL, build, loader


def chosen(root, **options):
    return choose_samples(root, read_manifest(root), **options)


@pytest.mark.parametrize("changes", [{}, {"pafs": False, "loss_mask": False}, {"heatmaps": False}])
def test_the_sheet_shows_both_sides_below_its_legend(source, tmp_path, changes):
    root = build(source, tmp_path / "out", limit=1, set=SMALL | changes)
    write_preview(root, read_manifest(root), tmp_path / "sheet.png")
    with Image.open(tmp_path / "sheet.png") as sheet:
        pixels = np.asarray(sheet)[100:]
    for colour in (LEFT, RIGHT):
        assert (pixels == colour).all(axis=2).sum() > 200


def test_samples_come_from_every_split_view_and_shard_and_are_flipped_in_turn(built):
    train, val = chosen(built["packed"])
    numbers = {int(each.sample["index"]) for each in train}
    assert len(numbers) == len(train) == 12
    assert min(numbers) < 20 and max(numbers) > 50
    assert [bool(each.sample["flipped"]) for each in train + val] == [False, True] * 6 + [False] * 4
    assert {each.caption.split(", ")[1][:6] for each in train} == {"view 0", "view 1", "view 2"}


def test_one_sample_is_shown_as_the_loader_gives_it_in_every_view_and_mirrored(built):
    (shown,) = chosen(built["packed"], sample=41)
    batches = loader(built["packed"], shuffle=False)
    assert len(shown) == 6
    assert shown[3].caption == f"train 41, view 1, flipped: {batches.source(41)['file']}"
    for view in range(3):
        (batch,) = batches
        same = shown[2 * view + batch["flipped"][41]].sample
        for key, rows in batch.items():
            np.testing.assert_array_equal(same[key], rows[41])
        still, mirrored = (each.sample["image"] for each in shown[2 * view : 2 * view + 2])
        np.testing.assert_array_equal(still, mirrored[..., ::-1])


@pytest.mark.slow
def test_more_views_take_no_more_memory_to_draw(source, tmp_path, monkeypatch):
    monkeypatch.setattr(preview, "_MOST_PIXELS", 1_000_000)
    peaks = []
    for views in (4, 4, 16):  # The first run loads kernels and fonts.
        root = build(source, tmp_path / str(views), limit=1, views=views, split="train")
        tracemalloc.start()
        groups = chosen(root, sample=0)
        preview.preview_png(read_manifest(root), groups, whole=True)
        page_html(root, read_manifest(root), groups)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(groups[0]) == 2 * views
    assert peaks[2] < 1.5 * peaks[1]


def test_a_close_up_names_joints_in_the_colours_of_their_sides(built):
    (card,) = close_ups(chosen(built["raw"])[0], 1)
    tags = card.panels[0].layers["keypoints"].tags
    colours = {tag.text: tag.colour for tag in tags}
    assert len(colours) > 2 and colours.keys() <= set(JOINTS)
    for name, colour in colours.items():
        assert (colour == LEFT, colour == RIGHT) == ("left" in name, "right" in name)


def test_a_remote_preview_fetches_three_shards(built, serve):
    server = serve(built["jpeg"])
    train, val = chosen(find_dataset(server.url))
    assert (len(train), len(val)) == (12, 4)
    assert (
        len({r.path for r in server.requests if r.path.endswith(".tar") and r.method == "GET"}) == 3
    )


@pytest.mark.parametrize(
    ("source", "name", "recipe"),
    [
        ("mpii", "mpii", "hourglass"),
        ("aic", "aic", "cpm-mobile"),
        ("voc", "voc2012", "yolov2"),
        ("yolo", "yolo_coco128", "yolov2"),
        *(
            ("coco", n, "yolov2")
            for n in ("cvat_coco", "coco_wrong_boxes", "roboflow_chess", "labelme2coco")
        ),
        *(("folders", n, "segmentation") for n in ("camvid_11class", "cityscapes_color")),
        *(("folders", n, "segmentation") for n in ("slag_color_csv", "labelme_voc_palette")),
    ],
)
def test_public_datasets_build_with_their_default_recipe_and_preview(
    real, tmp_path, source, name, recipe
):
    root = build(real / "data" / name, tmp_path, source, set={}, limit=1, on_error="fail")
    manifest = read_manifest(root)
    assert (manifest.recipe.name, manifest.splits["train"].bad_samples) == (recipe, ())
    write_preview(root, manifest, tmp_path / "sheet.png")
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert len(sheet.getcolors(2**24)) > 1000
