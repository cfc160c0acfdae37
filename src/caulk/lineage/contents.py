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


class Content:
    """A key for each row, and a sample from which to tell what chance alone would repeat."""

    def __init__(self, tables: Sequence[tuple[Any, Any]], *, loaded: bool) -> None:
        from caulk.data.chance import columns_in
        from caulk.data.fingerprints import row_fingerprints

        self.loaded = loaded
        self.keys: Any = None
        """`None` for a large source that is known to have no copies within itself."""
        data = [kind.content(table) if kind else table for table, kind in tables]
        shape = getattr(data[0], "shape", None) or (len(data[0]),)
        count, cells = shape[0], getattr(data[0], "nnz", math.prod(shape))
        if count > _LARGE and len(shape) == 2 and not hasattr(data[0], "nnz"):
            # One column without a repeat settles it, at a fraction of the cost.
            for column in columns_in(data[0])[:4]:
                numeric = len(column.shape) == 1 and getattr(column.dtype, "kind", "O") in "fiu"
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

    @classmethod
    def stored(
        cls, count: int, keys: bytes, at: bytes | None, rates: bytes, loaded: bool
    ) -> Content:
        """One that another process made. Of its sample, it passed on only the rates."""
        content = object.__new__(cls)
        content.loaded, content.match_rates = loaded, np.frombuffer(rates, "<f8")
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
