"""A table in memory, and its columns as text, numbers or instants."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from caulk.core.errors import InputError
from caulk.core.plaintext import shortened
from caulk.tables.cells import as_text
from caulk.tables.header import Columns
from caulk.tables.options import TableOptions

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Table(Columns):
    """Named columns of equal length, and the row of the source that each position came from.

    `rows` counts as a spreadsheet does, with the header, in CSV and Excel. It is the line in
    JSON Lines, the record from 1 in JSON and Parquet, and the position from 0 in a frame.
    """

    def __init__(
        self,
        name: str,
        cells: Mapping[str, Any],
        rows: Sequence[int],
        *,
        options: TableOptions | None = None,
        notes: Sequence[str] = (),
        repeated: frozenset[str] = frozenset(),
        delimiter: str | None = None,
    ) -> None:
        self.name = name
        self.cells = dict(cells)
        """Each column as a list, or as a narwhals series where the source has types."""
        self.columns = list(cells)
        self.rows = rows
        self.options = options or TableOptions()
        self.notes = list(notes)
        self.repeated = repeated
        self.delimiter = delimiter
        """Set where the source is delimited text, so that every cell is a `str`."""

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {len(self)} rows of {self.columns}>"

    def where(self, position: int) -> str:
        """The file and row of a position, for a message."""
        return f"{self.name}, row {self.rows[int(position)]}"

    def values(self, column: str) -> list[Any]:
        """The cells as the source holds them: text in CSV, Python values elsewhere."""
        cells = self.cells[column if column in self.cells else self.find(column)]
        if isinstance(cells, list):
            return cells
        from caulk.tables.frames import series_values

        return series_values(cells)

    def text(self, column: str, *, strip: bool = False) -> list[str]:
        """The cells as text, with `""` where a value is missing. `strip` suits ids and labels."""
        cells = self.values(column)
        if self.delimiter is None and set(map(type, cells)) != {str}:
            cells = list(map(as_text, cells))
        return list(map(str.strip, cells)) if strip else cells

    def plain_text(self, column: str) -> list[str]:
        """Like `text`, with numbers bare and with a decimal point, and a column of dates as ISO."""
        from caulk.tables.plain import to_plain_text

        return to_plain_text(self, self.find(column))

    def numbers(self, column: str, *, allow_missing: bool = False) -> NDArray[Any]:
        """int64 if every cell is written as a whole number, otherwise float64 (NaN if missing)."""
        from caulk.tables.numbers import to_numbers

        return self._complete(to_numbers(self, self.find(column)), column, allow_missing)

    def instants(self, column: str, *, allow_missing: bool = False) -> NDArray[Any]:
        """datetime64 (NaT if missing). Times that have an offset or a zone are given in UTC."""
        from caulk.tables.instants import to_instants

        return self._complete(to_instants(self, self.find(column))[0], column, allow_missing)

    def times(self, column: str, *, allow_missing: bool = False) -> NDArray[Any]:
        """Numbers or instants, whichever the column holds. Durations are given in seconds."""
        from caulk.tables.typed import to_times

        return self._complete(to_times(self, self.find(column))[0], column, allow_missing)

    def is_zoned(self, column: str) -> bool:
        """Whether the column's instants had an offset or a zone, and so are given in UTC."""
        from caulk.tables.typed import to_times

        return to_times(self, self.find(column))[1]

    def to_frame(
        self, library: str = "pandas", *, times: Collection[str] = (), text: Collection[str] = ()
    ) -> Any:
        """A `pandas`, `polars` or `pyarrow` frame with typed columns.

        A column of text becomes numbers or booleans if all of it reads so and nothing is lost
        (`007` stays text). Columns in `times` must be numbers or instants, and are converted;
        those in `text` are left as text. Types that the source stores are kept.
        """
        from caulk.tables.typed import to_frame

        return to_frame(self, library, set(map(self.find, times)), set(map(self.find, text)))

    def neighbours(self, column: str, rows: int = 10_000) -> Iterator[list[str]]:
        """The text cells of the other columns, which may show how this one is to be read."""
        for name, cells in self.cells.items():
            if name != column and isinstance(cells, list):
                yield [cell.strip() for cell in cells[:rows] if type(cell) is str]

    def bad_cell(self, column: str, position: int, problem: str, hint: str) -> InputError:
        shown = shortened(self.text(column)[position])
        return InputError(f"{self.where(position)}: {shown!r} in column {column!r} {problem}", hint)

    def _complete(self, array: NDArray[Any], column: str, allow_missing: bool) -> NDArray[Any]:
        if not allow_missing and (missing := (array != array).nonzero()[0]).size:
            more = f" (and in {missing.size - 1:,} more)" if missing.size > 1 else ""
            raise InputError(
                f"{self.where(missing[0])}: column {self.find(column)!r} has no value{more}",
                hint="fill it in, or remove the row",
            )
        return array
