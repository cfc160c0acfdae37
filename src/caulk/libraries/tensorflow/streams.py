"""TensorFlow: the rows that a `tf.data.Dataset` yields, worked out without running it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, entry_for, put
from caulk.libraries.shared.feeds import as_data_set
from caulk.lineage.influences import Learned, Unknown, merge_all
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Place, Site
from caulk.lineage.values import Ancestry, Lineage, blend, new_column


class Reshuffle(NamedTuple):
    """A shuffle that deals a new order on every pass, and moves no row forward by over `reach`."""

    place: Place
    reach: int


class Stream(NamedTuple):
    """One pass over a data set."""

    fields: Sequence[Lineage]
    """For each tensor of an element, that of all the elements. All have equally many rows."""
    ends: Any = None
    """Where each element ends among the rows. `None` if we cannot tell."""
    is_batched: bool = False
    repeats: bool = False
    reshuffle: Reshuffle | None = None
    is_cheap: bool = False
    """It is in memory, so to run it once more takes little time and changes nothing."""

    @property
    def rows(self) -> Rows:
        assert self.fields[0].rows is not None
        return self.fields[0].rows

    def with_rows(self, change: Callable[[Rows], Rows]) -> Stream:
        distinct = {id(each.rows): each.rows for each in self.fields}
        changed = {key: change(rows) for key, rows in distinct.items() if rows is not None}
        return self._replace(fields=[each.but(rows=changed[id(each.rows)]) for each in self.fields])

    def elements(self, at: Any, site: Site | None) -> Stream:
        """Those at these positions."""
        sizes = np.diff(self.ends, prepend=0)[at]
        ends = np.cumsum(sizes)
        positions = np.repeat(self.ends[at] - ends, sizes) + np.arange(sizes.sum())
        return self.with_rows(lambda rows: rows.take(positions, site))._replace(ends=ends)

    def batched(self, size: int) -> Stream:
        ends = self.ends
        ends = ends if ends is None else np.union1d(ends[size - 1 :: size], ends[-1:])
        return self._replace(ends=ends, is_batched=True)

    def frozen(self) -> Stream:
        """In an order that one pass might deal."""
        if self.reshuffle is None or self.ends is None:
            return self._replace(reshuffle=None)
        count = len(self.rows)
        moves = np.random.default_rng(count).random(count) * self.reshuffle.reach
        order = np.argsort(moves + np.arange(count) * (self.reshuffle.reach < count))
        return self.with_rows(lambda rows: rows.take(order))._replace(reshuffle=None)

    def plus(self, learned: Learned) -> Stream:
        return self._replace(fields=[each.plus(learned) for each in self.fields])

    def some(self, place: Place, what: str) -> Stream:
        """Some of its rows, and we do not know which. That proves no leak, and may hide one."""
        step = Unknown(place, what, self.rows.set | _spare_row().set)
        step.per_row = step.keeps_order = True
        first, *rest = self.fields
        return self._replace(fields=[first.plus({step: None}), *rest], ends=None)

    def mixed(self, count: int) -> Stream:
        """With `count` fields, each of which may come from any of these."""
        if count == len(self.fields):
            return self
        learned = merge_all(each.learned for each in self.fields)
        fields = [Lineage(new_column(Ancestry(learned)), rows=self.rows) for _ in range(count)]
        return self._replace(fields=fields)

    def field_from(self, parts: Sequence[Lineage]) -> Lineage:
        if len(parts) == 1:
            return parts[0]
        ancestry = new_column(blend(each.ancestry for each in parts))
        return Lineage(ancestry, rows=parts[0].rows if parts else self.rows)


def _spare_row() -> Rows:
    """Stands for "not these": a step that has it may have put other rows in their place."""
    rows: Rows = RUN.saved.get("spare row") or RUN.ledger.new_rows(1)
    RUN.saved["spare row"] = rows
    return rows


def of_rows(fields: Sequence[Lineage], **more: Any) -> Stream:
    """With an element for each row."""
    return Stream(fields, np.arange(1, len(fields[0].rows or ()) + 1), **more)


class _Plan(NamedTuple):
    stream: Callable[[], Stream | None]
    is_fixed: bool
    """False if a generator feeds it, whose rows are known only as they come."""
    features: int | None


def _plan(dataset: Any) -> _Plan | None:
    entry = TABLE.get(id(dataset))
    return entry.slots if entry and type(entry.slots) is _Plan else None


def getter(dataset: Any) -> Callable[[], Stream | None]:
    plan = _plan(dataset)
    return plan.stream if plan else lambda: None


def stream_of(dataset: Any) -> Stream | None:
    return getter(dataset)()


def is_fixed(dataset: Any) -> bool:
    plan = _plan(dataset)
    return plan is None or plan.is_fixed


def lineage_of(dataset: Any) -> Lineage | None:
    """A data set, or an iterator over one, as a model sees it."""
    plan = _plan(dataset)
    stream = plan.stream() if plan else None
    return as_data_set([*stream.fields], plan.features) if plan and stream else None


def describe(
    dataset: Any, stream: Callable[[], Stream | None], features: int | None, *, fixed: bool
) -> None:
    if fixed:
        known = stream()
        stream = lambda: known  # noqa: E731
    if entry := entry_for(dataset):
        entry.slots = _Plan(stream, fixed, features)
    if fixed and (lineage := lineage_of(dataset)):
        put(dataset, lineage)


def share(dataset: Any, other: Any) -> None:
    """`other` yields what `dataset` does."""
    if plan := _plan(dataset):
        describe(other, plan.stream, plan.features, fixed=plan.is_fixed)
