import ast

import msgspec
import numpy as np
import pytest

from precomp.fields import KINDS, BoxesField, LabelsField, LabelsFlip, read_field
from precomp_schemas.manifest import Layout
from tests.datasets import ROOT, build, loader

BUILT_IN = {name: kind for name, kind in KINDS.items() if "." not in name}
CLASSES = {kind.__name__ for kind in BUILT_IN.values()} | {"DerivedField"}


def names(node):
    return {getattr(each, "id", None) or getattr(each, "attr", None) for each in ast.walk(node)}


def strings(node):
    return {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}


def switches(code):
    """The lines that test a field's class, or its `kind`."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in (
            "isinstance",
            "issubclass",
        ):
            found = names(node.args[1]) & CLASSES
        elif isinstance(node, ast.MatchClass):
            found = names(node.cls) & CLASSES
        elif isinstance(node, ast.Dict):
            found = any(getattr(key, "id", None) in CLASSES for key in node.keys)
        elif isinstance(node, ast.Compare | ast.Match):
            asked = getattr(node, "subject", node)
            by_class = "type" in names(asked) and names(node) & CLASSES
            by_name = "kind" in names(asked) | strings(asked) and strings(node) & BUILT_IN.keys()
            found = by_class or by_name
        else:
            continue
        if found:
            yield node.lineno


@pytest.mark.parametrize(
    "code",
    [
        "isinstance(field, fields.MapsField | PointsField)",
        "match field:\n case BoxesField(): pass",
        "field.kind == 'boxes'",
        "entry['kind'] in ('grid', 'points')",
        "match entry['kind']:\n case 'pixels': pass",
        "type(field) is GridField",
        "{LabelsField: draw}",
    ],
)
def test_each_way_to_switch_on_a_kind_is_found(code):
    assert list(switches(code))


def test_no_code_outside_the_fields_switches_on_a_kind():
    files = [file for part in ("precomp", "cli") for file in (ROOT / part).rglob("*.py")]
    outside = [file for file in files if file.parent != ROOT / "precomp" / "fields"]
    assert [f"{file}:{line}" for file in outside for line in switches(file.read_bytes())] == []


@pytest.mark.parametrize("path", sorted((ROOT / "tests/store/versions/1").glob("*/manifest.json")))
def test_released_fields_are_written_back_as_they_were(path):
    for split in msgspec.json.decode(path.read_bytes())["splits"].values():
        text = msgspec.json.encode(split["layout"])
        layout = msgspec.json.decode(text, type=Layout, dec_hook=lambda _, entry: read_field(entry))
        assert msgspec.json.encode(layout) == text


class Own:
    def __init__(self, field, render):
        self.field, self.render = field, render


def test_a_dropped_box_can_keep_its_row(source, tmp_path):
    boxes = [[-30, 0, -20, 10, 0], [30, 30, 50, 40, 1]]
    fields = BoxesField("packed", 2, 2, (0, 1)), BoxesField("kept", 2, 2, (0, 1), keep_rows=True)
    targets = [Own(field, lambda scene: boxes) for field in fields]
    (batch,) = loader(build(source, tmp_path, limit=2, targets=targets))
    assert batch["packed"][..., 4].tolist() == [[1, -1]] * 2
    np.testing.assert_array_equal(batch["kept"], batch["packed"][:, ::-1])


def test_an_own_label_map_is_mirrored_with_its_photo_whatever_axis_it_names(source, tmp_path):
    field = LabelsField("bright", 2, LabelsFlip("y", (0,), (0, 1)))
    target = Own(field, lambda scene: scene.pixels[..., 0] > 128)
    (batch,) = loader(build(source, tmp_path, limit=8, image="raw", targets=[target]))
    assert batch["flipped"].any()
    np.testing.assert_array_equal(batch["bright"], batch["image"][:, 0] > 128)
