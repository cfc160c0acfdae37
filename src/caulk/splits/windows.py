"""Window bounds and times as int64 or float64, with the rounding that they may carry."""

from __future__ import annotations

import datetime
import math
import numbers
import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from caulk.core.errors import InputError
from caulk.data.dates import BadDate, read_moments
from caulk.data.intervals import Array
from caulk.splits.columns import as_array, frame_columns, is_missing

Kind = Literal["number", "datetime", "duration"]
Where = Callable[[int], str]

NANOSECONDS = 10**9
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)
_NOT_A_TIME = np.iinfo(np.int64).min
_LARGEST = 2**62


@dataclass(frozen=True, eq=False)
class Windows:
    """Half-open ranges, or points in time. Datetimes and durations are in nanoseconds."""

    start: Array
    end: Array
    kind: Kind
    rounding: float
    """Bounds that differ by no more than this are the same instant."""

    @classmethod
    def read(cls, sample_range: Any, where: Where | None = None) -> Windows:
        place = where or (lambda row: f"sample_range, row {row}")
        bounds = [_times(column, place) for column in _two_columns(sample_range)]
        if len({(kind, zoned) for _, kind, zoned in bounds}) > 1:
            raise InputError(
                f"{place(0)}: the start and the end are on different kinds of clock",
                hint="give two numbers or two datetimes, both with a time zone or both without; "
                "if the second is a length, add it to the start",
            )
        (start, end), rounding = _settle([values for values, _, _ in bounds])
        kind = bounds[0][1]
        if len(wrong := np.flatnonzero(end <= start)):
            row = int(wrong[0])
            shown = ", ".join(str(shown_time(bound[row], kind)) for bound in (start, end))
            raise InputError(
                f"{place(row)}: the window ({shown}) does not end after it starts",
                hint="windows are half-open (start, end): add a length to its start, and add 1 "
                "to an end that names the last sample",
            )
        if rounding:
            shortest = float((end - start).min())
            rounding = min(max(rounding, shortest * 1e-9), shortest / 4)
        return cls(start, end, kind, rounding)

    @classmethod
    def points(cls, time: Any, where: Where | None = None) -> Windows:
        values, kind, _ = _times(time, where or (lambda row: f"time, row {row}"))
        (values,), rounding = _settle([values])
        return cls(values, values, kind, rounding)

    def margin(self, gap: Any) -> float:
        """The margin within which `Spans` count as meeting, if they must be `gap` apart."""
        if gap is None:
            return -self.rounding
        timed = isinstance(gap, datetime.timedelta | np.timedelta64)
        size = _nanoseconds(gap)[0] if timed else gap
        if (
            isinstance(size, bool)
            or not isinstance(size, numbers.Real)
            or not 0 <= float(size) < _LARGEST
        ):
            raise InputError(f"gap must be a number or a timedelta from 0, not {gap!r}")
        if size and timed != (self.kind != "number"):
            raise InputError(
                f"gap is {gap!r}, and the times are {self.kind}s",
                hint="give a number, in the same unit as the times"
                if timed
                else "give a timedelta, such as datetime.timedelta(seconds=5)",
            )
        if self.start.dtype.kind == "i":
            return size if isinstance(size, int) else math.ceil(round(float(size), 9))
        return float(size) - self.rounding


def shown_time(value: Any, kind: Kind) -> Any:
    if kind == "datetime":
        return np.datetime_as_string(np.datetime64(int(value), "ns"), "auto")
    return int(value) / NANOSECONDS if kind == "duration" else value.item()


def _two_columns(ranges: Any) -> Sequence[Any]:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(getattr(ranges, "dtype", None), pandas.IntervalDtype):
        intervals = pandas.IntervalIndex(ranges)
        return [intervals.left, intervals.right]
    if isinstance(ranges, list | tuple):
        return _unzip(ranges)
    columns = frame_columns(ranges)
    if columns is None:
        array = as_array(ranges, "sample_range")
        if array.dtype.names:
            columns = [array[name] for name in array.dtype.names]
        elif array.ndim == 2:
            columns = list(array.T)
        elif array.ndim == 1 and (array.dtype == object or not len(array)):
            return _unzip(array.tolist())
    if columns is None or len(columns) != 2:
        raise InputError(
            f"sample_range must hold a (start, end) pair for each row, and has the shape "
            f"{np.shape(ranges)}",
            hint="pass np.column_stack([start, end]), or a frame with just those two columns",
        )
    return columns


def _unzip(pairs: Sequence[Any]) -> list[list[Any]]:
    kinds = set(map(type, pairs))
    plain = all(issubclass(kind, tuple | list | np.ndarray) for kind in kinds)
    if not plain or set(map(len, pairs)) - {2}:
        for row, pair in enumerate(pairs):
            if isinstance(pair, str | dict | set) or not hasattr(pair, "__len__") or len(pair) != 2:
                raise InputError(
                    f"sample_range, row {row}: {pair!r:.60} is not a (start, end) pair"
                )
    if not plain:
        pairs = [tuple(pair) for pair in pairs]
    return [list(map(operator.itemgetter(at), pairs)) for at in (0, 1)]


def _times(values: Any, where: Where) -> tuple[Array, Kind, bool]:
    array, kind, zoned = read_times(values, where)
    missing = ~np.isfinite(array) if kind == "number" else array == _NOT_A_TIME
    if missing.any():
        raise InputError(
            f"{where(int(missing.argmax()))}: the time is missing (NaN) or infinite",
            hint="fill it in, or leave the row out",
        )
    return array, kind, zoned


def read_times(values: Any, where: Where) -> tuple[Array, Kind, bool]:
    """Numbers (NaN if missing) or nanoseconds (NaT's value), and whether they had a time zone."""
    zoned = bool(getattr(getattr(values, "dtype", None), "tz", None))
    array = values.to_numpy("datetime64[ns]") if zoned else as_array(values, "time")
    if array.ndim != 1:
        raise InputError(f"times must be one value a row, not the shape {array.shape}")
    if array.dtype.kind in "iuf":
        return array, "number", False
    if array.dtype.kind in "Mm":
        fine = array.astype(f"{array.dtype.kind}8[ns]")
        if fine.dtype != array.dtype:
            wrapped = np.abs((fine.astype(array.dtype) - array).astype(np.int64)) > 1
            if (wrapped := wrapped & ~np.isnat(array)).any():
                raise _too_far(where(int(wrapped.argmax())))
        return fine.view(np.int64), "datetime" if array.dtype.kind == "M" else "duration", zoned
    return _from_objects(array.tolist(), where)


def _too_far(place: str) -> InputError:
    return InputError(
        f"{place}: the time is outside the years 1678 to 2261", hint="give the times as numbers"
    )


def _from_objects(items: list[Any], where: Where) -> tuple[Array, Kind, bool]:
    if set(map(type, items)) in ({float}, {int, float}):
        return np.array(items, np.float64), "number", False
    items = _with_dates_read(items, where)
    values: list[Any] = []
    clock: tuple[Kind, bool] | None = None
    for row, item in enumerate(items):
        if is_missing(item):
            values.append(None)
            continue
        try:
            value, kind, zoned = _nanoseconds(item)
        except (ValueError, TypeError):
            raise InputError(
                f"{where(row)}: {item!r:.60} is neither a number nor a datetime",
                hint="convert the column first",
            ) from None
        if (clock := clock or (kind, zoned)) != (kind, zoned):
            raise InputError(
                f"{where(row)}: {item!r:.60} is not on the same kind of clock as the rows before",
                hint="give only numbers or only datetimes, all with a time zone or all without",
            )
        if kind != "number" and abs(value) >= 2**63:
            raise _too_far(where(row))
        values.append(value)
    kind, zoned = clock or ("number", False)
    if kind != "number":
        return np.array([_NOT_A_TIME if v is None else v for v in values], np.int64), kind, zoned
    exact = all(type(value) is int and abs(value) < 2**63 for value in values)
    return np.array(values, np.int64 if exact else np.float64), kind, zoned


def _with_dates_read(items: list[Any], where: Where) -> list[Any]:
    # Digits alone could be a date or a number.
    texts = [it for it in items if isinstance(it, str) and not it.strip().isdigit()]
    try:
        moments = read_moments([text for text in texts if not is_missing(text)])
    except BadDate as error:
        row = next(at for at, it in enumerate(items) if str(it).strip() == error.text.strip())
        raise InputError(f"{where(row)}: {error.message}", error.hint) from None
    return [moments.get(it, it) if isinstance(it, str) else it for it in items]


def _nanoseconds(item: Any) -> tuple[Any, Kind, bool]:
    if isinstance(item, np.datetime64 | np.timedelta64):
        array, kind, _ = read_times(np.array([item]), lambda _: repr(item))
        return int(array[0]), kind, False
    if isinstance(item, datetime.timedelta):
        whole = datetime.timedelta(item.days, item.seconds, item.microseconds) // _MICROSECOND
        return whole * 1000 + getattr(item, "nanoseconds", 0), "duration", False
    if isinstance(item, datetime.datetime):
        offset = item.utcoffset()
        since = datetime.datetime.combine(item.date(), item.time()) - _EPOCH
        whole = (since - offset if offset else since) // _MICROSECOND
        return whole * 1000 + getattr(item, "nanosecond", 0), "datetime", offset is not None
    if isinstance(item, datetime.date):
        return (item - _EPOCH.date()).days * 86400 * NANOSECONDS, "datetime", False
    if isinstance(item, str | bool | np.bool_):
        raise TypeError
    return int(item) if isinstance(item, numbers.Integral) else float(item), "number", False


def _settle(columns: list[Array]) -> tuple[list[Array], float]:
    """The columns as int64 if they are all integers, or else as float64 and its rounding."""
    if not len(columns[0]):
        return [column.astype(np.int64) for column in columns], 0
    least, most = min(c.min().item() for c in columns), max(c.max().item() for c in columns)
    floats = [column for column in columns if column.dtype.kind == "f"]
    if not floats and most < 2**63 and most - least < 2**63:
        return [column.astype(np.int64, copy=False) for column in columns], 0
    size = max(abs(least), abs(most))
    wide = [column.astype(np.float64, copy=False) for column in columns]
    if size <= 2**53 and all((column == np.rint(column)).all() for column in floats):
        return wide, 0
    coarsest = max((float(np.finfo(column.dtype).eps) for column in floats), default=0)
    return wide, size * max(2 * coarsest, 4 * sys.float_info.epsilon)
