import errno
import gc
import itertools
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from precomp import DataError, Evaluator, UsageError
from precomp.loading.shards import remote_feed
from precomp.loading.shards.remote import RemoteSplit
from precomp.store.disk.locks import FileLock
from precomp.store.remote import cache as cache_module
from tests.datasets import build, document, loader, manifest, snippets, write
from tests.servers import FAULTS, impatient
from tests.threads import still_running

SAMPLES = 130


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    """33 small shards a view in `train`, and 4 in `val`."""
    root = tmp_path_factory.mktemp("remote")
    for split, count in {"train": SAMPLES, "val": 13}.items():
        values = document(count)
        for annotation in values["annotations"]:
            annotation["area"] = 2400
        write(root / "coco" / split / "labels.json", values)
    with pytest.MonkeyPatch.context() as patch:
        tasks = property(lambda plan: -(-len(plan.selection.records) // 4))
        patch.setattr("precomp.building.plan.SplitPlan.task_count", tasks)
        return {
            name: build(root / "coco", root / name, format=name, views=views, image="packed")
            for name, views in [("wds", 2), ("zarr", 1)]
        }


@pytest.fixture
def local(datasets):
    return datasets["wds"]


@pytest.fixture(autouse=True)
def short_wait(monkeypatch):
    monkeypatch.setattr(remote_feed, "_WAIT_FOR_OTHERS", 0.02)


@pytest.fixture
def one_epoch(monkeypatch):
    """Count only the first epoch's downloads and claims."""
    monkeypatch.setattr(RemoteSplit, "reads_ahead", lambda *_: False)


def view_size(local):
    shards = manifest(local)["splits"]["train"]["shards"]
    return sum(file["size"] for shard in shards if not shard["view"] for file in shard["files"])


def check(batches, local, epoch=0, whole=True):
    """Each row is the local loader's for that sample. Returns their order."""
    reference = loader(local, shuffle=False)
    reference.set_epoch(epoch)
    (right,) = reference
    order = []
    for batch in batches:
        index = batch["index"][batch["valid"]]
        order += index.tolist()
        assert batch.keys() == right.keys()
        for key, value in batch.items():
            assert np.array_equal(value[batch["valid"]], right[key][index]), key
    assert not whole or sorted(order) == list(range(SAMPLES))
    return order


def stored(cache):
    """Under the cache's lock, since a walk that passes an eviction may count old and new."""
    cache.mkdir(exist_ok=True)
    with FileLock(cache / "precomp.lock") as lock:
        lock.take(threading.Event())
        return sum(os.path.getsize(f"{at}/{n}") for at, _, names in os.walk(cache) for n in names)


def in_use(cache):
    return [path for path in cache.glob("*/use.lock") if not FileLock(path).try_take()]


def test_an_epoch_is_right_through_faults_in_a_quarter_of_the_room(
    local, serve, tmp_path, monkeypatch, caplog
):
    impatient(monkeypatch)
    bound, sizes, tries, numbers = view_size(local) // 4, [], {}, itertools.count()

    def fault(request):
        sizes.append(stored(tmp_path))
        # Each tar meets two faults in a row, and the stalls are few since they take time.
        if request.method == "GET" and request.path.endswith(".tar"):
            n = next(numbers) if request.path not in tries else 0
            first = [FAULTS[n % 3], FAULTS[-1] if n % 8 == 0 else "cut"]
            return next(tries.setdefault(request.path, iter(first)), None)

    batches = list(
        loader(serve(local, fault).url, batch_size=4, cache=tmp_path, cache_size=bound, threads=3)
    )
    check(batches, local)
    assert len(tries) == 33
    assert bound / 2 < max(*sizes, stored(tmp_path)) <= bound
    assert "one by one" not in caplog.text


@pytest.mark.parametrize("format", ["wds", "zarr"])
@pytest.mark.usefixtures("one_epoch")
def test_four_ranks_download_little_more_than_their_shares(datasets, serve, tmp_path, format):
    local, batches = datasets[format], []
    for rank in range(4):
        server = serve(local)
        with loader(server.url, batch_size=4, rank=rank, world_size=4) as each:
            own = list(each)
        assert len(own) == len(each) == 9
        assert server.sent() - server.sent("manifest.json") <= 1.3 * view_size(local) / 4
        batches += own
    check(batches, local)


@pytest.mark.parametrize("shards", [1.2, 8])
def test_ranks_in_step_share_a_tight_cache(local, serve, tmp_path, shards):
    """As under DDP, no rank goes on before all have their batch."""
    bound, sizes = int(view_size(local) / 32 * shards), []
    server = serve(local)
    step = threading.Barrier(4, lambda: sizes.append(stored(tmp_path)), timeout=120)

    def train(rank):
        options = {"rank": rank, "world_size": 4, "cache": tmp_path, "cache_size": bound}
        return [(batch, step.wait())[0] for batch in loader(server.url, batch_size=3, **options)]

    with ThreadPoolExecutor(4) as pool:
        check(itertools.chain(*pool.map(train, range(4))), local)
    assert 0 < max(sizes) <= bound
    assert server.sent() - server.sent("manifest.json") <= 1.3 * view_size(local)


@pytest.mark.parametrize(("format", "ranges"), [("wds", True), ("wds", False), ("zarr", True)])
def test_the_order_depends_on_neither_cache_nor_threads_nor_batches(
    datasets, serve, tmp_path, caplog, format, ranges
):
    local = datasets[format]
    url, ranks = serve(local, ranges=ranges).url, {"rank": 1, "world_size": 4}
    roomy = check(loader(url, batch_size=5, threads=1, **ranks), local, whole=False)
    assert not caplog.text
    tight = loader(
        url, "train", 16, threads=3, cache=tmp_path, cache_size=view_size(local) // 25, **ranks
    )
    assert check(tight, local, whole=False) == roomy
    assert caplog.text.count("fetched one by one") == 1


@pytest.mark.usefixtures("one_epoch")
def test_the_docs_python_reads_from_s3_and_epochs_turn_through_the_views(local, bucket, tmp_path):
    (code,) = snippets("docs/remote.md")
    url, names = bucket.upload(local), {}
    exec(code.replace("s3://my-bucket/coco", url).replace("/scratch/precomp", str(tmp_path)), names)
    assert len(names["batch"]["index"]) == SAMPLES % 32
    assert stored(tmp_path) == view_size(local)

    remote = loader(url, batch_size=8, rank=2, world_size=8)
    assert check(remote, local, 0, False) != check(remote, local, 1, False)
    assert remote.source(7) == loader(local).source(7)


@pytest.mark.usefixtures("one_epoch")
def test_a_resume_is_exact_and_fetches_only_what_is_left(local, serve, tmp_path):
    options = {"batch_size": 4, "rank": 1, "world_size": 2}
    first, states, batches = loader(serve(local).url, **options), [], []
    first.set_epoch(1)
    for batch in first:
        batches.append(batch)
        states.append(first.state_dict())
    for done in (1, 9, 16):
        server = serve(local)
        resumed = loader(server.url, cache=tmp_path / str(done), **options)
        resumed.load_state_dict(states[done - 1])
        np.testing.assert_equal(list(resumed), batches[done:])
    assert server.sent(".tar") < view_size(local) / 30
    other = loader(server.url, batch_size=4, rank=0, world_size=3)
    with pytest.raises(UsageError, match=r"on 2 ranks.* Resume on 2.*strict=False"):
        other.load_state_dict(states[3])
    other.load_state_dict(states[-1])
    check(other, local, 2, whole=False)


@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
def test_a_cache_that_is_harmed_in_mid_pass_is_mended(local, serve, tmp_path, harm):
    cache = tmp_path / "cache"
    remote = loader(serve(local).url, batch_size=1, threads=1, cache=cache, rank=0, world_size=4)
    list(remote)
    remote.set_epoch(0)
    batches = iter(remote)
    first = next(batches)
    for file in list(cache.rglob("*.tar")):
        if harm == "cut":
            os.truncate(file, 100)
        elif harm == "flip":
            with file.open("r+b") as stream:
                stream.write(b"\1" * (file.stat().st_size // 2))
    if harm == "remove":
        shutil.rmtree(cache, ignore_errors=True)
    assert len(check([first, *batches], local, whole=False)) == 33


def test_the_next_epoch_is_downloaded_before_this_one_ends(local, serve):
    first_shard = threading.Event()

    def note(request):
        if request.method == "GET" and "view01" in request.path:
            first_shard.set()

    server = serve(local, note)
    with loader(server.url, batch_size=1, threads=1) as remote:
        batches = iter(remote)
        taken = list(itertools.islice(batches, SAMPLES - 3))  # The queue ends within the epoch.
        assert first_shard.wait(60)
        check([*taken, *batches], local)
        begun = {r.path for r in server.requests if r.method == "GET" and "view01" in r.path}
        assert len(begun) <= 2 * (2 + remote_feed.AHEAD)
        check(remote, local, 1)
    assert server.sent(".tar") <= 2 * view_size(local) * 1.05


def test_a_loader_that_rests_leaves_room_for_one_that_runs(local, serve, tmp_path, caplog):
    shards = manifest(local)["splits"]["train"]["shards"]
    room = 14 * max(sum(file["size"] for file in shard["files"]) for shard in shards)
    options = {"batch_size": 2, "cache": tmp_path, "cache_size": room, "rank": 0, "world_size": 1}
    train, other = (loader(serve(local).url, seed=seed, **options) for seed in (0, 1))
    for _ in range(2):
        list(other)
        list(train)
    assert in_use(tmp_path)
    assert "one by one" not in caplog.text


def test_in_a_tight_cache_nothing_is_held_between_epochs(local, serve, tmp_path):
    server = serve(local)
    list(loader(server.url, batch_size=4, cache=tmp_path, cache_size=view_size(local) // 4))
    assert not [r for r in server.requests if r.method == "GET" and "view01" in r.path]


def test_a_failure_in_the_next_epoch_is_raised_only_there(local, serve):
    server = serve(local, lambda r: 403 if r.method == "GET" and "view01" in r.path else None)
    remote = loader(server.url, batch_size=4)
    check(remote, local)
    with pytest.raises(DataError, match=r"view01.*403"):
        list(remote)


def test_a_warm_cache_downloads_nothing(local, serve):
    server = serve(local)
    np.testing.assert_equal(list(loader(server.url, "val", 4)), list(loader(local, "val", 4)))
    server.requests.clear()
    list(loader(server.url, "val"))
    assert server.sent() == server.sent("manifest.json")


def test_a_full_disk_is_a_warning(local, serve, monkeypatch, caplog):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache_module, "_download", full)
    check(loader(serve(local).url, rank=0, world_size=8), local, whole=False)
    assert caplog.text.count("No space left") == 1


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize("status", [403, 404])
def test_a_lasting_failure_names_the_object(local, serve, status, method):
    path = "val/view00-00002.tar"

    def fault(request):
        return status if request.path == path and request.method in (method, "GET") else None

    server = serve(local, fault)
    with pytest.raises(DataError, match=f"{server.url}/{path}: {status}"):
        list(loader(server.url, "val", 2))
    if method == "GET":
        assert sorted(r.method for r in server.requests if r.path == path) == ["GET", "HEAD"]


def test_a_damaged_object_is_named_however_it_is_read(local, serve, tmp_path):
    copy = shutil.copytree(local, tmp_path / "copy")
    file = copy / "val/view00-00000.tar"
    file.write_bytes(b"\1" * file.stat().st_size)
    server = serve(copy)
    for read in (list, lambda remote: remote.source(0)):
        with pytest.raises(DataError, match=f"{server.url}/val/view00-00000.tar .*its checksum"):
            read(loader(server.url, "val"))


@pytest.mark.parametrize("ranges", [True, False])
def test_sources_do_not_cost_a_shard_each(local, serve, ranges):
    server = serve(local, ranges=ranges)
    remote, near = loader(server.url), loader(local)
    assert [request.path for request in server.requests] == ["manifest.json"]
    for index in np.random.default_rng(0).permutation(24):
        assert remote.source(index) == near.source(index)
    tars = {local / request.path for request in server.requests if request.path.endswith(".tar")}
    assert server.sent(".tar") <= sum(map(os.path.getsize, tars)) * (0.02 if ranges else 1)


@pytest.mark.parametrize("format", ["wds", "zarr"])
@pytest.mark.usefixtures("one_epoch")
def test_scores_are_the_local_ones_and_need_little_more_than_the_pass(
    datasets, serve, tmp_path, format
):
    def scores(each, between=lambda: None):
        evaluator = Evaluator(each)
        for batch in each:
            evaluator.update(batch, batch)
        between()
        return evaluator.compute()

    server, sent = serve(datasets[format]), []

    def evict():
        shutil.rmtree(tmp_path)
        sent.append(server.sent())

    remote = loader(server.url, "val", 4, cache=tmp_path)
    np.testing.assert_equal(scores(remote, evict), scores(loader(datasets[format], "val", 4)))
    assert 0 < server.sent() - sent[0] < 0.1 * sent[0]


@pytest.mark.parametrize("end", ["whole", "drop_last", "close", "break"])
def test_however_a_pass_ends_its_shards_and_threads_are_let_go(local, serve, tmp_path, end):
    before = set(threading.enumerate())
    options = {"drop_last": end == "drop_last", "rank": 0, "world_size": 4}
    remote = loader(serve(local).url, batch_size=5, cache=tmp_path, **options)
    gc.disable()
    try:
        batches = iter(remote)
        next(batches)
        assert in_use(tmp_path)
        if end == "close":
            remote.close()
        elif end == "break":
            del batches
        else:
            list(batches)
            remote.close()  # Until then, it holds the next epoch's first shards.
        assert not still_running("precomp", but=before)
        assert not in_use(tmp_path)
    finally:
        gc.enable()


def test_neither_close_nor_exit_waits_for_a_stalled_download(local, serve):
    server = serve(local, lambda request: "stall" if request.path.endswith(".tar") else None)
    code = f"""
import os, time, precomp.store.remote.client
from pathlib import Path
precomp.store.remote.client.TIMEOUT = 3600
for name in ("closed", "left"):
    cache = Path(os.environ["XDG_CACHE_HOME"], name)
    loader = precomp.Loader({server.url!r}, tensors="numpy", cache=cache)
    batches = iter(loader)
    while not list(cache.rglob("*.tar")):
        time.sleep(0.01)
    if name == "closed":
        loader.close()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=240)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_copy_for_a_spawned_rank_keeps_the_credentials(local, serve):
    server = serve(local, lambda request: None if request.query == "sig=hush" else 403)
    copy = pickle.loads(pickle.dumps(loader(f"{server.url}?sig=hush", "val")))
    np.testing.assert_equal(list(copy), list(loader(local, "val")))


def test_a_cache_that_cannot_serve_is_refused(local, serve, tmp_path):
    url = serve(local).url
    with pytest.raises(UsageError, match=r"cannot hold even one shard.* Give it \d+.* kB"):
        loader(url, cache_size="1kB")
    for wrong in ("s3://bucket/cache", True):
        with pytest.raises(UsageError, match="on a local disk"):
            loader(url, cache=wrong)
    Path(tmp_path, "file").touch()
    with pytest.raises(UsageError, match=r"Cannot keep a cache in .*file"):
        list(loader(url, cache=tmp_path / "file"))


def test_a_state_is_refused_when_the_ranks_turn_out_to_be_others(local, serve, monkeypatch):
    first = loader(serve(local).url, batch_size=2)
    next(iter(first))
    second = loader(first._opened.root, batch_size=2)
    second.load_state_dict(first.state_dict())
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    spawned = pickle.loads(pickle.dumps(second))
    for _ in range(2):
        with pytest.raises(UsageError, match="Resume on 1"):
            iter(spawned)


def test_close_does_not_wait_for_the_check_of_sizes(local, serve, monkeypatch):
    asked = threading.Event()

    def fail(request):
        if not request.path.endswith(".json"):
            asked.set()
            return 503

    batches = loader(serve(local, fail).url)
    monkeypatch.setattr("precomp.store.remote.retries.PAUSES", (600,))
    iter(batches)
    asked.wait()
    closing = threading.Thread(target=batches.close, daemon=True)
    closing.start()
    closing.join(60)
    assert not closing.is_alive()
