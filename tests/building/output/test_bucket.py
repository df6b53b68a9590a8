"""`--out s3://`, against moto."""

import hashlib
import shutil
import tempfile

import pytest

from precomp import DataError, UsageError
from precomp.building import task
from precomp.building.output.bucket import Bucket
from tests.building.tiny import TASKS, build, contents


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


def objects(bucket, prefix="shards"):
    return {name: hashlib.sha256(data).hexdigest() for name, data in bucket.objects(prefix).items()}


def spy(monkeypatch, before):
    """`before(method, key)` comes before each request, but for those that read."""
    request = Bucket._request

    def asking(self, method, **arguments):
        before(method, arguments.get("Key", ""))
        return request(self, method, **arguments)

    monkeypatch.setattr(Bucket, "_request", asking)


@pytest.mark.parametrize("format", ["wds", pytest.param("zarr", marks=pytest.mark.slow)])
def test_a_bucket_gets_a_local_builds_bytes_with_one_task_on_disk_at_a_time(
    src, clean, bucket, scratch, monkeypatch, rendered, capsys, format
):
    puts, stages = [], []

    def note(method, key):
        stages.append(len(list(scratch.iterdir())))
        puts.extend([key] if method == "put_object" and "/locks/" not in key else [])

    spy(monkeypatch, note)
    url = f"{bucket.url}/a [b]*/shards"
    assert build(src, url, format=format) == url
    assert objects(bucket, "a [b]*/shards") == contents(clean[format])
    assert puts[-1].endswith("/manifest.json")
    assert len(puts) == len(set(puts))
    assert (max(stages), list(scratch.iterdir())) == (1, [])
    rendered.clear()
    build(src, url, format=format, quiet=False)
    assert f"{url} is already built" in capsys.readouterr().out
    assert rendered == []


@pytest.mark.slow
def test_workers_and_parts_build_into_a_bucket(src, clean, bucket):
    build(src, f"{bucket.url}/shards", part="2/2", workers=2)
    assert "manifest.json" not in objects(bucket)
    build(src, f"{bucket.url}/shards", part="1/2")
    assert objects(bucket) == contents(clean["wds"])


def test_passing_failures_are_retried_and_after_a_lasting_one_the_build_resumes(
    src, clean, bucket, scratch, monkeypatch, rendered
):
    tried = set()

    def fail(method, key):
        if key.endswith("view01-00002.tar"):
            raise ConnectionResetError
        if key.endswith(".npy") and key not in tried:
            tried.add(key)
            raise TimeoutError

    with monkeypatch.context() as patch:
        spy(patch, fail)
        with pytest.raises(DataError, match=r"Cannot write s3://.*/view01-00002\.tar"):
            build(src, f"{bucket.url}/shards")
    assert objects(bucket).items() < contents(clean["wds"]).items()
    assert not list(scratch.iterdir())
    rendered.clear()
    build(src, f"{bucket.url}/shards")
    assert objects(bucket) == contents(clean["wds"])
    assert [name for name, _ in rendered] == TASKS[2:]


def test_a_task_that_is_stopped_half_way_uploads_nothing(src, bucket, monkeypatch):
    samples = task._samples

    def stop(renderer, record, *rest):
        if record.file.endswith("2.png"):
            raise KeyboardInterrupt
        return samples(renderer, record, *rest)

    monkeypatch.setattr(task, "_samples", stop)
    with pytest.raises(KeyboardInterrupt):
        build(src, f"{bucket.url}/shards")
    assert list(objects(bucket)) == [".precomp/job.json"]


@pytest.mark.slow
def test_an_uploaded_dataset_is_repaired_and_replaced_as_a_folder_is(
    src, clean, bucket, tmp_path, rendered
):
    url = bucket.upload(clean["wds"])
    for key in ("shards/train/mine", "shards-2/manifest.json"):
        bucket.client.put_object(Bucket=bucket.name, Key=key, Body=b"")
    mine = {"train/mine": hashlib.sha256().hexdigest()}
    bucket.client.delete_object(Bucket=bucket.name, Key="shards/train/view01-00003.tar")
    build(src, url)
    assert (objects(bucket), rendered) == (contents(clean["wds"]) | mine, [("train-00003", [1])])
    with pytest.raises(DataError, match=r"views of train were 2 and are now 1.*--overwrite"):
        build(src, url, views=1)
    build(src, url, views=1, overwrite=True)
    assert objects(bucket) == contents(build(src, tmp_path / "fresh", views=1)) | mine
    with pytest.raises(DataError, match=r"shards-2/manifest\.json is in the way"):
        build(src, f"{bucket.url}/shards-2", overwrite=True)


def test_listings_go_past_one_page(src, clean, bucket, monkeypatch, rendered):
    request = Bucket._request

    def short(self, method, **arguments):
        return request(self, method, **arguments, **{"MaxKeys": 5} if "list" in method else {})

    monkeypatch.setattr(Bucket, "_request", short)
    build(src, bucket.upload(clean["wds"]))
    assert rendered == []


def test_too_little_scratch_space_stops_the_build_before_it_writes(src, bucket, monkeypatch):
    usage = shutil.disk_usage(src)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DataError, match=r"scratch until they are uploaded.*TMPDIR"):
        build(src, f"{bucket.url}/shards")
    assert objects(bucket) == {}


def test_a_wrong_address_is_named(src, bucket):
    with pytest.raises(DataError, match="there is no bucket not-made"):
        build(src, "s3://not-made/shards")
    with pytest.raises(UsageError, match=r"and http://127\.0\.0\.1/shards is neither"):
        build(src, "http://me:secret@127.0.0.1/shards")
