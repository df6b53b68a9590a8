"""Run the benchmark's parts, and write their results into docs/performance.md."""

import argparse
import multiprocessing
import os
import sys
import time
import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from benchmarks.chart import chart
from benchmarks.part import Row, Setup
from benchmarks.results import (
    Matchup,
    Result,
    Standing,
    fill_page,
    machine,
    read_results,
    write_results,
)

PARTS = (
    "recipes",
    "fidelity",
    "storages",
    "raw_peers",
    "jpeg_peers",
    "online",
    "growth",
    "cold",
    "stalls",
    "first_batch",
    "formats",
    "http_reads",
    "build_speed",
    "build_workers",
    "updates",
    "large_photos",
    "scale",
    "full_size",
    "yolo_decode",
    "cam2bev",
)
DOCS = Path(__file__).parents[1] / "docs"
PAGE, RESULTS, CHART = "performance.md", "performance.json", "performance.svg"


def prepare(name: str, setup: Setup) -> None:
    if make := getattr(import_module(f"benchmarks.{name}"), "prepare", None):
        make(setup)


def run(name: str, setup: Setup) -> None:
    start, found = time.monotonic(), []
    for line in import_module(f"benchmarks.{name}").run(setup):
        print(line, flush=True)
        found.append(line)
    result = Result(
        machine(),
        f"the images of `{setup.src.name}`" if setup.src else "the demo's figures",
        round(time.monotonic() - start),
        [line for line in found if isinstance(line, Row)],
        [line for line in found if isinstance(line, Standing)],
        [line for line in found if isinstance(line, Matchup)],
    )
    path = _out(setup) / RESULTS
    write_results(path, read_results(path) | {name: result})
    print(f"{name} took {result.seconds} s.", file=sys.stderr)


def write_docs(out: Path) -> None:
    results = read_results(out / RESULTS)
    page = fill_page((DOCS / PAGE).read_text(encoding="utf-8"), results)
    (out / PAGE).write_text(page, encoding="utf-8")
    if "recipes" in results:
        (out / CHART).write_text(chart(results["recipes"].matchups), encoding="utf-8")


def _out(setup: Setup) -> Path:
    """Return the folder for the results. Those of a scaled run stay out of the docs."""
    return DOCS if setup.scale == 1 else setup.scratch


def _in_own_process(step: Callable[[str, Setup], None], name: str, setup: Setup) -> bool:
    """Run a step in a fork, so that no part inherits another's memory, threads or failure."""
    print(f"{step.__name__} {name} ...", file=sys.stderr, flush=True)
    process = multiprocessing.get_context("fork").Process(target=step, args=(name, setup))
    process.start()
    process.join()
    return process.exitcode == 0


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--src", type=Path, help="a dataset in COCO's layout; else the demo's figures")
    add(
        "--cityscapes", type=Path, help="the folder of leftImg8bit and gtFine, for the part recipes"
    )
    add("--scratch", type=Path, default=Path("bench-data"), help="where prepared data is kept")
    add("--peers", type=Path, help="the environment that `make peers` made")
    add("--only", nargs="+", choices=PARTS, metavar="PART", help=", ".join(PARTS))
    add("--scale", type=float, default=1.0, help="such as 0.02, to try it; leaves the docs alone")
    steps = parser.add_mutually_exclusive_group()
    steps.add_argument("--prepare", action="store_true", help="only make the data")
    steps.add_argument("--write", action="store_true", help="only write the docs from the results")
    arguments = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the benchmark needs Linux. `precomp bench` times the loader anywhere.")
    if not arguments.scale > 0:
        parser.error("--scale must be above 0.")
    if arguments.src and not arguments.src.exists():
        parser.error(f"--src {arguments.src} does not exist.")
    return arguments


def main() -> None:
    arguments = _arguments()
    paths = arguments.src, arguments.peers, arguments.cityscapes
    src, peers, cityscapes = (path and path.resolve() for path in paths)
    key = f"{src.name}-{zlib.crc32(os.fsencode(src)):08x}" if src else "figures"
    scratch = arguments.scratch.resolve() / f"{key}-{arguments.scale:g}"
    scratch.mkdir(parents=True, exist_ok=True)
    setup = Setup(src, scratch, arguments.scale, peers, cityscapes)

    names = [] if arguments.write else arguments.only or PARTS
    failed = [name for name in names if not _in_own_process(prepare, name, setup)]
    if not arguments.prepare:
        os.sync()
        failed += [
            name for name in names if name not in failed and not _in_own_process(run, name, setup)
        ]
        write_docs(_out(setup))
        print(f"Wrote {_out(setup) / PAGE}.", file=sys.stderr)
    if failed:
        sys.exit(f"These parts failed, and keep their earlier results: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
