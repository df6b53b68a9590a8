"""This is the command's entry point, which turns errors into messages and exit statuses."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import click

import precomp
from precomp.errors import check_platform
from precomp.text.formatting import printable
from precomp_cli.bench import bench
from precomp_cli.build import build
from precomp_cli.demo import demo
from precomp_cli.inspect import inspect
from precomp_cli.recipes import recipes
from precomp_cli.verify import verify


def _set_debug(context: click.Context, _: click.Parameter, debug: bool) -> None:
    context.meta["debug"] = debug or context.meta.get("debug", False)


_debug_option = click.option(
    "--debug",
    is_flag=True,
    expose_value=False,
    callback=_set_debug,
    help="Show the traceback of an error.",
)


@contextmanager
def _printable_usage_errors() -> Iterator[None]:
    """Make click's own errors safe to show, since they quote arguments as they were typed."""
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        raise click.UsageError(printable(error.format_message()), error.ctx) from None


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _printable_usage_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            check_platform()
            with _printable_usage_errors():
                return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            hint = " The same command goes on from here." * (ctx.invoked_subcommand == "build")
            click.echo(f"\nStopped.{hint}", err=True)
            ctx.exit(128 + signal.SIGINT)
        except Exception as error:
            if ctx.meta.get("debug"):
                raise
            click.echo(f"Error: {printable(_message(error))}", err=True)
            ctx.exit(2 if isinstance(error, precomp.UsageError) else 1)


def _message(error: Exception) -> str:
    if isinstance(error, precomp.PrecompError):
        return str(error)
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path and its permissions."
    return f"{type(error).__name__}: {error}. This was not expected; --debug shows where it arose."


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(precomp.__version__, prog_name="precomp")
@_debug_option
def commands() -> None:
    """Render training targets once, then load them at the speed of a memory copy.

    \b
    Example:
      precomp demo
      precomp build coco --src data/coco --out shards/
      precomp inspect --preview preview.png
    """


for command in (demo, build, inspect, verify, bench, recipes):
    commands.add_command(_debug_option(command))


def _terminate(number: int, _: FrameType | None) -> None:
    sys.exit(128 + number)  # Unwinds, so that workers end and temporary files go.


def main() -> None:
    signal.signal(signal.SIGTERM, _terminate)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # A name may not fit the terminal's encoding.
            stream.reconfigure(errors="backslashreplace")
    commands(prog_name="precomp")
