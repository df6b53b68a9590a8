"""This client reads http:// and https:// addresses with urllib3."""

import functools
import os
import re
import ssl
import string
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urljoin
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from precomp.errors import UsageError
from precomp.store.remote import client, credentials
from precomp.store.remote.client import Address, Body, StatusError, extent
from precomp.store.remote.credentials import Origin, origin_of

CA_VARIABLE = "SSL_CERT_FILE"
_CA_VARIABLES = (CA_VARIABLE, "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
_REDIRECTS = 10
_SHORT_BODY = 2**16
"""Up to this many unwanted bytes are read, so that their connection can be used again."""

_target: ContextVar[str] = ContextVar("target")


class _Verbatim(HTTPConnection):
    """This connection asks for `_target` byte for byte.

    urllib3 would change the URL's escapes, which breaks a signature, and would log its query.
    """

    def putrequest(self, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        # `url` is the root: "/", or "http://host/" for a proxy.
        super().putrequest(method, url + _target.get(), *args, **kwargs)


class _VerbatimTLS(_Verbatim, HTTPSConnection):
    pass


@dataclass(frozen=True, repr=False)
class Request:
    """A request's `login` and `headers` are credentials, which go only to the server of `url`."""

    url: str
    login: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)


def _for(address: Address) -> Request:
    return Request(f"{address}?{address.query}" if address.query else str(address), address.login)


def get(address: Address, byte_range: str | None) -> Body:
    return download(_for(address), byte_range)


def download(request: Request, byte_range: str | None) -> Body:
    response = _request("GET", request, {"Range": byte_range} if byte_range else {})
    start, total = extent(response.headers.get("Content-Range"), _length(response))
    read = functools.partial(response.read, decode_content=_is_compressed(response))
    return Body(start, total, read, response.close)


def size(address: Address) -> int | None:
    try:
        response = _request("HEAD", _for(address), {})
    except StatusError as error:
        if error.status not in (403, 405, 501):  # A signature may be for GET alone.
            raise
    else:
        _discard(response)
        if length := _length(response):
            return length
    return size_by_range(_for(address))


def size_by_range(request: Request) -> int | None:
    response = _request("GET", request, {"Range": "bytes=0-0"})
    _discard(response)
    return extent(response.headers.get("Content-Range"), _length(response))[1]


def listing(address: Address) -> None:
    """HTTP has no listings."""


def reload_credentials() -> bool:
    return False  # Each request looks them up.


def credentials_advice(address: Address) -> str:
    return (
        "Check the address, and that the credentials in it or in ~/.netrc have not expired. To "
        f"give this server a token, set {credentials.example(address.server)}."
    )


def _request(method: str, request: Request, headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
    """Follow redirects, and give each server only its own credentials."""
    url = request.url
    origin = first = origin_of(url)
    for _ in range(_REDIRECTS + 1):
        own = credentials.headers_for(origin, first, request.login)
        if origin == first:
            own |= {name.title(): value for name, value in request.headers.items()}
        response = _send(method, origin, url, own | {"Accept-Encoding": "identity"} | headers)
        if response.status in (200, 206):
            return response
        _discard(response)
        if not (location := response.get_redirect_location()):
            raise StatusError(response.status, response.headers.get("Retry-After", ""))
        try:
            url = _resolve(url, location)
            origin = origin_of(url)
        except ValueError:
            raise StatusError(response.status, reason="with a malformed redirect") from None
    raise StatusError(response.status, reason=f"after {_REDIRECTS} redirects")


def _resolve(url: str, location: str) -> str:
    """Return the URL that a redirect names. `urljoin` would tidy a path that may be signed."""
    # Only spaces and bytes beyond ASCII are escaped, since no request may hold them.
    location = quote(location, string.punctuation, "latin-1").partition("#")[0]
    if re.match("/(?!/)", location):
        return urljoin(url, "/") + location[1:]
    return location if re.match("https?://", location) else urljoin(url, location)


def _send(
    method: str, origin: Origin, url: str, headers: dict[str, str]
) -> urllib3.BaseHTTPResponse:
    host = f"[{origin.host}]" if ":" in origin.host else origin.host
    server = f"{host}:{origin.port}"
    proxy = _proxies(*map(os.environ.get, _PROXY_VARIABLES)).get(origin.scheme)
    if proxy and proxy_bypass(server):
        proxy = None
    bundles = tuple(os.environ.get(name, "") for name in _CA_VARIABLES)
    uses_tls = origin.scheme == "https" or (proxy or "").startswith("https:")
    manager = _manager(os.getpid(), proxy, bundles if uses_tls else None)
    pool = manager.connection_from_host(host, origin.port, origin.scheme)
    pool.ConnectionCls = _VerbatimTLS if pool.scheme == "https" else _Verbatim
    token = _target.set(re.sub(r"^[^/]+//[^/?]*/?", "", url))
    try:
        return pool.urlopen(
            method,
            f"http://{server.removesuffix(':80')}/" if proxy and origin.scheme == "http" else "/",
            headers=headers,
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=client.TIMEOUT,
            preload_content=False,
        )
    finally:
        _target.reset(token)


@functools.cache
def _proxies(*settings: str | None) -> dict[str, str]:
    """Return the proxy of each scheme. Finding them takes 40% of the CPU of a short request."""
    return getproxies()


@functools.cache
def _manager(pid: int, proxy: str | None, bundles: tuple[str, ...] | None) -> urllib3.PoolManager:
    """Return this process's connections: a forked child must not use its parent's."""
    options: dict[str, Any] = {"num_pools": 32, "maxsize": 256}
    if bundles is not None:
        options["ssl_context"] = context = ssl.create_default_context()
        for bundle in bundles:
            if os.path.isdir(bundle):
                context.load_verify_locations(capath=bundle)
            elif os.path.exists(bundle):
                context.load_verify_locations(bundle)
    if not proxy:
        return urllib3.PoolManager(**options)
    scheme, _, rest = proxy.rpartition("://")
    login, _, server = rest.rpartition("@")
    if scheme.lower() not in ("", "http", "https"):
        raise UsageError("HTTPS_PROXY and HTTP_PROXY must name an http:// or https:// proxy.")
    url = f"{scheme or 'http'}://{server}"
    value = credentials.url_login(login) if login else credentials.netrc_login(origin_of(url).host)
    if url.startswith("https:"):
        options["proxy_ssl_context"] = options["ssl_context"]
    headers = {"Proxy-Authorization": value} if value else {}
    return urllib3.ProxyManager(url, proxy_headers=headers, **options)


def _discard(response: urllib3.BaseHTTPResponse) -> None:
    if response.length_remaining is not None and response.length_remaining <= _SHORT_BODY:
        response.drain_conn()
    response.close()


def _is_compressed(response: urllib3.BaseHTTPResponse) -> bool:
    return response.headers.get("Content-Encoding", "identity") != "identity"


def _length(response: urllib3.BaseHTTPResponse) -> int | None:
    length = response.headers.get("Content-Length", "")
    return int(length) if length.isdecimal() and not _is_compressed(response) else None
