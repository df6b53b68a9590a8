"""A shard's `counts` say, under these codes, what the build fixed while it read the samples."""

from collections import Counter
from collections.abc import Mapping

SNAPPED_PIXELS = "snapped_pixels"
UNKNOWN_PIXELS = "unknown_pixels"
OVERLAPPING_PIXELS = "overlapping_pixels"
BAD_OUTLINES = "bad_outlines"
DROPPED_BOXES = "dropped_boxes"
CLIPPED_IMAGES = "clipped_images"

BOX_OUTSIDE = "box outside the image"
"""This is the `reason` under which readers drop a box, and it is part of the format."""

# Older manifests have these phrases in place of the codes, so they must stay as they are.
_PHRASES = {
    SNAPPED_PIXELS: "label pixels snapped to a near colour",
    UNKNOWN_PIXELS: "label pixels of no class, now ignore",
    OVERLAPPING_PIXELS: "label pixels that two masks give to different classes, now ignore",
    BAD_OUTLINES: "outlines that could not be decoded, whose boxes are ignore",
    DROPPED_BOXES: "boxes dropped for lying outside their image",
    CLIPPED_IMAGES: "images with over 1% of their values outside pixels.window",
}
_CODES = {phrase: code for code, phrase in _PHRASES.items()}


def by_code(counts: Mapping[str, int]) -> Counter[str]:
    return sum((Counter({_CODES.get(key, key): n}) for key, n in counts.items()), Counter[str]())


def by_phrase(counts: Mapping[str, int]) -> dict[str, int]:
    return {_PHRASES.get(code, code): n for code, n in by_code(counts).items()}
