import ast
import subprocess
import sys

import pytest

from tests.datasets import ROOT

TOP = {"building", "loading", "reports", "demo", "metrics", "inference"}
MIDDLE = {"sources", "targets", "store"}


def imported_after(code):
    report = "import sys; print(*{name.partition('.')[0] for name in sys.modules})"
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\n{report}"], capture_output=True, check=True
    )
    return set(done.stdout.decode().splitlines()[-1].split())


def test_importing_and_asking_for_help_load_neither_torch_nor_numba():
    code = "from precomp_cli.main import commands; commands(['--help'], standalone_mode=False)"
    modules = imported_after(code)
    assert "precomp" in modules
    assert not modules & {"torch", "numba", "cv2"}


def test_a_summary_loads_neither(built):
    arguments = ["inspect", str(built["raw"])]
    code = f"from precomp_cli.main import commands; commands({arguments}, standalone_mode=False)"
    assert not imported_after(code) & {"torch", "numba"}


def test_building_and_numpy_batches_need_no_torch(source, tmp_path):
    modules = imported_after(
        f"import precomp; out = precomp.build('coco', src={str(source)!r}, out={str(tmp_path)!r}, "
        "limit=2, views=1); (batch,) = precomp.Loader(out, tensors='numpy')\n"
        "precomp.normalize(batch['image'])"
    )
    assert "numba" in modules
    assert "torch" not in modules


@pytest.mark.parametrize(
    ("part", "forbidden"),
    [
        ("loading", {"sources", "building", "metrics", "recipes", "reports"}),
        *((part, TOP) for part in sorted(MIDDLE)),
        ("geometry.py", TOP | MIDDLE),
    ],
)
def test_imports_point_one_way(part, forbidden):
    place = ROOT / "precomp" / part
    used = {
        name.split(".")[1]
        for file in ([place] if place.is_file() else place.rglob("*.py"))
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ImportFrom)
        for name in (f"{node.module}.{alias.name}" for alias in node.names)
        if name.startswith("precomp.")
    }
    assert used
    assert not used & forbidden
