import numpy as np
import pytest
import torch
from PIL import Image

from precomp import UsageError
from precomp.targets import labels
from tests.datasets import loader, picture
from tests.metrics.scoring import build, camera_scene, evaluated

SIZES = [(100, 61), (37, 50), (64, 48)]


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    """Noise in VOC's first three classes and ignore, and its dataset."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("masks")
    for name in ("JPEGImages", "SegmentationClass", "ImageSets/Segmentation"):
        (folder / "voc" / name).mkdir(parents=True)
    (folder / "voc/ImageSets/Segmentation/val.txt").write_text("0\n1\n2\n")
    truths = [random.choice(np.uint8([0, 1, 2, 255]), size[::-1]) for size in SIZES]
    for n, truth in enumerate(truths):
        picture(n, SIZES[n]).save(folder / "voc" / "JPEGImages" / f"{n}.jpg")
        mask = Image.fromarray(truth)
        mask.putpalette([level for level in range(256) for _ in range(3)])
        mask.save(folder / "voc" / "SegmentationClass" / f"{n}.png")
    options = {"recipe": "segmentation", "set": {"size": "64x48", "eval.size": "64x48"}}
    return truths, build("voc", folder / "voc", folder / "out", **options)


def plain_ious(truths, predictions, stride, classes):
    """Each source pixel takes the prediction under its centre, the image being centred."""
    pairs = []
    for truth, ids in zip(truths, predictions, strict=True):
        height, width = truth.shape
        scale = min(64 / width, 48 / height)
        wide, high = round(width * scale), round(height * scale)
        for (row, column), label in np.ndenumerate(truth):
            x = (column + 0.5) * wide / width + (64 - wide) // 2
            y = (row + 0.5) * high / height + (48 - high) // 2
            if label != 255:
                pairs.append((label, ids[int(y / stride + 1e-9), int(x / stride + 1e-9)]))
    true, found = np.array(pairs).T
    ious = [
        ((true == c) & (found == c)).sum() / ((true == c) | (found == c)).sum() for c in classes
    ]
    return ious, (true == found).mean()


@pytest.mark.parametrize("stride", [1, 4])
@pytest.mark.parametrize("form", ["ids", "nchw", "nhwc", "tensor"])
def test_miou_equals_a_plain_count_over_the_sources_pixels(masks, form, stride):
    truths, out = masks
    names = [one["name"] for one in loader(out, "val").info["classes"]]
    # Class 3 is predicted and never labelled, and an id of 255 is wrong.
    choices = [0, 1, 2, 3, 255] if form == "ids" else [0, 1, 2, 3]
    ids = np.random.default_rng(1).choice(choices, (3, 48 // stride, 64 // stride))
    scores = np.float32(ids[..., None] == np.arange(len(names)))
    first = scores.transpose(0, 3, 1, 2)
    tensor = torch.tensor(first).bfloat16().requires_grad_()
    given = {"ids": ids, "nchw": first, "nhwc": scores, "tensor": tensor}[form]
    layout = "nhwc" if form == "nhwc" else "nchw"
    figures = evaluated(out, lambda batch: given[batch["index"]], layout=layout).compute()

    if form != "ids":
        upsampled = torch.nn.functional.interpolate(torch.tensor(first), (48, 64), mode="bilinear")
        ids, stride = upsampled.argmax(dim=1).numpy(), 1
    ious, accuracy = plain_ious(truths, ids, stride, range(4))
    expected = {f"iou/{name}": iou for name, iou in zip(names, ious, strict=False)}
    assert figures == pytest.approx(expected | {"miou": np.mean(ious), "pixel_accuracy": accuracy})


@pytest.mark.parametrize("stride", [2, 3, 8])
@pytest.mark.parametrize("cells", [(5, 7), (1, 1)])
def test_strided_scores_are_upsampled_as_torch_does_it(stride, cells):
    scores = torch.randn(2, 6, *cells, generator=torch.Generator().manual_seed(0))
    upsampled = torch.nn.functional.interpolate(scores, scale_factor=stride, mode="bilinear")
    masked = torch.cat([scores, torch.full_like(scores[:, :1], -torch.inf)], dim=1)
    assert (labels.decode(masked, stride=stride) == upsampled.argmax(dim=1).numpy()).all()


def test_vocs_targets_give_its_masks(real, tmp_path):
    out = build("voc", real / "data" / "voc2012", tmp_path, recipe="segmentation")
    assert evaluated(out).compute()["miou"] > 0.99


def test_pixels_outside_a_centre_crop_do_not_count(tmp_path):
    ids, out = camera_scene(tmp_path)
    figures = evaluated(out, lambda batch: np.zeros_like(batch["labels"])).compute()
    assert figures["pixel_accuracy"] == (ids[-1, 8:32] == 0).mean()


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (np.zeros((2, 48, 64)), "integer class ids"),
        (np.full((2, 48, 64), 256), "integer class ids"),
        (np.zeros((2, 1, 48, 64)), "batch, 21, rows, columns"),
        (np.zeros((2, 21, 48, 48)), "no whole stride"),
    ],
)
def test_an_output_of_another_kind_is_refused(masks, output, message):
    with pytest.raises(UsageError, match=message):
        evaluated(masks[1], lambda batch: output)


def test_label_maps_have_no_results_file(masks, tmp_path):
    with pytest.raises(UsageError, match="not label maps"):
        evaluated(masks[1]).write_coco(tmp_path / "results.json")


@pytest.mark.parametrize("stride", [1, 2])
def test_miou_at_the_networks_size_counts_the_batches_own_labels(masks, stride):
    (batch,) = loader(masks[1], "val")
    ids = np.random.default_rng(1).integers(3, size=(3, 48 // stride, 64 // stride))
    figures = evaluated(masks[1], lambda b: ids[b["index"]], resolution="network").compute()
    labelled = batch["labels"] != 255
    true, found = batch["labels"][labelled], ids.repeat(stride, 1).repeat(stride, 2)[labelled]
    ious = [
        ((true == c) & (found == c)).sum() / ((true == c) | (found == c)).sum() for c in range(3)
    ]
    assert figures["miou"] == pytest.approx(np.mean(ious))
