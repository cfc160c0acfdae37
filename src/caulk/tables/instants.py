"""A table's column as instants."""

from __future__ import annotations

import zoneinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.data import dates
from caulk.tables.cells import is_missing_word
from caulk.tables.columns import Cells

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
