"""The interval-overlap routine: which spans meet which, in O(n log n) however many pairs do."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_CHUNK = 1 << 18


@dataclass(frozen=True, eq=False)
class Spans:
    """Spans `[start, end)` in order of scope, then start. Make them with `Spans.of`.

    Only spans of one scope (a recording, say) share a clock. `rows` are the caller's numbers for
    the spans, and every per-span result is in their order. Two spans meet when each starts before
    the other's end plus `margin`: a positive margin demands a gap, and a negative one, which must
    be shorter than every span, forgives rounding. With `closed`, touching is meeting.
    """

    start: Array
    end: Array
    scope: Array
    rows: Array

    @classmethod
    def of(
        cls, start: Array, end: Array, scope: Array | None = None, rows: Array | None = None
    ) -> Spans:
        """Bounds are int64 or float64, scopes are small integers from 0, and `rows` selects."""
        if rows is None:
            rows = np.arange(len(start))
        codes = np.zeros(len(rows), np.int8) if scope is None else scope[rows]
        first = start[rows]
        order = _order(codes, first)
        if order is not None:
            first = first[order]
            codes = codes[order]
            rows = rows[order]
            del order
        return cls(first, end[rows], codes, rows)

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, chosen: Array | slice) -> Spans:
        """Some of the spans: a mask, a slice or ascending positions."""
        return Spans(self.start[chosen], self.end[chosen], self.scope[chosen], self.rows[chosen])

    def in_scope(self, scope: int) -> Spans:
        # A key of another type would have numpy convert the whole array on every call.
        key = self.scope.dtype.type(scope)
        return self.select(slice(*(self.scope.searchsorted(key, side) for side in _SIDES)))

    @functools.cached_property
    def heads(self) -> Array:
        """The position of each scope's first span."""
        return np.flatnonzero(np.r_[True, self.scope[1:] != self.scope[:-1]][: len(self)])

    def meets(self, other: Spans, margin: float = 0, *, closed: bool = False) -> Array:
        """For each span, whether any of `other` meets it."""
        found = np.zeros(len(self), bool)
        for where, part, low, high in self._against(other):
            stop = _search(other.start, low, high, part.end + margin, "right" if closed else "left")
            reach, first = other._reach[stop - 1], part.start - margin
            found[where] = (stop > low) & (reach >= first if closed else reach > first)
        return found

    def counts(self, other: Spans, margin: float = 0, *, closed: bool = False) -> Array:
        """For each span, how many of `other` meet it."""
        counts = np.zeros(len(self), np.int64)
        ends = other.end if other._by_end is None else other.end[other._by_end]
        for where, part, low, high in self._against(other):
            begun = _search(
                other.start, low, high, part.end + margin, "right" if closed else "left"
            )
            over = _search(ends, low, high, part.start - margin, "left" if closed else "right")
            counts[where] = begun - over
        return counts

    def pairs(
        self, other: Spans, margin: float = 0, *, closed: bool = False, limit: int | None = None
    ) -> tuple[Array, Array]:
        """Positions in `self` and in `other` of the spans that meet, in order of their rows.

        With `limit`, only that many are built.
        """
        if limit is not None:
            kept, meeting = np.zeros(0, np.intp), self.meets(other, margin, closed=closed)
            for offset in range(0, len(self), _CHUNK):
                kept = np.r_[kept, offset + np.flatnonzero(meeting[offset : offset + _CHUNK])]
                if len(kept) > limit:
                    kept = np.sort(kept[np.argpartition(self.rows[kept], limit)[:limit]])
            counts = self.select(kept).counts(other, margin, closed=closed)
            by_row = np.argsort(self.rows[kept], kind="stable")
            kept = np.sort(kept[by_row[: np.searchsorted(np.cumsum(counts[by_row]), limit) + 1]])
            mine, theirs = self.select(kept).pairs(other, margin, closed=closed)
            return kept[mine[:limit]], theirs[:limit]
        # Of two spans that meet, one starts inside the other, and those form a run when sorted.
        mine, theirs = self._starting_inside(other, margin, closed, "left")
        more_theirs, more_mine = other._starting_inside(self, margin, closed, "right")
        mine, theirs = np.r_[mine, more_mine], np.r_[theirs, more_theirs]
        order = np.lexsort((other.rows[theirs], self.rows[mine]))
        return mine[order], theirs[order]

    def merged(self, within: float = 0) -> Spans:
        """The time that the spans cover, as disjoint spans. Holes up to `within` are closed."""
        if not len(self):
            return self
        opens = np.ones(len(self), bool)
        opens[1:] = self.start[1:] > (self._reach[:-1] + within if within else self._reach[:-1])
        opens[self.heads] = True
        closes = np.r_[opens[1:], True]
        return Spans(self.start[opens], self._reach[closes], self.scope[opens], self.rows[opens])

    def coverage(self, other: Spans) -> Array:
        """For each span, the share of it that all of `other` cover together."""
        shares = np.zeros(len(self))
        union = other.merged()
        before = np.r_[0, np.cumsum(union.end - union.start)]
        for where, part, low, high in self._against(union):
            first = _search(union.end, low, high, part.start, "right")
            last = _search(union.start, low, high, part.end, "left") - 1
            hit = first <= last
            first, last, start, end = first[hit], last[hit], part.start[hit], part.end[hit]
            covered = np.minimum(end, union.end[first]) - np.maximum(start, union.start[first])
            tail = np.minimum(end, union.end[last]) - union.start[last]
            covered += np.where(last > first, before[last] - before[first + 1] + tail, 0)
            shares[where][hit] = np.minimum(covered / (end - start), 1)
        return shares

    def worst_overlap(self, other: Spans) -> float:
        """The largest overlap of any pair, as a share of the pair's shorter span."""
        worst = self._largest_share(other)
        if worst < 1 and len(self) and len(other) and other._lengths[0] < self._lengths[1]:
            worst = max(worst, other._largest_share(self))
        return worst

    def meeting_test(self, margin: float = 0) -> Callable[[Array], Array]:
        """For trying many splits of these spans, each in linear time.

        The function takes masks of shape (splits, spans) and says which spans meet a masked one.
        """
        size = len(self)
        by_end = np.arange(size) if self._by_end is None else self._by_end
        rank = np.empty(size, np.int32)
        rank[by_end] = np.arange(1, size + 1)
        last, over = np.empty(size, np.intp), np.empty(size, np.int32)
        ends = self.end[by_end]
        for where, part, low, high in self._against(self):
            last[where] = _search(self.start, low, high, part.end + margin, "left") - 1
            over[where] = _search(ends, low, high, part.start - margin, "right")
        return lambda masks: np.maximum.accumulate(masks * rank, axis=1).take(last, axis=1) > over

    @functools.cached_property
    def _by_end(self) -> Array | None:
        return _order(self.scope, self.end)

    @functools.cached_property
    def _reach(self) -> Array:
        """The latest end so far in the scope."""
        if self._by_end is None:
            return self.end
        # Ranks rise from one scope to the next, so one running maximum serves all scopes.
        rank = np.empty(len(self), np.int32 if len(self) < 2**31 else np.int64)
        rank[self._by_end] = np.arange(len(self), dtype=rank.dtype)
        return self.end[self._by_end[np.maximum.accumulate(rank, out=rank)]]

    @functools.cached_property
    def _lengths(self) -> tuple[float, float]:
        parts = (self.select(slice(at, at + _CHUNK)) for at in range(0, len(self), _CHUNK))
        extremes = [(it.min(), it.max()) for it in (part.end - part.start for part in parts)]
        return min(least for least, _ in extremes), max(most for _, most in extremes)

    def _against(self, other: Spans) -> Iterator[tuple[slice, Spans, Array, Array]]:
        """These spans a chunk at a time, with the part of `other` in each one's scope."""
        for offset in range(0, len(self) if len(other) else 0, _CHUNK):
            where = slice(offset, offset + _CHUNK)
            part = self.select(where)
            scopes, sizes = part.scope[part.heads], np.diff(part.heads, append=len(part))
            edges, known = np.r_[other.heads, len(other)], other.scope[other.heads]
            low, high = (edges[np.searchsorted(known, scopes, s)] for s in _SIDES)
            yield where, part, np.repeat(low, sizes), np.repeat(high, sizes)

    def _starting_inside(
        self, other: Spans, margin: float, closed: bool, ties: Literal["left", "right"]
    ) -> tuple[Array, Array]:
        first, stop = np.zeros((2, len(self)), np.intp)
        side: Literal["left", "right"] = "right" if closed else "left"
        for where, part, low, high in self._against(other):
            first[where] = _search(other.start, low, high, part.start, ties)
            stop[where] = _search(other.start, low, high, part.end + margin, side)
        sizes = np.maximum(stop - first, 0)
        owners = np.repeat(np.arange(len(self)), sizes)
        return owners, np.arange(len(owners)) + (first - np.cumsum(sizes) + sizes)[owners]

    def _largest_share(self, other: Spans) -> float:
        """The largest share of a span that is covered by one of `other` reaching its edge."""
        worst = 0.0
        for _, part, low, high in self._against(other):
            before = _search(other.start, low, high, part.start, "right") - 1
            left = np.where(before >= low, other._reach[before] - part.start, 0)
            after = _search(other._reach, low, high, part.end, "left")
            right = np.where(after < high, part.end - other.start.take(after, mode="clip"), 0)
            worst = max(worst, float((np.maximum(left, right) / (part.end - part.start)).max()))
        return min(worst, 1.0)


_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


def _order(scope: Array, values: Array) -> Array | None:
    """The positions that sort by scope and then value, or `None` if that is the order already."""
    rising = (scope[1:] == scope[:-1]) & (values[1:] >= values[:-1])
    if (rising | (scope[1:] > scope[:-1])).all():
        return None
    bits = len(values).bit_length()
    if values.dtype.kind == "i":
        least = int(values.min())
        extent = int(values.max()) - least + 1
        if (extent * (int(scope.max()) + 1)).bit_length() + bits < 63:
            keys = np.multiply(scope, extent, dtype=np.int64)
            keys += values
            keys -= least
            return _packed_order(keys, bits)
    order = np.argsort(values)
    if scope.any():
        return order[_packed_order(scope[order].astype(np.int64), bits)]
    return order


def _packed_order(keys: Array, bits: int) -> Array:
    # Sorting values with the position in their low bits is several times quicker than argsort.
    keys <<= bits
    keys |= np.arange(len(keys), dtype=np.int32 if bits < 32 else np.int64)
    keys.sort()
    keys &= (1 << bits) - 1
    return keys


def _search(
    values: Array, low: Array, high: Array, targets: Array, side: Literal["left", "right"]
) -> Array:
    """`searchsorted` for each target, within its own `values[low:high]`."""
    changes = np.flatnonzero((low[1:] != low[:-1]) | (high[1:] != high[:-1])) + 1
    if len(changes) <= len(targets) // 32:
        found = low.copy()
        edges = [0, *changes.tolist(), len(targets)]
        for a, b in itertools.pairwise(edges):
            found[a:b] += values[low[a] : high[a]].searchsorted(targets[a:b], side)
        return found
    found = low.copy()
    for power in reversed(range(int((high - low).max()).bit_length())):
        ahead = found + (1 << power)
        probe = values.take(ahead - 1, mode="clip")
        passed = probe < targets if side == "left" else probe <= targets
        np.copyto(found, ahead, where=passed & (ahead <= high))
    return found
