"""A table that is read a batch at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Self

from caulk.core.errors import InputError
from caulk.tables.columns import Columns
from caulk.tables.header import is_blank, is_data, name_columns, numbered
from caulk.tables.options import TableOptions
from caulk.tables.rawfile import RawFile
from caulk.tables.table import Table

BATCH_ROWS = 16_384
Batch = tuple[Mapping[str, Any], Sequence[int]]


class TableStream(Columns):
    """An open table: its `columns` are known, and `batches()` reads its rows, from the start."""

    progress = 0.0
    """The share of the source that has been read, from 0 to 1."""

    def __init__(self, name: str, options: TableOptions) -> None:
        super().__init__(name, options)
        self.resources = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()

    def take_header(self, top: list[list[str]], header: int, expect: Collection[str]) -> int:
        """Name the columns by the row `header` of `top`. Gives the first row of data."""
        worked_out = self.options.header_row is None
        self.has_header = header >= 0 and not (
            worked_out and is_data(top[header], top[header + 1 :], expect)
        )
        first = next(row for row in top[max(header, 0) :] if not is_blank(row))
        self.columns, self.repeated = name_columns(
            first if self.has_header else numbered(len(first))
        )
        if worked_out and (title := " ".join(" ".join(chain(*top[:header])).split())):
            self.notes.append(
                f"{self.name}: row {header + 1} was read as the "
                f"{'header' if self.has_header else 'first row'}, and what is above it "
                f"({title[:40]!r}) as a title; --header-row sets another"
            )
        if worked_out and not self.has_header:
            self.notes.append(
                f"{self.name} has no header, since row {header + 1} is like the rows below it; its "
                f"columns are named 1, 2, 3 and so on (--header-row {header + 1} says otherwise)"
            )
        return max(header + self.has_header, 0)

    def _read(self, columns: list[str] | None) -> Iterator[Batch]:
        raise NotImplementedError

    def _read_whole(self, columns: list[str] | None) -> Batch:
        cells: dict[str, list[Any]] = {}
        rows: list[int] = []
        for batch, numbers in self._read(columns):
            for name, values in batch.items():
                if name not in cells:
                    cells[name] = [None] * len(rows)
                cells[name] += values
            rows += numbers
        return cells, rows

    def _has_field(self, name: str) -> bool:
        return any(it is not None for batch in self.batches([name]) for it in batch.values(name))

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Table]:
        """The rows in order, a few megabytes at a time, with these columns or all."""
        empty = True
        for cells, rows in self._read(self._stored(columns)):
            if rows:
                empty = False
                yield self._table(cells, rows, columns)
        if empty:
            raise self.no_rows()

    def read(self, columns: Sequence[str] | None = None) -> Table:
        """All rows as one table."""
        cells, rows = self._read_whole(self._stored(columns))
        if not rows:
            raise self.no_rows()
        return self._table(cells, rows, columns)

    def no_rows(self) -> InputError:
        below = " below its header" if self.columns and self.delimiter else ""
        return NoRows(f"{self.name} is empty: it has no rows{below}")

    def _stored(self, columns: Sequence[str] | None) -> list[str] | None:
        if columns is None:
            return None
        names = [name if name in self.fields else self.find(name) for name in columns]
        return list(dict.fromkeys(self.fields.get(name, [name])[0] for name in names))

    def _table(
        self, cells: Mapping[str, Any], rows: Sequence[int], columns: Sequence[str] | None
    ) -> Table:
        table = Table(self.name, cells, rows, options=self.options)
        table.notes, table.repeated, table.fields = self.notes, self.repeated, dict(self.fields)
        table.delimiter, table.is_workbook = self.delimiter, self.is_workbook
        table.has_header = self.has_header
        if self.fields and columns is not None:
            table.columns = list(dict.fromkeys(map(self.find, columns)))
        return table


class FileStream(TableStream):
    """Text that is read from front to back."""

    def __init__(self, file: RawFile, options: TableOptions) -> None:
        super().__init__(file.name, options)
        self.file, self.notes = file, file.notes

    @property
    def progress(self) -> float:  # type: ignore[override]
        return self.file.progress


class LoadedStream(TableStream):
    """Columns that are in memory already."""

    def hold(self, cells: Mapping[str, Any], rows: Sequence[int]) -> Self:
        self.cells, self.rows, self.columns = cells, rows, list(cells)
        if not self.columns:
            raise self.no_rows()
        return self

    def _read(self, columns: list[str] | None) -> Iterator[Batch]:
        cells, rows = self._read_whole(columns)
        for start in range(0, len(rows), BATCH_ROWS):
            end = min(start + BATCH_ROWS, len(rows))
            self.progress = end / len(rows)
            yield {name: values[start:end] for name, values in cells.items()}, rows[start:end]

    def _read_whole(self, columns: list[str] | None) -> Batch:
        names = self.columns if columns is None else columns
        return {name: self.cells[name] for name in names}, self.rows


class NoRows(InputError):
    """The table has no rows. A caller with many shards may carry on without this one."""
