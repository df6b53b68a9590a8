"""Which of a split's records are built."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from precomp.building.tally import Tally, stop_at
from precomp.errors import DataError
from precomp.sources.locate import FoundImages, find_images
from precomp.sources.record import Record, SourceSplit
from precomp.sources.splits import TRAIN
from precomp_schemas.recipe import Recipe


@dataclass(frozen=True)
class Selection:
    split: SourceSplit
    images: FoundImages
    skipped: dict[str, int]
    """Images that are left out, and are not bad."""
    strict: bool

    @property
    def records(self) -> list[Record]:
        return self.images.records

    @property
    def origins(self) -> list[str]:
        """Where it comes from, for the plan."""
        file, folder = self.split.file, self.images.folder
        return [f"{file}{'' if folder == file else f', images in {folder}'}"]

    @cached_property
    def samples(self) -> int:
        return sum(record.samples for record in self.records)

    @property
    def most_rows(self) -> int:
        """The most people or boxes in any sample."""
        arrays = (a for r in self.records if not r.subjects for a in (r.people, r.boxes))
        return max([1, *(len(array) for array in arrays if array is not None)])

    def tally(self) -> Tally:
        """Of the samples that are known to be bad before any is decoded. Raises if too many are."""
        total = len(self.records) + len(self.images.bad)
        tally = Tally(self.split.file, self.images.folder, total, self.strict)
        tally.add(self.images.bad)
        return tally


def select(
    split: SourceSplit,
    root: Path,
    images: Path | None,
    recipe: Recipe,
    limit: int | None,
    strict: bool,
) -> Selection:
    if strict and split.bad_annotations:
        raise stop_at(split.bad_annotations[0], split.file)
    needs_people = split.name == TRAIN or recipe.person is not None
    records: list[Record] = []
    samples = unlabelled = 0
    for record in split.records:
        if samples == limit:
            break
        if (
            needs_people
            and record.people is not None
            and not len(record.people)
            and not record.fault
        ):
            unlabelled += 1
            continue
        if limit and record.people is not None and samples + record.samples > limit:
            some = slice(limit - samples)
            record = msgspec.structs.replace(
                record, people=record.people[some], subjects=record.subjects[some]
            )
        records.append(record)
        samples += record.samples
    if not records:
        what = "has no image with a labelled keypoint" if split.records else "lists no images"
        cause = f" {split.unknown_images[0].detail}" if split.unknown_images else ""
        raise DataError(
            f"{split.file} {what}.{cause} Export it again, or choose other splits with --split."
        )
    skipped = split.skipped | ({"no labelled person": unlabelled} if unlabelled else {})
    chosen = Selection(split, find_images(records, split, root, images), skipped, strict)
    chosen.tally()
    return chosen
