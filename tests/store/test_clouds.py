"""gs:// and hf:// are read from mock servers on loopback, through the real gcsfs and Hub client."""

import itertools
import json
import multiprocessing
import re
import socket
import sys
from urllib.parse import parse_qs

import fsspec.config
import numpy as np
import pytest

from precomp import DataError, UsageError
from precomp.reports.verify import verify
from precomp.store.manifest import find_dataset
from tests.datasets import build, loader
from tests.servers import Redirect

TOKEN = "Bearer hush"
FOLDER = "my sets/é"


@pytest.fixture(autouse=True)
def loopback_only(offline, monkeypatch, tmp_path):
    """Hide this user's logins before the libraries are imported, and refuse every other host."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_TOKEN", "hush")
    look_up, others = socket.getaddrinfo, []

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            others.append(host)
            raise socket.gaierror
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not others


@pytest.fixture(scope="module")
def local(source, tmp_path_factory):
    return build(source, tmp_path_factory.mktemp("clouds") / FOLDER, limit=5, views=1)


class Cloud:
    """Serves `local` at `url` to those who have the token. `faults` strike the next downloads."""

    def __init__(self, local, serve, scratch):
        self.root, self.scratch, self.names = local.parents[1], scratch, itertools.count()
        self.faults, self.server = [], serve(self.root, self.route)
        files = (file for file in local.rglob("*") if file.is_file())
        self.sizes = {str(file.relative_to(self.root)): file.stat().st_size for file in files}

    def answer(self, request, value):
        request.path = str(self.scratch / f"{next(self.names)}.json")
        (self.scratch / request.path).write_text(json.dumps(value))

    def fault(self):
        return self.faults.pop(0) if self.faults else None


class Storage(Cloud):
    url = f"gs://bucket/{FOLDER}"

    def __init__(self, *arguments):
        from google.oauth2.credentials import Credentials

        super().__init__(*arguments)
        fsspec.config.conf["gs"] = {"endpoint_url": self.server.url, "token": Credentials("hush")}

    def log_out(self):
        fsspec.config.conf["gs"]["token"] = "anon"

    def route(self, request):
        query = {name: value for name, (value,) in parse_qs(request.query).items()}
        if request.headers.get("Authorization") != TOKEN:
            return 401
        if request.path == "storage/v1/b/bucket/o":
            names = [name for name in self.sizes if name.startswith(query["prefix"])]
            first = int(query.get("pageToken", 0))
            page = {"items": [{"name": n, "size": str(self.sizes[n])} for n in names[first:][:3]]}
            more = {"nextPageToken": str(first + 3)} if names[first + 3 :] else {}
            return self.answer(request, page | more)
        # An object's name is one part of the path, so its slashes are escaped.
        if not re.match(r"/download/storage/v1/b/bucket/o/[^/]+\?alt=media", request.target):
            return 400
        request.path = request.path.partition("/o/")[2]
        return self.fault()


class Hub(Cloud):
    url = f"hf://datasets/ann/coco@v1/{FOLDER}"

    def __init__(self, local, serve, scratch):
        super().__init__(local, serve, scratch)
        self.cdn = serve(self.root, lambda request: self.fault())
        fsspec.config.conf["hf"] = {"endpoint": self.server.url}

    def log_out(self):
        fsspec.config.conf["hf"]["token"] = False

    def route(self, request):
        if {k.lower(): v for k, v in request.headers.items()}.get("authorization") != TOKEN:
            return 401
        if request.path == "api/datasets/ann/coco/revision/v1":
            return self.answer(request, {"id": "ann/coco"})
        if folder := request.path.partition("api/datasets/ann/coco/tree/v1/")[2]:
            files = ((n, size) for n, size in self.sizes.items() if n.startswith(f"{folder}/"))
            entries = [{"type": "file", "path": n, "size": size, "oid": "0"} for n, size in files]
            return self.answer(request, entries)
        if file := request.target.partition("/datasets/ann/coco/resolve/v1/")[2]:
            return Redirect(f"{self.cdn.url}/{file}")
        return 401


@pytest.fixture(params=[Storage, Hub])
def cloud(request, local, serve, tmp_path):
    return request.param(local, serve, tmp_path)


def test_batches_equal_the_local_ones_through_faults(cloud, local):
    cloud.faults += [503, "cut", "reset"]
    remote = loader(cloud.url, "val", 2)
    assert remote.source(3) == loader(local, "val").source(3)
    np.testing.assert_equal(list(remote), list(loader(local, "val", 2)))
    assert verify(find_dataset(cloud.url), pytest.fail).startswith(f"{cloud.url} is intact")


def test_objects_are_listed_measured_and_read_in_ranges(cloud, local):
    root = find_dataset(cloud.url)
    assert root.listing() == {n.removeprefix(f"{FOLDER}/"): s for n, s in cloud.sizes.items()}
    data = (local / "manifest.json").read_bytes()
    assert (root / "manifest.json").size() == len(data)
    assert b"".join((root / "manifest.json").chunks(5, 50)) == data[5:50]
    assert not (root / "absent").exists()


def test_a_refusal_says_how_to_log_in(cloud):
    cloud.log_out()
    with pytest.raises(DataError, match=r"manifest.json: 401.*(HF_TOKEN|GOOGLE_APPLICATION)"):
        loader(cloud.url)


@pytest.mark.filterwarnings("ignore:This process")
def test_a_forked_process_reads_too(cloud):
    file = find_dataset(cloud.url) / "manifest.json"
    data = file.read_bytes()
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(file.read_bytes() != data), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_the_hub_gets_the_token_and_few_api_calls_and_its_cdn_no_token(local, serve, tmp_path):
    hub = Hub(local, serve, tmp_path)
    with loader(hub.url, "val") as batches:
        list(batches)
    assert sum(request.target.startswith("/api/") for request in hub.server.requests) <= 2
    assert hub.cdn.requests
    assert not any("hush" in str(request.headers) for request in hub.cdn.requests)


def test_a_bucket_that_the_requester_pays_for_is_told_the_project(local, serve, tmp_path):
    storage = Storage(local, serve, tmp_path)
    fsspec.config.conf["gs"]["requester_pays"] = "my-project"
    loader(storage.url)
    assert "userProject=my-project" in storage.server.requests[-1].query


@pytest.mark.parametrize("url", ["gs://ann:hush@bucket/x", "hf://datasets/a/b?hush", "hf://coco"])
def test_a_malformed_address_is_explained_and_not_quoted(url):
    with pytest.raises(UsageError, match="address is") as caught:
        loader(url)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(("scheme", "package"), [("gs", "gcsfs"), ("hf", "huggingface_hub")])
def test_a_missing_package_is_named(monkeypatch, scheme, package):
    for name in [
        n for n in sys.modules if n.startswith((package, f"precomp.store.remote.{scheme}"))
    ]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(UsageError, match=f"pip install {package}"):
        loader(f"{scheme}://datasets/a/b")


@pytest.mark.parametrize("url", ["gs://bucket/x", "hf://datasets/a/b"])
def test_a_build_does_not_write_there(source, url):
    with pytest.raises(UsageError, match="a folder or an s3://"):
        build(source, url)
