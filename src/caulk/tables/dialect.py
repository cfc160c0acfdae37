"""Work out a text table's delimiter, header row and quoting."""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import io
import itertools
import re
import threading
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from caulk.core.errors import InputError
from caulk.tables.header import find_header, hits, is_blank, numbered
from caulk.tables.options import MAX_FIELD, TableOptions

DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe"}
NO_DELIMITER = "\ud800"
"""No decoded text holds a lone surrogate, so this splits nothing."""
SAMPLE_ROWS = 300

_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_LIMIT_LOCK = threading.RLock()


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: str = "double"
    padded: bool = False
    """A space follows each delimiter."""

    def records(self, lines: Iterable[str]) -> Iterator[list[str]]:
        if self.quoting == "none":
            return (line.rstrip("\r\n").split(self.delimiter) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            escapechar="\\" if self.quoting == "backslash" else None,
            skipinitialspace=self.padded,
            strict=True,
        )


@dataclass(frozen=True)
class Layout:
    """One way to read a file's first rows, and how well it fits them."""

    dialect: Dialect
    rows: list[list[str]]
    header: int
    """The header's position in `rows`, or -1 if there is none."""
    names: list[str]
    hits: int
    fit: float

    @property
    def is_first(self) -> bool:
        return all(map(is_blank, self.rows[: max(self.header, 0)]))

    @property
    def is_sound(self) -> bool:
        # One column of "1,5" or "yes, please" would pass for two columns below a title.
        is_data = self.dialect.padded or all(name.strip("+- ").isdigit() for name in self.names)
        if is_data and not self.is_first and not is_blank(self.rows[self.header - 1]):
            return False
        return self.fit >= (0.9 if len(self.names) < 3 or self.is_first else 0.5)


@contextlib.contextmanager
def long_fields() -> Iterator[None]:
    """The csv module's limit belongs to the whole process, so it is raised only for a moment."""
    with _LIMIT_LOCK:
        before = csv.field_size_limit(MAX_FIELD)
        try:
            yield
        finally:
            csv.field_size_limit(before)


def choose_layout(
    name: str, sample: str, options: TableOptions, expect: Collection[str], usual: str
) -> Layout:
    """The reading of `sample` that fits best. `usual` is the delimiter of the file's extension."""
    delimiter = options.delimiter
    if declared := _DECLARED.match(sample):
        delimiter = delimiter or declared[1]
        sample = "\n" + sample[declared.end() :]
    if delimiter:
        marks = [NO_DELIMITER if delimiter == "none" else delimiter]
    else:
        marks = [*(mark for mark in DELIMITERS if mark in sample), NO_DELIMITER]
    layouts = [
        layout
        for mark in marks
        for dialect in _dialects(mark, sample, options)
        if (layout := _layout(dialect, sample, options, expect))
        and (len(layout.names) > 1 or mark == marks[-1])
    ]
    if not layouts:
        raise InputError(
            f"{name} has no header in row {options.header_row}", hint="check --header-row"
        )

    def merit(layout: Layout) -> tuple[int, int, int]:
        if layout.dialect.delimiter == NO_DELIMITER:
            return layout.hits, 1, 0
        # A header in the first row is believed even if rows are ragged; one below a title is not.
        return layout.hits, 3 if layout.is_sound else 2 * layout.is_first, -layout.header

    best = max(layouts, key=lambda it: (merit(it), it.fit, it.dialect.delimiter == usual))
    mark = best.dialect.delimiter
    for rival in layouts:
        other = rival.dialect.delimiter
        tied = other != mark and merit(rival) == merit(best) and rival.fit == best.fit == 1
        if tied and "\t" not in (mark, other) and not best.hits:
            raise InputError(
                f"{name}: the delimiter could be a {DELIMITERS[mark]} or a {DELIMITERS[other]}",
                hint=f"choose with --delimiter {DELIMITERS[mark]} or {DELIMITERS[other]}",
            )
        if tied and other == "\t":
            best = rival
    return best


def _dialects(mark: str, sample: str, options: TableOptions) -> Iterator[Dialect]:
    plain = Dialect(mark, options.quoting or "double")
    yield plain
    if options.quoting is None and '"' in sample:
        if '\\"' in sample:
            yield Dialect(mark, "backslash")
        if mark == "\t":
            yield Dialect(mark, "none")


def _layout(
    dialect: Dialect, sample: str, options: TableOptions, expect: Collection[str]
) -> Layout | None:
    rows: list[list[str]] = []
    faults = 0
    wanted = SAMPLE_ROWS + (options.header_row or 0)
    records = dialect.records(io.StringIO(sample))
    with long_fields():
        while len(rows) < wanted:
            try:
                rows.append(next(records))
            except StopIteration:
                break
            except csv.Error as error:
                # The sample may end inside a quoted cell, which is no fault of the dialect.
                faults += "end of data" not in str(error)
                rows.append(["?"])
    header = find_header(rows, expect) if options.header_row is None else options.header_row - 1
    if header is None or header >= len(rows) or (header >= 0 and is_blank(rows[header])):
        return None
    body = [row for row in rows[header + 1 :] if not is_blank(row)]
    names = rows[header] if header >= 0 else numbered(len(body[0]))
    if not dialect.padded and len(names) > 1 and all(name[:1] == " " for name in names[1:]):
        return _layout(dataclasses.replace(dialect, padded=True), sample, options, expect)
    least = len(names)
    while least > 1 and not names[least - 1].strip():
        least -= 1
    fitting = sum(len(row) >= least and is_blank(row[len(names) :]) for row in body)
    fit = max(fitting - faults, 0) / len(body) if body else 0.0
    layout = Layout(dialect, rows, header, names, hits(names, expect), fit)
    if options.header_row is None and not (layout.is_first or layout.is_sound or layout.hits):
        first = next(at for at, row in enumerate(rows) if not is_blank(row))
        return _layout(dialect, sample, dataclasses.replace(options, header_row=first + 1), expect)
    return layout


def settle_quoting(name: str, lines: Iterator[str], dialect: Dialect, width: int) -> Dialect:
    """Whether the quotes in a TSV file wrap cells or are just text, by the first line that tells.

    Read the wrong way, a cell that starts with a bare quote swallows the rows below it.
    """
    quoted = dataclasses.replace(dialect, quoting="double")
    bare = dataclasses.replace(dialect, quoting="none")
    doubtful = wrapped = number = 0

    def from_here(first: str, raw: list[str]) -> Iterator[str]:
        for line in itertools.chain([first], lines):
            raw.append(line)
            yield line

    for line in lines:
        number += 1
        if '"' not in line:
            continue
        raw: list[str] = []
        try:
            with long_fields():
                cells = next(quoted.records(from_here(line, raw)))
        except csv.Error:
            return bare
        split = list(bare.records(raw))
        if any(len(row) != width and not is_blank(row) for row in split):
            return quoted
        if len(cells) != width:
            return bare
        if len(raw) > 1:
            doubtful = doubtful or number
            number += len(raw) - 1
        elif any('"' in cell and not cell.lstrip().startswith('"') for cell in split[0]):
            return bare
        elif any('"' in cell for cell in cells) or (wrapped := wrapped + 1) > 1000:
            return quoted
    if doubtful:
        raise InputError(
            f"{name}, row {doubtful}: a quote opens here and closes on a later line, which may be "
            "one quoted cell or several rows with bare quotes",
            hint="choose with --quoting double or --quoting none",
        )
    return quoted
