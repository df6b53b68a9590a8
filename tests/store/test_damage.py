"""Seeded harm to every kind of file, and manifests and indexes that lie under a right checksum."""

import copy
import json
import shutil
from contextlib import suppress

import google_crc32c
import msgspec
import numpy as np
import pytest

from precomp import DataError
from precomp.reports.verify import verify
from precomp.store.formats import STORES
from precomp.store.manifest import read_manifest
from precomp.store.members import layout_members
from tests.datasets import loader, manifest
from tests.store.stock import listed_files

DATASETS = [
    ("openpose", "raw"),
    ("topdown", "packed"),
    ("yolov2", "jpeg"),
    ("segmentation", "packed"),
    ("cam2bev", "raw"),
]
TRIALS = 100
"""For each dataset in each format, and so 1,000 in all."""


@pytest.fixture(params=DATASETS, ids="-".join)
def root(request, tiny, format, tmp_path):
    whole = tiny(format, *request.param, views=1, split="train")
    return shutil.copytree(whole, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))


def everything(root, **options):
    with loader(root, threads=1, **options) as batches:
        return list(batches), [batches.source(n) for n in range(batches.num_samples)]


@pytest.mark.slow
def test_verify_finds_every_flipped_bit_and_cut_and_the_loader_raises_or_is_right(root, request):
    right, random = everything(root), np.random.default_rng(list(request.node.name.encode()))
    paths = listed_files(root)
    kinds = [
        ["manifest.json"],
        [path for path in paths if path.endswith(".index.npy") or "/index/c" in path],
        [path for path in paths if not path.endswith((".index.npy", "zarr.json"))],
        paths,
    ]
    raised = 0
    for trial in range(TRIALS):
        file = root / random.choice(kinds[trial % 4])
        whole = file.read_bytes()
        harmed, at = bytearray(whole), random.integers(len(whole))
        harmed[at] ^= 1 << random.integers(8)
        file.write_bytes(whole[:at] if trial % 5 == 0 else harmed)

        named = []
        with pytest.raises(DataError) as failed:
            verify(root, named.append)
        (line,) = named or [str(failed.value)]
        assert line.startswith(f"{file} ")
        try:
            np.testing.assert_equal(everything(root), right)
        except DataError as error:
            assert str(file) in str(error)
            raised += 1
        if file.name != "manifest.json":
            with suppress(DataError):
                everything(root, verify=False)
        file.write_bytes(whole)
    assert raised > TRIALS / 2
    assert "is intact" in verify(root, pytest.fail)


def test_no_noise_in_a_shard_crashes_a_loader_without_checksums(root):
    split, random = read_manifest(root).splits["train"], np.random.default_rng(0)
    paths = [path for path in listed_files(root) if "/index/" not in path]
    paths = [path for path in paths if not path.endswith((".index.npy", "zarr.json"))]
    outcomes = set()
    for trial in range(20):
        file = root / paths[trial % len(paths)]
        whole = file.read_bytes()
        harmed = np.frombuffer(whole, np.uint8).copy()
        places = random.random(len(harmed)) < random.choice([0.0005, 0.02, 1])
        harmed[places] = random.choice([0, 0x7F, 0x80, 0xFF, random.integers(256)], places.sum())
        file.write_bytes(harmed.tobytes())
        try:
            (batch,) = loader(root, threads=1, verify=False, layout=("nchw", "nhwc")[trial % 2])
            outcomes.add(len(batch["index"]))
        except DataError as error:
            assert str(file) in str(error)
        file.write_bytes(whole)
    assert outcomes == {split.samples}


def forge(root, values):
    """Write a manifest with a right checksum, as the format page describes it."""
    text = json.dumps(values | {"checksum": "0" * 8}, indent=1).encode() + b"\n"
    before, _, after = text.rpartition(b"0" * 8)
    (root / "manifest.json").write_bytes(b"%s%08x%s" % (before, google_crc32c.value(text), after))


def leaves(value, place=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from leaves(value[key], (*place, key))
    yield place


def changed(values, place, value):
    inner = values = copy.deepcopy(values)
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    return values


def test_a_forged_layout_is_refused_or_gives_batches_of_its_own_shapes(root):
    values, random = manifest(root), np.random.default_rng(1)
    places = list(leaves(values["splits"]["train"]["layout"], ("splits", "train", "layout")))
    places = [place for place in places if "members" not in place]
    odd = [-1, 0, 1, 2, 4, 8, 16, 32, 255, 8192, 65535, 2**31, 2**63, 1e300, None, True, [], "y"]
    opened = 0
    for _ in range(150):
        place, value = places[random.integers(len(places))], odd[random.integers(len(odd))]
        forge(root, changed(values, place, value))
        with suppress(DataError), loader(root, threads=1) as batches:
            (batch,) = batches
            shapes = {key: field["shape"] for key, field in batches.info["fields"].items()}
            assert {key: value.shape[1:] for key, value in batch.items()} == shapes
            opened += 1
    assert 0 < opened < 75


def test_a_forged_index_is_refused_or_stays_within_its_files(root, format):
    split, random = read_manifest(root).splits["train"], np.random.default_rng(2)
    shard, members = split.shards[0], layout_members(split.layout)
    *data, index = STORES[format].read_files(shard)
    whole, first, refused = (root / index.path).read_bytes(), 32 * (format == "wds"), 0
    for _ in range(60):
        words = np.frombuffer(whole, "<u4").copy()
        at = first + 3 * random.integers(shard.samples * len(members)) + random.integers(2)
        near = int(words[at]) + np.array([-8, -1, 1, 2, 8, 64])
        words[at] = random.choice([*near, 0, data[0].size, 2**31, 2**32 - 8, 2**32 - 1]) % 2**32
        (root / index.path).write_bytes(words.tobytes())
        lying = msgspec.structs.replace(index, crc32c=google_crc32c.value(words.tobytes()))
        files = tuple(lying if file == index else file for file in shard.files)
        try:
            forged = msgspec.structs.replace(shard, files=files)
            table = STORES[format].open_shard(root, forged, members).table
        except DataError:
            refused += 1
            continue
        for column, member in enumerate(members):
            for offset, size, _ in table[:, column].tolist():
                assert offset + size <= data[column % len(data)].size
                assert offset % np.dtype(member.dtype).itemsize == size % member.unit == 0
                assert size == member.unit or size <= member.unit * (member.most_rows or -1)
    assert refused > 20


TRAIN = ("splits", "train")
FIELDS = (*TRAIN, "layout", "fields")
PATH = (*TRAIN, "shards", 0, "files", 1, "path")


@pytest.mark.parametrize(
    ("recipe", "changes", "cause"),
    [
        ("openpose", {PATH: "../other.tar"}, "not its"),
        ("openpose", {PATH: "/other.npy"}, "not its"),
        ("openpose", {PATH: "train/view00-00000/../../../other"}, "not its"),
        ("openpose", {PATH: "train/view00-00000/%2e%2e/%2e%2e/%2e%2e/other"}, "not its"),
        ("openpose", {(*PATH[:-2], 0, "path"): "file:///other"}, "no name for a shard's file"),
        ("openpose", {PATH[:-2]: []}, "length"),
        ("openpose", {("files",): [{"path": "../x", "size": 1, "crc32c": 0}]}, "its files"),
        ("openpose", {("inputs", "train", "members"): {"../../../x.npy": 1}}, "regex"),
        ("openpose", {(*PATH[:-1], "size"): 2**32}, "size"),
        ("openpose", {(*TRAIN, "samples"): 5}, "do not add up"),
        ("openpose", {(*TRAIN, "views"): 3}, "do not add up"),
        ("openpose", {(*TRAIN, "views"): 10**12}, "views"),
        ("openpose", {("inputs", "train", "tasks"): 10**12}, "tasks"),
        ("openpose", {("splits",): {}}, "its splits"),
        ("openpose", {("recipe", "eval", "size"): "16x99999999"}, "a side of over"),
        ("openpose", {("skeleton", "limbs", 0): [0, 99]}, "no known joint"),
        ("openpose", {(*TRAIN, "layout", "size"): [160, 16]}, "exceeds the canvas"),
        ("openpose", {(*TRAIN, "layout", "canvas"): [8192, 8192]}, "too small"),
        ("openpose", {(*TRAIN, "layout", "crop_step"): 2}, "multiples"),
        ("openpose", {(*FIELDS, 1, "flip"): [0, 1, 2, 3, 9]}, "flip rule"),
        ("openpose", {(*FIELDS, 2, "stride"): 3}, "not a multiple of the stride"),
        ("openpose", {(*FIELDS, 3, "flip"): None}, "flip rule"),
        ("openpose", {(*FIELDS, 4, "fill"): [1e300]}, "do not fit a float32"),
        (
            "openpose",
            {
                (*TRAIN, "layout", "flip"): False,
                (*FIELDS, 1): {
                    "kind": "points",
                    "name": "keypoints",
                    "rows": 65535,
                    "joints": 65535,
                    "flip": None,
                },
            },
            "51.5 GB of a batch",
        ),
        (
            "cam2bev",
            {(*TRAIN, "samples"): 10**9, (*TRAIN, "shards", 0, "samples"): 10**9},
            "too small",
        ),
        ("yolov2", {(*FIELDS, 1, "classes"): 10**12}, "classes"),
    ],
)
def test_a_forged_manifest_is_refused_with_its_fault(
    tiny, format, tmp_path, recipe, changes, cause
):
    values = manifest(tiny(format, recipe, "raw"))
    forge(tmp_path, values)
    read_manifest(tmp_path)
    for place, value in changes.items():
        values = changed(values, place, value)
    forge(tmp_path, values)
    with pytest.raises(DataError, match=rf"manifest\.json is damaged, or .*\(.*{cause}"):
        read_manifest(tmp_path)


def test_a_shard_listed_twice_is_refused(tiny, format, tmp_path):
    values = manifest(tiny(format))
    split = values["splits"]["val"]
    split["shards"], split["samples"] = 2 * split["shards"], 2 * split["samples"]
    forge(tmp_path, values)
    with pytest.raises(DataError, match="twice"):
        read_manifest(tmp_path)
