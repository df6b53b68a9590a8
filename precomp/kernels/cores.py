"""This module counts the cores that this process may use."""

import os


def usable_cores() -> int:
    """Return the number of cores that a scheduler such as SLURM has left to this process."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
