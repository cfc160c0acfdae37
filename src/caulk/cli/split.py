"""`caulk split`: audit a manifest of windows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from caulk.cli.common import CheckCommand
from caulk.cli.output import Output
from caulk.cli.table_options import table_options
from caulk.core.errors import InputError, require

if TYPE_CHECKING:
    from caulk.tables import TableOptions

_PLOT_FORMATS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def _column(name: str, meaning: str) -> click.Option:
    return click.Option([f"--{name}"], metavar="COL", help=f"{meaning}  [default: {name}]")


@click.command(
    "split",
    cls=CheckCommand,
    params=[
        _column("split", "Each row's side: train, validation or test."),
        _column("subject", "The subject."),
        _column("session", "The subject's session."),
        _column("recording", "The recording, within which windows are compared."),
        _column("start", "The window's start: a number or a datetime."),
        _column("end", "The window's end, which is not part of it."),
    ],
)
@click.argument("manifest")
@click.option(
    "--paradigm",
    type=click.Choice(["within-session", "cross-session", "cross-subject"]),
    help="What the sides may not share. Without it, a shared subject is a warning.",
)
@click.option(
    "--gap",
    metavar="LENGTH",
    help="The least distance between the sides' windows, in their own unit; for datetimes "
    "in seconds, or as 500ms, 5min, 2h or 1d.",
)
@click.option(
    "--group", multiple=True, metavar="COL", help="Ids that must stay on one side. May be repeated."
)
@click.option("--label", metavar="COL", help="Warn if a recording on two sides has only one label.")
@click.option("--time-order", is_flag=True, help="Require train before test in each recording.")
@click.option("--time", metavar="COL", help="Require train before test by this time column.")
@click.option(
    "--ignore-split",
    multiple=True,
    metavar="NAME",
    help="Leave out the rows with this split name, such as dropped. May be repeated.",
)
@click.option("--plot", metavar="FILE", help="Draw the overlaps to a PNG, SVG, PDF or JPEG file.")
@table_options
def command(
    manifest: str,
    paradigm: str | None,
    gap: str | None,
    group: tuple[str, ...],
    time_order: bool,
    ignore_split: tuple[str, ...],
    plot: str | None,
    table_options: TableOptions,
    output: Output,
    **named: str | None,
) -> int:
    """Find subjects, sessions and samples that a split's sides share.

    MANIFEST is a table with a row for each window. Only the split column is required; the
    checks that need a missing column are listed as skipped.
    """
    from caulk.core.files import PLOT, OutputFile
    from caulk.splits.manifest import ROLES, audit_manifest
    from caulk.splits.plot import _save
    from caulk.tables import read_table

    output.protect([manifest])
    if plot is not None:
        if not plot.lower().endswith(_PLOT_FORMATS):
            raise InputError(
                f"cannot tell the format of the plot {plot!r}",
                hint=f"end its name in one of {', '.join(_PLOT_FORMATS)}",
            )
        picture = OutputFile(plot, PLOT, [manifest])
        require("matplotlib", "--plot")
    columns = {role: name for role, name in named.items() if name is not None}
    expected = [*{**{role: role for role in ROLES}, **columns}.values(), *group]
    report = audit_manifest(
        read_table(manifest, table_options, expect=expected),
        columns,
        paradigm=paradigm,
        gap=gap,
        groups=group,
        time_order=time_order,
        ignored=ignore_split,
    )
    if plot is not None and report.temporal_stats:
        _save(report, picture)
    elif plot is not None:
        from caulk.core.report import Skipped

        unplotted = Skipped("plot", "there are no train and test windows to draw")
        report = report.replace(skipped=[*report.skipped, unplotted])
    return output.finish(report)
