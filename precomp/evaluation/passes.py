"""Gather the ranks' predictions, and check that they are one whole pass."""

from typing import Any, TypeVar

import numpy as np

from precomp.errors import UsageError
from precomp.loading.order.ranks import gather_objects, joined_distributed
from precomp.text.formatting import counted

Prediction = TypeVar("Prediction")


def whole_pass(
    own: list[tuple[int, Prediction]], samples: int, world_size: int, device: Any, group: Any
) -> list[Prediction]:
    """Return every sample's prediction in order, given this rank's pairs of index and prediction.

    Every rank checks the same gathered list, so all of them raise or none does. NCCL gathers on
    `device`, if that is a GPU.
    """
    pairs = own if world_size == 1 else _gathered(own, world_size, device, group)
    seen = np.bincount(np.array([index for index, _ in pairs], np.int64), minlength=samples)
    if seen.max() > 1:
        raise UsageError(
            f"{counted(int((seen > 1).sum()), 'sample')} came more than once, such as index "
            f"{seen.argmax()}. Call update once for each batch, and reset() after a pass that you "
            "do not compute."
        )
    if not seen.all():
        raise UsageError(
            f"The pass is incomplete: {len(pairs):,} of {counted(samples, 'sample')} came. Call "
            "update for every batch of a Loader with drop_last=False. To score a pass that was "
            "resumed halfway, reset() and run it again."
        )
    return [prediction for _, prediction in sorted(pairs, key=lambda pair: pair[0])]


def _gathered(own: list[Prediction], world_size: int, device: Any, group: Any) -> list[Prediction]:
    distributed = joined_distributed()
    if not (distributed and distributed.get_world_size(group) == world_size):
        raise UsageError(
            f"The pass is incomplete: the Loader shares it among {world_size} ranks, and "
            "torch.distributed is not initialised with as many. To evaluate in one process, make "
            "the Loader with rank=0, world_size=1. For some of the ranks, pass process_group."
        )
    return [item for part in gather_objects(own, device, group) for item in part]
