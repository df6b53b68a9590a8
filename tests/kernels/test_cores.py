import pytest

from precomp.kernels import cores


@pytest.mark.parametrize(
    ("groups", "limits", "expected"),
    [
        ("0::/", {}, 9_216_000),
        ("0::/job/step", {"job/memory.max": "5000\n", "job/step/memory.max": "max\n"}, 5000),
        ("5:cpu:/a\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "7000\n"}, 7000),
        ("0::/", {"memory.max": "6000\n"}, 6000),
    ],
)
def test_available_memory_respects_the_limits_of_a_job(monkeypatch, groups, limits, expected):
    files = {"/proc/meminfo": "MemAvailable:    9000 kB\n", "/proc/self/cgroup": groups}
    files |= {f"/sys/fs/cgroup/{name}": text for name, text in limits.items()}
    monkeypatch.setattr(cores, "_text", lambda path: files.get(str(path), ""))
    assert cores.available_memory() == expected
