import json

import msgspec
import numpy as np
import pytest

import precomp
from precomp import UsageError
from precomp.building.fingerprint import split_digest
from precomp.recipes import load_recipe
from precomp.store.manifest import read_manifest
from precomp.targets import LabelsField, LabelsFlip, MapsField, MapsFlip, PointsField
from precomp.targets.builtin.anchors import DEFAULT_ANCHORS
from precomp_schemas.recipe import Recipe, Section
from tests.datasets import SMALL, build, document, loader, person, plain_batch, write


@pytest.fixture
def bare(tmp_path):
    """Return a recipe file with no target."""
    (tmp_path / "bare.toml").write_text('size = "64x64"\nmargin = 32\n')
    return tmp_path / "bare.toml"


@pytest.fixture(scope="module")
def centred(tmp_path_factory):
    """Each small box has its person's head in its middle. One person an image has no joint."""
    root, random = tmp_path_factory.mktemp("centred"), np.random.default_rng(0)
    for split, count in (("train", 16), ("val", 3)):
        values = document(count) | {"annotations": []}
        for image in range(1, count + 1):
            for n, x in enumerate(random.permutation([8, 42, 78, 111]).tolist()):
                y = int(random.integers(8, 82))
                points = [x - 0.5, y - 0.5, 2] * 5 if n else [0] * 15
                entry = person(image, points, bbox=[x - 6, y - 6, 12, 12], id=10 * image + n)
                values["annotations"].append(entry)
        write(root / split / "labels.json", values)
    return root


def test_boxes_and_keypoints_stay_in_the_same_rows(centred, tmp_path):
    changes = SMALL | {"annotations": "boxes", "view.rotation": 0, "view.scale": 1.4}
    out = build(centred, tmp_path, set=changes)
    (batch,) = loader(out)
    boxes, heads = batch["boxes"], batch["keypoints"][:, :, 0]
    assert boxes.shape[:2] == heads.shape[:2] == (16, 4)
    kept = boxes[..., 4] == 0
    assert (~kept[:, :-1] & kept[:, 1:]).any() and batch["flipped"].any()
    whole = kept & (boxes[..., :2] > 0).all(axis=2) & (boxes[..., 2:4] < (80, 64)).all(axis=2)
    assert whole[:, 0].any() and not heads[:, 0].any()
    whole[:, 0] = False
    assert whole.sum() > 10
    np.testing.assert_allclose(
        (boxes[whole, :2] + boxes[whole, 2:4]) / 2, heads[whole, :2], atol=0.01
    )
    statistics = loader(out).info["statistics"]
    assert (statistics["class_counts"], statistics["joint_counts"]) == ([64], [48] * 5)
    assert precomp.draw(batch, loader(out).info).any()


def test_two_targets_are_scored_and_decoded_side_by_side(centred, tmp_path):
    changes = {"size": "128x96", "stride": 4, "yolo.anchors": "auto", "heatmaps.sigma": 4}
    out = build(centred, tmp_path, recipe="yolov2", set=changes)
    batches = loader(out, "val")
    evaluator, (batch,) = precomp.Evaluator(batches, sigmas=0.1), batches
    evaluator.update(batch, batch)
    metrics = evaluator.compute()
    assert metrics["map"] == pytest.approx(1)
    assert metrics["pck"] == pytest.approx(100 / 3)  # Without PAFs, one person an image is found.
    with pytest.raises(UsageError, match="one of them"):
        evaluator.write_coco(tmp_path / "results.json")
    evaluator.update(batch, {"grid": batch["grid"]})
    assert "pck" not in evaluator.compute()

    preprocessor = precomp.Preprocessor(out)
    new = preprocessor([preprocessor.read(centred / "val" / f"{n}.png") for n in (1, 2, 3)])
    found = preprocessor.decode(new, batch)[0]
    assert set(found) == {"keypoints", "scores", "boxes", "grid_scores", "classes"}


def test_a_recipe_with_no_target_stores_the_sources_annotations(centred, bare, tmp_path):
    out = build(centred, tmp_path / "out", recipe=bare, set={})
    assert [f.name for f in read_manifest(out).splits["val"].layout.fields] == [
        "image",
        "keypoints",
    ]
    evaluator = precomp.Evaluator(batches := loader(out, "val"), sigmas=0.1)
    for batch in batches:
        evaluator.update(batch, [people[people[:, 0, 2] > 0] for people in batch["keypoints"]])
    assert evaluator.compute()["pck"] == 100


class Corners:
    needs = ("boxes",)
    field = PointsField("corners", 4, 1, (0,))

    def render(self, scene):
        return np.column_stack([scene.boxes[:, :2], np.ones(len(scene.boxes))])[:, None]

    def decode(self, outputs):
        rows = outputs.unpadded(outputs.arrays["corners"])
        return [{"corners": outputs.in_source(n, row[:, 0, :2])} for n, row in enumerate(rows)]

    def score(self, results, truths):
        given = [[each.bbox[:2] for each in truth.annotations] for truth in truths]
        return {"error": abs(np.array([each["corners"] for each in results]) - given).max()}


def test_an_own_target_alone_gets_what_it_needs_and_is_scored(centred, bare, tmp_path):
    out = build(centred, tmp_path / "out", recipe=bare, set={}, targets=[Corners()])
    assert {"boxes", "corners", "keypoints"} & set(plain_batch(out)) == {"boxes", "corners"}
    batches = loader(out, "val", 2)
    evaluator = precomp.Evaluator(batches, targets=[Corners()])
    for shift in (0, 8):
        for batch in batches:
            evaluator.update(batch, batch["corners"] + shift)
        assert evaluator.compute()["error"] == pytest.approx(shift * 120 / 64, abs=0.01)

    preprocessor = precomp.Preprocessor(out, targets=[Corners()])
    new = preprocessor([preprocessor.read(centred / "val" / "1.png")])
    (found,) = preprocessor.decode(new, plain_batch(out, "val")["corners"][:1])
    entries = json.loads((centred / "val" / "labels.json").read_text())["annotations"][:4]
    np.testing.assert_allclose(found["corners"], [e["bbox"][:2] for e in entries], atol=0.01)


@pytest.mark.parametrize(
    ("needs", "message"), [("box", "Did you mean boxes"), (["label maps"], "cannot share")]
)
def test_needs_that_cannot_be_met_are_refused(centred, tmp_path, needs, message):
    target = Corners()
    target.needs, target.field = needs, MapsField("a", 8, (0,), MapsFlip((0,), (1,)))
    with pytest.raises(UsageError, match=message):
        build(centred, tmp_path, targets=[target])


def test_an_own_label_target_flips_along_the_photos_axis(centred, tmp_path):
    class Bright:
        field = LabelsField("bright", 2, LabelsFlip("y", (0,), (0, 1)))

        def render(self, scene):
            return scene.pixels[..., 0] > 128

    (batch,) = loader(build(centred, tmp_path, targets=[Bright()]))
    assert batch["flipped"].any()
    np.testing.assert_array_equal(batch["bright"], batch["image"][:, 0] > 128)


def test_a_later_recipe_key_changes_a_fingerprint_only_when_it_is_set(built):
    class Table(Section, frozen=True):
        bins: int = 2

    class Later(Recipe, frozen=True, kw_only=True):
        share: float = 0.5
        names: dict[str, str] = {}  # noqa: RUF012
        always: Table = Table()
        optional: Table | None = None

    def digest(**keys):
        recipe = Later(**msgspec.structs.asdict(job.recipe), **keys)
        return split_digest(msgspec.structs.replace(job, recipe=recipe), "train")

    job = read_manifest(built["raw"])
    assert digest() == split_digest(job, "train")
    assert len({digest(), digest(share=1), digest(always=Table(3)), digest(optional=Table())}) == 4


def test_anchors_are_fitted_from_those_of_the_recipe():
    np.testing.assert_array_equal(DEFAULT_ANCHORS, load_recipe("yolov2").yolo.anchors)
