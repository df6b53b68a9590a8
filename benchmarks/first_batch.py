"""This part times a new process from `import precomp` to its first batch.

A fresh install has no compiled kernels, so its run gets an empty `NUMBA_CACHE_DIR`.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.pagecache import warm
from benchmarks.part import Row, Setup
from benchmarks.workload import openpose_shards

_SCRIPT = """
import sys, time
if sys.argv[2] == "torch":
    import torch
start = time.perf_counter()
import precomp
next(iter(precomp.Loader(sys.argv[1], tensors=sys.argv[2])))
print(time.perf_counter() - start)
"""


def prepare(setup: Setup) -> None:
    openpose_shards(setup, "packed")


def run(setup: Setup) -> Iterator[Row]:
    root = warm(openpose_shards(setup, "packed"))
    with tempfile.TemporaryDirectory(dir=setup.scratch) as cache:

        def seconds(tensors: str) -> float:
            command = [sys.executable, "-c", _SCRIPT, str(root), tensors]
            return float(
                subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": cache})
            )

        first = seconds("numpy")
        yield Row("a fresh install, in seconds", "it compiles the kernels", first, at_most=10)
        for tensors, how in (("numpy", "NumPy batches"), ("torch", "torch is imported already")):
            later = statistics.median(seconds(tensors) for _ in range(3))
            yield Row("a later run, in seconds", how, later, at_most=1)
