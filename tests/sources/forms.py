"""A small dataset for each kind of text file that is read."""

import json

from benchmarks.scenes import write_scenes
from tests.datasets import boxes_dataset, document, folders_dataset, picture, save, write
from tests.sources.formats import test_aic, test_mpii, test_voc, test_yolo

_DARKNET = "obj.data", "obj.names", "test.txt"
_TABLES = {
    "csv": "id,name,r,g,b\n0,a,0,0,0\n1,b,9,9,0\n2,c,0,9,9",
    "json": json.dumps([{"id": n, "name": c, "color": [n, 9 * n, 0]} for n, c in enumerate("abc")]),
    "text": "0 a 0 0 0\n1 b 9 9 0\n2 c 0 9 9",
    "names": "sky\nwet road\ncar",
    "labelmap": "a:0,0,0::\nb:9,9,0::\nc:0,9,9::",
}
_RECIPE = """size = "32x32"
stride = 8  # pixels to a cell of the grid
[classes]
keep = ["cup", "hand"]
merge = { hand = ["left hand", "right hand"] }
[yolo]
anchors = "auto"
"""
FORMS = [
    *("keypoints", "boxes", "polygons", "aic", "hrnet", "pose", "voc", "list", "yaml", "rows"),
    *("config", "palette", "recipe", *_DARKNET, *_TABLES),
]


def lay_out(root, form):
    """The source's name, its options, and its file of this form."""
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
    if form == "keypoints":
        return "coco", {}, write(root / "val.json", document(2))
    if form in ("voc", "list"):
        year = test_voc.kit(root, lists=[("val", "a" if form == "voc" else "a b")])
        return (
            "voc",
            {},
            year / ("Annotations/a.xml" if form == "voc" else "ImageSets/Main/val.txt"),
        )
    if form in _DARKNET:
        test_yolo.make(root.parent, test_yolo.LAYOUTS["Darknet"], dry_run=True)
        return "yolo", {}, root / form
    if form in ("yaml", "rows"):
        test_yolo.make(root.parent, test_yolo.usual(), dry_run=True)
        return "yolo", {}, root / ("data.yaml" if form == "yaml" else "labels/val/a.txt")
    if form in _TABLES:
        folders_dataset(root, counts=[("val", 1)])
        (root / "table").write_text(_TABLES[form])
        return "folders", {"classes": root / "table"}, root / "table"
    if form == "recipe":
        boxes_dataset(root, [("train", 2)])
        (root / "mine.toml").write_text(_RECIPE)
        return "coco", {"recipe": root / "mine.toml"}, root / "mine.toml"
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
    (root / "val.json").write_text(json.dumps([entries[form]], indent=1))
    return "aic" if form == "aic" else "mpii", {}, root / "val.json"
