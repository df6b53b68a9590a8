"""OKS is scaled by an area, which is estimated here where the source gives none."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from precomp.metrics.truth import Annotation, Truth
from precomp.skeletons.known import MASK_SHARE, KnownSkeleton


def with_areas(truths: Sequence[Truth], skeleton: KnownSkeleton | None) -> list[Truth]:
    """Replace the whole box, which readers store for a missing area, by the skeleton's share."""
    share = skeleton.box_share if skeleton else MASK_SHARE
    labels = [one for truth in truths for one in truth.annotations if one.num_keypoints]
    # Without `area_given`, the sign is that every area is a box where the custom is a mask.
    inferred = bool(skeleton and labels and share < 1) and all(
        one.area_given is None and one.area == one.bbox[2] * one.bbox[3] for one in labels
    )
    if inferred:
        warnings.warn(
            "This dataset does not record whether its labels gave areas. All equal their boxes, so "
            f"OKS takes them as missing, and uses {share} of each box. Build it again to be sure.",
            stacklevel=5,
        )

    def with_area(one: Annotation) -> Annotation:
        missing = inferred or one.area_given is False
        return structs.replace(one, area=share * one.area) if missing else one

    return [replace(t, annotations=tuple(map(with_area, t.annotations))) for t in truths]
