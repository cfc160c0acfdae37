"""The first rows of a split, and what they show about chance."""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from caulk.data import chance
from caulk.overlap.normalise import Normalised
from caulk.overlap.plan import Split
from caulk.overlap.rounding import Rounding, numbers_in
from caulk.overlap.settings import Settings, Wanted

_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 300_000
_SAMPLE_CHARS = 6_000_000
_UNKNOWN_ROWS = 10**9

Columns = list[list[str]]


@dataclass(frozen=True)
class Changes:
    """`left_out` gives the reason for each column."""

    left_out: dict[str, str]
    roundings: dict[str, Rounding]

    def __bool__(self) -> bool:
        return bool(self.left_out or self.roundings)

    def __or__(self, other: Changes) -> Changes:
        return Changes(other.left_out | self.left_out, other.roundings | self.roundings)

    def of_wanted(self, wanted: Wanted) -> Wanted:
        text = tuple(name for name in wanted.text if name not in self.left_out)
        roundings = self.roundings | dict(wanted.roundings)
        kept = tuple(item for item in roundings.items() if item[0] in text)
        return dataclasses.replace(wanted, text=text, roundings=kept)

    def of_cells(self, names: Sequence[str], columns: Columns) -> Columns:
        return [
            self.roundings[name].of_cells(cells) if name in self.roundings else cells
            for name, cells in zip(names, columns, strict=True)
            if name not in self.left_out
        ]


class Sample:
    """The first rows of a split."""

    def __init__(self, split: Split, settings: Settings) -> None:
        self.split, self.names = split, split.wanted.text
        self.settings = dataclasses.replace(settings, is_table=True)
        self.cells: Columns = [[] for _ in self.names]
        self.rows, self.is_whole = 0, True
        """An estimate for the whole split, where the sample is only a part."""
        most = 0
        for batch in split.rows():
            width = sum(len(cell) for cells in batch.cells for cell in cells[:50]) / min(
                len(batch), 50
            )
            fitting = min(
                _SAMPLE_ROWS, _SAMPLE_CELLS / len(self.names), _SAMPLE_CHARS / (width + 1)
            )
            most = most or max(int(fitting), 100)
            for ours, cells in zip(self.cells, batch.cells, strict=True):
                ours += cells[: most - len(ours)]
            self.rows += len(batch)
            if self.rows > most:
                done, self.is_whole = split.source.progress, False
                self.rows = round(self.rows / done) if done else _UNKNOWN_ROWS
                break
        if not self.rows:
            raise split.source.no_rows()

    @functools.cached_property
    def plain(self) -> Normalised:
        return Normalised(self.cells, self.settings)

    def changed(self, changes: Changes) -> Normalised:
        if not changes:
            return self.plain
        return Normalised(changes.of_cells(self.names, self.cells), self.settings)

    def keys(self, changes: Changes, everything: bool) -> Iterator[str]:
        """Those of the sample, or of the whole split."""
        batches = (it.cells for it in self.split.rows()) if everything else [self.cells]
        for columns in batches:
            yield from Normalised(changes.of_cells(self.names, columns), self.settings).keys

    def is_mostly_text(self, changes: Changes) -> bool:
        """Whether sentences or long codes, as of genes or molecules, make up half of a row."""
        sizes = {True: 0, False: 0}
        for at, name in enumerate(self.names):
            cells = self.plain.cells[at][:200]
            letters = sum(char.isalpha() for cell in cells for char in cell[:100])
            is_code = letters >= 15 * len(cells) and 2 * len(set(cells)) > len(cells)
            if name not in changes.left_out:
                sizes[is_code or self.is_prose(at)] += sum(map(len, cells))
        return sizes[True] >= sizes[False]

    def is_prose(self, at: int) -> bool:
        cells = list(filter(None, self.plain.cells[at][:1000]))
        words = sum(word.isalpha() for cell in cells for word in cell.split()[:20])
        # Chinese, Japanese and Thai put no spaces between words.
        letters = sum(len(cell) for cell in cells if not cell.isascii() and " " not in cell)
        return 10 * len(set(cells)) > len(cells) > 0 and words + letters / 3 >= 2.5 * len(cells)


class Chance:
    """How many rows of a later split chance would make equal to one of an earlier split."""

    def __init__(
        self, early: Normalised, repeats: Iterable[Iterable[str]], unbounded: bool = False
    ) -> None:
        picks = chance.sample_of(len(early.keys)).tolist()
        self.by_column = [
            chance.match_rates([_as_values([cells[at] for at in picks])]) for cells in early.cells
        ]
        self.rates = np.maximum(functools.reduce(np.multiply, self.by_column), 1e-200)
        counts = [np.array(list(Counter(filter(None, keys)).values()), int) for keys in repeats]
        self.dependence = chance.dependence(self.rates, counts, unbounded=unbounded)

    def expected(self, rows: int, others: int) -> float:
        return chance.expected_matches(self.rates, rows, others)

    def weigh(self, count: int, rows: int, others: int) -> chance.Weight:
        return chance.weigh(count, rows, self.expected(rows, others), self.dependence)

    def expected_without(self, column: int, rows: int, others: int) -> float:
        rates = self.rates / self.by_column[column]
        return self.dependence * chance.expected_matches(rates, rows, others)

    def spare_columns(self, rows: int, others: int) -> tuple[int, ...]:
        """The columns without any one of which chance would still make hardly any rows equal."""
        each = [self.expected_without(at, rows, others) for at in range(len(self.by_column))]
        is_spare = np.cumsum(np.sort(each)) < max(0.05, rows / 20_000)
        return tuple(sorted(np.argsort(each, kind="stable")[is_spare].tolist()))


def _as_values(cells: list[str]) -> list[str] | list[float]:
    numbers = numbers_in(cells)
    is_numeric = len(numbers) == len(set(cells))
    return [numbers[cell] for cell in cells] if is_numeric else cells
