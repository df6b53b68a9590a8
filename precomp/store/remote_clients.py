"""fsspec's file systems, and single requests through their sessions.

fsspec's own files ask for one block at a time, and hide a 403 behind FileNotFoundError. So an
object is read here in one streamed request, whose status is kept.
"""

import asyncio
import importlib
import os
import re
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from concurrent.futures import CancelledError, wait
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from precomp.errors import UsageError
from precomp.store.remote_retry import CANCEL, StatusError

if TYPE_CHECKING:
    from precomp.store.remote import Remote

T = TypeVar("T")

TIMEOUT = 30.0
"""The seconds that a server may be silent."""
_BURST = 2**21

# An event loop does not survive a fork, so each process has its own. A child keeps its parent's
# too: dropping them would close connections that the parent is using.
_systems: dict[tuple[object, ...], Any] = {}
_forgotten: list[Any] = []


def require(scheme: str) -> None:
    modules = ["s3fs"] if scheme == "s3" else ["fsspec", "aiohttp"]
    try:
        for module in modules:
            importlib.import_module(module)
    except ImportError:
        package = "s3fs" if scheme == "s3" else '"fsspec[http]"'
        raise UsageError(
            f"{scheme}:// needs {' and '.join(modules)}. Run: pip install {package}"
        ) from None


def filesystem(scheme: str) -> Any:
    """It makes one try of each request. Call it, and use it, within `retry`."""
    key = _key(scheme)
    if key not in _systems:
        require(scheme)
        _systems.setdefault(key, _s3() if scheme == "s3" else _http())
    return _systems[key]


def forget_unsigned() -> bool:
    """A machine's role may have failed to answer only once."""
    key = _key("s3")
    if unsigned := bool(getattr(_systems.get(key), "anon", False)):
        _forgotten.append(_systems.pop(key, None))
    return unsigned


def _key(scheme: str) -> tuple[object, ...]:
    return os.getpid(), TIMEOUT, tuple(_aws_settings()) if scheme == "s3" else None


def _aws_settings() -> Iterator[object]:
    """A session reads its keys once, and they may be set or renewed while a process runs."""
    yield from ((name, os.environ.get(name)) for name in os.environ if name.startswith("AWS_"))
    for name, usual in (
        ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
        ("AWS_CONFIG_FILE", "config"),
    ):
        with suppress(OSError):
            yield os.stat(os.path.expanduser(os.environ.get(name, f"~/.aws/{usual}"))).st_mtime_ns


def _s3() -> Any:
    import fsspec
    import s3fs

    config = {
        "connect_timeout": TIMEOUT,
        "read_timeout": TIMEOUT,
        "retries": {"total_max_attempts": 1},
        "max_pool_connections": 32,
    } | fsspec.config.conf.get("s3", {}).get("config_kwargs", {})

    def connect(**more: bool) -> Any:
        system = s3fs.S3FileSystem(
            config_kwargs=config, use_listings_cache=False, skip_instance_cache=True, **more
        )
        system.retries = 1
        system.connect()
        return system

    system = connect()
    if system.anon or system.key or system.client_kwargs.get("aws_access_key_id"):
        return system
    # A public bucket needs no credentials, but then the requests must be unsigned.
    return system if run(system, system.session.get_credentials()) else connect(anon=True)


def _http() -> Any:
    import aiohttp
    from fsspec.implementations.http import HTTPFileSystem

    client = {
        "timeout": aiohttp.ClientTimeout(sock_connect=TIMEOUT, sock_read=TIMEOUT),
        "trust_env": True,  # ~/.netrc and proxies.
        "read_bufsize": _BURST,
    }
    system = HTTPFileSystem(client_kwargs=client, encoded=True, skip_instance_cache=True)
    run(system, system.set_session())
    return system


def run(system: Any, work: Coroutine[Any, Any, T], cancel: threading.Event | None = None) -> T:
    """Await `work` on the file system's loop."""
    future, cancel = asyncio.run_coroutine_threadsafe(work, system.loop), cancel or CANCEL.get()
    try:
        while not (cancel and cancel.is_set()):
            if wait([future], 0.1).done:
                return future.result()
        raise CancelledError
    finally:
        future.cancel()


@dataclass
class Body:
    """An answer that begins at `start` of an object of `size` bytes, if the server says."""

    start: int
    size: int | None
    read: Callable[[], Awaitable[bytes]]
    close: Callable[[], object]
    _error: Exception | None = None

    async def burst(self) -> list[bytes]:
        """A few pieces at once, since each trip between threads costs. At the end, none."""
        pieces: list[bytes] = []
        room = _BURST
        try:
            while room > 0 and not self._error and (piece := await self.read()):
                pieces.append(piece)
                room -= len(piece)
        except Exception as error:
            self._error = error
        if self._error and not pieces:
            raise self._error
        return pieces


async def get(system: Any, remote: "Remote", start: int, stop: int | None) -> Body:
    """A server may ignore the range, and send the whole object."""
    whole = not start and stop is None
    wanted = {} if whole else {"Range": f"bytes={start}-{'' if stop is None else stop - 1}"}
    if remote.scheme == "s3":
        answer = await _ask_s3(system, "get_object", remote, **wanted)
        extent = _extent(answer.get("ContentRange"), answer.get("ContentLength"))
        return Body(*extent, partial(answer["Body"].read, _BURST), answer["Body"].close)
    answer = await _ask_http(system, "GET", remote, wanted)
    extent = _extent(answer.headers.get("Content-Range"), _length(answer))
    return Body(*extent, partial(_next_piece, answer.content), answer.release)


async def size(system: Any, remote: "Remote") -> int | None:
    if remote.scheme == "s3":
        return int((await _ask_s3(system, "head_object", remote))["ContentLength"])
    try:
        answer = await _ask_http(system, "HEAD", remote, {})
    except StatusError as error:
        if error.status not in (403, 405, 501):  # A signature may be for GET alone.
            raise
    else:
        answer.release()
        if length := _length(answer):
            return length
    body = await get(system, remote, 0, 1)
    body.close()
    return body.size


async def _ask_s3(system: Any, method: str, remote: "Remote", **more: str) -> Any:
    bucket, _, key = remote.key.partition("/")
    return await system._call_s3(method, Bucket=bucket, Key=key, **system.req_kw, **more)


async def _ask_http(system: Any, method: str, remote: "Remote", headers: dict[str, str]) -> Any:
    # The options are those of the user's fsspec configuration, such as a header with a token.
    headers = system.kwargs.get("headers", {}) | {"Accept-Encoding": "identity"} | headers
    session = await system.set_session()
    url = system.encode_url(remote.with_credentials())
    answer = await session.request(method, url, **system.kwargs | {"headers": headers})
    if answer.status not in (200, 206):
        answer.release()
        raise StatusError(answer.status, answer.headers.get("Retry-After", ""))
    return answer


async def _next_piece(content: Any) -> bytes:
    """As it came from the socket. `content.read` would copy the pieces into one."""
    while True:
        piece, ends_http_chunk = await content.readchunk()
        if piece or not ends_http_chunk:
            return bytes(piece)


def _length(answer: Any) -> int | None:
    plain = answer.headers.get("Content-Encoding", "identity") == "identity"
    return answer.content_length if plain else None


def _extent(content_range: str | None, length: int | None) -> tuple[int, int | None]:
    if found := re.fullmatch(r"bytes (\d+)-\d+/(?:(\d+)|\*)", content_range or ""):
        return int(found[1]), int(found[2]) if found[2] else None
    return 0, length
