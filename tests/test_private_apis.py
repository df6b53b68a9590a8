"""These tests fail if the private parts of other libraries that precomp uses change."""

import os
import subprocess
import sys
import threading

import numba
import pytest
from numba.core import event
from numba.core.registry import cpu_target
from torch import distributed

import precomp.kernels.jit  # noqa: F401
from precomp.kernels import checksum


@pytest.mark.filterwarnings("ignore:This process")
def test_a_process_forked_while_a_thread_compiles_can_compile():
    compiling = threading.Event()

    class Pause(event.Listener):
        def on_start(self, _):
            if threading.current_thread() is not threading.main_thread():
                compiling.set()
                threading.Event().wait(0.2)

        def on_end(self, _):
            pass

    with event.install_listener("numba:compile", Pause()):
        thread = threading.Thread(target=numba.njit(lambda: 1))
        thread.start()
        assert compiling.wait(60)
        if not (child := os.fork()):
            threading.Timer(60, os._exit, [1]).start()
            os._exit(numba.njit(lambda: 0)())
        thread.join()
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.slow
def test_a_cached_kernel_runs_without_the_import_of_the_compiler(tmp_path):
    (tmp_path / "own.py").write_text("""
import sys
import numpy as np
from precomp.kernels.jit import kernel

@kernel
def count(n):
    return len(np.empty(n)) + (hash("a") == hash("b")) + int(np.random.random())

print(count(3), len(count.stats.cache_hits), "numba.np.linalg" in sys.modules)
""")
    runs = [
        subprocess.check_output([sys.executable, tmp_path / "own.py"]).split() for _ in range(2)
    ]
    assert runs == [b"3 0 True".split(), b"3 1 False".split()]


def test_numba_lists_the_cpu_features_where_the_checksum_looks_for_them():
    assert {"+sse2", "+neon"} & checksum.cpu_features(cpu_target.target_context)


def test_kernels_call_the_c_function_of_google_crc32c():
    assert checksum._LIBRARY.__name__ == "crc32c_extend"


def test_torch_gives_the_store_of_a_process_group(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        distributed.group.WORLD.get_group_store().set("public", "1")
        distributed.distributed_c10d._get_default_store().set("private", "2")
    finally:
        distributed.destroy_process_group()


def test_python_cancels_downloads_before_it_waits_for_their_threads():
    script = """
import numpy as np
from precomp.loading.shards.remote_feed import Feed

feed = Feed(None, np.zeros(1, np.int64))
feed._pool.submit(lambda: print(feed.cancel.wait(60)))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout == "True\n"
