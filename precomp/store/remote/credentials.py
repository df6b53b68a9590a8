"""This module finds the credentials of an HTTP request. Each belongs to one host."""

import base64
import functools
import logging
import netrc
import os
from contextlib import suppress
from typing import Annotated, NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

import fsspec.config
import msgspec

from precomp.errors import UsageError

VARIABLE = "PRECOMP_HTTP_HEADERS"
_PORTS = {"http": 80, "https": 443}
_Name = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]+\Z")]
_Value = Annotated[str, msgspec.Meta(pattern=r"\A[ -~]*\Z")]


class Origin(NamedTuple):
    """An origin is the part of a URL that says which server gets the request."""

    scheme: str
    host: str
    port: int


def origin_of(url: str) -> Origin:
    """Return the origin of an HTTP or HTTPS URL, and raise `ValueError` for any other text."""
    parts = urlsplit(url)
    if parts.scheme not in _PORTS or not parts.hostname or parts.port == 0:
        raise ValueError
    return Origin(parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme])


def headers_for(origin: Origin, first: Origin, login: str) -> dict[str, str]:
    """Return the credentials for `origin`, where a request to `first` with `login` has led."""
    upgraded = (first, origin) == (("http", first.host, 80), ("https", first.host, 443))
    own = origin == first or upgraded
    headers = {}
    if (own or origin.scheme == "https") and (stored := netrc_login(origin.host)):
        headers["Authorization"] = stored
    headers |= _configured(os.environ.get(VARIABLE, "").strip()).get(origin, {})
    if own and login:
        headers["Authorization"] = url_login(login)
    return headers


def url_login(login: str) -> str:
    """Return the header's value for a URL's `user:password`."""
    return _basic(unquote_to_bytes(login if ":" in login else f"{login}:"))


def netrc_login(host: str) -> str | None:
    """Return the header's value for a host in ~/.netrc. Its `default` entry names no host."""
    with suppress(OSError, ValueError, netrc.NetrcParseError):
        path = os.path.expanduser(os.environ.get("NETRC") or "~/.netrc")
        if entry := netrc.netrc(path).hosts.get(host):
            return _basic(f"{entry[0] or entry[1]}:{entry[2]}".encode())
    return None


def example(server: str) -> str:
    return f"""{VARIABLE}='{{"{server}": {{"Authorization": "Bearer TOKEN"}}}}'"""


def _basic(login: bytes) -> str:
    return f"Basic {base64.b64encode(login).decode()}"


@functools.cache
def _configured(text: str) -> dict[Origin, dict[str, str]]:
    if not text:
        if fsspec.config.conf.keys() & _PORTS.keys():
            logging.getLogger("precomp").warning(
                "fsspec's settings for HTTP are not used, since their headers would go to every "
                "host. To give one server a token, set %s. '{}' there silences this warning.",
                example("https://HOST"),
            )
        return {}
    with suppress(ValueError, msgspec.DecodeError):  # The error might quote a token.
        servers = msgspec.json.decode(text, type=dict[str, dict[_Name, _Value]])
        if not any(urlsplit(server).path.strip("/") for server in servers):
            return {
                origin_of(server): {name.title(): value for name, value in headers.items()}
                for server, headers in servers.items()
            }
    raise UsageError(
        f"{VARIABLE} must be JSON that gives headers to servers, each named with its scheme and "
        f"without a path: {example('https://HOST')}"
    )
