import numpy as np
import pytest
import torch

from precomp import UsageError, flip_back
from precomp.targets import yolo
from tests import plain
from tests.datasets import SMALL, build, document, loader, write
from tests.metrics.scoring import camera_scene

PARTNERS = [0, 2, 1, 4, 3]


@pytest.fixture(scope="module")
def gloves(tmp_path_factory):
    """Boxes and label maps, of classes that swap on a flip."""
    folder = tmp_path_factory.mktemp("gloves")
    names = ["left glove", "hat", "right glove"]
    glove = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 10, 40, 40]}
    values = document() | {
        "categories": [{"id": n, "name": name} for n, name in enumerate(names, 1)],
        "annotations": [glove | {"segmentation": [[10, 10, 50, 10, 50, 50]]}],
    }
    src = write(folder / "data" / "train.json", values)
    return {
        recipe: build(src, folder / recipe, recipe=recipe, set={"size": "96x64"})
        for recipe in ("yolov2", "segmentation")
    }


def laid_out(maps, layout):
    return np.moveaxis(maps, 1, -1) if layout == "nhwc" else maps


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_maps_of_mirrored_people_flip_back_to_those_of_the_people(built, layout):
    info = loader(built["raw"], "val", layout=layout).info
    people = np.random.default_rng(0).uniform(1, 48, (2, 5, 3))
    mirrored = (people * (-1, 1, 1) + (64, 0, 0))[:, PARTNERS]

    def render(keypoints):
        maps = {
            "heatmaps": plain.heatmaps(keypoints, (64, 48), 4, 6, background=True),
            "pafs": plain.pafs(keypoints, info["limbs"], (64, 48), 4, 5),
        }
        return {key: laid_out(value[None], layout) for key, value in maps.items()}

    given = render(mirrored)
    found = flip_back(given, info)
    for key, expected in render(people).items():
        np.testing.assert_allclose(found[key], expected, atol=1e-9)
        assert (given[key] == render(mirrored)[key]).all()


def test_tensors_keep_their_type_and_gradient(built):
    info = loader(built["raw"], "val").info
    fields = torch.arange(120).reshape(2, 10, 2, 3).bfloat16().requires_grad_()
    found = flip_back({"pafs": fields}, info)["pafs"]
    assert found.dtype == torch.bfloat16
    assert found.tolist() == flip_back({"pafs": fields.tolist()}, info)["pafs"].tolist()
    found.sum().backward()
    assert fields.grad[0, :, 0, 0].tolist() == [-1, 1, -1, 1, 1, -1, 1, -1, 1, -1]


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
def test_scores_and_ids_are_mirrored_and_their_sides_swap(gloves, layout, kind):
    info = loader(gloves["segmentation"], layout=layout).info
    scores = np.random.default_rng(0).random((2, 4, 3, 5))
    found = flip_back(kind(laid_out(scores, layout)), info)
    assert found.tolist() == laid_out(scores[:, [0, 3, 2, 1], :, ::-1], layout).tolist()
    ids = kind(np.array([[[0, 1, 2, 3, 255]]], np.uint8))
    assert flip_back(ids, info).tolist() == [[[255, 1, 2, 3, 0]]]
    assert ids.tolist() == [[[0, 1, 2, 3, 255]]]


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_cameras_swap_and_the_view_from_above_flips_vertically(tmp_path, layout):
    (front, left, right, above), out = camera_scene(tmp_path, flip=True)
    given = {"inputs": laid_out(np.array([[front, left, right]]), layout), "labels": above[None]}
    found = flip_back(given, loader(out, "val", layout=layout).info)
    assert (found["inputs"] == laid_out(np.array([[front, right, left]])[..., ::-1], layout)).all()
    assert (found["labels"] == above[::-1]).all()


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_yolos_output_flips_back_to_the_mirrored_boxes(gloves, layout):
    info = loader(gloves["yolov2"], layout=layout).info
    output = np.random.default_rng(0).normal(0, 1, (1, 40, 2, 3))
    found = flip_back(laid_out(output, layout), info)
    five = output.reshape(1, 5, 8, 2, 3)
    five = five.transpose(0, 3, 4, 1, 2) if layout == "nhwc" else five
    assert (flip_back(five, info) == found.reshape(five.shape)).all()
    found = np.moveaxis(found, -1, 1) if layout == "nhwc" else found
    (boxes,), (mirrored,) = (yolo.decode(each, info["anchors"]) for each in (output, found))
    assert len(boxes) > 5
    expected = boxes * (-1, 1, 1, 1, 1, -1) + (1, 0, 0, 0, 0, 2)
    np.testing.assert_allclose(mirrored, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (np.ones((1, 6, 4, 4)), "must be a dict"),
        ({"heatmap": np.ones((1, 6, 4, 4))}, "Did you mean heatmaps"),
        ({"image": np.ones((1, 3, 4, 4))}, "no rule"),
        ({"keypoints": np.ones((1, 1, 4, 3))}, r"\(batch, 5, 2 or 3\)"),
        ({"heatmaps": np.ones((1, 4, 4, 6))}, r"\(batch, 6, rows, columns\)"),
    ],
)
def test_outputs_that_fit_no_rule_are_refused(built, outputs, message):
    with pytest.raises(UsageError, match=message):
        flip_back(outputs, loader(built["raw"], "val").info)


def test_nothing_is_guessed_where_flipping_is_off(source, tmp_path):
    out = build(source, tmp_path, limit=1, set=SMALL | {"flip": False})
    with pytest.raises(UsageError, match=r"Flipping is off.*flip=true"):
        flip_back({"heatmaps": np.ones((1, 6, 4, 4))}, loader(out).info)


def test_the_advice_is_flip_pairs_where_the_build_turned_flipping_off(tmp_path):
    values = document()
    values["categories"][0]["keypoints"] = list("abcde")
    out = build(write(tmp_path / "data" / "train.json", values), tmp_path / "out")
    with pytest.raises(UsageError, match="flip_pairs") as caught:
        flip_back({"heatmaps": np.ones((1, 6, 4, 4))}, loader(out).info)
    assert "flip=true" not in str(caught.value)
