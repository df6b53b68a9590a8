"""The course of a build: lock the destination, set it up, run the tasks, write the manifest.

After any step, the destination names the files that are precomp's, and is either whole or plainly
unfinished. Parts run side by side, and take turns for the first and last steps.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec

from precomp.building import lock
from precomp.building.assembly import make_manifest
from precomp.building.console import Console
from precomp.building.destination import NOTES
from precomp.building.executor import Executor, Routine
from precomp.building.plan import Plan
from precomp.building.survey import (
    REPLACING,
    Survey,
    check_allowed,
    dataset_paths,
    receipt_paths,
    survey,
)
from precomp.building.tally import Tally
from precomp.building.task import Receipt, Task, check_task, run_task
from precomp.errors import DataError
from precomp.store.files import write_file
from precomp.store.formats import STORES
from precomp.store.manifest import JOB, MANIFEST, pretty_json, write_manifest
from precomp_schemas.manifest import Manifest, Problem


def carry_out(plan: Plan, execute: Executor, console: Console) -> Manifest | Survey:
    """The manifest, or what is there if other parts have tasks left."""
    out, part = plan.options.out, plan.options.schedule.part
    with lock.claim(out, plan.tasks[0].job, part, console.remark) as mark:
        course = _Course(plan, part.share(plan.tasks), mark, execute, console)
        found = course.begin()
        if found.finished:  # Another build ended meanwhile.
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
class _Course:
    plan: Plan
    tasks: Sequence[Task]
    """This part's."""
    mark: str
    execute: Executor
    console: Console

    def begin(self) -> Survey:
        if not self.plan.options.schedule.part.whole:
            found = survey(self.plan)
            begun = JOB in found.sizes and MANIFEST not in found.sizes
            if found.old and begun and not (found.replaces or found.stale):
                return found  # Most parts find all set up, and need not queue.
        with lock.turn(self.plan.options.out, self.console.remark):
            found = survey(self.plan)
            if not found.finished:
                check_allowed(self.plan, found)
                if found.old_bytes:
                    self.run(check_task, "Checking", self.plan.tasks, found)
                    lock.check_held(self.plan.options.out, self.mark)
                self._set_up(found)
            return found

    def _set_up(self, found: Survey) -> None:
        plan, out = self.plan, self.plan.options.out
        if found.old and found.replaces:
            out.write({JOB: pretty_json(found.old), REPLACING: b""})
            out.remove([MANIFEST])
            out.remove([*dataset_paths(found.old), *receipt_paths(found.old)])
        if found.replaces or not found.old:
            out.staging.sweep()
        notes = {JOB: pretty_json(plan.job)}
        if found.manifest:
            receipts = found.done | {name: each.receipt for name, each in found.repairs.items()}
            notes |= {task.receipt_path: pretty_json(receipts[task.name]) for task in plan.tasks}
        out.write(notes)
        out.remove([task.receipt_path for task in plan.tasks if task.name in found.stale])
        out.remove([REPLACING])
        out.remove([MANIFEST])

    def run(self, routine: Routine, doing: str, tasks: Sequence[Task], found: Survey) -> None:
        tallies = self._tallies(found.done)
        left = [
            replace(task, mark=self.mark, repair=found.repairs.get(task.name))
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

    def end(self) -> Manifest | Survey:
        """Each part looks after its last receipt is written, so the last of them sees all."""
        plan, out = self.plan, self.plan.options.out
        if not plan.options.schedule.part.whole and not (found := self._look()).whole:
            return found
        with lock.turn(out, self.console.remark):
            found = self._look()
            if found.finished or not found.whole:
                return found.finished or found
            out.staging.sweep()
            manifest = make_manifest(plan, found.done)
            with out.staging.stage(NOTES) as stage:
                groups = STORES[manifest.format].group_files(manifest)
                files = tuple(write_file(stage, path, data) for path, data in groups.items())
                manifest = msgspec.structs.replace(manifest, files=files)
                write_manifest(stage, manifest)
                out.publish(stage, groups)
                out.publish(stage, [MANIFEST])
            return manifest

    def _look(self) -> Survey:
        found = survey(self.plan, ending=True)
        if lost := [task.name for task in self.tasks if task.name not in found.done]:
            raise DataError(
                f"Files of the task {lost[0]} were deleted from {self.plan.options.out} while the "
                "build ran, or were changed. Run the same command to go on."
            )
        self._tallies(found.done)
        return found

    def _tallies(self, done: dict[str, Receipt]) -> dict[str, Tally]:
        """Of every part's finished tasks. Raises if too many samples are bad."""
        tallies = self.plan.tallies()
        for task in self.plan.tasks:
            if task.name in done:
                tallies[task.split].add(done[task.name].bad_samples)
        return tallies
