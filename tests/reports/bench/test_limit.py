import numpy as np
import pytest

from precomp.reports.bench.limit import read_and_write


@pytest.mark.parametrize("seed", range(20))
def test_the_limit_reads_every_line_of_the_members_and_writes_just_the_batch(seed):
    random = np.random.default_rng(seed)
    samples, length = 3, 64 * int(random.integers(1, 200))
    members = [
        [random.integers(256, size=random.choice([0, 1, 64, 513, 9000]), dtype="u1") for _ in "abc"]
        for _ in range(samples)
    ]
    memory = np.zeros(samples * length + 256, np.uint8)
    start = 64 + -memory.ctypes.data % 64
    out = memory[start : start + samples * length].reshape(samples, length)
    addresses = np.array([[each.ctypes.data for each in row] for row in members])
    sizes = np.array([[len(each) for each in row] for row in members])

    total = read_and_write(addresses, sizes, out)
    assert total == sum(int(each[::64].sum()) for row in members for each in row)
    assert (out.view(np.uint32) == 1).all()
    assert memory.sum() == out.sum()
