"""A table that is read a batch at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from caulk.core.errors import InputError
from caulk.tables.header import Columns, fold
from caulk.tables.options import TableOptions
from caulk.tables.table import Table

BATCH_ROWS = 16_384
Batch = tuple[Mapping[str, Any], Sequence[int]]


class TableStream(Columns):
    """An open table: its `columns` are known, and `batches()` reads its rows, from the start."""

    delimiter: str | None = None
    is_file = True

    def __init__(self, name: str, options: TableOptions) -> None:
        self.name = name
        self.options = options
        self.columns = []
        self.notes: list[str] = []
        """What was skipped or assumed. Complete once the last batch has been read."""
        self.paths: dict[str, tuple[str, ...]] = {}
        """Fields within nested columns, by names such as `meta.id`."""
        self.resources = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()

    @property
    def progress(self) -> float:
        """The share of the source that has been read, from 0 to 1."""
        raise NotImplementedError

    def get(self, column: str) -> str | None:
        nested = (path for path in self.paths if fold(path) == fold(str(column)))
        return super().get(column) or next(nested, None)

    def learn_columns(self) -> None:
        """Complete `columns`, in a format where a later row can bring a new one."""

    def _read(self, columns: list[str] | None) -> Iterator[Batch]:
        raise NotImplementedError

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Table]:
        """The rows in order, a few megabytes at a time, with these columns or all."""
        empty = True
        for cells, rows in self._read(self._found(columns)):
            if rows:
                empty = False
                yield self._table(cells, rows)
        if empty:
            raise self.no_rows()

    def read(self, columns: Sequence[str] | None = None) -> Table:
        """All rows as one table."""
        cells: dict[str, list[Any]] = {}
        rows: list[int] = []
        for batch in self.batches(columns):
            for name in batch.columns:
                if name not in cells:
                    cells[name] = [None] * len(rows)
                cells[name] += batch.values(name)
            rows += batch.rows
            for values in cells.values():
                values += [None] * (len(rows) - len(values))
        return self._table(cells, rows)

    def no_rows(self) -> InputError:
        return NoRows(f"{self.name} is empty: it has no rows" + " below its header" * self._headed)

    @property
    def _headed(self) -> bool:
        return self.is_file and bool(self.columns)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _found(self, columns: Sequence[str] | None) -> list[str] | None:
        return None if columns is None else list(dict.fromkeys(map(self.find, columns)))

    def _table(self, cells: Mapping[str, Any], rows: Sequence[int]) -> Table:
        return Table(
            self.name,
            cells,
            rows,
            options=self.options,
            notes=self.notes,
            repeated=self.repeated,
            delimiter=self.delimiter,
        )


class NoRows(InputError):
    """The table has no rows. A caller with many shards may carry on without this one."""
