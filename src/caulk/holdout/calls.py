"""Judge a library call before it runs, and mark what it returns."""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from caulk import libraries
from caulk.core import declared
from caulk.core.errors import LeakError
from caulk.core.plaintext import plural
from caulk.flow.calls import SUMMARIES, Callee
from caulk.flow.events import POSSIBLE_STOP
from caulk.holdout import fits, history, places, values, watch
from caulk.holdout.arguments import Arguments, held
from caulk.holdout.content import length_of
from caulk.holdout.ledger import named
from caulk.holdout.marks import UNMARKED, Mark, Tag, merge
from caulk.holdout.patching import Hook
from caulk.libraries import Call
from caulk.libraries.sklearn import structure

_running: list[None] = []


def _is_inner(caller: types.FrameType) -> bool:
    """Whether a library makes this call for one that has already been judged."""
    if places.kind_of(caller.f_code.co_filename) == places.USER:
        return False
    if watch.thread.depth:
        return True
    # A library's own worker threads have no line of the user's on their stack.
    is_library = caller.f_globals.get("__name__", "").partition(".")[0] in SUMMARIES.libraries
    return (
        bool(_running)
        and is_library
        and "joblib" not in caller.f_code.co_filename
        and not places.here()
    )


def function(hook: Hook, caller: types.FrameType, args: Any, kwargs: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    if _is_inner(caller):
        return hook.original(*args, **kwargs)
    callee = Callee(None, hook.original.__module__, hook.name)
    return _Watched(callee, Call(hook.original, args, kwargs, name=hook.name)).run(hook, args)


def method(hook: Hook, caller: types.FrameType, args: Any, kwargs: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    if _is_inner(caller) or not args:
        return hook.original(*args, **kwargs)
    receiver = None if isinstance(args[0], type) else args[0]
    callee = Callee(args[0] if receiver is None else type(receiver), "", hook.name)
    bound = types.MethodType(hook.original, args[0])
    call = Call(bound, args[1:], kwargs, name=hook.name, receiver=receiver)
    return _Watched(callee, call).run(hook, args)


def constructor(hook: Hook, caller: types.FrameType, args: Any, kwargs: dict[str, Any]) -> Any:
    __tracebackhide__ = True
    if _is_inner(caller):
        return hook.original(*args, **kwargs)
    callee = Callee(None, hook.original.__module__, hook.name)
    call = Call(types.MethodType(hook.original, args[0]), args[1:], kwargs, name=hook.name)
    _Watched(callee, call).run(hook, args, made=args[0])


class _Watched:
    """One call, from its check to the marks on its result."""

    def __init__(self, callee: Callee, call: Call) -> None:
        self._call = call
        self._callee = callee
        self._flagged: set[Mark] = set()
        self._left_marked: list[str | int] = []
        self._arguments = Arguments(call.name)
        self._guarded = bool(watch.audience())

    def run(self, hook: Hook, args: Sequence[Any], made: Any = None) -> Any:
        __tracebackhide__ = True
        call, thread, unwrap = self._call, watch.thread, values.Unwrapper()
        plain_args, plain_kwargs = unwrap.call(args, dict(call.kwargs))
        tag, flagged = unwrap.tag, thread.flagged
        watch.saw([*self._arguments.candidates, *tag.live()])
        thread.depth += 1
        _running.append(None)
        try:
            if self._guarded:
                self._safely(self._before)
            thread.flagged = flagged | self._flagged
            # With their marks on, what the user's own fit method decides by them is seen.
            is_users = places.kind_of(hook.original.__code__.co_filename) == places.USER
            for which in self._left_marked if is_users else ():
                if isinstance(which, str):
                    plain_kwargs[which] = call.kwargs[which]
                else:
                    plain_args[which - len(call.args)] = call.args[which]
            result = hook.original(*plain_args, **plain_kwargs)
            if thread.swallowed is not None:
                # scikit-learn turns an error inside a fold into a missing score.
                raise thread.swallowed
            call.result, call.finished = result if made is None else made, True
            marked = self._safely(lambda: self._after(tag)) if self._guarded else None
            return result if marked is None else marked
        finally:
            _running.pop()
            thread.depth -= 1
            thread.flagged = flagged
            if not thread.depth:
                thread.swallowed = None

    def _safely(self, step: Callable[[], Any]) -> Any:
        __tracebackhide__ = True
        try:
            return step()
        except LeakError:
            raise
        except Exception as error:
            self._arguments.gap(f"the guard failed on it: {type(error).__name__}: {error}")
            return None

    def _violate(self, leak: fits.Leak) -> None:
        __tracebackhide__ = True
        cause, severity, subject, (marks, rows), data = leak
        if (watch.thread.flagged | self._flagged).issuperset(marks):
            return
        self._flagged.update(marks)
        count, total = (None, length_of(data)) if rows is None else (int(rows.sum()), len(rows))
        of = f"{plural(total, 'row')} of data from" if total else "data from"
        if rows is not None:
            are = "is a row" if count == 1 else "are rows"
            of = f"{plural(len(rows), 'row')}, of which {count:,} {are} of"
        evidence: dict[str, Any] = {"rows": count, "of": total}
        if declared.tracer is not None and declared.tracer.statistics:
            evidence["from"] = sorted(set(declared.tracer.statistics))
        watch.violate(cause, f"{subject} {of} {named(marks)}", marks, None, severity, **evidence)

    def _before(self) -> None:
        __tracebackhide__ = True
        events = fits.events_of(self._callee, self._call)
        if fit := fits.learning_in(events):
            for watcher in watch.audience() if watch.thread.depth == 1 else ():
                watcher.ledger.fits += 1
            self._arguments.sample(fit.on, needed=True)
        for leak in fits.leaks(self._call, events, self._arguments):
            self._violate(leak)
        for which, found in fits.unexplained(self._call, events, self._arguments).items():
            self._left_marked.append(which)
            given = f"{which}=" if isinstance(which, str) else f"argument {which + 1}"
            self._arguments.gap(
                f"{given} holds rows of {named(found.marks)}, which may affect the fit"
            )
        if fit and not self._flagged and fits.kind_of(fit) != "transformer":
            self._check_earlier_fits(fit.on, getattr(fit, "keeps", ()), UNMARKED)
        for event in events:
            if isinstance(event, libraries.Transform) and _needs_history(event.on):
                # It may be about to change its input in place.
                self._arguments.sample(event.on)
            applies = isinstance(event, libraries.Predict | libraries.Score | libraries.Transform)
            if applies and not fit:
                self._check_applied(event)

    def _check_applied(self, event: Any) -> None:
        __tracebackhide__ = True
        tag = self._arguments.marked(event.on)
        if not tag and isinstance(event, libraries.Score):
            tag = self._arguments.marked(event.truth)
        # A transform of other rows counts only once they reach a model.
        if event.model is not None and (tag or not isinstance(event, libraries.Transform)):
            # A pipeline may have been put together from steps that were fitted one by one.
            is_whole = history.lesson_of(event.model) is not None
            models = [event.model] if is_whole else structure.leaves(event.model)
            self._check_earlier_fits(event.on, models if tag else (), tag)

    def _check_earlier_fits(self, data: Any, models: Any, tag: Tag) -> None:
        """Did `models`, or the transformers that made `data`, learn from held-out rows?"""
        __tracebackhide__ = True
        rows = (length_of(data) or 0) if tag and not tag.plain else 0
        marks = tag.live() if rows else self._arguments.candidates
        if history.may_matter(marks, rows) and (sample := self._arguments.sample(data)):
            history.check_input(sample, marks, rows)
        for lesson in filter(None, map(history.lesson_of, models)):
            # A model's output may equal what another was fitted on, as a nearest neighbour's does.
            is_held_out = rows and not tag.predicted
            for mark in (lesson.untried if is_held_out else lesson.newer)(marks, rows):
                sample = self._arguments.sample(data) if rows else None
                lesson.judge(mark, [sample.prints] if sample else [], rows)

    def _after(self, given: Tag) -> Any:
        """The result with its marks, or `None` if it has none."""
        result, events = self._call.result, fits.events_of(self._callee, self._call)
        tag = UNMARKED if events else given
        for event in events:
            if isinstance(event, libraries.Fit):
                self._remember_fit(event)
            elif isinstance(event, libraries.Holds):
                tag = self._hold(event)
            elif isinstance(event, libraries.Predict | libraries.Transform):
                tag = self._applied(event, given)
            elif isinstance(event, libraries.Score):
                tag = merge([tag, self._scored(event, given)])
            elif isinstance(event, libraries.Statistic | libraries.Resample):
                tag = given
            elif isinstance(event, libraries.Choice) and event.what == POSSIBLE_STOP:
                if found := self._arguments.find(event.by, event.labels):
                    self._arguments.gap(f"a callback may have stopped it by {named(found.marks)}")
        if not tag:
            return None
        if isinstance(result, types.GeneratorType):
            return (values.mark(item, tag) for item in result)
        result = values.mark(result, tag)
        values.remember_content(result, tag)
        return result

    def _remember_fit(self, event: libraries.Fit) -> None:
        counts = event.kind in ("predictor", "transformer", "calibrator") and not event.slight
        sample = self._arguments.sample(event.on) if counts else None
        if sample is not None and event.rows is not None:
            sample = sample.take(event.rows)
        what, cause = fits.name_of(event, self._call), fits.cause_of(event)
        known = self._flagged | watch.thread.flagged
        history.remember(event.model, sample and history.Lesson(what, cause, sample, known))

    def _hold(self, event: libraries.Holds) -> Tag:
        tag = merge([self._arguments.marked(event.data), self._arguments.marked(event.labels)])
        if isinstance(event.into, np.ndarray):
            return tag
        sample = self._arguments.sample(event.data)
        if sample is not None and event.rows is not None:
            sample = sample.take(values.plain(event.rows))
            # The rows taken from a stack are judged by their content.
            tag = UNMARKED if tag.plain else tag
        held.set(event.into, sample)
        values.by_identity.set(event.into, tag)
        return UNMARKED

    def _applied(self, event: libraries.Predict | libraries.Transform, given: Tag) -> Tag:
        tag = self._arguments.wholly_held_out(event.on)
        if event.model is not self._call.receiver and values.tag_of(event.model):
            tag = given
        tag = values.row_for_row(values.plain(event.on), event.into, tag)
        if isinstance(event, libraries.Predict):
            for mark in tag.marks if (length := length_of(event.into)) else ():
                mark.batch_lengths.add(length or 0)
            return tag.but(predicted=True, one_row=False)
        if not _needs_history(event.on):
            return tag
        before, after = self._arguments.sample(event.on), self._arguments.sample(event.into)
        if before and after:
            history.transformed(event.model, before, after)
            found = None if tag else self._arguments.match(event.on)
            for mark in found.marks if found and len(after.prints) == len(before.prints) else ():
                mark.other_forms.append(after.prints[mark.find(before)])
        return tag

    def _scored(self, event: libraries.Score, given: Tag) -> Tag:
        if event.model is None:
            return given
        tag = merge(
            [
                self._arguments.wholly_held_out(event.on) if event.into is not None else UNMARKED,
                self._arguments.marked(event.truth),
            ]
        )
        if tag and type(event.into) is list and event.candidates:
            event.into[:] = values.mark(event.into, tag)
        return tag if self._call.name.startswith(("score", "eval", "__call__")) else UNMARKED


def _needs_history(data: Any) -> bool:
    """Marked rows are judged as they are transformed, unless an older step could claim them."""
    tag = values.tag_of(data)
    return not tag or bool(tag.plain) or history.may_matter(tag.live(), length_of(data) or 0)
