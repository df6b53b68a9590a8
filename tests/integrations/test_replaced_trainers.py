"""Each snippet of docs/replacing runs against a stand-in for the trainer that it goes into.

A stand-in asks of its data what the real trainer asks, and is as strict about it.
"""

import contextlib
import itertools
import json
import re
import shlex
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.scenes import write_scenes
from precomp import UsageError
from precomp.integrations.pytorch_pose import PoseLoader
from precomp_cli.main import commands
from tests.datasets import (
    ROOT,
    SMALL,
    build,
    document,
    loader,
    manifest,
    person,
    picture,
    plain_batch,
    save,
    snippets,
    write,
)

PAGES = sorted(page.stem for page in (ROOT / "docs" / "replacing").glob("*.md"))


def run(page, folder, number=0, **names):
    code = snippets(f"docs/replacing/{page}.md")[number]
    exec(code.replace('"shards/"', repr(str(folder))), names)
    return SimpleNamespace(**names)


@pytest.mark.parametrize("page", PAGES)
def test_no_snippet_names_a_device(page):
    assert not re.search(r"cuda|\bcpu\b|\bgpu\b", "".join(snippets(f"docs/replacing/{page}.md")))


@pytest.fixture(scope="module")
def mpii(tmp_path_factory):
    """The two people of 4.png are apart in the file."""
    top, random = tmp_path_factory.mktemp("mpii"), np.random.default_rng(0)
    folder = top / "data" / "mpii"
    people = [
        {
            "img_paths": f"{image}.png",
            "isValidation": float(image > 3),
            "objpos": random.uniform(40, 60, 2).tolist(),
            "scale_provided": random.uniform(0.4, 0.5),
            "joint_self": [[*random.uniform(30, 80, 2), n != 3] for n in range(16)],
        }
        for image in (1, 2, 3, 4, 5, 4)
    ]
    for n in range(1, 6):
        save(folder / "images" / f"{n}.png", picture(n))
    (folder / "mpii_annotations.json").write_text(json.dumps(people))
    with contextlib.chdir(top):
        commands([*page_command("pytorch-pose"), "--views=2", "--workers=1"], standalone_mode=False)
    return top / "shards", people[3:]


def test_pytorch_poses_validation_gets_each_joint_back_in_the_files_order(
    mpii, tmp_path, monkeypatch
):
    out, people = mpii
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data/mpii").mkdir(parents=True)
    torch.save({"mean": torch.tensor([0.4, 0.5, 0.6])}, "data/mpii/mean.pth.tar")
    args = SimpleNamespace(
        dataset="mpii", sigma=1, label_type="Gaussian", train_batch=2, test_batch=2
    )
    main = run("pytorch-pose", out, torch=torch, args=args, device=torch.device("cpu"))
    assert [len(image) for image, _, _ in main.train_loader] == [2, 1]
    assert len(main.train_loader) == 2

    predictions = np.zeros((main.val_loader.dataset.__len__(), 16, 2))
    images = []
    for image, target, meta in main.val_loader:
        assert meta["target_weight"].tolist() == [[[n != 3] for n in range(16)]] * len(image)
        images.append(image)
        for maps, row, centre, scale in zip(
            target, meta["index"], meta["center"], meta["scale"], strict=True
        ):
            places = maps.flatten(1).argmax(1).numpy()
            cells = np.column_stack([places % 64, places // 64]) + 0.5
            predictions[row] = centre.numpy() + (cells / 64 - 0.5) * 200 * float(scale)
    labelled = np.array([person["joint_self"] for person in people])[..., :2]
    np.testing.assert_allclose(predictions, labelled, atol=1)  # A cell is under 2 pixels.
    expected = plain_batch(out, "val")["image"] / 255 - np.reshape([0.4, 0.5, 0.6], (3, 1, 1))
    np.testing.assert_allclose(torch.cat(images), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["Gaussian", "Cauchy"])
def test_pytorch_poses_sigma_decays_and_its_maps_follow_the_crop_and_flip(mpii, kind):
    ours, plain = PoseLoader(mpii[0], mean=(0, 0, 0), label_type=kind), loader(mpii[0])
    for sigma in (1, 0.7, 0.49):
        ((_, target, _),), (batch,) = ours, plain
        x, y = (batch["keypoints"][:, 0, :, n, None, None] / 4 for n in (0, 1))
        rows, columns = np.mgrid[:64, :64] + 0.5
        squares = (columns - x) ** 2 + (rows - y) ** 2
        maps = {
            "Gaussian": np.exp(-squares / (2 * sigma**2)),
            "Cauchy": sigma / (squares + sigma**2) ** 1.5,
        }[kind]
        maps *= np.maximum(abs(columns - x), abs(rows - y)) <= 3 * sigma + 0.5
        np.testing.assert_allclose(target, maps, atol=0.011)
        ours.dataset.sigma *= 0.7


def test_pytorch_pose_is_refused_whole_images(built):
    with pytest.raises(UsageError, match="--recipe hourglass"):
        PoseLoader(built["raw"], mean=(0, 0, 0))


def page_command(page):
    text = (ROOT / "docs" / "replacing" / f"{page}.md").read_text(encoding="utf-8")
    return shlex.split(re.search(r"(?ms)^precomp (build .*?)```", text)[1].replace("\\\n", ""))


@pytest.fixture(scope="module")
def voc(tmp_path_factory):
    """Each black image of 200x100 has a white cat, and before it a difficult dog."""
    folder, image = tmp_path_factory.mktemp("voc"), np.zeros((100, 200, 3), np.uint8)
    image[30:70, 80:140] = 255
    objects = "".join(
        f"<object><name>{name}</name><difficult>{hard}</difficult><bndbox><xmin>{x + 1}</xmin>"
        f"<ymin>31</ymin><xmax>{x + 60}</xmax><ymax>70</ymax></bndbox></object>"
        for name, hard, x in (("dog", 1, 20), ("cat", 0, 80))
    )
    for year, split, count in ((2007, "trainval", 12), (2012, "trainval", 11), (2007, "test", 3)):
        root, stems = folder / f"VOCdevkit/VOC{year}", [f"{year}{split}{n}" for n in range(count)]
        for name in ("Annotations", "ImageSets/Main"):
            (root / name).mkdir(parents=True, exist_ok=True)
        (root / f"ImageSets/Main/{split}.txt").write_text("\n".join(stems))
        for stem in stems:
            save(root / f"JPEGImages/{stem}.jpg", Image.fromarray(image))
            xml = f"<annotation><folder>VOC{year}</folder>{objects}</annotation>"
            (root / f"Annotations/{stem}.xml").write_text(xml)
    with contextlib.chdir(folder):
        commands([*page_command("netharn-yolov2"), "--workers", "1"], standalone_mode=False)
    return folder / "shards"


def test_netharns_harness_gets_its_labels_at_several_sizes(voc):
    resize = SimpleNamespace(Resize=lambda size, mode: mode)
    nh = SimpleNamespace(data=SimpleNamespace(transforms=resize))
    setup = run("netharn-yolov2", voc, nh=nh, batch_size=2)
    train, dataset = setup.loaders["train"], setup.datasets["train"]
    assert isinstance(train, torch.utils.data.DataLoader)
    assert (len(train), train.batch_sampler.batch_size, train.num_workers) == (11, 2, 0)
    assert (len(dataset), dataset.num_classes, dataset.letterbox) == (23, 20, "letterbox")
    assert dataset.input_id != setup.datasets["test"].input_id

    cat, dog = map(dataset.label_names.index, ("cat", "dog"))
    sides = set()
    for images, labels in (*train, *train):
        side = images.shape[-1]
        sides.add(side)
        assert labels["orig_sizes"].tolist() == [[200, 100]] * 2
        for image, rows, weights in zip(
            images, labels["targets"], labels["gt_weights"], strict=True
        ):
            assert (rows[:2, 0].tolist(), weights[:2].tolist()) == ([cat, dog], [1, 0])
            assert (rows[2:] == -1).all()
            y, x = np.nonzero(image[0].numpy() > 0.9 * image[0].numpy().max())
            box = [(x.min() + x.max()) / 2, (y.min() + y.max()) / 2, np.ptp(x), np.ptp(y)]
            np.testing.assert_allclose(rows[0, 1:], np.divide(box, side), atol=0.02)
    assert len(sides) > 1 and sides <= set(range(320, 577, 32))

    (images, labels), _ = setup.loaders["test"]
    assert (images.shape, labels["indices"].tolist()) == ((2, 3, 416, 416), [0, 1])
    expected = [[cat, 0.55, 0.5, 0.3, 0.2], [dog, 0.25, 0.5, 0.3, 0.2]]
    np.testing.assert_allclose(labels["targets"][0, :2], expected, atol=1e-3)


def test_netharns_network_is_decoded_and_scored(voc):
    class Network(torch.nn.Linear):
        def forward(self, images):
            """Find the cat in the cell that holds its centre, with an anchor of about its size."""
            outputs = torch.full((len(images), 5, 25, 13, 13), -20.0)
            outputs[:, 1, :5, 6, 7] = torch.tensor([-1.7, 0, 0.2, -0.43, 9])
            outputs[:, 1, 5 + 7, 6, 7] = 9
            return outputs

    model, anchors = Network(1, 1), loader(voc, "test").info["anchors"]
    names = {"torch": torch, "model": model, "outputs": model([0]), "anchors": anchors}
    for number in (1, 2):
        names = vars(run("netharn-yolov2", voc, number, **names | {"batch_size": 2}))
    np.testing.assert_allclose(names["found"], [[[0.55, 0.5, 0.3, 0.2, 1, 7]]], atol=0.005)
    assert (names["scores"]["voc_map"], names["scores"]["voc07_map"]) == (1, 1)


def bgr(batch):
    return batch["image"].transpose(0, 2, 3, 1)[..., ::-1]


def test_tf_pose_estimations_placeholders_get_whole_batches_every_epoch(source, tmp_path):
    sizes = {"size": "80x64", "eval.size": "80x64"}
    out = build(source, tmp_path / "out", limit=5, set=sizes)
    train = run("tf-pose-estimation", out)
    for split in ("train", "val"):
        flow = train.get_dataflow_batch("annotations", split == "train", 2, img_path="coco")
        plain = loader(out, split, 2, drop_last=True)
        flow.reset_state()
        for _ in range(2):
            for fed, batch in zip(flow.get_data(), plain, strict=True):
                shapes = [(2, 64, 80, 3), (2, 8, 10, 6), (2, 8, 10, 10)]
                assert [each.shape for each in fed] == shapes
                np.testing.assert_array_equal(fed[0], bgr(batch))
                np.testing.assert_array_equal(fed[2], batch["pafs"].transpose(0, 2, 3, 1))


def test_tf_pose_estimations_share_of_empty_images_is_kept_as_background(tmp_path):
    file = write(tmp_path / "train.json", document(61) | {"annotations": [person(1)]})

    def kept(share):
        out = build(file, tmp_path / str(share), set=SMALL | {"keep_empty": share})
        batch = plain_batch(out)
        assert manifest(out)["splits"]["train"]["skipped"] == {
            "no labelled person": 61 - len(batch["index"])
        }
        empty = ~batch["keypoints"].any(axis=(1, 2, 3))
        assert (batch["heatmaps"][empty, -1] == 1).all()
        assert not batch["pafs"][empty].any()
        return {loader(out).source(n)["file"] for n in np.flatnonzero(empty)}

    assert 6 <= len(fifth := kept(0.2)) <= 18
    assert fifth < kept(0.5)


class TfDataset:
    """This does what `tf.data.Dataset` does, for the methods that the snippets call."""

    def __init__(self, make):
        self.make = make

    @classmethod
    def from_generator(cls, generator, *, output_signature):
        def checked():
            for values in generator():
                for value, (shape, dtype) in zip(values, output_signature, strict=True):
                    assert value.dtype == dtype
                    assert all(a in (None, b) for a, b in zip(shape, value.shape, strict=True))
                yield values

        return cls(checked)

    def map(self, function):
        return TfDataset(lambda: itertools.starmap(function, self.make()))

    def repeat(self):
        return TfDataset(lambda: (value for _ in itertools.count() for value in self.make()))

    def prefetch(self, _):
        return self

    def first(self, count):
        return list(itertools.islice(self.make(), count))


TF = SimpleNamespace(
    data=SimpleNamespace(Dataset=TfDataset),
    TensorSpec=lambda shape, dtype: (shape, dtype),
    float32=np.float32,
    uint8=np.uint8,
    one_hot=lambda ids, depth: (ids[..., None] == np.arange(depth)).astype(np.float32),
)


def test_pose_estimation_for_mobiles_iterators_never_end(source, tmp_path):
    out = build(source, tmp_path / "out", recipe="cpm-mobile", limit=5, set={"size": "64x64"})
    train = run("pose-estimation-for-mobile", out, tf=TF, params={"batchsize": 2})
    for dataset, split in ((train.train_dataset, "train"), (train.valid_dataset, "val")):
        plain = loader(out, split, 2, drop_last=True)
        for (image, heatmaps), batch in zip(dataset.first(4), [*plain, *plain], strict=True):
            np.testing.assert_array_equal(image, bgr(batch))
            np.testing.assert_array_equal(heatmaps, batch["heatmaps"].transpose(0, 2, 3, 1))


@pytest.mark.parametrize("cameras", [4, 1])
def test_cam2bevs_model_gets_one_hot_cameras_and_labels(tmp_path, cameras):
    config = write_scenes(tmp_path, {"train": 3, "val": 2}, (96, 60))
    if cameras == 1:
        config.write_text(re.sub(r"front, .*\]", "front]", config.read_text()))
    out = build(config, tmp_path / "out", "cam2bev", set={"size": "32x16"})
    train = run("cam2bev", out, tf=TF, conf=SimpleNamespace(batch_size=2))
    assert (train.n_inputs, train.n_classes_input, train.n_classes_label) == (cameras, 6, 7)
    assert (len(train.files_train_label), len(train.files_valid_label)) == (3, 2)
    assert [len(label) for _, label in train.dataTrain.first(3)] == [2, 2, 2]
    plain = plain_batch(out, "val")
    for n, (inputs, label) in enumerate(train.dataValid.first(4)):
        assert isinstance(inputs, tuple) == (cameras > 1)
        ids = np.reshape(inputs, (cameras, 16, 32, 6)).argmax(axis=-1)
        np.testing.assert_array_equal(ids, plain["inputs"][n % 2])
        np.testing.assert_array_equal(label[0].argmax(axis=-1), plain["labels"][n % 2])
