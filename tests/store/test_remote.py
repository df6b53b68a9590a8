import base64
import itertools
import multiprocessing
import os
import pickle
import shutil
import sys
import threading
import traceback
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import pytest

from precomp import DataError, UsageError
from precomp.store.manifest import check_files, find_dataset, read_manifest
from precomp.store.remote import cancelled_by, retries
from tests.servers import FAULTS, impatient

DATA = np.random.default_rng(0).bytes(300_000)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "é 1%.bin").write_bytes(DATA)
    return tmp_path


@pytest.fixture(params=["http", "s3"])
def reach(request, serve, folder, monkeypatch):
    """The object and its server. To S3's client, a GET from a file server is a GetObject."""

    def start(faults=(), **options):
        faults = iter(faults)
        server = serve(folder, lambda request: next(faults, None), **options)
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        url = "s3://data" if request.param == "s3" else f"{server.url}/data"
        return find_dataset(url) / "é 1%.bin", server

    return start


def whole_story(error):
    assert error.__cause__ is None
    assert error.__context__ is None
    return "".join(traceback.format_exception(error))


def test_a_read_goes_on_where_each_fault_stopped_it(reach, monkeypatch):
    impatient(monkeypatch)
    remote, server = reach([*FAULTS, 500, 429, "cut"])
    assert remote.read_bytes() == DATA
    assert len(server.requests) >= 8
    assert "Range" in server.requests[-1].headers


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("lengths", [True, False, "chunked"])
def test_ranges_and_cuts_on_plain_servers(serve, folder, ranges, lengths):
    faults = itertools.cycle(["cut", None])
    server = serve(folder, lambda request: next(faults), ranges=ranges, lengths=lengths)
    remote = find_dataset(server.url) / "data/é 1%.bin"
    assert b"".join(remote.chunks(expect=len(DATA))) == DATA
    for start, stop in [(0, 1), (7, 200_001), (299_999, 300_000), (5, 5)]:
        assert b"".join(remote.chunks(start, stop)) == DATA[start:stop]


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_lasting_failure_ends_at_once_and_names_the_object(reach, status):
    remote, server = reach(itertools.repeat(status))
    with pytest.raises(DataError, match=f"{remote}: {status} ") as caught:
        remote.read_bytes()
    assert len(server.requests) == 1
    assert "dummy" not in whole_story(caught.value)
    assert pickle.loads(pickle.dumps(caught.value)).status == status


def test_a_passing_failure_that_stays_ends_after_the_last_pause(serve, folder, caplog):
    server = serve(folder, lambda request: 503)
    with pytest.raises(DataError, match="503 Service Unavailable, after 11 tries"):
        read_manifest(find_dataset(server.url))
    assert len(server.requests) == 11
    assert caplog.text.count("Trying again") == 1


def test_a_server_that_never_answered_is_given_up_sooner(serve, folder, monkeypatch):
    monkeypatch.setattr(retries, "answered", set())
    server = serve(folder, lambda request: "reset")
    with pytest.raises(DataError, match=r"the connection failed .* after 4 tries"):
        read_manifest(find_dataset(server.url))


@pytest.mark.parametrize("fault", [403, 404, 503, "reset", "cut"])
def test_credentials_reach_the_server_and_no_message(serve, built, fault, caplog):
    server = serve(built["raw"], lambda request: fault, ranges=False)
    login, query = "ann:hush%2F@1", "sig=hush%2B%3D~&a=b"
    root = find_dataset(f"{server.url.replace('//', f'//{login}@')}/manifest.json?{query}")
    with pytest.raises(DataError, match=f"{server.url}/manifest.json") as caught:
        read_manifest(root)
    assert "hush" not in f"{whole_story(caught.value)} {root} {root!r} {caplog.text}"
    request = server.requests[0]
    assert request.query == query
    assert base64.b64decode(request.headers["Authorization"].split()[1]) == b"ann:hush/@1"


def test_a_login_comes_from_netrc(serve, built, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ann password hush")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server = serve(built["raw"])
    read_manifest(find_dataset(server.url))
    assert base64.b64decode(server.requests[0].headers["Authorization"].split()[1]) == b"ann:hush"


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hush@bucket/x",
        "s3://key:hush/hush@bucket/x",
        "s3://bucket/x?sig=hush",
        "s3://",
        "https://ann:hush/hush@127.0.0.1/x",
        "https://ann:hush@[/x",
        "https://",
        "ftp://ann:hush@127.0.0.1/x",
    ],
)
def test_a_malformed_address_is_refused_and_not_quoted(url):
    with pytest.raises(UsageError) as caught:
        find_dataset(url)
    assert "hush" not in whole_story(caught.value)


def test_an_address_survives_being_made_a_path():
    assert str(find_dataset(Path("s3://bucket/a/manifest.json"))) == "s3://bucket/a"


def test_a_missing_library_is_named_with_its_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "precomp.store.remote.s3", raising=False)
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    with pytest.raises(UsageError, match="pip install botocore"):
        find_dataset("s3://bucket/x")


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_a_manifest_and_its_files_are_checked_where_they_are(
    serve, bucket, built, tmp_path, scheme
):
    copy = shutil.copytree(built["jpeg"], tmp_path / "shards")
    numbers = itertools.count()

    def root():
        return find_dataset(
            bucket.upload(copy, f"{next(numbers)}") if scheme == "s3" else serve(copy).url
        )

    whole = root()
    manifest = read_manifest(whole)
    assert manifest == read_manifest(copy)
    check_files(whole, manifest.splits.values())
    path = manifest.splits["val"].shards[0].files[0].path
    (copy / path).write_bytes(b"cut")
    with pytest.raises(DataError, match=f"{path} has 3 bytes"):
        check_files(root(), manifest.splits.values())
    (copy / path).unlink()
    (copy / "manifest.json").unlink()
    broken = root()
    with pytest.raises(DataError, match=f"{path}: 404"):
        check_files(broken, manifest.splits.values())
    with pytest.raises(DataError, match="is unfinished"):
        read_manifest(broken)
    with pytest.raises(DataError, match=r"other/manifest\.json: 404"):
        read_manifest(broken / "other")


def test_a_size_is_found_where_head_is_refused(serve, folder):
    server = serve(folder, lambda request: 405 if request.method == "HEAD" else None)
    assert (find_dataset(server.url) / "data/é 1%.bin").size() == len(DATA)
    assert server.requests[-1].headers["Range"] == "bytes=0-0"


def test_a_public_bucket_needs_no_credentials(bucket, folder, monkeypatch):
    public = bucket.upload(folder / "data", "public", ACL="public-read")
    private = bucket.upload(folder / "data", "private")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert (find_dataset(public) / "é 1%.bin").read_bytes() == DATA
    with pytest.raises(DataError, match=r"403 .* AWS credentials"):
        (find_dataset(private) / "é 1%.bin").read_bytes()


def test_renewed_keys_are_taken_up(serve, folder, monkeypatch):
    server, file = serve(folder), folder / "credentials"
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    for time, key in enumerate(["old-key", "new-key"]):
        file.write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key=dummy")
        os.utime(file, (time, time))
        assert (find_dataset("s3://data") / "é 1%.bin").size() == len(DATA)
        assert key in server.requests[-1].headers["Authorization"]


def test_s3_settings_come_from_fsspecs_configuration(serve, folder, monkeypatch):
    server = serve(folder)
    options = {"key": "own-key", "secret": "dummy", "requester_pays": True}
    options |= {"client_kwargs": {"endpoint_url": server.url}, "s3_additional_kwargs": {"ACL": "x"}}
    monkeypatch.setattr("fsspec.config.conf", {"s3": options})
    assert (find_dataset("s3://data") / "é 1%.bin").read_bytes() == DATA
    assert "own-key" in server.requests[0].headers["Authorization"]
    assert server.requests[0].headers["x-amz-request-payer"] == "requester"


def test_a_request_that_gets_no_answer_can_be_cancelled(reach):
    remote, server = reach()
    cancel = threading.Event()
    server.fault = lambda request: cancel.set() or server.ended.wait()
    with cancelled_by(cancel), pytest.raises(CancelledError):
        remote.size()
    assert len(server.requests) == 1


def test_requests_share_a_connection(reach):
    remote, server = reach()
    accept, clients = server.get_request, []
    server.get_request = lambda: clients.append(accept()) or clients[-1]
    assert remote.size() == len(DATA)
    assert not (remote.parent / "missing").exists()
    assert b"".join(remote.chunks(5, 9)) == DATA[5:9]
    assert remote.read_bytes() == DATA
    assert len(clients) == 1


def test_parent_and_child_both_read_after_a_fork(reach):
    remote, _ = reach()
    assert remote.read_bytes() == DATA
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(remote.read_bytes() != DATA), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert remote.read_bytes() == DATA


def test_credentials_that_were_not_found_at_first_are_sought_again(serve, folder, monkeypatch):
    from botocore.session import Session

    server = serve(folder, lambda request: None if "Authorization" in request.headers else 403)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    find, failures = Session.get_credentials, [None]

    def flaky(session):
        return failures.pop() if failures else find(session)

    monkeypatch.setattr(Session, "get_credentials", flaky)
    assert (find_dataset("s3://data") / "é 1%.bin").size() == len(DATA)
    assert ["Authorization" in request.headers for request in server.requests] == [False, True]
