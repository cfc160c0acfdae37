"""Fits and transforms seen inside a guard, for rows that are only recognised afterwards.

They may be marked after the fit. Or they had been changed, as by picking columns, and show what
they have become only when the model is applied to the held-out rows.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from caulk.core import declared
from caulk.core.plaintext import plural
from caulk.data.chance import Mask, among, copies
from caulk.data.fingerprints import Words
from caulk.holdout import marks, places, watch
from caulk.holdout.content import Sample
from caulk.holdout.marks import Mark, SideTable
from caulk.holdout.violations import Cause

_MOST_STEPS = 64

_lessons = SideTable()
_steps: collections.deque[_Step] = collections.deque(maxlen=_MOST_STEPS)
_round = 0
"""Rises when the last guard closes. The next one is told again of what it meets."""


class Lesson:
    """One fit: what learned, from which rows, and where. `known` marks have been reported."""

    def __init__(self, what: str, cause: Cause, sample: Sample, known: set[Mark]) -> None:
        self.what = what
        self.cause = cause
        self.sample = sample
        self.places = places.user_places()
        self.serial = next(marks.clock)
        self.permit = watch.permit.get()
        self.round = _round
        self.state: tuple[int, ...] = ()
        self._reported = {(_round, mark.serial) for mark in known}
        self._tried: set[tuple[int, int, int]] = set()

    def untried(self, candidates: Sequence[Mark], rows: int = 0) -> list[Mark]:
        """Each mark is tried as it was made, and for each number of `rows` that a model gets."""
        return [
            mark
            for mark in candidates
            if (_round, mark.serial) not in self._reported
            and (_round, mark.serial, rows) not in self._tried
        ]

    def newer(self, candidates: Sequence[Mark], rows: int = 0) -> list[Mark]:
        return [mark for mark in self.untried(candidates, rows) if mark.serial > self.serial]

    def _among(self, prints: Words) -> Mask | None:
        """Stricter than `copies`: a few columns, such as a timetable, recur by their nature."""
        fitted = self.sample.prints
        if (found := copies(prints, fitted)) is None:
            return None
        is_all_once = among(prints, fitted).all() and found.sum() <= 1.5 * len(prints)
        nothing_recurs = all(len(np.unique(side)) == len(side) for side in (prints, fitted))
        return found if is_all_once or nothing_recurs else None

    def judge(self, mark: Mark, forms: Sequence[Words], rows: int = 0) -> None:
        """Report this fit if it learned from the rows of `mark`, in any of these forms."""
        __tracebackhide__ = True
        self._tried.add((_round, mark.serial, rows))
        is_later = mark.serial > self.serial
        found = mark.find(self.sample) if is_later else None
        for prints in forms:
            if found is None:
                found = copies(prints, self.sample.prints) if is_later else self._among(prints)
        if found is None:
            return
        self._reported.add((_round, mark.serial))
        count, total = int(found.sum()), len(found)
        were = "was" if count == 1 else "were"
        how = "later marked as" if is_later else "later given to it as"
        message = (
            f"{self.what} was fitted on {plural(count, 'row')}, of {total:,}, "
            f"that {were} {how} {mark.name}"
        )
        # The waiver that counts is the one that stood around the fit.
        token = watch.permit.set(self.permit or watch.permit.get())
        try:
            watch.violate(self.cause, message, [mark], self.places, rows=count, of=total)
        finally:
            watch.permit.reset(token)


def _state_of(model: Any) -> tuple[int, ...]:
    return tuple(map(id, getattr(model, "__dict__", {}).values()))


def remember(model: Any, lesson: Lesson | None) -> None:
    if lesson:
        lesson.state = _state_of(model)
    _lessons.set(model, lesson)


def lesson_of(model: Any) -> Lesson | None:
    lesson: Lesson | None = _lessons.get(model)
    if lesson and lesson.round != _round:
        # Between two guards it may have been fitted again unseen, which renews its attributes.
        return lesson if _state_of(model)[: len(lesson.state)] == lesson.state else None
    return lesson


class _Step(NamedTuple):
    """One transform: the fingerprint of each row before and after it."""

    lesson: Lesson | None
    before: Words
    after: Words
    scope: Any
    owner: object
    is_shared: bool


def _keep(wanted: Callable[[_Step], bool]) -> None:
    kept = list(filter(wanted, list(_steps)))
    _steps.clear()
    _steps.extend(kept)


def forget() -> None:
    global _round
    _round += 1
    _keep(lambda step: step.is_shared)


def forget_fold(scope: Any) -> None:
    _keep(lambda step: step.scope is not scope)


def transformed(model: Any, before: Sample, after: Sample) -> None:
    if len(before.prints) == len(after.prints):
        made = marks.scope.get(), declared.owner, declared.is_shared
        _steps.append(_Step(lesson_of(model), before.prints, after.prints, *made))


def may_matter(candidates: Sequence[Mark], rows: int) -> bool:
    return any(step.lesson and step.lesson.newer(candidates, rows) for step in list(_steps))


def _origins(prints: Words) -> Iterator[tuple[Lesson | None, Words]]:
    """The transforms that made these rows, latest first, each with the rows as it got them.

    Two folds' transformers may give equal rows, and then they are the later one's.
    """
    for step in reversed(list(_steps)):
        if declared.in_reach is not None and step.owner not in declared.in_reach:
            continue
        made = among(prints, step.after)
        if made.sum() * 2 <= len(prints):
            continue
        order = np.argsort(step.after)
        earlier = prints.copy()
        earlier[made] = step.before[order[np.searchsorted(step.after, prints[made], sorter=order)]]
        # Rows that came out as they went in need not have been through it at all.
        if (earlier != prints).any():
            prints = earlier
            yield step.lesson, prints


def check_new_mark(mark: Mark) -> None:
    """Were these rows made by a transformer that had learned from them?"""
    __tracebackhide__ = True
    if not _steps or mark.original is None:
        return
    try:
        prints = mark.original.prints()[0]
    except (ValueError, TypeError):
        return
    for lesson, earlier in _origins(prints):
        mark.earlier_forms.append(earlier)
        if lesson is not None:
            lesson.judge(mark, [earlier])


def check_input(sample: Sample, candidates: Sequence[Mark], rows: int) -> None:
    """Does a model get these rows from a transformer that had learned from held-out rows?

    `rows` is their number if they are the held-out ones themselves, or else 0.
    """
    __tracebackhide__ = True
    for lesson, earlier in _origins(sample.prints):
        if lesson is not None:
            for mark in lesson.newer(candidates, rows):
                lesson.judge(mark, [earlier] if rows else mark.earlier_forms, rows)
