"""Find the image that each of VOC's label files is for."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from precomp.errors import DataError
from precomp.sources.files.listing import paths_below, relative_to
from precomp.sources.files.path_index import StemIndex, path_parts


def image_finder(
    folder: Path, labels: Mapping[str, Path | None], root: Path
) -> Callable[[str, str], str]:
    """Return a function from a key of `labels` and the `filename` that it states to its image.

    The image is a path below `folder`. The label's own name comes first, since its `filename` goes
    stale when files are renamed.
    """
    start, below = os.path.join(os.path.abspath(folder), ""), relative_to(root)
    images = [path[len(start) :] for path in paths_below(start)]
    index = StemIndex(zip(images, images, strict=True))
    names = [(below(file) if file else key, None) for key, file in labels.items()]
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
