"""Texts in the form in which they are compared."""

from __future__ import annotations

import decimal
import functools
import itertools
import operator
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from caulk.overlap.kernel import load_kernel
from caulk.overlap.settings import Settings
from caulk.overlap.symbols import with_symbols
from caulk.tables.cells import is_missing_word

TRUTH_VALUES = {"true": "1", "false": "0"}

_BETWEEN_CELLS = "\x1f"
_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?", re.ASCII)
_SHORTEST = re.compile(r"0|-?[1-9]\d*|-?(?:0|[1-9]\d*)\.\d*[1-9]", re.ASCII)
# Programs write 99.99 as 99.98999999999999 too. Whole numbers may be ids, and keep every digit.
_AS_A_SPREADSHEET_KEEPS_IT = decimal.Context(prec=15)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


class Normalised:
    """Some rows as they are compared.

    Finding symbols is slow, so texts are searched by their words alone, and `with_symbols`
    settles the few that match. The short cells of a table have their symbols from the start.
    """

    vectors: NDArray[np.float32] | None = None
    """Their embeddings, where an index has them."""

    def __init__(self, columns: list[list[str]], settings: Settings, symbols: bool = False) -> None:
        self.written, self._settings = columns, settings
        symbols = symbols or settings.is_table
        self.lacks_symbols = settings.normalize == "unicode" and not symbols
        lost: set[int] = set()
        if settings.whole_rows and len(columns) > 1:
            # R writes NA where pandas writes nothing. A row of just one such word is still a text.
            columns = list(map(_without_missing_words, columns))
        self.cells = [_column(cells, settings, symbols, lost) for cells in columns]
        self.discarded = len(lost)
        """Rows that lost letters or digits to `ascii`."""
        self.keys = self.cells[0]
        """Equal for copies, and `""` for an empty row. They keep the borders between cells."""
        self.texts = self.keys
        """The same with a space between cells, for the searches that go by characters."""
        if len(columns) > 1:
            rows = list(zip(*self.cells, strict=True))
            self.texts = [" ".join(filter(None, row)) for row in rows]
            self.keys = [
                text and _BETWEEN_CELLS.join(row)
                for text, row in zip(self.texts, rows, strict=True)
            ]

    @functools.cached_property
    def bodies(self) -> list[str]:
        """The texts without the template."""
        template = self._settings.discounted
        return template.strip(self.texts) if template else self.texts

    def with_symbols(self, rows: Sequence[int]) -> Normalised:
        columns = [[cells[at] for at in rows] for cells in self.written]
        return Normalised(columns, self._settings, symbols=True)


def cells_of(key: str) -> list[str]:
    return key.split(_BETWEEN_CELLS)


def _without_missing_words(cells: list[str]) -> list[str]:
    missing = dict.fromkeys(filter(is_missing_word, set(cells)), "")
    return list(map(missing.get, cells, cells)) if missing else cells


def _column(cells: list[str], settings: Settings, symbols: bool, lost: set[int]) -> list[str]:
    if settings.normalize == "none":
        # Line endings belong to the file, and CSV is read with those of Unix.
        done = ["" if cell.isspace() else cell.replace("\r\n", "\n") for cell in cells]
    else:
        done = _words(cells, settings.normalize == "ascii", lost)
    symbols = symbols and settings.normalize == "unicode"
    if not (symbols or settings.whole_rows):
        return done
    forms = dict(zip(cells, done, strict=True))
    for cell, words in forms.items():
        # As words, 1.50 would not equal 1.5.
        if settings.whole_rows and (number := _number(cell)):
            forms[cell] = number
        elif symbols and words != cell.strip().lower():
            forms[cell] = with_symbols(cell) or words
    return list(map(forms.__getitem__, cells))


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
    for at in itertools.compress(range(len(done)), map(operator.not_, done)):
        done[at] = cells[at].strip()
    return done


def _number(cell: str) -> str | None:
    if len(cell) <= 15 and _SHORTEST.fullmatch(cell):
        return cell
    if len(cell) > 100 or not _NUMBER.fullmatch(cell := cell.strip()):
        return TRUTH_VALUES.get(cell.lower())
    number = decimal.Decimal(cell)
    if number != number.to_integral_value():
        number = _AS_A_SPREADSHEET_KEEPS_IT.plus(number)
    plain = format(number, "f")
    plain = plain.rstrip("0").rstrip(".") if "." in plain else plain
    return "0" if plain == "-0" else plain
