"""Speed and memory, against their targets."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import precomp
from benchmarks.build_speed import build_seconds
from benchmarks.scenes import write_scenes
from benchmarks.workload import VIEWS, make_workload
from benchmarks.yolo_decode import decode_seconds
from precomp.reports.bench import measure
from precomp.store.manifest import read_manifest
from precomp.text import size_text


def report(what: str, figure: str, ratio: float, target: float, least: bool = False) -> None:
    met = ratio >= target if least else ratio <= target
    goal = f"at {'least' if least else 'most'} {target:g}"
    print(f"| {what} | {figure} | {ratio:.2f} | {goal}{'' if met else ', MISSED'} |", flush=True)


def loader_speed(name: str, out: Path, seconds: float) -> None:
    speed = measure(out, read_manifest(out), "train", seconds=seconds)
    bare, against = (speed.decode, "decode") if speed.decode else (speed.floor, "floor")
    figure = (
        f"{speed.loader.cpu * 1e6:.0f} µs against a {against} of {bare.cpu * 1e6:.0f} µs; "
        f"{1 / speed.loader.wall:,.0f} samples/s; first read {speed.first_read.cpu / bare.cpu:.1f}×"
    )
    what = f"{name}, {size_text(speed.bytes_read)}"
    report(what, figure, speed.loader.cpu / bare.cpu, 1.25 if speed.decode else 2.5)


def openpose(src: Path | None, scratch: Path) -> None:
    for storage, images in (("raw", 600), ("packed", 1800), ("jpeg", 3400)):
        out = make_workload(src, images, scratch).build(scratch / storage, image=storage)
        loader_speed(f"`openpose`, {storage}", out, seconds=15)
        if storage == "packed" and sys.platform == "linux":
            memory(out)
        shutil.rmtree(out)


def recipes(src: Path | None, scratch: Path) -> None:
    """The numbers of images make over 1 GB of shards in 8 views, from COCO."""
    for recipe, raw, packed in (
        ("hourglass", 250, 800),
        ("topdown", 320, 900),
        ("cpm-mobile", 850, 2200),
        ("segmentation", 130, 260),
        ("yolov2", 230, 750),
    ):
        for storage, images in (("raw", raw), ("packed", packed)):
            workload = make_workload(src, images, scratch, recipe)
            out = workload.build(scratch / "shards", image=storage, views=8)
            loader_speed(f"`{recipe}`, {storage}", out, seconds=8)
            shutil.rmtree(out)
    config = write_scenes(scratch / "scenes", {"train": 1700})
    out = precomp.build("cam2bev", src=config, out=scratch / "shards", quiet=True)
    loader_speed("`cam2bev`", out, seconds=8)
    shutil.rmtree(out)


def yolo(src: Path | None, scratch: Path) -> None:
    ours, theirs = decode_seconds()
    figure = f"{theirs * 1e3:.1f} and {ours * 1e3:.2f} ms a batch"
    report("torch's YOLO post-processing over ours", figure, theirs / ours, 10, least=True)


def memory(out: Path) -> None:
    command = [sys.executable, "-m", "benchmarks.loader_memory", str(out)]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    peaks, queued = found["peaks"], found["queued"]
    figure = f"{size_text(max(peaks))}; queued batches {size_text(queued)}"
    report("private memory, over those plus 200 MB", figure, max(peaks) / (queued + 200e6), 1)
    figure = " ".join(f"{peak / 1e6:.0f}" for peak in peaks)
    report("its 10th epoch over its 2nd", f"{figure} MB", peaks[-1] / peaks[1], 1.05)


def builds(src: Path | None, scratch: Path, images: int = 1800) -> None:
    seconds = build_seconds(make_workload(src, images, scratch), scratch, rounds=3)
    for what, over, under, target, least in (
        ("raw build over bare", "raw", "bare", 2, False),
        ("packed build over raw", "packed", "raw", 1.5, False),
        ("one worker over two, raw", "raw", "raw, 2 workers", 1.6, True),
        ("one worker over two, packed", "packed", "packed, 2 workers", 1.6, True),
    ):
        each = [f"{seconds[name] / images / VIEWS * 1e3:.2f}" for name in (over, under)]
        figure = f"{' and '.join(each)} ms a view"
        if under == "raw, 2 workers":
            figure += f"; the bare build gains {seconds['bare'] / seconds['bare, 2 workers']:.2f}×"
        report(what, figure, seconds[over] / seconds[under], target, least)


def main() -> None:
    parts = {"openpose": openpose, "recipes": recipes, "builds": builds, "yolo": yolo}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--src", type=Path, help="a dataset in COCO's layout; else the demo's figures"
    )
    parser.add_argument("--scratch", type=Path, help="a folder on the disk to use, with 7 GB free")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    print("| what | measured | ratio | target |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        for name in [arguments.only] if arguments.only else parts:
            parts[name](arguments.src, Path(scratch))


if __name__ == "__main__":
    main()
