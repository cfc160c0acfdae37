"""CSV and TSV."""

from __future__ import annotations

import io
import itertools
from collections.abc import Collection, Iterator

from caulk.core.errors import InputError
from caulk.core.plaintext import plural
from caulk.tables.dialect import MAX_FIELD, Malformed, long_fields, settle_quoting
from caulk.tables.header import SAMPLE_ROWS, UNNAMED, is_blank
from caulk.tables.layout import NO_DELIMITER, choose_layout
from caulk.tables.options import TableOptions
from caulk.tables.rawfile import BLOCK, RawFile
from caulk.tables.stream import Batch, TableStream

try:
    from caulk.tables._split import split
except ImportError:
    split = None  # type: ignore[assignment]

_END_OF_DOS_FILE = "\x1a"
_FAULTS = {
    "field limit": (
        f"a cell is longer than the limit of {MAX_FIELD:,} characters",
        "look for a quote that is never closed, or shorten the cell",
    ),
    "end of data": (
        "a quote opens here and is never closed",
        "the file may be truncated; if quotes are just text, give --quoting none",
    ),
    "new-line": (
        "a carriage return stands in a cell that is not quoted",
        "put quotes around the cell, or save the file with one kind of line ending",
    ),
    "": (
        "text follows the closing quote of a cell",
        "double each quote inside a quoted cell, or give --quoting none or backslash",
    ),
}


class DelimitedStream(TableStream):
    def __init__(
        self, file: RawFile, kind: str, options: TableOptions, expect: Collection[str]
    ) -> None:
        super().__init__(file.name, options)
        self.file, self.notes, usual = file, file.notes, "\t" if kind == "tsv" else ","
        with file.text() as text:
            sample = text.readlines(BLOCK)
            if len(sample) < SAMPLE_ROWS + (options.header_row or 0):
                sample += text.readlines(4_000_000)
        start = "".join(sample).removesuffix(_END_OF_DOS_FILE).lstrip("\ufeff")
        if not start.strip(' \r\n\t,;|"'):
            raise self.no_rows()
        if "\0" in sample[0]:
            raise InputError(
                f"{self.name} is not a table that can be read: it holds binary data",
                hint="use CSV, TSV, JSON, JSON Lines, Parquet or Excel; for text, give --encoding",
            )
        self.dialect, top, header, names, _ = choose_layout(
            self.name, start, options, expect, usual
        )
        self.delimiter, self.skip = self.dialect.delimiter, self.take_header(top, header, expect)
        self.header = names if self.has_header else [""]
        if isinstance(names, Malformed):
            self._is_data(names, header + 1)
        while (
            len(self.columns) > 1
            and (self.columns[-1].startswith(UNNAMED) or not self.has_header)
            and all(is_blank(row[len(self.columns) - 1 :]) for row in top[self.skip :])
        ):
            self.columns.pop()
        is_tsv = self.delimiter == "\t" or (self.delimiter == NO_DELIMITER and usual == "\t")
        if is_tsv and options.quoting is None and self.dialect.quoting != "backslash":
            with file.text() as text:
                lines = ("\n" if at < header else line for at, line in enumerate(text))
                self.dialect = settle_quoting(self.name, lines, self.dialect, len(names))

    def _read(self, names: list[str] | None, whole: bool) -> Iterator[Batch]:
        picks = {name: self.columns.index(name) for name in names or self.columns}
        with self.file.text() as text:
            with long_fields():
                row = 1 + len(list(itertools.islice(self.dialect.records(text), self.skip)))
            while piece := text.read(BLOCK):
                cells: dict[int, list[str]] = {at: [] for at in picks.values()}
                count, used = self._split(piece, cells)
                first, row, kept = row, row + count, {}
                rest = (piece[used:] + text.readline()).removesuffix(_END_OF_DOS_FILE)
                # The last record may go on beyond those lines.
                records = self.dialect.records(itertools.chain(lines := io.StringIO(rest), text))
                with long_fields():
                    while lines.tell() < len(rest):
                        if self._is_data(record := next(records), row):
                            kept[row] = record
                        row += 1
                for at, column in cells.items():
                    column[count:] = [record[at] for record in kept.values()]
                is_unbroken = count + len(kept) == row - first
                rows = range(first, row) if is_unbroken else [*range(first, first + count), *kept]
                yield {name: cells[at] for name, at in picks.items()}, rows, self.file.progress

    def _split(self, piece: str, cells: dict[int, list[str]]) -> tuple[int, int]:
        """Put the plain rows at the start of `piece` into `cells`. Gives their count and length."""
        (delimiter, quoting, padded), name = self.dialect, self.header[0]
        is_plain = not (padded or quoting == "backslash" or '"' in name or "\r" in piece)
        if split is None or not is_plain:
            return 0, 0
        columns = tuple(map(cells.get, range(len(self.columns))))
        return split(piece, delimiter, quoting == "double", name, columns)

    def _is_data(self, record: list[str], row: int) -> bool:
        """Whether a record is neither blank nor the header again. A broken one is an error."""
        width = len(self.columns)
        if isinstance(record, Malformed):
            problem, hint = next(it for sign, it in _FAULTS.items() if sign in record.message)
            raise InputError(f"{self.name}, row {row}: {problem}", hint)
        if is_blank(record):
            # In a file of one column, "" is how an empty cell is told from a blank line.
            return width == 1 and record == [""] and self.dialect.quoting != "none"
        if len(record) != width and (len(record) < width or not is_blank(record[width:])):
            raise InputError(
                f"{self.name}, row {row}: the row has {plural(len(record), 'cell')} but the header "
                f"has {width} ({self.dialect.delimiter.join(record)[:40]!r})",
                hint=f"put quotes around cells that hold {self.delimiter!r}, or set --delimiter"
                if len(record) > width
                else "complete or remove the row; if it is the last, the file may be truncated",
            )
        if (
            width > 1
            and record[0].lstrip("\ufeff") == self.header[0]
            and record[1:] == self.header[1:]
        ):
            note = f"{self.name}: rows that repeat the header were passed over"
            self.notes += [] if note in self.notes else [note]
            return False
        return True
