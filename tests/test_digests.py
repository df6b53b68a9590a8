"""Every built-in recipe gives the recorded shards, batches and fingerprint, in both formats.

After a change that is meant to alter them, record them anew: `python -m tests.test_digests`.
"""

import hashlib
import json
import tempfile
from pathlib import Path

import pytest

from tests.datasets import build, digests
from tests.store.make_version import passes, tiny_jobs

RECORDED = Path(__file__).with_name("digests.json")
COUNTS = ("train", 5), ("val", 2)
STORAGES = {"wds": "raw", "zarr": "packed"}


def short(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def measure(job, format, out):
    build(out=out, format=format, image=STORAGES[format], **job)
    files = digests(out)
    shards = {name: sha for name, sha in files.items() if not name.endswith(".json")}
    batches = {
        name: [str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()]
        for name, array in passes(out).items()
    }
    receipt = json.loads(next(out.rglob("train-00000.json")).read_bytes())
    return {"shards": short(shards), "batches": short(batches), "fingerprint": receipt["job"][:16]}


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    return tiny_jobs(tmp_path_factory.mktemp("sources"), COUNTS)


@pytest.mark.parametrize(("name", "recorded"), json.loads(RECORDED.read_bytes()).items())
def test_a_build_gives_what_was_recorded(jobs, tmp_path, name, recorded):
    recipe, format = name.split()
    assert measure(jobs[recipe], format, tmp_path) == recorded


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = {
            f"{recipe} {format}": measure(job, format, Path(scratch, recipe, format))
            for recipe, job in tiny_jobs(Path(scratch), COUNTS).items()
            for format in STORAGES
        }
    RECORDED.write_text(json.dumps(found, indent=2) + "\n")
