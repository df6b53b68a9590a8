"""This script prints the loader's private memory over ten epochs. It needs Linux."""

import json
import re
import sys
import time
from pathlib import Path

from precomp.loading.batches.prefetch import queue_depth

THREADS = 2
_STEP = 0.01
"""A trainer's step takes this many seconds, which lets the queue fill in every epoch."""


def private_bytes() -> int:
    """Return the anonymous memory. Mapped shards are in the page cache, which all ranks share."""
    found = re.search(r"RssAnon:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def main(path: str) -> None:
    before = private_bytes()
    from precomp import Loader  # Numba and LLVM count against the loader.

    loader = Loader(path, batch_size=32, threads=THREADS, tensors="numpy")
    peaks, batch_bytes = [], 0
    for _ in range(10):
        peak = 0
        for batch in loader:
            batch_bytes = max(batch_bytes, sum(array.nbytes for array in batch.values()))
            time.sleep(_STEP)
            peak = max(peak, private_bytes() - before)
        peaks.append(peak)
    # The queue, and the batch that the trainer holds.
    print(json.dumps({"peaks": peaks, "queued": (queue_depth(THREADS) + 1) * batch_bytes}))


if __name__ == "__main__":
    main(sys.argv[1])
