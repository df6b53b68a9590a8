import json
import shutil

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from PIL import Image

from precomp.store.manifest import read_manifest, write_manifest
from precomp_cli.main import commands
from tests import labelled
from tests.datasets import build, loader
from tests.stored import build_once, instances_dataset


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def inspect(*arguments):
    return CliRunner().invoke(commands, ["inspect", *map(str, arguments)])


def test_the_summary_needs_only_the_manifest(built, tmp_path):
    shutil.copy(built["raw"] / "manifest.json", tmp_path)
    result, info = inspect(), loader(built["raw"]).info
    assert result.exit_code == 0
    assert "WebDataset shards (wds) with raw pixels" in result.stdout
    assert ", ".join(f"{mean:.3f}" for mean in info["statistics"]["pixel_mean"]) in result.stdout
    summary = json.loads(inspect("--json").stdout)
    assert summary["splits"]["train"]["statistics"] == info["statistics"]
    assert result.stderr.splitlines() == [f"Warning: {each}" for each in summary["warnings"]]
    assert "outside their images" in result.stderr


def test_the_shapes_of_mosaics_are_those_of_the_loaders_batches(tmp_path):
    source = instances_dataset(tmp_path / "data")
    out = build_once(source, tmp_path / "out", recipe="instances", set={"size": "32x32"})
    splits = json.loads(inspect(out, "--json").stdout)["splits"]
    for name, split in splits.items():
        assert split["fields"]["boxes"]["shape"] == [
            *next(iter(loader(out, name)))["boxes"].shape[1:]
        ]
    assert "(B, any, 4)" in inspect(out).stdout


def test_zarr_is_named_and_previewed(source):
    result = inspect(build(source, "z", format="zarr", limit=1), "--preview", "p.png")
    assert (result.exit_code, "of zarr shards" in result.stdout) == (0, True)


def test_an_address_costs_one_request_and_its_login_is_not_shown(built, serve, tmp_path):
    server = serve(built["raw"])
    result = inspect(server.url.replace("://", "://me:secret@"))
    assert f'Loader("{server.url}"' in result.stdout
    assert "secret" not in result.output
    assert len(server.requests) == 1


@pytest.mark.parametrize("remote", [False, True])
def test_an_unfinished_build_says_how_far_it_got(built, tmp_path, request, remote):
    root = shutil.copytree(built["jpeg"], tmp_path / "half")
    for name in ("manifest.json", ".precomp/receipts/train-00001.json"):
        (root / name).unlink()
    path = request.getfixturevalue("bucket").upload(root) if remote else root
    result = inspect(path)
    assert result.exit_code == 1
    assert "train  3      2 of 3      66%" in result.stdout
    assert "Run the same `precomp build coco` command again" in result.stdout
    summary = json.loads(inspect(path, "--json").stdout)
    assert (summary["finished"], summary["splits"]["train"]["tasks_done"]) == (False, 2)


def test_a_dataset_without_statistics_is_still_shown(source):
    root = build(source, "old", limit=1, split="train")
    manifest = read_manifest(root)
    split = manifest.splits["train"]
    split = replace(split, shards=tuple(replace(s, statistics=None) for s in split.shards))
    write_manifest(root, replace(manifest, splits={"train": split}))
    result = inspect(root, "--html", "p.html")
    assert (result.exit_code, "Statistics" in result.stdout) == (0, False)
    assert loader(root).info["statistics"] == {}


def test_a_sample_of_any_split_can_be_drawn(built):
    assert inspect(built["raw"], "--split=val", "--sample=4", "--preview=p.png").exit_code == 0
    assert Image.open("p.png").height < 1000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--sample 1", "Add --preview"),
        ("--sample 70 --preview p.png", "samples 0 to 69"),
        ("--sample -1 --html p.html", "no sample -1"),
        ("--split vall --preview p.png", "Did you mean val?"),
        ("--html manifest.json", "Name it manifest.html"),
    ],
)
def test_wrong_usage_writes_nothing(built, tmp_path, line, message):
    result = inspect(built["raw"], *line.split())
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_a_class_name_cannot_steer_the_terminal(tmp_path):
    src = labelled.things(tmp_path / "src", names=("\x1b[2Ja", "\x1b]0;b", "\x1bc", "\x1b[31m猫"))
    labelled.built(src, recipe="yolov2")
    result = CliRunner().invoke(commands, ["inspect", "out"], color=True)
    assert "\x1b" not in result.output
    assert "never appears: \\x1b[31m猫" in result.stderr
