"""Columns by name, and their cells as stored or as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from caulk.core.errors import InputError, did_you_mean
from caulk.core.plaintext import shortened
from caulk.tables.cells import as_text, fold
from caulk.tables.nested import field, flat_text
from caulk.tables.options import TableOptions


class Columns:
    """What tables and streams share: looking a column up by name."""

    columns: list[str]
    delimiter: str | None = None
    """Set where the source is delimited text, so that every cell is a `str`."""
    is_workbook = False
    has_header = True

    def __init__(self, name: str, options: TableOptions) -> None:
        self.name, self.options = name, options
        self.columns = []
        self.repeated: frozenset[str] = frozenset()
        self.fields: dict[str, tuple[str, str]] = {}
        """The column, and the path within it, of each nested field that was asked for."""
        self.notes: list[str] = []
        """What was skipped or assumed. Complete once the last batch has been read."""

    def get(self, column: str, *, read_on: bool = True) -> str | None:
        """The table's own spelling of `column`, or `None`. Case and separators are ignored.

        A JSON file is read to its end for a column that its first rows lack, if `read_on`.
        """
        if (found := self._named(column := str(column)) or self._nested(column)) or not read_on:
            return found
        self.learn_columns()
        return self._named(column) or self._nested(column)

    def find(self, column: str, *, role: str = "") -> str:
        """Like `get`, but a missing column is an error that suggests the nearest name."""
        if (found := self.get(column)) is not None:
            return found
        hint = did_you_mean(column, (name[:60] for name in self.columns))
        if not self.has_header or (self.delimiter and (self.notes or len(self.columns) == 1)):
            hint += " (if the header was misread, see --header-row and --delimiter)"
        raise InputError(f"{role} column {column!r} is not in {self.name}".lstrip(), hint)

    def learn_columns(self) -> None:
        """Complete `columns`, in a format where a later row can bring a new one."""

    def _named(self, column: str) -> str | None:
        if column in self.repeated:
            raise InputError(
                f"{self.name} has more than one column named {column!r}", hint="rename one of them"
            )
        if column in self.columns or column in self.fields:
            return column
        for same in (str.casefold, fold):
            found = [name for name in self.columns if same(name) == same(column)]
            if len(found) > 1:
                raise InputError(
                    f"{column!r} could mean {found[0]!r} or {found[1]!r} in {self.name}",
                    hint="spell it as the header does",
                )
            if found:
                return self._named(found[0])
        return None

    def _nested(self, name: str) -> str | None:
        for at in (at for at, char in enumerate(name) if char == "."):
            if (column := self._named(name[:at])) in self.columns:
                self.fields[name] = column, fold(name[at + 1 :])
                if self._has_field(name):
                    return name
                del self.fields[name]
        return None

    def _has_field(self, name: str) -> bool:
        raise NotImplementedError


class Cells(Columns):
    """A table before any column is converted. `Table` adds the conversions, which read this."""

    def __init__(
        self,
        name: str,
        cells: Mapping[str, Any],
        rows: Sequence[int],
        *,
        options: TableOptions | None = None,
    ) -> None:
        super().__init__(name, options or TableOptions())
        self.cells = dict(cells)
        """Each column as a list, or as a narwhals series where the source has types."""
        self.columns, self.rows = list(cells), rows

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self)} rows of {self.columns}>"

    def where(self, position: int) -> str:
        """The file and row of a position, for a message."""
        return f"{self.name}, row {self.rows[int(position)]}"

    def stored(self, column: str) -> Any:
        """The column as a list, or as a narwhals series where the source has types."""
        if (name := column if column in self.cells else self.find(column)) not in self.cells:
            within, path = self.fields[name]
            self.cells[name] = [field(cell, path) for cell in self.values(within)]
        return self.cells[name]

    def _has_field(self, name: str) -> bool:
        return any(value is not None for value in self.values(name))

    def values(self, column: str) -> list[Any]:
        """The cells as the source holds them: text in CSV, Python values elsewhere."""
        if isinstance(cells := self.stored(column), list):
            return cells
        values: list[Any] = cells.to_list()
        if cells.null_count():
            missing = cells.is_null().to_list()
            return [None if gone else value for value, gone in zip(values, missing, strict=True)]
        return values

    def text(self, column: str, *, strip: bool = False) -> list[str]:
        """The cells as text, with `""` where a value is missing. `strip` suits ids and labels."""
        cells = self.values(column)
        kinds = {str} if self.delimiter and column not in self.fields else set(map(type, cells))
        if kinds == {str}:
            is_plain = "[" not in "".join(cells)
            cells = (
                cells[:]
                if is_plain
                else [flat_text(it) if it and it[0] == "[" else it for it in cells]
            )
        else:
            cells = list(map(as_text if kinds <= {int, float, type(None)} else flat_text, cells))
        return list(map(str.strip, cells)) if strip else cells

    def neighbours(self, column: str, rows: int = 10_000) -> Iterator[list[str]]:
        """The text cells of the other columns, which may show how this one is to be read."""
        for name, cells in self.cells.items():
            if name != column and isinstance(cells, list):
                yield [cell.strip() for cell in cells[:rows] if type(cell) is str]

    def bad_cell(self, column: str, position: int, problem: str, hint: str) -> InputError:
        shown = shortened(self.text(column)[position])
        return InputError(f"{self.where(position)}: {shown!r} in column {column!r} {problem}", hint)
