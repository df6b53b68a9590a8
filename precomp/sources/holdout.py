"""Which images `--val-fraction` holds out. Each goes by its own name, and by nothing else."""

import hashlib
import re

from precomp.sources.places import folded

_ROBOFLOW_COPY = re.compile(r"(?:\.rf\.|[_-]rf[_-][0-9a-f]{16}).*", re.DOTALL)
_SUFFIXES = re.compile(r"(?:[._-](?:jpe?g|jfif|png|webp|bmp|tiff?|gif|p[pg]m|heic|avif))+$")


def photo_name(file: str) -> str:
    """What all copies of a photo share: `My cat.JPG` and `x/My-cat_JPG.rf.1f0c.jpg` are `mycat`."""
    name = folded(file).replace("\\", "/").rpartition("/")[2].strip()
    return re.sub(r"[\W_]", "", _SUFFIXES.sub("", _ROBOFLOW_COPY.sub("", name)))


def is_copy(file: str) -> bool:
    """Whether Roboflow made it from a photo."""
    return bool(_ROBOFLOW_COPY.search(file))


def lot(file: str) -> float:
    """In [0, 1). An image is held out if the fraction is above this."""
    digest = hashlib.blake2b(photo_name(file).encode(), digest_size=8).digest()
    return (int.from_bytes(digest, "big") >> 11) * 2.0**-53
