"""Objects behind s3:// and https://, named and read much as a `Path` is."""

import re
import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from precomp.errors import UsageError
from precomp.store import remote_clients as clients
from precomp.store.remote_retry import RemoteError, Tries, retry

# `Path` makes one slash of the two.
_URL = re.compile(r"\s*(?:([a-z][a-z0-9+.-]*)://|(s3|https?):/)", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Remote:
    """An object, or a folder of them. As text it has no credentials, so it is safe to show."""

    scheme: str
    host: str
    """Or the bucket."""
    parts: tuple[str, ...]
    _login: str = field(default="", compare=False)
    _query: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.key}"

    def __repr__(self) -> str:
        return f"Remote({str(self)!r})"

    def __truediv__(self, path: str) -> "Remote":
        parts = [part for part in path.split("/") if part]
        return replace(self, parts=(*self.parts, *map(self._spell, parts)))

    def _spell(self, part: str) -> str:
        return part if self.scheme == "s3" else quote(part)

    @property
    def key(self) -> str:
        """`bucket/path`, as s3fs takes it."""
        return "/".join((self.host, *self.parts))

    @property
    def server(self) -> str:
        return f"{self.scheme}://{self.host}"

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else ""

    @property
    def parent(self) -> "Remote":
        return replace(self, parts=self.parts[:-1])

    @property
    def filesystem(self) -> Any:
        """fsspec's, for this process. Take it and use it within `retry`."""
        return clients.filesystem(self.scheme)

    def forget_unsigned(self) -> bool:
        """Whether no credentials were found. If so, the next request looks for them again."""
        return self.scheme == "s3" and clients.forget_unsigned()

    def with_credentials(self) -> str:
        """For a request, and nothing else."""
        return f"{self.scheme}://{self._login}{self.key}{self._query}"

    def size(self) -> int | None:
        """None if the server does not say."""

        def ask() -> int | None:
            system = self.filesystem
            return clients.run(system, clients.size(system, self))

        return retry(self, ask)

    def exists(self) -> bool:
        try:
            self.size()
        except RemoteError as error:
            if error.status != 404:
                raise
            return False
        return True

    def serves_ranges(self) -> bool:
        """Some servers ignore a range, and send the whole object. This must have two bytes."""

        def ask() -> bool:
            system = self.filesystem
            body = clients.run(system, clients.get(system, self, 1, 2))
            system.loop.call_soon_threadsafe(body.close)
            return body.start == 1

        return self.scheme == "s3" or retry(self, ask)

    def listing(self) -> dict[str, int] | None:
        """The size of each object below, by its relative path. None if they cannot be listed."""
        if self.scheme != "s3":
            return None
        try:
            found = retry(self, lambda: self.filesystem.find(self.key, detail=True), "list")
        except RemoteError as error:
            if error.status not in (403, 404):
                raise
            return None if error.status == 403 else {}
        prefix = f"{self.key}/"
        return {
            path.removeprefix(prefix): entry["size"]
            for path, entry in found.items()
            if path.startswith(prefix)
        }

    def read_bytes(self) -> bytes:
        return b"".join(self.chunks())

    def chunks(
        self,
        start: int = 0,
        stop: int | None = None,
        *,
        expect: int | None = None,
        cancel: threading.Event | None = None,
    ) -> Generator[bytes, None, None]:
        """The object's bytes, or a range of them. After a failure they go on where they stopped.

        `expect` is the object's size, by which a cut shows even if the server gives no length.
        Setting `cancel` raises `CancelledError`.
        """
        tries = Tries(self, cancel=cancel)
        while stop is None or start < stop:
            with closing(self._request(start, stop, expect, cancel)) as pieces:
                while piece := tries.once(lambda: next(pieces, b"")):
                    if not piece[0]:
                        return
                    tries.failures = 0
                    start += len(piece[0])
                    yield piece[0]

    def _request(
        self, start: int, stop: int | None, expect: int | None, cancel: threading.Event | None
    ) -> Generator[bytes, None, None]:
        system = self.filesystem
        body = clients.run(system, clients.get(system, self, start, stop), cancel)
        try:
            at = body.start
            ends = (stop, expect if body.size is None else body.size)
            end = min((each for each in ends if each is not None), default=None)
            if at > start:
                raise ConnectionError
            while pieces := clients.run(system, body.burst(), cancel):
                for piece in pieces:
                    wanted = piece[max(start - at, 0) : None if stop is None else stop - at]
                    at += len(piece)
                    if wanted:
                        yield wanted
                    if stop is not None and at >= stop:
                        return
            if end is not None and at < end:
                raise ConnectionError
        finally:
            system.loop.call_soon_threadsafe(body.close)


Root = Path | Remote
"""Where a dataset is."""


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def parse_url(text: str) -> Remote:
    """Its errors never quote `text`: in a malformed URL, any part may be a password."""
    found = _URL.match(text)
    assert found
    scheme, rest = (found[1] or found[2]).lower(), text[found.end() :].strip()
    if scheme not in ("s3", "http", "https"):
        raise UsageError(
            f"{scheme}:// is not supported. Name a local folder, or an s3:// or https:// address. "
            "Other object stores can be reached as s3:// by setting AWS_ENDPOINT_URL."
        )
    remote = _parse_s3(rest) if scheme == "s3" else _parse_http(scheme, rest)
    clients.require(scheme)
    return remote


def _parse_s3(rest: str) -> Remote:
    bucket, _, path = rest.partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket) or "?" in path:
        raise UsageError(
            "An S3 address is s3://BUCKET/FOLDER, with no credentials and no query. Credentials "
            "come from AWS_PROFILE, AWS_ACCESS_KEY_ID, ~/.aws or the machine's role."
        )
    return Remote("s3", bucket, ()) / path


def _parse_http(scheme: str, rest: str) -> Remote:
    try:
        url = urlsplit(f"//{rest}")
        right = bool(url.hostname) and url.port != 0
    except ValueError:
        right = False
    if not right:
        raise UsageError(
            f"The address is not of the form {scheme}://[USER:PASSWORD@]HOST[:PORT]/FOLDER. In a "
            "password, write / ? and # as %2F, %3F and %23."
        )
    login, at, host = url.netloc.rpartition("@")
    login = ":".join(quote(unquote(part), safe="") for part in login.split(":", 1))
    keep = "%/:?@!$&'()*+,;="  # A signature covers the URL as it was written.
    parts = tuple(quote(part, keep) for part in url.path.split("/") if part)
    return Remote(scheme, host, parts, login + at, f"?{quote(url.query, keep)}" * bool(url.query))
