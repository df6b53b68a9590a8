import runpy
import sys

import pytest
import torch

from tests.datasets import ROOT


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example's script in this process, in an empty folder, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")

    def script(name, *arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # More would only contend with the other test workers.
    yield script
    torch.set_num_threads(threads)
