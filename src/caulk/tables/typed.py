"""Columns whose type is not known beforehand: a clock, or every column of a frame."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.core.errors import InputError, did_you_mean, require
from caulk.data.numbers import is_number
from caulk.tables.cells import as_text, is_missing_word
from caulk.tables.columns import Cells
from caulk.tables.instants import to_instants
from caulk.tables.numbers import to_numbers

_LIBRARIES = ("pandas", "polars", "pyarrow")
_DURATION = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_CODE = re.compile(r"0\d+|\d{19,}")
_LIKE_A_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+\s*[a-z]*")
_PLAIN = re.compile(r"[\w.+-]+", re.ASCII)
_BOOLEANS = {"true": True, "false": False}


def to_times(table: Cells, column: str) -> tuple[NDArray[Any], bool]:
    """Numbers or instants, as the first value suggests, and whether they are in UTC."""
    cells = table.stored(column)
    if not isinstance(cells, list):
        if cells.dtype.is_numeric():
            return to_numbers(table, column), False
        if hasattr(cells.dtype, "time_zone"):
            return to_instants(table, column)
    texts = (as_text(value).strip() for value in table.values(column))
    first = next((text for text in texts if not is_missing_word(text)), "0")
    if is_number(first):
        return to_numbers(table, column), False
    if _DURATION.fullmatch(first):
        return _seconds(table, column), False
    try:
        return to_instants(table, column)
    except InputError:
        sample = table.text(column, strip=True)[:1000]
        if 2 * sum(bool(_LIKE_A_NUMBER.fullmatch(text)) for text in sample) < len(sample):
            raise
    # A bad first cell among numbers is not to be blamed for being no date.
    return to_numbers(table, column), False


def _seconds(table: Cells, column: str) -> NDArray[Any]:
    seconds = np.full(len(table), np.nan)
    for position, text in enumerate(table.text(column, strip=True)):
        if match := _DURATION.fullmatch(text):
            days, hours, minutes, rest = (float(it.replace(",", ".")) for it in match.groups("0"))
            seconds[position] = ((days * 24 + hours) * 60 + minutes) * 60 + rest
        elif not is_missing_word(text):
            raise table.bad_cell(column, position, "is not a duration", "write it as 01:30:00")
    return seconds


def to_frame(table: Cells, library: str, times: Collection[str], text: Collection[str]) -> Any:
    import narwhals as nw

    if library not in _LIBRARIES:
        raise InputError(f"{library!r} is not a frame library", did_you_mean(library, _LIBRARIES))
    module = require(library, f"making a {library} frame")
    columns = {}
    for name in table.columns:
        cells, zoned = table.stored(name), False
        is_stored = not isinstance(cells, list)
        is_clock = is_stored and (cells.dtype.is_numeric() or cells.dtype.is_temporal())
        if name in text:
            values: Any = [cell or None for cell in table.text(name)]
        elif name in times and not is_clock:
            values, zoned = to_times(table, name)
        elif is_stored:
            columns[name] = _converted(cells, library, module)
            continue
        else:
            values, zoned = _inferred(table, name)
        series = _series(values, library, module)
        if zoned:
            wrapped = nw.from_native(series, series_only=True)
            series = wrapped.dt.replace_time_zone("UTC").to_native()
        columns[name] = series
    return module.table(columns) if library == "pyarrow" else module.DataFrame(columns)


def _series(values: Any, library: str, module: Any) -> Any:
    if library == "pandas":
        return module.Series(values)
    if library == "polars":
        return module.Series(values=values, nan_to_null=True, strict=False)
    return module.chunked_array([module.array(values, from_pandas=True)])


def _converted(series: Any, library: str, module: Any) -> Any:
    if library == "pandas":
        return series.to_pandas().reset_index(drop=True)
    return series.to_polars() if library == "polars" else module.chunked_array([series.to_arrow()])


def _inferred(table: Cells, column: str) -> tuple[Any, bool]:
    values = table.values(column)
    if any(isinstance(value, list | dict) for value in values):
        return values, False
    present = [text for text in set(table.text(column, strip=True)) if not is_missing_word(text)]
    # JSON says which of its values are text. Of a workbook's, pandas parses the plain numbers.
    may_parse = (
        table.delimiter
        or any(isinstance(value, int | float) for value in values)
        or (table.is_workbook and all(map(_PLAIN.fullmatch, present)))
    )
    if not present or (may_parse and all(is_number(t) and not _CODE.fullmatch(t) for t in present)):
        return to_numbers(table, column), False
    if may_parse and all(text.lower() in _BOOLEANS for text in present):
        return [_BOOLEANS.get(text.lower()) for text in table.text(column, strip=True)], False
    if all(isinstance(value, datetime.date) or value in ("", None) for value in values):
        return to_instants(table, column)
    return [text or None for text in table.text(column)], False
