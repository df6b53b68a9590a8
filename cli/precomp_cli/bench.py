from pathlib import Path

import click

from precomp.errors import UsageError
from precomp_cli.output import notify, say


@click.command()
@click.argument("path", required=False)
@click.option("--split", metavar="NAME", help="[default: the first, which is train]")
@click.option("--batch-size", type=int, default=32, metavar="N", help="[default: 32]")
@click.option("--threads", type=int, metavar="N", help="[default: the loader's own]")
def bench(path: str | None, split: str | None, batch_size: int, threads: int | None) -> None:
    """Time the loader on a dataset, beside the limit that memory sets.

    PATH is a local folder, and defaults to shards/, else this one.

    \b
    Example:
      precomp bench shards/ --batch-size 64
    """
    from precomp.reports.bench.speed import measure, speed_lines
    from precomp.store.manifest import find_dataset, read_manifest

    root = find_dataset(path)
    if not isinstance(root, Path):
        raise UsageError(
            f"{root} is remote, and bench times the loader beside a read of local files. "
            "Copy the dataset to a folder, or build a part of it with --limit, and name that."
        )
    manifest = read_manifest(root)
    split = split or next(iter(manifest.splits))
    notify(f"Timing {root} ...")
    say(speed_lines(measure(root, manifest, split, batch_size=batch_size, threads=threads)))
