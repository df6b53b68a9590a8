"""Which failures of a server are worth another try, and what users are told of the rest.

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
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from http.client import responses
from typing import TYPE_CHECKING, TypeVar

from precomp.errors import DataError, PrecompError

if TYPE_CHECKING:
    from precomp.store.remote import Remote

T = TypeVar("T")

PAUSES = (0.25, 0.5, 1, 2, 4, 8, 16, 30, 30, 30)
"""The longest wait, in seconds, after each failure in a row."""
_QUIET_TRIES = 4

_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504, 507, *range(520, 525)}
_PASSING_CODES = {"RequestTimeout", "SlowDown", "BadDigest", "ConditionalRequestConflict"}
# By name, since the libraries are optional.
_BROKEN = {
    "ConnectionError",
    "ClientConnectionError",
    "ClientPayloadError",
    "HttpProcessingError",
    "HTTPClientError",
    "IncompleteRead",
    "IncompleteReadError",
    "ResponseParserError",
}

_log = logging.getLogger("precomp")
_jitter = random.SystemRandom()  # Ranks seed `random` alike, and its draws are the user's.
answered: set[str] = set()
"""The servers that have answered this process. The name of any other may be a slip."""
CANCEL: ContextVar[threading.Event | None] = ContextVar("cancel", default=None)
"""What ends the requests that are given no event of their own."""


@contextmanager
def cancelled_by(cancel: threading.Event | None) -> Iterator[None]:
    token = CANCEL.set(cancel)
    try:
        yield
    finally:
        CANCEL.reset(token)


class RemoteError(DataError):
    """`status` is the HTTP status, if the server gave one."""

    status: int | None = None


class StatusError(Exception):
    def __init__(self, status: int, retry_after: str = "") -> None:
        self.status = status
        self.retry_after = int(retry_after) if retry_after.isdecimal() else 0


@dataclass(frozen=True)
class _Failure:
    cause: str
    passing: bool
    status: int | None = None
    wait: int = 0


class Tries:
    """Counts the failures in a row of one operation. Setting `cancel` ends a pause."""

    def __init__(
        self, remote: "Remote", verb: str = "read", cancel: threading.Event | None = None
    ) -> None:
        self._remote, self._verb = remote, verb
        self._cancel = cancel or CANCEL.get() or threading.Event()
        self._looked_again = False
        self.failures = 0

    def once(self, call: Callable[[], T]) -> tuple[T] | None:
        """The call's result. After a passing failure, a pause and then None."""
        try:
            result = call()
        except (PrecompError, CancelledError):
            raise
        except Exception as error:
            failure = _explain(error)
        else:
            answered.add(self._remote.server)
            return (result,)
        if failure.status == 403 and not self._looked_again and self._remote.forget_unsigned():
            self._looked_again = True
        else:
            self._pause(failure)
        return None

    def _pause(self, failure: _Failure) -> None:
        remote = self._remote
        if failure.status:
            answered.add(remote.server)
        most = len(PAUSES) if remote.server in answered else _QUIET_TRIES - 1
        self.failures += 1
        text = f"Cannot {self._verb} {remote}: {failure.cause}"
        if not failure.passing or self.failures > most:
            tries = f", after {self.failures} tries" * failure.passing
            error = RemoteError(f"{text}{tries}. {_way_out(remote, failure)}")
            error.status = failure.status
            raise error from None
        if self.failures == _QUIET_TRIES:
            _log.warning("%s. Trying again.", text)
        pause = PAUSES[self.failures - 1] * _jitter.uniform(0.5, 1)
        if self._cancel.wait(max(pause, min(failure.wait, PAUSES[-1]))):
            raise CancelledError


def retry(remote: "Remote", call: Callable[[], T], verb: str = "read") -> T:
    """`call()`, again after passing failures. Any other is a `RemoteError` that names `remote`."""
    tries = Tries(remote, verb)
    while not (done := tries.once(call)):
        pass
    return done[0]


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is None:
            return
        yield error
        # botocore keeps the cause among its arguments.
        kept = getattr(error, "kwargs", {}).get("error")
        error = error.__cause__ or (kept if isinstance(kept, BaseException) else None)


def _explain(error: Exception) -> _Failure:
    chain = list(_chain(error))
    for each in chain:
        if isinstance(each, StatusError):
            return _refusal(each.status, wait=each.retry_after)
        response = getattr(each, "response", None)
        if isinstance(response, dict) and "Error" in response:
            status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            # S3 can report a failure in the body of a 200.
            return _refusal(500 if status == 200 else status, str(response["Error"].get("Code")))
        if isinstance(each, ssl.SSLCertVerificationError):
            return _Failure("the server's certificate is not trusted", False)
    kinds = {kind.__name__ for each in chain for kind in type(each).__mro__}
    if kinds & {"TimeoutError", "ReadTimeoutError", "ConnectTimeoutError"}:
        return _Failure("the server did not answer in time", True)
    if any(isinstance(each, socket.gaierror) for each in chain):
        return _Failure("the host's name is not known", True)
    code = getattr(chain[-1], "errno", 0)
    system = os.strerror(code) if code in errno.errorcode and "SSLError" not in kinds else None
    if kinds & _BROKEN:
        return _Failure(f"the connection failed ({system or type(chain[-1]).__name__})", True)
    if isinstance(error, FileNotFoundError) and not error.errno:  # As s3fs raises it.
        return _refusal(404)
    return _Failure(system or type(error).__name__, False)


def _refusal(status: int, code: str = "", wait: int = 0) -> _Failure:
    name = code if code.isalpha() and code != "None" else responses.get(status, "")
    passing = status in _PASSING_STATUSES or code in _PASSING_CODES
    return _Failure(f"{status} {name}".strip(), passing, status, wait)


def _way_out(remote: "Remote", failure: _Failure) -> str:
    if failure.status == 404:
        return "Check the address, and that the whole dataset was uploaded."
    if failure.passing:
        return "Check the address, the network and the server, and try again."
    if "certificate" in failure.cause:
        variable = "AWS_CA_BUNDLE" if remote.scheme == "s3" else "SSL_CERT_FILE"
        return f"If it is your own, name its authority's file in {variable}."
    if remote.scheme == "s3":
        return (
            "Check the address, and your AWS credentials and what they permit: AWS_PROFILE, "
            "AWS_ACCESS_KEY_ID, ~/.aws or the machine's role. Without s3:ListBucket, S3 also "
            "answers 403 for a missing object."
        )
    if failure.status in (401, 403):
        return "Check the credentials in ~/.netrc or in the URL, and that they have not expired."
    return "Check the address."
