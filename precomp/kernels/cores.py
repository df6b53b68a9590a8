"""This module finds the cores and the memory that this process may use."""

import os
import re
from pathlib import Path


def usable_cores() -> int:
    """Return the number of cores that a scheduler such as SLURM has left to this process."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def available_memory() -> int:
    """Return the bytes that Linux could give the page cache, within this job's cgroup limits."""
    sizes = [1024 * int(n) for n in re.findall(r"MemAvailable: +(\d+)", _text("/proc/meminfo"))]
    for version_1, group in re.findall(r"(?m)^\d+:(memory)?:/(.*)", _text("/proc/self/cgroup")):
        name = "memory.limit_in_bytes" if version_1 else "memory.max"
        for folder in (Path(group), *Path(group).parents):
            limit = _text(Path("/sys/fs/cgroup", version_1, folder, name)).strip()
            sizes += [int(limit)] if limit.isdecimal() else []
    return min(sizes, default=0)


def _text(path: Path | str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
