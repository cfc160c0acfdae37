"""A column as numbers, whichever decimal mark it was written with."""

from __future__ import annotations

import contextlib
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
    texts = {text: tidy(text) for text in values if isinstance(text, str)}
    mark = _decimal_mark(table, column, list(texts.values()))
    parsed = {text: _number(neat, mark) for text, neat in texts.items()}
    numbers = [parsed[it] if isinstance(it, str) else _number(as_text(it), ".") for it in values]
    if None in numbers:
        position = numbers.index(None)
        problem, hint = "is not a number", "correct the cell, or choose another column"
        if is_number(as_text(values[position])):
            problem += f" with {mark!r} as the decimal mark"
            hint = "write the whole column with one decimal mark, or set --decimal"
        raise table.bad_cell(column, position, problem, hint)
    is_whole = all(type(number) is int and abs(number) < 2**63 for number in numbers)
    return np.array(numbers, dtype=np.int64 if is_whole else np.float64)


def _number(text: str, mark: str) -> float | None:
    return math.nan if is_missing_word(text) else parse(text, mark)


def _plain(table: Cells, texts: list[str]) -> NDArray[Any] | None:
    """The quick way, for a column of numbers as Python writes them."""
    joined = "".join(texts)
    if "_" in joined or "," in joined:
        return None
    with contextlib.suppress(ValueError, OverflowError):
        return np.fromiter(map(int, texts), np.int64, len(texts))
    if table.options.decimal != "," and shown_mark(map(str.strip, texts[:1000])) == ".":
        with contextlib.suppress(ValueError):
            return np.fromiter(map(float, texts), np.float64, len(texts))
    return None


def _has_mark(text: str) -> bool:
    return ("," in text or "." in text) and is_number(text)


def _known_mark(table: Cells, column: str, texts: list[str], rows: int) -> str | None:
    """The mark that was given, or that `texts` show, or the first `rows` of the other numbers."""
    if (mark := table.options.decimal or shown_mark(texts)) or not any(map(_has_mark, texts)):
        return mark or "."
    shown = {
        shown_mark(cells)
        for cells in table.neighbours(column, rows)
        if all(is_number(cell) or is_missing_word(cell) for cell in cells)
    } - {None}
    return shown.pop() if len(shown) == 1 else None


def _decimal_mark(table: Cells, column: str, texts: list[str]) -> str:
    if mark := _known_mark(table, column, texts, 10_000):
        return mark
    doubtful = list(filter(_has_mark, texts))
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
    # Few rows, since this is asked for every column of every batch.
    mark = _known_mark(table, column, [number for number, _ in numbers.values()], 100)
    mark = mark or ("," if table.delimiter == ";" else ".")
    plain = {}
    for text, (number, is_percentage) in numbers.items():
        # A cell that fits only one mark is read by it, whatever the rest of its batch shows.
        if digits := with_point(number, mark) or with_point(number, "," if mark == "." else "."):
            plain[text] = f"{decimal.Decimal(digits).scaleb(-2):f}" if is_percentage else digits
    return plain
