import google_crc32c
import numba
import numpy as np

from precomp.kernels.checksum import checksum


def test_a_kernels_checksum_is_the_librarys_at_every_length_and_alignment():
    compiled = numba.njit(lambda address, size: checksum(address, size))
    random = np.random.default_rng(0)
    data = random.integers(0, 256, 600_000, np.uint8)
    for size in [*range(1700), *random.integers(1700, 599_000, 30).tolist()]:
        part = data[random.integers(200) :][:size]
        assert compiled(part.ctypes.data, size) == google_crc32c.value(part.tobytes()), size
