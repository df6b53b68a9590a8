"""The `openpose` job's speed and memory, against their targets."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.build_speed import build_seconds
from benchmarks.workload import VIEWS, make_workload
from precomp.reports.bench import measure
from precomp.store.manifest import read_manifest
from precomp.text import size_text


def report(what: str, figure: str, ratio: float, target: float, least: bool = False) -> None:
    met = ratio >= target if least else ratio <= target
    goal = f"at {'least' if least else 'most'} {target:g}"
    print(f"| {what} | {figure} | {ratio:.2f} | {goal}{'' if met else ', MISSED'} |", flush=True)


def loaders(src: Path | None, scratch: Path) -> None:
    for storage, images in (("raw", 800), ("packed", 2400), ("jpeg", 4400)):
        out = make_workload(src, images, scratch).build(scratch / storage, image=storage)
        speed = measure(out, read_manifest(out), "train", seconds=30)
        name = f"loader, {storage}, {size_text(speed.bytes_read)}"
        bare, against = (speed.decode, "decode") if speed.decode else (speed.floor, "floor")
        for what, timing, target in (
            (name, speed.loader, 1.25 if speed.decode else 2.5),
            (
                "its first read",
                speed.first_read,
                {"raw": 3.5, "packed": 2.5, "jpeg": 1.25}[storage],
            ),
        ):
            figure = f"{timing.cpu * 1e6:.0f} µs, {1 / timing.wall:,.0f}/s"
            report(
                what, f"{figure}; {against} {bare.cpu * 1e6:.0f} µs", timing.cpu / bare.cpu, target
            )
        if storage == "packed" and sys.platform == "linux":
            memory(out)
        shutil.rmtree(out)


def memory(out: Path) -> None:
    command = [sys.executable, "-m", "benchmarks.loader_memory", str(out)]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    peaks, queued = found["peaks"], found["queued"]
    figure = f"{size_text(max(peaks))}; queued batches {size_text(queued)}"
    report("private memory, over those plus 200 MB", figure, max(peaks) / (queued + 200e6), 1)
    figure = " ".join(f"{peak / 1e6:.0f}" for peak in peaks)
    report("its 10th epoch over its 2nd", f"{figure} MB", peaks[-1] / peaks[1], 1.05)


def builds(src: Path | None, scratch: Path, images: int = 2400) -> None:
    seconds = build_seconds(make_workload(src, images, scratch), scratch, rounds=3)
    for what, over, under, target, least in (
        ("raw build over bare", "raw", "bare", 2, False),
        ("packed build over raw", "packed", "raw", 1.5, False),
        ("one worker over two, raw", "raw", "raw, 2 workers", 1.6, True),
        ("one worker over two, packed", "packed", "packed, 2 workers", 1.6, True),
    ):
        each = [f"{seconds[name] / images / VIEWS * 1e3:.2f}" for name in (over, under)]
        report(
            what, f"{' and '.join(each)} ms a view", seconds[over] / seconds[under], target, least
        )


def main() -> None:
    parts = {"loaders": loaders, "builds": builds}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--src", type=Path, help="COCO keypoints; else the demo's figures")
    parser.add_argument("--scratch", type=Path, help="a folder on the disk to use, with 7 GB free")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    print("| what | measured | ratio | target |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        for name in [arguments.only] if arguments.only else parts:
            parts[name](arguments.src, Path(scratch))


if __name__ == "__main__":
    main()
