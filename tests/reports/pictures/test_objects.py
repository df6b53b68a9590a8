import json

import numpy as np
import pytest

from precomp import draw, instance_masks
from precomp.reports.page.html import page_html
from precomp.reports.pictures.colours import MASKED, class_colour
from precomp.reports.pictures.overlays import TAG_HEIGHT, tag_width
from precomp.reports.pictures.panels import Panel, pictures
from precomp.reports.pictures.preview import choose_samples
from precomp.reports.pictures.sheet import panels
from precomp.store.manifest import read_manifest
from tests.datasets import build, loader
from tests.evaluation.shapes import shapes_dataset

CAT = 17, 34, 51


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    root = tmp_path_factory.mktemp("pictured")
    shapes_dataset(root / "data", [(128, 96), (90, 120), (100, 128)])
    for file in root.glob("data/*/labels.json"):
        values = json.loads(file.read_bytes())
        values["categories"][0]["color"], values["categories"][1]["color"] = "#112233", [1, 2, 999]
        file.write_text(json.dumps(values))
    return build(
        root / "data", root / "out", recipe="instances", views=None, set={"size": "128x128"}
    )


def test_masks_and_crowds_share_the_boxes_panel_in_the_datasets_colours(shards):
    batches = loader(shards, "val")
    batch = next(iter(batches))
    (panel,) = panels(pictures({key: rows[0] for key, rows in batch.items()}, batches.info, 128))
    assert panel.name == "boxes, ignore_boxes, masks"
    drawn, masks = panel.layers["masks"].pixels, instance_masks(batch)[0]
    np.testing.assert_array_equal(drawn[..., 3] > 0, masks.any(axis=0))
    for mask, box in zip(masks, batch["boxes"][0], strict=False):
        alone = drawn[mask & (masks.sum(axis=0) == 1), :3]
        assert (alone == (class_colour(2) if box[4] else CAT)).all()
    assert batches.info["palette"] == {"cat": CAT}
    assert (panel.layers["ignore_boxes"].pixels == (*MASKED, 255)).all(axis=2).any()


def test_names_hide_no_small_box():
    corners = np.random.default_rng(0).integers(0, 300, (60, 2))
    boxes = np.column_stack([corners, corners + 12, np.arange(60) % 3]).astype(np.float32)
    layer = Panel((320, 320), 1, {}).boxes(boxes, ["aeroplane", "boat", "car"])
    assert {tag.text for tag in layer.tags} == {"aeroplane", "boat", "car"}
    hidden = np.zeros((320, 320), bool)
    for tag in layer.tags:
        hidden[int(tag.y) :, int(tag.x) :][:TAG_HEIGHT, : tag_width(tag.text)] = True
    assert max(hidden[y : y + 12, x : x + 12].sum() for x, y in corners) <= 4


def test_a_preview_shows_the_loaders_mosaics_and_the_page_opens_with_them(shards):
    manifest = read_manifest(shards)
    (shown,) = choose_samples(shards, manifest, sample=1)
    batch = next(iter(loader(shards, shuffle=False)))
    np.testing.assert_array_equal(
        shown[int(batch["flipped"][1])].sample["image"], batch["image"][1]
    )
    np.testing.assert_array_equal(shown[0].sample["image"], shown[1].sample["image"][..., ::-1])
    assert any("mosaic with" in each.caption for each in shown)
    page = page_html(shards, manifest, [shown[:2]]).decode()
    assert page.index("<img") < page.index("<pre>")


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_finished_results_are_drawn_like_their_targets_at_any_training_size(shards, layout):
    batches = loader(shards, size=[(64, 64), (96, 96)], layout=layout)
    batch = next(b for _ in range(20) for b in batches if 64 in b["image"].shape[2:])
    found = {"boxes": list(batch["boxes"]), "masks": instance_masks(batch)}
    np.testing.assert_array_equal(
        draw(batch, batches.info, found), draw(batch, batches.info, {k: batch[k] for k in found})
    )
    assert draw(batch, batches.info, batch).shape[1] > draw(batch, batches.info, samples=1).shape[1]
