"""What a build needs of the place that it writes to. Paths are relative to its root."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from precomp.building.output.staging import Staging
from precomp.store.disk.files import write_file
from precomp.store.remote import Root

NOTES = "notes"
"""The owner of every stage that is not a task's. Only the holder of the turn is that."""


class Destination(ABC):
    """Files are written in a stage, and published whole. It is pickled, and sent to workers."""

    root: Root
    """As the user named it."""

    def __str__(self) -> str:
        return str(self.root)

    @property
    @abstractmethod
    def staging(self) -> Staging: ...

    @abstractmethod
    def sizes(self, paths: Collection[str]) -> dict[str, int]:
        """Of those that are there, whichever machine wrote them."""

    @abstractmethod
    def read(self, paths: Collection[str]) -> dict[str, bytes]:
        """Those that are there."""

    @abstractmethod
    def publish(self, stage: Path, paths: Collection[str]) -> None:
        """Each file appears whole or not at all, and outlasts a power cut once this returns."""

    @abstractmethod
    def copy(self, sources: Mapping[str, str]) -> None:
        """Publish files again under other paths. `sources` maps each new path to its source."""

    @abstractmethod
    def remove(self, paths: Collection[str]) -> None:
        """Also the folders that this leaves empty."""

    @abstractmethod
    def mark(self, path: str) -> AbstractContextManager[object]:
        """Keep an empty file there, for a lock."""

    @abstractmethod
    def renew(self, path: str) -> None:
        """Set a mark's time, unless it is gone."""

    @abstractmethod
    def marks(self, folder: str) -> dict[str, float]:
        """Each one's time by the storage's own clock, by its name."""

    @contextmanager
    def probe(self, path: str) -> Iterator[bool | None]:
        """Whether a process holds the mark. None if the storage cannot tell."""
        yield None

    def write(self, files: Mapping[str, bytes]) -> None:
        with self.staging.stage(NOTES) as stage:
            for path, data in files.items():
                write_file(stage, path, data)
            self.publish(stage, files)
