"""`caulk scan`: look for leaks in the data alone."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from caulk.cli.common import CheckCommand
from caulk.cli.output import Output
from caulk.cli.table_options import table_options
from caulk.core.errors import InputError

if TYPE_CHECKING:
    from caulk.tables import TableOptions


@click.command("scan", cls=CheckCommand, short_help="Find leaks that the data itself shows.")
@click.argument("train")
@click.argument("test", required=False)
@click.option("--label", required=True, metavar="COL", help="The column that is to be predicted.")
@click.option(
    "--drop",
    multiple=True,
    metavar="COL",
    help="Leave this column out of the features. It is still checked as a group or a time. "
    "May be repeated.",
)
@table_options
def command(
    train: str,
    test: str | None,
    label: str,
    drop: tuple[str, ...],
    table_options: TableOptions,
    output: Output,
) -> int:
    """Find groups, time, giveaway columns and signs that a table was prepared before its split.

    TRAIN and TEST are tables with the same columns. Without TEST, caulk tells what a random split
    of TRAIN would leak. For copies of rows, see caulk overlap.
    """
    from caulk.scan.files import scan_tables
    from caulk.tables import read_table

    paths = [train] if test is None else [train, test]
    output.protect(paths)
    tables = [read_table(path, table_options, expect=[label, *drop]) for path in paths]
    if test is not None and os.path.realpath(train) == os.path.realpath(test):
        raise InputError(f"{train} is given as both sides", hint="name it once")
    second = None if test is None else tables[1]
    return output.finish(scan_tables(tables[0], second, label, dropped=drop))
