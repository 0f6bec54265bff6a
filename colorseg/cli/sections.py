"""Options under headings in `--help`."""

from collections.abc import Sequence

import click


class Sectioned(click.Command):
    """`sections` are headings, each with its options. Any others come last."""

    sections: Sequence[tuple[str, str]] = ()

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = {max(p.opts, key=len): p.get_help_record(ctx) for p in self.get_params(ctx)}
        for heading, names in (*self.sections, ("Other", " ".join(records))):
            if rows := [row for name in names.split() if (row := records.pop(name, None))]:
                with formatter.section(heading):
                    formatter.write_dl(rows, col_max=22)
