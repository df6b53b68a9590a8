"""Builds that are stopped at any moment."""

import errno
import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest

from precomp import DataError
from precomp.store.disk import files
from tests.building.tiny import FORMATS, TASKS, build, contents, stored
from tests.datasets import ROOT, digests, loader


def dataset(folder):
    return {name: each for name, each in digests(folder).items() if not name.startswith(".")}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_30_seeded_kills_lose_no_dataset_and_a_rerun_gives_the_clean_builds_bytes(
    src, clean, tmp_path, rendered
):
    command = [sys.executable, "-m", "tests.building.output.killer", src, tmp_path]
    kills = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert len(kills) == 30
    statuses = {("parent", "SIGKILL"): -9, ("worker", "SIGKILL"): 1, ("parent", "SIGINT"): 130}
    resumed = 0
    for seed, kill in enumerate(kills):
        out, right = tmp_path / str(seed), clean[kill["format"]]
        assert kill["status"] == statuses[tuple(kill["blow"])], (seed, kill)
        done = [path.stem for path in out.glob(".precomp/pending/receipts/*")]
        if kill["start"] != "empty":
            old = tmp_path / f"{kill['format']} {kill['start']}"
            assert stored(out) in (stored(old), stored(right)), (seed, kill)
            done = TASKS if (out / ".precomp/switching").exists() else done
        elif (out / "manifest.json").exists():
            assert dataset(out) == dataset(right), (seed, kill)
            done = TASKS
        else:
            with pytest.raises(DataError, match=r"unfinished|has no manifest"):
                loader(out)
            done = [path.stem for path in out.glob(".precomp/receipts/*")]
        rendered.clear()
        build(src, out, format=kill["format"], overwrite=kill["start"] != "empty")
        assert contents(out) == contents(right), (seed, kill)
        assert [name for name, _ in rendered] == [name for name in TASKS if name not in done]
        resumed += 0 < len(done) < len(TASKS)
    assert resumed >= 5


def fail_at(patch, step, owner, *methods):
    """The `step`th call of any of the methods finds the disk full."""
    calls = itertools.count()
    for name in methods:

        def failing(*arguments, method=getattr(owner, name)):  # noqa: B008
            if next(calls) == step:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return method(*arguments)

        patch.setattr(owner, name, failing)


@pytest.mark.parametrize(("format", "step"), [("wds", 0), ("wds", 14), ("zarr", 3), ("zarr", 120)])
def test_a_full_disk_leaves_nothing_half_written_and_the_same_command_goes_on(
    src, clean, tmp_path, monkeypatch, format, step
):
    with monkeypatch.context() as patch:
        fail_at(patch, step, files.NewFile, "write")
        with pytest.raises(DataError, match=r"No space left.*same command"):
            build(src, tmp_path, format=format)
    assert contents(tmp_path).items() < contents(clean[format]).items()
    assert contents(build(src, tmp_path, format=format)) == contents(clean[format])


@pytest.mark.parametrize("format", FORMATS)
def test_what_a_killed_build_left_in_its_stages_counts_as_free(
    src, clean, tmp_path, monkeypatch, format
):
    left = tmp_path / ".precomp/staging/train-00001.0123/train/half"
    left.parent.mkdir(parents=True)
    left.write_bytes(bytes(10**6))
    usage = shutil.disk_usage(tmp_path)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert contents(build(src, tmp_path, format=format)) == contents(clean[format])
