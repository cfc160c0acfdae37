"""Influences: executions of a line that learned something from a set of rows."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from caulk.lineage.clock import clock
from caulk.lineage.rows import SUMS, Joined, Rows, Window
from caulk.lineage.sites import Place, Site
from caulk.record.rows import NO_ROWS, RowSet
from caulk.record.schema import Reason

Kind = Literal["fit", "preprocessing", "statistic", "resample", "decision", "unknown", "meeting"]


class Column:
    """One column of data. A recoding of that column alone keeps its identity."""

    __slots__ = ("home", "id", "is_mixture", "is_node", "lag", "loaded", "name", "shift")

    def __init__(
        self,
        name: object = None,
        loaded: bool = False,
        lag: tuple[Column, Window] | None = None,
        is_node: bool = False,
        is_mixture: bool = False,
    ) -> None:
        self.is_node = is_node
        """It is one end of each pair in what may be a list of edges."""
        self.is_mixture = is_mixture
        """It stands for several columns, each of which is made of all the cells of its origin."""
        self.id = clock()
        self.home: tuple[Any, int] | None = None
        """For one that was loaded, its block of rows and which of their tables it is in."""
        self.name = name
        self.loaded = loaded
        """It came from a loader, and not from arithmetic that we did not see."""
        self.lag = lag
        """The column whose earlier rows it reads, and how far back."""
        self.shift: Mapping[Column, int] = {}
        """The cells of other rows that it was made of, each with how many rows earlier it lies."""


RECORD = ("record",)
"""The name of a column of whole records, each of whose fields is a column too."""

MISSING = Column("missing")
"""Stands for masks of missing values, lengths and times, whose statistics are harmless."""


SELECTION = Column("selection")
"""Among a model's features, the key of the line that selected them."""
MISSING.id, SELECTION.id = 1, 2


WATCHERS: list[Callable[[Influence, Rows, Influence | None], None]] = []
"""Each is told of a new influence, its rows, and the stage that it continues."""


class Influence:
    """`rows` is what was learned from. An unknown step without rows may have used any."""

    uses: frozenset[Column] = frozenset()
    supervised = False
    joint = False
    """It relates columns to each other, as the parameters of a hand-written model do."""
    slight = False
    offered = NO_ROWS
    """Rows that the user gave it to train on, which may be more than it used."""
    by_slices = False
    """It took them one stretch after another, and so may have meant to stop where it did."""
    drawn_from = NO_ROWS
    """The rows that its own are a bootstrap sample of."""
    picked: Site | None = None
    windows: tuple[Window, ...] = ()
    joined: Joined | None = None
    copies = NO_ROWS
    copied: Site | None = None
    approximate = False
    by_group = False
    """A statistic with one figure for each group, which learned from that group's rows alone."""
    per_row = False
    """An unknown step gave one result for each row, and those results are what it is found on."""
    needs_labels = False
    """It is accepted for all but labels, as a join is, or messages between a graph's nodes."""
    passed: RowSet | None = None
    """All the rows that passed a filter. If no others are scored, it only defined the data set."""
    timeline: Rows | None = None
    """It reads later rows of these, which is the future unless the newest come first."""
    of_errors: Literal["", "scale", "cut"] = ""
    """A figure of errors that was applied to errors. `flow.thresholds` says when that counts."""
    sample = 0
    """For a fit, the number of the ledger's sample of its data."""
    runs = 1
    _upstream: Influence | None = None

    def __init__(self, kind: Kind, place: Place, what: str, rows: Rows | RowSet | None) -> None:
        self.kind = kind
        self.place = place
        self.what = what
        self.id = self.time = clock()
        self.root = self.time
        """Shared by all the stages of one training that continues."""
        self._rows = rows
        if isinstance(rows, Rows):
            self.picked, self.windows, self.offered = rows.picked, rows.windows, rows.offered
            self.joined = rows.joined
            if kind == "fit" and (pool := rows.parent) and len(pool) >= len(rows) > rows.set.size:
                self.drawn_from = pool.set if pool.set.size == len(pool) else NO_ROWS
            if rows.copies and kind == "fit":
                self.copies, self.copied = rows.copies.rows.set, rows.copies.site
            for watch in WATCHERS:
                watch(self, rows, None)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.what} at {self.place.site}: {self._rows}>"

    @property
    def counts(self) -> bool:
        """False for a branch on a score that has not turned out to choose anything."""
        return True

    @property
    def bounded(self) -> bool:
        return self._rows is not None

    @property
    def rows(self) -> RowSet:
        if isinstance(self._rows, Rows):
            self._rows = self._rows.set
        return self._rows or NO_ROWS

    @property
    def upstream(self) -> Influence:
        """This fit as a later model sees it: as one more step of preprocessing."""
        if self._upstream is None:
            self._upstream = Influence("preprocessing", self.place, self.what, self.rows)
            self._upstream.supervised, self._upstream.uses = self.supervised, self.uses
        return self._upstream

    def leave_out(self, rows: RowSet) -> None:
        self._rows = self.rows - rows

    def count_also(self, rows: RowSet) -> None:
        self._rows = self.rows | rows

    def also_of(self, rows: RowSet) -> Influence:
        wider = Influence(self.kind, self.place, self.what, self.rows | rows)
        wider.uses, wider.supervised, wider.slight = self.uses, self.supervised, self.slight
        wider.needs_labels, wider.passed = self.needs_labels, self.passed and self.passed | rows
        return wider

    @functools.cached_property
    def as_fit(self) -> Influence:
        """The reverse, for a transformer that turns out to predict."""
        return Influence("fit", self.place, self.what, self.rows)


class Unknown(Influence):
    """A step that we could not follow. It used at most `rows`; without those, it is lost."""

    keeps_order = False
    """Its results were taken to stand in the order of its rows, though nothing confirms that."""

    copy_of = NO_ROWS
    """Rows that may repeat others. If they are the model's own data, the doubt is settled."""

    is_start = False
    """It stands for a network before any training, which the run then went on to train."""

    @property
    def counts(self) -> bool:
        return not self.is_start

    def __init__(
        self, place: Place, what: str, rows: RowSet | None, reason: Reason = Reason.UNKNOWN_CODE
    ) -> None:
        super().__init__("unknown", place, what, rows)
        self.reason = reason

    @functools.cached_property
    def mixed(self) -> Unknown:
        """This step in a model or a statistic, which takes its results beyond their own rows."""
        return self.also_of(NO_ROWS)

    def also_of(self, rows: RowSet) -> Unknown:
        wider = Unknown(
            self.place, self.what, self.rows | rows if self.bounded else None, self.reason
        )
        wider.uses, wider.joint, wider.keeps_order = self.uses, self.joint, self.keeps_order
        wider.copy_of = self.copy_of
        return wider


class Growing(Influence):
    """A stage of learning that continues: all that `previous` saw, and one more batch.

    A set of rows for every step would be the main cost of a training loop, so stages are chained
    and joined only when someone asks.
    """

    _LONGEST_CHAIN = 512
    _batch: Rows | None = None
    _pool: Rows | None = None

    def __init__(
        self, kind: Kind, place: Place, what: str, batch: Rows, previous: Influence | None
    ) -> None:
        super().__init__(kind, place, what, NO_ROWS)
        SUMS[0] += 1
        self._batch = batch
        self._previous = previous
        self._depth = 0
        self._pool = pool = batch.parent
        self.windows = batch.windows
        self.picked = (batch.split if pool and pool.is_part else None) or batch.picked
        self.joined = (pool or batch).joined
        self.root = previous.root if previous else self.root
        for watch in WATCHERS:
            watch(self, batch, previous)
        if previous is None:
            return
        self.offered = previous.offered
        self.uses, self.supervised = previous.uses, previous.supervised
        if isinstance(previous, Growing):
            self._depth = previous._depth + 1 if previous._batch is not None else 0
            if pool is not None and pool is previous._pool:
                # Two batches from one pool: the user trains on that pool, whichever rows come up.
                self._pooled, self.by_slices = pool, batch.start is not None
                if pool is not previous._pooled:
                    self.offered |= pool.set
        if self._depth >= self._LONGEST_CHAIN:
            self.join()

    _pooled: Rows | None = None

    def add(self, batch: Rows) -> None:
        """Count `batch` as learned from too."""
        self.join()
        self._previous, self._batch, self._upstream = copy.copy(self), batch, None

    def join(self) -> None:
        batches: list[Rows] = []
        stage: Influence | None = self
        while isinstance(stage, Growing) and stage._batch is not None:
            batches.append(stage._batch)
            stage = stage._previous
        if not batches:
            return
        joined = Rows.concatenate(batches)
        self._rows = (stage.rows if stage else NO_ROWS) | joined.set
        self.copies, self.copied = (stage.copies, stage.copied) if stage else (NO_ROWS, None)
        if joined.copies:
            self.copies, self.copied = self.copies | joined.copies.rows.set, joined.copies.site
        self._batch = self._previous = None

    @property
    def rows(self) -> RowSet:
        self.join()
        return super().rows


Learned = Mapping[Influence, RowSet | None]
"""Each influence on a value, and the rows of the value that it reached: `None` for all."""

NOTHING: Learned = {}
_MOST_INFLUENCES = 96


def merged(a: Learned, b: Learned) -> Learned:
    if not b or a is b:
        return a
    if not a:
        return b
    both = dict(a)
    for influence, reached in b.items():
        if reached is None or influence not in both:
            both[influence] = reached
        elif (earlier := both[influence]) is not None:
            both[influence] = earlier | reached
    if len(both) > _MOST_INFLUENCES:
        return _coalesced(both)
    return a if both == a else both


def merge_all(parts: Iterable[Learned]) -> Learned:
    total = last = NOTHING
    for part in parts:
        if part and part is not last:
            total, last = merged(total, part), part
    return total


def _coalesced(learned: Learned) -> Learned:
    """Join the influences of one line, which a long loop would otherwise pile up."""
    groups: dict[object, list[Influence]] = {}
    for influence, reached in learned.items():
        elsewhere = reached is not None and not reached & influence.rows
        line = (influence.place.site, influence.kind, reached is None, elsewhere, influence.bounded)
        groups.setdefault(line, []).append(influence)
    kept: dict[Influence, RowSet | None] = {}
    for group in groups.values():
        last, reached = group[-1], learned[group[-1]]
        if len(group) <= 8:
            kept.update((influence, learned[influence]) for influence in group)
        elif last.kind == "decision":
            kept.update((influence, learned[influence]) for influence in group[-32:])
            if older := [each.rows for each in group[:-32] if each.counts]:
                what = "more choices than could be kept"
                kept[Unknown(last.place, what, RowSet.union(older), Reason.LIMIT)] = None
        elif reached is not None and not reached & last.rows and last.kind != "resample":
            # Each reached only rows that it had not seen. Joined, they would seem to have.
            kept[last] = reached
        else:
            rows = RowSet.union(influence.rows for influence in group) if last.bounded else None
            joined = Influence(last.kind, last.place, last.what, rows)
            if isinstance(last, Unknown):
                joined = Unknown(last.place, last.what, rows, last.reason)
                joined.per_row = all(influence.per_row for influence in group)
            joined.uses = frozenset().union(*(influence.uses for influence in group))
            joined.joint = any(influence.joint for influence in group)
            joined.supervised = last.supervised
            joined.needs_labels = all(influence.needs_labels for influence in group)
            if all(influence.passed for influence in group):
                joined.passed = RowSet.union(each.passed or NO_ROWS for each in group)
            kept[joined] = reached and RowSet.union(learned[i] or NO_ROWS for i in group)
    return kept


def restricted(learned: Learned, rows: Rows) -> Learned:
    """`learned`, for a value that is about to become part of one with more rows."""
    return {i: rows.set if reached is None else reached for i, reached in learned.items()}


def spread(learned: Learned, rows: Rows | None) -> Learned:
    """What a model or statistic inherits from the `rows` that it learns from."""
    if all(reached is None and not each.per_row for each, reached in learned.items()):
        return learned
    return {
        influence.mixed if isinstance(influence, Unknown) and influence.per_row else influence: None
        for influence, reached in learned.items()
        if reached is None
        or (
            (rows is None or reached & rows.set)
            # Out-of-fold figures are accepted practice, though each fold has seen the others.
            and (influence.kind in ("resample", "unknown") or reached & influence.rows)
        )
    }


def upstream(learned: Learned) -> Learned:
    """`learned`, for the input of a later model."""
    if all(influence.kind not in ("fit", "meeting") for influence in learned):
        return learned
    kept = ((i, reached) for i, reached in learned.items() if i.kind != "meeting")
    return {(i.upstream if i.kind == "fit" else i): reached for i, reached in kept}


def only(learned: Learned, kinds: Sequence[str]) -> Learned:
    if all(influence.kind in kinds for influence in learned):
        return learned
    return {i: reached for i, reached in learned.items() if i.kind in kinds}
