"""Each kind of annotation has one file, which `KINDS` lists. `kind.py` states the protocol."""

from precomp.annotations.boxes import Boxes
from precomp.annotations.cameras import Cameras
from precomp.annotations.image_class import ImageClass
from precomp.annotations.keypoints import Keypoints
from precomp.annotations.kind import AnnotationKind
from precomp.annotations.label_image import LabelImage
from precomp.annotations.masks import InstanceMasks

KINDS: dict[str, type[AnnotationKind]] = {
    kind.name: kind for kind in (Keypoints, Boxes, InstanceMasks, LabelImage, Cameras, ImageClass)
}
"""A recipe's kinds are loaded and stored in this order."""
