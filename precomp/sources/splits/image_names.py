"""What an image's name says about the photo or the clip that it comes from."""

import re
import unicodedata

_ROBOFLOW_COPY = re.compile(r"(?:\.rf\.|[_-]rf[_-][0-9a-f]{16}).*", re.DOTALL)
_SUFFIXES = re.compile(r"(?:[._-](?:jpe?g|jfif|png|webp|bmp|tiff?|gif|p[pg]m|heic|avif))+$")
_CHANGE = (
    r"(?:orig(?:inal)?|aug(?:mented|mentation)?|[hv]?flip(?:ped)?(?:[ _-]?(?:lr|ud|h|v))?|mirror"
    r"(?:ed)?|rot(?:ated?|ation)?|crop(?:ped)?|tile|patch|blur(?:red)?|nois[ey]|bright(?:ness)?|"
    r"contrast|gr[ae]y(?:scale)?|resized?|scaled|zoom(?:ed)?|shear(?:ed)?|shift(?:ed)?|copy)"
)
_CHANGED = re.compile(rf"(.*?[^\W_])[ _.-]+{_CHANGE}(?![a-z])(?:[\d ()_.x-]|{_CHANGE})*")
_CHANGED_BEFORE = re.compile(r"(?:copy of |aug(?:mented)?[_-]?(?:\d{1,2}[_-])?(?![a-z]))(.+)")
# In pizza_slice_3 and window_frame_12, the word names a class.
_FRAME = re.compile(
    r"(.*?)(?:(?:frames?|slice)(?=[ _.-]*\d{3})|(?<=\d)[ _.-]*(?:frames?|frm|slice)|(?<=\d)[_-]f|"
    r"[_.-](?:mp4|avi|mov|mkv|webm))[ _.-]*\d+(?:[_-].*)?"
)
_CLIP = re.compile(
    r"(.*?(?<![a-z])(?:clip|vid(?:eo)?|seq(?:uence)?|scene|take|case|patient)[ _-]?\d+)(?:\D.*)?"
)
_NO_NAME = re.compile(r"im(?:g|age)?|photo|picture|pic|rgb|colou?r|frame|input|scan|left|right")
_NUMBERED = re.compile(r"(.*?)(\d{1,18})(\D*)")


def split_path(file: str) -> tuple[str, str]:
    """Return the folder and the stem, in lower case and without Roboflow's ending."""
    path = unicodedata.normalize("NFC", file).casefold().replace("\\", "/")
    folder, _, name = path.rpartition("/")
    return folder, _SUFFIXES.sub("", _ROBOFLOW_COPY.sub("", name.strip()))


def photo_name(file: str) -> str:
    """Return what all exports of a photo share: `x/My-cat_JPG.rf.1f0c.jpg` gives `mycat`."""
    return _letters(split_path(file)[1])


def is_copy(file: str) -> bool:
    """Whether Roboflow made the image from a photo."""
    return bool(_ROBOFLOW_COPY.search(file))


def group_name(file: str) -> str:
    """Return what a photo shares with its augmented copies, and a frame with its clip."""
    folder, stem = split_path(file)
    for pattern in (_CHANGED_BEFORE, _CHANGED):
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


def sequence_place(file: str) -> tuple[str, int] | None:
    """Return the path without the last number of its stem, and that number."""
    folder, stem = split_path(file)
    match = _NUMBERED.fullmatch(stem)
    return (f"{folder}/{match[1]}*{match[3]}", int(match[2])) if match else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)
