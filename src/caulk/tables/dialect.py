"""How lines of text are cut into cells."""

from __future__ import annotations

import contextlib
import csv
import itertools
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from caulk.core.errors import InputError
from caulk.tables.header import is_blank

MAX_FIELD = 64_000_000
"""Characters in one cell, past which a quote was surely never closed."""
_LIMIT_LOCK = threading.RLock()


class Malformed(list[str]):
    """Stands for a record that the csv module refuses."""

    def __init__(self, error: csv.Error) -> None:
        super().__init__(["?"])
        self.message = str(error)


class Dialect(NamedTuple):
    delimiter: str
    quoting: str = "double"
    padded: bool = False
    """A space follows each delimiter."""

    def records(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """Take them within `long_fields`."""
        if self.quoting == "none":
            yield from (line.rstrip("\r\n").split(self.delimiter) for line in lines)
            return
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            escapechar="\\" if self.quoting == "backslash" else None,
            skipinitialspace=self.padded,
            strict=True,
        )
        while True:
            try:
                yield from reader
                return
            except csv.Error as error:
                yield Malformed(error)


@contextlib.contextmanager
def long_fields() -> Iterator[None]:
    """The csv module's limit belongs to the whole process, so it is raised only for a moment."""
    with _LIMIT_LOCK:
        before = csv.field_size_limit(MAX_FIELD)
        try:
            yield
        finally:
            csv.field_size_limit(before)


@long_fields()
def settle_quoting(name: str, lines: Iterator[str], dialect: Dialect, width: int) -> Dialect:
    """Whether the quotes in a TSV file wrap cells or are just text, by the first line that tells.

    Read the wrong way, a cell that starts with a bare quote swallows the rows below it.
    """
    quoted, bare = dialect._replace(quoting="double"), dialect._replace(quoting="none")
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
        if isinstance(cells := next(quoted.records(from_here(line, raw))), Malformed):
            return bare
        split = list(bare.records(raw))
        if any(len(row) != width and not is_blank(row) for row in split):
            return quoted
        if len(cells) != width:
            return bare
        if len(raw) > 1:
            doubtful, number = doubtful or number, number + len(raw) - 1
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
