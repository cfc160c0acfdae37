"""Equal by chance, or copied? The one model that every check asks.

Rows of coarse data (sex, age, town) are often equal though nobody copied them. `match_rates`
measures how often, and `weigh` says whether a count of equal rows is more than that.
"""

from __future__ import annotations

import itertools
import math
import zlib
from collections.abc import Callable, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from caulk.data.fingerprints import Words, row_fingerprints
from caulk.data.fingerprints.reading import columns_of

Mask = NDArray[np.bool_]
Rates = NDArray[np.float64]
Weight = Literal["chance", "likely", "certain"]

SAMPLE_ROWS = 2000
UNIQUE_TEXT = 50
"""A text of this many characters is not written twice by chance; a shorter may be a phrase."""

_MOST_COLUMNS = 100
_USUAL_DEPENDENCE = 5.0
_FEWEST_EXPLAINED = 5
_MOST_DEPENDENCE = 1e6
_PROSE_LENGTH = 20
_PROSE_RATE = 1e-18
_MEASUREMENT_RATE = 1e-7
_LIKELY = math.log(1e-2)
_CERTAIN = math.log(1e-3)
_UNLIKELY = math.log(1e-6)
_IMPOSSIBLE = math.log(1e-9)
_PATTERNLESS_BYTES = 12


def sample_of(rows: int) -> NDArray[np.intp]:
    """The positions of the rows to measure. They are the same on every call."""
    if rows <= SAMPLE_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, SAMPLE_ROWS, replace=False))


def columns_in(table: Any, rows: slice = slice(None)) -> list[Any]:
    """The columns of some rows of any container. Very many columns come in blocks."""
    if hasattr(table, "tocsr"):
        blocks = [table.reshape(table.shape[0], -1).tocsr()[rows].tocsc()]
    elif hasattr(table, "iloc") and table.ndim == 2:
        return [table.iloc[rows, at] for at in range(table.shape[1])]
    elif hasattr(table, "get_columns"):
        return list(table[rows].get_columns())
    else:
        parts = [part[rows] for part in columns_of(table)]
        blocks = [part.reshape(len(part), math.prod(part.shape[1:])) for part in parts]
    columns = []
    for block in blocks:
        step = block.shape[1] // _MOST_COLUMNS + 1
        if step == 1:
            columns += list((block.toarray() if hasattr(block, "toarray") else block).T)
        else:
            columns += [block[:, at : at + step] for at in range(0, block.shape[1], step)]
    return columns


def match_rates(columns: Iterable[Any]) -> Rates:
    """For each row of a sample, the chance that an unrelated row equals it.

    The columns are taken to be independent of each other.
    """
    rates = np.ones(1)
    for column in columns:
        rates = rates * _cell_rates(column)
    return rates


def _cell_rates(column: Any) -> Rates | float:
    _, codes, counts = np.unique(row_fingerprints(column), return_inverse=True, return_counts=True)
    size = len(codes)
    cells = list(itertools.islice(column, 200)) if getattr(column, "ndim", 1) == 1 else []
    texts = [cell for cell in cells if isinstance(cell, str)]
    is_varied = len(counts) == size or len(set(texts)) > min(100, max(20, 0.75 * len(texts)))
    # A repeated sentence was copied, so its repeats say nothing about chance.
    if is_varied and sum(map(len, texts)) > _PROSE_LENGTH * len(texts):
        return _PROSE_RATE
    if len(counts) == size and sum(map(_is_measurement, cells)) > len(cells) / 2:
        return _MEASUREMENT_RATE
    # Good and Turing's estimate for a value that was seen once.
    once = min(max(2 * int((counts == 2).sum()), 1) / max(int((counts == 1).sum()), 1), 1)
    rates: Rates = np.maximum(counts[codes] - 1, once) / max(size - 1, 1)
    return rates


def _is_measurement(cell: Any) -> bool:
    is_float = isinstance(cell, float | np.floating)
    return is_float and math.isfinite(cell) and float(cell) != float(f"{cell:.6g}")


def expected_matches(rates: Rates, rows: int, others: int) -> float:
    """How many of `rows` chance would make equal to at least one of `others` rows."""
    with np.errstate(divide="ignore"):
        misses = others * np.log1p(-np.minimum(rates, 1.0)) if others else 0.0
    return rows * float(np.mean(-np.expm1(misses)))


def dependence(rates: Rates, sides: Iterable[NDArray[Any]], unbounded: bool = False) -> float:
    """How many times more often rows repeat within a side than independent columns would.

    Each of `sides` has, for each distinct row of one side, the number of times that it occurs.
    Repeats of very rich rows, such as sentences, are copies themselves, and count in full only if
    `unbounded`.
    """
    seen, expected = 0, 0.0
    for counts in sides:
        rows = int(counts.sum())
        seen += int(counts[counts > 1].sum())
        expected += expected_matches(rates, rows, max(rows - 1, 0))
    if not seen:
        return max(1 / (expected + 1 / _USUAL_DEPENDENCE), 1.0)
    factor = max(seen / max(expected, 1e-250), 1.0)
    return factor if unbounded else min(factor, _MOST_DEPENDENCE)


def weigh(count: int, rows: int, expected: float, dependence: float = _USUAL_DEPENDENCE) -> Weight:
    """Whether `count` matches among `rows` are copies, where chance gives `expected`.

    They are `likely` copies if independent columns would not give so many, and `certain` if
    columns that depend on each other would not either.
    """
    # If every row matches, there is no room for twice the expected number.
    share = dependence * expected / max(rows, 1)
    is_total = 0 < count == rows and share < 0.8 and share**rows < math.exp(_LIKELY)
    if is_total or _is_beyond(count, rows, dependence * expected, _CERTAIN):
        return "certain"
    return "likely" if _is_beyond(count, rows, expected, _LIKELY) else "chance"


def explains(count: int, rows: int, expected: float) -> bool:
    """Whether the data is so coarse that `count` equal rows are no finding against the split."""
    is_coarse = expected >= _FEWEST_EXPLAINED and count < rows
    return is_coarse and weigh(count, rows, expected) == "chance"


def _is_beyond(count: int, rows: int, expected: float, bar: float) -> bool:
    """Twice `expected`, which is only an estimate, and rarer than `bar` by Chernoff's bound."""
    if count <= 2 * expected or not expected:
        return count > 2 * expected
    rest = rows - count
    tail = count * math.log(expected / count)
    return tail + (rest * math.log((rows - expected) / rest) if rest > 0 else 0) < bar


def among(prints: Words, others: Words) -> Mask:
    """`np.isin`, but quicker: the top bits of a fingerprint rule most rows out unsorted."""
    shift = np.uint64(64 - min(len(others).bit_length() + 5, 26))
    table = np.zeros(1 << (64 - int(shift)), bool)
    table[(others >> shift).astype(np.intp)] = True
    found: Mask = table[(prints >> shift).astype(np.intp)]
    if found.any():
        ordered, maybe = np.sort(others), prints[found]
        found[found] = ordered[np.searchsorted(ordered, maybe) % len(ordered)] == maybe
    return found


def copies(held: Words, prints: Words, rates: Callable[[], Rates] | None = None) -> Mask | None:
    """Which of `prints` are held-out rows; `None` if chance explains every match.

    `rates` gives the `match_rates` of the held-out rows, and is called only where they help.
    """
    hit = among(prints, held)
    if not hit.any():
        return None
    if (run := _run(held, prints)) is not None:
        return run
    values, counts = np.unique(held, return_counts=True)
    _, rest = np.unique(prints[~hit], return_counts=True)
    repeated_held, repeated_rest = int(counts[counts > 1].sum()), int(rest[rest > 1].sum())
    matched = among(values, prints[hit])
    if rates and not repeated_held and not repeated_rest:
        expected = expected_matches(rates(), len(held), len(prints))
        if expected < math.exp(_IMPOSSIBLE):
            return hit
        # Each side may have had its own duplicates dropped, which hides how common they are.
        if _explained(int(matched.sum()), len(held), expected / len(held)):
            return None
    # After an honest split, a row is as likely to recur on the other side as within its own.
    shared, alone = int(matched.sum()), matched[counts == 1]
    if _explained(shared, shared + len(rest), repeated_held / len(held)):
        return None
    if shared > len(rest):
        evidence = _tail(shared, shared + len(rest), repeated_held, len(held))
    else:
        evidence = _tail(int(alone.sum()), len(alone), repeated_rest, int(rest.sum()))
    # Chance does not also keep rows in their order.
    bar = _LIKELY if evidence < _LIKELY and _in_order(held, prints[hit]) else _UNLIKELY
    return hit if evidence < bar else None


def _in_order(held: Words, found: Words) -> bool:
    """Whether `found` is a stretch of the held-out rows, give or take a few strays."""
    order = np.argsort(held)
    follows = np.diff(order[np.searchsorted(held, found, sorter=order)]) == 1
    return bool(follows.sum() >= max(4, len(follows) / 2))


def _explained(hits: int, trials: int, rate: float) -> bool:
    return hits <= trials * rate + 3 * math.sqrt(trials * rate * (1 - rate))


def _tail(hits: int, trials: int, repeats: int, rows: int) -> float:
    """The log of Fisher's chance of so many `hits`, given `repeats` among `rows` on one side."""
    # Repeats come in pairs, so they are half as many observations.
    repeats, rows = (repeats + 1) // 2, (rows + 1) // 2
    if hits * rows <= repeats * trials:
        return 0.0

    def ways(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    total = hits + repeats
    likeliest = ways(trials, hits) + ways(rows, repeats) - ways(trials + rows, total)
    return likeliest + math.log(min(trials, total) - hits + 1)


def _run(held: Words, prints: Words) -> Mask | None:
    """Where the held-out rows stand whole and in order, which tells even in the coarsest data."""
    if len(held) > len(prints):
        return None
    haystack, needle = prints.tobytes(), held.tobytes()
    at = haystack.find(needle)
    if at < 0 or at % 8 or haystack.find(needle, at + 8) >= 0:
        return None
    # Sorted or cyclic values also stand in the same order in unrelated data.
    codes = np.unique(held, return_inverse=True)[1].astype(np.uint8).tobytes()[:4096]
    spare = len(zlib.compress(codes)) - len(zlib.compress(bytes(len(codes))))
    is_whole = len(prints) == len(held) == len(set(codes)) > 2
    if spare < _PATTERNLESS_BYTES and not is_whole:
        return None
    mask = np.zeros(len(prints), bool)
    mask[at // 8 : at // 8 + len(held)] = True
    return mask
