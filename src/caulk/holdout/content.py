"""Recognise held-out rows by their content, and tell a copy from a match by chance."""

from __future__ import annotations

import functools
import math
import weakref
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from caulk.data.fingerprints import Words, row_fingerprints
from caulk.flow.calls import is_instance

Mask = NDArray[np.bool_]

_SUSPICIOUS = math.log(1e-2)
_UNLIKELY = math.log(1e-6)
_IMPOSSIBLE = math.log(1e-9)
_PRECISE = math.log(1e-7)
_ROWS_PROFILED = 300
_COLUMNS_PROFILED = 64
_PATTERNLESS_BYTES = 12


def is_frame(data: object) -> bool:
    return is_instance(data, "pandas.DataFrame")


def length_of(data: Any) -> int | None:
    shape = getattr(data, "shape", None)
    if isinstance(shape, tuple):
        return int(shape[0]) if shape else None
    return len(data) if isinstance(data, list | tuple) else None


def width_of(data: Any) -> int | None:
    shape = getattr(data, "shape", None)
    return math.prod(shape[1:]) if isinstance(shape, tuple) else None


def _is_single(data: Any) -> bool:
    kinds = set(data.dtypes) if is_frame(data) else [getattr(data, "dtype", None)]
    return all(str(kind).endswith("float32") for kind in kinds)


class Sample(NamedTuple):
    """The fingerprints of some rows, and what is needed to line other rows up with them."""

    prints: Words
    width: int | None = None
    columns: tuple[Any, ...] | None = None
    single: bool = False
    """The values are in single precision, so others must be rounded to match them."""

    @classmethod
    def of(cls, data: Any) -> Sample:
        columns = tuple(data.columns) if is_frame(data) else None
        return cls(row_fingerprints(data), width_of(data), columns, _is_single(data))

    def take(self, rows: Any) -> Sample:
        return self._replace(prints=self.prints[rows])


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


def copies(held: Words, prints: Words, rarity: Callable[[], float] | None = None) -> Mask | None:
    """Which of `prints` are held-out rows; `None` if chance explains every match.

    `rarity` gives the log of the chance that two unrelated rows are equal.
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
    if rarity and not repeated_held and not repeated_rest:
        expected = rarity() + math.log(len(prints))
        if expected + math.log(len(held)) < _IMPOSSIBLE:
            return hit
        # Each side may have had its own duplicates dropped, which hides how common they are.
        if _explained(int(matched.sum()), len(held), 1 - math.exp(-math.exp(expected))):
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
    bar = _SUSPICIOUS if evidence < _SUSPICIOUS and _in_order(held, prints[hit]) else _UNLIKELY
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


def _rarity(data: Any) -> float:
    """The log of the chance that two rows are equal, were the columns independent."""
    head = data.iloc[:_ROWS_PROFILED] if hasattr(data, "iloc") else data[:_ROWS_PROFILED]
    if hasattr(head, "toarray"):
        head = head[:, np.unique(head.nonzero()[1])[:_COLUMNS_PROFILED]].toarray()
    cells = np.asarray(head.detach().cpu() if hasattr(head, "detach") else head, dtype=object)
    cells = cells.reshape(len(cells), -1)
    pairs = max(len(cells) * (len(cells) - 1), 1)
    total = 0.0
    for column in cells.T[:: max(cells.shape[1] // _COLUMNS_PROFILED, 1)]:
        _, counts = np.unique(row_fingerprints(column), return_counts=True)
        equal = int((counts * (counts - 1)).sum())
        if not equal and sum(map(_is_precise, column)) > len(column) / 2:
            total += _PRECISE
        else:
            total += math.log(min(max(equal, 2) / pairs, 1))
    return total


def _is_precise(cell: Any) -> bool:
    if isinstance(cell, str):
        return len(cell) >= 30
    return isinstance(cell, float) and math.isfinite(cell) and cell != float(f"{cell:.6g}")


class Content:
    """The rows of one marked object, for as long as that object lives."""

    def __init__(self, holder: Any, read: Callable[[Any], Any], *, original: bool) -> None:
        self.holder = weakref.ref(holder)
        self.original = original
        self._read = read
        self._selections: dict[Any, Any] = {}
        self._prints: dict[Any, tuple[Words, Callable[[], float]]] = {}
        self._last: tuple[Sample | None, Mask | None] = None, None

    def changed(self) -> None:
        self._prints.clear()
        self._last = None, None

    def selected(self, columns: Any) -> None:
        """Remember that these columns were picked, since the pick may be copied and dropped."""
        if len(self._selections) < _COLUMNS_PROFILED:
            self._selections[tuple(columns)] = None
            self._last = None, None

    def _selections_for(self, data: Any, sample: Sample) -> Sequence[tuple[Any, ...] | None]:
        if sample.columns and is_frame(data) and set(sample.columns) <= set(data.columns):
            return [sample.columns if data.columns.is_unique else None]
        width = width_of(data)
        whole = [None] if width is None or sample.width in (None, width) else []
        return [*whole, *(picked for picked in self._selections if len(picked) == sample.width)]

    def _view(self, picked: tuple[Any, ...] | None, single: bool) -> Any:
        data = self._read(self.holder())
        if picked is not None:
            data = data[list(picked)] if is_frame(data) else data[:, list(picked)]
        if single and not _is_single(data):
            with np.errstate(all="ignore"):
                sparse = hasattr(data, "toarray")
                return data.astype(np.float32) if sparse else np.asarray(data, np.float32)
        return data

    def prints(self, picked: tuple[Any, ...] | None = None, single: bool = False) -> Any:
        if (picked, single) not in self._prints:
            rarity = functools.cache(lambda: _rarity(self._view(picked, False)))
            self._prints[picked, single] = row_fingerprints(self._view(picked, single)), rarity
        return self._prints[picked, single]

    def find(self, sample: Sample) -> Mask | None:
        holder = self.holder()
        if holder is None:
            return None
        last = self._last
        if last[0] is not sample:
            last = self._last = sample, self._search(holder, sample)
        return last[1]

    def _search(self, holder: Any, sample: Sample) -> Mask | None:
        for picked in self._selections_for(self._read(holder), sample):
            try:
                held, rarity = self.prints(picked, sample.single)
            except (ValueError, TypeError, LookupError):
                # These rows cannot take the sample's form, so they are not in it.
                continue
            # What was computed from coarse rows looks precise, and still recurs by chance.
            found = copies(held, sample.prints, rarity if self.original else None)
            if found is not None:
                return found
        return None
