"""Cam2BEV keeps a rig as a folder with `drone.yaml` and one YAML file for each camera."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from precomp.camera.rig import Calibration, Camera, Drone, Rig, check_distance
from precomp.errors import DataError, UsageError
from precomp.sources.files.textfile import read_yaml

Kind = TypeVar("Kind", bound=Calibration)

_DRONE = "drone"
_SUFFIXES = ".yaml", ".yml"
USUAL_CAMERAS = "front", "rear", "left", "right"
_ORDER = {name: n for n, name in enumerate(USUAL_CAMERAS)}


def camera_names(folder: Path) -> list[str]:
    """List a folder's cameras in Cam2BEV's order (front, rear, left, right), then by name."""
    names = {name for name in _files(folder) if name.lower() != _DRONE}
    if not names:
        raise DataError(
            f"{folder} has no camera file, such as front.yaml. Add one for each camera, or name "
            "their folder with --cameras."
        )
    return sorted(names, key=lambda name: (_ORDER.get(name.lower(), len(_ORDER)), name))


def read_rig(folder: Path, names: Sequence[str]) -> tuple[Rig, list[str]]:
    """Return the rig of the drone and the named cameras, in that order, and any warnings."""
    drone = _read(camera_file(folder, _DRONE), Drone)
    cameras, warnings = [], []
    for name in names:
        path = camera_file(folder, name)
        camera = _read(path, Camera)
        with _naming(path):
            check_distance(drone, camera)
        if abs(camera.yaw) > 180 + camera.half_view:
            warnings.append(
                f"{path} has a yaw of {camera.yaw:g}. So far past ±180, Cam2BEV gives a "
                "camera the wrong field of view, and precomp makes the same images. Write it as "
                f"{(camera.yaw + 180) % 360 - 180:g} for the true one."
            )
        cameras.append(camera)
    return Rig(drone, tuple(cameras)), warnings


def _files(folder: Path) -> dict[str, list[Path]]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise DataError(
            f"Cannot read the camera files in {folder}: {error.strerror}. Name their folder with "
            "--cameras."
        ) from error
    files: dict[str, list[Path]] = {}
    for path in paths:
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith("."):
            files.setdefault(path.stem, []).append(path)
    return files


def camera_file(folder: Path, name: str) -> Path:
    found = [
        path
        for stem, paths in _files(folder).items()
        for path in paths
        if stem.lower() == name.lower()
    ]
    if not found:
        raise DataError(
            f"The camera file {folder / name}.yaml is missing. Add it, or name the folder that has "
            "it with --cameras."
        )
    if len(found) > 1:
        raise DataError(f"{found[0]} and {found[1]} describe the same camera. Remove one.")
    return found[0]


def _read(path: Path, kind: type[Kind]) -> Kind:
    values, keys = read_yaml(path), kind.__struct_encode_fields__
    if missing := [key for key in keys if key not in values]:
        raise DataError(
            f"The camera file {path} has no {', '.join(missing)}. It needs a `key: number` line "
            f"for each of {', '.join(keys)}."
        )
    with _naming(path):
        return kind(*(_number(key, values[key]) for key in keys))


def _number(key: str, text: str) -> float:
    try:
        return float(text)
    except (TypeError, ValueError):
        raise UsageError(f"{key} must be a number such as 1.5, not {text!r:.60}.") from None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise DataError(f"In the camera file {path}, {error} Fix the file.") from error
