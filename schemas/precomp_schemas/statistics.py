"""A build counts these statistics for each run of samples. docs/inspecting.md explains them."""

from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0)]
Counts = Annotated[
    str,
    Meta(pattern=r"^[0-9 ]*$", description="Whole numbers between spaces, less any last zeros."),
]
"""Counts are text, because a list would take a manifest line for each class of each shard."""

LENGTH_UNIT = 1000


class Statistics(Struct, frozen=True, omit_defaults=True):
    """All are whole sums, so that those of a split's shards add up exactly to the split's.

    Labels are counted over the whole source image. Pixels and sizes are those of view 0, without
    its padding. An object is a box or a person.

    - `pixel_sums`, `pixel_squares`: for red, green and blue, over `pixels`.
    - `per_image[n]`: images with `n` objects.
    - `sizes[n]`: objects whose longer side, in whole pixels, has `n` binary digits. A person's is
      that of the labelled joints, if there are two. `small` ones are under one cell.
    - `outside`: labelled joints that lie outside their image, or boxes that reach out of it.
    - `crowded`: boxes whose cell and anchor another box takes.
    - `unseen`: objects that no view shows. A view shows a person if it holds a labelled joint, and
      a box if it holds as much of its area as a crop must.
    - `joints[n]`: how often joint `n` is labelled.
    - `limbs[n]`: how often limb `n` is labelled on a person who has most joints. `limb_lengths[n]`
      sums its lengths there, in thousandths of the root mean square distance between those joints.
    - `limb_pairs[n]`: how often limb `n` and its mirror limb are both labelled. In `crossed[n]` of
      these, the two would be shorter if they traded their ends.
    - `fronts`, `backs`: people whose labelled sides say that they are seen from there.
    - `classes[n]`: the boxes, or the label pixels, of class `n`.
    - `ignored`: label pixels of no class. `label_pixels` has those of input cameras too.
    """

    samples: Count = 0
    pixels: Count = 0
    pixel_sums: Counts = ""
    pixel_squares: Counts = ""
    per_image: Counts = ""
    sizes: Counts = ""
    small: Count = 0
    outside: Count = 0
    crowded: Count = 0
    unseen: Count = 0
    joints: Counts = ""
    limbs: Counts = ""
    limb_lengths: Counts = ""
    limb_pairs: Counts = ""
    crossed: Counts = ""
    fronts: Count = 0
    backs: Count = 0
    classes: Counts = ""
    ignored: Count = 0
    label_pixels: Count = 0
