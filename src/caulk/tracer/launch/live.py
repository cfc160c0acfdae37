"""Trace a live notebook, whose cells may be run again, edited, and run in any order.

Lineage follows the objects in memory, so it is right in any order. What needs care is the record
of reported scores: it holds one page for each cell, as the notebook holds one output.
"""

from __future__ import annotations

import atexit
import contextlib
import difflib
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from caulk.core.findings import Finding
from caulk.flow import files
from caulk.flow.session import RUN
from caulk.judge import findings
from caulk.judge.report import RunReport
from caulk.lineage.ledger import Page, Shown
from caulk.lineage.scores import settle
from caulk.tracer.conclusion import conclude, leaks_of
from caulk.tracer.launch import pending, root, tracing
from caulk.tracer.launch.cells import Cells

NAME = "<notebook>"
_ALIKE = 0.6
_ASSIGNED = re.compile(r"^[ \t]*([\w \t,]+)=(?!=)", re.MULTILINE)


class _Run(NamedTuple):
    """The latest execution of a cell."""

    number: int
    source: str
    page: Page
    told: set[object]
    """The causes that its output shows in full."""


def _assigned(source: str) -> set[str]:
    return {name for names in _ASSIGNED.findall(source) for name in re.findall(r"\w+", names)}


def _held_out(page: Page) -> list[Shown]:
    return [shown for shown in page.shown if settle(shown.score).untouched or not shown.score.rows]


def _is_edit(old: _Run, new: _Run) -> bool:
    """Whether `new` is `old` with its text changed, where the front end gives no cell ids.

    To forget a leak by mistake is the worse error, so `new` must offer a score in its place.
    """
    before, now = _held_out(old.page), _held_out(new.page)
    if not before or not now:
        return False
    lines = {line.strip() for line in new.source.splitlines()}
    sites = [(shown.score.place.caller or shown.score.place.site) for shown in before]
    if all((site.recorded().code or "").strip() in lines for site in sites):
        return True
    first, second = (re.findall(r"\w+", run.source)[:2000] for run in (old, new))
    if difflib.SequenceMatcher(None, first, second, autojunk=False).ratio() < _ALIKE / 2:
        return False
    rows, fewer = before[-1].score.rows, now[-1].score.rows
    if fewer.within(rows) and fewer.size < rows.size:
        return True
    earlier = _assigned(old.source)
    return bool(earlier) and len(earlier & _assigned(new.source)) >= _ALIKE * len(earlier)


class Live:
    def __init__(self, shell: Any, **options: Any) -> None:
        self._runs: dict[tuple[str, str], _Run] = {}
        self._shell = shell
        self.sources: dict[int | None, str] = {}
        """The text of each cell that has run, by its number."""
        self._latest: dict[tuple[str, str], int] = {}
        self._exits = contextlib.ExitStack()
        root.start(**options)
        self._exits.callback(tracing.stop)
        atexit.register(tracing.stop)
        self._exits.callback(atexit.unregister, tracing.stop)
        self._exits.enter_context(tracing.project_imports(os.getcwd()))
        self._cells = Cells(shell, NAME)
        self._exits.callback(self._cells.remove)
        self._running: tuple[int, str, str | None] = 0, "", None

    def close(self) -> None:
        self._exits.close()

    def forget(self, cell_ids: Iterable[str]) -> None:
        for cell_id in cell_ids:
            self._runs.pop(("id", cell_id), None)
            self._latest.pop(("id", cell_id), None)

    @property
    def number(self) -> int:
        """That of the cell which is running, or else ran last."""
        return self._running[0]

    @property
    def standing(self) -> set[int]:
        """The numbers of the cells that have not run again since, or been deleted."""
        return set(self._latest.values())

    def begin(self, number: int, source: str, cell_id: str | None) -> None:
        self._running = number, source, cell_id
        self._runs.pop(self._key(), None)
        self.sources[number], self._latest[self._key()] = source, number
        self._cells.begin(number, source)

    def _key(self) -> tuple[str, str]:
        _, source, cell_id = self._running
        return ("id", cell_id) if cell_id else ("text", source.strip())

    def end(self, value: Any) -> RunReport:
        """The findings against the scores that this cell has reported."""
        self._cells.end(value)
        RUN.stack()
        if RUN.exchange:
            with RUN.looking():
                files.publish(only_saved=True)
                RUN.exchange.gather()
        key, run = self._key(), _Run(*self._running[:2], RUN.ledger.take(), set())
        if key[0] == "text":
            self._replace_edited(run)
        if any(run.page):
            self._runs[key] = run
        if not run.page.shown:
            return RunReport()
        with self._all_pages():
            leaks = [pending.softened(e, self._shell.user_ns) for e in leaks_of(run.page.shown)]
        return RunReport(findings=findings.grouped(leaks))

    def is_news(self, finding: Finding) -> bool:
        """Whether the cell that has just ended is to show it, since no other cell's output does."""
        cause = findings.line_of(finding), finding.rule, finding.severity
        if any(cause in run.told for run in self._runs.values()):
            return False
        self._runs[self._key()].told.add(cause)
        return True

    def _replace_edited(self, run: _Run) -> None:
        for key, old in reversed(list(self._runs.items())):
            if key[0] == "text" and _is_edit(old, run):
                del self._runs[key]
                self._latest.pop(key, None)
                note = f"cell {run.number} was taken for an edit of cell {old.number}"
                run.page.notes[f"{note}, whose scores were dropped"] = None
                return

    @contextlib.contextmanager
    def _all_pages(self) -> Iterator[None]:
        current = RUN.ledger.take()
        RUN.ledger.put_back([*(run.page for run in self._runs.values()), current])
        try:
            with looking():
                yield
        finally:
            RUN.ledger.start_afresh()
            RUN.ledger.put_back([current])

    def report(self) -> RunReport:
        with self._all_pages():
            return conclude(NAME)


@contextlib.contextmanager
def looking() -> Iterator[None]:
    """Any of the user's code that judging sets off must run plain."""
    was_busy, RUN.thread.busy = RUN.thread.busy, True
    try:
        yield
    finally:
        RUN.thread.busy = was_busy
