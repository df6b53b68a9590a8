"""This module reports the progress of an unfinished build, from its job and its receipts."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import msgspec

from precomp.errors import DataError
from precomp.reports.summary import FORMAT_NAMES
from precomp.store.manifest import MANIFEST, read_job, receipt_names
from precomp.store.remote import Root
from precomp.text.formatting import table
from precomp_schemas.manifest import Job


@dataclass(frozen=True)
class Progress:
    job: Job
    done: dict[str, int]
    """This counts the finished tasks of each split."""

    def json(self) -> dict[str, Any]:
        job = self.job
        splits = {
            name: {"views": inputs.views, "tasks": inputs.tasks, "tasks_done": self.done[name]}
            for name, inputs in job.inputs.items()
        }
        values = {"format": job.format, "source": job.source, "recipe": job.recipe}
        return {"finished": False, **msgspec.to_builtins(values), "splits": splits}

    def lines(self, root: Root) -> list[str]:
        job, rows = self.job, [["split", "views", "tasks done", ""]]
        for name, inputs in job.inputs.items():
            done = self.done[name]
            counts = str(inputs.views), f"{done:,} of {inputs.tasks:,}"
            rows.append([name, *counts, f"{100 * done // inputs.tasks}%"])
        return [
            f"{root}: an unfinished build of {FORMAT_NAMES[job.format]}",
            f"  from the source {job.source}, with the recipe {job.recipe.name}",
            *table(rows),
            "To resume",
            f"  Run the same `precomp build {job.source}` command again. It keeps what is done.",
            "  A build in parts is complete when its last --part ends.",
        ]


def read_progress(root: Root) -> Progress | None:
    """Return the progress of the unfinished build in `root`, or None if none can be read."""
    try:
        job = None if (root / MANIFEST).exists() else read_job(root)
        names = receipt_names(root) if job else None
    except (DataError, OSError):
        return None
    if job is None or names is None:
        return None
    done = Counter(name.rpartition("-")[0] for name in names)
    return Progress(job, {name: min(done[name], each.tasks) for name, each in job.inputs.items()})
