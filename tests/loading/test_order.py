import numpy as np
import pytest

from precomp import UsageError
from precomp.loading.order.sampler import view_of
from tests.datasets import loader, stock_samples


def rows(batches):
    """An epoch as one row a sample: its index, whether it is valid, and its crop."""
    return [
        (int(index), bool(valid), matrix.tobytes())
        for batch in batches
        for index, valid, matrix in zip(
            batch["index"], batch["valid"], batch["to_source"], strict=True
        )
    ]


def test_an_epoch_is_a_shuffle_of_the_whole_split(built):
    batches = loader(built["raw"], batch_size=16)
    assert [len(batch["index"]) for batch in batches] == [16, 16, 16, 16, 6]
    assert (len(batches), batches.num_samples) == (5, 70)
    epochs = np.array([[index for index, _, _ in rows(batches)] for _ in range(200)])
    assert (np.sort(epochs) == np.arange(70)).all()
    # Over 200 epochs, a sample's mean place has a deviation of 1.43.
    assert abs(np.argsort(epochs).mean(axis=0) - 34.5).max() < 6


def test_draws_depend_on_seed_and_epoch_alone(built):
    first = rows(loader(built["raw"], batch_size=7, threads=1))
    assert rows(loader(built["raw"], batch_size=32, threads=3)) == first
    assert rows(loader(built["raw"], shuffle=False)) == sorted(first)
    later = loader(built["raw"])
    later.set_epoch(1)
    orders = [first, rows(later), rows(loader(built["raw"], seed=1))]
    assert len({tuple(index for index, _, _ in order) for order in orders}) == 3


def test_each_started_pass_moves_on_an_epoch_even_after_a_break(built):
    reference = loader(built["raw"], batch_size=8)
    epochs = [rows(reference) for _ in range(3)]
    batches = loader(built["raw"], batch_size=8)
    iter(batches)
    assert rows([next(iter(batches))]) == epochs[0][:8]
    assert rows(batches) == epochs[1]
    batches.set_epoch(0)
    assert rows(batches) == epochs[0]
    for _ in batches:
        batches.set_epoch(2)
    assert rows(batches) == epochs[2]


def test_each_round_of_epochs_reads_every_view_and_the_first_is_in_order(built):
    batches = loader(built["raw"], shuffle=False, augment=False)
    scales = [next(iter(batches))["to_source"][0, :, :2] for _ in range(30)]
    stored = [stock_samples(built["raw"], view=view)[0]["to_source"][:, :2] for view in range(3)]
    views = [np.abs(np.subtract(stored, scale)).sum(axis=(1, 2)).argmin() for scale in scales]
    assert views[:3] == [0, 1, 2]
    assert (np.sort(np.reshape(views, (-1, 3))) == [0, 1, 2]).all()
    assert views == [view_of(epoch, 3) for epoch in range(30)]


@pytest.mark.parametrize("views", [2, 3, 4, 8])
def test_no_stride_through_the_epochs_hides_a_view(views):
    for stride in range(2, 9):
        for first in range(stride):
            assert len({view_of(first + n * stride, views) for n in range(10 * views)}) == views


def test_evaluation_splits_are_in_order_and_plain(built):
    batches = loader(built["raw"], "val")
    (batch,) = batches
    assert batch["index"].tolist() == [0, 1, 2, 3, 4]
    assert not batch["flipped"].any()
    assert rows([batch]) == rows(batches)
    for matrix, index in zip(batch["to_source"], batch["index"], strict=True):
        size = np.array(batches.source(index)["size"])
        placed = (size * 96 / size.max()).round()  # The image covers whole pixels.
        np.testing.assert_allclose(matrix[:, :2], np.diag(size / placed), atol=1e-6)
        np.testing.assert_allclose(matrix @ (*(96 - placed) // 2, 1), 0, atol=1e-3)


@pytest.mark.parametrize(("world_size", "batch_size"), [(2, 5), (3, 4), (8, 9), (71, 2)])
def test_ranks_share_an_epoch_exactly(built, world_size, batch_size):
    ranks = [
        loader(built["raw"], batch_size=batch_size, rank=rank, world_size=world_size)
        for rank in range(world_size)
    ]
    epochs = [list(rank) for rank in ranks]
    assert {len(epoch) for epoch in epochs} == {len(ranks[0])}
    assert len({len(rows(epoch)) for epoch in epochs}) == 1
    batches = [batch for epoch in epochs for batch in epoch]
    assert sorted(row for row in rows(batches) if row[1]) == sorted(rows(loader(built["raw"])))
    assert not any(batch["loss_mask"][~batch["valid"]].any() for batch in batches)


def test_drop_last_leaves_only_whole_batches(built):
    batches = loader(built["raw"], batch_size=8, drop_last=True, rank=2, world_size=3)
    assert [batch["valid"].sum() for batch in batches] == [8, 8]
    assert len(batches) == 2
    with pytest.raises(UsageError, match="leaves no batch"):
        loader(built["raw"], batch_size=71, drop_last=True)


def test_torchruns_variables_give_the_rank(built, monkeypatch):
    expected = rows(loader(built["raw"], rank=1, world_size=2))
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UsageError, match="Pass rank="):
        len(loader(built["raw"]))
    monkeypatch.setenv("RANK", "1")
    assert rows(loader(built["raw"])) == expected
    assert len(rows(loader(built["raw"], world_size=1))) == 70


@pytest.mark.parametrize(
    "names",
    [
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
    ],
)
def test_the_tasks_of_srun_and_mpirun_share_an_epoch(built, monkeypatch, recwarn, names):
    expected = rows(loader(built["raw"], rank=1, world_size=2))
    monkeypatch.setenv(names[0], "1")
    monkeypatch.setenv(names[1], "2")
    assert rows(loader(built["raw"], world_size=2)) == expected
    assert len(rows(loader(built["raw"], world_size=1))) == 70
    assert not recwarn
    with pytest.warns(UserWarning, match=f"{names[1]} is 2.*world_size=1"):
        assert rows(loader(built["raw"])) == expected
    monkeypatch.setenv("RANK", "0")  # As when the task starts torchrun.
    monkeypatch.setenv("WORLD_SIZE", "1")
    assert len(rows(loader(built["raw"]))) == 70


@pytest.mark.parametrize(
    "more", [{"SLURM_NTASKS": "4"}, {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "4000"}]
)
def test_a_lone_script_in_a_slurm_job_reads_everything(built, monkeypatch, more):
    for name, value in ({"SLURM_PROCID": "0"} | more).items():
        monkeypatch.setenv(name, value)
    assert len(rows(loader(built["raw"]))) == 70
