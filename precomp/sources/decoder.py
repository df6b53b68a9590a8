"""Annotation kinds decode a record's label files and outlines through this class."""

from collections import Counter
from collections.abc import Sequence

from precomp.arrays import Bytes
from precomp.images.masks import Mask
from precomp.sources.masks.decoding import read_label
from precomp.sources.objects.outlines import object_mask
from precomp.sources.objects.regions import paint, region_mask
from precomp.sources.record import LabelFile, Region


class AnnotationDecoder:
    """Its methods raise BadSample, and count in `fixes` what they had to change."""

    def __init__(self) -> None:
        self.fixes: Counter[str] = Counter()

    def read_label(self, file: LabelFile, colour_tolerance: int) -> Bytes:
        return read_label(file, colour_tolerance, self.fixes)

    def paint(self, regions: Sequence[Region], size: tuple[int, int]) -> Bytes:
        return paint(regions, size, self.fixes)

    def mask(self, regions: Sequence[Region], size: tuple[int, int]) -> Bytes | None:
        return region_mask(regions, size)

    def object_mask(self, outline: bytes, size: tuple[int, int], in_shares: bool) -> Mask | None:
        return object_mask(outline, size, in_shares)
