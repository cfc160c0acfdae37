"""Excel and OpenDocument workbooks."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from caulk.core.errors import InputError, did_you_mean, require
from caulk.tables.cells import as_text
from caulk.tables.dialect import SAMPLE_ROWS
from caulk.tables.header import UNNAMED, find_header, fold, hits, name_columns, title_note
from caulk.tables.options import TableOptions
from caulk.tables.stream import BATCH_ROWS, Batch, TableStream


class ExcelStream(TableStream):
    def __init__(
        self, path: str, name: str, options: TableOptions, expect: Collection[str]
    ) -> None:
        super().__init__(name, options)
        self.done = 0
        self.grid = self._choose(self._sheets(path), expect)
        top = self._top(self.grid)
        header = find_header(top, expect) if options.header_row is None else options.header_row - 1
        if header is None or header >= len(top):
            raise InputError(f"{name} has no header in that row", hint="check --header-row")
        self.skip = header + 1
        names = top[header] if self.skip else [str(at + 1) for at in range(len(top[0]))]
        names, self.repeated = name_columns(names)
        self.positions = {
            name: at
            for at, name in enumerate(names)
            if not name.startswith(UNNAMED) or any(row[at] != "" for row in self.grid[self.skip :])
        }
        self.columns = list(self.positions)
        if options.header_row is None:
            self.notes += title_note(name, top, header)

    @property
    def progress(self) -> float:
        return self.done / len(self.grid)

    def _top(self, grid: list[list[Any]]) -> list[list[str]]:
        rows = grid[: SAMPLE_ROWS + (self.options.header_row or 0)]
        return [list(map(as_text, row)) for row in rows]

    def _sheets(self, path: str) -> dict[str, list[list[Any]]]:
        """The sheet that was asked for, or else each visible one that holds anything."""
        calamine = require("python_calamine", "reading Excel", package="python-calamine")
        try:
            with open(path, "rb") as file:
                book = calamine.CalamineWorkbook.from_filelike(file)
            names = [
                sheet.name
                for sheet in book.sheets_metadata
                if sheet.visible == calamine.SheetVisibleEnum.Visible
                and sheet.typ == calamine.SheetTypeEnum.WorkSheet
            ]
            if self.options.sheet is not None:
                names = [self._named(str(self.options.sheet), book.sheet_names)]
            grids = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
        except calamine.CalamineError as error:
            raise InputError(
                f"{self.name} is not a workbook that can be read: {error}",
                hint="it may be truncated, protected by a password, or a zip archive to unpack",
            ) from error
        return {name: grid for name, grid in grids.items() if any(map(_has_data, grid))}

    def _named(self, wanted: str, names: list[str]) -> str:
        found = [name for name in names if name == wanted or fold(name) == fold(wanted)]
        if found:
            return wanted if wanted in found else found[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise InputError(f"{self.name} has no sheet {wanted!r}", did_you_mean(wanted, names))

    def _choose(
        self, sheets: dict[str, list[list[Any]]], expect: Collection[str]
    ) -> list[list[Any]]:
        if not sheets:
            raise self.no_rows()
        scores = {
            # Where no name decides, a sheet of notes, with its one column, yields to a table.
            name: (max(hits(row, expect) for row in self._top(grid)) or -(len(grid[0]) == 1))
            for name, grid in sheets.items()
        }
        best = [name for name, score in scores.items() if score == max(scores.values())]
        if len(best) > 1:
            raise InputError(
                f"{self.name} has several sheets that could be meant: {', '.join(map(repr, best))}",
                hint="choose one with --sheet",
            )
        if len(sheets) > 1:
            self.note(f"{self.name}: only the sheet {best[0]!r} was read (see --sheet)")
        return sheets[best[0]]

    def _read(self, columns: list[str] | None) -> Iterator[Batch]:
        for start in range(self.skip, len(self.grid), BATCH_ROWS):
            self.done = min(start + BATCH_ROWS, len(self.grid))
            kept = [at for at in range(start, self.done) if _has_data(self.grid[at])]
            cells = {
                name: [self.grid[at][self.positions[name]] for at in kept]
                for name in (self.columns if columns is None else columns)
            }
            yield cells, [at + 1 for at in kept]


def _has_data(row: list[Any]) -> bool:
    return any(not isinstance(cell, str) or cell.strip() for cell in row)
