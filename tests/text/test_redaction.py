import pytest
from click.testing import CliRunner

from precomp.text.redaction import redact
from precomp_cli.main import commands


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("(http://ann:hush@127.0.0.1:9/set)", "(http://***@127.0.0.1:9/set)"),
        ("https://hush@host/set", "https://***@host/set"),
        ("https://ann:hu@sh@host/set", "https://***@host/set"),
        ("s3://key:hu/sh+@bucket/set", "s3://***@bucket/set"),
        ("/home/https:/ann:hush@host/a.png", "/home/https:/***@host/a.png"),
        ("/home/ann:hush@127.0.0.1:9/set is", "/home/***@127.0.0.1:9/set is"),
        ("'ann:hush@localhost:8000'", "'***@localhost:8000'"),
        ("ann:hush@data.example/set", "***@data.example/set"),
        ("'https://host/a.png?sig=hush&b=1'.", "'https://host/a.png?***'."),
        ("https:/host/my photo.png?hush was lost", "https:/host/my photo.png?*** was lost"),
        ("/home/data.example/set?sig=hush: no", "/home/data.example/set?***: no"),
        ("gs://a/b?x=hush or gs://c:hush@d/e?y=hush", "gs://a/b?*** or gs://***@d/e?***"),
    ],
)
def test_logins_and_queries_are_hidden(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "https://host:8000/pkg@1.0/set",
        "s3://bucket/icon@2x.png",
        "shots/12:30@2x.png",
        "images/a.jpg?w=100 was not found",
        "s3://bucket/a has no manifest. Did you mean s3://bucket/a/shards?",
        "mAP@0.5:0.95",
    ],
)
def test_other_text_is_unchanged(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "line",
    [
        "{}",
        "verify out {}",
        "inspect --jsno={}",
        "bench --batch-size {}",
        "recipes {}",
        "build coco --src {} --out out",
        "build coco --src . --out out --images {}",
        "build coco --src . --out out --set {}",
    ],
)
@pytest.mark.parametrize(
    "address", ["http://ann:hush@127.0.0.1:0/set?sig=hush", "ann:hush@127.0.0.1:0/set?sig=hush"]
)
def test_a_mistyped_command_shows_no_secret(line, address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(commands, line.format(address).split())
    assert "Error" in result.output
    assert "hush" not in result.output
