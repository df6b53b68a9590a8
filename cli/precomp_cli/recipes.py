import click

from precomp.text.formatting import table
from precomp_cli.output import say


@click.command()
@click.argument("name", required=False)
def recipes(name: str | None) -> None:
    """List the built-in recipes, or print one to start your own from.

    \b
    Example:
      precomp recipes openpose > mine.toml
      precomp build coco --recipe mine.toml --out shards/
    """
    from precomp.recipes import built_in_names, built_in_text

    if name is not None:
        click.echo(built_in_text(name), nl=False)
        return
    rows = [[each, built_in_text(each).splitlines()[0].lstrip("# ")] for each in built_in_names()]
    say([*table(rows), "`precomp recipes NAME` prints one as a file to start from."])
