"""The open guards, and the way from a marked value to them."""

from __future__ import annotations

import contextvars
import dataclasses
import threading
from collections.abc import Sequence
from typing import Any

from caulk.core import declared
from caulk.core.errors import LeakError
from caulk.core.report import Severity, Skipped
from caulk.holdout import places, violations
from caulk.holdout.ledger import Incident, Key, Ledger, Permit, named
from caulk.holdout.marks import Mark, Tag
from caulk.holdout.violations import Cause


@dataclasses.dataclass(eq=False)
class Watcher:
    """One open guard."""

    ledger: Ledger
    raises: bool
    guard: Any
    thread: threading.Thread
    owed: Key | None = None
    """A violation whose error cannot have reached the code that opened it."""


class _Thread(threading.local):
    depth = 0
    """How many watched library calls are running."""
    flagged: frozenset[Mark] = frozenset()
    """The marks for which one of those calls has already been reported."""
    swallowed: LeakError | None = None


watchers: list[Watcher] = []
thread = _Thread()
permit: contextvars.ContextVar[Permit | None] = contextvars.ContextVar("permit", default=None)
metric: contextvars.ContextVar[list[Tag] | None] = contextvars.ContextVar("metric", default=None)
"""Inside a declared metric, the tags of the values that it has branched on or unmarked."""


def audience() -> list[Watcher]:
    """The guards that answer for this thread, innermost last.

    A thread with a guard of its own is kept apart from its siblings. One without is taken for
    a worker of every guard.
    """
    current, main = threading.current_thread(), threading.main_thread()
    everyone = list(watchers)
    own = [each for each in everyone if each.thread is current]
    if current is main:
        return own
    return [each for each in everyone if each.thread is main] + own if own else everyone


def saw(marks: Sequence[Mark]) -> None:
    """These marks are in use, so their content counts in this test as well."""
    for mark in marks:
        if declared.in_reach is not None:
            mark.owners.add(declared.owner)
    for watcher in audience():
        watcher.ledger.saw(marks)


def gap(what: str, reason: str) -> None:
    for watcher in audience():
        watcher.ledger.gaps[Skipped(what, reason)] = None


def violate(
    cause: Cause,
    message: str,
    marks: Sequence[Mark],
    where: Sequence[places.Place] | None = None,
    severity: Severity = "error",
    **evidence: Any,
) -> None:
    """Tell every guard, then raise if the innermost one does. `where` defaults to here."""
    __tracebackhide__ = True
    listening = audience()
    saw(marks)
    where = places.user_places() if where is None else where
    incident = Incident(cause, severity, message, marks, where, evidence)
    keys = [each.ledger.violated(incident, permit.get()) for each in listening]
    if not keys or keys[-1] is None or severity != "error":
        return
    innermost = listening[-1]
    for watcher, key in zip(listening, keys, strict=True):
        if not innermost.raises or watcher.thread is not threading.current_thread():
            watcher.owed = watcher.owed or key
    if innermost.raises:
        error = innermost.ledger.error(keys[-1])
        if thread.depth:
            thread.swallowed = error
        raise error


def _excused(tag: Tag) -> bool:
    if not tag:
        return True
    if (seen := metric.get()) is not None and not any(tag is each for each in seen[-8:]):
        seen.append(tag)
    return seen is not None or not watchers


def branched(tag: Tag) -> None:
    """A marked value was tested for truth. Libraries do that to check input, and choose nothing."""
    __tracebackhide__ = True
    if not _excused(tag) and places.called_by_user():
        report_branch(tag.live())


def report_branch(marks: Sequence[Mark]) -> None:
    __tracebackhide__ = True
    if marks and metric.get() is None:
        violate(violations.BRANCH, f"the code branched on a value from {named(marks)}", marks)


def selected(tag: Tag, how: str) -> bool:
    """Whether it was reported. What follows from it is then the same leak, and is left plain."""
    __tracebackhide__ = True
    if _excused(tag):
        return False
    marks = tag.live()
    violate(violations.SELECTION, f"{how} chose among values from {named(marks)}", marks)
    return permit.get() is None


def dropped(tag: Tag, how: str) -> None:
    if _excused(tag) or thread.depth or permit.get():
        return
    # pytest shows the operands of a failed assertion, which is not the user's doing.
    module = places.caller().f_globals.get("__name__", "")
    if not module.startswith(("_pytest.", "reprlib", "caulk.")):
        marks = tag.live()
        saw(marks)
        note(f"{how} dropped the mark of {named(marks)}", marks)


def note(message: str, marks: Sequence[Mark]) -> None:
    place = places.here()
    for watcher in audience():
        watcher.ledger.dropped(message, marks, place)
