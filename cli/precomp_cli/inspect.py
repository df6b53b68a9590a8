import json
from pathlib import Path

import click

from precomp.errors import DataError, UsageError
from precomp_cli.output import notify, say


@click.command()
@click.argument("path", required=False)
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print JSON, with all statistics and every skipped file.",
)
@click.option(
    "--preview",
    type=click.Path(path_type=Path),
    metavar="FILE.png",
    help="Draw samples from the loader, with their targets over the pixels.",
)
@click.option(
    "--html",
    type=click.Path(path_type=Path),
    metavar="FILE.html",
    help="Write one page with the summary, warnings, charts and a gallery.",
)
@click.option(
    "--sample", type=int, metavar="N", help="Draw this sample in all its views, flipped and not."
)
@click.option(
    "--split", metavar="NAME", help="Draw from this split alone.  [default with --sample: train]"
)
def inspect(
    path: str | None,
    as_json: bool,
    preview: Path | None,
    html: Path | None,
    sample: int | None,
    split: str | None,
) -> None:
    """Say what a built dataset holds, and what looks wrong in it.

    PATH is a folder, or an address such as s3://... It defaults to shards/, else this folder.

    \b
    Example:
      precomp inspect shards/ --preview preview.png
      precomp inspect shards/ --preview sample.png --sample 12
      precomp inspect shards/ --html report.html
    """
    from precomp.reports.progress import read_progress
    from precomp.reports.summary import summary_json, summary_lines
    from precomp.store.manifest import find_dataset, read_manifest
    from precomp.summary.warnings import all_warnings

    _check_name(preview, "A preview is a PNG file", ".png")
    _check_name(html, "A page is an HTML file", ".html", ".htm")
    if not (preview or html) and (sample, split) != (None, None):
        raise UsageError("--sample and --split choose what is drawn. Add --preview FILE.png.")
    root = find_dataset(path)
    try:
        manifest = read_manifest(root)
    except DataError:
        if progress := read_progress(root):
            say(
                json.dumps(progress.json(), indent=2).split("\n")
                if as_json
                else progress.lines(root)
            )
        raise
    if as_json:
        click.echo(json.dumps(summary_json(manifest), indent=2))
    else:
        say(summary_lines(root, manifest))
    for warning in all_warnings(manifest):
        notify(f"Warning: {warning.text}")

    if preview or html:
        from precomp.reports.page.html import page_html
        from precomp.reports.pictures.preview import choose_samples, preview_png, write_report

        shown = choose_samples(root, manifest, split, sample)
        if preview:
            write_report(preview, preview_png(manifest, shown, whole=sample is not None))
            notify(f"Wrote {preview}")
        if html:
            write_report(html, page_html(root, manifest, shown))
            notify(f"Wrote {html}")


def _check_name(file: Path | None, what: str, *suffixes: str) -> None:
    """Refuse another suffix, so that a typo never overwrites a file of another kind."""
    if file and file.suffix.lower() not in suffixes:
        raise UsageError(f"{what}. Name it {file.stem or 'preview'}{suffixes[0]}.")
