"""A build can write to a folder of an S3 bucket."""

import hashlib
import io
import tempfile
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from precomp.building.output.destination import Destination
from precomp.building.output.staging import Staging
from precomp.errors import DataError
from precomp.store.manifest import WORK_FOLDER
from precomp.store.remote import Remote, RemoteError, cancelled_by
from precomp.store.remote.retries import retry

T = TypeVar("T")

_AT_ONCE = 16


class Bucket(Destination):
    """A bucket gets each object in one request, which S3 stores whole or not at all.

    A multipart upload that is killed would be billed until someone aborts it.
    """

    root: Remote

    def __init__(self, root: Remote) -> None:
        self.root = root
        self._prefix = "".join(f"{part}/" for part in root.parts)

    @property
    def staging(self) -> Staging:
        name = hashlib.sha256(str(self.root).removeprefix("s3://").encode()).hexdigest()[:12]
        return Staging(Path(tempfile.gettempdir()), f"precomp-{name}-", 0o700)

    def sizes(self, paths: Collection[str]) -> dict[str, int]:
        # Only the folders that are asked about, since the bucket may hold much else.
        folders = {
            path[: (path.rfind("/") if path.startswith(WORK_FOLDER) else path.find("/")) + 1]
            for path in paths
        }
        listed = {
            path: entry["Size"]
            for folder in folders
            for path, entry in self._list(folder, recursive=bool(folder))
        }
        return {path: listed[path] for path in paths if path in listed}

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        found = zip(paths, _each(self._get, paths), strict=True)
        return {path: data for path, data in found if data is not None}

    def publish(self, stage: Path, paths: Collection[str]) -> None:
        def send(path: str) -> None:
            with (stage / path).open("rb") as file:
                self._put(path, file)

        _each(send, paths)

    def copy(self, sources: Mapping[str, str]) -> None:
        """Copy objects on the server. `sources` maps each new path to an existing one."""

        def copy(path: str) -> None:
            source = {"Bucket": self.root.host, "Key": self._prefix + sources[path]}
            self._call("copy to", path, "copy_object", Key=self._prefix + path, CopySource=source)

        _each(copy, sources)

    def remove(self, paths: Collection[str]) -> None:
        _each(self._delete, self.sizes(paths))

    @contextmanager
    def mark(self, path: str) -> Iterator[None]:
        self._put(path, io.BytesIO())
        try:
            yield
        finally:
            with suppress(Exception):  # One try is enough: a mark that stays expires.
                self._request("delete_object", Key=self._prefix + path)

    def renew(self, path: str) -> None:
        if (self.root / path).exists():
            self._request("put_object", Key=self._prefix + path, Body=io.BytesIO())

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

    def _put(self, path: str, file: BinaryIO) -> None:
        self._call("write", path, "put_object", Key=self._prefix + path, Body=file)

    def _delete(self, path: str) -> None:
        self._call("delete", path, "delete_object", Key=self._prefix + path)

    def _list(self, folder: str, recursive: bool = True) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each object's path and entry. `folder` is empty, or ends in a slash."""
        from precomp.store.remote import s3  # botocore is optional.

        fetch = partial(self._call, "list", "", "list_objects_v2")
        options = {} if recursive else {"Delimiter": "/"}
        for entry in s3.list_objects(fetch, self._prefix + folder, **options):
            yield entry["Key"].removeprefix(self._prefix), entry

    def _call(self, verb: str, path: str, method: str, **arguments: object) -> Any:
        try:
            return retry(self.root / path, lambda: self._request(method, **arguments), verb)
        except RemoteError as error:
            if error.status != 404 or method == "copy_object":
                raise
        raise DataError(
            f"Cannot {verb} {self.root / path}: there is no bucket {self.root.host}. Check its "
            "name, or create it."
        )

    def _request(self, method: str, **arguments: object) -> Any:
        from precomp.store.remote import s3

        return s3.request(method, self.root.host, **arguments)


def _each(call: Callable[[str], T], paths: Iterable[str]) -> list[T]:
    """Return the results of parallel calls. After Ctrl-C, no stalled request is waited for."""
    cancel = threading.Event()

    def run(path: str) -> T:
        with cancelled_by(cancel):
            return call(path)

    with ThreadPoolExecutor(_AT_ONCE, "precomp-bucket") as pool:
        try:
            return list(pool.map(run, paths))
        except (KeyboardInterrupt, SystemExit):
            cancel.set()
            raise
