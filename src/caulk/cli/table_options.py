"""The options of every command that reads a table."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

TABLE_OPTIONS: dict[str, dict[str, Any]] = {
    "file_format": {
        "type": click.Choice(["csv", "tsv", "json", "jsonl", "parquet", "excel"]),
        "help": "The files' format, if their content and names mislead.",
    },
    "encoding": {"metavar": "NAME", "help": "The text encoding, such as cp1251 or shift_jis."},
    "delimiter": {
        "metavar": "CHAR",
        "help": "Between cells: one character, or comma, semicolon, tab, pipe, space or none.",
    },
    "quoting": {
        "type": click.Choice(["double", "backslash", "none"]),
        "help": "How a quote is written inside a quoted cell; none if quotes are just text.",
    },
    "header_row": {
        "type": click.IntRange(min=0),
        "metavar": "N",
        "help": "The row that names the columns, from 1. With 0 they are named 1, 2, 3.",
    },
    "sheet": {"metavar": "NAME", "help": "The workbook's sheet, by name or from 1."},
    "decimal": {"metavar": "[point|comma]", "help": "The decimal mark, which settles 1,234."},
    "date_order": {
        "type": click.Choice(["dmy", "mdy", "ymd"]),
        "help": "The order within a date, which settles 01/02/2024.",
    },
    "timezone": {"metavar": "ZONE", "help": "The zone of times that have no offset, such as UTC."},
}


def table_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add the reader's options. The function gets them as `table_options`, a `TableOptions`."""

    @functools.wraps(function)
    def command(*args: Any, **kwargs: Any) -> Any:
        from caulk.tables import TableOptions

        options = TableOptions(**{name: kwargs.pop(name) for name in TABLE_OPTIONS})
        return function(*args, table_options=options, **kwargs)

    decorated: Callable[..., Any] = command
    for name in reversed(TABLE_OPTIONS):
        decorated = click.option("--" + name.replace("_", "-"), **TABLE_OPTIONS[name])(decorated)
    return decorated
