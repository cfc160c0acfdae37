"""What a source's rows held when they were loaded, as far as the search for copies needs it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from caulk.lineage.lazy import np

_LARGE = 100_000
_MOST_CELLS = 60_000_000
_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 400_000
_PROSE = 20


def _columns(table: Any) -> list[Any]:
    if hasattr(table, "toarray"):
        table = table.toarray()
    if hasattr(table, "iloc") and table.ndim == 2:
        return [table.iloc[:, j] for j in range(table.shape[1])]
    if hasattr(table, "get_columns"):
        return list(table.get_columns())
    if isinstance(table, np.ndarray) and table.ndim > 1:
        return list(table.reshape(len(table), -1).T)
    if isinstance(table, list | tuple) and table and isinstance(table[0], list | tuple):
        return [list(column) for column in zip(*table, strict=False)]
    return [table]


def _has_repeats(keys: Any) -> bool:
    ordered = np.sort(keys)
    return bool((ordered[1:] == ordered[:-1]).any())


def _is_prose(column: Any) -> bool:
    texts = [item for item in list(column)[:200] if isinstance(item, str)]
    is_varied = len(set(texts)) > min(100, max(20, 0.75 * len(texts)))
    return is_varied and sum(map(len, texts)) > _PROSE * len(texts)


class Content:
    """A key for each row, and a sample from which to tell what chance alone would repeat."""

    def __init__(self, tables: Sequence[tuple[Any, Any]], *, loaded: bool) -> None:
        from caulk.data.fingerprints import row_fingerprints

        self.loaded = loaded
        self.keys: Any = None
        """`None` for a large source that is known to have no copies within itself."""
        data = [kind.content(table) if kind else table for table, kind in tables]
        shape = getattr(data[0], "shape", None) or (len(data[0]),)
        count, cells = shape[0], getattr(data[0], "nnz", math.prod(shape))
        if count > _LARGE and len(shape) == 2 and not hasattr(data[0], "nnz"):
            # One column without a repeat settles it, at a fraction of the cost.
            for column in _columns(data[0])[:4]:
                numeric = getattr(column.dtype, "kind", "O") in "fiu"
                if numeric and not (
                    _has_repeats(np.asarray(column[:4096])) or _has_repeats(column)
                ):
                    return
        if cells > _MOST_CELLS:
            raise ValueError(f"it has more than {_MOST_CELLS:,} cells")
        self.keys = row_fingerprints(data[0])
        for table in data[1:]:
            self.keys = self.keys * np.uint64(0x9E3779B97F4A7C15) + row_fingerprints(table)
        size = max(50, min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(math.prod(shape[1:]), 1)))
        picks = (
            np.random.default_rng(0).permutation(count)[:size] if count > size else np.arange(count)
        )
        self._sample = [
            kind.content(kind.take(table, picks)) if kind else [table[i] for i in picks]
            for table, kind in tables
        ]

    def chance(self, others: int) -> float:
        """The share of rows that would equal one of `others`, were each column shuffled alone."""
        from caulk.data.fingerprints import row_fingerprints

        alike: Any = 1.0
        for column in (column for table in self._sample for column in _columns(table)):
            if _is_prose(column):
                # Shuffling leaves a repeated sentence repeated, yet chance writes none twice.
                return 0.0
            _, inverse, counts = np.unique(
                row_fingerprints(column), return_inverse=True, return_counts=True
            )
            alike = alike * np.maximum(counts[inverse] - 1, 0.5) / max(len(inverse) - 1, 1)
        return float(np.mean(1 - (1 - np.minimum(alike, 1.0)) ** others))
