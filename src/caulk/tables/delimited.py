"""CSV and TSV."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
from collections.abc import Collection, Generator, Iterator, Sequence
from operator import itemgetter

from caulk.core.errors import InputError
from caulk.core.plaintext import plural
from caulk.tables.dialect import (
    NO_DELIMITER,
    SAMPLE_ROWS,
    choose_layout,
    lines_of,
    long_fields,
    settle_quoting,
)
from caulk.tables.header import UNNAMED, is_blank, name_columns, title_note
from caulk.tables.options import MAX_FIELD, TableOptions
from caulk.tables.rawfile import BLOCK, RawFile
from caulk.tables.stream import Batch, TableStream

try:
    from caulk.tables._split import split
except ImportError:
    split = None  # type: ignore[assignment]


class DelimitedStream(TableStream):
    def __init__(
        self, file: RawFile, options: TableOptions, expect: Collection[str], usual: str
    ) -> None:
        super().__init__(file.name, options)
        self.file = file
        sample = self._sample()
        if not sample.strip(' \n\t,;|"'):
            raise self.no_rows()
        if "\0" in sample.partition("\n")[0]:
            raise InputError(
                f"{self.name} is not a table that can be read: it holds binary data",
                hint="use CSV, TSV, JSON, JSON Lines, Parquet or Excel; for text, give --encoding",
            )
        layout = choose_layout(self.name, sample, options, expect, usual)
        self.dialect = layout.dialect
        self.delimiter = self.dialect.delimiter
        self.header = layout.names
        self.skip = layout.header + 1
        self.columns, self.repeated = name_columns(layout.names)
        body = layout.rows[self.skip :]
        while (
            len(self.columns) > 1
            and self.columns[-1].startswith(UNNAMED)
            and all(is_blank(row[len(self.columns) - 1 :]) for row in body)
        ):
            self.columns.pop()
        if options.header_row is None:
            self.notes += title_note(self.name, layout.rows, layout.header)
        is_tsv = self.delimiter == "\t" or (self.delimiter == NO_DELIMITER and usual == "\t")
        if is_tsv and options.quoting is None and self.dialect.quoting != "backslash":
            with contextlib.closing(self._pieces()) as pieces:
                lines = (
                    "\n" if at < layout.header else line for at, line in enumerate(lines_of(pieces))
                )
                self.dialect = settle_quoting(self.name, lines, self.dialect, len(self.header))

    @property
    def progress(self) -> float:
        return self.file.progress

    def _pieces(self) -> Generator[str]:
        return self.file.lines(self.options.encoding, self.note)

    def _sample(self) -> str:
        sample = ""
        with contextlib.closing(self._pieces()) as pieces:
            for piece in pieces:
                sample += piece
                enough = sample.count("\n") > SAMPLE_ROWS + (self.options.header_row or 0)
                if (enough or len(sample) > 4_000_000) and sample.strip():
                    break
        return sample

    def _doubt(self) -> str:
        return " (if the header was misread, see --header-row and --delimiter)" * (
            len(self.columns) == 1 or self.skip > 1
        )

    def _read(self, columns: list[str] | None) -> Iterator[Batch]:
        names = self.columns if columns is None else columns
        picks = tuple(self.columns.index(name) for name in names)
        rows: Sequence[int]
        with contextlib.closing(self._pieces()) as pieces:
            row, rest = 1, ""
            while piece := rest + (next(pieces, "") if len(rest) < BLOCK else ""):
                if row > self.skip and (cut := self._split(piece, picks)):
                    cells, count, used = cut
                    rows, rest = range(row, row + count), piece[used:]
                else:
                    records, rest = self._records(piece, pieces, row)
                    count, above = len(records), max(self.skip + 1 - row, 0)
                    kept, rows = self._checked(records[above:], row + above)
                    cells = [list(map(itemgetter(at), kept)) for at in picks]
                row += count
                yield dict(zip(names, cells, strict=True)), rows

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

    def _records(self, piece: str, pieces: Iterator[str], row: int) -> tuple[list[list[str]], str]:
        """The records that start in `piece`, and what is left of the last piece drawn on.

        While the header is still to come, only the records down to it are taken.
        """
        first = current = io.StringIO(piece, newline="\n")
        is_open = False

        def lines() -> Iterator[str]:
            nonlocal current, is_open
            while True:
                for line in current:
                    is_open = True
                    yield line
                if not is_open or not (following := next(pieces, "")):
                    return
                current = io.StringIO(following, newline="\n")

        records: list[list[str]] = []
        reader = self.dialect.records(lines())
        with long_fields():
            while current is first and not (records and row + len(records) == self.skip + 1):
                try:
                    records.append(next(reader))
                except StopIteration:
                    break
                except csv.Error as error:
                    if row + len(records) > self.skip:
                        self._checked(records, row)
                        raise self._malformed(error, row + len(records)) from None
                    # A title need not be well-formed CSV.
                    records.append([])
                is_open = False
            return records, current.read()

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
            if width > 1 and self.skip and [record[0].lstrip("\ufeff"), *record[1:]] == self.header:
                self.note(f"{self.name}: rows that repeat the header were passed over")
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
