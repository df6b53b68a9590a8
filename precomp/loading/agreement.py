"""Notice ranks that do not follow one order, and so lose some samples and repeat others."""

import warnings
from collections import Counter

from precomp.loading.order import Order
from precomp.loading.ranks import joined_distributed

_ended: Counter[str] = Counter()
"""For each split, the passes that this process has shared with other ranks to their end."""


def compare_with_ranks(split: str, order: Order, epoch: int) -> None:
    """At the end of a pass. It goes through the ranks' key-value store, and waits for nobody."""
    distributed = joined_distributed()
    if not (distributed and order.shuffle and 1 < order.world_size == distributed.get_world_size()):
        return
    find_store = getattr(distributed.distributed_c10d, "_get_default_store", None)
    if not find_store:
        return
    _ended[split] += 1
    own = f"epoch {epoch} with seed {order.seed}"
    first = find_store().compare_set(f"precomp/{split}/{_ended[split]}", "", own).decode()
    if first != own:
        warnings.warn(
            f"Rank {order.rank} has read {own}, while another rank read {first}, so some samples "
            "were lost and others repeated. Give every rank the same seed. If one rank takes a "
            "batch by itself, call set_epoch on all of them before the next pass.",
            stacklevel=2,
        )
