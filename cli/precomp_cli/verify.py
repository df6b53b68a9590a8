import click

from precomp_cli.output import say


@click.command()
@click.argument("path", required=False)
def verify(path: str | None) -> None:
    """Read every byte of a dataset, and name each damaged file.

    PATH is a folder, or an address such as s3://... It defaults to shards/, else this folder.
    The exit status is 1 unless the dataset is whole.

    \b
    Example:
      precomp verify shards/
    """
    from precomp.reports import verify as report
    from precomp.store.manifest import find_dataset

    say([report.verify(find_dataset(path), lambda line: say([line]))])
