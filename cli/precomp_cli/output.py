"""Results go to standard output, and all else to standard error."""

from collections.abc import Iterable

import click

from precomp.text.formatting import printable


def say(lines: Iterable[str]) -> None:
    click.echo("\n".join(map(printable, lines)))


def notify(line: str) -> None:
    click.echo(printable(line), err=True)
