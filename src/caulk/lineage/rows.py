"""The row at each position of a value."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.lineage.sites import Site
from caulk.record.rows import NO_ROWS, RowSet

UNFILLED = -1

NOVELTY = [0]
"""Counts what a loop may do that it has not done before: pick rows, learn, or decide."""
SUMS = [0]
"""Counts the steps of sums over rows, of which none may go untraced."""


class Window(NamedTuple):
    """Each row stands for `width` consecutive rows of `timeline`, and has the id of the last."""

    timeline: Rows
    width: int
    site: Site


class Copies(NamedTuple):
    """Rows were repeated at `site`. `rows` tells the copies apart, with ids out of `block`."""

    site: Site
    rows: Rows
    block: RowSet
    first: RowSet = NO_ROWS
    """Under `caulk fix`, those in `block` that are the first of their row."""


class Joined(NamedTuple):
    """The rows `added` were put after others at `site`."""

    site: Site
    added: RowSet


class Filter(NamedTuple):
    """Rows passed a test of their `columns`. `kept` are all that did, where those are more."""

    site: Site
    columns: frozenset[Any]
    kept: Rows | None = None


class Batches(NamedTuple):
    """The detail of an array whose items each hold several `rows`, under the id of the last."""

    rows: Rows
    last: Rows


class Rows:
    """The row id at each position of a value."""

    __slots__ = (
        "__weakref__",
        "_ids",
        "_parent",
        "_parts",
        "_set",
        "_siblings",
        "copies",
        "count",
        "filter",
        "joined",
        "offered",
        "picked",
        "split",
        "start",
        "windows",
    )

    def __init__(
        self,
        ids: Any,
        picked: Site | None = None,
        windows: tuple[Window, ...] = (),
        copies: Copies | None = None,
    ) -> None:
        self._ids = ids
        self.count = len(ids)
        self._set: RowSet | None = None
        self._parent: weakref.ref[Rows] | None = None
        self._parts: list[tuple[int, int]] | None = None
        """The first row and the length of up to two parts that were taken from these."""
        self._siblings: list[tuple[int, int]] | None = None
        self.picked = picked
        """Where these rows were last set apart from others."""
        self.split: Site | None = None
        """For a loader's batches, where all that it loads was set apart."""
        self.start: int | None = None
        """Where they begin in `parent`, if they are a plain slice of it."""
        self.windows = windows
        self.copies = copies
        self.joined: Joined | None = None
        self.filter: Filter | None = None
        self.offered = NO_ROWS
        """The rows that a sampler thinned out to get exactly these."""

    def __len__(self) -> int:
        return self.count

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"Rows({self._ids!r})"

    @property
    def ids(self) -> Any:
        ids = self._ids
        return np.arange(ids.start, ids.stop, ids.step) if isinstance(ids, range) else ids

    @property
    def steps(self) -> range | None:
        """The ids, where they were never written out one by one."""
        return self._ids if isinstance(self._ids, range) else None

    @property
    def first(self) -> int:
        return int(self._ids[0]) if len(self._ids) else UNFILLED

    @property
    def last(self) -> int:
        return int(self._ids[-1]) if len(self._ids) else UNFILLED

    @property
    def set(self) -> RowSet:
        if self._set is None:
            self._set = RowSet.of(self._ids)
        return self._set

    @property
    def parent(self) -> Rows | None:
        """The rows that these were taken from, while a value still has them."""
        return self._parent() if self._parent else None

    @property
    def is_part(self) -> bool:
        """They were taken from others."""
        return self._parent is not None

    @property
    def is_only_part(self) -> bool:
        """They were picked out, and the rest were not: that was no split."""
        return self._siblings is not None and len(self._siblings) == 1

    def picked_at(self, site: Site) -> Rows:
        again = copy.copy(self)
        again.picked, again.split = site, None
        return again

    def belong_to(self, pool: Rows, site: Site) -> None:
        """These rows, which nothing else holds yet, are a batch of `pool` picked at `site`."""
        self._parent, self.start, self.picked = weakref.ref(pool), None, site
        self.split, self._siblings = pool.picked, pool._siblings

    def same(self, other: Rows) -> bool:
        if self is other:
            return True
        if len(self) != len(other) or self.first != other.first or self.last != other.last:
            return False
        return len(self) <= 2 or bool((self.ids == other.ids).all())

    def take(self, key: Any, site: Site | None = None) -> Rows:
        """The rows at `key`: a position, a slice, a mask or an array of positions."""
        ids, start = self._ids, None
        NOVELTY[0] += 1
        if isinstance(key, int):
            found, site = int(ids[key]), None
            taken: Any = range(found, found + 1) if found >= 0 else np.array([found])
        elif isinstance(key, slice):
            positions = range(len(ids))[key]
            if positions == range(len(ids)):
                return self
            taken, start = ids[key], positions.start if positions.step == 1 else None
        elif isinstance(ids, range):
            key = np.flatnonzero(key) if key.dtype == bool else key.astype(np.int64, copy=False)
            if len(key) and key.min() < 0:
                key = key % len(ids)
            taken = key + ids.start if ids.step == 1 else key * ids.step + ids.start
        else:
            taken = ids[key]
        copies = self.copies and self.copies._replace(rows=self.copies.rows.take(key))
        picked = site if site and len(taken) < len(ids) else self.picked
        rows = Rows(taken, picked, self.windows, copies)
        rows._parent, rows.start, rows._siblings = weakref.ref(self), start, self._siblings
        if picked is not self.picked:
            rows._siblings = parts = self._parts = self._parts or []
            if len(parts) < 2 and (rows.first, len(rows)) not in parts:
                parts.append((rows.first, len(rows)))
        rows.joined = self.joined if len(taken) >= len(ids) else None
        if self.filter:
            rows.filter = self.filter if self.filter.kept else self.filter._replace(kept=self)
        rows.split = self.split if picked is self.picked else None
        return rows

    def fill(self, key: Any, ids: Any) -> None:
        """Write into rows that a single buffer owns. Copying would make a filling loop square."""
        self._ids[key] = ids
        self._set = None

    def positions(self, rows: RowSet) -> Any:
        """The positions that hold any of `rows`, ascending."""
        return np.flatnonzero(np.isin(self.ids, rows.ids()))

    @staticmethod
    def concatenate(parts: Sequence[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        if all(len(part._ids) == 1 for part in parts):
            ids = np.array([part.first for part in parts])
        else:
            ids = np.concatenate([part.ids for part in parts])
        windows = tuple({id(w): w for part in parts for w in part.windows}.values())
        rows = Rows(ids, parts[0].picked, windows)
        rows.split, rows._siblings = parts[0].split, parts[0]._siblings
        if (test := parts[0].filter) and all(part.filter == test for part in parts):
            rows.filter = test
        if copied := [part.copies for part in parts if part.copies]:
            apart = Rows.concatenate([p.copies.rows if p.copies else p for p in parts])
            block, first = (
                RowSet.union({c.block for c in copied}),
                RowSet.union({c.first for c in copied}),
            )
            rows.copies = Copies(copied[0].site, apart, block, first)
        return rows
