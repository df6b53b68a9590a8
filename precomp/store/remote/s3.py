"""This client reads and writes s3:// addresses with botocore."""

import base64
import functools
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedIOBase
from typing import Any

import botocore.session
import fsspec.config
from botocore.config import Config
from botocore.exceptions import ClientError

from precomp.store.remote import client
from precomp.store.remote.client import Address, Body, StatusError, extent

CA_VARIABLE = "AWS_CA_BUNDLE"
_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}
_OPTIONS = {
    "key": "aws_access_key_id",
    "username": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "password": "aws_secret_access_key",
    "token": "aws_session_token",
    "endpoint_url": "endpoint_url",
    "use_ssl": "use_ssl",
}
"""fsspec's configuration has these names for botocore's arguments."""


@dataclass
class _Connection:
    client: Any
    defaults: dict[str, Any]
    """Each request gets those of these arguments that it takes."""
    found_no_keys: bool


def get(address: Address, byte_range: str | None) -> Body:
    ranged = {"Range": byte_range} if byte_range else {}
    response = request("get_object", address.host, Key="/".join(address.parts), **ranged)
    start, total = extent(response.get("ContentRange"), response.get("ContentLength"))
    return Body(start, total, response["Body"].read, response["Body"].close)


def size(address: Address) -> int:
    return int(request("head_object", address.host, Key="/".join(address.parts))["ContentLength"])


def listing(address: Address) -> dict[str, int]:
    prefix = "".join(f"{part}/" for part in address.parts)
    entries = list_objects(functools.partial(request, "list_objects_v2", address.host), prefix)
    return {entry["Key"].removeprefix(prefix): entry["Size"] for entry in entries}


def list_objects(fetch: Callable[..., Any], prefix: str, **options: str) -> Iterator[Any]:
    """Yield the entries of all pages. S3 Express takes only a `prefix` that ends in a slash."""
    while True:
        page = fetch(Prefix=prefix, **options)
        yield from page.get("Contents", ())
        if not page.get("IsTruncated"):
            return
        options["ContinuationToken"] = page["NextContinuationToken"]


def reload_credentials() -> bool:
    """Look for keys again if there were none: a machine's role may fail to answer just once."""
    if unsigned := _connection(client.TIMEOUT).found_no_keys:
        _connect.cache_clear()
    return unsigned


def credentials_advice(address: Address) -> str:
    return (
        "Check the address, and your AWS credentials and what they permit: AWS_PROFILE, "
        "AWS_ACCESS_KEY_ID, ~/.aws or the machine's role. Without s3:ListBucket, S3 also "
        "answers 403 for a missing object."
    )


def request(method: str, bucket: str, **arguments: Any) -> Any:
    """Call one of botocore's methods once. A `Body` is a file, and is sent from its start."""
    # A store may say nothing until it has copied the whole object.
    connection = _connection(client.TIMEOUT * (10 if method == "copy_object" else 1))
    meta = connection.client.meta
    taken = meta.service_model.operation_model(meta.method_to_api_mapping[method]).input_shape
    arguments = {k: v for k, v in connection.defaults.items() if k in taken.members} | arguments
    if "Body" in arguments:
        arguments = _checksum(arguments["Body"], bucket, meta.endpoint_url) | arguments
        arguments["Body"].seek(0)
    try:
        return getattr(connection.client, method)(Bucket=bucket, **arguments)
    except ClientError as error:
        about, code = (
            error.response["ResponseMetadata"],
            error.response.get("Error", {}).get("Code"),
        )
        status = about["HTTPStatusCode"]
        raise StatusError(
            500 if status == 200 else status,  # S3 can report a failure in the body of a 200.
            about["HTTPHeaders"].get("retry-after", ""),
            code if code and code.isalpha() else "",
        ) from None


def _checksum(body: BufferedIOBase, bucket: str, endpoint: str) -> dict[str, str]:
    """Return a checksum that the store takes: GCS refuses AWS's CRCs, and S3 Express has no MD5."""
    if bucket.endswith("--x-s3") or endpoint.endswith((".amazonaws.com", ".amazonaws.com.cn")):
        return {"ChecksumAlgorithm": "CRC32"}
    body.seek(0)
    digest = hashlib.file_digest(body, lambda: hashlib.md5(usedforsecurity=False)).digest()
    return {"ContentMD5": base64.b64encode(digest).decode()}


def _connection(read_timeout: float) -> _Connection:
    """Return this process's connection, or a new one if its settings or keys have changed."""
    state: list[object] = [os.getpid(), repr(fsspec.config.conf)]
    state += [(name, os.environ.get(name)) for name in os.environ if name.startswith("AWS_")]
    for variable, usual in _FILES.items():
        with suppress(OSError):
            state.append(os.stat(os.path.expanduser(os.environ.get(variable, usual))).st_mtime_ns)
    return _connect(read_timeout, *state)


@functools.cache
def _connect(read_timeout: float, *state: object) -> _Connection:
    options = fsspec.config.conf.get("s3", {}) | fsspec.config.conf.get("s3a", {})
    arguments = options.get("client_kwargs", {}) | {
        name: options[option]
        for option, name in _OPTIONS.items()
        if options.get(option) is not None
    }
    config = {
        "connect_timeout": client.TIMEOUT,  # This also limits each write of an upload.
        "read_timeout": read_timeout,
        "retries": {"total_max_attempts": 1},
        "max_pool_connections": 256,
        "request_checksum_calculation": "when_required",
        "response_checksum_validation": "when_required",
    } | options.get("config_kwargs", {})
    session = botocore.session.Session(profile=options.get("profile"))
    anonymous = options.get("anon")
    no_keys = not (anonymous or arguments.get("aws_access_key_id") or session.get_credentials())
    if anonymous or no_keys:  # A public bucket needs no keys, but then requests must be unsigned.
        config["signature_version"] = botocore.UNSIGNED
    payer = {"RequestPayer": "requester"} if options.get("requester_pays") else {}
    return _Connection(
        session.create_client("s3", config=Config(**config), **arguments),
        options.get("s3_additional_kwargs", {}) | payer,
        no_keys,
    )
