"""An HTTP server that injects faults, and S3, both on loopback.

Import the fixtures that a test file needs, with `offline`, which the others use:
`from tests.servers import bucket, offline, serve  # noqa: F401`.
"""

import functools
import logging
import os
import re
import secrets
import socket
import ssl
import struct
import threading
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from precomp.store.remote import client, retries

# huggingface_hub reads these when it is imported, which can be while tests are collected.
os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "NO_GCE_CHECK": "true"}

FAULTS = (503, "reset", "cut", "stall")


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: dict
    target: str
    sent: int = 0


class Redirect(str):
    """As a fault, this sends the client to another URL."""


class FileServer(ThreadingHTTPServer):
    """Serves `folder` at `url`, and keeps its `requests`.

    `fault(request)` gives None, a status, a `Redirect`, "reset" (before any answer), "cut" or
    "stall" (half way through the body), or "flip" (one wrong byte). `lengths` is True, False or
    "chunked". With `certificate`, the paths of a certificate and its key, it serves HTTPS.
    """

    request_queue_size = 128

    def __init__(self, folder, fault=None, ranges=True, lengths=True, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.fault = Path(folder), fault or (lambda request: None)
        self.ranges, self.lengths = ranges, lengths
        self.url = f"http://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
            self.url = f"https://localhost:{self.server_port}"
        self.requests = []
        self.ended = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""

    def sent(self, ending=""):
        return sum(request.sent for request in self.requests if request.path.endswith(ending))

    def close(self):
        self.ended.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *values):
        pass

    def do_GET(self):
        server = self.server
        path, _, query = self.path.partition("?")
        path = unquote(urlsplit(path).path).lstrip("/")  # A proxy is asked for a whole URL.
        request = Request(self.command, path, query, dict(self.headers), self.path)
        server.requests.append(request)
        fault, file = server.fault(request), server.folder / request.path
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
            return
        if isinstance(fault, Redirect):
            self._begin(302, {"Location": fault, "Content-Length": 0})
            return
        if isinstance(fault, int) or not file.is_file():
            self._begin(fault if isinstance(fault, int) else 404, {"Content-Length": 0})
            return
        data, status, headers = file.read_bytes(), 200, {}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if wanted and server.ranges:
            start, stop = int(wanted[1]), min(int(wanted[2] or len(data)) + 1, len(data))
            status, headers = 206, {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}
            data = data[start:stop]
        length = {"Content-Length": len(data)} if server.lengths else {"Connection": "close"}
        if server.lengths == "chunked":
            length = {"Transfer-Encoding": "chunked"}
            parts = [data[at : at + 50_000] for at in range(0, len(data), 50_000)]
            data = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (*parts, b""))
        self._begin(status, headers | length)
        if self.command == "HEAD":
            return
        if fault == "flip":
            data = data[:-1] + bytes([data[-1] ^ 1])
        if fault in ("cut", "stall"):
            data, self.close_connection = data[: len(data) // 2], True
        request.sent = len(data)
        self.wfile.write(data)
        if fault == "stall":
            server.ended.wait()

    do_HEAD = do_GET

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path_factory):
    """Dummy keys, no proxy, none of this user's settings, a fresh cache, and short pauses.

    It is for every test, since `s3://`, `gs://` or `hf://` would else look for keys and go online.
    """
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(
            ("AWS_", "FSSPEC_", "PRECOMP_HTTP_", "GOOGLE_", "GCE_", "HF_OIDC_")
        ):
            monkeypatch.delenv(name)
    settings = {
        "NO_PROXY": "*",
        "NETRC": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "dummy-key-id",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:0",  # Until a fixture starts a server.
        "GCE_METADATA_HOST": "127.0.0.1:0",
        "XDG_CACHE_HOME": str(tmp_path_factory.getbasetemp() / f"cache-{uuid.uuid4().hex}"),
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    nowhere = "http://127.0.0.1:0"
    clouds = {
        "gs": {"endpoint_url": nowhere, "token": "anon"},
        "hf": {"endpoint": nowhere, "token": False},
    }
    monkeypatch.setattr("fsspec.config.conf", clouds)
    monkeypatch.setattr(retries, "PAUSES", (0.002,) * len(retries.PAUSES))


def impatient(monkeypatch):
    """For stalls."""
    monkeypatch.setattr(client, "TIMEOUT", 0.3)


@pytest.fixture
def serve(offline):
    """`serve(folder, fault=None)` starts a `FileServer`."""
    servers = []

    def start(*arguments, **options):
        servers.append(FileServer(*arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@functools.cache
def _moto():
    """One for each process, with which it ends."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    return f"http://127.0.0.1:{server.get_host_and_port()[1]}"


@functools.cache
def _client():
    import boto3

    return boto3.Session().client("s3", endpoint_url=_moto())


class Bucket:
    """An empty bucket at `url`, reached through boto3 and not through precomp."""

    def __init__(self):
        self.client, self.name = _client(), f"bucket-{secrets.token_hex(4)}"
        self.url = f"s3://{self.name}"
        self.client.create_bucket(Bucket=self.name)

    def upload(self, folder, prefix="shards", **options):
        for file in folder.rglob("*"):
            if file.is_file():
                key = f"{prefix}/{file.relative_to(folder)}"
                self.client.put_object(Bucket=self.name, Key=key, Body=file.read_bytes(), **options)
        return f"{self.url}/{prefix}"

    def objects(self, prefix="shards"):
        """Their bytes, by relative path."""
        pages = self.client.get_paginator("list_objects_v2")
        found = pages.paginate(Bucket=self.name, Prefix=f"{prefix}/").search("Contents[].Key")
        return {key[len(prefix) + 1 :]: self.read(key) for key in found if key}

    def read(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()


@pytest.fixture
def bucket(offline, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", _moto())
    return Bucket()
