"""`python -m tests.building.output.killer SRC FOLDER` kills builds at seeded moments.

Builds and their workers are forks of this process, which has the kernels loaded. A moment is a
count of the operations on files since the build took its lock, so that every kill lands in it.
"""

import functools
import itertools
import json
import mmap
import os
import random
import select
import shutil
import signal
import sys
import traceback
from multiprocessing import get_context
from pathlib import Path

from precomp import DataError
from precomp.building.executors import local as executor
from precomp.building.executors import worker
from tests.building import tiny

KILLS = 30
_EVENTS = {"open", "os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "fcntl.flock"}
_STARTS = ("empty", "another build", "this build")
_BLOWS = (("parent", "SIGKILL"), ("worker", "SIGKILL"), ("parent", "SIGINT"), ("parent", "SIGKILL"))


class _Fork:
    """Stands in for the `Popen` of a worker."""

    made = 0
    """Each process counts in a place of its own: 0 for the parent, then the workers'."""

    def __init__(self, descriptor):
        _Fork.made += 1
        self._process = get_context("fork").Process(
            target=worker.serve, args=(descriptor, os.getpid())
        )
        self._process.start()
        self.kill, self.wait = self._process.kill, self._process.join

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)


def _victim(src, out, options, blow, moment, counts):
    parent, (whom, name) = os.getpid(), blow

    def count(event, arguments):
        if event not in _EVENTS or not (counts[0] or event == "fcntl.flock"):
            return
        working = os.getpid() != parent
        counts[_Fork.made * working] += 1
        due = sum(counts[:-1]) if whom == "parent" else sum(counts[1:-1]) * working
        if due >= moment and not counts[-1]:
            counts[-1] = 1
            os.kill(parent if whom == "parent" else os.getpid(), getattr(signal, name))

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(count)
    try:
        tiny.build(src, out, **options)
    except KeyboardInterrupt:
        return 130
    except DataError as error:
        return 1 if "A worker was killed by signal 9" in str(error) else 2
    return 0


def _run(src, out, options, blow=_BLOWS[0], moment=float("inf")):
    """The exit status, and the operations counted in all processes and in the workers."""
    counts = memoryview(mmap.mmap(-1, 64)).cast("q")  # The last says that the blow has fallen.
    ended, held = os.pipe()
    if not (pid := os.fork()):
        try:
            os._exit(_victim(src, out, options, blow, moment, counts))
        except BaseException:
            traceback.print_exc()
            os._exit(3)
    os.close(held)
    if not select.select([ended], [], [], 120)[0]:
        os.kill(pid, signal.SIGKILL)
        sys.exit(f"The build in {out} hangs, or a worker has outlived it.")
    os.close(ended)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), sum(counts[:-1]), sum(counts[1:-1])


def main(src, folder):
    executor._spawn = _Fork
    for format in tiny.FORMATS:
        other = next(each for each in tiny.FORMATS if each != format)
        (folder / f"{format} empty").mkdir()
        tiny.build(src, folder / f"{format} another build", format=other, seed=1, views=3)
        tiny.build(src, folder / f"{format} this build", format=format)

    def run(name, format, start, workers, *kill):
        out = shutil.copytree(folder / f"{format} {start}", folder / name)
        options = {"format": format, "overwrite": start != "empty", "workers": workers}
        return _run(src, out, options, *kill)

    @functools.cache
    def operations(*case):
        return run(f"counted {case}", *case)[1:]

    kills = []
    cases = itertools.cycle(itertools.product(_BLOWS, _STARTS))
    for seed, (blow, start) in zip(range(KILLS), cases, strict=False):
        draw = random.Random(seed)
        case = draw.choice(tiny.FORMATS), start, 2
        # The count varies a little with which worker makes a folder first.
        moment = draw.randint(1, operations(*case)[blow[0] == "worker"] - 8)
        status = run(str(seed), *case, blow, moment)[0]
        kills.append({"format": case[0], "start": start, "blow": blow, "status": status})
    print(json.dumps(kills))


if __name__ == "__main__":
    with tiny.two_images_a_task():
        main(*map(Path, sys.argv[1:]))
