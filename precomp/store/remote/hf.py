"""This client reads hf:// addresses. huggingface_hub resolves them, and supplies the token.

The bytes come through the HTTP client. `HfFileSystem.open` would ask the Hub's API about each file,
and that API has a far lower rate limit than downloads have.
"""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import fsspec.config
from huggingface_hub import HfFileSystem, hf_hub_url
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import build_hf_headers

from precomp.errors import UsageError
from precomp.store.remote import http
from precomp.store.remote.client import Address, Body, StatusError

CA_VARIABLE = http.CA_VARIABLE


def get(address: Address, byte_range: str | None) -> Body:
    return http.download(_request(address), byte_range)


def size(address: Address) -> int | None:
    return http.size_by_range(_request(address))


def listing(address: Address) -> dict[str, int]:
    with _hub() as system:
        prefix = system.resolve_path(str(address)).unresolve() + "/"
        found = system.find(str(address), detail=True, refresh=True)
    return {name.removeprefix(prefix): entry["size"] for name, entry in found.items()}


def reload_credentials() -> bool:
    return False  # Each request looks the token up.


def credentials_advice(address: Address) -> str:
    return (
        "Check the repository's name and revision. A private or gated one needs a token that may "
        "read it: set HF_TOKEN, or run `hf auth login`."
    )


def _request(address: Address) -> http.Request:
    with _hub() as system:
        file, endpoint = system.resolve_path(str(address)), system.endpoint
    if bucket := getattr(file, "bucket_id", None):
        url = f"{endpoint}/buckets/{bucket}/resolve/{quote(file.path)}"
    else:
        where = {"repo_type": file.repo_type, "revision": file.revision, "endpoint": endpoint}
        url = hf_hub_url(file.repo_id, file.path_in_repo, **where)
    return http.Request(url, headers=build_hf_headers(token=system.token))


@contextmanager
def _hub() -> Iterator[Any]:
    """Yield this process's file system, and turn its errors into those of a client."""
    try:
        yield _connect(os.getpid(), repr(fsspec.config.conf))
    except HfHubHTTPError as error:
        wait = error.response.headers.get("Retry-After", "")
        raise StatusError(error.response.status_code, wait) from None
    except FileNotFoundError:
        _connect.cache_clear()  # It would remember the refusal after a login.
        # The Hub does not tell a private repository from a missing one.
        raise StatusError(401, reason="no such repository or revision, or no access") from None
    except (ValueError, NotImplementedError):
        raise UsageError(
            "A Hub address is hf://datasets/OWNER/NAME[@REVISION][/FOLDER]. A model's repository "
            "has no `datasets/`."
        ) from None


@functools.cache
def _connect(*state: object) -> Any:
    return HfFileSystem(skip_instance_cache=True)
