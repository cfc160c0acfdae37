"""Work out a text table's delimiter and header row, by trying each reading on its first rows."""

from __future__ import annotations

import io
import itertools
import re
from collections.abc import Collection
from typing import NamedTuple

from caulk.core.errors import InputError
from caulk.tables.dialect import Dialect, Malformed, long_fields
from caulk.tables.header import SAMPLE_ROWS, find_header, hits, is_blank, numbered
from caulk.tables.options import DELIMITERS, TableOptions

NO_DELIMITER = "\ud800"
"""No decoded text holds a lone surrogate, so this splits nothing."""
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


class Layout(NamedTuple):
    """One way to read a file's first rows, and how well it fits them."""

    dialect: Dialect
    rows: list[list[str]]
    header: int
    """The header's position in `rows`, or -1 if there is none."""
    names: list[str]
    merit: tuple[int, int, int, float]
    """The expected names found, the trust in the header, its height, and the rows that fit it."""


@long_fields()
def choose_layout(
    name: str, sample: str, options: TableOptions, expect: Collection[str], usual: str
) -> Layout:
    """The reading of `sample` that fits best. `usual` is the delimiter of the file's extension."""
    given = NO_DELIMITER if options.delimiter == "none" else options.delimiter
    if declared := _DECLARED.match(sample):
        given, sample = given or declared[1], "\n" + sample[declared.end() :]
    marks = [given] if given else [*(it for it in DELIMITERS if it in sample), NO_DELIMITER]
    dialects = [Dialect(mark, options.quoting or "double") for mark in marks]
    if options.quoting is None:
        dialects += [Dialect(mark, "backslash") for mark in marks if '\\"' in sample]
        dialects += [Dialect(mark, "none") for mark in marks if mark == "\t"]
    layouts = [
        layout
        for dialect in dialects
        if (layout := _layout(dialect, sample, options.header_row, expect))
        and (len(layout.names) > 1 or dialect.delimiter == marks[-1])
    ]
    if not layouts:
        raise InputError(f"{name} has no header in row {options.header_row}", "check --header-row")
    best = max(layouts, key=lambda it: (it.merit, it.dialect.delimiter == usual))
    tied = {it.dialect.delimiter: it for it in reversed(layouts) if it.merit == best.merit}
    if best.merit[-1] < 1 or len(tied) == 1:
        return best
    if "\t" not in tied and not best.merit[0]:
        one, other, *_ = (word for mark, word in DELIMITERS.items() if mark in tied)
        raise InputError(
            f"{name}: the delimiter could be a {one} or a {other}",
            hint=f"choose with --delimiter {one} or {other}",
        )
    return tied.get("\t", best)


def _layout(
    dialect: Dialect, sample: str, header_row: int | None, expect: Collection[str]
) -> Layout | None:
    records = dialect.records(io.StringIO(sample))
    rows = list(itertools.islice(records, SAMPLE_ROWS + (header_row or 0)))
    if (header := find_header(rows, header_row, expect)) is None:
        return None
    body = [row for row in rows[header + 1 :] if not is_blank(row)]
    names = rows[header] if header >= 0 else numbered(len(body[0]))
    if not dialect.padded and len(names) > 1 and all(name[:1] == " " for name in names[1:]):
        return _layout(dialect._replace(padded=True), sample, header_row, expect)
    least = max((at + 1 for at, name in enumerate(names) if name.strip()), default=1)
    fitting = sum(len(row) >= least and is_blank(row[len(names) :]) for row in body)
    # The sample may end inside a quoted cell, which is no fault of the dialect.
    faults = sum(isinstance(row, Malformed) and "end of data" not in row.message for row in rows)
    fit, found = max(fitting - faults, 0) / max(len(body), 1), hits(names, expect)
    first = next(at for at, row in enumerate(rows) if not is_blank(row))
    is_first = header <= first
    is_sound = fit >= (0.9 if len(names) < 3 or is_first else 0.5)
    if not is_first and not is_blank(rows[header - 1]):
        # One column of "1,5" or "yes, please" would pass for two columns below a title.
        is_sound &= not (dialect.padded or all(it.strip("+- ").isdigit() for it in names))
    if header_row is None and not (is_first or is_sound or found):
        return _layout(dialect, sample, first + 1, expect)
    # A header in the first row is believed even if rows are ragged; one below a title is not.
    trust = (
        (1, 0) if dialect.delimiter == NO_DELIMITER else (3 if is_sound else 2 * is_first, -header)
    )
    return Layout(dialect, rows, header, names, (found, *trust, fit))
