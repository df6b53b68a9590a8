# ruff: noqa: F811
import errno
import json
import os
import shutil

import pytest
from click.testing import CliRunner

from precomp.reports import verify as report
from precomp.store.formats import STORES
from precomp_cli.main import commands
from tests.datasets import build, digests
from tests.servers import bucket, offline, serve  # noqa: F401
from tests.store.stock import listed_files

JOB = {"views": 2, "limit": 3, "image": "packed"}


@pytest.fixture(scope="module", params=STORES)
def whole(request, source, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole") / request.param
    return build(source, out, format=request.param, **JOB)


@pytest.fixture
def root(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "shards")


def verify(*arguments):
    return CliRunner().invoke(commands, ["verify", *map(str, arguments)])


def flip(file):
    data = file.read_bytes()
    file.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def harm(root):
    """Damage four files in four ways. Return the start of verify's line for each, in order."""
    paths = listed_files(root)
    flipped, cut, grown, missing = paths[0], paths[3], paths[-2], paths[-1]
    flip(root / flipped)
    os.truncate(root / cut, 7)
    os.truncate(root / grown, 10**7)
    (root / missing).unlink()
    return {
        flipped: "fails its checksum",
        cut: "is truncated: it has 7 of",
        grown: "has more than",
        missing: "is missing",
    }


def assert_named(result, place, faults):
    assert result.exit_code == 1
    for line, (path, fault) in zip(result.stdout.splitlines(), faults.items(), strict=True):
        assert line.startswith(f"{place}/{path} {fault}")


def test_a_whole_dataset_passes_with_progress_on_standard_error(root, monkeypatch):
    monkeypatch.chdir(root.parent)
    for result in (verify(), verify("shards/manifest.json")):
        assert result.exit_code == 0
        assert result.stdout.startswith("shards is intact: the manifest and 3 shards")
        assert result.stderr.startswith("Verifying: ")


def test_all_damaged_files_are_named_and_the_advice_repairs_them(source, whole, root):
    faults = harm(root)
    result = verify(root)
    assert_named(result, root, faults)
    assert f"4 of {len(listed_files(root))} files" in result.stderr
    assert "delete them and run the same build command" in result.stderr
    for path in faults:
        (root / path).unlink(missing_ok=True)
    build(source, root, format=whole.name, **JOB)
    assert verify(root).exit_code == 0
    assert digests(root) == digests(whole)


@pytest.mark.parametrize(("spoil", "message"), [(flip, "is damaged"), (os.remove, "is unfinished")])
def test_without_a_manifest_the_receipts_still_find_damage(root, spoil, message):
    last = listed_files(root)[-1]
    spoil(root / "manifest.json")
    result = verify(root)
    assert_named(result, root, {})
    assert message in result.stderr
    assert "files are intact" in result.stderr
    flip(root / last)
    assert_named(verify(root), root, {last: "fails its checksum"})
    shutil.rmtree(root / ".precomp")
    result = verify(root)
    assert_named(result, root, {})
    assert "manifest.json" in result.stderr


def test_a_receipt_names_nothing_outside_the_dataset_and_may_be_damaged(root):
    (root / "manifest.json").unlink()
    train, val = sorted((root / ".precomp/receipts").iterdir())
    values = json.loads(val.read_bytes())
    values["shards"][0]["files"][1]["path"] = "../other"
    val.write_text(json.dumps(values))
    os.truncate(train, 50)
    result = verify(root)
    assert_named(result, root, {})
    assert "intact" in result.stderr


def test_a_pipe_does_not_hang_it_and_an_unreadable_file_is_not_called_damaged(root, monkeypatch):
    first, *_, last = listed_files(root)
    blocks = report._blocks

    def refusing(path):
        if path == root / last:
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        return blocks(path)

    monkeypatch.setattr(report, "_blocks", refusing)
    assert "permissions" in verify(root).stderr
    (root / first).unlink()
    os.mkfifo(root / first)
    assert_named(verify(root), root, {first: "is not a regular file", last: "cannot be read (Perm"})


def test_over_http_passing_faults_are_not_damage_and_the_login_is_not_shown(root, serve):
    seen = {}

    def once(request):
        if request.path in seen or request.path == "manifest.json":
            return None
        return seen.setdefault(request.path, ("flip", "cut", 503, "reset")[len(seen) % 4])

    server = serve(root, once)
    url = server.url.replace("//", "//me:hunter2@")
    assert verify(url).stdout.startswith(f"{server.url} is intact")
    faults = harm(root)
    result = verify(url)
    assert_named(result, server.url, faults)
    assert "hunter2" not in result.output


def test_a_failing_server_stops_it_and_no_file_is_blamed(root, serve):
    result = verify(serve(root, lambda request: 503 if "view" in request.path else None).url)
    assert_named(result, "", {})
    assert "503" in result.stderr
    assert "delete" not in result.stderr


@pytest.mark.parametrize("whole", ["wds"], indirect=True)
def test_damage_in_a_bucket_is_named(root, bucket):
    assert verify(bucket.upload(root, "whole")).exit_code == 0
    faults = harm(root)
    url = bucket.upload(root)
    assert_named(verify(url), url, faults)
