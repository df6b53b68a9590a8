"""Builds that are stopped from outside."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from precomp import DataError
from precomp.building.executors.local import execute
from tests.datasets import ROOT, SMALL

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it finds workers in /proc")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def children(pid):
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if int(stat.read_text().rpartition(")")[2].split()[1]) == pid:
                found.append(int(stat.parent.name))
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "number", "status", "message"),
    [
        ("parent", signal.SIGINT, 130, "The same command goes on"),
        ("parent", signal.SIGTERM, 143, ""),
        ("worker", signal.SIGKILL, 1, "A worker was killed by signal 9"),
    ],
)
def test_a_stopped_build_leaves_no_worker_and_no_temporary_file(
    source, tmp_path, victim, number, status, message
):
    command = [sys.executable, "-m", "precomp_cli", "build", "coco", f"--src={source}"]
    command += [f"--out={tmp_path}", "--views=100", "--workers=2"]
    command += [f"--set={key}={value}" for key, value in SMALL.items()]
    with subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background jobs inherit an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        wait_for(lambda: len(children(parent.pid)) == 2)
        workers = children(parent.pid)
        wait_for(lambda: any(tmp_path.glob(".precomp/staging/train-*/train/*")))
        os.kill(parent.pid if victim == "parent" else workers[0], number)
        printed = parent.communicate(timeout=60)[1]
    assert parent.returncode == status
    assert message in printed
    assert "Traceback" not in printed
    assert not any(map(alive, workers))
    assert not [*tmp_path.glob(".precomp/staging/*"), *tmp_path.glob(".precomp/locks/*")]
    assert not (tmp_path / "manifest.json").exists()


@pytest.mark.slow
def test_workers_die_with_their_parent_in_the_middle_of_a_sample(source, tmp_path):
    script = (
        "import os, sys; from tests.building.tiny import Stall, build\n"
        "os.environ.update(STALL_IN=sys.argv[1], STALL_SPARES=str(os.getpid()))\n"
        "build(*sys.argv[2:], targets=[Stall()], workers=2)"
    )
    (stalled := tmp_path / "stalled").mkdir()
    command = [sys.executable, "-c", script, stalled, source, tmp_path / "out"]
    with subprocess.Popen(command, cwd=ROOT) as parent:
        try:
            wait_for(lambda: len(os.listdir(stalled)) == 2)
        finally:
            parent.kill()
    wait_for(lambda: not any(map(alive, os.listdir(stalled))))


def test_a_dead_worker_is_noticed_though_a_fork_of_it_keeps_its_pipe_open():
    def die(task, report):
        if not os.fork():
            report.__self__.poll(None)  # Until the parent closes the pipe.
        os._exit(7)

    task = SimpleNamespace(records=[SimpleNamespace(file="1.png")])
    with pytest.raises(DataError, match=r"ended with status 7 while it worked on 1\.png"):
        execute(2, die, [task, task], print)
