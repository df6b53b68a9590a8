"""Read and write the manifest, and say what a folder without one holds."""

import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from precomp.errors import DataError
from precomp.fields import UnknownKind, read_field
from precomp.store.consistency import check_manifest
from precomp.store.disk.files import crc32c, sync_folder, write_file
from precomp.store.disk.shard import check_size, damaged
from precomp.store.remote import CANCEL, Remote, RemoteError, Root, cancelled_by, is_url, parse_url
from precomp_schemas.manifest import FORMAT_VERSION, File, Job, Manifest, Split

MANIFEST = "manifest.json"
WORK_FOLDER = ".precomp"
"""This holds the build's own records. A finished dataset opens without them."""
JOB = f"{WORK_FOLDER}/job.json"
RECEIPTS = f"{WORK_FOLDER}/receipts"

_CHECKSUM = re.compile(rb'"checksum": "([0-9a-f]{8})"\n}\n\Z')
_UNKNOWN = re.compile(r"Invalid (enum )?value|Object contains unknown field|Expected `[^`]*`, got")
"""This matches msgspec's errors for a kind, choice, key or type that the schema lacks."""


class LaterRelease(DataError):
    """The dataset is sound, but needs a later release or a kind of field that is not registered."""


class _Version(msgspec.Struct):
    format_version: int


def pretty_json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def write_manifest(root: Path, manifest: Manifest) -> None:
    blank = pretty_json(msgspec.structs.replace(manifest, checksum="0" * 8))
    whole = msgspec.structs.replace(manifest, checksum=f"{crc32c(blank):08x}")
    write_file(root, MANIFEST, pretty_json(whole))
    sync_folder(root)


def find_dataset(path: str | os.PathLike[str] | Remote | None) -> Root:
    """Return a dataset's folder or URL, given that or its manifest. None means shards/ or here."""
    if path is None:
        return Path("shards") if Path("shards").is_dir() else Path()
    if isinstance(path, Remote):
        return path
    text = os.fspath(path)
    folder = parse_url(text) if is_url(text) else Path(text).expanduser()
    return folder.parent if folder.name == MANIFEST else folder


def read_manifest(root: Root) -> Manifest:
    path = root / MANIFEST
    try:
        data = _read_if_there(path)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    if data is None:
        raise DataError(_why_no_manifest(root))
    try:
        manifest = _decode(data, path)
        check_manifest(manifest)
    except (ValueError, RecursionError) as error:
        again = "build it again into a new folder"
        if _known_to_exist(root / JOB):
            again = "delete it and run the same build command, which remakes only what is missing"
        raise DataError(
            f"{path} is damaged, or is not precomp's manifest ({error}). Copy it again, or {again}."
        ) from error
    return manifest


def _decode(data: bytes, path: Root) -> Manifest:
    """Raise ValueError for a damaged manifest, and LaterRelease for one that is too new."""
    # A later format may have another kind of checksum.
    version = msgspec.json.decode(data, type=_Version).format_version
    if version > FORMAT_VERSION:
        raise LaterRelease(
            f"{path} has format version {version}, and this precomp reads up to "
            f"{FORMAT_VERSION}. Upgrade precomp."
        )
    _check_checksum(data)
    try:
        return msgspec.json.decode(data, type=Manifest, dec_hook=_field)
    except UnknownKind as error:
        raise LaterRelease(f"Cannot read {path}. {error}") from None
    except msgspec.ValidationError as error:
        if not _UNKNOWN.match(str(error)):
            raise
        raise LaterRelease(
            f"{path} was written by a later release, and has something that this one does not "
            f"know ({error}). Upgrade precomp."
        ) from error


def _field(_: type, entry: object) -> object:
    return read_field(entry)


def check_files(root: Root, splits: Iterable[Split]) -> None:
    """Raise unless every file has its full size, which catches a copy that was cut short."""
    check_sizes(root, [file for split in splits for shard in split.shards for file in shard.files])


def check_sizes(root: Root, files: Iterable[File]) -> None:
    if isinstance(root, Path):
        for file in files:
            check_size(f"{root}/{file.path}", file.size)  # A Path costs more than the stat.
        return
    listed, cancel = root.listing() or {}, CANCEL.get()

    def check(file: File) -> None:
        with cancelled_by(cancel):
            found = (root / file.path).size()
        if found not in (None, file.size):
            cause = f"has {found:,} bytes, but the manifest says {file.size:,}"
            raise damaged(str(root / file.path), cause)

    with ThreadPoolExecutor(16, "precomp-check") as pool:
        list(pool.map(check, [file for file in files if listed.get(file.path) != file.size]))


def read_job(root: Root) -> Job | None:
    """Return what the build in `root`, finished or not, was asked to make."""
    for name in (MANIFEST, JOB):
        try:
            return msgspec.json.decode(_read_if_there(root / name) or b"", type=Job)
        except (ValueError, RecursionError):
            continue
    return None


def receipt_names(root: Root) -> list[str] | None:
    """Return the receipts of the finished tasks, or None if the server does not list them."""
    if isinstance(root, Path):
        return sorted(path.name for path in (root / RECEIPTS).glob("*.json"))
    names = (root / RECEIPTS).listing()
    return None if names is None else sorted(name for name in names if name.endswith(".json"))


def _read_if_there(path: Root) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except RemoteError as error:
        if error.status != 404:
            raise
        return None


def _known_to_exist(path: Root) -> bool:
    """Say whether a file is known to exist. Many servers refuse names that begin with a dot."""
    try:
        return path.exists()
    except RemoteError:
        return False


def _why_no_manifest(root: Root) -> str:
    if _known_to_exist(root / JOB) and (job := read_job(root)):
        total = sum(inputs.tasks for inputs in job.inputs.values())
        done = receipt_names(root)
        tasks = "" if done is None else f"{len(done)} of {total} tasks are done, and "
        return (
            f"The dataset in {root} is unfinished: {tasks}there is no {MANIFEST}. "
            "Wait for its build, or run the same build command to go on."
        )
    if _known_to_exist(root / "shards" / MANIFEST):
        return f"{root} has no {MANIFEST}. Did you mean {root / 'shards'}?"
    if isinstance(root, Remote):
        return (
            f"Cannot read {root / MANIFEST}: 404 Not Found. Check the address, which is that of "
            "the folder that `precomp build --out` wrote."
        )
    state = f"has no {MANIFEST}" if root.is_dir() else "is not a folder"
    return (
        f"{root.absolute()} {state}. Name the folder that `precomp build --out` wrote, "
        "or try `precomp demo`."
    )


def _check_checksum(data: bytes) -> None:
    found = _CHECKSUM.search(data)
    if not found:
        raise ValueError("it does not end with its checksum")
    blank = data[: found.start(1)] + b"0" * 8 + data[found.end(1) :]
    if crc32c(blank) != int(found[1], 16):
        raise ValueError("it fails its checksum")
