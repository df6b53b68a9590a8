"""Only annotations/ and targets/ know which task a recipe is for."""

import ast

import pytest

from precomp.annotations import KINDS
from precomp.targets.builtin import TABLES
from tests.datasets import ROOT

# Readers are asked for annotation kinds by name, and skeletons/ is the keypoints' own library.
# So is camera/ for cameras, and an integration serves a trainer that has one task.
ALLOWED = {"annotations", "targets", "sources", "skeletons", "camera", "integrations"}
# [person] frames a view, as [view] does, whatever the targets are.
TASK_KEYS = {*TABLES, "annotations"} - {"person"}
VOCABULARY = {"skeleton", "cameras"}
EXCEPTIONS = {
    "precomp/store/consistency.py",  # It checks that a manifest's limbs name its joints.
    "precomp/building/fingerprint.py",  # It digests the skeleton, if there is one.
    *("precomp/fields/boxes.py", "precomp/fields/points.py"),  # They know their usual names.
}


def switches(source):
    """Yield code that reads a target's table, or branches on a vocabulary or a kind's name."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value, key) | ast.Subscript(value, ast.Constant(key)):
                if key in TASK_KEYS and "recipe" in ast.unparse(value)[-9:]:
                    yield ast.unparse(node)
            case ast.If(test) | ast.IfExp(test) | ast.BoolOp(values=[test, *_]):
                if any(getattr(each, "attr", "") in VOCABULARY for each in ast.walk(test)):
                    yield ast.unparse(test)
            case ast.Compare(left, comparators=others):
                if any(getattr(each, "value", None) in [*KINDS] for each in (left, *others)):
                    yield ast.unparse(node)


@pytest.mark.parametrize(
    "code",
    [
        "anchors = self.recipe.yolo.anchors",
        "x = info['recipe']['heatmaps']",
        "noun = 'people' if manifest.skeleton else 'boxes'",
        "if not words.cameras: pass",
        "posed = kind.name == 'keypoints'",
    ],
)
def test_a_switch_on_the_task_is_found(code):
    assert list(switches(code))


def test_no_other_code_switches_on_the_task():
    files = [
        file.relative_to(ROOT) for top in ("precomp", "cli") for file in (ROOT / top).rglob("*.py")
    ]
    assert [
        f"{file}: {code}"
        for file in files
        if file.parts[1] not in ALLOWED and str(file) not in EXCEPTIONS
        for code in switches((ROOT / file).read_bytes())
    ] == []
