"""Find the image that each of VOC's label files is for."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.files.listing import files_below, relative
from precomp.sources.files.path_index import StemIndex, path_parts


def image_finder(
    folder: Path, labels: Mapping[str, Path | None], root: Path
) -> Callable[[str, str], str]:
    """Return a function from a key of `labels` and the `filename` that it states to its image.

    The image is a path below `folder`. The label's own name comes first, since its `filename` goes
    stale when files are renamed.
    """
    start = len(os.path.join(folder, "x")) - 1 if folder.parts else 0
    images = [str(path)[start:] for path in files_below(folder)]
    index = StemIndex(zip(images, images, strict=True))
    names = [(relative(file, root) if file else key, None) for key, file in labels.items()]
    found = dict(zip(labels, index.match(names), strict=True))
    free = set(images) - {image for candidates in found.values() for image in candidates}

    def find(key: str, filename: str) -> str:
        stated, candidates = "".join(path_parts(filename)[-1:]), found[key]
        if not candidates:
            return stated if stated in free else f"{key}.jpg"
        candidates = [c for c in candidates if os.path.basename(c) == stated] or candidates
        if len(candidates) > 1:
            raise DataError(
                f"{labels[key]} could be for {candidates[0]} or {candidates[1]}. Move one away."
            )
        return candidates[0]

    return find
