"""This part times a cold epoch over HTTP against a plain download of the same files.

The server is another process on loopback, which sends raw `openpose` shards from the page cache.
The plain download writes one view's files to disk and checks nothing, over one connection or over
as many as the loader opens, whichever is faster. The epoch runs from `Loader(url)`
to its last batch, with an empty cache a quarter of the dataset's size on the same disk. All are
timed behind a link of 2 Gbit/s, and with no limit on the server, where the CPU sets the rate.
As an epoch ends, the loader downloads the next one's first shards, which count as time but not as
bytes. So one row times an epoch for each view, as a run would read them.
"""

import multiprocessing
import os
import shutil
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from benchmarks.pagecache import warm
from benchmarks.part import Row, Setup, turns
from benchmarks.workload import VIEWS, openpose_shards
from precomp import Loader
from precomp.loading.shards.remote_feed import AHEAD
from precomp.store.manifest import read_manifest

CASES = {
    "one epoch behind a link of 2 Gbit/s": (250e6, 1),
    "one epoch with no limit": (None, 1),
    f"{VIEWS} epochs with no limit": (None, VIEWS),
}
"""Each case has its link's bytes a second, and its number of epochs."""
ROUNDS = 3
_PIECE = 2**20


class _Link:
    """A link limits all connections together. Time that is not used is lost, as on a wire."""

    def __init__(self, rate: float) -> None:
        self._rate, self._free_at, self._lock = rate, 0.0, threading.Lock()

    def wait(self, size: int) -> None:
        with self._lock:
            now = time.monotonic()
            start = max(self._free_at, now)
            self._free_at = start + size / self._rate
        time.sleep(start - now)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(folder: Path, rate: float | None) -> Iterator[str]:
    link = _Link(rate) if rate else None

    class Handler(SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def copyfile(self, source: Any, outputfile: Any) -> None:
            size = os.fstat(source.fileno()).st_size
            step = _PIECE if link else size
            for start in range(0, size, step):
                count = min(step, size - start)
                if link:
                    link.wait(count)
                self.connection.sendfile(source, start, count)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    with _Server(("127.0.0.1", 0), partial(Handler, directory=str(folder))) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.kill()
            process.join()


def _download(url: str, paths: list[str], folder: Path, connections: int) -> None:
    def save(path: str) -> None:
        piece = memoryview(bytearray(_PIECE))
        with urlopen(f"{url}/{path}") as answer, (folder / Path(path).name).open("wb") as file:
            while size := answer.readinto(piece):
                file.write(piece[:size])

    with ThreadPoolExecutor(connections) as pool:
        list(pool.map(save, paths))


def _epoch(url: str, folder: Path, cache_size: int, epochs: int = 1) -> None:
    with Loader(url, tensors="numpy", cache=folder, cache_size=cache_size) as loader:
        samples = sum(len(batch["index"]) for _ in range(epochs) for batch in loader)
    assert samples == epochs * loader.num_samples


def prepare(setup: Setup) -> None:
    openpose_shards(setup, "raw")


def run(setup: Setup) -> Iterator[Row]:
    os.environ["no_proxy"] = "127.0.0.1"
    root, folder = warm(openpose_shards(setup, "raw")), setup.scratch / "http-downloads"
    split = read_manifest(root).splits["train"]
    largest = max(sum(file.size for file in shard.files) for shard in split.shards)

    def seconds(work: Callable[[], None]) -> float:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        start = time.perf_counter()
        work()
        taken = time.perf_counter() - start
        shutil.rmtree(folder)
        return taken

    for case, (limit, epochs) in CASES.items():
        files = [file for shard in split.shards if shard.view < epochs for file in shard.files]
        paths, megabytes = [file.path for file in files], sum(file.size for file in files) / 1e6
        with serving(root, limit) as url:
            contenders: dict[str, Callable[[], None]] = {
                "epoch": partial(_epoch, url, folder, max(split.size // 4, largest), epochs),
                "one": partial(_download, url, paths, folder, 1),
                "several": partial(_download, url, paths, folder, AHEAD),
            }
            seconds(contenders["epoch"])  # This loads the kernels and the libraries.
            rates: dict[str, list[float]] = {name: [] for name in contenders}
            for name in turns(contenders, setup.scaled(ROUNDS)):
                rates[name].append(megabytes / seconds(contenders[name]))
        epoch, plain, several = map(statistics.median, rates.values())
        yield Row(
            f"{case}, over a plain download",
            f"{epoch:,.0f} and {plain:,.0f} MB/s ({several:,.0f} over {AHEAD} connections)",
            epoch / max(plain, several),
            at_least=0.85,
        )
