"""The arguments of `build` travel inward as these values, and as a `Schedule`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from precomp.building.output.destination import Destination
from precomp.recipes import Changes
from precomp.sources.record import Request
from precomp.targets.own import OwnTarget
from precomp_schemas.manifest import Format, Storage


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """These options say what is read, and by which recipe."""

    source: str
    src: Sequence[Path] = ()
    """If this is empty, the usual places are tried."""
    request: Request = field(default_factory=Request)
    recipe: str | os.PathLike[str] | None = None
    changes: Changes = ()
    targets: tuple[OwnTarget, ...] = ()
    limit: int | None = None
    val_fraction: float | None = None
    val_group: str | None = None
    person_boxes: Path | None = None
    """An evaluation split's samples are cut from the boxes of this COCO results file."""
    strict: bool = False
    """The first bad sample stops the build."""
    needs_views: str = ""
    """This names an option that only stored views can serve, if one is given."""


@dataclass(frozen=True, kw_only=True)
class WriteOptions:
    """These options say what is stored, and where."""

    out: Destination
    format: Format
    image: Storage | Literal["auto"]
    views: int | None
    seed: int
    overwrite: bool
    delete_first: bool
    dry_run: bool
    reuse: Destination | None
    """This is another dataset, whose stored pixels are reused."""
