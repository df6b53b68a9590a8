"""Every command, option, recipe key, import path, name and message in the manual exists."""

import ast
import functools
import inspect
import json
import pkgutil
import re
import shlex

import pytest

import precomp
from precomp_cli.main import commands
from tests.datasets import ROOT
from tests.test_imports import FILES, ORDER

PAGES = sorted(
    str(page.relative_to(ROOT))
    for pattern in ("*.md", "docs/**/*.md", "examples/*.md")
    for page in ROOT.glob(pattern)
)
SCRIPTS = ("examples", "benchmarks", "experiments")
SCHEMA = json.loads((ROOT / "schemas/precomp_schemas/recipe.schema.json").read_bytes())["$defs"]
OTHER_PROGRAMS = re.compile(
    r"\b(?:torchrun|sbatch|SBATCH|srun|ray start|pip|pytest|hf upload|ipm\.py|main\.py)\b.*"
)
API_PAGES = (
    "api",
    "architecture",
    "building",
    "inspecting",
    "loading",
    "own-targets",
    "predicting",
)
"""On these, a bare name is precomp's. Other pages also name users' files and other libraries."""


def code_of(page):
    """Return the lines of a page's code blocks, and its inline code."""
    parts = (ROOT / page).read_text(encoding="utf-8").replace("\\\n", "").split("```")
    lines = [line for block in parts[1::2] for line in block.splitlines()[1:]]
    return lines, re.findall(r"`([^`]+)`", "\n".join(parts[::2]).replace("\\|", "|"))


@functools.cache
def source(*folders):
    files = (file for folder in folders for file in (ROOT / folder).rglob("*.py"))
    return tuple(file.read_text(encoding="utf-8") for file in files)


def is_recipe_table(name):
    return "$ref" in json.dumps(SCHEMA["Recipe"]["properties"].get(name))


def is_recipe_key(key):
    table, *rest = key.split(".")
    if (entry := SCHEMA["Recipe"]["properties"].get(table)) is None or not rest:
        return entry is not None
    sections = re.findall(r"#/\$defs/(\w+)", json.dumps(entry))
    return any(rest[0] in SCHEMA[section]["properties"] for section in sections)


def resolve(path):
    try:
        return pkgutil.resolve_name(path)
    except (AttributeError, ImportError, ValueError):
        return None


def wrong_options(lines, spans):
    for line in lines:
        if words := shlex.split(line, comments=True) if line.startswith("precomp ") else None:
            arguments = words[2 : words.index(">") if ">" in words else None]
            commands.commands[words[1]].make_context(words[1], arguments)
    known = {"--help", *re.findall(r'"(--[\w-]+)"', "".join(source("cli", *SCRIPTS)))}
    text = OTHER_PROGRAMS.sub("", "\n".join(lines + spans))
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text)) - known


def wrong_recipe_keys(lines, spans):
    keys = re.findall(r"--set '?([a-z_.]+)=", "\n".join(lines + spans))
    for span in spans:
        found = re.fullmatch(r"((\w+)\.[a-z_.]+)(?: ?=.*)?", span)
        if found and is_recipe_table(found[2]) and not resolve(f"precomp.targets.{found[1]}"):
            keys.append(found[1])
    files = (".npy", ".json", ".txt", ".csv", ".yaml", ".py", ".png")
    return {key for key in keys if not is_recipe_key(key) and not key.endswith(files)}


def wrong_import_paths(lines, spans):
    text = "\n".join(lines + spans)
    paths = re.findall(r"(?<![\w./-])precomp(?:\.\w+)+", text)
    for module, names in re.findall(r"from (precomp[\w.]*) import ([\w, ]+)", text):
        paths += [f"{module}.{name.split()[0]}" for name in names.split(",")]
    return {path for path in paths if not (is_integration(path) or resolve(path) is not None)}


def is_integration(path):
    """Look in the source, since importing these needs other projects' trainers."""
    found = re.fullmatch(r"precomp\.integrations\.(\w+)(?:\.(\w+))?", path)
    if not (found and (file := ROOT / f"precomp/integrations/{found[1]}.py").exists()):
        return False
    exported = re.search(r"__all__ = \[(.*?)\]", file.read_text(encoding="utf-8"), re.DOTALL)
    return not found[2] or bool(exported and f'"{found[2]}"' in exported[1])


def wrong_members_and_arguments(lines, spans):
    public = {name: getattr(precomp, name) for name in precomp.__all__}
    wrong = set()
    for span in spans:
        if (found := re.match(r"(\w+)\.(\w+)", span)) and found[1].title() in public:
            owner = public[found[1].title()]
            assigned = re.search(rf"self\.{found[2]}\b", inspect.getsource(owner))
            if not (hasattr(owner, found[2]) or assigned):
                wrong.add(found[0])
        if call := re.match(r"(?:precomp\.)?([\w.]+)\((.*)\)", span):
            function = public.get(call[1]) or resolve(f"precomp.targets.{call[1]}")
            if callable(function):
                given = set(re.findall(r"(\w+)=", call[2]))
                wrong |= given - set(inspect.signature(function).parameters)
    return wrong


@functools.cache
def words_of_the_source():
    text = "".join(source("precomp", "cli", "schemas", *SCRIPTS))
    return {*re.findall(r"\w+", text), *FILES}


def wrong_names(lines, spans):
    names = {found[1] for span in spans if (found := re.match(r"([A-Za-z]\w+)(?:$|[=(])", span))}
    return names - words_of_the_source() - {"grid_scores", "koshka"}  # Made at run time.


CHECKS = (wrong_options, wrong_recipe_keys, wrong_import_paths, wrong_members_and_arguments)


@pytest.mark.parametrize("page", PAGES)
def test_what_a_page_names_exists(page):
    lines, spans = code_of(page)
    checks = (*CHECKS, wrong_names) if (ROOT / page).stem in API_PAGES else CHECKS
    assert [name for check in checks for name in check(lines, spans)] == []


@pytest.mark.parametrize(
    ("check", "span", "wrong"),
    [
        (wrong_options, "--view 4", "--view"),
        (wrong_recipe_keys, "--set heatmaps.width=3", "heatmaps.width"),
        (wrong_recipe_keys, "eval.sigma", "eval.sigma"),
        (
            wrong_import_paths,
            "from precomp.targets import Scene, Scenery",
            "precomp.targets.Scenery",
        ),
        (wrong_members_and_arguments, "loader.gpu", "loader.gpu"),
        (wrong_members_and_arguments, "Evaluator(loader, sigma=0.1)", "sigma"),
        (wrong_names, "objects_in_no_shard", "objects_in_no_shard"),
    ],
)
def test_each_check_finds_a_wrong_name(check, span, wrong):
    assert check([], [span]) == {wrong}


def test_the_messages_that_troubleshooting_quotes_exist():
    nodes = (node for text in source("precomp") for node in ast.walk(ast.parse(text)))
    messages = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    rows = (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8").splitlines()
    symptoms = " ".join(row.split("|")[1] for row in rows if row.startswith("|"))
    quotes = re.findall(r'"(.*?)(?: \d.*?)?"', symptoms)  # Numbers are filled in at run time.
    assert quotes
    assert [quote for quote in quotes if quote not in messages] == []


def test_the_architecture_page_lists_every_folder_in_the_order_of_imports():
    section = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("## Imports")[1]
    cells = re.findall(r"(?m)^\| (`.*?) \|", section)
    parts = [name for name in ORDER if name in FILES and name != "__init__"]
    assert re.findall(r"`(\w+)`", "".join(cells)) == parts
