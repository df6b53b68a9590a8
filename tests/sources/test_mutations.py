"""Whatever happens to an annotation file, the result is a build or a clear error."""

import json
import re

import numpy as np
import pytest

from benchmarks.scenes import write_scenes
from precomp import PrecompError
from tests.datasets import (
    boxes_dataset,
    build,
    folders_dataset,
    manifest,
    picture,
    plain_batch,
    save,
)
from tests.sources import test_aic, test_mpii, test_voc, test_yolo

ODD = [
    "",
    "null",
    "[]",
    "{}",
    "-1",
    "0",
    "1e999",
    "nan",
    '"x"',
    "9" * 30,
    "2.5",
    "[[1]]",
    "\0",
    "<",
    ",",
]


def lay_out(root, form):
    """The source's name, its options, and the file to mutate."""
    if form in ("boxes", "polygons"):
        file = boxes_dataset(root, [("val", 3)]) / "val" / "labels.json"
        values = json.loads(file.read_text())
        values["annotations"][0]["segmentation"] = [[1, 1, 50, 1, 50, 50]]
        values["annotations"][1] |= {
            "bbox": None,
            "segmentation": {"size": [90, 120], "counts": [800, 10000]},
        }
        file.write_text(json.dumps(values))
        return "coco", {"recipe": "yolov2" if form == "boxes" else "segmentation"}, file
    if form == "voc":
        return "voc", {}, test_voc.kit(root) / "Annotations" / "a.xml"
    if form in ("yaml", "rows"):
        test_yolo.make(root.parent, test_yolo.usual(), dry_run=True)
        return "yolo", {}, root / ("data.yaml" if form == "yaml" else "labels/val/a.txt")
    if form in ("csv", "json"):
        folders_dataset(root, counts=[("val", 1)])
        rows = [{"id": n, "name": name, "color": [n, 9 * n, 0]} for n, name in enumerate("abc")]
        text = (
            json.dumps(rows) if form == "json" else "id,name,r,g,b\n0,a,0,0,0\n1,b,9,9,0\n2,c,0,9,9"
        )
        (root / "table").write_text(text)
        return "folders", {"classes": root / "table"}, root / "table"
    if form in ("config", "palette"):
        config = write_scenes(root, {"val": 1}, (48, 30))
        return "cam2bev", {}, config if form == "config" else config.with_name("label.xml")
    entries = {
        "aic": test_aic.entry([1] * 14),
        "hrnet": test_mpii.hrnet(),
        "pose": test_mpii.pytorch_pose(),
    }
    for name in ("a.jpg", "0a.jpg"):
        save(root / name, picture(0))
    (root / "val.json").write_text(json.dumps([entries[form]]))
    return "aic" if form == "aic" else "mpii", {}, root / "val.json"


@pytest.mark.parametrize(
    "form",
    [
        "boxes",
        "polygons",
        "voc",
        "yaml",
        "rows",
        "csv",
        "json",
        "config",
        "palette",
        "aic",
        "hrnet",
        "pose",
    ],
)
def test_a_mutated_file_builds_or_gives_a_clear_error(tmp_path, form):
    source, options, file = lay_out(tmp_path / "data", form)
    text, random, outcomes = file.read_text(), np.random.default_rng(0), set()
    spans = [found.span() for found in re.finditer(r'"[^"]*"|[\w./-]+', text)]
    spans += [found.span() for found in re.finditer(r"\[[^][]*\]", text)] * 3
    for _ in range(80):
        start, end = spans[random.integers(len(spans))]
        file.write_text(text[:start] + ODD[random.integers(len(ODD))] + text[end:])
        try:
            out = build(
                tmp_path / "data",
                tmp_path / "out",
                source,
                overwrite=True,
                set={"size": "32x32"},
                **options,
            )
        except PrecompError:
            outcomes.add("error")
        else:
            batch = plain_batch(out, list(manifest(out)["splits"])[-1])
            assert all(np.isfinite(value).all() for value in batch.values())
            outcomes.add("built")
    assert outcomes == {"built", "error"}
