"""The folders that a Cam2BEV config names are read from disk, or else made from other folders."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import msgspec

from precomp.camera.rig import HOMOGRAPHY, Calibration, Rig
from precomp.errors import DataError
from precomp.sources.cameras.config import Config
from precomp.sources.cameras.files import USUAL_CAMERAS, camera_file, camera_names, read_rig
from precomp.sources.files.listing import entries, files_below
from precomp.sources.masks.tables import read_each
from precomp.sources.record import CameraStep

OCCLUSION, BEV = "bev+occlusion", "bev"

_OFF_CENTRE = 0.05
"""A principal point further than this share of the image from its middle gets a warning."""


@dataclass(frozen=True)
class Folder:
    name: str
    sources: tuple[Path, ...]
    """This is the folder itself, or those that `step` makes it from."""
    step: CameraStep | None = None
    rig: Rig | None = None


class Folders:
    """This finds a config's folders. It reads camera files only when a folder must be made."""

    def __init__(self, config: Config, camera_folder: Path | None) -> None:
        self._config, self._given = config, camera_folder
        self.warnings: list[str] = []
        self.remarks: list[str] = []

    def projecting_rig(self, split: str) -> dict[str, dict[str, float]]:
        """Return the numbers of the camera files behind a `homography` input, the drone's first.

        There are none if that folder is on disk, unless --cameras says which rig made it.
        """
        for name in self._config.texts(f"input-{split}"):
            if self._is_made(name, HOMOGRAPHY) or (self._given and _posix(name).name == HOMOGRAPHY):
                _, names, rig = self._rig(name, self._usual_cameras(name))
                values = msgspec.to_builtins([rig.drone, *rig.cameras])
                return dict(zip(["drone", *names], values, strict=True))
        return {}

    def inputs(self, split: str) -> list[Folder]:
        key = f"input-{split}"
        return [
            self._projected(name) if self._is_made(name, HOMOGRAPHY) else self._read(name, key)
            for name in self._config.texts(key)
        ]

    def label(self, split: str, inputs: Sequence[Folder]) -> Folder:
        key = f"label-{split}"
        name, *more = self._config.texts(key)
        if more:
            raise DataError(f"{self._config.path} gives several folders as {key}. Give one.")
        if not self._is_made(name, OCCLUSION):
            return self._read(name, key)
        bev = self._beside(name, BEV)
        used = [folder.name for folder in inputs]
        if HOMOGRAPHY in used:
            place, names, rig = self._rig(name, self._usual_cameras(name))
            used = [each for each in names if self._config.folder(_sibling(name, each))] or names
        else:
            place, names, rig = self._rig(name, used)
        if others := [each for each in names if each.lower() not in map(str.lower, used)]:
            self.warnings.append(
                f"{place} also describes {', '.join(others)}, of which the network gets no image. "
                f"{OCCLUSION} shows what they see too. To leave them out, name a folder without "
                "their files with --cameras."
            )
        self._check_size(bev, rig.drone, camera_file(place, "drone"))
        self.remarks.append(f"{OCCLUSION} is made from {BEV}, with the cameras in {place}.")
        return Folder(OCCLUSION, (bev,), "occlusion", rig)

    def _rig(self, name: str, needed: Sequence[str]) -> tuple[Path, list[str], Rig]:
        """Return the camera files' folder, their names and the rig, for a folder of the config.

        Each of the `needed` cameras must have a file.
        """
        dataset = PurePosixPath(os.path.abspath(self._config.path.parent / _posix(name))).parts[-3:]
        if self._given:
            inner = self._given / dataset[0]
            place = inner if inner.is_dir() else self._given
        else:
            top = self._config.path.parent / ".." / "preprocessing" / "camera_configs"
            place = Path(os.path.normpath(top / dataset[0]))
            if not place.is_dir():
                raise DataError(
                    f"{name} is absent, and making it needs the camera files in {place}, which is "
                    "absent too. Name the folder that has drone.yaml with --cameras."
                )
        for camera in needed:
            camera_file(place, camera)
        names = camera_names(place)
        rig, warnings = read_rig(place, names)
        self.warnings += warnings
        return place, names, rig

    def _is_made(self, name: str, kind: str) -> bool:
        if _posix(name).name != kind:
            return False
        found = self._config.folder(name)
        return found is None or not entries(found)

    def _read(self, name: str, key: str) -> Folder:
        if not (place := self._config.folder(name)):
            where = f" in {self._config.images}" if self._config.images else ""
            raise DataError(
                f"{self._config.path} gives {name} as {key}, and that is no folder{where}. Fix the "
                "config, or name the folder that holds train/ and val/ with --images."
            )
        return Folder(place.name, (place,))

    def _projected(self, name: str) -> Folder:
        place, names, rig = self._rig(name, self._usual_cameras(name))
        sources = tuple(self._beside(name, each, camera_file(place, each)) for each in names)
        for source, each, camera in zip(sources, names, rig.cameras, strict=True):
            self._check_size(source, camera, camera_file(place, each))
        self.remarks.append(
            f"{HOMOGRAPHY} is made from {', '.join(names)}, with the cameras in {place}."
        )
        return Folder(HOMOGRAPHY, sources, "projection", rig)

    def _usual_cameras(self, name: str) -> list[str]:
        return [each for each in USUAL_CAMERAS if self._config.folder(_sibling(name, each))]

    def _beside(self, name: str, source: str, file: Path | None = None) -> Path:
        if found := self._config.folder(_sibling(name, source)):
            return found
        raise DataError(
            f"{self._config.path} names {name}, which is absent. It is made from "
            f"{_sibling(name, source)}, which is absent too. Add that folder"
            + (f" or remove {file}" if file else "")
            + ", or name the folder that holds train/ and val/ with --images."
        )

    def _check_size(self, folder: Path, camera: Calibration, file: Path) -> None:
        """Check a camera file against one image. The build checks every other as it reads it."""
        for height, width in read_each(files_below(folder)[:1], lambda i: i.values.shape[:2]):
            said = (
                f"{file} has px {camera.px:g} and py {camera.py:g}, which is not the middle of "
                f"the {width}x{height} images in {folder}."
            )
            if not camera.fits((width, height)):
                raise DataError(
                    f"{said} If they were resized, scale fx, fy, px and py alike. Else name their "
                    "own camera files with --cameras."
                )
            if not camera.fits((width, height), _OFF_CENTRE):
                self.warnings.append(f"{said} Check that the file is for images of this size.")


def _posix(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def _sibling(name: str, other: str) -> str:
    return str(_posix(name).with_name(other))
