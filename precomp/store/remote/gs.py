"""This client reads gs:// addresses. gcsfs supplies the endpoint, credentials and settings.

The bytes come through the HTTP client, since gcsfs's own runs on an event loop, which does not
survive a fork and takes three times the CPU.
"""

import functools
import os
from contextlib import closing
from typing import Any
from urllib.parse import urlencode

import fsspec.config
import msgspec
from gcsfs.core import GCSFileSystem

from precomp.store.remote import http
from precomp.store.remote.client import Address, Body

CA_VARIABLE = http.CA_VARIABLE


def get(address: Address, byte_range: str | None) -> Body:
    return http.download(_request(_file_system().url(str(address))), byte_range)


def size(address: Address) -> int | None:
    return http.size_by_range(_request(_file_system().url(str(address))))


def listing(address: Address) -> dict[str, int]:
    prefix, sizes = "".join(f"{part}/" for part in address.parts), dict[str, int]()
    query = {"prefix": prefix, "fields": "items(name,size),nextPageToken"}
    while True:
        url = f"{_file_system().base}b/{address.host}/o?{urlencode(query)}"
        with closing(http.download(_request(url), None)) as body:
            page = msgspec.json.decode(b"".join(iter(functools.partial(body.read, 2**20), b"")))
        sizes |= {i["name"].removeprefix(prefix): int(i["size"]) for i in page.get("items", ())}
        if "nextPageToken" not in page:
            return sizes
        query["pageToken"] = page["nextPageToken"]


def reload_credentials() -> bool:
    """Look for credentials again if there were none: a machine's may fail to answer just once."""
    if anonymous := _file_system().credentials.credentials is None:
        _connect.cache_clear()
    return anonymous


def credentials_advice(address: Address) -> str:
    return (
        "Check the address, and that your Google credentials permit storage.objects.get: "
        "GOOGLE_APPLICATION_CREDENTIALS, `gcloud auth application-default login`, or the "
        "machine's service account."
    )


def _request(url: str) -> http.Request:
    system, headers = _file_system(), dict[str, str]()
    system.credentials.apply(headers)  # This renews a token that is about to expire.
    if payer := system.requester_pays:
        url += "&" + urlencode({"userProject": payer if isinstance(payer, str) else system.project})
    return http.Request(url, headers=headers)


def _file_system() -> Any:
    return _connect(os.getpid(), repr(fsspec.config.conf), os.environ.get("STORAGE_EMULATOR_HOST"))


@functools.cache
def _connect(*state: object) -> Any:
    return GCSFileSystem(asynchronous=True, skip_instance_cache=True)  # It starts no event loop.
