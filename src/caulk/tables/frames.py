"""Sources whose columns have types: Parquet files, and frames in memory."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import narwhals as nw

from caulk.core.errors import InputError, require
from caulk.tables.header import name_columns
from caulk.tables.options import TableOptions
from caulk.tables.stream import BATCH_ROWS, Batch, TableStream
from caulk.tables.table import Table

_BATCH_BYTES = 1 << 22


def series_values(series: Any) -> list[Any]:
    """A series as Python values, with `None` for every kind of missing value."""
    values: list[Any] = series.to_list()
    if series.null_count():
        missing = series.is_null().to_list()
        return [None if gone else value for value, gone in zip(values, missing, strict=True)]
    return values


class ParquetStream(TableStream):
    def __init__(self, path: str, name: str, options: TableOptions) -> None:
        super().__init__(name, options)
        self.arrow = require("pyarrow", "reading Parquet")
        self.path = path
        self.done = 0
        with self._opened() as file:
            self.metadata = file.metadata
            self.stored = file.schema_arrow.names
            self.paths = {".".join(it): it for it in _nested(file.schema_arrow, ()) if len(it) > 1}
        self.columns, self.repeated = name_columns(self.stored)

    @property
    def progress(self) -> float:
        return float(self.done / max(self.metadata.num_rows, 1))

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        parquet = require("pyarrow.parquet", "reading Parquet")
        try:
            # Without a buffer of its own, the reader holds a whole row group at a time.
            with parquet.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                yield file
        except (self.arrow.ArrowException, OSError) as error:
            raise InputError(
                f"{self.name}, row {self.done + 1}: not a Parquet file that can be read: {error}",
                hint="it may be truncated; download or copy it again",
            ) from error

    def _read(self, columns: list[str] | None) -> Iterator[Batch]:
        groups = map(self.metadata.row_group, range(self.metadata.num_row_groups))
        row_bytes = sum(it.total_byte_size for it in groups) // max(self.metadata.num_rows, 1)
        size = min(BATCH_ROWS, _BATCH_BYTES // max(row_bytes, 1) + 1)
        self.done = 0
        with self._opened() as file:
            for batch in file.iter_batches(size, columns=self._stored(columns), use_threads=False):
                yield self._cells(batch, columns), range(self.done + 1, self.done + 1 + len(batch))
                self.done += len(batch)

    def read(self, columns: Sequence[str] | None = None) -> Table:
        found = self._found(columns)
        if not self.metadata.num_rows:
            raise self.no_rows()
        with self._opened() as file:
            whole = file.read(self._stored(found))
        return self._table(self._cells(whole, found), range(1, len(whole) + 1))

    def _stored(self, columns: list[str] | None) -> list[str] | None:
        return columns and list(dict.fromkeys(self._path(name)[0] for name in columns))

    def _path(self, name: str) -> tuple[str, ...]:
        return (
            (self.stored[self.columns.index(name)],) if name in self.columns else self.paths[name]
        )

    def _cells(self, batch: Any, columns: list[str] | None) -> dict[str, Any]:
        arrays = batch.columns
        if columns is not None:
            field = require("pyarrow.compute", "reading Parquet").struct_field
            paths = map(self._path, columns)
            arrays = [functools.reduce(field, path[1:], batch.column(path[0])) for path in paths]
        chunked = (self.arrow.chunked_array(getattr(it, "chunks", [it]), it.type) for it in arrays)
        series = (nw.from_native(array, series_only=True) for array in chunked)
        return dict(zip(self.columns if columns is None else columns, series, strict=True))


def _nested(fields: Any, above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for field in fields:
        yield (*above, field.name)
        if str(field.type).startswith("struct<"):
            yield from _nested(field.type, (*above, field.name))


class FrameStream(TableStream):
    """A frame, a mapping of columns, or a sequence of records. It is never changed."""

    is_file = False

    def __init__(self, source: Any, name: str, options: TableOptions) -> None:
        super().__init__(name, options)
        cells = _columns_of(source, name)
        self.columns, self.repeated = name_columns([str(key) for key, _ in cells])
        self.cells = dict(zip(self.columns, (values for _, values in cells), strict=True))
        lengths = {column: len(values) for column, values in self.cells.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"the columns of {name} differ in length: {lengths}")
        self.length = max(lengths.values(), default=0)
        self.done = 0
        if not self.columns:
            raise self.no_rows()

    @property
    def progress(self) -> float:
        return self.done / max(self.length, 1)

    def _read(self, columns: list[str] | None) -> Iterator[Batch]:
        names = self.columns if columns is None else columns
        for start in range(0, self.length, BATCH_ROWS):
            self.done = min(start + BATCH_ROWS, self.length)
            cells = {name: self.cells[name][start : self.done] for name in names}
            yield cells, range(start, self.done)

    def read(self, columns: Sequence[str] | None = None) -> Table:
        if not self.length:
            raise self.no_rows()
        names = self._found(columns) or self.columns
        return self._table({name: self.cells[name] for name in names}, range(self.length))


def _columns_of(source: Any, name: str) -> list[tuple[Any, Any]]:
    if nw.dependencies.is_pandas_like_dataframe(source):
        # narwhals refuses a frame whose column names repeat, even if they are not the ones used.
        return [(key, nw.from_native(it, series_only=True)) for key, it in source.items()]
    if isinstance(source, Mapping):
        return [(key, _column(values, key, name)) for key, values in source.items()]
    if isinstance(source, list | tuple) and all(isinstance(it, Mapping) for it in source):
        keys = dict.fromkeys(key for record in source for key in record)
        return [(key, [record.get(key) for record in source]) for key in keys]
    if type(source).__module__.startswith("datasets.") and hasattr(source, "with_format"):
        source = source.with_format("arrow")[:] if hasattr(source, "features") else source
    elif type(source).__name__ == "RecordBatch":
        source = require("pyarrow", "reading Arrow").Table.from_batches([source])
    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"{name} is a {type(source).__name__}, which is not a table",
            hint="give a path, a pandas, polars or Arrow frame, or a mapping of columns",
        )
    return [(key, frame.get_column(key)) for key in frame.columns]


def _column(values: Any, key: object, name: str) -> Any:
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return series
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__"):
        raise InputError(f"column {key!r} of {name} is not a sequence of values")
    return list(values)
