"""Excel and OpenDocument workbooks."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from caulk.core.errors import InputError, did_you_mean, require
from caulk.tables.cells import as_text, fold
from caulk.tables.header import SAMPLE_ROWS, UNNAMED, find_header, hits
from caulk.tables.options import TableOptions
from caulk.tables.rawfile import RawFile
from caulk.tables.stream import TableStream

Grid = list[list[Any]]


class ExcelStream(TableStream):
    is_workbook = True

    def __init__(self, file: RawFile, options: TableOptions, expect: Collection[str]) -> None:
        super().__init__(file.name, options)
        sheets = self._sheets(file.unpacked())
        self.sheet = self._choose(sheets, expect)
        self.grid = grid = sheets[self.sheet]
        if (header := find_header(top := self._top(grid), options.header_row, expect)) is None:
            raise InputError(f"{self.name} has no header in that row", hint="check --header-row")
        start = self.take_header(top, header, expect)
        rows = [at + 1 for at in range(start, len(grid)) if _has_data(grid[at])]
        cells = {it: [grid[row - 1][at] for row in rows] for at, it in enumerate(self.columns)}
        is_named = {it: self.has_header and not it.startswith(UNNAMED) for it in cells}
        self.hold({it: cells[it] for it in cells if is_named[it] or _has_data(cells[it])}, rows)

    def _top(self, grid: Grid) -> list[list[str]]:
        rows = grid[: SAMPLE_ROWS + (self.options.header_row or 0)]
        return [list(map(as_text, row)) for row in rows]

    def _sheets(self, path: str) -> dict[str, Grid]:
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
                names = [self._sheet_named(str(self.options.sheet), book.sheet_names)]
            grids = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
        except calamine.CalamineError as error:
            raise InputError(
                f"{self.name} is not a workbook that can be read: {error}",
                hint="it may be truncated, protected by a password, or a zip archive to unpack",
            ) from error
        return {name: grid for name, grid in grids.items() if any(map(_has_data, grid))}

    def _sheet_named(self, wanted: str, names: list[str]) -> str:
        known = {str(at): it for at, it in enumerate(names, 1)} | {
            fold(it): it for it in names[::-1]
        }
        if found := (wanted if wanted in names else known.get(fold(wanted))):
            return found
        raise InputError(f"{self.name} has no sheet {wanted!r}", did_you_mean(wanted, names))

    def _choose(self, sheets: dict[str, Grid], expect: Collection[str]) -> str:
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
            self.notes.append(f"{self.name}: only the sheet {best[0]!r} was read (see --sheet)")
        return best[0]


def _has_data(row: list[Any]) -> bool:
    return any(not isinstance(cell, str) or cell.strip() for cell in row)
