import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

import precomp
from precomp.recipes import load_recipe
from precomp.sources import READERS
from precomp_cli.main import commands
from tests.datasets import digests, document, write

TINY = ["--set", "size=64x64", "--set", "eval.size=64x64", "--views", "2", "--workers", "1"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(commands, [str(argument) for argument in arguments])


def test_the_main_job_on_coco(real):
    built = run("build", "coco", "--src", real / "data" / "coco_tiny", "--out", "shards/")
    assert built.exit_code == 0
    assert "sigma 8 px = 1 cell" in built.stdout
    splits = json.loads(run("inspect", "--json").stdout)["splits"]
    assert [(s["samples"], s["views"], s["skipped"]) for s in splits.values()] == [
        (25, 32, {"no labelled person": 25}),
        (50, 1, {}),
    ]
    (batch,) = precomp.Loader("shards/", split="train", batch_size=32)
    assert [batch[key].shape[1:] for key in ("image", "heatmaps", "pafs", "loss_mask")] == [
        (3, 368, 368),
        (19, 46, 46),
        (38, 46, 46),
        (1, 46, 46),
    ]


@pytest.mark.parametrize("out", ["shards", 'it\'s "$(x)" \\ é'])
def test_the_lines_that_a_build_prints_can_be_pasted(source, out):
    result = run("build", "coco", "--src", source, "--out", out, "--limit", "5", *TINY)
    assert result.exit_code == 0
    assert result.stderr.startswith("Planning")
    assert "10 of 10 images" in result.stderr
    assert "images/s" not in result.stdout
    *_, command, _, imports, line = (line.strip() for line in result.stdout.splitlines())
    names = {}
    exec(f"{imports}\n{line}", names)
    assert names["loader"].num_samples == 5
    assert run(*shlex.split(command)[1:]).exit_code == 0
    assert os.path.getsize("preview.png") > 0


def test_a_terminal_gets_a_bar_with_rate_and_time_left(source):
    termios = pytest.importorskip("termios")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [sys.executable, "-m", "precomp_cli", "build", "coco", f"--src={source}", "--out=x"]
    subprocess.run([*command, *TINY], stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    shown = os.read(ours, 65536).decode(errors="replace")
    os.close(ours)
    os.close(theirs)
    assert "75/75 [" in shown
    assert "<00:00" in shown
    assert "images/s" in shown


def test_inspect_gives_the_documented_json(built):
    summary = json.loads(run("inspect", built["packed"], "--json", "--preview", "p.png").stdout)
    assert (summary["format"], summary["recipe"]["name"]) == ("wds", "openpose")
    assert summary["bytes"] == sum(file.stat().st_size for file in built["packed"].glob("[tv]*/*"))
    train = summary["splits"]["train"]
    assert [train[key] for key in ("samples", "views", "shards", "skipped")] == [70, 3, 9, {}]


def test_inspect_looks_in_shards_and_then_here(built, monkeypatch):
    shutil.copytree(built["jpeg"], "shards")
    assert "jpeg pixels" in run("inspect").stdout
    monkeypatch.chdir(built["raw"])
    assert "(B, 3, 64, 80)" in run("inspect").stdout


@pytest.mark.parametrize("image", ["packed", "jpeg"])
def test_bench_puts_the_loader_beside_the_limit(built, image):
    lines = run("bench", built[image], "--threads", "2").stdout.splitlines()
    assert f"train, {image} pixels, batches of 32, 2 threads: 70 samples x 3 views" in lines[0]
    assert not any("resizes" in line for line in lines)
    rows = {line[:20].strip(): line.split() for line in lines if line.endswith("x")}
    assert ("bare JPEG decode" in rows) == (image == "jpeg")
    assert rows["limit"][-1] == "1.00x"
    assert float(rows["loader"][-1][:-1]) > 0


def test_recipes_lists_them_and_prints_one_to_start_from(tmp_path):
    assert re.search(r"openpose +Heatmaps", run("recipes").stdout)
    (tmp_path / "mine.toml").write_text(run("recipes", "openpose").stdout)
    assert load_recipe("mine.toml") == load_recipe("openpose")


@pytest.mark.parametrize("name", commands.commands)
def test_every_commands_help_has_an_example(name):
    assert f"Example:\n    precomp {name}" in run(name, "--help").stdout


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("build coco --out new --src gone", 1, "gone does not exist"),
        ("build coco --out new --src bad.json", 1, "bad.json is not valid JSON"),
        ("build coco --out new --src loop.json", 1, "loop.json"),
        ("build coco --out bad.json --src data", 1, "bad.json is not a folder"),
        ("build coco --out bad.json/below --src data", 1, "Not a directory"),
        ("build coco --out new --src data --images gone", 1, "gone is not a folder"),
        ("build coco --out new --src data --recipe openpos", 2, "Did you mean openpose?"),
        ("build coco --out new --src data --set sigma=2", 2, "Did you mean heatmaps.sigma"),
        ("build coco --out new --src data --views many", 2, "--views"),
        ("build coco --out x --src s3://bucket/data", 2, "local path"),
        ("build cocoo --out new", 2, "Did you mean coco?"),
        ("build coco --out new --src data --recipe cam2bev", 2, "from: cpm-mobile, detect,"),
        ("build coco --out new --src data --labels data", 2, "--labels is for the sources folders"),
        *((f"build {name} --out new --src empty", 1, "empty") for name in READERS),
        *((f"build {name} --out new --src bad.json", 1, "bad.json") for name in READERS),
        ("build coco", 2, "--out"),
        ("recipes nothing", 2, "openpose"),
        ("inspect gone", 1, "is not a folder"),
        ("inspect data", 1, "has no manifest.json"),
        ("inspect unfinished", 1, "unfinished: 4 of 4 tasks"),
        ("bench unfinished", 1, "run the same build command"),
        ("inspect cut --preview p.png", 1, "view00-00000.tar is missing"),
        ("inspect whole --preview bad.json", 2, "bad.png"),
        ("inspect whole --preview bad.json/a.png", 1, "Cannot write"),
        ("bench whole --split test", 2, "no split 'test'"),
        ("bench whole --batch-size 0", 2, "at least 1"),
        ("demo --out data", 1, "holds other files"),
    ],
)
def test_an_error_has_its_status_and_no_traceback_and_loses_nothing(
    built, tmp_path, line, status, message
):
    write(tmp_path / "data" / "a.json", document())
    (tmp_path / "bad.json").write_text("{]")
    os.mkdir("empty")
    os.symlink("loop.json", "loop.json")
    os.symlink(built["raw"], "whole")
    for name, lost in (("unfinished", "manifest.json"), ("cut", "val/view00-00000.tar")):
        shutil.copytree(built["jpeg"], name, copy_function=os.link)
        os.remove(f"{name}/{lost}")
    before = digests(tmp_path)
    result = run(*line.split())
    assert (result.exit_code, type(result.exception)) == (status, SystemExit)
    assert message in result.stderr
    assert "not expected" not in result.stderr
    assert digests(tmp_path) == before


@pytest.mark.parametrize("line", ["--debug inspect gone", "inspect gone --debug"])
def test_debug_lets_the_error_through(line):
    assert isinstance(run(*line.split()).exception, precomp.DataError)


def test_names_cannot_steer_the_terminal(tmp_path):
    values = document(2)
    file = write(tmp_path / "data" / "a.json", values)
    values["images"][1]["file_name"] = "\x1b[2J.png"
    file.write_text(json.dumps(values))
    for result in (run("build", "coco", "--src", file, "--out", "shards", *TINY), run("inspect")):
        assert "\\x1b[2J.png was not found" in result.stdout
