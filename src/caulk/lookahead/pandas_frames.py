"""pandas frames. Imported only once the user has handed us one."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import datetime as dt
import decimal
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from caulk.core.errors import InputError
from caulk.lookahead.columns import DAY, MICROSECOND, SECOND, Array, Column, from_cells, from_labels
from caulk.lookahead.frames import INDEX, Frame

_RESOLUTIONS = {"s": SECOND, "ms": 1000}
_MUTABLE = (list, dict, set, np.ndarray)


class PandasFrame(Frame):
    def __init__(self, data: Any, series: tuple[Hashable] | None = None) -> None:
        super().__init__()
        self._data = data
        self._series_name = series
        index = data.index
        self.columns = list(data.columns)
        self.levels = []
        for position, name in enumerate(index.names):
            if name is None or name in self.columns or name in self.levels:
                alone = index.nlevels == 1 and INDEX not in self.columns
                name = INDEX if alone else f"level_{position}"
            self.levels.append(name)
        self.unnamed_index = index.names == [None] and index.dtype.kind in "iu"
        self.numbered = self.unnamed_index and index.equals(pd.RangeIndex(len(index)))

    @classmethod
    def of(cls, data: Any, what: str) -> PandasFrame:
        if isinstance(data, pd.Series):
            return cls(data.to_frame("value" if data.name is None else data.name), (data.name,))
        if data.columns.has_duplicates:
            name = data.columns[data.columns.duplicated()][0]
            raise InputError(f"{what} has two columns named {name!r}", hint="rename one of them")
        return cls(data)

    def __len__(self) -> int:
        return len(self._data)

    def _series(self, name: Hashable) -> Any:
        if name in self.columns:
            return self._data.iloc[:, self.columns.index(name)].reset_index(drop=True)
        level = self._data.index.get_level_values(self.levels.index(name))
        return pd.Series(level, dtype=level.dtype)

    def _column(self, name: Hashable) -> Column:
        return _read(self._series(name))

    @functools.cached_property
    def _nested(self) -> list[int]:
        """Columns whose cells are containers, which pandas shares even in a deep copy."""
        return [
            position
            for position, dtype in enumerate(self._data.dtypes)
            if dtype == np.dtype(object)
            and any(isinstance(x, _MUTABLE) for x in self._data.iloc[:, position].dropna()[:50])
        ]

    def fresh(self) -> Any:
        data = self._data.copy(deep=True)
        data.index = data.index.copy(deep=True)
        for position in self._nested:
            data.isetitem(position, data.iloc[:, position].map(copy.deepcopy))
        return data.iloc[:, 0].rename(self._series_name[0]) if self._series_name else data

    def take(self, rows: Array, *, renumber: bool = False) -> Frame:
        # A slice keeps the frequency of an index, which pipelines may rely on.
        is_run = len(rows) and bool((np.diff(rows) == 1).all())
        data = self._data.iloc[slice(rows[0], rows[-1] + 1) if is_run else rows]
        if renumber and self.numbered:
            data = data.reset_index(drop=True)
        return PandasFrame(data, self._series_name)

    def replace(self, changes: Mapping[Hashable, Any]) -> Frame:
        data = self._data.copy(deep=False)
        for name, values in changes.items():
            if name in self.columns:
                data.isetitem(self.columns.index(name), values.set_axis(data.index))
        old = data.index
        # A level that repeats a column, as after set_index(drop=False), has to move with it.
        moved = [
            changes.get(level, changes.get(name) if self._repeats(level, name) else None)
            for level, name in zip(self.levels, old.names, strict=True)
        ]
        if any(values is not None for values in moved):
            levels = [
                old.get_level_values(position) if values is None else pd.Index(values)
                for position, values in enumerate(moved)
            ]
            if old.nlevels > 1:
                data.index = pd.MultiIndex.from_arrays(levels, names=old.names)
            else:
                data.index = levels[0].rename(old.name)
                if isinstance(old, pd.DatetimeIndex) and old.freq is not None:
                    with contextlib.suppress(ValueError, AttributeError):
                        data.index.freq = old.freq
        return PandasFrame(data, self._series_name)

    def _repeats(self, level: Hashable, name: Hashable) -> bool:
        return name in self.columns and bool(self._series(level).equals(self._series(name)))

    def gathered(self, name: Hashable, rows: Array) -> Any:
        return self._series(name).take(rows).reset_index(drop=True)

    def overwritten(self, name: Hashable, where: Array, values: Array) -> Any:
        series = self._series(name).copy()
        dtype = getattr(series.dtype, "numpy_dtype", series.dtype)
        if dtype == np.dtype(object):
            sample = series.dropna().iloc[0]
            if isinstance(sample, decimal.Decimal):
                cells = [decimal.Decimal(float(value)).quantize(sample) for value in values]
            else:
                cells = values.astype(bool if isinstance(sample, bool) else values.dtype).tolist()
            series.iloc[np.flatnonzero(where)] = pd.array(cells, dtype=series.dtype)
            return series
        if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
            limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
            values = np.clip(values, max(limits.min, -(2**63)), min(limits.max, 2**63 - 1))
        if isinstance(series.dtype, np.dtype):
            array = series.to_numpy(copy=True)
            array[where] = values
            return pd.Series(array)
        if isinstance(series.dtype, pd.SparseDtype):
            dense = series.to_numpy(copy=True)
            dense[where] = values
            return pd.Series(dense).astype(series.dtype)
        series.iloc[np.flatnonzero(where)] = pd.array(values.astype(dtype), dtype=series.dtype)
        return series

    def shifted(self, name: Hashable, where: Array, by: Any) -> Any:
        series = self._series(name)
        if isinstance(series.dtype, pd.CategoricalDtype):
            plain = PandasFrame(series.astype(series.cat.categories.dtype).to_frame("x"))
            return _like(plain.shifted("x", where, by), series)
        if isinstance(series.dtype, pd.PeriodDtype) and isinstance(by, dt.timedelta):
            periods = round(abs(by) / (self.column(name).resolution * MICROSECOND))
            by = max(periods, bool(by)) * (-1 if by < dt.timedelta(0) else 1)
        if series.dtype == np.dtype(object):
            cells = [
                cell + by if move and not pd.isna(cell) else cell
                for cell, move in zip(series, where, strict=True)
            ]
            return pd.Series(cells, dtype=object)
        moved = (series + by).astype(series.dtype)
        return moved if where.all() else series.where(~where, moved)

    def relabelled(self, name: Hashable, labels: Sequence[Any], codes: Array) -> Any:
        cells = np.array([*labels, None], dtype=object)[codes]
        return _like(pd.Series(cells, dtype=object), self._series(name))


def _like(values: Any, model: Any) -> Any:
    if isinstance(model.dtype, pd.CategoricalDtype):
        plain = values.astype(model.cat.categories.dtype)
        return plain.astype(pd.CategoricalDtype(ordered=model.dtype.ordered))
    return values.astype(model.dtype)


def _micros(series: Any, unit: str) -> Array:
    return np.array(series.to_numpy(dtype=f"{unit}[us]", na_value=np.array("NaT", unit))).view("i8")


def _read(series: Any) -> Column:
    dtype = series.dtype
    null = np.array(series.isna(), dtype=bool)
    if isinstance(dtype, pd.CategoricalDtype):
        if not len(dtype.categories):
            return from_labels(np.full(len(series), -1), [])
        inner, codes = _read(pd.Series(dtype.categories)), series.cat.codes.to_numpy()
        ends = None if inner.ends is None else inner.ends[codes]
        values = np.where(null, -1, inner.values[codes])
        return dataclasses.replace(inner, values=values, null=null, ends=ends, coded=True)
    if isinstance(dtype, pd.PeriodDtype):
        starts, nexts = (_micros(s.dt.start_time, "M8") for s in (series, series + 1))
        length = 1 if null.all() else int(np.median((nexts - starts)[~null]))
        return Column("time", starts, null, resolution=max(length, 1), ends=nexts - 1)
    if dtype.kind == "M":
        if isinstance(dtype, pd.ArrowDtype):
            if str(dtype).startswith("date"):
                return Column("time", _micros(series, "M8"), null, resolution=DAY)
            unit, zone = dtype.pyarrow_dtype.unit, dtype.pyarrow_dtype.tz
            series = series.astype(pd.DatetimeTZDtype(unit, zone) if zone else f"M8[{unit}]")
        zone, resolution = series.dt.tz, _RESOLUTIONS.get(series.dt.unit, 1)
        naive = series if zone is None else series.dt.tz_convert(None)
        return Column("time", _micros(naive, "M8"), null, zone=zone, resolution=resolution)
    if dtype.kind == "m":
        return Column("duration", _micros(series, "m8"), null)
    if dtype.kind in "biu":
        values = (series.fillna(dtype.kind != "b" and 0) if null.any() else series).to_numpy()
        return Column("bool" if dtype.kind == "b" else "int", values.astype(np.int64), null)
    if dtype.kind == "f":
        values = np.array(series.to_numpy(dtype=np.float64, na_value=np.nan))
        stored = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
        return Column("float", values, np.isnan(values), precision=float(np.finfo(stored).eps))
    try:
        codes, labels = pd.factorize(series)
    except (TypeError, NotImplementedError):
        return from_cells([None if gone else x for x, gone in zip(series, null, strict=True)])
    column = from_labels(codes.astype(np.int64), labels.tolist())
    return dataclasses.replace(column, coded=False) if column.kind != "label" else column
