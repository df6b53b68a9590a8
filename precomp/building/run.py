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
from precomp.building.output.status import BuildStatus, survey
from precomp.building.output.switch import (
    begin_switch,
    discard_pending,
    finish_switch,
    publish_manifest,
)
from precomp.building.plan import Plan
from precomp.building.task import Receipt, Task, check_task, run_task
from precomp.errors import DataError
from precomp.store.manifest import JOB, MANIFEST, pretty_json
from precomp_schemas.manifest import Manifest, Problem


def run_build(plan: Plan, execute: Executor, console: Console) -> Manifest | BuildStatus:
    """Return the manifest, or a survey if other parts have tasks left."""
    out, part = plan.options.out, plan.options.schedule.part
    with lock.claim(out, plan.digest, part, console.remark) as mark:
        course = _Run(plan, part.share(plan.tasks), mark, execute, console)
        found = course.begin()
        if found.finished:  # Only a switch was left, or another build ended meanwhile.
            return found.finished
        names = {task.name for task in course.tasks}
        out.staging.sweep(names)
        try:
            course.run(run_task, "Building", course.tasks, found)
        finally:
            with suppress(OSError):
                out.staging.sweep(names)
        return course.end()


@dataclass(frozen=True)
class _Run:
    plan: Plan
    tasks: Sequence[Task]
    """These are this part's tasks."""
    mark: str
    execute: Executor
    console: Console

    def begin(self) -> BuildStatus:
        plan, out = self.plan, self.plan.options.out
        if not plan.options.schedule.part.whole:
            found = survey(plan)
            begun = found.old == plan.job and JOB in found.sizes and MANIFEST not in found.sizes
            if begun and found.resumes and not found.stale:
                return found  # Most parts find all set up, and need not queue.
        with lock.turn(out, self.console.remark):
            found = survey(plan)
            if found.switching and found.manifest:
                finish_switch(out, found.manifest, self._check_lock)
                found = survey(plan, afresh=False)
            if not found.finished:
                check_allowed(plan, found)
                if found.deletes_first and found.old_bytes:
                    self.run(check_task, "Checking", plan.tasks, found)
                    self._check_lock()
                self._clear(found)
                self._set_up(found)
            return found

    def _clear(self, found: BuildStatus) -> None:
        """Delete what is to go before the tasks run."""
        out = self.plan.options.out
        if not found.resumes:
            if found.stopped:
                discard_pending(out, found.stopped)
            out.staging.sweep()
        if found.old and found.deletes_first and found.pending:
            out.remove(list(shard_paths(found.old, self.plan.kept)))
        elif found.old and found.deletes_first:
            out.write({JOB: pretty_json(found.old), REPLACING: b""})
            out.remove([MANIFEST])
            out.remove([*dataset_paths(found.old), *receipt_paths(found.old)])

    def _set_up(self, found: BuildStatus) -> None:
        plan, out = self.plan, self.plan.options.out
        notes = {PENDING_JOB if found.pending else JOB: pretty_json(plan.job)}
        if found.manifest and found.resumes and not found.pending:
            receipts = found.done | {name: each.receipt for name, each in found.repairs.items()}
            notes |= {task.receipt_path: pretty_json(receipts[task.name]) for task in plan.tasks}
        out.write(notes)
        out.remove([*found.stale, REPLACING, SWITCHING])
        if not found.pending:
            out.remove([MANIFEST])

    def _check_lock(self) -> None:
        lock.check_held(self.plan.options.out, self.mark)

    def run(self, routine: Routine, doing: str, tasks: Sequence[Task], found: BuildStatus) -> None:
        tallies = self._tallies(found.done)
        left = [
            replace(
                task, mark=self.mark, repair=found.repairs.get(task.name), pending=found.pending
            )
            for task in tasks
            if task.name not in found.done
        ]
        if not left:
            return
        total, to_do = (sum(len(task.records) for task in some) for some in (tasks, left))
        with self.console.progress(doing, total - to_do, total) as step:

            def listen(task: Task, problem: Problem | None) -> None:
                if problem:
                    tallies[task.split].add([problem])
                step()

            self.execute(routine, left, listen)

    def end(self) -> Manifest | BuildStatus:
        """Each part looks after its last receipt is written, so the last of them sees all."""
        plan, out = self.plan, self.plan.options.out
        if not plan.options.schedule.part.whole:
            found = survey(plan, ending=True)
            # This part's files may seem lost while another part switches datasets.
            if not found.whole and not self._lost(found):
                self._tallies(found.done)
                return found
        with lock.turn(out, self.console.remark):
            found = survey(plan, ending=True)
            if found.finished:
                return found.finished
            if found.switching and found.manifest:
                return finish_switch(out, found.manifest, self._check_lock)
            if lost := self._lost(found):
                raise DataError(
                    f"Files of the task {lost[0]} were deleted from {out} while the build ran, or "
                    "were changed. Run the same command to go on."
                )
            self._tallies(found.done)
            if not found.whole:
                return found
            out.staging.sweep()
            manifest = make_manifest(plan, found.done, found.manifest)
            self._check_lock()
            if not (found.pending and found.old):
                return publish_manifest(out, manifest)
            begin_switch(out, found.old, manifest)
            return finish_switch(out, manifest, self._check_lock)

    def _lost(self, found: BuildStatus) -> list[str]:
        return [task.name for task in self.tasks if task.name not in found.done]

    def _tallies(self, done: dict[str, Receipt]) -> dict[str, BadSampleCounter]:
        """Count the bad samples of every part's finished tasks, and raise if they are too many."""
        tallies = self.plan.tallies()
        for task in self.plan.tasks:
            if task.name in done:
                tallies[task.split].add(done[task.name].bad_samples)
        return tallies
