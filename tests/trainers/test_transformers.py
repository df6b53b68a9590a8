import numpy as np
import pytest
import torch
import transformers as hf

from precomp import Evaluator, Loader, UsageError
from precomp.integrations.transformers import Adapter, Trainer
from tests.datasets import snippets
from tests.trainers import rectangles
from tests.trainers.gloo import on_ranks

LABELS = ["N/A", "Blue", "cat", "red, crimson", "N/A", "green"]
LABEL_OF = {"red": 3, "green": 5, "blue": 1}
RECIPES = {"detr": "detect", "rt_detr": "detect", "segformer": "segmentation", "vit": "classify"}
METRICS = {"detect": "eval_map", "segmentation": "eval_miou", "classify": "eval_top1"}


def tiny(kind):
    """Return a seeded model and its processor."""
    torch.manual_seed(0)
    names = {"id2label": dict(enumerate(LABELS))}
    if kind == "vit":
        sizes = {"hidden_size": 16, "intermediate_size": 16, "image_size": 64}
        config = hf.ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes, **names)
        return hf.ViTForImageClassification(config), hf.ViTImageProcessor()
    if kind == "segformer":
        sizes = {"hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
        config = hf.SegformerConfig(depths=[1] * 4, **sizes, **names)
        return hf.SegformerForSemanticSegmentation(config), hf.SegformerImageProcessor()
    stages = [4] if kind == "detr" else [2, 3, 4]
    backbone = hf.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=stages
    )
    sizes = {"d_model": 32, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "num_queries": 6}
    sizes |= {"encoder_layers": 1, "decoder_layers": 2, "backbone_config": backbone}
    if kind == "detr":
        return hf.DetrForObjectDetection(hf.DetrConfig(**sizes, **names)), hf.DetrImageProcessor()
    sizes |= {"encoder_in_channels": [8] * 3, "decoder_in_channels": [32] * 3, "num_denoising": 4}
    config = hf.RTDetrConfig(encoder_hidden_dim=32, **sizes, **names)
    return hf.RTDetrForObjectDetection(config), hf.RTDetrImageProcessor()


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    built = {name: rectangles.build(tmp_path_factory.mktemp(name), name) for name in METRICS}
    return {kind: built[recipe] for kind, recipe in RECIPES.items()}


class Shrink(hf.TrainerCallback):
    """A resumed run must get this change from its checkpoint."""

    def on_step_end(self, args, state, control, train_dataloader, **_):
        if state.global_step == 1:
            train_dataloader.loader.set_crop(flip_horizontal=1.0, mosaic=0)


def make(kind, shards, out, batch_size=2, trainer=Trainer, options=None, **arguments):
    model, processor = tiny(kind)
    defaults = {"num_train_epochs": 2, "optim": "sgd", "learning_rate": 0.05, "save_steps": 1}
    defaults |= {"per_device_train_batch_size": batch_size, "use_cpu": True, "disable_tqdm": True}
    return trainer(
        model,
        hf.TrainingArguments(out, report_to="none", **defaults | arguments),
        train_dataset=Loader(shards[kind], batch_size=batch_size),
        eval_dataset=Loader(shards[kind], "val", 2),
        processing_class=processor,
        callbacks=[Shrink()],
        **options or {},
    )


def trained(trainer, checkpoint=None):
    trainer.train(checkpoint and str(checkpoint))
    return torch.cat([values.detach().flatten() for values in trainer.model.parameters()])


def whole_and_resumed(kind, shards, out, step, **arguments):
    trainer = make(kind, shards, out / "whole", **arguments)
    whole = trained(trainer)
    trainer.accelerator.wait_for_everyone()
    again = make(kind, shards, out / "resumed", save_strategy="no", **arguments)
    resumed = trained(again, out / f"whole/checkpoint-{step}")
    return whole, resumed, trainer.evaluate(), again.train_dataset.stats()["batches"]


def accuracy(whole):
    return {
        "seen": len(whole.label_ids),
        "right": (whole.predictions.argmax(1) == whole.label_ids).mean(),
    }


class OwnLoss(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(inputs["pixel_values"])
        loss = torch.nn.functional.cross_entropy(outputs.logits, inputs["labels"])
        return (loss, outputs) if return_outputs else loss


def one_rank(shards, out):
    found = {kind: whole_and_resumed(kind, shards, out / kind, 4) for kind in RECIPES}
    untrained = make("vit", shards, out / "own", 2, OwnLoss, {"compute_metrics": accuracy})
    found["prediction"] = untrained.predict(untrained.eval_dataset)
    # After an evaluation, transformers' own Trainer would leave the ranks to train apart.
    found["own loss"] = trained(untrained)
    untrained.train_dataset = Loader(shards["vit"], batch_size=2, rank=0, world_size=1)
    with pytest.raises(UsageError, match="among 1 ranks, and there are 2"):
        untrained.train()
    return found


@pytest.fixture(scope="module")
def job(shards, tmp_path_factory):
    out = tmp_path_factory.mktemp("job")
    return out, on_ranks(2, out, one_rank, shards, out)


@pytest.mark.parametrize("kind", RECIPES)
def test_a_run_resumed_within_an_epoch_equals_a_whole_one(kind, shards, tmp_path):
    whole, resumed, metrics, batches = whole_and_resumed(
        kind, shards, tmp_path, 4, gradient_accumulation_steps=2
    )
    assert torch.equal(whole, resumed)
    model = type(tiny(kind)[0]).from_pretrained(tmp_path / "whole/checkpoint-6")
    assert torch.equal(whole, torch.cat([values.flatten() for values in model.parameters()]))
    assert batches == 3  # The two before them are not read again.
    assert not torch.equal(whole, torch.cat([p.flatten() for p in tiny(kind)[0].parameters()]))
    assert 0 <= metrics[METRICS[RECIPES[kind]]] <= 1
    assert 0 < metrics["eval_loss"] < np.inf


@pytest.mark.parametrize("kind", RECIPES)
def test_two_ranks_train_score_and_resume_alike(kind, job):
    (whole, resumed, metrics, batches), other = (rank[kind] for rank in job[1])
    assert whole.isfinite().all()
    assert torch.equal(whole, other[0])
    assert torch.allclose(whole, resumed, atol=1e-5)  # DDP regroups its sums after a first step.
    assert batches == 2
    for name in ("eval_loss", METRICS[RECIPES[kind]]):
        assert metrics[name] == other[2][name]


def test_padding_rows_count_for_nothing_in_training(shards, job, tmp_path):
    alone = trained(make("vit", shards, tmp_path, 4))
    accumulated = trained(make("vit", shards, tmp_path, 2, gradient_accumulation_steps=2))
    moved = trained(make("vit", shards, tmp_path, 4), job[0] / "vit/whole/checkpoint-4")
    for weights in (job[1][0]["vit"][0], job[1][0]["own loss"], accumulated, moved):
        assert torch.allclose(alone, weights, atol=1e-6)


def test_padding_rows_count_for_nothing_in_predictions(shards, job, tmp_path):
    trainer = make("vit", shards, tmp_path, options={"compute_metrics": accuracy})
    alone, ranks = trainer.predict(trainer.eval_dataset), job[1][1]["prediction"]
    folders = [trainer.eval_dataset.source(n)["file"].split("/")[-2] for n in range(5)]
    assert ranks.label_ids.tolist() == [LABEL_OF[name] for name in folders]
    assert np.allclose(alone.predictions, ranks.predictions, atol=1e-6)
    assert ranks.metrics["test_seen"] == 5
    for name in ("test_loss", "test_top1", "test_right"):
        assert ranks.metrics[name] == pytest.approx(alone.metrics[name])


def test_a_checkpoint_of_another_step_size_or_dataset_is_refused(shards, job, tmp_path):
    checkpoint = job[0] / "vit/whole/checkpoint-4"
    with pytest.raises(UsageError, match=r"after 4 samples of epoch 1.*ignore_data_skip"):
        trained(make("vit", shards, tmp_path, 2), checkpoint)
    other = {"vit": rectangles.build(tmp_path, "classify", flip=False)}
    with pytest.raises(UsageError, match=r"another dataset.*ignore_data_skip"):
        trained(make("vit", other, tmp_path, 4), checkpoint)
    trainer = make("vit", other, tmp_path, 2, ignore_data_skip=True, max_steps=6)
    trained(trainer, checkpoint)
    assert trainer.train_dataset.state_dict()["position"] == 4


def test_a_checkpoint_whose_weights_would_be_skipped_is_refused(shards, tmp_path):
    trainer = make("vit", shards, tmp_path, max_steps=1)
    trainer.train()
    trainer.save_model(tmp_path / "checkpoint-1")  # This gives ViT's weights their older names.
    with pytest.raises(UsageError, match="some weights would not be resumed"):
        trained(make("vit", shards, tmp_path), tmp_path / "checkpoint-1")


@pytest.mark.parametrize(
    "setting",
    [
        {"per_device_train_batch_size": 3},
        {"dataloader_drop_last": True},
        {"auto_find_batch_size": True},
    ],
)
def test_arguments_that_a_loader_cannot_follow_are_refused(setting, shards, tmp_path):
    with pytest.raises(UsageError, match=next(iter(setting))):
        make("vit", shards, tmp_path, **setting).train()


def source_number(loader, index):
    return int(loader.source(index)["file"].split("/")[-1].removesuffix(".png"))


def test_detrs_inputs_equal_those_of_its_processor(shards):
    loader, (model, processor) = Loader(shards["detr"], "val", 2), tiny("detr")
    adapter = Adapter(loader, model, processor)
    for batch in loader:
        numbers, ours = [source_number(loader, n) for n in batch["index"]], adapter.inputs(batch)
        images = [rectangles.scene(n)[0] for n in numbers]
        padded = processor(images, do_resize=False, return_tensors="pt")
        assert torch.equal(ours["pixel_mask"], padded["pixel_mask"])
        assert torch.allclose(ours["pixel_values"], padded["pixel_values"], atol=1e-5)
        for n, image, labels in zip(numbers, images, ours["labels"], strict=True):
            coco = {"image_id": n, "annotations": rectangles.annotations(n)}
            (theirs,) = processor(image, coco, do_resize=False, return_tensors="pt")["labels"]
            names = [rectangles.NAMES[rectangles.IDS.index(n)] for n in theirs["class_labels"]]
            assert labels["class_labels"].tolist() == [LABEL_OF[name] for name in names]
            assert torch.allclose(labels["boxes"], theirs["boxes"], atol=1e-6)


@pytest.mark.parametrize("kind", ["detr", "rt_detr"])
def test_training_boxes_lie_on_their_objects(kind, shards):
    loader, seen = Loader(shards[kind], batch_size=3), 0
    adapter = Adapter(loader, *tiny(kind))
    for inputs in map(adapter.inputs, loader):
        for n, (pixels, labels) in enumerate(
            zip(inputs["pixel_values"], inputs["labels"], strict=True)
        ):
            mask = inputs["pixel_mask"][n] if kind == "detr" else torch.ones(64, 64)
            centres = labels["boxes"][:, :2] * torch.stack([mask[0].sum(), mask[:, 0].sum()])
            colours = [rectangles.NAMES[pixels[:, y, x].argmax()] for x, y in centres.long()]
            assert labels["class_labels"].tolist() == [LABEL_OF[name] for name in colours]
            seen += len(colours)
    assert seen > 18


def perfect(kind, labels):
    """Return the outputs of a model that has learnt these labels."""
    if kind in ("vit", "segformer"):
        return {"logits": torch.nn.functional.one_hot(labels % 255, 6).movedim(-1, 1).float()}
    logits, boxes = torch.full((len(labels), 3, 6 + (kind == "detr")), -9.0), []
    for row, each in zip(logits, labels, strict=True):
        # The surest detection is of a label that the dataset lacks.
        row[[0, 1, 2], [*each["class_labels"], LABELS.index("cat")]] = torch.tensor([2.0, 2, 9])
        boxes.append(torch.cat([each["boxes"], torch.full((1, 4), 0.5)]))
    return {"logits": logits, "pred_boxes": torch.stack(boxes)}


@pytest.mark.parametrize("kind", RECIPES)
def test_the_labels_given_back_as_outputs_score_one(kind, shards):
    loader = Loader(shards[kind], "val", 2)
    adapter, evaluator = Adapter(loader, *tiny(kind)), Evaluator(loader)
    for batch in loader:
        outputs = perfect(kind, adapter.inputs(batch)["labels"])
        evaluator.update(batch, adapter.results(batch, outputs))
    assert evaluator.compute()[METRICS[RECIPES[kind]].removeprefix("eval_")] == pytest.approx(1)


def test_a_detectors_predictions_are_in_the_sources_pixels(shards, tmp_path):
    trainer = make("detr", shards, tmp_path)
    trainer.model.forward = lambda labels, **_: perfect("detr", labels) | {"loss": torch.ones(())}
    loader = Loader(shards["detr"], "val", 2, size=(96, 128))
    for index, rows in enumerate(trainer.predict(loader).predictions):
        objects = rectangles.scene(source_number(loader, index))[2]
        assert np.allclose(
            rows[:, :5], [(x, y, x + w, y + h, c) for x, y, w, h, c in objects], atol=1e-3
        )
    assert index == 4


@pytest.mark.parametrize("name", ["ViT", "MobileViT", "EfficientNet", "ConvNext"])
def test_pixels_are_normalised_as_the_processor_does(name, shards):
    loader, processor = Loader(shards["vit"], "val"), getattr(hf, f"{name}ImageProcessor")()
    batch = next(iter(loader))
    theirs = processor(batch["image"], do_resize=False, do_center_crop=False, return_tensors="pt")
    ours = Adapter(loader, tiny("vit")[0], processor).inputs(batch)
    assert torch.allclose(ours["pixel_values"], theirs["pixel_values"], atol=1e-4)


def test_label_maps_get_the_models_labels_and_its_ignore_index(shards):
    loader, (model, processor) = Loader(shards["segformer"], "val"), tiny("segformer")
    model.config.semantic_loss_ignore_index = -100
    batch = next(iter(loader))
    labels = Adapter(loader, model, processor).inputs(batch)["labels"]
    pairs = set(zip(batch["labels"].flatten().tolist(), labels.flatten().tolist(), strict=True))
    assert pairs == {(0, 3), (1, 5), (2, 1), (255, -100)}
    model.config.semantic_loss_ignore_index = 5
    with pytest.raises(UsageError, match="ignores the label 5"):
        Adapter(loader, model, processor)


def test_the_manuals_examples_run(shards, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shards").symlink_to(shards["detr"])
    for part in tiny("detr"):  # A folder of that name stands in for the hub's model.
        part.save_pretrained("facebook/detr-resnet-50")
    names = {"epochs": 1}
    for code in snippets("docs/trainers.md"):
        if "integrations.transformers" in code:
            exec(code, names)
    assert "eval_map" in names["trainer"].state.log_history[0]
    assert "map" in names["evaluator"].compute()
