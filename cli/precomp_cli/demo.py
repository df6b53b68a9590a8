from pathlib import Path

import click

import precomp
from precomp.text.formatting import shell_word
from precomp_cli.output import notify, say


@click.command()
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="precomp-demo",
    metavar="DIR",
    help="[default: precomp-demo]",
)
def demo(out: Path) -> None:
    """Draw a small dataset, build it, preview it and time the loader. It needs no download.

    \b
    Example:
      precomp demo --out /tmp/precomp-demo
    """
    from precomp.demo.dataset import claim_folder, write_dataset
    from precomp.reports.bench.speed import measure, speed_lines
    from precomp.reports.pictures.preview import write_preview
    from precomp.store.manifest import read_manifest

    data, shards, preview = out / "data", out / "shards", out / "preview.png"
    claim_folder(out)
    notify(f"Drawing figures in {data}.")
    write_dataset(data)
    precomp.build("coco", src=data, out=shards, views=4, image="packed", overwrite=True)
    manifest = read_manifest(shards)
    write_preview(shards, manifest, preview)
    say(["Speed", *speed_lines(measure(shards, manifest, "train", seconds=1))])
    say(
        [
            "Try next",
            f"  open {shell_word(preview)} to see the targets",
            f"  precomp inspect {shell_word(shards)} --html {shell_word(out / 'report.html')}",
            f"  python examples/train_openpose.py {shell_word(shards)}  # in a checkout",
            "  precomp build coco --src YOUR_DATASET --out shards/",
        ]
    )
