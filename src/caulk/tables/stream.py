"""A table that is read a batch at a time."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Self

from caulk.core.errors import InputError
from caulk.tables.columns import Columns
from caulk.tables.header import is_blank, is_data, name_columns, numbered
from caulk.tables.table import Table

BATCH_ROWS = 16_384
Batch = tuple[Mapping[str, Any], Sequence[int], float]
"""Cells by column, their rows' numbers, and the share of the source that is read with them."""


class NoRows(InputError):
    """The table has no rows. A caller with many shards may carry on without this one."""


class TableStream(Columns):
    """An open table: its `columns` are known, and `batches()` reads its rows, from the start."""

    resources = contextlib.ExitStack()
    """What is to be closed with the stream; empty, except for a file."""
    batch_rows: int | None = None
    progress = 0.0
    """The share of the source that has been read, from 0 to 1."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.resources.close()

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Table]:
        """The rows in order, a few megabytes at a time, with these columns or all."""
        is_empty, before = True, 0.0
        for cells, rows, share in self._read(self._stored(columns), whole=False):
            size = self.batch_rows or BATCH_ROWS
            for start in range(0, len(rows), size):
                part = slice(start, min(start + size, len(rows)))
                self.progress = before + (share - before) * part.stop / len(rows)
                yield self._table({k: v[part] for k, v in cells.items()}, rows[part], columns)
            is_empty, before = is_empty and not rows, share
        if is_empty:
            raise self.no_rows()

    def pieces(self, columns: Sequence[str]) -> Iterator[Callable[[], Table]]:
        """The same batches as functions, which can be pickled, and may have parsing left to do."""
        return (functools.partial(copy.copy, table) for table in self.batches(columns))

    def read(self, columns: Sequence[str] | None = None) -> Table:
        """All rows as one table."""
        parts = [part for part in self._read(self._stored(columns), whole=True) if part[1]]
        if not parts:
            raise self.no_rows()
        if len(parts) == 1:
            return self._table(*parts[0][:2], columns)
        cells = {
            name: list(chain(*(it.get(name) or [None] * len(rows) for it, rows, _ in parts)))
            for name in parts[-1][0]
        }
        return self._table(cells, [row for _, rows, _ in parts for row in rows], columns)

    def no_rows(self) -> InputError:
        below = " below its header" if self.columns and self.delimiter else ""
        return NoRows(f"{self.name} is empty: it has no rows{below}")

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

    def hold(self, cells: Mapping[str, Any], rows: Sequence[int]) -> None:
        """Take columns that are in memory. A source that is streamed overrides `_read` instead."""
        self._held, self.columns = (cells, rows), list(cells)
        if not self.columns:
            raise self.no_rows()

    def _read(self, names: list[str] | None, whole: bool) -> Iterator[Batch]:
        """These columns or all. With `whole`, columns that have types must come in one batch."""
        cells, rows = self._held
        yield {name: cells[name] for name in names or self.columns}, rows, 1.0

    def _has_field(self, name: str) -> bool:
        return any(batch._has_field(name) for batch in self.batches([name]))

    def _stored(self, columns: Sequence[str] | None) -> list[str] | None:
        names = [self.fields.get(it, [it])[0] for it in map(self.find, columns or ())]
        return list(dict.fromkeys(names)) or None

    def _table(
        self, cells: Mapping[str, Any], rows: Sequence[int], columns: Sequence[str] | None
    ) -> Table:
        table = Table(self.name, cells, rows, options=self.options)
        for fact in ("notes", "repeated", "delimiter", "is_workbook", "has_header"):
            setattr(table, fact, getattr(self, fact))
        table.fields = dict(self.fields)
        if self.fields and columns:
            table.columns = list(dict.fromkeys(map(self.find, columns)))
        return table
