"""What holds for the text files and folders of every format."""

import json
import os
import subprocess
import sys
import unicodedata

import pytest

from precomp import DataError
from precomp.sources.files.textfile import parse_xml, read_text, read_yaml
from tests.datasets import build, digests, document, manifest, picture, save, write
from tests.sources.formats import test_voc, test_yolo
from tests.sources.forms import FORMS, lay_out

TINY = {"size": "32x32", "eval.size": "32x32"}
LITTER = ".DS_Store", "Thumbs.db", "._a.png", "._a.xml", "._a.txt", "._val.json", "._a.yaml"
NFC, NFD = (unicodedata.normalize(form, "Tür é.v1") for form in ("NFC", "NFD"))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.slow
def test_any_editors_copy_among_any_systems_litter_gives_the_same_shards(tmp_path, form):
    root = tmp_path / "data"
    source, options, file = lay_out(root, form)

    def shards():
        out = build(root, tmp_path / "out", source, set=TINY, overwrite=True, **options)
        bad = [split["skipped"] for split in manifest(out)["splits"].values()]
        return digests(out, "*.tar"), manifest(out)["classes"], bad

    expected, text = shards(), file.read_text()
    for folder in [root, *(path for path in root.rglob("*") if path.is_dir())]:
        for path in [path for path in folder.iterdir() if path.is_file()]:
            for hidden in ("__MACOSX", ".ipynb_checkpoints"):
                (folder / hidden).mkdir(exist_ok=True)
                (folder / hidden / path.name).write_bytes(b"\0\5")
        for name in LITTER:
            (folder / name).write_bytes(b"\0\5")
    for encoding, newline in (
        ("utf-8-sig", "\r\n"),
        ("utf-16-le", "  \r\n\r\n"),
        ("utf-16-be", "\r"),
    ):
        mark = "" if encoding.endswith("sig") else "\ufeff"
        file.write_bytes(f"{mark}\n{text}\n\n".replace("\n", newline).encode(encoding))
        assert shards() == expected


@pytest.mark.parametrize("suffix", [".JPG", ".jpeg"])
@pytest.mark.parametrize("source", ["voc", "yolo", "folders"])
def test_a_label_finds_its_image_in_the_other_normal_form(tmp_path, source, suffix):
    save(tmp_path / "data" / "images" / f"{NFD}{suffix}", picture(0), format="JPEG")
    (tmp_path / "data" / "labels").mkdir()
    if source == "folders":
        save(tmp_path / "data" / "labels" / f"{NFC}.png", picture(0).convert("1"))
    else:
        ending, text = ("xml", test_voc.CLEAN) if source == "voc" else ("txt", test_yolo.ROW)
        (tmp_path / "data" / "labels" / f"{NFC}.{ending}").write_text(text)
    out = build(tmp_path / "data", tmp_path / "out", source, set=TINY, on_error="fail")
    assert manifest(out)["splits"]["train"]["samples"] == 1


@pytest.mark.slow
def test_the_locale_changes_nothing(tmp_path):
    values = document()
    values["images"][0]["file_name"], values["categories"][0]["name"] = f"{NFC}.png", "人"
    file = write(tmp_path / "data" / "a.json", values)
    file.write_bytes(json.dumps(values, ensure_ascii=False).encode())
    command = [sys.executable, "-m", "precomp_cli", "build", "coco", "--src", file, "--views", "1"]
    command += ["--workers", "1", "--out", tmp_path / "plain"]
    subprocess.run(command, env=os.environ | {"LC_ALL": "C"}, check=True, capture_output=True)
    assert digests(tmp_path / "plain") == digests(build(file, tmp_path / "out", set={}))


@pytest.mark.parametrize(
    ("declared", "saved"), [("latin-1", "latin-1"), ("latin-1", "utf-8"), ("utf-8", "utf-16")]
)
def test_xml_is_read_as_it_was_saved(tmp_path, declared, saved):
    file = tmp_path / "a.xml"
    file.write_bytes(f'<?xml version="1.0" encoding="{declared}"?><a>Tür</a>'.encode(saved))
    assert parse_xml(read_text(file), file).text == "Tür"


def test_a_windows_path_that_yaml_cannot_read_gets_the_way_out(tmp_path):
    (tmp_path / "a.yaml").write_text(r'train: "C:\Users\data"')
    with pytest.raises(DataError, match="single quotes"):
        read_yaml(tmp_path / "a.yaml")
