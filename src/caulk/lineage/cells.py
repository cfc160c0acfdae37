"""A copy of a source's columns as they were loaded, since the script may drop or change them.

It stays in memory, or in the temporary folder of a run of several processes; never in the store.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from caulk.core.lazy import np

MOST_CELLS = 10_000_000
_MOST_SHARED_CELLS = 2_000_000
_MOST_COLUMNS = 2048
_GLANCE = 2000


def title_of(table: int, name: object) -> str:
    """What findings call a column. `table` tells the features of a loader from its labels."""
    if isinstance(name, str):
        return name
    return ("column" if name is None else f"column {name}") + (" of the labels" if table else "")


def _is_frame(table: Any) -> bool:
    return hasattr(table, "iloc") or hasattr(table, "get_columns")


def _values(column: Any, rows: Any) -> Any:
    """Some rows of a column of any library, as an array. Dates with a zone are given in UTC."""
    if isinstance(column, np.ndarray):
        return column[rows]
    if hasattr(column, "gather"):
        return column.gather(rows).to_numpy()
    taken = column.take(rows)
    return np.asarray(taken.to_numpy("datetime64[ns]") if taken.dtype.kind == "M" else taken)


def _named(table: Any) -> list[tuple[object, Any]]:
    """The columns, and the levels of an index that says more than the position."""
    if hasattr(table, "get_columns"):
        return [(column.name, column) for column in table.get_columns()]
    if hasattr(table, "iloc"):
        index = table.index
        found = list(table.items()) if table.ndim == 2 else [(None, table)]
        if type(index).__name__ != "RangeIndex" or index.name:
            for at, name in enumerate(index.names):
                title = name or ("the index" if index.nlevels == 1 else f"index level {at}")
                found += [] if title in dict(found) else [(title, index.get_level_values(at))]
        return found
    if type(table) in (list, tuple):
        table = np.fromiter(table, object, len(table))
    if type(table) is not np.ndarray or table.ndim > 2 or table.dtype.kind in "Vc":
        return []
    return [(None, table)] if table.ndim == 1 else list(enumerate(table.T))


def _worth(column: Any) -> int:
    """Of a table that is too large, keep the dates and texts, then what repeats: ids and labels."""
    values = _values(column, np.arange(min(len(column), _GLANCE)))
    if values.dtype.kind not in "biuf":
        return 3
    if values.dtype.kind != "f" or not (values % 1 > 0).any():
        return 2
    return int(len(np.unique(values)) < len(values))


def _copy(value: Any) -> Any:
    return value.clone() if hasattr(value, "clone") else value.copy()


def packed(values: Any) -> tuple[str, bytes]:
    from caulk.scan.columns import typed

    values = typed(values)
    if values.dtype.kind != "O":
        return values.dtype.str, values.tobytes()
    return "", "\0".join(text.replace("\0", "") for text in values).encode(errors="replace")


def unpacked(dtype: str, data: bytes) -> Any:
    return np.frombuffer(data, dtype) if dtype else np.array(data.decode().split("\0"), object)


class Cells:
    def __init__(self, tables: Sequence[Any], room: int) -> None:
        """At most `room` cells are kept."""
        self.tables: list[Any] = []
        """The whole tables, if they fit."""
        self.left_out = 0
        """How many columns did not fit, though they may have been a group or a time."""
        self.count = count = len(tables[0]) if tables else 0
        self.size = sum(math.prod(getattr(table, "shape", (count,))) for table in tables)
        if self.size <= room:
            self.tables = [list(each) if type(each) is tuple else _copy(each) for each in tables]
            return
        with np.errstate(all="ignore"):
            worths = {title: _worth(column) for title, column in _titled(tables).items()}
        wanted = sorted(filter(worths.__getitem__, worths), key=lambda title: -worths[title])
        kept, columns = wanted[: room // count], _titled(tables)
        self._columns = {title: _copy(columns[title]) for title in kept}
        self.size, self.left_out = count * len(kept), len(wanted) - len(kept)

    @functools.cached_property
    def _columns(self) -> dict[str, Any]:
        return _titled(self.tables)

    def readers(self) -> dict[str, Callable[[Any], Any]]:
        return {title: functools.partial(_values, each) for title, each in self._columns.items()}

    def to_share(self) -> tuple[int, int, dict[str, tuple[str, bytes]]]:
        titles, most = list(self._columns), max(_MOST_SHARED_CELLS // max(self.count, 1), 1)
        if len(titles) > most:
            titles.sort(key=lambda title: -_worth(self._columns[title]))
        left_out = self.left_out + sum(_worth(self._columns[each]) > 0 for each in titles[most:])
        kept = [title for title in self._columns if title in set(titles[:most])]
        rows = np.arange(self.count)
        return self.count, left_out, {t: packed(_values(self._columns[t], rows)) for t in kept}

    @classmethod
    def shared(cls, count: int, left_out: int, columns: dict[str, tuple[str, bytes]]) -> Cells:
        """Those that another process of the run loaded."""
        cells = cls([], 0)
        cells.count, cells.left_out = count, left_out
        cells._columns = {title: unpacked(*column) for title, column in columns.items()}
        return cells


def _titled(tables: Sequence[Any]) -> dict[str, Any]:
    return {
        title_of(at, name): column
        for at, table in enumerate(tables)
        for number, (name, column) in enumerate(_named(table))
        if number < _MOST_COLUMNS or (_is_frame(table) and str(column.dtype)[:5].lower() != "float")
    }
