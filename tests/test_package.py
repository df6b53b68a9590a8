import os
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from tests.datasets import ROOT


@pytest.mark.slow
def test_the_wheel_runs_the_demo_outside_the_checkout_and_without_torch(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    site = tmp_path / "site"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    packages = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert packages == {"precomp", "precomp_cli", "precomp_schemas"}
    # The libraries, but neither torch nor the checkout's editable install.
    for library in os.scandir(sysconfig.get_path("purelib")):
        if "torch" not in library.name and "precomp" not in library.name:
            (site / library.name).symlink_to(library.path)

    done = subprocess.run(
        [sys.executable, "-S", "-m", "precomp_cli", "demo"],
        cwd=tmp_path,
        env={"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "train has 160 samples" in done.stdout
    assert "samples/s" in done.stdout
    assert "Try next" in done.stdout
    assert (tmp_path / "precomp-demo" / "preview.png").read_bytes().startswith(b"\x89PNG")
    cached = {file.name.partition(".")[0] for file in site.glob("precomp/**/*.nbi")}
    assert {"heatmaps", "pafs", "packed", "crop_pixels", "crop_labels"} <= cached
