"""What may differ between a row and its copy: a row number, the side's name, the last digits.

Such a difference is set aside only where chance would not make the rest of two rows equal.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from caulk.core.plaintext import plural
from caulk.core.report import Skipped
from caulk.data import chance
from caulk.data.sides import SIDE_NAMES
from caulk.overlap.normalise import Normalised
from caulk.overlap.plan import Split
from caulk.overlap.rounding import Rounding, find_rounding, numbers_in
from caulk.overlap.settings import Settings, Wanted

_SAMPLE_ROWS = 10_000
_SAMPLE_CELLS = 300_000
_SAMPLE_CHARS = 6_000_000
_UNKNOWN_ROWS = 10**9
_NUMBERED = re.compile(r"(\D*)(\d{1,18})")
_NAMES_A_ROW = re.compile(r"(?i:(^|[_ .])(id|idx|index|uuid))$|[a-z]I[dD]$")
_SIDES = {name for names in SIDE_NAMES.values() for name in names}
_NUMBERS_ROWS = "it numbers or names the rows"
_HAS_ONE_VALUE = "it has one value throughout a split"
_SHARES_NO_VALUE = "the splits have no value of it in common"

Columns = list[list[str]]


@dataclass(frozen=True)
class Changes:
    """`left_out` gives the reason for each column."""

    left_out: dict[str, str]
    roundings: dict[str, Rounding]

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
        if not changes.left_out and not changes.roundings:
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

    def __init__(self, early: Normalised, repeats: Iterable[Iterable[str]]) -> None:
        picks = chance.sample_of(len(early.keys)).tolist()
        self.by_column = [
            chance.match_rates([_as_values([cells[at] for at in picks])]) for cells in early.cells
        ]
        self.rates = functools.reduce(np.multiply, self.by_column)
        counts = [np.array(list(Counter(filter(None, keys)).values()), int) for keys in repeats]
        self.dependence = chance.dependence(self.rates, counts)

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


def find_changes(samples: Sequence[Sample], skipped: list[Skipped], read_all: bool) -> Changes:
    """What to set aside. `read_all` allows a pass over whole splits where samples cannot tell."""
    accepted = Changes({}, {})
    for early, late in itertools.combinations(samples, 2):
        changes = _suspects(early, late)
        both = accepted | changes
        if both != accepted and len(both.left_out) < len(early.names):
            if _shows_copies(early, late, both, skipped, read_all):
                accepted = both
    return accepted


def _suspects(early: Sample, late: Sample) -> Changes:
    changes = Changes({}, {})
    for at, name in enumerate(early.names):
        ours, theirs = early.plain.cells[at], late.plain.cells[at]
        if reason := _never_agrees(name, ours, theirs):
            # A new sentence makes a new row, whatever the rest of it holds.
            if not (early.is_prose(at) and late.is_prose(at)):
                changes.left_out[name] = reason
        elif rounding := find_rounding(early.cells[at], late.cells[at]):
            changes.roundings[name] = rounding
    return changes


def _never_agrees(name: str, ours: list[str], theirs: list[str]) -> str | None:
    """Why a column would differ even between a row and its copy."""
    counts = Counter(ours), Counter(theirs)
    if all(len(it) == it.total() for it in counts) and max(map(len, counts)) > 1:
        if _NAMES_A_ROW.search(name) or any(map(_is_serial, counts)):
            return _NUMBERS_ROWS
    is_disjoint = counts[0].keys().isdisjoint(counts[1])
    for side, other in (counts, counts[::-1]):
        if len(side) == 1:
            ((value, rows),) = side.items()
            if is_disjoint and (rows > 1 or not value or value in _SIDES):
                return _HAS_ONE_VALUE
            # Hidden labels may all be 0, which the other side has too.
            if rows >= 10 and len(other) > 1 and (other[value] / other.total()) ** rows < 1e-3:
                return _HAS_ONE_VALUE
    if is_disjoint and min(len(ours), len(theirs)) > 1 and not all(map(_is_measured, counts)):
        return _SHARES_NO_VALUE
    return None


def _is_serial(values: Counter[str]) -> bool:
    parts = list(itertools.takewhile(bool, map(_NUMBERED.fullmatch, values)))
    if len(parts) < max(len(values), 3) or len({it[1] for it in parts if it}) > 1:
        return False
    return len(set(np.diff(sorted(int(it[2]) for it in parts if it)))) == 1


def _is_measured(values: Counter[str]) -> bool:
    return not all(it.is_integer() for it in numbers_in(itertools.islice(values, 200)).values())


def _shows_copies(
    early: Sample, late: Sample, changes: Changes, skipped: list[Skipped], read_all: bool
) -> bool:
    ours, theirs = early.changed(changes), late.changed(changes)
    model = Chance(ours, [ours.keys, theirs.keys])
    is_whole = early.is_whole and late.is_whole
    if model.weigh(1, late.rows, early.rows) == "certain" and not is_whole:
        return True
    could_tell = model.weigh(late.rows, late.rows, early.rows) == "certain"
    everything = read_all and could_tell and not is_whole
    tested = Counter(late.keys(changes, everything))
    if everything:
        model = Chance(ours, [ours.keys, tested.elements()])
    others, found = 0, set()
    for key in early.keys(changes, everything):
        others += 1
        if key and key in tested:
            found.add(key)
    count, rows = sum(map(tested.__getitem__, found)), tested.total()
    if is_whole and 0 < count == sum(map(set(early.plain.keys).__contains__, late.plain.keys)):
        return False
    weight = model.weigh(max(count, 1), rows, others)
    if weight == "certain":
        return True
    # Without the columns that hold the data itself, it is no news that the rest is often equal.
    if count and (weight == "likely" or _SHARES_NO_VALUE not in changes.left_out.values()):
        columns = ", ".join(map(repr, [*changes.left_out, *changes.roundings][:10]))
        numbering = [name for name, why in changes.left_out.items() if why == _NUMBERS_ROWS]
        way = f"give --id {numbering[0]}" if numbering else "name the other columns with --text"
        reason = (
            f"apart from {columns}, {count:,} of {plural(rows, 'row')} of {late.split.name} equal "
            f"a row of {early.split.name}, which chance may explain; to see them, {way}"
        )
        skipped.append(Skipped("copies that differ in a column", reason))
    return False
