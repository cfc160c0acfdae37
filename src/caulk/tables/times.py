"""A column as instants, or as a clock, which may also hold numbers or durations."""

from __future__ import annotations

import re
import zoneinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.core.errors import InputError
from caulk.data import dates
from caulk.data.numbers import is_number
from caulk.tables.cells import as_text, is_missing_word
from caulk.tables.columns import Cells
from caulk.tables.numbers import to_numbers

_DURATION = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_LIKE_A_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+\s*[a-z]*")
_HINTS = {
    dates.BadDate: "write it as 2024-03-31 or 2024-03-31 14:30:00+02:00, or set --date-order",
    dates.AmbiguousDate: "choose with --date-order dmy or --date-order mdy",
    dates.MissingOffset: "name its zone with --timezone, such as UTC or Europe/Berlin",
}


def to_instants(table: Cells, column: str, *, skip_bad: bool = False) -> tuple[NDArray[Any], bool]:
    """The column as datetime64, and whether it had offsets or a zone and is now in UTC."""
    cells, options = table.stored(column), table.options
    zone = zoneinfo.ZoneInfo(options.timezone) if options.timezone else None
    if not isinstance(cells, list) and hasattr(cells.dtype, "time_zone"):
        if cells.dtype.time_zone:
            return _finest(cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)), True
        if zone is None:
            return _finest(cells), False
    texts = table.text(column, strip=True)
    texts = ["" if len(text) < 5 and is_missing_word(text) else text for text in texts]
    try:
        order = options.date_order or dates.date_order(texts, table.neighbours(column))
        return dates.read_instants(texts, order, zone, skip_bad=skip_bad)
    except dates.BadDate as error:
        placed = table.bad_cell(column, texts.index(error.text), error.problem, _HINTS[type(error)])
        error.message, error.hint = placed.message, placed.hint
        raise


def _finest(series: Any) -> NDArray[Any]:
    stored: NDArray[Any] = np.asarray(series.to_numpy())
    years = stored[~np.isnat(stored)].astype("datetime64[Y]").astype(np.int64) + 1970
    return stored.astype("datetime64[ns]") if ((years > 1677) & (years < 2262)).all() else stored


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
