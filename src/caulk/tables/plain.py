"""Numbers and dates in one spelling, so that a row is the same text however it was saved."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from caulk.data.dates import is_date
from caulk.data.numbers import is_number, undressed
from caulk.tables.cells import as_text, is_missing_word
from caulk.tables.columns import Cells
from caulk.tables.numbers import plain_numbers
from caulk.tables.times import to_instants

Kind = Literal["numbers", "percentages", "dates", "text"]

SAMPLE_CELLS = 200
_VERSION = re.compile(r"\d+\.\d+\.\d\d")


@dataclass(frozen=True)
class Content:
    """What the first cells of a column hold."""

    usual: Kind
    example: int
    """The position of a cell of the usual kind."""
    kinds: frozenset[Kind]


def content_of(table: Cells, column: str) -> Content | None:
    """`None` if the column has no value at all."""
    cells = enumerate(as_text(value).strip() for value in table.values(column))
    present = ((at, text) for at, text in cells if not is_missing_word(text))
    kinds = {at: _kind(table, text) for at, text in itertools.islice(present, SAMPLE_CELLS)}
    if not kinds:
        return None
    counts = Counter(kinds.values())
    usual = max(counts, key=lambda kind: (counts[kind], kind != "text"))
    return Content(usual, next(at for at in kinds if kinds[at] == usual), frozenset(counts))


def _kind(table: Cells, text: str) -> Kind:
    number, is_percentage = undressed(text)
    if is_number(number):
        return "percentages" if is_percentage else "numbers"
    could_be_version = table.options.date_order is None and _VERSION.fullmatch(text)
    return "dates" if is_date(text) and not could_be_version else "text"


def to_plain_text(table: Cells, column: str) -> list[str]:
    texts = table.text(column)
    cells = table.stored(column)
    if not isinstance(cells, list) and cells.dtype.is_numeric():
        return texts
    content = content_of(table, column)
    if content is None or content.usual != "dates":
        plain = plain_numbers(table, column)
        return list(map(plain.get, texts, texts)) if plain else texts
    # One cell that says "unknown" must not keep the other rows from matching.
    instants = to_instants(table, column, skip_bad=True)[0]
    written = map(as_text, instants.astype("M8[us]").tolist())
    return [date or text for date, text in zip(written, texts, strict=True)]
