"""CSV and TSV."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import itemgetter

from caulk.core.errors import InputError
from caulk.core.plaintext import plural
from caulk.tables.dialect import (
    NO_DELIMITER,
    SAMPLE_ROWS,
    choose_layout,
    long_fields,
    settle_quoting,
)
from caulk.tables.header import UNNAMED, is_blank
from caulk.tables.options import MAX_FIELD, TableOptions
from caulk.tables.rawfile import BLOCK, RawFile
from caulk.tables.stream import Batch, FileStream

try:
    from caulk.tables._split import split
except ImportError:
    split = None  # type: ignore[assignment]

_END_OF_DOS_FILE = "\x1a"


class DelimitedStream(FileStream):
    def __init__(
        self, file: RawFile, options: TableOptions, expect: Collection[str], usual: str
    ) -> None:
        super().__init__(file, options)
        with file.text() as text:
            sample = text.readlines(BLOCK)
            wanted, size = SAMPLE_ROWS + (options.header_row or 0), 0
            while len(sample) < wanted and size < 4_000_000 and (line := text.readline()):
                sample.append(line)
                size += len(line)
        start = "".join(sample).removesuffix(_END_OF_DOS_FILE).lstrip("\ufeff")
        if not start.strip(' \r\n\t,;|"'):
            raise self.no_rows()
        if "\0" in sample[0]:
            raise InputError(
                f"{self.name} is not a table that can be read: it holds binary data",
                hint="use CSV, TSV, JSON, JSON Lines, Parquet or Excel; for text, give --encoding",
            )
        layout = choose_layout(self.name, start, options, expect, usual)
        self.dialect, self.delimiter = layout.dialect, layout.dialect.delimiter
        self.skip = self.take_header(layout.rows, layout.header, expect)
        self.header = layout.names if self.has_header else [""]
        width, body = len(self.columns), layout.rows[self.skip :]
        while (
            len(self.columns) > 1
            and (self.columns[-1].startswith(UNNAMED) or not self.has_header)
            and all(is_blank(row[len(self.columns) - 1 :]) for row in body)
        ):
            self.columns.pop()
        is_tsv = self.delimiter == "\t" or (self.delimiter == NO_DELIMITER and usual == "\t")
        if is_tsv and options.quoting is None and self.dialect.quoting != "backslash":
            with file.text() as text:
                lines = ("\n" if at < layout.header else line for at, line in enumerate(text))
                self.dialect = settle_quoting(self.name, lines, self.dialect, width)

    def _read(self, columns: list[str] | None) -> Iterator[Batch]:
        names = self.columns if columns is None else columns
        picks = tuple(self.columns.index(name) for name in names)
        row = self.skip + 1
        with self.file.text() as text:
            with long_fields():
                above = self.dialect.records(text)
                for _ in range(self.skip):
                    # A title need not be well-formed CSV.
                    with contextlib.suppress(csv.Error):
                        next(above)
            while piece := text.read(BLOCK) + text.readline():
                if not piece.endswith("\n"):
                    piece = piece.removesuffix(_END_OF_DOS_FILE) + "\n"
                if cut := self._split(piece, picks):
                    cells, count, used = cut
                    yield dict(zip(names, cells, strict=True)), range(row, row + count)
                    row, piece = row + count, piece[used:]
                records = self._records(piece, text, row)
                kept, rows = self._checked(records, row)
                cells = [list(map(itemgetter(at), kept)) for at in picks]
                yield dict(zip(names, cells, strict=True)), rows
                row += len(records)

    def _split(self, piece: str, picks: tuple[int, ...]) -> tuple[list[list[str]], int, int] | None:
        dialect = self.dialect
        if (
            split is None
            or dialect.padded
            or dialect.quoting == "backslash"
            or len(piece) > MAX_FIELD
        ):
            return None
        quoted = dialect.quoting == "double"
        return split(piece, dialect.delimiter, quoted, len(self.columns), self.header[0], picks)

    def _records(self, piece: str, rest: Iterable[str], row: int) -> list[list[str]]:
        """The records that start in `piece`. The last may go on in the `rest` of the file."""
        lines = io.StringIO(piece)
        reader = self.dialect.records(itertools.chain(lines, rest))
        records: list[list[str]] = []
        with long_fields():
            try:
                while lines.tell() < len(piece):
                    records.append(next(reader))
            except csv.Error as error:
                self._checked(records, row)
                raise self._malformed(error, row + len(records)) from None
        return records

    def _checked(
        self, records: list[list[str]], first: int
    ) -> tuple[list[list[str]], Sequence[int]]:
        """The records that hold data, and their rows. A ragged one is an error."""
        width = len(self.columns)
        if set(map(len, records)) == {width}:
            starts = set(map(str.strip, map(itemgetter(0), records)))
            if not starts & {"", self.header[0].strip(), "\ufeff" + self.header[0]}:
                return records, range(first, first + len(records))
        kept, rows = [], []
        for row, record in zip(itertools.count(first), records):
            # In a file of one column, "" is how an empty cell is told from a blank line.
            is_empty_cell = width == 1 and record == [""] and self.dialect.quoting != "none"
            if is_blank(record) and not is_empty_cell:
                continue
            if len(record) < width or not is_blank(record[width:]):
                raise self._ragged(record, row)
            if width > 1 and [record[0].lstrip("\ufeff"), *record[1:]] == self.header:
                note = f"{self.name}: rows that repeat the header were passed over"
                self.notes += [] if note in self.notes else [note]
                continue
            kept.append(record)
            rows.append(row)
        return kept, rows

    def _ragged(self, record: list[str], row: int) -> InputError:
        cells = plural(len(record), "cell")
        if len(record) > len(self.columns):
            hint = f"put quotes around cells that hold {self.delimiter!r}, or set --delimiter"
        else:
            hint = "complete or remove the row; if it is the last, the file may be truncated"
        start = str(self.delimiter).join(record)[:40]
        return InputError(
            f"{self.name}, row {row}: the row has {cells} but the header has "
            f"{len(self.columns)} ({start!r})",
            hint,
        )

    def _malformed(self, error: csv.Error, row: int) -> InputError:
        hint = "double each quote inside a quoted cell, or give --quoting none or backslash"
        if "field limit" in str(error):
            problem = f"a cell is longer than the limit of {MAX_FIELD:,} characters"
            hint = "look for a quote that is never closed, or shorten the cell"
        elif "end of data" in str(error):
            problem = "a quote opens here and is never closed"
            hint = "the file may be truncated; if quotes are just text, give --quoting none"
        elif "new-line" in str(error):
            problem = "a carriage return stands in a cell that is not quoted"
            hint = "put quotes around the cell, or save the file with one kind of line ending"
        else:
            problem = "text follows the closing quote of a cell"
        return InputError(f"{self.name}, row {row}: {problem}", hint)
