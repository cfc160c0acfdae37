"""Rows that the user declared held out, followed by lineage on behalf of the holdout guard.

While code is traced, `taint` returns plain objects and tells us their rows. A value is then
marked if its lineage lies within those rows. The guard judges; this only answers its questions and
tells it of branches and selections. It needs numpy, so it is imported only once the script has.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
import types
from collections.abc import Iterator, Sequence
from typing import Any

from caulk.core import declared as shared
from caulk.core.lazy import np
from caulk.core.report import Location
from caulk.flow import containers, dispatch, output, sources
from caulk.flow.kinds import is_a, is_scalar, shape_of
from caulk.flow.operation import Op, handler
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put, tag
from caulk.lineage.decisions import decided
from caulk.lineage.influences import Influence
from caulk.lineage.sites import Site, Unit
from caulk.lineage.values import DATA, ONE_ROW, Ancestry, Lineage, Score
from caulk.record.rows import RowSet
from caulk.tracer.instrument import operations

_COMPARING = frozenset({"all", "any", "bool", "max", "min", "sorted", "sort"})
_ASSERT = re.compile(r"\s*assert\b")
_joining = threading.Lock()


class Link:
    """What the guard knows as `caulk.core.declared.tracer`."""

    def __init__(self, *, asserts_report: bool = False) -> None:
        self.guard: Any = None
        """Open from the first use of `caulk.holdout` to the end of the run."""
        self.folder = os.getcwd()
        self.asserts_report = asserts_report
        """In a test, to assert on a score is to report it."""
        self.rows: dict[Any, RowSet] = {}
        self.statistics: list[str] = []
        """The lines whose statistics brought held-out rows into the pending call."""

    def join(self) -> None:
        from caulk.holdout import guards, marks

        with _joining:
            if self.guard is not None:
                return
            self.guard = guards.Guard("record")
            self.guard.open_for_the_run()
        for mark in marks.matched_marks():
            # It was made in an earlier test, by a fixture that this one shares.
            if mark.traced and mark.original and (holder := mark.original.holder()) is not None:
                self.marked(holder, holder, mark)

    @contextlib.contextmanager
    def looking(self) -> Iterator[Op | None]:
        """Gives the user's pending call. An error of ours becomes a gap in the report."""
        with RUN.looking():
            yield next(iter(RUN.stack()[-1:]), None)

    def locate(self, role: str, file: str, line: int) -> Location | None:
        unit = RUN.units.get(file)
        if unit is None:
            return None
        if unit.cell is not None:
            # IPython drops the blank lines at the top of a cell.
            line += next((at for at, text in enumerate(unit.lines) if text.strip()), 0)
        code = unit.lines[line - 1] if 0 < line <= len(unit.lines) else None
        return Location(role, unit.file, line, unit.cell, code)

    def marked(self, data: Any, alias: Any, mark: Any) -> bool:
        """`alias` is `data`, declared held out. False if its rows cannot be followed."""
        with self.looking() as op:
            site = op.site if op else Site(Unit("<test>", None, ()), 1)
            lineage = op.rows(data) if op else sources.adopted(data, lookup(data), site)
            if lineage is not None and lineage.rows is not None:
                put(alias, lineage)
                # The next turn of a loop ends the mark of the last, once its object has gone.
                self.rows = {m: rows for m, rows in self.rows.items() if not mark.replaces(m)}
                self.rows[mark] = lineage.rows.set
                return True
        return False

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Call a library for the user, as if their own line had."""
        outer = next(iter(RUN.stack()[-1:]), None)
        if outer is None or outer.is_user:
            return function(*args, **kwargs)
        return dispatch.on_behalf(outer, function, args, kwargs)[0]

    def _within(self, rows: RowSet) -> list[Any]:
        """The marks whose rows these are, if all of them are held out."""
        found = {m: held for m, held in self.rows.items() if not m.released and held & rows}
        return list(found) if rows and rows.within(RowSet.union(found.values())) else []

    def _of_score(self, score: Score) -> list[Any]:
        if getattr(score, "declared_final", False):
            return []
        truths = (part.truth.rows for part in score.pending if part.truth)
        # Labels that were loaded apart from their features have row ids of their own.
        by_labels = (m for rows in truths if rows is not None for m in self._within(rows.set))
        return self._within(score.rows) or list(by_labels)

    def marks_of(self, lineage: Lineage | None) -> list[Any]:
        if lineage is None:
            return []
        if lineage.ancestry.scores:
            scores = lineage.ancestry.scores[-64:]
            return list(dict.fromkeys(m for score in scores for m in self._of_score(score)))
        rows = lineage.rows
        if rows is not None and lineage.axis == ONE_ROW and lineage.ancestry.role == DATA:
            # A loop over all the data meets the held-out rows too, without any mark on them.
            rows = rows.parent
        found = self._within(rows.set) if rows is not None else []
        for influence in () if found else lineage.learned:
            if influence.kind in ("statistic", "unknown") and (
                marks := self._within(influence.rows)
            ):
                found += marks
                self.statistics = [*self.statistics[-15:], str(influence.place.site)]
        return found

    def marks(self, value: Any) -> list[Any]:
        """The marks that an argument of the pending call descends from."""
        with self.looking() as op:
            if self.rows:
                return self.marks_of(op.data(value) if op else lookup(value))
        return []

    def held_rows(self, value: Any, mark: Any) -> Any:
        """Which rows of `value` are those of `mark`, whatever has been done to them."""
        with self.looking() as op:
            lineage = op.data(value) if op else lookup(value)
            held = self.rows.get(mark)
            if held and lineage and lineage.rows is not None and lineage.rows.set & held:
                return np.isin(lineage.rows.ids, held.ids())
        return None

    def final(self, value: Any, plain: Any) -> Any:
        """`plain` is `value` as a reported figure. Our own rules still follow its scores."""
        with self.looking() as op:
            if op is not None:
                lineage = op.lineage(value)
                output.show([(value, lineage)], op.site)
                return _as_final(plain, lineage if not is_a(plain, (list, tuple, dict)) else None)
        return plain


def _as_final(value: Any, lineage: Lineage | None) -> Any:
    if type(value) in (list, tuple, dict):
        items = [_as_final(each, held) for each, held in containers.items_of(value, lookup(value))]
        return dict(zip(value, items, strict=True)) if type(value) is dict else type(value)(items)
    if lineage is None or not (lineage.ancestry.scores or type(value) is float):
        return value
    if not is_scalar(value) and lookup(value) is not None:
        return value
    scores = tuple(score.but(declared_final=True) for score in lineage.ancestry.scores)
    return tag(value, Lineage(lineage.ancestry._replace(scores=scores) if scores else Ancestry()))


def attach(*, asserts_report: bool = False) -> None:
    shared.tracer = link = Link(asserts_report=asserts_report)
    RUN.link = link
    RUN.undo.append(detach)


def detach() -> None:
    """End the link. `RUN.link` keeps it, for the report."""
    link, shared.tracer = shared.tracer, None
    if link is not None and link.guard is not None:
        link.guard.__exit__(None)


@handler("caulk.holdout.*")
def _guard_call(op: Op) -> Lineage | None:
    """The link has already given the results of the guard's functions their lineage."""
    op.fresh = False
    return lookup(op.result)


def tested(site: Site, value: Any) -> None:
    """`value` is tested for truth, in a condition or an `assert`."""
    link = shared.tracer
    if link is None or not (link.rows or link.asserts_report):
        return
    lineage = lookup(value, site.operands[0])
    if lineage is None:
        return
    if link.asserts_report and _ASSERT.match(site.recorded().code or ""):
        output.show([(None, lineage)], site)
    stack = RUN.stack()
    # A function that a library applies to each row gets plain values without the tracer, too.
    in_callback = bool(stack) and not stack[-1].is_user and stack[-1].callback is not None
    if link.rows and not in_callback and _is_truth_of_values(value):
        from caulk.holdout import watch

        watch.report_branch(link.marks_of(lineage))


def _is_truth_of_values(value: Any) -> bool:
    """A list or a text is tested for being empty, and an object for being there."""
    return (
        value is not None
        and not is_a(value, (str, list, tuple, dict, set))
        and (is_scalar(value) or hasattr(type(value), "shape"))
    )


def finished(op: Op, result: Any) -> Any:
    """Tell the guard if this call chose among marked values. Returns the result to hand on."""
    link = shared.tracer
    if link is None or not link.rows or op.is_user or op.function is op.site.function:
        return result
    from caulk.holdout import numeric, watch
    from caulk.holdout.marks import Tag

    selects = op.name in numeric.SELECTIONS
    compares = op.name in _COMPARING and (op.receiver is None or is_a(op.receiver, list))
    compares = compares and getattr(op.function, "__module__", None) in ("builtins", None)
    is_metric = type(op.function) is types.FunctionType and "_caulk_metric" in vars(op.function)
    if not (selects or compares or is_metric):
        return result
    marks: list[Any] = []
    with link.looking():
        pairs = op.returns if compares and op.kwargs.get("key") else op.gathered()
        marks = [m for _, lineage in pairs or () for m in link.marks_of(lineage)]
        if is_metric and marks:
            return _keep_marked(op, result, link, marks)
    if marks and compares:
        watch.report_branch(marks)
    elif marks and selects:
        subject = op.data(op.subject)
        rowwise = subject is not None and not subject.ancestry.scores
        one_row = rowwise and subject is not None and subject.axis == ONE_ROW
        args = op.args if op.receiver is not None else op.args[1:]
        chosen = Tag(marks, one_row=one_row, predicted=rowwise)
        numeric.selects(op.name, shape_of(op.subject), args, op.kwargs, chosen)
    return result


def _keep_marked(op: Op, result: Any, link: Link, marks: Sequence[Any]) -> Any:
    """A declared metric's result descends from its arguments, however it was computed."""
    lineage = lookup(result, (op.site.frame, op.site.index))
    if not link.marks_of(lineage):
        rows = RowSet.union(link.rows[mark] for mark in marks)
        lineage = decided(lineage, {Influence("statistic", op.place, f"{op.name}()", rows): None})
        assert lineage is not None
        if is_scalar(result):
            result = tag(result, lineage)
        else:
            put(result, lineage)
        operations.hand_on(op.site, result, lineage)
    return result
