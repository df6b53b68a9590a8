"""Builds that are stopped from outside."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.datasets import SMALL, build, digests

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it finds workers in /proc")

VIEWS = 40


@pytest.fixture(scope="module")
def clean(source, tmp_path_factory):
    return digests(build(source, tmp_path_factory.mktemp("clean"), views=VIEWS))


def wait_for(condition):
    deadline = time.monotonic() + 60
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


@pytest.mark.parametrize(
    ("victim", "number", "status", "message"),
    [
        ("parent", signal.SIGINT, 130, "The same command goes on"),
        ("parent", signal.SIGTERM, 143, ""),
        ("parent", signal.SIGKILL, -9, ""),
        ("worker", signal.SIGKILL, 1, "A worker was killed by signal 9"),
    ],
)
def test_a_stopped_build_leaves_no_worker_and_a_rerun_gives_the_same_bytes(
    source, clean, tmp_path, victim, number, status, message
):
    command = [sys.executable, "-m", "precomp_cli", "build", "coco", f"--src={source}"]
    command += [f"--out={tmp_path}", f"--views={VIEWS}", "--workers=2"]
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
    wait_for(lambda: not any(map(alive, workers)))
    assert not (tmp_path / "manifest.json").exists()
    assert digests(build(source, tmp_path, views=VIEWS)) == clean
