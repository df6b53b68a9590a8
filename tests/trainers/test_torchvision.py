import pytest
import torch
from torch import nn
from torchvision.models import detection
from torchvision.ops import MultiScaleRoIAlign, masks_to_boxes

from precomp import Evaluator, Loader, UsageError
from precomp.integrations.torchvision import Adapter
from tests.datasets import snippets
from tests.trainers import rectangles
from tests.trainers.gloo import on_ranks

METRICS = {"detect": "map", "instances": "mask_map", "detect-pose": "oks_ap"}
COCO = detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return {name: rectangles.build(tmp_path_factory.mktemp(name), name) for name in METRICS}


def tiny(recipe, num_classes):
    torch.manual_seed(0)
    backbone = nn.Conv2d(3, 8, 8, 4, 2)
    backbone.out_channels = 8
    options = {
        "min_size": 64,
        "max_size": 64,
        "rpn_anchor_generator": detection.rpn.AnchorGenerator(((16,),), ((1.0,),)),
        "rpn_post_nms_top_n_train": 20,
        "rpn_post_nms_top_n_test": 10,
        "box_roi_pool": MultiScaleRoIAlign(["0"], 2, 1),
        "box_head": detection.faster_rcnn.TwoMLPHead(32, 16),
        "box_predictor": detection.faster_rcnn.FastRCNNPredictor(16, num_classes),
    }
    if recipe == "detect":
        return detection.FasterRCNN(backbone, **options)
    if recipe == "instances":
        head = {"mask_head": nn.ReLU(), "mask_predictor": nn.Conv2d(8, num_classes, 1)}
        return detection.MaskRCNN(backbone, **options, **head)
    head = {"keypoint_head": nn.ReLU(), "keypoint_predictor": nn.Conv2d(8, 2, 1)}
    return detection.KeypointRCNN(backbone, **options, **head)


def score(path, recipe, detect):
    loader = Loader(path, "val", 2)
    adapter = Adapter(loader)
    evaluator = Evaluator(loader, sigmas=0.1 if recipe == "detect-pose" else None)
    for batch in loader:
        evaluator.update(batch, adapter.results(batch, detect(*adapter.inputs(batch))))
    return evaluator.compute()


def train(path, recipe, state=None):
    """Return each step's loss and checkpoint, and the scores at the end."""
    loader = Loader(path, batch_size=2)
    adapter = Adapter(loader)
    model = wrapped = tiny(recipe, adapter.num_classes)
    if state:
        model.load_state_dict(state["model"])
        loader.load_state_dict(state["loader"])
    if torch.distributed.is_initialized():
        wrapped = nn.parallel.DistributedDataParallel(model)
    optimizer, losses, states = torch.optim.SGD(model.parameters(), 0.02), [], []
    if state:
        torch.set_rng_state(state["random"])
    while loader.state_dict()["epoch"] < 3:
        for batch in loader:
            losses.append(adapter.loss(batch, wrapped(*adapter.inputs(batch))))
            optimizer.zero_grad()
            losses[-1].backward()
            optimizer.step()
            weights = {name: values.clone() for name, values in model.state_dict().items()}
            states.append(
                {"model": weights, "loader": loader.state_dict(), "random": torch.get_rng_state()}
            )
    with torch.no_grad():
        metrics = score(path, recipe, lambda images, _: model.eval()(images))
    return torch.stack(losses).detach(), states, metrics


def whole_and_resumed(shards):
    found = {}
    for recipe, path in shards.items():
        losses, states, metrics = train(path, recipe)
        found[recipe] = losses, train(path, recipe, states[1])[0], metrics[METRICS[recipe]]
    return found


def test_the_models_learn_and_resume_within_an_epoch(shards):
    for losses, resumed, metric in whole_and_resumed(shards).values():
        assert losses[-5:].mean() < losses[:5].mean()
        assert torch.equal(losses[2:], resumed)
        assert 0 <= metric <= 1


def test_two_ranks_train_score_and_resume_alike(shards, tmp_path):
    first, second = on_ranks(2, tmp_path, whole_and_resumed, shards)
    for recipe in shards:
        assert first[recipe][0].all()
        assert (second[recipe][0] == 0).tolist() == [False, False, True] * 3
        assert first[recipe][2] == second[recipe][2]
        for losses, resumed, _ in (first[recipe], second[recipe]):
            assert torch.allclose(losses[2:], resumed, atol=1e-5)


@pytest.mark.parametrize("recipe", METRICS)
def test_the_targets_given_back_as_detections_score_one(recipe, shards):
    def detect(_, targets):
        for each in targets:
            masks = {"masks": each["masks"][:, None].float()} if "masks" in each else {}
            yield each | masks | {"scores": torch.ones(len(each["boxes"]))}

    metrics = score(shards[recipe], recipe, detect)
    assert metrics["map"] == metrics[METRICS[recipe]] == pytest.approx(1)


def test_masks_boxes_and_labels_of_a_mosaic_agree_with_its_pixels(shards):
    loader = Loader(shards["instances"], batch_size=9)
    names = ["__background__", "blue", "cat", "red", "green"]
    images, targets = Adapter(loader, names).inputs(next(iter(loader)))
    assert sum(len(each["boxes"]) for each in targets) > 18
    for image, each in zip(images, targets, strict=True):
        assert image.max() <= 1
        assert torch.allclose(masks_to_boxes(each["masks"]), each["boxes"], atol=1.5)
        colours = [image[:, mask.bool()].mean(dim=1).argmax() for mask in each["masks"]]
        assert [names[n] for n in each["labels"]] == [rectangles.NAMES[n] for n in colours]


def test_a_pretrained_head_needs_a_clear_mapping(shards):
    loader = Loader(shards["detect"])
    assert Adapter(loader, COCO, "source_id").labels == rectangles.IDS
    with pytest.raises(UsageError, match="no label named 'red' or 2 more"):
        Adapter(loader, COCO)
    with pytest.raises(UsageError, match="label 0, which is torchvision's background"):
        Adapter(loader, rectangles.NAMES)


def test_the_manuals_example_runs(shards, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shards").symlink_to(shards["instances"])
    monkeypatch.setattr(
        detection, "maskrcnn_resnet50_fpn", lambda num_classes, **_: tiny("instances", num_classes)
    )
    (code,) = [each for each in snippets("docs/trainers.md") if "integrations.torchvision" in each]
    exec(code.replace('"cuda"', '"cpu"'), names := {})
    assert "mask_map" in names["evaluator"].compute()
