"""This module gives accelerate an `Accelerator` that prepares precomp's loaders.

It was tested with accelerate 1.16.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import accelerate
import torch
from accelerate.data_loader import DataLoaderStateMixin
from accelerate.utils import recursively_apply, send_to_device
from torch.optim.lr_scheduler import LRScheduler
from torch.utils.data import DataLoader, IterableDataset, default_convert

from precomp.errors import UsageError, whole_number
from precomp.loading.loader import Loader

__all__ = ["Accelerator", "PreparedLoader"]


def check_ranks(loader: Loader, replicas: int) -> None:
    """Raise unless the loader shares each epoch among the model's `replicas`."""
    if loader.world_size != replicas:
        raise UsageError(
            f"The Loader shares each epoch among {loader.world_size} ranks, and there are "
            f"{replicas} copies of the model, so samples would be repeated or missed. Leave out "
            "its rank and world_size or, where a model spans ranks, pass the data-parallel "
            "process_group."
        )


class _Samples(IterableDataset[Any]):
    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        raise UsageError(
            "A prepared Loader cannot be wrapped again, as the function skip_first_batches does. "
            "load_state resumes it within an epoch, and accelerator.skip_first_batches also works."
        )


class PreparedLoader(DataLoader[Any], DataLoaderStateMixin):
    """`Accelerator.prepare` returns this for a Loader, which it keeps as `loader`.

    It is a `DataLoader` because accelerate saves the state of nothing else, and starts no worker.
    """

    _is_accelerate_prepared = True

    def __init__(self, loader: Loader, device: Any = None, skipped: int | None = None) -> None:
        super().__init__(_Samples(len(loader.samples)), batch_size=None)
        self.loader, self.device, self._skipped = loader, device, skipped
        self.gradient_state = accelerate.state.GradientState()
        # A validation pass that was left early must not be continued after a restart.
        self.use_stateful_dataloader = loader.split == "train" or loader.state_dict()["shuffle"]
        self.real_rows = 0
        """This counts the rows of all ranks' latest batches that are not padding."""

    @property
    def total_batch_size(self) -> int:
        return self.loader.batch_size * self.loader.world_size

    def __len__(self) -> int:
        return max(len(self.loader) - (self._skipped or 0), 0)

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        state, step = self.loader.state_dict(), self.total_batch_size
        if self._skipped is not None:
            state["position"] = self._skipped * step
            self.loader.load_state_dict(state)
        rows, before = len(self.loader.samples), state["position"]
        self.begin()
        try:
            for batch in self.loader:
                position = self.loader.state_dict()["position"]
                self.end_of_dataloader = not position  # The state is now the next epoch's.
                self.real_rows = step if position else min(step, rows - before)
                before = position
                yield batch if self.device is None else send_to_device(batch, self.device)
        finally:
            self.end()

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.loader.load_state_dict(state)


class Accelerator(accelerate.Accelerator):
    """This Accelerator also prepares a `precomp.Loader`, which shares out each epoch by itself."""

    def prepare(self, *items: Any, device_placement: list[bool] | None = None) -> Any:
        loaders = list(map(_loader_in, items))
        if (
            any(each is not None for each in loaders)
            and any(isinstance(item, LRScheduler) for item in items)
            and self.step_scheduler_with_optimizer
            and (ranks := self.num_processes) > 1
        ):
            raise UsageError(
                f"accelerate moves a scheduler {ranks} steps at a time, and len(loader) is already "
                f"one rank's, so a schedule of that length would end {ranks} times too early. Give "
                "the scheduler steps * accelerator.num_processes steps, and prepare it in a call "
                "of its own."
            )
        places: list[Any] = device_placement or [None] * len(items)
        wrapped = [
            item if loader is None else self._prepared(loader, place)
            for item, loader, place in zip(items, loaders, places, strict=True)
        ]
        return super().prepare(*wrapped, device_placement=device_placement)

    def _prepared(self, loader: Loader, place: bool | None) -> PreparedLoader:
        if self.split_batches:
            raise UsageError("A Loader's batch_size is for one rank, so leave split_batches out.")
        parts = self.parallelism_config.non_data_parallel_size if self.parallelism_config else 1
        check_ranks(loader, self.num_processes // parts)
        moves = self.device_placement if place is None else place
        return PreparedLoader(loader, self.device if moves else None)

    def skip_first_batches(self, dataloader: Any, num_batches: int = 0) -> Any:
        """Skip from the start of the loader's epoch, even if `load_state` has moved it there."""
        if not isinstance(dataloader, PreparedLoader):
            return super().skip_first_batches(dataloader, num_batches)
        skipped = whole_number("num_batches", num_batches, 0)
        return PreparedLoader(dataloader.loader, dataloader.device, skipped)

    def gather_for_metrics(self, input_data: Any, use_gather_object: bool = False) -> Any:
        """Return the ranks' rows in the epoch's order, without the padding rows."""
        gathered = super().gather_for_metrics(input_data, use_gather_object)
        active = self.gradient_state.active_dataloader
        if not (isinstance(active, PreparedLoader) and self.num_processes > 1):
            return gathered
        if (ranks := active.loader.world_size) != self.num_processes:
            raise UsageError(
                "gather_for_metrics would repeat each sample, since a model spans several ranks. "
                "Use precomp.Evaluator, which gathers over the data-parallel group."
            )
        # Ranks take turns along the epoch, so the transpose has its order, with the padding last.
        count = -(-active.real_rows // ranks) * ranks
        rows = torch.arange(count).view(ranks, -1).T.flatten()[: active.real_rows].tolist()

        def real(values: Any) -> Any:
            return values[rows] if values.shape[:1] == (count,) else values

        # Lists of tensors keep their length, and lists of other objects are joined.
        if isinstance(gathered, list) and len(gathered) == count == ranks * len(input_data):
            return [gathered[n] for n in rows]
        return recursively_apply(real, gathered)


def _loader_in(item: object) -> Loader | None:
    """Return a Loader, or the one that a DataLoader merely passes on."""
    if type(item) is DataLoader and item.batch_size is None and item.collate_fn is default_convert:
        item = item.dataset
    return item if isinstance(item, Loader) else None
