"""A `Remote` names and reads an object behind a URL, much as a `Path` does a file."""

import re
import string
import threading
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from precomp.errors import UsageError
from precomp.store.remote.client import CLIENTS, Address, client_for
from precomp.store.remote.retries import RemoteError, retry, retry_stream

# `Path` makes one slash of the two.
_URL = re.compile(r"\s*(?:([a-z][a-z0-9+.-]*)://|(s3|gs|hf|https?):/)", re.IGNORECASE)
_PIECE = 2**20
_FORMS = {
    "s3": (
        "An S3 address is s3://BUCKET/FOLDER",
        "AWS_PROFILE, AWS_ACCESS_KEY_ID, ~/.aws or the machine's role",
    ),
    "gs": (
        "A Cloud Storage address is gs://BUCKET/FOLDER",
        "GOOGLE_APPLICATION_CREDENTIALS, gcloud or the machine's service account",
    ),
    "hf": ("A Hub address is hf://datasets/OWNER/NAME/FOLDER", "HF_TOKEN or `hf auth login`"),
}


class Remote(Address):
    """A remote object or folder is read with retries, and is safe to show as text."""

    def __truediv__(self, path: str) -> "Remote":
        parts = [quote(part) if self.is_http else part for part in path.split("/") if part]
        return replace(self, parts=(*self.parts, *parts))

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else ""

    @property
    def parent(self) -> "Remote":
        return replace(self, parts=self.parts[:-1])

    def size(self) -> int | None:
        """Return the object's size, or None if the server does not say."""
        return retry(self, lambda: client_for(self.scheme).size(self))

    def exists(self) -> bool:
        try:
            self.size()
        except RemoteError as error:
            if error.status != 404:
                raise
            return False
        return True

    def serves_ranges(self) -> bool:
        """Return whether the server honours `Range`. The object must have two bytes or more."""

        def probe() -> bool:
            with closing(client_for(self.scheme).get(self, "bytes=1-1")) as body:
                return body.start == 1

        return not self.is_http or retry(self, probe)

    def listing(self) -> dict[str, int] | None:
        """Return the size of each object below by relative path, or None if none may be listed."""
        try:
            return retry(self, lambda: client_for(self.scheme).listing(self), "list")
        except RemoteError as error:
            if error.status not in (403, 404):
                raise
            return None if error.status == 403 else {}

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
        """Yield the object's bytes, or a range of them. A retry resumes where a failure struck.

        `expect` is the object's size, which reveals a truncated body if the server gives no length.
        Setting `cancel` raises `CancelledError`.
        """
        pieces = retry_stream(self, lambda: self._download(start, stop, expect), cancel=cancel)
        with closing(pieces):
            for piece in pieces:
                start += len(piece)
                yield piece

    def _download(
        self, start: int, stop: int | None, expect: int | None
    ) -> Generator[bytes, None, None]:
        if stop is not None and start >= stop:
            return
        whole = not start and stop is None
        byte_range = None if whole else f"bytes={start}-{'' if stop is None else stop - 1}"
        with closing(client_for(self.scheme).get(self, byte_range)) as body:
            at = body.start
            if at > start:
                raise ConnectionError
            while piece := body.read(_PIECE if stop is None else min(_PIECE, stop - at)):
                if wanted := piece[max(start - at, 0) :]:
                    yield wanted
                at += len(piece)
                if stop is not None and at >= stop:
                    return
            ends = (stop, expect if body.size is None else body.size)
            if at < min((end for end in ends if end is not None), default=0):
                raise ConnectionError


Root = Path | Remote
"""A dataset lies in a local folder or behind a URL."""


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def parse_url(text: str) -> Remote:
    """Parse a URL. No error quotes it, since any part of a malformed one may be a password."""
    found = _URL.match(text)
    assert found
    scheme, rest = (found[1] or found[2]).lower(), text[found.end() :].strip()
    if scheme not in CLIENTS:
        raise UsageError(
            f"{scheme}:// is not supported. Name a local folder, or an s3://, gs://, hf:// or "
            "https:// address. To reach another object store as s3://, set AWS_ENDPOINT_URL."
        )
    remote = _parse_store(scheme, rest) if scheme in _FORMS else _parse_http(scheme, rest)
    client_for(scheme)  # A missing library is reported now.
    return remote


def _parse_store(scheme: str, rest: str) -> Remote:
    bucket, _, path = rest.partition("/")
    remote = Remote(scheme, bucket, ()) / path
    no_repository = scheme == "hf" and len(remote.parts) < 1 + (bucket in ("datasets", "buckets"))
    if not re.fullmatch(r"[\w.-]+", bucket) or "?" in path or no_repository:
        form, credentials = _FORMS[scheme]
        raise UsageError(
            f"{form}, with no credentials and no query. Credentials come from {credentials}."
        )
    return remote


def _parse_http(scheme: str, rest: str) -> Remote:
    try:
        url = urlsplit(f"//{rest}")
        right = bool(url.hostname) and url.port != 0
    except ValueError:
        right = False
    if not right:
        raise UsageError(
            f"The address is not of the form {scheme}://HOST[:PORT]/FOLDER. In a password before "
            "the host, write / ? and # as %2F, %3F and %23."
        )
    login, _, host = url.netloc.rpartition("@")
    keep = string.punctuation  # A signature covers the URL as it was written.
    parts = tuple(quote(part, keep) for part in url.path.split("/") if part)
    return Remote(scheme, host, parts, login, quote(url.query, keep))
