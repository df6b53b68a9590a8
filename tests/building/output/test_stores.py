"""These tests upload to stores that are stricter or less reliable than moto."""

import base64
import hashlib
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

from precomp import DataError
from precomp.building.output.bucket import Bucket
from precomp.store.manifest import check_files, read_manifest
from precomp.store.remote import parse_url, retries
from tests.building.tiny import build, contents
from tests.servers import impatient

EXPRESS = "fast--use1-az4--x-s3"
SESSION = """<CreateSessionResult><Credentials><SessionToken>dummy</SessionToken>
<SecretAccessKey>dummy</SecretAccessKey><AccessKeyId>dummy</AccessKeyId>
<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>"""


class Store(BaseHTTPRequestHandler):
    """The bucket `EXPRESS` has the limits of S3 Express, and any other has those of GCS."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *values):
        pass

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def do_GET(self):
        url, objects = urlsplit(self.path), self.server.objects
        bucket, _, key = unquote(url.path)[1:].partition("/")
        if self.command == "PUT" and next(self.server.stalls, False):
            self.close_connection = True
            return self.server.ended.wait()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        crcs = [name for name in self.headers if "checksum" in name.lower()]
        if "Content-MD5" in self.headers if bucket == EXPRESS else crcs:
            return self.answer(400)
        if self.command == "PUT":
            name, digest = "Content-MD5", hashlib.md5(body).digest()
            if bucket == EXPRESS:
                name, digest = "x-amz-checksum-crc32", zlib.crc32(body).to_bytes(4)
            if self.headers[name] != base64.b64encode(digest).decode():
                return self.answer(400)
            objects[key] = body, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
            return self.answer(200)
        if self.command == "DELETE":
            objects.pop(key, None)
            return self.answer(204)
        if key:
            return self.answer(200, objects[key][0]) if key in objects else self.answer(404)
        if url.query == "session":
            return self.answer(200, SESSION.encode())
        query = dict(parse_qsl(url.query))
        prefix = query.get("prefix", "")
        if bucket == EXPRESS and prefix[-1:] not in ("", "/"):
            return self.answer(400)
        rows = "".join(
            f"<Contents><Key>{key}</Key><Size>{len(data)}</Size>"
            f"<LastModified>{written}</LastModified></Contents>"
            for key, (data, written) in list(objects.items())
            if key.startswith(prefix) and not ("delimiter" in query and "/" in key[len(prefix) :])
        )
        return self.answer(200, f"<ListBucketResult>{rows}</ListBucketResult>".encode())

    do_HEAD = do_PUT = do_DELETE = do_GET


@pytest.fixture
def store(offline, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.objects, server.stalls, server.ended = {}, iter(()), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.ended.set()
        server.shutdown()


@pytest.mark.parametrize(("name", "prefix"), [("gcs", "set/"), (EXPRESS, "set/"), (EXPRESS, "")])
def test_gcs_and_s3_express_take_a_build(src, clean, store, name, prefix):
    root = parse_url(build(src, f"s3://{name}/{prefix}"))
    stored = {key: hashlib.sha256(data).hexdigest() for key, (data, _) in store.objects.items()}
    assert stored == {prefix + path: digest for path, digest in contents(clean["wds"]).items()}
    check_files(root, read_manifest(root).splits.values())


@pytest.mark.parametrize("size", [10, 2**24])  # The larger one overfills the sockets' buffers.
def test_a_stalled_upload_is_retried_and_then_fails(store, tmp_path, monkeypatch, size):
    impatient(monkeypatch)
    monkeypatch.setattr(retries, "PAUSES", (0.002,))
    (tmp_path / "shard").write_bytes(data := b"x" * size)
    bucket = Bucket(parse_url("s3://gcs/set"))
    assert bucket.sizes(["shard"]) == {}
    store.stalls = iter([True] * 3)
    with pytest.raises(DataError, match=r"write s3://gcs/set/shard: .* in time, after 2 tries"):
        bucket.publish(tmp_path, ["shard"])
    monkeypatch.setattr(retries, "PAUSES", (0.002,) * 10)
    bucket.publish(tmp_path, ["shard"])
    assert store.objects["set/shard"][0] == data


def test_objects_are_copied_on_the_server(bucket):
    out = Bucket(parse_url(f"{bucket.url}/shards"))
    out.write({"new/é +%.tar": b"new", "old.tar": b"old"})
    out.copy({"old.tar": "new/é +%.tar"})
    assert bucket.objects() == {"new/é +%.tar": b"new", "old.tar": b"new"}
    with pytest.raises(DataError, match="404 NoSuchKey"):
        out.copy({"old.tar": "missing"})
