"""Instance masks as arrays, from the runs in which a batch carries them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from precomp.arrays import Array, Flags
from precomp.errors import UsageError, whole_number
from precomp.kernels.jit import kernel


def instance_masks(batch: Mapping[str, Any], stride: int = 1) -> Any:
    """Return a list with bool `(objects, H / stride, W / stride)` for each sample of a batch.

    Mask `n` belongs to row `n` of `boxes`, and masks may overlap. They are arrays or tensors on the
    batch's device. A cell takes the pixel at `stride // 2` within it. For one item of a `Dataset`,
    this returns that item's masks.
    """
    runs = batch.get("masks") if isinstance(batch, Mapping) else None
    if runs is None:
        raise UsageError(
            "instance_masks takes a batch with the key masks. Build with --recipe instances, and "
            "name masks among any fields=."
        )
    if runs.ndim == 2:
        return instance_masks({"masks": runs[None]}, stride)[0]
    is_runs = runs.ndim == 3 and runs.shape[2] == 4 and str(runs.dtype).endswith("int16")
    heads = runs[:, 0].tolist() if is_runs and runs.shape[1] else [[0] * 4]
    if any(head[1:] != [-1, *heads[0][2:]] for head in heads):
        raise UsageError("instance_masks takes masks as a loader gave them, all of one size.")
    if not heads:
        return []
    return _expand(runs[:, 1:], [head[0] for head in heads], heads[0][2:], stride)


def _expand(runs: Any, counts: list[int], size: list[int], stride: int) -> list[Any]:
    stride = whole_number("stride", stride, least=1)
    if size[0] % stride or size[1] % stride:
        raise UsageError(f"A stride of {stride} does not divide the size {size[0]}x{size[1]}.")
    shape = sum(counts), size[1] // stride, size[0] // stride
    ends = np.cumsum(counts, dtype=np.int64)
    if isinstance(runs, np.ndarray):
        masks: Any = _paint(runs, ends - counts, stride, np.zeros(shape, bool))
    elif runs.device.type == "cpu":
        import torch

        masks = torch.from_numpy(_paint(runs.numpy(), ends - counts, stride, np.zeros(shape, bool)))
    else:
        masks = scatter_runs(runs, ends - counts, stride, shape)
    return [masks[end - count : end] for end, count in zip(ends.tolist(), counts, strict=True)]


def scatter_runs(runs: Any, firsts: Array, stride: int, shape: tuple[int, int, int]) -> Any:
    """Expand in torch, as a running sum of the runs' starts and ends along each row.

    No shape depends on the runs' values, so the host does not wait for the result.
    """
    import torch

    count, height, width = shape
    marks = torch.zeros(count * height * width + 1, dtype=torch.int8, device=runs.device)
    row, y, start, stop = runs.long().unbind(-1)
    row = row + torch.from_numpy(firsts).to(runs.device, non_blocking=True)[:, None]
    used = (y % stride == stride // 2) & (start < stop) & (row < count)
    for edge, sign in ((start, 1), (stop, -1)):
        x = (edge + (stride - 1) // 2) // stride
        at = torch.where(
            used & (x < width), (row * height + y // stride) * width + x, len(marks) - 1
        )
        marks.scatter_add_(0, at.flatten(), marks.new_full((at.numel(),), sign))
    return marks[:-1].view(shape).cumsum_(-1).view(torch.bool)


@kernel
def _paint(runs: Array, firsts: Array, stride: int, out: Flags) -> Flags:
    ahead = (stride - 1) // 2
    for n, each in np.ndindex(runs.shape[:2]):
        row, (y, within) = firsts[n] + runs[n, each, 0], divmod(runs[n, each, 1], stride)
        if within == stride // 2 and 0 <= row < len(out) and 0 <= y < out.shape[1]:
            start, stop = runs[n, each, 2] + ahead, runs[n, each, 3] + ahead
            out[row, y][start // stride : stop // stride] = True
    return out
