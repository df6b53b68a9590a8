"""This module makes a sample's occluded label or projected input from its other label images."""

from collections.abc import Callable
from pathlib import PurePath

import cv2
import numpy as np

from precomp.arrays import Bytes
from precomp.camera.occlusion import occlude
from precomp.camera.projection import project
from precomp.camera.rig import Calibration
from precomp.sources.classes.table import Encoding
from precomp.sources.masks.channels import LabelImage
from precomp.sources.record import BadSample, MadeLabel


def make_label(label: MadeLabel, open_label: Callable[[str, str], LabelImage]) -> LabelImage:
    """Return the image that Cam2BEV's own script would have written. Raises BadSample."""

    def colours(path: str, camera: Calibration) -> Bytes:
        file = "/".join(PurePath(path).parts[-3:])
        rgba = open_label(file, path).colours(Encoding())
        height, width = rgba.shape[:2]
        if not camera.fits((width, height)):
            raise BadSample(
                "wrong image size",
                f"{file} is {width}x{height}, and its camera file is for about "
                f"{2 * camera.px:.0f}x{2 * camera.py:.0f}. Save it at that size.",
            )
        return np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), np.uint8)

    rig = label.rig
    if label.step == "occlusion":
        made = occlude(rig, colours(label.path, rig.drone))
    else:
        made = project(rig, list(map(colours, (label.path, *label.others), rig.cameras)))
    return LabelImage(cv2.cvtColor(made, cv2.COLOR_RGB2RGBA))
