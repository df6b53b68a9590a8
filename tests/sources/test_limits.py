"""Input past each stated limit is refused, by a process that is short of memory and time."""

import io
import json
import os
import shutil
import struct
import subprocess
import sys
import zlib

import h5py
import numpy as np
import pytest

from precomp.sources.files import jsonfile
from precomp.sources.files.textfile import parse_xml, read_yaml
from precomp_schemas.fixes import BAD_OUTLINES
from tests.building.readings import boxed
from tests.datasets import build, document, folders_dataset, manifest, person, picture, save, write
from tests.sources.formats import test_mpii, test_voc, test_yolo

CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))  # For all cases, so that a hang is a failure.
import precomp
for name, options in json.load(sys.stdin).items():
    try:
        out = precomp.build(**options, workers=1, views=1, quiet=True, set={"size": "32x32"})
        outcome = (out / "manifest.json").read_text("utf-8")
    except precomp.PrecompError as error:
        outcome = str(error)
    print(json.dumps([name, outcome]), flush=True)
"""


def sparse(file, size):
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as opened:
        opened.truncate(size)
    return file


def text(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return file


def bomb(kind):
    """A small file whose header promises 3.6 gigapixels."""
    data = io.BytesIO()
    picture(0).save(data, kind)
    data = data.getvalue()
    if kind == "JPEG":
        return data.replace(struct.pack(">BHH", 8, 90, 120), struct.pack(">BHH", 8, 60000, 60000))
    if kind == "BMP":
        return data[:18] + struct.pack("<ii", 60000, 60000) + data[26:]
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def coco(root, values=None, **options):
    return {"source": "coco", "src": write(root / "val.json", values or document())} | options


def with_image(root, change):
    options = coco(root)
    change(root / "1.png")
    return options


def with_label(root, name, change):
    change(folders_dataset(root, counts=[("val", 1)]) / name)
    return {"source": "folders", "src": root}


def with_yolo(root, name, change):
    for file, content in test_yolo.usual().items():
        save(root / file, picture(0)) if content is None else text(root / file, content)
    change(root / name)
    return {"source": "yolo", "src": root}


def with_voc(root, change):
    change(test_voc.kit(root) / "Annotations" / "a.xml")
    return {"source": "voc", "src": root}


def with_h5(root, **array):
    root.mkdir()
    test_mpii.write_h5(root / "val.h5")
    with h5py.File(root / "val.h5", "a") as file:
        del file["part"]
        file.create_dataset("part", dtype="f8", compression="gzip", **array)
    return {"source": "mpii", "src": root}


def with_outline(root, outline, recipe, **more):
    values = boxed({1: "cup"}, [(1, 1, 5, 5, 20, 20)] * 2)
    values["annotations"][0] |= {"segmentation": outline} | more
    return coco(root, values, recipe=recipe)


def with_joints(root, count):
    values = document() | {"annotations": [person(1, [])] * 5000}
    values["categories"][0]["keypoints"] = [f"j{n}" for n in range(count)]
    return coco(root, values)


def with_size(root, side):
    values = boxed({1: "cup"}, [(1, 1, 5, 5, 20, 20)])
    options = coco(root, values, recipe="segmentation")
    values["images"][0] |= {"width": side, "height": side}
    text(root / "val.json", json.dumps(values))
    return options


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12))
MANY = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]}
HUGE_RLE = {"size": [10**5, 10**5], "counts": "0"}
CASES = {
    "an annotation file": (
        lambda root: {"source": "coco", "src": sparse(root / "a.json", 8 * 2**30 + 1)},
        "a.json has 8.6 GB, past the limit of 8 GiB",
    ),
    "a file within the limit and past the memory": (
        lambda root: {"source": "aic", "src": sparse(root / "a.json", 3 * 10**9)},
        "a.json has 3.0 GB, and there is not that much memory",
    ),
    **{
        f"a {kind}'s pixels": (
            lambda root, kind=kind: with_image(root, lambda file: text(file, bomb(kind))),
            "1.png is 60000x60000, past the limit of 256 megapixels",
        )
        for kind in ("PNG", "JPEG", "BMP")
    },
    "an image file": (
        lambda root: with_image(root, lambda file: sparse(file, 2**31 + 1)),
        "past the limit of 2 GiB",
    ),
    "a label's pixels": (
        lambda root: with_label(root, "val/masks/0.png", lambda file: text(file, bomb("PNG"))),
        "past the limit of 256 megapixels",
    ),
    "a label file": (
        lambda root: with_label(root, "val/masks/0.png", lambda file: sparse(file, 2**32)),
        "past the limit of 2 GiB",
    ),
    "a declared size": (lambda root: with_size(root, 10**6), "its width and height"),
    "a class table": (
        lambda root: with_label(root, "classes.txt", lambda file: sparse(file, 2**32)),
        "classes.txt has 4.3 GB, past the limit of 16 MiB",
    ),
    "classes": (
        lambda root: with_label(root, "classes.txt", lambda file: text(file, "a\n" * 256)),
        "256 classes",
    ),
    "a recipe": (
        lambda root: coco(root, recipe=sparse(root / "a.toml", 2**32)),
        "past the limit of 16 MiB",
    ),
    "a config": (
        lambda root: with_yolo(root, "data.yaml", lambda file: sparse(file, 2**32)),
        "data.yaml has 4.3 GB, past the limit of 16 MiB",
    ),
    "YOLO's rows": (
        lambda root: with_yolo(root, "labels/val/a.txt", lambda file: sparse(file, 2**32)),
        "a.txt has 4.3 GB, past the limit of 16 MiB",
    ),
    "VOC's XML": (
        lambda root: with_voc(root, lambda file: sparse(file, 2**32)),
        "a.xml has 4.3 GB, past the limit of 16 MiB",
    ),
    "nested JSON": (
        lambda root: {"source": "coco", "src": text(root / "a.json", '{"a":' * 10**6)},
        "a.json is nested too deeply",
    ),
    "nested XML": (
        lambda root: with_voc(root, lambda file: text(file, "<a>" * 5 * 10**6)),
        "a.xml is past the limit of 1,000,000 tags",
    ),
    "nested YAML": (
        lambda root: with_yolo(root, "data.yaml", lambda file: text(file, "val: " + "[" * 10**6)),
        "data.yaml is nested too deeply",
    ),
    "entities": (
        lambda root: with_voc(
            root, lambda file: text(file, f'<!DOCTYPE a [<!ENTITY e0 "x">{LAUGHS}]><a>&e10;</a>')
        ),
        "entities, which are not expanded",
    ),
    "aliases": (
        lambda root: with_yolo(root, "data.yaml", lambda file: text(file, f"{ALIASES}val: *a12")),
        "data.yaml has aliases that take it past the limit",
    ),
    "an .h5's array": (
        lambda root: with_h5(root, shape=(10**9, 16, 2)),
        "val.h5 unpacks to 256 GB, past the limit of 256 MiB",
    ),
    "an .h5's chunk": (
        lambda root: with_h5(root, shape=(1, 16, 2), maxshape=(None, 16, 2), chunks=(10**7, 16, 2)),
        "past the limit of 256 MiB",
    ),
    "joints": (lambda root: with_joints(root, 60_000), "60,000 joints, past the limit of 1,000"),
    "boxes": (
        lambda root: coco(root, boxed({1: "cup"}, []) | {"annotations": [MANY] * 65_536}),
        "65,536 objects, past the limit of 65,535",
    ),
    "RLE in a label map": (
        lambda root: with_outline(root, HUGE_RLE, "segmentation"),
        BAD_OUTLINES,
    ),
    "RLE in place of a box": (
        lambda root: with_outline(root, HUGE_RLE, "yolov2", bbox=None),
        "has no box of four numbers",
    ),
    "a polygon": (
        lambda root: with_outline(root, [[-1000, 0, 1000, 9] * 10**5], "segmentation"),
        BAD_OUTLINES,
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not cap memory")
def test_input_past_each_limit_is_refused_within_2_gb(tmp_path):
    jobs = {
        name: make(tmp_path / str(n)) | {"out": tmp_path / f"out{n}"}
        for n, (name, (make, _)) in enumerate(CASES.items())
    }
    # Each thread reserves address space, which the cap counts though it is never used.
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MALLOC_ARENA_MAX"], "1")
    run = subprocess.run(
        [sys.executable, "-c", CAPPED],
        input=json.dumps(jobs, default=str),
        env=os.environ | threads,
        capture_output=True,
        text=True,
    )
    shutil.rmtree(tmp_path)  # Sparse files swell when a tool copies them.
    assert run.returncode == 0, run.stderr
    outcomes = dict(map(json.loads, run.stdout.splitlines()))
    assert {
        n: outcomes[n][:300] for n, (_, words) in CASES.items() if words not in outcomes[n]
    } == {}


def test_ordinary_nesting_and_aliases_are_read(tmp_path):
    deep = "[" * 64 + "]" * 64
    assert jsonfile.decode(deep.encode(), object, tmp_path) == json.loads(deep)
    assert len(list(parse_xml(("<a>" * 64 + "</a>" * 64).encode(), tmp_path).iter())) == 64
    values = read_yaml(text(tmp_path / "a.yaml", f"a: &a {deep}\nb: *a"))
    assert values == dict.fromkeys("ab", json.loads(deep))


def test_no_name_in_a_file_decides_where_anything_is_written(tmp_path):
    values = document()
    values["images"][0] |= {"id": "../../../id", "file_name": "../../photo.png"}
    values["annotations"][0] |= {"image_id": "../../../id", "id": "/tmp/annotation"}
    values["categories"][0]["name"] = "../../class"
    src = tmp_path / "a" / "b" / "data"
    for name in ("train.json", "x..\\..\\up.json"):
        write(src / name, values)
    before = set(tmp_path.rglob("*"))
    out = build(src, src.with_name("out"))
    assert list(manifest(out)["splits"]) == ["train", "x-up"]
    assert all(path.is_relative_to(out) for path in set(tmp_path.rglob("*")) - before)
    assert np.unique([path.parent.name for path in out.rglob("*.tar")]).tolist() == [
        "train",
        "x-up",
    ]
