"""What a build counts about a run of samples, in their plain view."""

from msgspec import Struct


class Statistics(Struct, frozen=True, omit_defaults=True):
    """Sums, so that those of a split's shards add up to the split's."""

    samples: int = 0
