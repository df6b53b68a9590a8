"""A destination is the place that a build writes to. Paths are relative to its root."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from precomp.building.output.staging import Staging
from precomp.store.disk.files import write_file
from precomp.store.remote import Root

NOTES = "notes"
"""This name owns every stage that is not a task's. Only the holder of `lock.turn` uses it."""


class Destination(ABC):
    """Files are written in a stage, and published whole. A destination is pickled for workers."""

    root: Root
    """This is the folder or address as the user gave it."""

    def __str__(self) -> str:
        return str(self.root)

    @property
    @abstractmethod
    def staging(self) -> Staging: ...

    @abstractmethod
    def sizes(self, paths: Collection[str]) -> dict[str, int]:
        """Return the sizes of the files that exist, whichever machine wrote them."""

    @abstractmethod
    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        """Return the contents of the files that exist."""

    @abstractmethod
    def publish(self, stage: Path, paths: Collection[str]) -> None:
        """Move files out of a stage. Each appears whole or not at all, and durably."""

    @abstractmethod
    def copy(self, sources: Mapping[str, str]) -> None:
        """Publish files again under other paths. `sources` maps each new path to its source."""

    @abstractmethod
    def remove(self, paths: Collection[str]) -> None:
        """Delete files, and the folders that this leaves empty."""

    @abstractmethod
    def mark(self, path: str) -> AbstractContextManager[object]:
        """Keep an empty file at `path` as the mark of a lock, until the context ends."""

    @abstractmethod
    def renew(self, path: str) -> None:
        """Set a mark's time, unless it is gone."""

    @abstractmethod
    def marks(self, folder: str) -> dict[str, float]:
        """Return each file's name, with its time by the storage's own clock."""

    @contextmanager
    def probe(self, path: str) -> Iterator[bool | None]:
        """Yield whether a process holds the mark, or None if the storage cannot tell."""
        yield None

    def write(self, files: Mapping[str, bytes]) -> None:
        with self.staging.stage(NOTES) as stage:
            for path, data in files.items():
                write_file(stage, path, data)
            self.publish(stage, files)
