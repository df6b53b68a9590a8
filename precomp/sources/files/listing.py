"""List a dataset's folders, and compare and shorten the paths in them."""

import os
import unicodedata
from collections.abc import Callable, Iterator
from itertools import filterfalse
from pathlib import Path
from urllib.parse import unquote

from precomp.errors import DataError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")

_YAML_ESCAPES = {
    ord(char): f"\\{letter}"
    for char, letter in zip("\0\a\b\t\n\v\f\r\x1b\x85\u2028\u2029", "0abtnvfreNLP", strict=True)
}
"""In YAML's double quotes, the backslash and letter of `images\\val` become one character."""


class NoDatasetFound(DataError):
    """A folder holds no dataset of this format, so another may be tried."""


def _is_junk(name: str) -> bool:
    """Check whether a file is one that operating systems and notebooks leave behind."""
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db")


def folded(name: str) -> str:
    """Return one spelling for every case and Unicode form of a name."""
    return unicodedata.normalize("NFC", name).casefold()


def loose(name: str) -> str:
    """Fold a file's name, and undo the escapes of a URL, such as `%20`."""
    return name.lower() if name.isascii() and "%" not in name else folded(unquote(name))


def entry_names(folder: str | Path) -> list[str]:
    """List the names in a folder, sorted and without junk. A missing folder has none."""
    try:
        return sorted(filterfalse(_is_junk, os.listdir(folder)))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise DataError(
            f"Cannot read {folder}: {error.strerror}. Check its permissions."
        ) from error


def entries(folder: Path, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
    """List the paths in a folder whose names, in lower case, end in one of `suffixes`."""
    return [folder / name for name in entry_names(folder) if name.lower().endswith(suffixes)]


def subfolders(folder: Path) -> list[Path]:
    """List a folder's subfolders, which is quick even beside a hundred thousand images."""
    try:
        with os.scandir(folder) as found:
            return sorted(folder / e.name for e in found if not _is_junk(e.name) and e.is_dir())
    except OSError:
        return []


def child(folder: Path, *names: str) -> Path | None:
    """Return the first of `names` that is in `folder`, as it is spelled or else in any case."""
    listed = entry_names(folder)
    present = {name.lower(): name for name in listed} | {name: name for name in listed}
    found = (present.get(name) or present.get(name.lower()) for name in names)
    return next((folder / name for name in found if name), None)


def walk(top: str | Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder below `top` and its files, in order, following links but not loops.

    Python environments and precomp's own output are no part of a dataset.
    """
    seen: set[str] = set()
    real: dict[str, str] = {}
    for folder, below, files in os.walk(top, followlinks=True):
        built = ".precomp" in below or "pyvenv.cfg" in files or _is_output(folder, files)
        parent, name = os.path.split(folder)
        plain = parent in real and not os.path.islink(folder)
        real[folder] = os.path.join(real[parent], name) if plain else os.path.realpath(folder)
        if real[folder] in seen or (built and seen):
            below.clear()
            continue
        seen.add(real[folder])
        below[:] = sorted(name for name in below if not _is_junk(name))
        yield folder, sorted(name for name in files if not _is_junk(name))


def _is_output(folder: str, files: list[str]) -> bool:
    return "manifest.json" in files and any(Path(folder).glob("*/view00-00000*"))


def paths_below(top: str | Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[str]:
    """List the files below `top` as strings, which cost far less than `Path` objects."""
    starts = ((os.path.join(folder, ""), names) for folder, names in walk(top))
    return [start + n for start, names in starts for n in names if n.lower().endswith(suffixes)]


def files_below(top: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    return list(map(Path, paths_below(top, suffixes)))


def by_stem(files: list[Path]) -> dict[str, Path]:
    """Key files by their folded stems, or by their own where two differ only in case."""
    spellings: dict[str, set[str]] = {}
    for file in files:
        spellings.setdefault(folded(file.stem), set()).add(file.stem)
    stems: dict[str, Path] = {}
    for file in files:
        key = folded(file.stem)
        if (first := stems.setdefault(file.stem if len(spellings[key]) > 1 else key, file)) != file:
            raise DataError(
                f"{first} and {file} have the same stem, so it is unclear which is labelled. "
                "Move one away."
            )
    return stems


def relative(path: str | Path, *roots: str | Path | None) -> str:
    """Return `path` relative to the first of `roots` that holds it, or else its last part."""
    return relative_to(*roots)(path)


def relative_to(*roots: str | Path | None) -> Callable[[str | Path], str]:
    """Return a function like `relative` for fixed roots, which is quicker for many paths."""
    starts = [os.path.join(os.path.abspath(root), "") for root in roots if root]

    def below(path: str | Path) -> str:
        whole = os.path.abspath(path)
        for start in starts:
            if whole.startswith(start):
                name = whole[len(start) :]
                break
        else:
            name = os.path.basename(whole)
        return name if name.isascii() else os.fsencode(name).decode(errors="replace")

    return below


def as_written(name: str) -> str:
    """Restore the backslashes of a Windows path that YAML has read as escapes."""
    return name.rstrip("\n").translate(_YAML_ESCAPES)


def rooted(name: str, *bases: Path) -> Path | None:
    """Find the file or folder that a config names, or the longest end of it below a base."""
    return next(filter(os.path.exists, possible_paths(as_written(name), *bases)), None)


def possible_paths(name: str, *bases: Path) -> list[Path]:
    """List where a path that was written on another machine may be, the likeliest first."""
    parts = name.strip().replace("\\", "/").split("/")
    if os.path.isabs(name.strip()):  # The dataset may be a copy, with the original still there.
        tries = [base.joinpath(*parts[n:]) for n in range(1, len(parts) - 1) for base in bases]
        tries += [Path(name.strip()), *(base / parts[-1] for base in bases)]
    else:
        # Roboflow writes ../train/images for the train/images that lies beside its config.
        inside = [part for part in parts if part != ".."] if set(parts) - {"..", ".", ""} else parts
        tails = [inside, *(parts[n:] for n in range(len(parts)))]
        tries = [base.joinpath(*tail) for tail in tails for base in bases]
    return list(dict.fromkeys(tries))
