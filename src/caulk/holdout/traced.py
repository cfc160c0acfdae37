"""The guard's side of the link with the tracer: one guard that stays open for the whole run."""

from __future__ import annotations

import threading
import types
from collections.abc import Mapping, Sequence
from typing import Any

from caulk.holdout import hooks, marks, numeric, places, watch
from caulk.holdout.frames import PANDAS_SELECTIONS
from caulk.holdout.ledger import Ledger
from caulk.holdout.marks import Mark, Tag
from caulk.holdout.reports import HoldoutReport

_joining = threading.Lock()


def join(link: Any) -> None:
    with _joining:
        if link.listener is not None:
            return
        link.listener = Listener()
    for mark in marks.matched_marks():
        # It was made in an earlier test, by a fixture that this one shares.
        if mark.traced and mark.original and (holder := mark.original.holder()) is not None:
            link.marked(holder, holder, mark)


class Listener:
    def __init__(self) -> None:
        self._watcher = watch.Watcher(Ledger(places.here()), raises=False)
        self._watcher.thread = threading.main_thread()
        self._watcher.ledger.saw(marks.matched_marks())
        watch.watchers.insert(0, self._watcher)
        hooks.acquire()

    def close(self) -> None:
        watch.watchers.remove(self._watcher)
        hooks.release()

    def report(self) -> HoldoutReport:
        return self._watcher.ledger.report()

    @staticmethod
    def may_select(name: str) -> bool:
        return name in numeric.SELECTIONS or name in PANDAS_SELECTIONS

    @staticmethod
    def is_metric(function: Any) -> bool:
        return type(function) is types.FunctionType and "_caulk_metric" in vars(function)

    @staticmethod
    def branched(found: Sequence[Mark]) -> None:
        __tracebackhide__ = True
        if found and watch.metric.get() is None:
            watch.report_branch(found)

    @staticmethod
    def selected(
        found: Sequence[Mark],
        name: str,
        shape: Sequence[int],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        one_row: bool,
        rowwise: bool,
    ) -> None:
        """`args` follow the values that are chosen among."""
        __tracebackhide__ = True
        tag = Tag(found, one_row=one_row, predicted=rowwise)
        if not numeric.within_rows(shape, numeric.axis_of(name, args, kwargs), tag):
            watch.selected(tag, f"{name}()")
