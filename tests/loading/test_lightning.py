import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from precomp import Loader
from tests.loading.test_order import rows

pytestmark = pytest.mark.filterwarnings("ignore")


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.seen, self.validated = [], 0

    def training_step(self, batch):
        arrays = {key: value.numpy() for key, value in batch.items()}
        self.seen.append((self.global_step, self.current_epoch, rows([arrays])))
        return (self.weight - batch["heatmaps"].mean()).square().sum()

    def validation_step(self, batch):
        self.validated += int(batch["valid"].sum())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(path, callbacks=(), resume=None, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=3,
        callbacks=list(callbacks),
        enable_checkpointing=bool(callbacks),
        **quiet | options,
    )
    model = Recorder()
    trainer.fit(model, Loader(path, batch_size=24), Loader(path, "val", 2), ckpt_path=resume)
    return model


def test_lightning_sees_the_loaders_own_epochs(built):
    model, plain = fit(built["raw"]), Loader(built["raw"], batch_size=24, tensors="numpy")
    assert [seen for _, _, seen in model.seen] == [rows([b]) for _ in range(3) for b in plain]
    assert model.validated == 4 + 3 * 5


@pytest.mark.parametrize("limit", [1.0, 2])
@pytest.mark.parametrize(
    "when", [{"every_n_train_steps": 1}, {}, {"save_on_train_epoch_end": False}]
)
def test_a_run_resumed_from_any_checkpoint_is_the_same_run(built, tmp_path, when, limit):
    saver = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **when)
    whole = fit(built["raw"], [saver], limit_train_batches=limit)
    checkpoints = sorted(tmp_path.iterdir())
    assert len(checkpoints) >= 3
    for checkpoint in checkpoints:
        resumed = fit(built["raw"], resume=checkpoint, limit_train_batches=limit)
        assert resumed.seen == whole.seen[int(checkpoint.stem.removeprefix("step=")) :], checkpoint
        assert resumed.weight == whole.weight
