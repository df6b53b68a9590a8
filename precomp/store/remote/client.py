"""This module says what the client of a URL scheme provides, and finds that client."""

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, cast

from precomp.errors import UsageError

TIMEOUT = 30.0
"""A request fails after this many seconds in which no byte was sent or received."""
CLIENTS = {"s3": "s3", "gs": "gs", "hf": "hf", "http": "http", "https": "http"}
"""Each scheme is served by one module of this package, which is imported on first use."""


@dataclass(frozen=True, repr=False)
class Address:
    """An address names an object or a folder. As text it has no credentials."""

    scheme: str
    host: str
    """For a bucket this is its name, and for the Hub the first part of the path."""
    parts: tuple[str, ...]
    login: str = field(default="", compare=False)
    query: str = field(default="", compare=False)

    def __str__(self) -> str:
        return "/".join((self.server, *self.parts))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    @property
    def is_http(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def server(self) -> str:
        return f"{self.scheme}://{self.host}"


@dataclass(frozen=True)
class Body:
    """A response's body begins at byte `start` of an object of `size` bytes, if that is known."""

    start: int
    size: int | None
    read: Callable[[int], bytes]
    close: Callable[[], object]


class StatusError(Exception):
    """The server refused a request. `reason` replaces the status's usual name."""

    def __init__(self, status: int, retry_after: str = "", reason: str = "") -> None:
        self.status, self.reason = status, reason
        self.retry_after = int(retry_after) if retry_after.isdecimal() else 0


class Client(Protocol):
    """A client tries each request once, blocks meanwhile, and works in any thread or fork."""

    CA_VARIABLE: str
    """This environment variable names a file of trusted certificates."""

    def get(self, address: Address, byte_range: str | None) -> Body:
        """Start a download. The server may ignore the range, and send the whole object."""

    def size(self, address: Address) -> int | None:
        """Return an object's size, or None if the server does not say."""

    def listing(self, address: Address) -> dict[str, int] | None:
        """Return the sizes below a folder by relative path, or None if there are no listings."""

    def reload_credentials(self) -> bool:
        """After a refusal, return whether looking for credentials again might help."""

    def credentials_advice(self, address: Address) -> str:
        """Return what users should check after a refusal."""


def client_for(scheme: str) -> Client:
    try:
        return cast(Client, importlib.import_module(f"{__package__}.{CLIENTS[scheme]}"))
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        raise UsageError(f"{scheme}:// needs {package}. Run: pip install {package}") from None


def extent(content_range: str | None, length: int | None) -> tuple[int, int | None]:
    """Return where a body starts in its object, and the object's size if the headers give it."""
    if found := re.fullmatch(r"bytes (\d+)-\d+/(?:(\d+)|\*)", content_range or ""):
        return int(found[1]), int(found[2]) if found[2] else None
    return 0, length
