"""Select the records of a split that are built, from all of its sources."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace as changed

from precomp.building.bad_samples import BadSampleCounter, stop_at
from precomp.building.inputs.parts import Part
from precomp.draws import uniform
from precomp.errors import DataError
from precomp.sources.files.locate import FoundImages, find_images
from precomp.sources.record import Record, SourceSplit
from precomp.sources.splits.names import TRAIN
from precomp_schemas.manifest import Problem
from precomp_schemas.recipe import Recipe


@dataclass(frozen=True)
class Selection:
    split: SourceSplit
    """This has no records. With several sources, it has the first one's file."""
    images: FoundImages
    skipped: dict[str, int]
    """This counts, by reason, the images that are left out without being bad."""
    strict: bool
    parts: tuple["Selection", ...] = ()
    """With several sources, each one has a part."""
    held_out: bool = False

    @property
    def records(self) -> list[Record]:
        return self.images.records

    @property
    def origins(self) -> list[str]:
        """Return the lines in which the plan says where the split comes from."""
        if self.parts:
            return [f"{part.origins[0]}: {part.samples:,}" for part in self.parts]
        file, folder = self.split.file, self.images.folder
        images = "" if folder == file else f", images in {folder}"
        return [f"{file}{', held out' * self.held_out}{images}"]

    @cached_property
    def samples(self) -> int:
        return sum(record.samples for record in self.records)

    @property
    def most_rows(self) -> int:
        """Return the most people or boxes in any sample."""
        arrays = (a for r in self.records if not r.subjects for a in (r.people, r.boxes))
        return max([1, *(len(array) for array in arrays if array is not None)])

    @property
    def most_regions(self) -> int:
        """Return the most objects and ignored regions together, since an object may become one."""
        return max([1, *(len(r.origins) + len(r.ignore_boxes) for r in self.records)])

    def tally(self) -> BadSampleCounter:
        """Count the samples that are known to be bad before decoding, and raise if too many are."""
        total, parts = len(self.records) + len(self.images.bad), self.parts or (self,)
        files = " and ".join(str(part.split.file) for part in parts)
        folders = " and ".join(dict.fromkeys(str(part.images.folder) for part in parts))
        tally = BadSampleCounter(files, folders, total, self.strict)
        tally.add(self.images.bad)
        return tally


def select(
    parts: Sequence[Part], images: Path | None, recipe: Recipe, limit: int | None, strict: bool
) -> Selection:
    needs_people = parts[0].split.name == TRAIN or recipe.person is not None
    keep_empty = 0.0 if recipe.person else recipe.keep_empty
    usable = [_usable(part.split.records, needs_people, keep_empty) for part in parts]
    for part, records in zip(parts, usable, strict=True):
        if strict and part.split.bad_annotations:
            raise stop_at(part.split.bad_annotations[0], str(part.split.file))
        # One side of a small source may well be empty, where others fill the split.
        if not records and (part.split is part.whole or not any(usable)):
            raise _empty_split_error(part.whole)

    chosen = []
    shares = _shares([sum(record.samples for record in records) for records in usable], limit)
    for part, records, share, id_prefix in zip(
        parts, usable, shares, _id_prefixes(parts), strict=True
    ):
        split, taken = part.split, list(_first(records, share, parts[0].split.name == TRAIN))
        # Under a limit, only unlabelled images before the last taken one count as skipped.
        cut = taken and len(taken) < len(records)
        end = _index_of(records[len(taken) - 1], split.records) + 1 if cut else len(split.records)
        unlabelled = end - len(taken) if taken or not records else 0
        skipped = split.skipped | ({"no labelled person": unlabelled} if unlabelled else {})
        found = _with_prefixes(
            find_images(taken, part.whole, part.root, images), part.prefix, id_prefix
        )
        problems = _prefixed(split.bad_annotations, part.prefix)
        own = replace(split, records=[], bad_annotations=problems)
        chosen.append(Selection(own, found, skipped, strict, (), split.name != part.whole.name))
        if taken:
            chosen[-1].tally()
    return chosen[0] if len(chosen) == 1 else _joined(chosen)


def _usable(records: list[Record], needs_people: bool, keep_empty: float) -> list[Record]:
    """Leave out images with no labelled person, but for a share that is chosen by their names."""
    if not needs_people:
        return records
    shown = [bool(r.fault or r.people is None or len(r.people)) for r in records]
    share = keep_empty * any(shown)
    return [
        record
        for record, is_shown in zip(records, shown, strict=True)
        if is_shown or (share and uniform(1, "empty", _identity(record, ""))[0] < share)
    ]


def _index_of(record: Record, records: list[Record]) -> int:
    return next(n for n, each in enumerate(records) if each is record)


def _empty_split_error(split: SourceSplit) -> DataError:
    what = "has no image with a labelled keypoint" if split.records else "lists no images"
    cause = f" {split.unknown_images[0].detail}" if split.unknown_images else ""
    return DataError(
        f"{split.file} {what}.{cause} Export it again, or choose other splits with --split."
    )


def _shares(samples: list[int], limit: int | None) -> list[int]:
    """Share a limit evenly among the sources, so that a trial build shows every source."""
    shares, left = list(samples), limit or sum(samples)
    for done, n in enumerate(sorted(range(len(samples)), key=samples.__getitem__)):
        shares[n] = min(samples[n], -(-left // (len(samples) - done)))
        left -= shares[n]
    return shares


def _first(records: list[Record], samples: int, may_cut: bool) -> Iterator[Record]:
    """Yield the first records. An image that is scored keeps all its people, or AP would drop."""
    for record in records:
        if samples <= 0:
            break
        if may_cut and record.people is not None and record.samples > samples:
            yield changed(
                record, people=record.people[:samples], subjects=record.subjects[:samples]
            )
        else:
            yield record
        samples -= record.samples


def _id_prefixes(parts: Sequence[Part]) -> list[str]:
    """Return a prefix for each part's image ids, which is empty unless an earlier part has one."""
    if len(parts) == 1:
        return [""]
    id_prefixes, taken = [], set[str]()
    for part in parts:
        ids = [_identity(record, part.prefix) for record in part.whole.records]
        id_prefix = ""
        while not taken.isdisjoint(id_prefix + each for each in ids):
            id_prefix += f"{part.number}:"
        taken.update(id_prefix + each for each in ids)
        id_prefixes.append(id_prefix)
    return id_prefixes


def _identity(record: Record, prefix: str) -> str:
    return prefix + record.file if record.image_id is None else str(record.image_id)


def _with_prefixes(found: FoundImages, prefix: str, id_prefix: str) -> FoundImages:
    for n, record in enumerate(found.records if prefix or id_prefix else ()):
        image_id = id_prefix + _identity(record, prefix) if id_prefix else record.image_id
        found.records[n] = changed(record, file=prefix + record.file, image_id=image_id)
    return replace(found, bad=_prefixed(found.bad, prefix))


def _prefixed(problems: list[Problem], prefix: str) -> list[Problem]:
    return [changed(problem, file=prefix + problem.file) for problem in problems]


def _joined(parts: list[Selection]) -> Selection:
    splits, images = [part.split for part in parts], [part.images for part in parts]
    split = replace(
        splits[0],
        sha256=hashlib.sha256(" ".join(each.sha256 for each in splits).encode()).hexdigest(),
        bad_annotations=[problem for each in splits for problem in each.bad_annotations],
        unknown_images=[problem for each in splits for problem in each.unknown_images],
    )
    found = replace(
        images[0],
        records=[record for each in images for record in each.records],
        bad=[problem for each in images for problem in each.bad],
    )
    skipped = sum((Counter(part.skipped) for part in parts), Counter[str]())
    return Selection(split, found, dict(skipped), parts[0].strict, tuple(parts))
