"""A table as a frame, with a type for each column."""

from __future__ import annotations

import datetime
import re
from collections.abc import Collection
from typing import Any

from caulk.core.errors import InputError, did_you_mean, require
from caulk.data.numbers import is_number
from caulk.tables.cells import is_missing_word
from caulk.tables.columns import Cells
from caulk.tables.numbers import to_numbers
from caulk.tables.times import to_instants, to_times

_LIBRARIES = ("pandas", "polars", "pyarrow")
_CODE = re.compile(r"0\d+|\d{19,}")
_PLAIN = re.compile(r"[\w.+-]+", re.ASCII)
_BOOLEANS = {"true": True, "false": False}


def to_frame(table: Cells, library: str, times: Collection[str], text: Collection[str]) -> Any:
    import narwhals as nw

    if library not in _LIBRARIES:
        raise InputError(f"{library!r} is not a frame library", did_you_mean(library, _LIBRARIES))
    module = require(library, f"making a {library} frame")
    columns: dict[str, Any] = {}
    zoned = {}
    for name in table.columns:
        cells = table.stored(name)
        is_stored = not isinstance(cells, list)
        is_clock = is_stored and (cells.dtype.is_numeric() or cells.dtype.is_temporal())
        if name in text:
            columns[name] = [cell or None for cell in table.text(name)]
        elif name in times and not is_clock:
            columns[name], zoned[name] = to_times(table, name)
        elif not is_stored:
            columns[name], zoned[name] = _inferred(table, name)
        elif library == "pandas":
            columns[name] = cells.to_pandas().reset_index(drop=True)
        else:
            columns[name] = cells.to_polars() if library == "polars" else cells.to_arrow()
    if library == "pyarrow":
        frame = module.table({k: module.array(v, from_pandas=True) for k, v in columns.items()})
    else:
        lenient = {"nan_to_null": True, "strict": False} if library == "polars" else {}
        frame = module.DataFrame(columns, **lenient)
    in_utc = [nw.col(name).dt.replace_time_zone("UTC") for name in zoned if zoned[name]]
    return nw.from_native(frame).with_columns(in_utc).to_native() if in_utc else frame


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
