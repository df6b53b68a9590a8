import errno
import fcntl
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from precomp import DataError
from precomp.building import task
from precomp.building.executors.schedule import Part
from precomp.building.output import lock
from precomp.building.output.bucket import Bucket
from precomp.building.output.folder import Folder
from precomp.store.remote import parse_url
from tests.building.tiny import build, contents


@pytest.fixture(params=["folder", "folder without flock", "bucket"])
def out(request, tmp_path, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    if request.param == "bucket":
        return Bucket(parse_url(f"{request.getfixturevalue('bucket').url}/shards"))
    if request.param == "folder without flock":
        monkeypatch.setattr(fcntl, "flock", unsupported)
    return Folder(tmp_path)


def claim(out, remark=print):
    return lock.claim(out, "0" * 64, Part(), remark)


def test_a_running_build_keeps_another_out_until_it_ends(out, monkeypatch):
    monkeypatch.setattr(lock, "_GRACE", 0.1)
    monkeypatch.setattr(lock, "_RENEWALS", 100)
    with claim(out), pytest.raises(DataError, match="Another build is writing"), claim(out):
        pass
    monkeypatch.setattr(lock, "_RENEWALS", 1)
    with claim(out) as mark:
        assert out.sizes([mark])


def test_the_mark_of_a_build_that_died_elsewhere_runs_out(out, monkeypatch):
    monkeypatch.setattr(lock, "_GRACE", 0)
    monkeypatch.setattr(lock, "LEASE", 0.5)
    dead = f"{lock.LOCKS}/1-00.1111-1-1.elsewhere"
    out.write({dead: b""})
    with claim(out):
        assert not out.sizes([dead])


def test_a_free_flock_proves_nothing_about_another_machine(tmp_path):
    """On some cluster file systems, each machine has locks of its own."""

    def stop(line):
        raise InterruptedError(line)

    Folder(tmp_path).write({f"{lock.LOCKS}/1-00.1111-1-1.elsewhere": b""})
    with pytest.raises(InterruptedError, match="Waiting up to 30 s"), claim(Folder(tmp_path), stop):
        pass


def test_a_build_that_died_on_this_machine_is_not_waited_for(tmp_path):
    out = Folder(tmp_path)
    with claim(out) as mark:
        pass
    out.write({mark: b""})
    with claim(out, pytest.fail):
        assert not out.sizes([mark])


def test_turns_are_taken_one_at_a_time(out):
    steps = []

    def take(number):
        with lock.turn(out, print):
            steps.append(number)
            time.sleep(0.01)
            steps.append(number)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(take, range(5)))
    assert [len(list(run)) for _, run in itertools.groupby(steps)] == [2] * 5
    assert out.marks(lock.LOCKS) == {}


def test_a_build_that_has_lost_its_lock_publishes_nothing(src, clean, tmp_path, monkeypatch):
    render = task._render

    def lose(*given):
        for mark in (tmp_path / lock.LOCKS).iterdir():
            mark.unlink()
        return render(*given)

    with monkeypatch.context() as patch, pytest.raises(DataError, match="lost its lock"):
        patch.setattr(task, "_render", lose)
        build(src, tmp_path)
    assert list(contents(tmp_path)) == [".precomp/job.json"]
