"""Gather the ranks' predictions, and check that they are one whole pass."""

from typing import Any, TypeVar

import numpy as np

from precomp.arrays import Ints
from precomp.errors import UsageError
from precomp.loading.order.ranks import gather_objects, joined_distributed
from precomp.text.formatting import counted

Prediction = TypeVar("Prediction")


def whole_pass(
    own: list[tuple[int, Prediction]], rows: Ints, world_size: int, device: Any, group: Any
) -> dict[int, list[Prediction]]:
    """Return the predictions for each sample in order, given this rank's pairs of index and one.

    `rows` has each sample as often as it must come. Every rank checks the same gathered list, so
    all of them raise or none does. NCCL gathers on `device`, if that is a GPU.
    """
    pairs = own if world_size == 1 else _gathered(own, world_size, device, group)
    wanted = np.bincount(rows)
    seen = np.bincount(np.array([index for index, _ in pairs], np.int64), minlength=len(wanted))
    if len(seen) > len(wanted) or seen[wanted == 0].any():
        raise UsageError("Some batches were not from the Loader that the Evaluator was made for.")
    if len(repeated := np.flatnonzero(seen > wanted)):
        raise repeats(len(repeated), repeated[0])
    if len(pairs) < len(rows):
        whole = counted(len(rows), "sample" if wanted.max() == 1 else "window")
        raise UsageError(
            f"The pass is incomplete: {len(pairs):,} of {whole} came. Call "
            "update for every batch of a Loader with drop_last=False. To score a pass that was "
            "resumed halfway, reset() and run it again."
        )
    samples: dict[int, list[Prediction]] = {index: [] for index in np.unique(rows).tolist()}
    for index, prediction in pairs:
        samples[index].append(prediction)
    return samples


def repeats(count: int, first: int) -> UsageError:
    return UsageError(
        f"{counted(count, 'sample')} came more than once, such as index {first}. Call update once "
        "for each batch, and reset() after a pass that you do not compute."
    )


def _gathered(own: list[Prediction], world_size: int, device: Any, group: Any) -> list[Prediction]:
    distributed = joined_distributed()
    if not (distributed and distributed.get_world_size(group) == world_size):
        raise UsageError(
            f"The pass is incomplete: the Loader shares it among {world_size} ranks, and "
            "torch.distributed is not initialised with as many. To evaluate in one process, make "
            "the Loader with rank=0, world_size=1. For some of the ranks, pass process_group."
        )
    return [item for part in gather_objects(own, device, group) for item in part]
