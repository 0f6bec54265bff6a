"""The command line. A command imports the rest of colorseg only when it runs, so help is quick."""

import os
import sys
from collections import Counter
from typing import Any

import click

from colorseg import __version__
from colorseg.cli import detect, evaluate, fit, fuse, locate_edge, mark, train_weights, transform
from colorseg.cli.output import say, show_notes
from colorseg.errors import ColorsegError

_CLOSED_PIPE = 141  # what a shell reports of a program that SIGPIPE ended


def _refuse_repeats(command: click.Command, ctx: click.Context, arguments: list[str]) -> None:
    """Click would keep the last value of an option that takes one, and drop the others."""
    try:
        given = command.make_parser(ctx).parse_args(list(arguments))[2]
    except click.UsageError:
        return  # Click reports it, when it parses them itself
    for option, count in Counter(given).items():
        if (
            count > 1
            and isinstance(option, click.Option)
            and not (option.multiple or option.is_flag)
        ):
            name = option.opts[-1]
            raise click.BadOptionUsage(name, f"{name} takes one value, but is given {count}", ctx)


class _Commands(click.Group):
    """The one place where errors become messages and exit codes."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            _refuse_repeats(command, click.Context(command, ctx, name), arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ColorsegError as error:
            say(f"colorseg: {error}")
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_CLOSED_PIPE)
        except (OSError, MemoryError) as error:
            say(f"colorseg: {str(error) or 'not enough memory'}")
            ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def cli() -> None:
    """Segment images by colour, in bulk.

    \b
    Example:
      colorseg fit images/ -o model.json
      colorseg detect -m model.json images/ -o masks/ --table areas.csv
    """
    show_notes()


for _module in (mark, fit, transform, train_weights, detect, evaluate, locate_edge, fuse):
    cli.add_command(_module.command)
