"""Read rows from any container, and a cell as plain data, without losing any value."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import numbers
import os
import sys
import uuid
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.core.errors import InputError

EXACT = 2**53
"""From here on, not every integer is a float."""

_EPOCH = datetime.datetime(1970, 1, 1)
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def is_array(kind: type) -> bool:
    known = hasattr(kind, "__array__") or hasattr(kind, "__array_interface__")
    return known and not issubclass(kind, np.generic)


def _objects(items: Iterable[object]) -> NDArray[Any]:
    return np.fromiter(items, dtype=object)


def columns_of(data: Any) -> list[NDArray[Any]]:
    """Arrays whose first axis is the rows, converted without losing any value."""
    library = type(data).__module__.partition(".")[0]
    pandas, torch = sys.modules.get("pandas"), sys.modules.get("torch")
    if pandas and isinstance(data, pandas.DataFrame):
        kinds = set(data.dtypes)
        if len(kinds) == 1 and isinstance(kinds.pop(), np.dtype):
            return [data.to_numpy()]
        return [array for _, column in data.items() for array in columns_of(column)]
    if pandas and isinstance(data, pandas.Series | pandas.Index):
        plain = isinstance(data.dtype, np.dtype) or (data.dtype.kind in "biuf" and not data.hasnans)
        return [np.asarray(data if plain else data.astype(object))]
    if torch and isinstance(data, torch.Tensor):
        data = data.detach().cpu().to_dense()
        data = (data.float() if data.dtype == torch.bfloat16 else data).numpy()
    elif library in ("polars", "pyarrow", "narwhals"):
        return _arrow_columns(data)
    elif isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return [_from_list(data)]
    if not is_array(type(data)) or not (array := np.asarray(data)).ndim:
        raise InputError(
            f"cannot read rows from a {type(data).__name__}",
            hint="pass an array, a frame, a sparse matrix or a list of rows",
        )
    if array.dtype.names:
        return [array[name] for name in array.dtype.names]
    if isinstance(data, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(data), np.array(None), array.astype(object))
    return [array]


def _arrow_columns(data: Any) -> list[NDArray[Any]]:
    import narwhals as nw

    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(data, arrow.Array):
        data = arrow.chunked_array([data])
    elif arrow and isinstance(data, arrow.RecordBatch):
        data = arrow.Table.from_batches([data])
    data = nw.from_native(data, allow_series=True, pass_through=True)
    if not isinstance(data, nw.DataFrame | nw.Series):
        raise InputError(f"cannot read rows from a {type(data).__name__}", hint="collect it first")
    return [
        column.to_numpy()
        if column.dtype.is_float()
        or column.dtype in (nw.Datetime, nw.Duration)
        or (column.dtype.is_integer() and not column.null_count())
        else _objects(column.to_list())
        for column in ([data] if isinstance(data, nw.Series) else data.iter_columns())
    ]


def _from_list(rows: Sequence[Any]) -> NDArray[Any]:
    first = rows[0] if len(rows) else 0
    cells = first if isinstance(first, list | tuple) else [first]
    # numpy would pad every text to the longest, and round large integers that sit beside floats.
    if not any(isinstance(cell, str | bytes) for cell in cells):
        try:
            array = np.asarray(rows)
        except (ValueError, TypeError, RuntimeError):
            array = np.array(None)
        kind = array.dtype.kind
        if kind in "biu" or (kind == "f" and not (np.abs(array, dtype=float) >= EXACT).any()):
            return array
    if all(isinstance(row, list | tuple) and len(row) == len(cells) for row in rows):
        flat = _objects(cell for row in rows for cell in row)
        if not any(issubclass(t, list | tuple) or is_array(t) for t in set(map(type, flat))):
            return flat.reshape(len(rows), len(cells))
    return _objects(rows)


def flattened(row: Any) -> NDArray[Any]:
    if not (isinstance(row, list | tuple) or is_array(type(row))):
        return _objects([row])
    if getattr(row, "ndim", None) == 0:
        return _objects([row.item()])
    parts = columns_of(row)
    if len(parts) == 1:
        return parts[0].ravel()
    return _objects(cell for cells in zip(*parts, strict=True) for cell in cells)


def plain_value(cell: Any) -> Any:
    """A cell as plain data that is equal exactly when the content is."""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        if np.isnat(cell):
            return None
        seconds, nanoseconds = in_seconds(np.array([cell]))
        return (cell.dtype.kind, int(seconds[0]), int(nanoseconds[0]))
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, enum.Enum):
        return plain_value(cell.value)
    if isinstance(cell, str | bytes | int):
        return int(cell) if isinstance(cell, int) else cell
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(cell, numbers.Number):
        return _number(cell)
    if isinstance(cell, datetime.date | datetime.timedelta):
        extra = getattr(cell, "nanosecond", 0) or getattr(cell, "nanoseconds", 0)
        span = cell
        if isinstance(cell, datetime.datetime):
            span = datetime.datetime.combine(cell.date(), cell.time()) - _EPOCH
            span -= cell.utcoffset() or datetime.timedelta()
        elif isinstance(cell, datetime.date):
            span = cell - _EPOCH.date()
        assert isinstance(span, datetime.timedelta)
        kind = "M" if isinstance(cell, datetime.date) else "m"
        return (kind, span.days * 86400 + span.seconds, span.microseconds * 1000 + extra)
    if isinstance(cell, list | tuple) or is_array(type(cell)):
        return ("list", *map(plain_value, flattened(cell)))
    if dataclasses.is_dataclass(cell) and not isinstance(cell, type):
        cell = {field.name: getattr(cell, field.name) for field in dataclasses.fields(cell)}
    if isinstance(cell, Mapping):
        return (
            "map",
            *sorted(((plain_value(k), plain_value(v)) for k, v in cell.items()), key=repr),
        )
    if isinstance(cell, Set):
        return ("set", *sorted(map(plain_value, cell), key=repr))
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    if isinstance(cell, uuid.UUID | datetime.time) or type(cell).__name__ in ("Period", "Interval"):
        return (type(cell).__name__, str(cell))
    raise InputError(
        f"cannot compare a {type(cell).__name__} by its content",
        hint="convert such cells to numbers or text, or leave their column out",
    )


def _number(cell: Any) -> Any:
    if isinstance(cell, complex | np.complexfloating):
        return (
            ("complex", _number(cell.real), _number(cell.imag)) if cell.imag else _number(cell.real)
        )
    if cell.is_nan() if isinstance(cell, decimal.Decimal) else cell != cell:
        return None
    if abs(cell) == float("inf"):
        return float(cell)
    numerator, denominator = cell.as_integer_ratio()
    if denominator == 1:
        return numerator
    return float(cell) if float(cell) == cell else ("ratio", numerator, denominator)


def in_seconds(times: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    unit = np.datetime_data(times.dtype)[0]
    unit = unit if unit in _TICKS else "ns" if unit in ("ps", "fs", "as") else "s"
    ticks = times.astype(f"{times.dtype.kind}8[{unit}]").view(np.int64)
    seconds, rest = np.divmod(ticks, _TICKS[unit])
    return seconds, rest * (10**9 // _TICKS[unit])
