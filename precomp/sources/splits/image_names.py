"""An image's name often says which photo or clip it comes from."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

_ROBOFLOW_COPY = re.compile(r"(?:\.rf\.|[_-]rf[_-][0-9a-f]{16}).*", re.DOTALL)
_AUGMENTOR_COPY = re.compile(r".*?_original_(.+)_[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}.*")
_SUFFIXES = re.compile(r"(?:[._-](?:jpe?g|jfif|png|webp|bmp|tiff?|gif|p[pg]m|heic|avif))+$")
_CHANGE = (
    r"(?:orig(?:inal)?|aug(?:mented|mentation)?|[hv]?flip(?:ped)?(?:[ _-]?(?:lr|ud|h|v))?|mirror"
    r"(?:ed)?|rot(?:ated?|ation)?|crop(?:ped)?|tile|patch|blur(?:red)?|nois[ey]|bright(?:ness)?|"
    r"contrast|gr[ae]y(?:scale)?|resized?|scaled|zoom(?:ed)?|shear(?:ed)?|shift(?:ed)?|copy|"
    r"r(?:ow)?_?\d++[_-]?c(?:ol)?_?\d++|x_?\d++[_-]?y_?\d++|y_?\d++[_-]?x_?\d++)"
)
_CHANGED = re.compile(rf"(.*?[^\W_])[ _.-]+{_CHANGE}(?![a-z])(?:[\d ()_.x-]|{_CHANGE})*")
_CHANGED_BEFORE = re.compile(
    r"(?:copy of |aug(?:mented)?(?:[_-]?\d{1,2}(?=[_-].))?(?![a-z])[_-]?)(.+)"
)
_CHANGES = re.compile(rf"{_CHANGE}(?:[\d _.-]|{_CHANGE})*")
# In pizza_slice_3 and window_frame_12, the word names a class.
_FRAME = re.compile(
    r"(.*?)(?:(?:frames?|slice)(?=[ _.-]*\d{3})|(?<=\d)[ _.-]*(?:frames?|frm|slice)|(?<=\d)[_-]f|"
    r"[_.-](?:mp4|avi|mov|mkv|webm))[ _.-]*\d+(?:[_-].*)?"
)
_CLIP = re.compile(
    r"(.*?(?<![a-z])(?:clip|vid(?:eo)?|seq(?:uence)?|scene|take|case|patient)[ _-]?\d+)(?:\D.*)?"
)
_NO_NAME = re.compile(r"im(?:g|age)?|photo|picture|pic|rgb|colou?r|frame|input|scan|left|right")
_DOWNLOAD = re.compile(r"images|download|unnamed|untitled|screenshot")
_SEPARATOR = re.compile(r"[ _.(-]+")
_DISTINCTIVE = re.compile(r"[^\W\d]{2}.*\d")
_MOST_COPIES = 20
_NUMBERED = re.compile(r"(.*?)(\d{1,18})(\D*)")


def split_path(file: str) -> tuple[str, str]:
    """Return the folder and the stem, in lower case and without what exporters add to it."""
    path = unicodedata.normalize("NFC", file).casefold().replace("\\", "/")
    folder, _, name = path.rpartition("/")
    name = _AUGMENTOR_COPY.sub(r"\1", name) if "_original_" in name else name
    return folder, _SUFFIXES.sub("", _ROBOFLOW_COPY.sub("", name.strip()))


def photo_name(file: str) -> str:
    """Return what all exports of a photo share: `x/My-cat_JPG.rf.1f0c.jpg` gives `mycat`."""
    return _letters(split_path(file)[1])


def is_copy(file: str) -> bool:
    """Check whether Roboflow made the image from a photo."""
    return bool(_ROBOFLOW_COPY.search(file))


def group_name(file: str) -> str:
    """Return what a photo shares with its augmented copies, and a frame with its clip."""
    folder, stem = split_path(file)
    for pattern in (_CHANGED, _CHANGED_BEFORE):
        match = pattern.fullmatch(stem)
        # In aug_12 and tile_crop_12, the number is all that names the photo.
        if match and (re.search(r"\d", match[1]) or not re.search(r"\d\d\d", stem)):
            stem = match[1]
    if (frame := _FRAME.fullmatch(stem) or _CLIP.fullmatch(stem)) and _letters(frame[1]):
        clip = _letters(frame[1])
        if not _NO_NAME.fullmatch(clip):
            return f"{clip}/"
    parts = folder.split("/")
    for n in reversed(range(len(parts))):
        if _CLIP.fullmatch(parts[n]):
            return "/".join(parts[: n + 1]) + "/"
    return f"{folder}/" if folder and _NO_NAME.fullmatch(stem) else _letters(stem)


def originals(files: Sequence[str]) -> list[int]:
    """Return the index of the image that each one was made from, or else its own.

    A copy or a tile has its original's whole stem in its own, as `X_1` and `flip_2_X` have `X`.
    """
    paths = list(map(split_path, files))
    by_path = {path: n for n, path in enumerate(paths)}
    by_stem = {stem: n for (_, stem), n in sorted(by_path.items(), reverse=True)}
    found = list(range(len(files)))
    for n in sorted(found, key=lambda n: len(paths[n][1])):
        folder, stem = paths[n]
        for inner in _inner_stems(stem):
            if inner in by_stem and not (_NO_NAME.fullmatch(inner) or _DOWNLOAD.fullmatch(inner)):
                found[n] = found[by_path.get((folder, inner), by_stem[inner])]
                break
    # Beside cat.jpg, hundreds of cat_N.jpg are a class, and not its copies.
    most = max(_MOST_COPIES, len(files) // 10)
    classes = {n for n, size in Counter(found).items() if size > most and paths[n][1].isalpha()}
    return [n if original in classes else original for n, original in enumerate(found)]


def _inner_stems(stem: str) -> Iterator[str]:
    """Yield the stems that `stem` could have been made from, the likeliest first."""
    gaps = [gap.span() for gap in islice(_SEPARATOR.finditer(stem), 16)]
    # After any other word, a bare number is a serial number: cat_1 is no copy of 1.
    starts = [
        end
        for start, end in gaps
        if _CHANGES.fullmatch(stem, 0, start) or _DISTINCTIVE.match(stem, end)
    ]
    yield from (stem[start:] for start in starts)
    for start in (0, *starts):
        yield from (stem[start:end] for end, _ in reversed(gaps) if end > start)


def sequence_place(file: str) -> tuple[str, int] | None:
    """Return the path without the last number of its stem, and that number."""
    folder, stem = split_path(file)
    match = _NUMBERED.fullmatch(stem)
    return (f"{folder}/{match[1]}*{match[3]}", int(match[2])) if match else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)
