"""A table in memory, and its columns as text, numbers or instants."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from numpy.typing import NDArray

from caulk.core.errors import InputError
from caulk.tables.columns import Cells
from caulk.tables.numbers import to_numbers
from caulk.tables.plain import to_plain_text
from caulk.tables.times import to_instants, to_times
from caulk.tables.typed import to_frame


class Table(Cells):
    """Named columns of equal length, and the row of the source that each position came from.

    `rows` counts as a spreadsheet does, with the header, in CSV and Excel. It is the line in
    JSON Lines, the record from 1 in JSON and Parquet, and the position from 0 in a frame.
    """

    def plain_text(self, column: str) -> list[str]:
        """Like `text`, with numbers bare and with a decimal point, and a column of dates as ISO."""
        return to_plain_text(self, self.find(column))

    def numbers(self, column: str, *, allow_missing: bool = False) -> NDArray[Any]:
        """int64 if every cell is written as a whole number, otherwise float64 (NaN if missing)."""
        return self._complete(to_numbers(self, self.find(column)), column, allow_missing)

    def instants(self, column: str, *, allow_missing: bool = False) -> NDArray[Any]:
        """datetime64 (NaT if missing). Times that have an offset or a zone are given in UTC."""
        return self._complete(to_instants(self, self.find(column))[0], column, allow_missing)

    def times(self, column: str, *, allow_missing: bool = False) -> NDArray[Any]:
        """Numbers or instants, whichever the column holds. Durations are given in seconds."""
        return self._complete(to_times(self, self.find(column))[0], column, allow_missing)

    def is_zoned(self, column: str) -> bool:
        """Whether the column's instants had an offset or a zone, and so are given in UTC."""
        return to_times(self, self.find(column))[1]

    def to_frame(
        self, library: str = "pandas", *, times: Collection[str] = (), text: Collection[str] = ()
    ) -> Any:
        """A `pandas`, `polars` or `pyarrow` frame with typed columns.

        A column of text becomes numbers or booleans if all of it reads so and nothing is lost
        (`007` stays text). Columns in `times` must be numbers or instants, and are converted;
        those in `text` are left as text. Types that the source stores are kept.
        """
        return to_frame(self, library, set(map(self.find, times)), set(map(self.find, text)))

    def _complete(self, array: NDArray[Any], column: str, allow_missing: bool) -> NDArray[Any]:
        if not allow_missing and (missing := (array != array).nonzero()[0]).size:
            more = f" (and in {missing.size - 1:,} more)" if missing.size > 1 else ""
            raise InputError(
                f"{self.where(missing[0])}: column {self.find(column)!r} has no value{more}",
                hint="fill it in, or remove the row",
            )
        return array
