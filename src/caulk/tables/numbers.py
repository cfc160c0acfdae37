"""A column as numbers, whichever decimal mark it was written with."""

from __future__ import annotations

import decimal
import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.data.numbers import is_number, parse, shown_mark, tidy, undressed, with_point
from caulk.tables.cells import as_text, is_missing_word
from caulk.tables.columns import Cells

_IN_NO_NUMBER = re.compile("[a-df-zA-DF-Z]")


def to_numbers(table: Cells, column: str) -> NDArray[Any]:
    cells = table.stored(column)
    if not isinstance(cells, list) and cells.dtype.is_numeric():
        if cells.dtype.is_integer() and not cells.null_count():
            whole = np.asarray(cells.to_numpy())
            if whole.dtype.kind == "i" or (whole.dtype.kind == "u" and whole.max() < 2**63):
                return whole.astype(np.int64)
        elif cells.dtype.is_float():
            return np.array(cells.to_numpy(), dtype=np.float64)
    values = table.values(column)
    if set(map(type, values)) == {str} and (plain := _plain(table, values)) is not None:
        return plain
    texts = dict.fromkeys(value for value in values if isinstance(value, str))
    mark = _decimal_mark(table, column, list(map(tidy, texts)))
    parsed = {
        text: math.nan if is_missing_word(text) else parse(tidy(text), mark) for text in texts
    }
    numbers = [parsed[value] if isinstance(value, str) else _stored(value) for value in values]
    if None in numbers:
        position = numbers.index(None)
        if is_number(as_text(values[position]).strip()):
            problem = f"is not a number with {mark!r} as the decimal mark"
            hint = "write the whole column with one decimal mark, or set --decimal"
        else:
            problem, hint = "is not a number", "correct the cell, or choose another column"
        raise table.bad_cell(column, position, problem, hint)
    if all(type(number) is int and abs(number) < 2**63 for number in numbers):
        return np.array(numbers, dtype=np.int64)
    return np.array(numbers, dtype=np.float64)


def _plain(table: Cells, texts: list[str]) -> NDArray[Any] | None:
    """The quick way, for a column of numbers as Python writes them."""
    joined = "".join(texts)
    if "_" in joined or "," in joined:
        return None
    try:
        return np.fromiter(map(int, texts), np.int64, len(texts))
    except (ValueError, OverflowError):
        pass
    if table.options.decimal == "," or shown_mark(t.strip() for t in texts[:1000]) != ".":
        return None
    try:
        return np.fromiter(map(float, texts), np.float64, len(texts))
    except ValueError:
        return None


def _mark_of_neighbours(table: Cells, column: str, rows: int) -> str | None:
    """The decimal mark that the first `rows` of the other columns of numbers agree on."""
    shown = {
        shown_mark(cells)
        for cells in table.neighbours(column, rows)
        if all(is_number(cell) or is_missing_word(cell) for cell in cells)
    } - {None}
    return shown.pop() if len(shown) == 1 else None


def _has_mark(text: str) -> bool:
    return ("," in text or "." in text) and is_number(text)


def _decimal_mark(table: Cells, column: str, texts: list[str]) -> str:
    if mark := table.options.decimal or shown_mark(texts):
        return mark
    doubtful = list(filter(_has_mark, texts))
    if not doubtful:
        return "."
    if mark := _mark_of_neighbours(table, column, 10_000):
        return mark
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    if table.delimiter != ";" and not any("," in text for text in doubtful):
        return "."
    as_point, as_comma = (as_text(parse(doubtful[0], mark)) for mark in ".,")
    raise table.bad_cell(
        column,
        list(map(tidy, table.text(column))).index(doubtful[0]),
        f"is ambiguous: it could be {as_point} or {as_comma}",
        "name the decimal mark with --decimal point or --decimal comma",
    )


def plain_numbers(table: Cells, column: str) -> dict[str, str]:
    """The column's text cells that are numbers, each with a decimal point and nothing else."""
    written = dict.fromkeys(it for it in table.values(column) if type(it) is str and len(it) < 40)
    numbers = {
        text: undressed(neat)
        for text in written
        if not _IN_NO_NUMBER.search(text) and not (neat := tidy(text)).isdigit()
    }
    mark = table.options.decimal or shown_mark(number for number, _ in numbers.values())
    if not mark and any(_has_mark(number) for number, _ in numbers.values()):
        # Few rows, since this is asked for every column of every batch.
        mark = _mark_of_neighbours(table, column, 100)
    mark = mark or ("," if table.delimiter == ";" else ".")
    plain = {}
    for text, (number, is_percentage) in numbers.items():
        # A cell that fits only one mark is read by it, whatever the rest of its batch shows.
        if digits := with_point(number, mark) or with_point(number, "," if mark == "." else "."):
            plain[text] = f"{decimal.Decimal(digits).scaleb(-2):f}" if is_percentage else digits
    return plain


def _stored(value: Any) -> float | None:
    if isinstance(value, bool | np.bool_ | np.timedelta64):
        return None
    if isinstance(value, int | np.integer):
        return int(value) if abs(int(value)) < 10**300 else math.inf * (1 if value > 0 else -1)
    if isinstance(value, float | np.floating | decimal.Decimal):
        # Excel stores every number as a float.
        number = float(value)
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return math.nan if as_text(value) == "" else None
