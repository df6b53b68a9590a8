import multiprocessing
import os
import sys
import warnings

import torch
import torch.distributed as distributed

from precomp import Loader, normalize
from tests.datasets import build


def train(batches, wrap=lambda model: model):
    torch.manual_seed(0)
    model = torch.nn.Conv2d(3, 6, 8, 8)
    shared, optimizer = wrap(model), torch.optim.SGD(model.parameters(), 0.005)
    for batch in (batch for _ in range(2) for batch in batches):
        error = (shared(normalize(batch["image"])) - batch["heatmaps"]).square()
        loss = (error * batch["loss_mask"]).mean(dim=(1, 2, 3)).sum() / batches.batch_size
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model.weight.detach()


def one_rank(batches, rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/meet", rank=rank, world_size=2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.save(train(batches, torch.nn.parallel.DistributedDataParallel), folder / f"{rank}.pt")
        if rank == 0:
            next(iter(batches))
        list(batches)
    (folder / f"{rank}.txt").write_text("".join(str(each.message) for each in caught))
    distributed.destroy_process_group()


def test_two_ranks_reach_the_weights_of_one_with_the_doubled_batch(source, tmp_path):
    """With an odd number of samples, and a loader that was made before the ranks met.

    Afterwards one rank looks at a batch by itself, which must not pass in silence.
    """
    out = build(source, tmp_path / "shards", limit=37, views=2, split="train")
    batches, context = Loader(out, batch_size=4), multiprocessing.get_context("spawn")
    ranks = [context.Process(target=one_rank, args=(batches, n, tmp_path)) for n in range(2)]
    try:
        for rank in ranks:
            rank.start()
        expected = train(Loader(out, batch_size=8))
        for rank in ranks:
            rank.join(300)
    finally:
        for rank in ranks:
            rank.kill()
    for n in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{n}.pt"), expected, rtol=0, atol=1e-6)
    warned = "".join((tmp_path / f"{n}.txt").read_text() for n in range(2))
    assert warned.count("were lost") == warned.count("epoch 2 ") == warned.count("epoch 3 ") == 1
    assert (train(Loader(out, batch_size=8, seed=1)) - expected).abs().max() > 1e-4
