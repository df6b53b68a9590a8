import ast
import graphlib
import subprocess
import sys
from collections import Counter
from functools import cache

from tests.datasets import ROOT

# Each folder or loose module of precomp imports only those before it.
ORDER = [
    *("text", "errors", "arrays", "draws", "kernels", "geometry", "images", "skeletons"),
    *("camera", "tiles", "fields"),
    *("store", "metrics", "annotations", "targets", "recipes", "summary"),
    *("loading", "evaluation", "inference"),
    *("sources", "building"),
    *("reports", "demo", "integrations", "__init__"),
]
MOST_LOOSE_MODULES = 6
MOST_FILES = 13

PACKAGE = ROOT / "precomp"
FILES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}


def imported_names(node):
    """Yield what `node` imports when it runs, also inside functions."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
        for child in ast.iter_child_nodes(node):
            yield from imported_names(child)


@cache
def import_graph():
    def module(name):
        while name and name not in FILES:
            name = name.rpartition(".")[0]
        return name or "__init__"

    return {
        name: {
            module(used.partition(".")[2])
            for used in imported_names(ast.parse(file.read_bytes()))
            if used.partition(".")[0] == "precomp"
            and used not in ("precomp", "precomp.__version__")
        }
        for name, file in FILES.items()
    }


def test_imports_point_one_way():
    def part(name):
        return name.partition(".")[0]

    assert not {part(name) for name in FILES} - set(ORDER), "give it a place in ORDER"
    assert "store.manifest" in import_graph()["loading.split"]
    assert [
        f"{name} imports {used}"
        for name, uses in import_graph().items()
        for used in uses
        if ORDER.index(part(used)) > ORDER.index(part(name))
    ] == []


def test_loading_imports_neither_sources_nor_building():
    assert ORDER.index("loading") < min(ORDER.index("sources"), ORDER.index("building"))


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter(import_graph()).prepare()


def test_folders_are_small():
    counts = Counter(file.parent for file in FILES.values() if file.stem != "__init__")
    assert counts[PACKAGE] <= MOST_LOOSE_MODULES
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}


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
