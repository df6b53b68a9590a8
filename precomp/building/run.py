"""A build locks its destination, sets it up, runs the tasks, and writes the manifest.

After any step, the destination names the files that are precomp's, and is either whole or plainly
unfinished. Parts run side by side, and take turns for the first and last steps.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from precomp.building.bad_samples import BadSampleCounter
from precomp.building.console import Console
from precomp.building.executors.local import Executor, Routine
from precomp.building.output import lock
from precomp.building.output.existing import (
    PENDING_JOB,
    REPLACING,
    SWITCHING,
    dataset_paths,
    receipt_paths,
    shard_paths,
)
from precomp.building.output.manifest import make_manifest
from precomp.building.output.preflight import check_allowed
from precomp.building.output.receipts import Receipt
from precomp.building.output.status import BuildStatus, read_status
from precomp.building.output.switch import discard_pending, finish_switch, publish_manifest, switch
from precomp.building.plan import Plan
from precomp.building.task import Task, check_task, run_task
from precomp.errors import DataError
from precomp.store.manifest import JOB, MANIFEST, pretty_json
from precomp_schemas.manifest import Manifest, Problem


def run_build(plan: Plan, execute: Executor, console: Console) -> Manifest | BuildStatus:
    """Return the manifest, or the status if other parts have tasks left."""
    out, part = plan.options.out, plan.schedule.part
    with lock.claim(out, plan.digest, part, console.notify) as mark:
        run = _BuildRun(plan, part.share(plan.tasks), mark, execute, console)
        status = run.begin()
        if status.finished:  # Another build ended meanwhile.
            return status.finished
        names = {task.name for task in run.tasks}
        out.staging.sweep(names)
        try:
            run.run(run_task, "Building", run.tasks, status)
        finally:
            with suppress(OSError):
                out.staging.sweep(names)
        return run.end()


@dataclass(frozen=True)
class _BuildRun:
    plan: Plan
    tasks: Sequence[Task]
    """These are this part's tasks."""
    mark: str
    execute: Executor
    console: Console

    def begin(self) -> BuildStatus:
        plan, out = self.plan, self.plan.options.out
        if not plan.schedule.part.whole:
            status = read_status(plan)
            if status.set_up:
                return status  # Most parts find all set up, and need not queue.
        with lock.turn(out, self.console.notify):
            finish_switch(out, self.mark)
            status = read_status(plan)
            if not status.finished:
                check_allowed(plan, status)
                if status.deletes_first and status.old_bytes:
                    self.run(check_task, "Checking", plan.tasks, status)
                    self._check_lock()
                self._clear(status)
                self._set_up(status)
            return status

    def _clear(self, status: BuildStatus) -> None:
        """Delete what is to go before the tasks run."""
        out = self.plan.options.out
        if status.stopped and not status.pending:
            discard_pending(out, status.stopped)
        if (status.stopped if status.pending else status.old) != self.plan.job:
            out.staging.sweep()
        out.remove(status.stale)
        if status.old and status.deletes_first and status.pending:
            out.remove(list(shard_paths(status.old, self.plan.kept)))
        elif status.old and status.deletes_first:
            out.write({JOB: pretty_json(status.old), REPLACING: b""})
            out.remove([MANIFEST])
            out.remove([*dataset_paths(status.old), *receipt_paths(status.old)])

    def _set_up(self, status: BuildStatus) -> None:
        plan, out = self.plan, self.plan.options.out
        out.write({PENDING_JOB if status.pending else JOB: pretty_json(plan.job)})
        out.remove([REPLACING, SWITCHING, *([] if status.pending else [MANIFEST])])

    def _check_lock(self) -> None:
        lock.check_held(self.plan.options.out, self.mark)

    def run(self, routine: Routine, doing: str, tasks: Sequence[Task], status: BuildStatus) -> None:
        counters = self._counters(status.done)
        left = [
            replace(
                task, mark=self.mark, repair=status.repairs.get(task.name), pending=status.pending
            )
            for task in tasks
            if task.name not in status.done
        ]
        if not left:
            return
        total, to_do = (sum(len(task.records) for task in some) for some in (tasks, left))
        with self.console.progress(doing, total - to_do, total) as step:

            def listen(task: Task, problem: Problem | None) -> None:
                if problem:
                    counters[task.split].add([problem])
                step()

            self.execute(routine, left, listen)

    def end(self) -> Manifest | BuildStatus:
        """Write the manifest if all tasks are done. Each part checks after its last receipt."""
        plan, out = self.plan, self.plan.options.out
        if not plan.schedule.part.whole:
            status = read_status(plan, ending=True)
            # This part's files may seem lost while another part switches datasets.
            if not status.whole and not self._lost(status):
                self._counters(status.done)
                return status
        with lock.turn(out, self.console.notify):
            finish_switch(out, self.mark)
            status = read_status(plan, ending=True)
            if status.finished:
                return status.finished
            if lost := self._lost(status):
                raise DataError(
                    f"Files of the task {lost[0]} were deleted from {out} while the build ran, or "
                    "were changed. Run the same command to go on."
                )
            self._counters(status.done)
            if not status.whole:
                return status
            out.staging.sweep()
            manifest = make_manifest(plan, status.done, status.manifest)
            self._check_lock()
            if not (status.pending and status.old):
                return publish_manifest(out, manifest)
            return switch(out, status.old, manifest, self.mark)

    def _lost(self, status: BuildStatus) -> list[str]:
        return [task.name for task in self.tasks if task.name not in status.done]

    def _counters(self, done: dict[str, Receipt]) -> dict[str, BadSampleCounter]:
        """Count the bad samples of every part's finished tasks, and raise if they are too many."""
        counters = self.plan.counters()
        for task in self.plan.tasks:
            if task.name in done:
                counters[task.split].add(done[task.name].bad_samples)
        return counters
