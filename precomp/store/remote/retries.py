"""This module retries transient failures, and explains the others.

The libraries' errors quote whole URLs and access keys. So neither their text nor the errors
themselves, as a cause or a context, ever leave this module.
"""

import errno
import logging
import os
import random
import socket
import ssl
import threading
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from http.client import responses
from typing import TypeVar

from precomp.errors import DataError, PrecompError
from precomp.store.remote.cancellation import CANCEL, cancellable
from precomp.store.remote.client import Address, StatusError, client_for

T = TypeVar("T")

PAUSES = (0.25, 0.5, 1, 2, 4, 8, 16, 30, 30, 30)
"""These are the longest waits, in seconds, after each failure in a row."""
_QUIET_TRIES = 4

_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, 507, *range(520, 525)}
_TRANSIENT_CODES = {"RequestTimeout", "SlowDown", "BadDigest", "ConditionalRequestConflict"}
# These errors of Python, urllib3 and botocore go by name, since the libraries are imported late.
_BROKEN = {"ConnectionError", "HTTPError", "IncompleteReadError", "ResponseParserError"}

_log = logging.getLogger("precomp")
_jitter = random.SystemRandom()  # Ranks seed `random` alike, and its draws are the user's.
answered: set[str] = set()
"""These servers have answered this process. The name of any other may be misspelt."""


class RemoteError(DataError):
    """A request failed for good. `status` is the HTTP status, if the server gave one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class _Failure:
    cause: str
    transient: bool
    status: int | None = None
    wait: int = 0


def retry(address: Address, call: Callable[[], T], verb: str = "read") -> T:
    """Return `call()`, which is repeated after transient failures. Others raise `RemoteError`."""
    (result,) = retry_stream(address, lambda: (call() for _ in range(1)), verb)
    return result


def retry_stream(
    address: Address,
    resume: Callable[[], Generator[T, None, None]],
    verb: str = "read",
    cancel: threading.Event | None = None,
) -> Generator[T, None, None]:
    """Yield from `resume()`, and from a new one after each transient failure."""
    cancel, client = cancel or CANCEL.get(), client_for(address.scheme)
    failures, reloaded = 0, False
    while True:
        items = cancellable(resume(), cancel)
        try:
            for item in items:
                answered.add(address.server)
                failures = 0
                yield item
            return
        except (PrecompError, CancelledError):
            raise
        except Exception as error:
            failure = _classify(error)
        finally:
            items.close()
        if failure.status == 403 and not reloaded and (reloaded := client.reload_credentials()):
            continue
        if failure.status:
            answered.add(address.server)
        failures += 1
        limit = len(PAUSES) if address.server in answered else _QUIET_TRIES - 1
        text = f"Cannot {verb} {address}: {failure.cause}"
        if not failure.transient or failures > limit:
            tries = f", after {failures} tries" * failure.transient
            raise RemoteError(f"{text}{tries}. {_advice(address, failure)}", failure.status)
        if failures == _QUIET_TRIES:
            _log.warning("%s. Trying again.", text)
        pause = max(PAUSES[failures - 1] * _jitter.uniform(0.5, 1), min(failure.wait, PAUSES[-1]))
        if (cancel or threading.Event()).wait(pause):
            raise CancelledError


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    # urllib3 and botocore keep the cause among their arguments.
    for cause in (error.__cause__, getattr(error, "kwargs", {}).get("error"), *error.args):
        if isinstance(cause, BaseException):
            yield from _causes(cause)
            return


def _classify(error: Exception) -> _Failure:
    if isinstance(error, StatusError):
        name = error.reason or responses.get(error.status, "")
        transient = error.status in _TRANSIENT_STATUSES or error.reason in _TRANSIENT_CODES
        cause = f"{error.status} {name}".strip()
        return _Failure(cause, transient, error.status, error.retry_after)
    chain = list(_causes(error))
    root, kinds = chain[-1], {kind.__name__ for each in chain for kind in type(each).__mro__}
    if isinstance(root, ssl.SSLCertVerificationError):
        return _Failure("the server's certificate is not trusted", False)
    if isinstance(root, TimeoutError):
        return _Failure("the server did not answer in time", True)
    code = 0 if isinstance(root, ssl.SSLError) else getattr(root, "errno", 0)
    detail = os.strerror(code) if code in errno.errorcode else type(root).__name__
    if kinds & {"ProxyError", "ProxyConnectionError"}:
        return _Failure(f"the connection through the proxy failed ({detail})", True)
    if isinstance(root, socket.gaierror):
        return _Failure("the host's name is not known", True)
    if kinds & _BROKEN:
        return _Failure(f"the connection failed ({detail})", True)
    return _Failure(detail, False)


def _advice(address: Address, failure: _Failure) -> str:
    client = client_for(address.scheme)
    if failure.status == 404:
        return "Check the address, and that the whole dataset was uploaded."
    if failure.transient:
        return "Check the address, the network and the server, and try again."
    if "certificate" in failure.cause:
        return f"If it is your own, name its authority's file in {client.CA_VARIABLE}."
    return client.credentials_advice(address)
