"""Sources whose columns have types: Parquet files, and frames in memory."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import narwhals as nw

from caulk.core.errors import InputError, require
from caulk.tables.header import name_columns
from caulk.tables.options import TableOptions
from caulk.tables.rawfile import RawFile
from caulk.tables.stream import BATCH_ROWS, Batch, TableStream

_BATCH_BYTES = 1 << 22


class ParquetStream(TableStream):
    def __init__(self, file: RawFile, options: TableOptions) -> None:
        super().__init__(file.name, options)
        self.file = file
        self.arrow, self.path = require("pyarrow", "reading Parquet"), file.unpacked()
        with self.opened() as parquet:
            self.spellings = parquet.schema_arrow.names
        self.columns, self.repeated = name_columns(self.spellings)

    @contextlib.contextmanager
    def opened(self) -> Iterator[Any]:
        parquet = require("pyarrow.parquet", "reading Parquet")
        try:
            # Without a buffer of its own, the reader holds a whole row group at a time.
            with parquet.ParquetFile(self.path, buffer_size=1 << 20, pre_buffer=False) as file:
                yield file
        except (self.arrow.ArrowException, OSError) as error:
            raise InputError(
                f"{self.name} is not a Parquet file that can be read: {error}",
                hint="it may be truncated; download or copy it again",
            ) from error

    def _read(self, names: list[str] | None, whole: bool) -> Iterator[Batch]:
        stored = names and [self.spellings[self.columns.index(name)] for name in names]
        with self.opened() as file:
            total, done = max(file.metadata.num_rows, 1), 0
            batches = record_batches(file, stored)
            for table in (
                [file.read(stored)]
                if whole
                else (self.arrow.Table.from_batches([it]) for it in batches)
            ):
                arrays = (table.select(stored) if stored else table).columns
                series = (nw.from_native(array, series_only=True) for array in arrays)
                rows = range(done + 1, (done := done + len(table)) + 1)
                yield dict(zip(names or self.columns, series, strict=True)), rows, done / total


def record_batches(file: Any, columns: list[str] | None = None) -> Iterator[Any]:
    """The rows of an open Parquet file, a few megabytes at a time."""
    groups = map(file.metadata.row_group, range(file.num_row_groups))
    row_bytes = sum(it.total_byte_size for it in groups) // max(file.metadata.num_rows, 1)
    size = min(BATCH_ROWS, _BATCH_BYTES // max(row_bytes, 1) + 1)
    yield from file.iter_batches(size, columns=columns, use_threads=False)


class FrameStream(TableStream):
    """A frame, a mapping of columns, or a sequence of records. It is never changed."""

    def __init__(self, source: Any, name: str, options: TableOptions) -> None:
        super().__init__(name, options)
        given = _columns_of(source, name)
        names, self.repeated = name_columns([str(key) for key, _ in given])
        cells = {name: values for name, (_, values) in zip(names, given, strict=True)}
        lengths = {column: len(values) for column, values in cells.items()}
        if len(set(lengths.values())) > 1:
            raise InputError(f"the columns of {name} differ in length: {lengths}")
        self.hold(cells, range(max(lengths.values(), default=0)))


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
