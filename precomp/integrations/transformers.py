"""This module gives transformers' `Trainer` precomp's loaders and scores.

It was tested with transformers 5.27 and accelerate 1.16.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from transformers.trainer_callback import ExportableState

from precomp.arrays import Array, as_array
from precomp.errors import UsageError
from precomp.evaluation.evaluator import Evaluator
from precomp.integrations.accelerate import check_ranks
from precomp.integrations.classes import Classes
from precomp.integrations.rows import Batch, real_rows
from precomp.integrations.transformers_batches import Adapter
from precomp.loading.loader import Loader
from precomp.loading.order.ranks import gather_objects

__all__ = ["Adapter", "Trainer"]

_REFUSED = {
    "auto_find_batch_size": "a Loader's batch size is fixed",
    "batch_eval_metrics": "compute_metrics gets each sample once, at the end of the pass",
    "dataloader_drop_last": "the Loader has drop_last=True for that",
}


class _Inputs(dict[str, Any]):
    batch: Batch
    weight = 1.0


@dataclass
class _Batches:
    loader: Loader
    adapter: Adapter

    @property
    def dataset(self) -> Array:
        """The Trainer counts the samples by this."""
        return self.loader.samples

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[_Inputs]:
        for batch in self.loader:
            inputs = _Inputs(self.adapter.inputs(batch))
            inputs.batch = batch
            yield inputs


@dataclass
class _Evaluation:
    adapter: Adapter
    evaluator: Evaluator | None
    losses: list[float] = field(default_factory=list)
    """Each sample has its batch's mean loss here."""
    predictions: list[tuple[int, Array, Array | None]] = field(default_factory=list)


class Trainer(transformers.Trainer):
    """This Trainer takes a `precomp.Loader` as `train_dataset`, and as each `eval_dataset`.

    `processing_class` is the model's image processor, and `classes` goes to the `Adapter`.
    `evaluator_options` go to the `precomp.Evaluator`, and the last one used is kept as `evaluator`.
    """

    loss_is_scaled_for_ga = False

    def __init__(
        self,
        *arguments: Any,
        classes: Classes = None,
        evaluator_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        self._classes, self._evaluator_options = classes, evaluator_options or {}
        self.evaluator: Evaluator | None = None
        for name, reason in _REFUSED.items():
            if getattr(self.args, name):
                raise UsageError(f"Leave {name} out of the TrainingArguments, since {reason}.")
        if self.args.n_gpu > 1:
            raise UsageError(
                f"This process sees {self.args.n_gpu} GPUs, and DataParallel cannot divide these "
                "batches. Start it with torchrun, or choose one GPU with CUDA_VISIBLE_DEVICES."
            )
        self.add_callback(LoaderState())
        self._weight = 1.0
        # Wrapping the bound method also covers a subclass's own compute_loss.
        self.compute_loss: Callable[..., Any] = partial(self._weighted_loss, self.compute_loss)
        loaders = self.eval_dataset
        for loader in loaders.values() if isinstance(loaders, dict) else [loaders]:
            if loader is not None:  # Fail now, and not after the first epoch.
                self._evaluation_of(self._batches(loader), self.args.prediction_loss_only)

    def _batches(self, loader: Any) -> _Batches:
        adapter = Adapter(
            loader, self.model, self.processing_class, self._classes, self.args.device
        )
        check_ranks(loader, self.args.world_size // self.get_tp_size())
        return _Batches(loader, adapter)

    def get_train_dataloader(self) -> _Batches:
        batches, size = self._batches(self.train_dataset), self.args.per_device_train_batch_size
        if batches.loader.batch_size != size:
            raise UsageError(
                f"The Loader has batch_size={batches.loader.batch_size}, and the TrainingArguments "
                f"have per_device_train_batch_size={size}. Give both the same."
            )
        return batches

    def get_resumed_dataloader(self, dataloader: _Batches, num_batches: int) -> _Batches:
        """`LoaderState` has moved the loader past those batches, without reading them."""
        return dataloader

    def get_eval_dataloader(self, eval_dataset: Loader | str | None = None) -> _Batches:
        if isinstance(eval_dataset, str):
            return self._batches(self.eval_dataset[eval_dataset])
        return self._batches(self.eval_dataset if eval_dataset is None else eval_dataset)

    def get_test_dataloader(self, test_dataset: Loader) -> _Batches:
        return self._batches(test_dataset)

    def get_batch_samples(
        self, epoch_iterator: Iterator[_Inputs], num_batches: int, device: Any
    ) -> tuple[list[_Inputs], None]:
        """Weight a step's batches by their real rows, so that each sample of it counts alike."""
        step = [inputs for _, inputs in zip(range(num_batches), epoch_iterator, strict=False)]
        rows = [real_rows(inputs.batch) for inputs in step]
        total = self.accelerator.reduce(torch.tensor(float(sum(rows)), device=device), "mean")
        for inputs, count in zip(step, rows, strict=True):
            inputs.weight = count * len(step) / float(total)
        return step, None

    def training_step(self, model: Any, inputs: _Inputs, num_items_in_batch: None = None) -> Any:
        self._weight = inputs.weight
        return super().training_step(model, inputs)

    def _weighted_loss(self, compute_loss: Callable[..., Any], *given: Any, **named: Any) -> Any:
        loss = compute_loss(*given, **named)
        return loss if isinstance(loss, tuple) else loss * self._weight

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Give a checkpoint's weights the names that they have in the model.

        transformers would save them under a model's older names, and then resume without them.
        """
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        if not (_internal_call and isinstance(model, transformers.PreTrainedModel)):
            super().save_model(output_dir, _internal_call)
            return
        model.save_pretrained = partial(model.save_pretrained, save_original_format=False)
        try:
            super().save_model(output_dir, _internal_call)
        finally:
            del model.save_pretrained

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        if load_result.missing_keys and load_result.unexpected_keys:
            raise UsageError(
                f"The checkpoint has {load_result.unexpected_keys[0]} and lacks "
                f"{load_result.missing_keys[0]}, so some weights would not be resumed. Load it "
                "with from_pretrained, which converts older names, and begin a new run."
            )
        super()._issue_warnings_after_load(load_result)

    def _evaluation_of(self, batches: _Batches, only_loss: bool) -> _Evaluation:
        evaluator = None if only_loss else Evaluator(batches.loader, **self._evaluator_options)
        return _Evaluation(batches.adapter, evaluator)

    def evaluation_loop(
        self,
        dataloader: _Batches,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        """Add the Evaluator's metrics, apart from those of single classes."""
        self._pass = own = self._evaluation_of(dataloader, self.args.prediction_loss_only)
        output = super().evaluation_loop(
            dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
        )
        sharded = self.is_deepspeed_enabled or self.is_fsdp_enabled
        if self.args.world_size > 1 and self.model_wrapped is self.model and not sharded:
            # Evaluation leaves this mark, after which train() would never join the ranks in DDP.
            self.model._is_accelerate_prepared = False
        loader, parts = dataloader.loader, [(own.losses, own.predictions)]
        if loader.world_size > 1:
            parts = gather_objects(parts[0], self.args.device, loader.process_group)
        metrics = {"loss": float(np.mean([loss for part in parts for loss in part[0]]))}
        if own.evaluator:
            self.evaluator = own.evaluator
            metrics |= {k: v for k, v in own.evaluator.compute().items() if "/" not in k}
        if rows := sorted((row for part in parts for row in part[1]), key=lambda row: row[0]):
            _, found, labels = zip(*rows, strict=True)
            if own.adapter.key == "boxes":
                output = output._replace(predictions=list(found))
            else:
                output = output._replace(predictions=np.stack(found), label_ids=np.stack(labels))
            if self.compute_metrics:
                whole = transformers.EvalPrediction(output.predictions, output.label_ids)
                metrics |= self.compute_metrics(whole)
        for name, value in transformers.trainer_utils.denumpify_detensorize(metrics).items():
            output.metrics[f"{metric_key_prefix}_{name}"] = value
        return output

    @torch.no_grad()
    def prediction_step(
        self, model: Any, inputs: _Inputs, prediction_loss_only: bool, ignore_keys: Any = None
    ) -> tuple[None, None, None]:
        """Keep this rank's results, since the Trainer's own gathering would count padding rows."""
        own, batch, labels = self._pass, inputs.batch, inputs["labels"]
        with self.compute_loss_context_manager():
            loss, outputs = self.compute_loss(
                model, self._prepare_inputs(inputs), return_outputs=True
            )
        rows, results = real_rows(batch), own.adapter.results(batch, outputs)
        own.losses += [float(loss)] * rows
        if own.evaluator:
            own.evaluator.update(batch, results)
        if not prediction_loss_only:
            if own.adapter.key == "boxes":
                found, labels = map(_in_source, results["boxes"], batch["to_source"]), [None] * rows
            else:
                logits, shrink = outputs["logits"].float(), self.preprocess_logits_for_metrics
                found = map(as_array, shrink(logits, labels) if shrink else logits)
                labels = as_array(labels)
            own.predictions += zip(batch["index"][:rows].tolist(), found, labels, strict=False)
        return None, None, None


def _in_source(boxes: torch.Tensor, to_source: torch.Tensor) -> Array:
    """Return the used rows of `(N, 6)` boxes, in the source image's pixels."""
    rows, matrix = as_array(boxes[boxes[:, 4] >= 0]), as_array(to_source)
    rows[:, :4] = (rows[:, :4].reshape(-1, 2, 2) @ matrix[:, :2].T + matrix[:, 2]).reshape(-1, 4)
    return rows


class LoaderState(transformers.TrainerCallback, ExportableState):
    """This callback keeps the loader's state in each checkpoint's `trainer_state.json`."""

    _loader: Loader | None = None

    def state(self) -> dict[str, Any]:
        return {"loader": self._loader.state_dict()} if self._loader else {}

    def on_train_begin(
        self, args: Any, state: Any, control: Any, train_dataloader: _Batches, **others: Any
    ) -> None:
        """Move the loader to where the Trainer, which counts only its steps, will go on."""
        self._loader = loader = train_dataloader.loader
        accumulated = args.gradient_accumulation_steps
        epoch, steps = divmod(state.global_step, -(-len(loader) // accumulated))
        position = steps * accumulated * loader.batch_size * loader.world_size
        stored = state.stateful_callbacks.setdefault(type(self).__name__, {})
        saved = stored.get("loader") if state.global_step else None
        own = loader.state_dict()
        same_dataset = not saved or saved["dataset"] == own["dataset"]
        if args.ignore_data_skip:
            position = 0
        elif not same_dataset:
            raise UsageError(
                "The checkpoint is from another dataset, or this one has been rebuilt. Pass "
                "ignore_data_skip=True to begin the epoch again on this one."
            )
        elif saved and (saved["epoch"], saved["position"]) != (epoch, position):
            raise UsageError(
                f"The checkpoint stopped after {saved['position']} samples of epoch "
                f"{saved['epoch']}, and its {state.global_step} steps now lead to {position} "
                f"of epoch {epoch}. Resume with as many samples a step as before, over ranks and "
                "accumulation, or pass ignore_data_skip=True to begin that epoch again."
            )
        resumed = saved if saved and same_dataset else own
        loader.load_state_dict(resumed | {"epoch": epoch, "position": position})
