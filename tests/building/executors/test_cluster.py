"""Builds on a Ray cluster of two nodes. `make test-cluster` runs them.

Ray looks for other machines, so it starts only in a network namespace that has just loopback.
"""

import os
import shutil
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from PIL import Image

from precomp import DataError, UsageError
from precomp.building.console import Console
from tests.building.tiny import FORMATS, Stall, build, contents, stored

pytestmark = pytest.mark.skipif(
    not os.environ.get("PRECOMP_TEST_CLUSTER") or [n for _, n in socket.if_nameindex()] != ["lo"],
    reason="Ray needs a loopback-only network namespace: `make test-cluster` makes one if it can",
)

NODE = {"num_cpus": 1, "object_store_memory": 80 * 2**20}


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        patch.setenv("RAY_TMPDIR", folder)
        from ray.cluster_utils import Cluster

        nodes = Cluster(initialize_head=True, head_node_args=NODE | {"include_dashboard": False})
        try:
            nodes.add_node(**NODE)
            yield nodes
        finally:
            nodes.shutdown()


@pytest.fixture
def steps(monkeypatch):
    """For each progress bar: its start, its total, and the steps that it was given."""
    bars = []

    def progress(self, doing, done, total):
        bars.append([done, total, 0])
        return nullcontext(lambda: bars[-1].append(bars[-1].pop() + 1))

    monkeypatch.setattr(Console, "progress", progress)
    return bars


@pytest.mark.parametrize("format", FORMATS)
def test_ray_goes_on_from_a_local_part_to_the_same_bytes(
    cluster, src, clean, tmp_path, steps, rendered, format
):
    build(src, tmp_path, format=format, part="1/5")
    build(src, tmp_path, format=format, executor="ray", ray_address=cluster.address, workers=None)
    assert contents(tmp_path) == contents(clean[format])
    assert steps == [[0, 2, 2], [2, 10, 8]]
    assert len(rendered) == 1


def test_ray_finishes_an_overwrite_that_a_local_part_began(cluster, src, clean, tmp_path):
    old = stored(build(src, tmp_path, seed=1))
    build(src, tmp_path, part="1/5", overwrite=True)
    assert stored(tmp_path) == old
    build(src, tmp_path, overwrite=True, ray_address=cluster.address, workers=None)
    assert contents(tmp_path) == contents(clean["wds"])


def test_an_update_on_ray_equals_a_local_one(cluster, src, tmp_path):
    data = shutil.copytree(src, tmp_path / "data")
    before = contents(build(data, tmp_path / "ray"))
    build(data, tmp_path / "local")
    photo = sorted(data.rglob("*.png"))[0]
    with Image.open(photo) as image:
        image.transpose(Image.Transpose.FLIP_TOP_BOTTOM).save(photo)
    build(data, tmp_path / "ray", ray_address=cluster.address, workers=None)
    assert before != contents(tmp_path / "ray") == contents(build(data, tmp_path / "local"))


def test_a_node_that_is_lost_in_the_middle_of_a_task_changes_no_byte(
    cluster, src, tmp_path, monkeypatch, steps
):
    right = contents(build(src, tmp_path / "local", targets=[Stall()]))
    (stalled := tmp_path / "stalled").mkdir()
    with monkeypatch.context() as patch:
        patch.setenv("STALL_IN", str(stalled))
        doomed = cluster.add_node(**NODE | {"num_cpus": 3})

    def lose_node():
        deadline = time.monotonic() + 300
        while not any(stalled.iterdir()) and time.monotonic() < deadline:
            time.sleep(0.05)
        cluster.remove_node(doomed, allow_graceful=False)

    with ThreadPoolExecutor(1) as pool:
        lost = pool.submit(lose_node)
        build(src, tmp_path / "ray", targets=[Stall()], ray_address=cluster.address, workers=None)
        lost.result()
    assert any(stalled.iterdir())
    assert contents(tmp_path / "ray") == right
    assert steps[-1] == [0, 10, 10]


def test_a_callers_own_connection_is_used_and_left_open(cluster, src, clean, tmp_path, monkeypatch):
    """The errors share it, since each connection starts new workers."""
    import ray

    # For the nodes, this path leads to another folder than it does here.
    monkeypatch.chdir(tmp_path)
    here = "/proc/self/cwd"
    (tmp_path / "src").symlink_to(src)
    with ray.init(cluster.address):
        with pytest.raises(DataError, match=r"does not see this build.*at the same path"):
            build(src, f"{here}/unshared", executor="ray")
        with pytest.raises(DataError, match=r"does not have .*1\.png.*at the same path"):
            build(f"{here}/src", "out", executor="ray")
        with pytest.raises(UsageError, match="joined Ray already"):
            build(src, "out", ray_address=cluster.address)
        with monkeypatch.context() as patch, pytest.raises(DataError, match="machine has 0-old"):
            patch.setattr("precomp.__version__", "0-old")
            build(src, "out", executor="ray")
        assert contents(build(src, "out", executor="ray")) == contents(clean["wds"])
        assert ray.is_initialized()


def test_an_address_where_nothing_listens_is_named(cluster, src, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(DataError, match=f"Cannot join Ray at {address}"):
            build(src, tmp_path, ray_address=address)
