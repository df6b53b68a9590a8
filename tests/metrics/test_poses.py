import json
import warnings

import numpy as np
import pytest

import precomp
from precomp import UsageError
from precomp.metrics.areas import with_areas
from precomp.metrics.truth import Annotation, Truth
from precomp.skeletons.known import SKELETONS
from tests import plain
from tests.datasets import JOINTS, document, loader, person, write
from tests.metrics.scoring import build, evaluated, stock

pytestmark = pytest.mark.filterwarnings("ignore:No OKS sigmas")

STOCK_KEYS = ["oks_ap", "oks_ap50", "oks_ap75", "oks_ap_medium", "oks_ap_large", "oks_ar"]
SMALL_MAPS = {"stride": 4, "heatmaps.sigma": 4, "eval.size": "160x160"}


@pytest.fixture(scope="module")
def coco(real, tmp_path_factory):
    file = real / "data" / "coco_tiny" / "annotations" / "person_keypoints_val2017.json"
    return file, {
        recipe: build("coco", file, tmp_path_factory.mktemp(recipe), recipe=recipe)
        for recipe in ("openpose", "topdown")
    }


def noisy(sigma):
    random = np.random.default_rng(0)
    return lambda batch: {
        key: batch[key] + random.normal(0, sigma, batch[key].shape)
        for key in ("heatmaps", "pafs")
        if key in batch
    }


def two_people(folder, recipe, change=lambda values: None, **settings):
    """In one image, with boxes of 40x60 and 20x50. The first has no right foot."""
    other = [20, 10, 2, 28, 30, 2, 12, 30, 2, 27, 58, 2, 11, 58, 2]
    values = document()
    values["annotations"].append(person(1, other, id=2, bbox=[10, 10, 20, 50]))
    src = write(folder / "data" / "val.json", values)
    change(values)
    src.write_text(json.dumps(values))
    return build("coco", src, folder / "out", recipe=recipe, set=settings)


def test_openposes_targets_find_cocos_people(coco):
    assert evaluated(coco[1]["openpose"]).compute()["oks_ap50"] >= 0.88


def test_topdowns_targets_give_cocos_keypoints_within_a_quarter_of_a_pixel(coco, tmp_path):
    file, built = coco
    evaluated(built["topdown"]).write_coco(tmp_path / "results.json")
    results = json.loads((tmp_path / "results.json").read_bytes())
    labels = {one["id"]: one for one in json.loads(file.read_bytes())["annotations"]}
    batches = loader(built["topdown"], "val")
    (batch,) = batches
    for n, result in enumerate(results):
        label = labels[batches.source(n)["annotation_id"]]
        errors = np.subtract(result["keypoints"], label["keypoints"]).reshape(17, 3)[:, :2]
        in_crop = errors[batch["keypoint_weights"][n] > 0] / batch["to_source"][n, 0, 0]
        assert abs(in_crop).max() <= 0.25
    assert len(results) == batches.num_samples


@pytest.mark.parametrize("recipe", ["openpose", "topdown"])
def test_results_files_score_the_same_in_stock_pycocotools(coco, recipe, tmp_path):
    file, built = coco
    evaluator = evaluated(built[recipe], noisy({"openpose": 0.02, "topdown": 0.2}[recipe]))
    figures = evaluator.compute()
    evaluator.write_coco(tmp_path / "results.json")
    assert 0.2 < figures["oks_ap"] < 0.99
    theirs = stock(file, tmp_path / "results.json", "keypoints")
    assert [figures[key] for key in STOCK_KEYS] == pytest.approx(theirs[:6], abs=1e-12)


def test_pckh_on_mpii_is_by_head_size_and_without_pelvis_and_thorax(real, tmp_path):
    out = build("mpii", real / "data" / "mpii" / "valid.h5", tmp_path)
    assert evaluated(out).compute()["pckh"] >= 99

    def without_trunk(batch):
        batch["heatmaps"][:, 6:8] = 0
        return batch

    figures = evaluated(out, without_trunk).compute()
    assert figures["pckh"] >= 99 > figures["pck"]
    assert figures["pckh/pelvis"] == figures["pckh/thorax"] == 0

    # The window is 200 times the scale, and the head 20 times: half a head is 12.8 of 256 pixels.
    for shift, expected in ((12.5, 100), (13.1, 0)):
        assert evaluated(out, moved((0, -shift), (256, 256))).compute()["pckh/pelvis"] == expected


def moved(shift, size):
    """A network that is off by `shift` input pixels."""
    return lambda batch: [
        plain.heatmaps(np.add(people, (*shift, 0)), size, 4, 8, sampling="centre")
        for people in batch["keypoints"]
    ]


def test_pck_is_by_the_longer_side_of_each_persons_box(tmp_path):
    out = two_people(tmp_path, "topdown")
    # Both windows are 1.25 times as high as the box, so 0.05 of it is 10.24 of 256 pixels.
    figures = evaluated(out, moved((6, 8), (192, 256)), pck_threshold=0.05).compute()
    assert figures["pck"] == 100
    assert evaluated(out, moved((6, 8.5), (192, 256)), pck_threshold=0.05).compute()["pck"] == 0
    assert "pckh" not in figures


def test_a_missed_joint_costs_its_share_of_the_labelled_ones(tmp_path):
    def network(batch):
        batch["heatmaps"][0, 1] = 0
        return batch["heatmaps"]

    figures = evaluated(two_people(tmp_path, "topdown"), network).compute()
    assert figures["pck"] == pytest.approx(100 * 8 / 9)
    assert [figures[f"pck/{joint}"] for joint in JOINTS] == [100, 50, 100, 100, 100]


def test_one_prediction_serves_one_person(tmp_path):
    out = two_people(tmp_path, "openpose", **SMALL_MAPS)
    assert evaluated(out).compute()["pck"] == 100

    def second_only(batch):
        people = batch["keypoints"][0, 1:]
        return batch | {"heatmaps": plain.heatmaps(people, (160, 160), 4, 4)[None]}

    figures = evaluated(out, second_only, pck_threshold=100).compute()
    assert figures["pck"] == pytest.approx(100 * 5 / 9)
    assert figures["oks_ar"] == 0.5


def test_heatmaps_of_a_whole_image_give_one_person(tmp_path):
    out = two_people(tmp_path, "cpm-mobile", lambda values: values["annotations"].pop())
    figures = evaluated(out).compute()
    assert (figures["pck"], figures["oks_ap"]) == pytest.approx((100, 1))


def test_results_have_the_labels_own_size_ids_and_classes(tmp_path):
    def change(values):
        values["images"][0] |= {"id": "a", "width": 240, "height": 270}
        values["categories"].append(values["categories"][0] | {"id": 7, "name": "ape"})
        for annotation, category in zip(values["annotations"], (7, 1), strict=True):
            annotation |= {"image_id": "a", "category_id": category, "id": 0}

    evaluator = evaluated(two_people(tmp_path, "topdown", change, rescale_labels=True))
    assert evaluator.compute()["oks_ap"] == pytest.approx(1)
    evaluator.write_coco(tmp_path / "new" / "results.json")
    first, second = json.loads((tmp_path / "new" / "results.json").read_bytes())
    assert (first["image_id"], first["category_id"], second["category_id"]) == ("a", 7, 1)
    assert first["keypoints"][:2] == pytest.approx([60, 20], abs=0.02)


def test_given_sigmas_decide_oks(tmp_path):
    out, network = two_people(tmp_path, "topdown"), moved((0, 10), (192, 256))
    aps = [evaluated(out, network, sigmas=s).compute()["oks_ap"] for s in (0.01, None, [0.3] * 5)]
    assert 0 == aps[0] < aps[1] < aps[2] == pytest.approx(1)
    with pytest.raises(UsageError, match="source's 5 joints"):
        evaluated(out, sigmas=[0.1] * 17)


def test_default_sigmas_are_announced_and_a_recipe_can_store_others(tmp_path):
    network, default = moved((0, 10), (192, 256)), two_people(tmp_path / "a", "topdown")
    with pytest.warns(UserWarning, match="No OKS sigmas are known.*eval.sigmas"):
        assert evaluated(default, network).compute()["oks_ap"] > 0
    stored = two_people(tmp_path / "b", "topdown", **{"eval.sigmas": [0.01] * 5})
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert evaluated(stored, network).compute()["oks_ap"] == 0
        assert evaluated(stored, network, sigmas=0.3).compute()["oks_ap"] == pytest.approx(1)
    with pytest.raises(UsageError, match=r"eval\.sigmas must be"):
        two_people(tmp_path / "c", "topdown", **{"eval.sigmas": [0.01] * 4})


# fmt: off
AIC_SIGMAS = [
    0.01388152, 0.01515228, 0.01057665, 0.01417709, 0.01497891, 0.01402144, 0.03909642,
    0.03686941, 0.01981803, 0.03843971, 0.03412318, 0.02415081, 0.01291456, 0.01236173,
]
# fmt: on
CROWDPOSE_SIGMAS = np.repeat([0.079, 0.072, 0.062, 0.107, 0.087, 0.089, 0.079], 2)


@pytest.mark.parametrize(
    ("name", "sigmas", "share", "shift"),
    [("aic", AIC_SIGMAS, 1, 3), ("crowdpose", CROWDPOSE_SIGMAS, 0.53, 9)],
)
def test_datasets_without_areas_score_by_their_own_rules(
    real, tmp_path, name, sigmas, share, shift
):
    folder = real / "data" / name
    file = tmp_path / "val.json"
    file.write_bytes((folder / f"test_{name}.json").read_bytes())
    out = build("coco", file, tmp_path / "out", recipe="topdown", images=folder)
    batches = loader(out, "val")
    evaluator = precomp.Evaluator(batches)
    for batch in batches:
        evaluator.update(batch, moved((shift, 0), (192, 256))(batch))
    evaluator.write_coco(tmp_path / "results.json")

    values = json.loads(file.read_bytes())
    for one in values["annotations"]:
        one |= {"area": share * one["bbox"][2] * one["bbox"][3], "iscrowd": 0}
    (tmp_path / "labels.json").write_text(json.dumps(values))
    theirs = stock(tmp_path / "labels.json", tmp_path / "results.json", "keypoints", sigmas)
    assert 0.1 < theirs[0] < 0.9
    assert evaluator.compute()["oks_ap"] == pytest.approx(theirs[0])


def test_an_area_is_missing_by_its_flag_or_else_when_all_equal_their_boxes():
    def areas(name, *labels):
        people = [Annotation(a, (0, 0, 10, 20), num_keypoints=1, area_given=g) for a, g in labels]
        skeleton = SKELETONS.get(name)
        (truth,) = with_areas([Truth(1, (99, 99), np.ones(2), tuple(people), None)], skeleton)
        return [one.area for one in truth.annotations]

    assert areas("coco", (200, True), (200, False)) == [200, 106]
    assert areas(None, (200, False)) == [106]
    assert areas("coco", (200, None), (90, None)) == [200, 90]
    assert areas("aic", (200, None)) == areas(None, (200, None)) == [200]
    with pytest.warns(UserWarning, match="does not record"):
        assert areas("crowdpose", (200, None)) == [106]


@pytest.mark.parametrize("value", [0, np.nan])
@pytest.mark.parametrize("recipe", ["openpose", "topdown"])
def test_a_network_that_finds_nothing_scores_zero(tmp_path, recipe, value):
    def network(batch):
        return {key: np.full(array.shape, value) for key, array in batch.items()}

    figures = evaluated(two_people(tmp_path, recipe), network).compute()
    assert figures["pck"] == figures["oks_ap"] == 0
