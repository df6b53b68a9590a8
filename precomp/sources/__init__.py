"""Each format has a reader, which turns a dataset into a `Source` of `Record`s.

Formats that list objects are converted to a COCO-like `Document`, and share its checks.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from precomp.errors import DataError, UsageError
from precomp.sources.files.listing import NoDatasetFound
from precomp.sources.formats import (
    aic,
    cam2bev,
    coco,
    deeplabcut,
    folders,
    imagefolder,
    lsp,
    mpii,
    voc,
    yolo,
)
from precomp.sources.record import Dataset, Request

READERS: dict[str, Callable[[Request], Dataset]] = {
    "coco": coco.open_dataset,
    "mpii": mpii.open_dataset,
    "aic": aic.open_dataset,
    "lsp": lsp.open_dataset,
    "deeplabcut": deeplabcut.open_dataset,
    "voc": voc.open_dataset,
    "yolo": yolo.open_dataset,
    "folders": folders.open_dataset,
    "imagefolder": imagefolder.open_dataset,
    "cam2bev": cam2bev.open_dataset,
}

_SOURCES_OF_OPTION = {
    "labels": ("folders",),
    "classes": ("folders", "voc", "yolo"),
    "cameras": ("cam2bev",),
}
_JOINABLE = "coco", "mpii", "aic", "lsp", "deeplabcut", "yolo"
"""One of several sources may have any of these formats, which their files identify."""


def open_dataset(source: str, src: Path | None, request: Request) -> Dataset:
    """Find a dataset at `src`, or else in the first of the usual places that has one."""
    for option, sources in _SOURCES_OF_OPTION.items():
        if getattr(request, option) and source not in sources:
            raise UsageError(f"--{option} is for the sources {', '.join(sources)}, not {source}.")
    if src is not None:
        if not src.exists():
            raise DataError(f"{src} does not exist. --src takes a dataset's folder or one file.")
        if src.is_file() and src.suffix.lower() in (".zip", ".tar", ".gz", ".tgz"):
            raise DataError(f"{src} is an archive. Unpack it, and name the folder with --src.")
        return _open_any(source, replace(request, src=src))
    if request.labels:
        return READERS[source](request)
    below = [f"{parent}{source}/" for parent in ("", "data/", "datasets/")]
    # A search of the current folder for images would also find those in the other places.
    for place in map(Path, [*below, "."] if "folder" in source else [".", *below]):
        try:
            if place.is_dir():
                return READERS[source](replace(request, src=place))
        except NoDatasetFound:
            continue
    raise DataError(
        f"There is no {source} dataset in {Path.cwd()}, nor in {', '.join(below)} below it. Name "
        "its folder or annotation file with --src, or try `precomp demo`, which needs no data."
    )


def _open_any(source: str, request: Request) -> Dataset:
    """Open a dataset in the named format. One of several sources may have another format."""
    try:
        return READERS[source](request)
    except NoDatasetFound:
        for other in _JOINABLE if request.joined and source in _JOINABLE else ():
            with suppress(DataError):
                dataset = READERS[other](request)
                if (
                    other != "yolo" or dataset.path.is_file()
                ):  # Any images/ passes without a config.
                    return dataset
        raise
