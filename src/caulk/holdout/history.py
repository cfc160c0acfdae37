"""Fits and transforms seen inside a guard, for rows that are only marked afterwards."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from caulk.core.plaintext import plural
from caulk.data.chance import among, copies
from caulk.data.fingerprints import Words
from caulk.holdout import marks, places, watch
from caulk.holdout.content import Sample
from caulk.holdout.marks import Mark, SideTable
from caulk.holdout.violations import Cause

_MOST_STEPS = 64


class Lesson:
    """One fit: what learned, from which rows, and where."""

    def __init__(self, what: str, cause: Cause, sample: Sample) -> None:
        self.what = what
        self.cause = cause
        self.sample = sample
        self.places = places.user_places()
        self.serial = next(marks.clock)
        self.permit = watch.permit.get()
        self._reported: set[int] = set()
        self._tried: set[tuple[int, bool]] = set()

    def newer(self, candidates: Sequence[Mark], *, applied: bool = False) -> list[Mark]:
        """The marks that were made after this fit, and have not been held against it yet.

        Each is tried twice: as it was marked, and in the form in which a model is `applied` to it.
        """
        return [
            mark
            for mark in candidates
            if mark.serial > self.serial
            and mark.serial not in self._reported
            and (mark.serial, applied) not in self._tried
        ]

    def judge(self, mark: Mark, forms: Sequence[Words], *, applied: bool = False) -> None:
        """Report this fit if it learned from the rows of `mark`, in any of these forms."""
        __tracebackhide__ = True
        self._tried.add((mark.serial, applied))
        found = mark.find(self.sample)
        for prints in forms:
            found = copies(prints, self.sample.prints) if found is None else found
        if found is None:
            return
        self._reported.add(mark.serial)
        rows, total = int(found.sum()), len(found)
        message = (
            f"{self.what} was fitted on {plural(rows, 'row')}, of {total:,}, "
            f"that {'was' if rows == 1 else 'were'} later marked as {mark.name}"
        )
        # The waiver that counts is the one that stood around the fit.
        token = watch.permit.set(self.permit or watch.permit.get())
        try:
            watch.violate(self.cause, message, [mark], self.places, rows=rows, of=total)
        finally:
            watch.permit.reset(token)


class _Step(NamedTuple):
    """One transform: the fingerprint of each row before and after it."""

    lesson: Lesson | None
    before: Words
    after: Words
    scope: Any


lessons = SideTable()
_steps: collections.deque[_Step] = collections.deque(maxlen=_MOST_STEPS)


def forget() -> None:
    lessons.clear()
    _steps.clear()


def forget_fold(scope: Any) -> None:
    kept = [step for step in list(_steps) if step.scope is not scope]
    _steps.clear()
    _steps.extend(kept)


def transformed(model: Any, before: Sample, after: Sample) -> None:
    if len(before.prints) == len(after.prints):
        _steps.append(_Step(lessons.get(model), before.prints, after.prints, marks.scope.get()))


def may_matter(candidates: Sequence[Mark], *, applied: bool) -> bool:
    lessons = (step.lesson for step in list(_steps) if step.lesson)
    return any(lesson.newer(candidates, applied=applied) for lesson in lessons)


def _origins(prints: Words) -> Iterator[tuple[Lesson | None, Words]]:
    """The transforms that made these rows, latest first, each with the rows as it got them.

    Two folds' transformers may give equal rows, and then they are the later one's.
    """
    for step in reversed(list(_steps)):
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


def check_input(sample: Sample, candidates: Sequence[Mark], *, applied: bool) -> None:
    """Does a model get these rows from a transformer that had learned from held-out rows?

    With `applied`, the rows are the held-out ones themselves.
    """
    __tracebackhide__ = True
    for lesson, earlier in _origins(sample.prints):
        if lesson is not None:
            for mark in lesson.newer(candidates, applied=applied):
                lesson.judge(mark, [earlier] if applied else mark.earlier_forms, applied=applied)
