"""Decide which images `--val-fraction` holds out.

Related images form a group, and the hash of the group's name decides its split. So that does not
depend on the other groups, on the order of the images or on the seed.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from precomp.errors import UsageError
from precomp.images.similarity import Thumbnails, read_thumbnails
from precomp.sources.splits.image_names import (
    group_name,
    originals,
    photo_name,
    sequence_place,
    split_path,
)

# These are correlations of thumbnails. Unrelated photos have about 0.2, and rarely over 0.5.
_SAME_CLIP, _SAME_BURST, _SAME_PHOTO, _SAME_PIXELS = 0.6, 0.8, 0.92, 0.995
_FEWEST_IN_SCENE = 10

Pairs = list[tuple[int, int]]


@dataclass(frozen=True)
class Holdout:
    """A holdout has the values of `--val-fraction` and `--val-group`."""

    fraction: float
    group: str | None = None

    def __post_init__(self) -> None:
        try:
            re.compile(self.group or "")
        except (re.error, TypeError) as error:
            raise UsageError(
                f"--val-group takes folder, name or a regular expression, and {self.group!r} is "
                f"none of these: {error}."
            ) from None

    def groups(self, files: Sequence[str], paths: Sequence[str]) -> list[str]:
        """Name each image's group, from its name in the dataset and its path on this machine."""
        if self.group == "name":
            return list(map(photo_name, files))
        if self.group:
            return _merge_groups(
                list(map(self._chosen_group, files)), read_thumbnails(paths).identical()
            )
        return _related_groups(files, read_thumbnails(paths))

    def _chosen_group(self, file: str) -> str:
        if self.group == "folder":
            return split_path(file)[0] + "/"
        if not (match := re.search(self.group or "", file.replace("\\", "/"))):
            raise UsageError(
                f"--val-group {self.group} matches nothing in {file}. Give folder, name or a "
                "regular expression that matches the path of every image."
            )
        return "/".join(match.groups("")) if match.groups() else match[0]


def group_hash(group: str) -> float:
    """Return a number in [0, 1). A group is held out if the fraction is above it."""
    digest = hashlib.blake2b(group.encode(), digest_size=8).digest()
    return (int.from_bytes(digest, "big") >> 11) * 2.0**-53


def _related_groups(files: Sequence[str], thumbnails: Thumbnails) -> list[str]:
    """Group images by their names, by their neighbours in a numbered run, and by their copies."""
    by_name = _groups_by_name(files)
    names, frames, steps = list(by_name), Pairs(), []
    for sequence, members in _sequences(files).items():
        own = [(a, b, thumbnails.frame_similarity(a, b)) for a, b in pairwise(members)]
        steps += own
        is_clip = len(own) > 1 and median(step[2] for step in own) >= _SAME_CLIP
        # A run that is most of the dataset may be many clips, one after another.
        whole = is_clip and 2 * len(members) <= len(files)
        threshold = _SAME_CLIP if is_clip else _SAME_BURST
        frames += [(a, b) for a, b, similarity in own if similarity >= threshold or whole]
        for n in members if is_clip else ():
            if by_name[n] == photo_name(files[n]):  # Every clip has a frame of that number.
                names[n] = sequence + by_name[n] * (n != members[0])
    identical, copies = thumbnails.identical(), thumbnails.copies(_SAME_PHOTO)
    groups = _merge_groups(names, [*identical, *frames, *((a, b) for a, b, _ in copies)])

    largest, size = max(Counter(groups).items(), key=lambda item: item[1], default=("", 0))
    scene = [n for n, group in enumerate(groups) if group == largest]
    inside = [similarity for a, b, similarity in steps if groups[a] == groups[b] == largest]
    if 2 * size > len(files) and size >= _FEWEST_IN_SCENE and _is_stills(scene, inside, thumbnails):
        same = [(a, b) for a, b, similarity in [*steps, *copies] if similarity >= _SAME_PIXELS]
        alone = _merge_groups(by_name, [*identical, *same])
        return [alone[n] if group == largest else group for n, group in enumerate(groups)]
    return groups


def _is_stills(scene: list[int], neighbours: list[float], thumbnails: Thumbnails) -> bool:
    """Check whether images that look alike are stills from a fixed camera, and not a video.

    In a video, neighbouring frames differ far less than distant ones.
    """
    half = len(scene) // 2
    far = [thumbnails.frame_similarity(scene[n], scene[n + half]) for n in range(min(half, 500))]
    return not neighbours or 1 - median(neighbours) > (1 - median(far)) / 2


def _groups_by_name(files: Sequence[str]) -> list[str]:
    """Name each image's group. If most folders repeat its name, that is its folder."""
    names, folders = list(map(group_name, files)), [split_path(file)[0] for file in files]
    distinct = set(zip(folders, names, strict=True))
    in_folder, of_name = (Counter(pair[n] for pair in distinct) for n in (0, 1))
    cases = {
        folder
        for folder, name in distinct
        if of_name[name] > max(in_folder[folder], 2) and 2 * of_name[name] > len(in_folder)
    }
    return [f"{folders[n]}/" if folders[n] in cases else names[n] for n in originals(files)]


def _sequences(files: Sequence[str]) -> dict[str, list[int]]:
    """List the images of each numbered run, in order."""
    runs = defaultdict(list)
    for n, file in enumerate(files):
        if place := sequence_place(file):
            runs[place[0]].append((place[1], file, n))
    return {name: [n for *_, n in sorted(run)] for name, run in runs.items()}


def _merge_groups(names: list[str], pairs: Iterable[tuple[int, int]]) -> list[str]:
    """Give one name to the images that `pairs` or equal names connect.

    The shortest name wins, and then the lowest, since copies and later frames have longer or
    higher ones. So an image that is added seldom moves the group that it joins.
    """
    parents = {name: name for name in names}

    def root(name: str) -> str:
        while parents[name] != name:
            parents[name] = parents[parents[name]]
            name = parents[name]
        return name

    for a, b in pairs:
        first, second = sorted((root(names[a]), root(names[b])), key=lambda n: (len(n), n))
        parents[second] = first
    return list(map(root, names))
