import json
from pathlib import Path

import click

from precomp_cli.output import remark, say


@click.command()
@click.argument("path", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every skipped file.")
@click.option(
    "--preview",
    type=click.Path(path_type=Path),
    metavar="FILE.png",
    help="Draw samples from the loader, with their targets over the pixels.",
)
def inspect(path: str | None, as_json: bool, preview: Path | None) -> None:
    """Say what a built dataset holds. PATH defaults to shards/, else this folder.

    \b
    Example:
      precomp inspect shards/ --preview preview.png
    """
    from precomp.reports.summary import summary_json, summary_lines
    from precomp.store.manifest import check_files, find_dataset, read_manifest

    root = find_dataset(path)
    manifest = read_manifest(root)
    check_files(root, manifest.splits.values())
    if preview:
        from precomp.reports.preview import write_preview

        write_preview(root, manifest, preview)
    if as_json:
        click.echo(json.dumps(summary_json(manifest), indent=2))
    else:
        say(summary_lines(root, manifest))
    for warning in manifest.warnings:
        remark(f"Warning: {warning}")
    if preview:
        remark(f"Wrote {preview}")
