"""What a source's rows held when they were loaded, as far as the search for copies needs it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np

_LARGE = 100_000
_MOST_CELLS = 60_000_000
_SAMPLE_ROWS = 2000
_SAMPLE_CELLS = 400_000


def _has_repeats(keys: Any) -> bool:
    ordered = np.sort(keys)
    return bool((ordered[1:] == ordered[:-1]).any())


def _is_unique(column: Any) -> bool:
    if len(column.shape) != 1 or getattr(column.dtype, "kind", "O") not in "fiu":
        return False
    return not (_has_repeats(np.asarray(column[:4096])) or _has_repeats(column))


class Content:
    """A key for each row, and a sample from which to tell what chance alone would repeat."""

    are_ids = False
    """It is a vector of whole numbers that the script made, such as the users of some clicks."""

    def __init__(self, tables: Sequence[tuple[Any, Any]], *, loaded: bool) -> None:
        from caulk.data.chance import columns_in

        self.loaded = loaded
        self.keys: Any = None
        """`None` for a large source that is known to have no copies within itself."""
        self.is_partial = False
        """Only the rows that equal others of this source have keys of their own."""
        data = [kind.content(table) if kind else table for table, kind in tables]
        shape = getattr(data[0], "shape", None) or (len(data[0]),)
        count, cells = shape[0], getattr(data[0], "nnz", math.prod(shape))
        is_whole = getattr(getattr(data[0], "dtype", None), "kind", "O") in "iu"
        self.are_ids = is_whole and not loaded and len(shape) == len(data) == 1
        is_large = count > _LARGE and len(shape) == 2 and not hasattr(data[0], "nnz")
        # One column without a repeat settles it, at a fraction of the cost.
        if not (is_large and any(map(_is_unique, columns_in(data[0])[:4]))):
            if cells > _MOST_CELLS:
                raise ValueError(f"it has more than {_MOST_CELLS:,} cells")
            self.take_keys(data)
        size = max(50, min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(math.prod(shape[1:]), 1)))
        picks = np.arange(count)
        if count > size:
            rng = np.random.default_rng(0)
            picks = (
                rng.choice(count, size, replace=False)
                if is_large
                else rng.permutation(count)[:size]
            )
        self._sample = [
            kind.content(kind.take(table, picks)) if kind else [table[i] for i in picks]
            for table, kind in tables
        ]

    def take_keys(self, data: Sequence[Any]) -> None:
        from caulk.data.fingerprints import row_fingerprints

        self.keys = row_fingerprints(data[0])
        for table in data[1:]:
            self.keys = self.keys * np.uint64(0x9E3779B97F4A7C15) + row_fingerprints(table)

    @classmethod
    def stored(
        cls, count: int, keys: bytes, at: bytes | None, rates: bytes, loaded: bool
    ) -> Content:
        """One that another process made. Of its sample, it passed on only the rates."""
        content = object.__new__(cls)
        content.loaded, content.match_rates = loaded, np.frombuffer(rates, "<f8")
        content.is_partial = bool(at)
        content.keys = np.frombuffer(keys, "<u8") if keys else None
        if at:
            # The other rows equal none.
            apart = np.random.default_rng().integers(1 << 64, size=count, dtype=np.uint64)
            apart[np.frombuffer(at, "<u4")], content.keys = content.keys, apart
        return content

    def to_store(self, *, is_lasting: bool) -> tuple[bytes, bytes | None, bytes, bool]:
        """What lasts of a large source is only which of its rows equal each other."""
        keys, at = self.keys, None
        if keys is not None and is_lasting and len(keys) > _LARGE:
            ordered = np.sort(keys)
            repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
            positions = np.flatnonzero(np.isin(keys, repeated)) if len(repeated) else np.arange(0)
            if 2 * len(positions) < len(keys):
                keys, at = keys[positions], positions.astype("<u4").tobytes()
        if keys is None or not len(keys):
            return b"", None, b"", self.loaded
        rates = np.asarray(self.match_rates, "<f8")
        return keys.astype("<u8").tobytes(), at, rates.tobytes(), self.loaded

    @functools.cached_property
    def match_rates(self) -> Any:
        """For each sampled row, the chance that an unrelated row equals it."""
        from caulk.data.chance import columns_in, match_rates

        return match_rates(column for table in self._sample for column in columns_in(table))
