"""Near-copies in a table: rows that are equal in all cells but one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.intp]


class CellIndex:
    """Rows by their hash without each of the columns `spare`. It holds for this process only."""

    def __init__(self, columns: Sequence[Sequence[str]], spare: Sequence[int]) -> None:
        terms = _terms(columns)
        self.sorted = {}
        for at in spare:
            hashes = terms[-1] - terms[at]
            order = np.argsort(hashes, kind="stable")
            # Where that column alone tells many rows apart, the others describe a group.
            if 100 * np.count_nonzero(np.diff(hashes[order]) == 0) <= len(order):
                self.sorted[at] = hashes[order], order

    def search(self, columns: Sequence[Sequence[str]]) -> Iterator[tuple[Positions, Positions]]:
        """Positions of these rows, and of the indexed rows that differ from them in one cell."""
        terms = _terms(columns) if self.sorted else []
        for at, (known, order) in self.sorted.items():
            hashes = terms[-1] - terms[at]
            rows = np.flatnonzero(known[known.searchsorted(hashes) % len(known)] == hashes)
            first, end = (known.searchsorted(hashes[rows], side) for side in ("left", "right"))
            while len(rows):
                yield rows, order[first]
                more = first + 1 < end
                rows, first, end = rows[more], first[more] + 1, end[more]


def _terms(columns: Sequence[Sequence[str]]) -> list[NDArray[np.int64]]:
    """A hash of each cell, column by column, and then each row's sum of them."""
    weights = np.random.default_rng(0).integers(1 << 62, size=len(columns)) | 1
    terms = [
        np.fromiter(map(hash, cells), np.int64, len(cells)) * weight
        for cells, weight in zip(columns, weights, strict=True)
    ]
    return [*terms, np.sum(terms, axis=0)]
