"""Looking through a dataset's folders."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from precomp.errors import DataError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")


class NothingHere(DataError):
    """A folder holds no dataset of this format, so another may be tried."""


def is_litter(name: str) -> bool:
    """What operating systems and notebooks leave behind."""
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db")


def folded(name: str) -> str:
    """One spelling for every case and Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()


def entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not is_litter(path.name))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise DataError(
            f"Cannot read {folder}: {error.strerror}. Check its permissions."
        ) from error


def subfolders(folder: Path) -> list[Path]:
    """Quick even beside a hundred thousand images."""
    try:
        with os.scandir(folder) as found:
            return sorted(folder / e.name for e in found if not is_litter(e.name) and e.is_dir())
    except OSError:
        return []


def child(folder: Path, *names: str) -> Path | None:
    """The first of `names` that is in `folder`, in any case."""
    present = {path.name.lower(): path for path in entries(folder)}
    return next((present[name.lower()] for name in names if name.lower() in present), None)


def walk(top: str | Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder below `top` and its files, in order, through links but never round a loop."""
    seen = set()
    for folder, below, files in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            below.clear()
            continue
        seen.add(real)
        below[:] = sorted(name for name in below if not is_litter(name))
        yield folder, sorted(name for name in files if not is_litter(name))


def files_below(top: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    found = ((folder, name) for folder, names in walk(top) for name in names)
    return [Path(folder, name) for folder, name in found if name.lower().endswith(suffixes)]


def by_stem(files: list[Path]) -> dict[str, Path]:
    stems: dict[str, Path] = {}
    for file in files:
        if (first := stems.setdefault(folded(file.stem), file)) != file:
            raise DataError(
                f"{first} and {file} have the same stem, so it is unclear which is labelled. "
                "Move one away."
            )
    return stems


def relative(path: Path, *roots: Path | None) -> str:
    """`path` below the first of `roots` that holds it, so that no machine's name is stored."""
    whole = os.path.abspath(path)
    starts = (os.path.join(os.path.abspath(root), "") for root in roots if root)
    inside = next((whole.removeprefix(s) for s in starts if whole.startswith(s)), path.name)
    return os.fsencode(inside).decode(errors="replace")


def rooted(name: str, *bases: Path) -> Path | None:
    """The file or folder that a config names, or the longest end of that path below a base."""
    parts = name.strip().replace("\\", "/").split("/")
    if os.path.isabs(name.strip()):  # The dataset may be a copy, with the original still there.
        tries = [base.joinpath(*parts[n:]) for n in range(1, len(parts) - 1) for base in bases]
        tries += [Path(name.strip()), *(base / parts[-1] for base in bases)]
    else:
        # Roboflow writes ../train/images for the train/images that lies beside its config.
        inside = [part for part in parts if part != ".."] if set(parts) - {"..", ".", ""} else parts
        tails = [inside, *(parts[n:] for n in range(len(parts)))]
        tries = [base.joinpath(*tail) for tail in tails for base in bases]
    return next((path for path in tries if os.path.exists(path)), None)
