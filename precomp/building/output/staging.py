"""Files are written in temporary folders, called stages, and then moved or uploaded."""

import secrets
import shutil
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Staging:
    """Each stage is named after its owner, so that a part clears only what its own tasks left."""

    folder: Path
    prefix: str = ""
    mode: int = 0o777

    @contextmanager
    def stage(self, owner: str) -> Iterator[Path]:
        """Yield an empty folder, and afterwards remove it with its contents."""
        self.sweep([owner])
        stage = self.folder / f"{self.prefix}{owner}.{secrets.token_hex(8)}"
        try:
            stage.mkdir(self.mode, parents=True)
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)

    def sweep(self, owners: Container[str] | None = None) -> None:
        """Remove what killed processes left, for these owners or for all."""
        for stage in self._stages():
            if owners is None or stage.name.removeprefix(self.prefix).partition(".")[0] in owners:
                shutil.rmtree(stage, ignore_errors=True)

    def free_bytes(self) -> int:
        """Return the disk's free bytes, including what a sweep would free."""
        nearest = next(path for path in (self.folder, *self.folder.parents) if path.exists())
        free = shutil.disk_usage(nearest).free
        for stage in self._stages():
            with suppress(OSError):  # Another part may be at work in it.
                free += sum(file.stat().st_size for file in stage.rglob("*"))
        return free

    def _stages(self) -> list[Path]:
        try:
            return [path for path in self.folder.iterdir() if path.name.startswith(self.prefix)]
        except (FileNotFoundError, NotADirectoryError):
            return []
