"""Texts in the form in which they are compared."""

from __future__ import annotations

import decimal
import itertools
import operator
import re
import unicodedata
from dataclasses import dataclass

from caulk.overlap.kernel import load_kernel
from caulk.overlap.settings import Settings
from caulk.tables.cells import is_missing_word

_BETWEEN_CELLS = "\x1f"
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
# Programs write 99.99 as 99.98999999999999 too. Whole numbers may be ids, and keep every digit.
_AS_A_SPREADSHEET_KEEPS_IT = decimal.Context(prec=15)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


@dataclass(frozen=True)
class Normalised:
    keys: list[str]
    """Equal for exact copies, and `""` for an empty row. They keep the borders between cells."""
    texts: list[str]
    """The same with a space between cells, for the searches that go by characters."""
    discarded: int
    """Rows that lost letters or digits to `ascii`."""


def normalise(columns: list[list[str]], settings: Settings) -> Normalised:
    lost: set[int] = set()
    if settings.whole_rows and len(columns) > 1:
        # R writes NA where pandas writes nothing. A row of just one such word is still a text.
        columns = list(map(_without_missing_words, columns))
    done = [_column(cells, settings, lost) for cells in columns]
    if len(done) == 1:
        return Normalised(done[0], done[0], len(lost))
    rows = list(zip(*done, strict=True))
    texts = [" ".join(filter(None, row)) for row in rows]
    keys = [text and _BETWEEN_CELLS.join(row) for text, row in zip(texts, rows, strict=True)]
    return Normalised(keys, texts, len(lost))


def _without_missing_words(cells: list[str]) -> list[str]:
    missing = dict.fromkeys(filter(is_missing_word, set(cells)), "")
    return list(map(missing.get, cells, cells)) if missing else cells


def _column(cells: list[str], settings: Settings, lost: set[int]) -> list[str]:
    if settings.normalize == "none":
        # Line endings belong to the file, and CSV is read with those of Unix.
        done = ["" if cell.isspace() else cell.replace("\r\n", "\n") for cell in cells]
    else:
        done = _words(cells, settings.normalize == "ascii", lost)
    if settings.whole_rows:
        # As words, -1.5 would equal 1.5, and 1.50 would not.
        numbers = {cell: _number(cell) for cell in set(cells)}
        done = [numbers[cell] or text for cell, text in zip(cells, done, strict=True)]
    return done


def _words(cells: list[str], only_ascii: bool, lost: set[int]) -> list[str]:
    words = load_kernel().words
    done: list[str] = words(cells)
    if only_ascii:
        wide = [at for at, text in enumerate(done) if not text.isascii()]
        for at, text in zip(
            wide, words([_NOT_ASCII.sub(" ", done[at]) for at in wide]), strict=True
        ):
            done[at] = text
        lost.update(wide)
    for at in itertools.compress(itertools.count(), map(operator.not_, done)):
        done[at] = cells[at].strip()
    return done


def _number(cell: str) -> str | None:
    if len(cell) > 100 or not _NUMBER.fullmatch(cell := cell.strip()):
        return None
    number = decimal.Decimal(cell)
    if number != number.to_integral_value():
        number = _AS_A_SPREADSHEET_KEEPS_IT.plus(number)
    plain = format(number, "f")
    plain = plain.rstrip("0").rstrip(".") if "." in plain else plain
    return "0" if plain == "-0" else plain


def canonical(value: str) -> str:
    """A group or label. pandas writes 7 as 7.0 as soon as its column has a missing value."""
    value = value.strip()
    if value.endswith(".0") and value[:-2].removeprefix("-").isdecimal():
        return value[:-2]
    return value if value.isascii() else unicodedata.normalize("NFC", value)
