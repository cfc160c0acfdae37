"""`caulk clock`: audit a split of simulation runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from caulk.cli.common import CheckCommand
from caulk.cli.output import Output
from caulk.cli.table_options import table_options

if TYPE_CHECKING:
    from caulk.tables import TableOptions


def _column(name: str, meaning: str, *short: str) -> click.Option:
    flags = ["--" + name.replace("_", "-"), *short, name]
    return click.Option(flags, metavar="COL", help=f"{meaning}  [default: {name}]")


@click.command(
    "clock",
    cls=CheckCommand,
    params=[
        _column("run_id", "The run's id, on which the tables are joined."),
        _column("split", "The run's side: train, validation or test."),
        _column("sim_start_s", "The first simulated time.", "--start"),
        _column("sim_end_s", "The last simulated time.", "--end"),
        _column("dt_s", "The time step.", "--dt"),
        _column("run_started_at", "When the run was started, by the wall clock.", "--started-at"),
    ],
)
@click.argument("manifest")
@click.argument("metadata", required=False)
@table_options
def command(
    manifest: str,
    metadata: str | None,
    table_options: TableOptions,
    output: Output,
    **named: str | None,
) -> int:
    """Check that test runs follow training runs in simulated time.

    MANIFEST gives each run's side. Its times are in the same table, or in METADATA.
    """
    from caulk.splits.clock import audit_runs
    from caulk.splits.runs import FIELDS, read_runs
    from caulk.tables import read_table

    paths = [manifest] if metadata is None else [manifest, metadata]
    output.protect(paths)
    columns = {field: name for field, name in named.items() if name is not None}
    expected = [columns.get(field, field) for field in FIELDS]
    listed, *described = (read_table(path, table_options, expect=expected) for path in paths)
    return output.finish(audit_runs(read_runs(listed, next(iter(described), None), columns)))
