"""A build can write to a folder, on one machine or shared by many."""

import errno
import fcntl
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO

from precomp.building.output.destination import NOTES, Destination
from precomp.building.output.staging import Staging
from precomp.store.disk.files import sync_folder
from precomp.store.manifest import WORK_FOLDER


class Folder(Destination):
    def __init__(self, root: Path) -> None:
        self.root = root
        self._top = root.absolute()

    @property
    def staging(self) -> Staging:
        return Staging(self._top / WORK_FOLDER / "staging")

    def sizes(self, paths: Collection[str]) -> dict[str, int]:
        # NFS remembers that a name was missing, until the folder that holds it is opened again.
        there = set()
        for folder in _folders(paths):
            if not folder or folder.rpartition("/")[0] in there:
                with suppress(FileNotFoundError, NotADirectoryError):
                    os.close(os.open(self._top / folder, os.O_RDONLY))
                    there.add(folder)
        sizes = {}
        for path in (path for path in paths if path.rpartition("/")[0] in there):
            file = os.path.join(self._top, path)
            try:
                sizes[path] = os.stat(file).st_size
            except (FileNotFoundError, NotADirectoryError):
                if os.path.islink(file):
                    sizes[path] = 0
        return sizes

    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        files = {}
        for path in paths:
            with suppress(FileNotFoundError, NotADirectoryError):
                files[path] = (self._top / path).read_bytes()
        return files

    def publish(self, stage: Path, paths: Collection[str]) -> None:
        folders = [self._top / folder for folder in _folders(paths)]
        for folder in folders:
            folder.mkdir(exist_ok=True)
        for path in paths:
            os.replace(stage / path, self._top / path)
        for folder in folders:
            sync_folder(folder)

    def copy(self, sources: Mapping[str, str]) -> None:
        with self.staging.stage(NOTES) as stage:
            for path, source in sources.items():
                (stage / path).parent.mkdir(parents=True, exist_ok=True)
                try:
                    os.link(self._top / source, stage / path)
                except OSError:  # Some file systems, such as exFAT, have no hard links.
                    with shutil.copyfile(self._top / source, stage / path).open("rb") as file:
                        os.fsync(file.fileno())
            self.publish(stage, sources)

    def remove(self, paths: Collection[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError, NotADirectoryError):
                (self._top / path).unlink()
        for folder in reversed(_folders(paths)):
            if folder and not folder.startswith(WORK_FOLDER):
                with suppress(OSError):  # It stays if the user keeps files in it.
                    (self._top / folder).rmdir()
            with suppress(FileNotFoundError, NotADirectoryError):
                sync_folder(self._top / folder)

    @contextmanager
    def mark(self, path: str) -> Iterator[None]:
        """Hold the mark with `flock`, which the system releases however this process ends."""
        place = self._top / path
        place.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as cleanup:
            cleanup.callback(place.unlink, missing_ok=True)
            while not place.exists():  # Until it is locked, a probe may take it for a dead one's.
                _lock(cleanup.enter_context(place.open("ab")), fcntl.LOCK_EX)
            yield

    def renew(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.utime(self._top / path)

    def marks(self, folder: str) -> dict[str, float]:
        times = {}
        with suppress(FileNotFoundError, NotADirectoryError):
            for path in (self._top / folder).iterdir():
                # Opening it has NFS ask the server for its time.
                with suppress(OSError), path.open("rb") as file:
                    times[path.name] = os.fstat(file.fileno()).st_mtime
        return times

    @contextmanager
    def probe(self, path: str) -> Iterator[bool | None]:
        """Try the mark's `flock`. Its owner cannot lock a free mark until the probe ends."""
        with ExitStack() as cleanup:
            try:
                file = cleanup.enter_context((self._top / path).open("rb"))
                held = False if _lock(file, fcntl.LOCK_SH | fcntl.LOCK_NB) else None
            except BlockingIOError:
                held = True
            except FileNotFoundError:
                held = None
            yield held


def _lock(file: IO[bytes], how: int) -> bool:
    try:
        fcntl.flock(file, how)
    except OSError as error:  # Some cluster file systems are mounted without locks.
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
        return False
    return True


def _folders(paths: Iterable[str]) -> list[str]:
    """Return all folders above `paths`, each after its parent. The root is ""."""
    last = {path.rpartition("/")[0] for path in paths}
    above = {str(parent) for folder in last for parent in PurePosixPath(folder).parents}
    return sorted({"" if folder == "." else folder for folder in last | above})
