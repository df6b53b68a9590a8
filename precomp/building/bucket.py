"""A folder of an S3 bucket as a build's destination."""

import hashlib
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from precomp.building.destination import Destination
from precomp.building.staging import Staging
from precomp.errors import DataError
from precomp.store.manifest import WORK_FOLDER
from precomp.store.remote import Remote
from precomp.store.remote_retry import RemoteError, retry

T = TypeVar("T")

_AT_ONCE = 16
_SMALL = 2**23
"""Larger files are sent one at a time, since each is held in memory meanwhile."""


class Bucket(Destination):
    """Each object is sent in one request, which S3 takes whole or not at all.

    s3fs's own files publish what they have after an error, a killed upload in parts is billed
    until someone aborts it, and its `rm` and `put` read a folder's name as a pattern.
    """

    root: Remote

    def __init__(self, root: Remote) -> None:
        self.root = root
        self._prefix = "".join(f"{part}/" for part in root.parts)

    @property
    def staging(self) -> Staging:
        name = hashlib.sha256(self.root.key.encode()).hexdigest()[:12]
        return Staging(Path(tempfile.gettempdir()), f"precomp-{name}-", 0o700)

    def sizes(self, paths: Collection[str]) -> dict[str, int]:
        # Only the folders that are asked about, since the bucket may hold much else.
        starts = {
            path[: path.rfind("/") + 1]
            if path.startswith(WORK_FOLDER)
            else "".join(path.partition("/")[:2])
            for path in paths
        }
        listed = {path: entry["Size"] for start in starts for path, entry in self._list(start)}
        return {path: listed[path] for path in paths if path in listed}

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        found = zip(paths, _each(self._get, paths), strict=True)
        return {path: data for path, data in found if data is not None}

    def publish(self, stage: Path, paths: Collection[str]) -> None:
        def send(path: str) -> None:
            self._put(path, (stage / path).read_bytes())

        large = [path for path in paths if (stage / path).stat().st_size > _SMALL]
        for path in large:
            send(path)
        _each(send, [path for path in paths if path not in large])

    def remove(self, paths: Collection[str]) -> None:
        _each(self._delete, self.sizes(paths))

    @contextmanager
    def mark(self, path: str) -> Iterator[None]:
        self._put(path, b"")
        try:
            yield
        finally:
            with suppress(Exception):  # One try: a mark that stays runs out by itself.
                self._request("delete_object", Key=self._prefix + path)

    def renew(self, path: str) -> None:
        if (self.root / path).exists():
            self._request("put_object", Key=self._prefix + path, Body=b"")

    def marks(self, folder: str) -> dict[str, float]:
        return {
            path.rpartition("/")[2]: entry["LastModified"].timestamp()
            for path, entry in self._list(f"{folder}/")
        }

    def _get(self, path: str) -> bytes | None:
        try:
            return (self.root / path).read_bytes()
        except RemoteError as error:
            if error.status != 404:
                raise
            return None

    def _put(self, path: str, data: bytes) -> None:
        self._call("write", path, "put_object", Key=self._prefix + path, Body=data)

    def _delete(self, path: str) -> None:
        self._call("delete", path, "delete_object", Key=self._prefix + path)

    def _list(self, start: str) -> Iterator[tuple[str, dict[str, Any]]]:
        asked = {"Prefix": self._prefix + start}
        while True:
            page = self._call("list", "", "list_objects_v2", **asked)
            for entry in page.get("Contents", ()):
                yield entry["Key"].removeprefix(self._prefix), entry
            if not page.get("IsTruncated"):
                return
            asked["ContinuationToken"] = page["NextContinuationToken"]

    def _call(self, verb: str, path: str, method: str, **arguments: object) -> Any:
        try:
            return retry(self.root / path, lambda: self._request(method, **arguments), verb)
        except RemoteError as error:
            if error.status != 404:
                raise
        raise DataError(
            f"Cannot {verb} {self.root / path}: there is no bucket {self.root.host}. Check its "
            "name, or create it."
        )

    def _request(self, method: str, **arguments: object) -> Any:
        system = self.root.filesystem
        return system.call_s3(method, Bucket=self.root.host, **system.req_kw, **arguments)


def _each(call: Callable[[str], T], paths: Iterable[str]) -> list[T]:
    with ThreadPoolExecutor(_AT_ONCE, "precomp-bucket") as pool:
        return list(pool.map(call, paths))
