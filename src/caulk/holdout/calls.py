"""Judge a library call before it runs, and mark what it returns."""

from __future__ import annotations

import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from caulk import libraries
from caulk.core.errors import LeakError
from caulk.core.plaintext import plural
from caulk.flow.calls import SUMMARIES, Callee
from caulk.flow.events import POSSIBLE_STOP
from caulk.holdout import arguments, history, places, values, violations, watch
from caulk.holdout.arguments import Arguments, Found, held
from caulk.holdout.content import length_of, width_of
from caulk.holdout.ledger import named
from caulk.holdout.marks import UNMARKED, Mark, Tag, merge
from caulk.holdout.patching import Hook
from caulk.holdout.scalars import MarkedNumber
from caulk.holdout.violations import Cause
from caulk.libraries import Call, Event
from caulk.libraries.sklearn import structure

_running: list[None] = []


def forget() -> None:
    history.forget()
    arguments.forget()


def _is_inner(caller: types.FrameType) -> bool:
    """Whether a library makes this call for one that has already been judged."""
    if places.kind_of(caller) == places.USER:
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
        self._summary = SUMMARIES.find(callee)
        self._flagged: set[Mark] = set()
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

    def _events(self) -> list[Event]:
        return list(self._summary(self._call)) if self._summary else []

    def _violate(self, cause: Cause, subject: str, found: Found, data: Any) -> None:
        __tracebackhide__ = True
        if watch.thread.flagged.issuperset(found.marks):
            return
        self._flagged.update(found.marks)
        source, total = named(found.marks), length_of(data)
        if found.rows is None:
            of = f"{plural(total, 'row')} of data" if total else "data"
            watch.violate(cause, f"{subject} {of} from {source}", found.marks, rows=None, of=total)
        else:
            rows, total = int(found.rows.sum()), len(found.rows)
            are = "is a row" if rows == 1 else "are rows"
            message = f"{subject} {plural(total, 'row')}, of which {rows:,} {are} of {source}"
            watch.violate(cause, message, found.marks, rows=rows, of=total)

    def _before(self) -> None:
        __tracebackhide__ = True
        events = self._events()
        learning = (libraries.Fit, libraries.CrossValidation, libraries.Resample)
        # The first is the whole; any others are the steps inside it.
        if first := next((event for event in events if isinstance(event, learning)), None):
            self._check_fit(first)
        for event in events:
            if isinstance(event, libraries.Choice):
                found = self._arguments.find(event.by, event.labels)
                if found and not self._flagged.issuperset(found.marks):
                    what = _name(event.model, self._call)
                    subject = f"the {event.what} of {what} was chosen on"
                    self._violate(violations.EARLY_STOPPING, subject, found, event.by)
            elif isinstance(event, libraries.Predict | libraries.Score) and event.model is not None:
                self._check_earlier_fits(event.on, structure.leaves(event.model), fitting=False)
            elif isinstance(event, libraries.Transform) and self._worth_following(event):
                # It may be about to change its input in place.
                self._arguments.sample(event.on)

    def _worth_following(self, event: libraries.Transform) -> bool:
        """Marked rows need no history, unless some fit is older than their mark."""
        tag = values.tag_of(event.on)
        if not tag or tag.plain or history.may_matter(tag.live(), applied=True):
            return True
        lesson = history.lessons.get(event.model)
        return bool(lesson and lesson.newer(tag.live(), applied=True))

    def _check_fit(self, event: Any) -> None:
        __tracebackhide__ = True
        kind = _kind(event)
        if kind == "stateless":
            return
        for watcher in watch.audience() if watch.thread.depth == 1 else ():
            watcher.ledger.fits += 1
        self._arguments.sample(event.on, needed=True)
        if kind == "vocabulary":
            # Codes are learned on all rows as a matter of course, and carry no more than names.
            tag = self._arguments.marked(event.on)
            found = Found(tag.live()) if tag and not tag.plain else None
        else:
            found = self._arguments.find(
                event.on, event.labels, [*getattr(event, "using", ()), *_settings(event.model)]
            )
        if found:
            what = getattr(event, "what", None) or _name(event.model, self._call)
            self._violate(_cause(event), f"{what} was fitted on", found, event.on)
        elif kind != "transformer":
            self._check_earlier_fits(event.on, getattr(event, "keeps", ()), fitting=True)

    def _check_earlier_fits(self, data: Any, models: Any, *, fitting: bool) -> None:
        __tracebackhide__ = True
        tag = UNMARKED if fitting else self._arguments.marked(data)
        applied = bool(tag) and not tag.plain
        marks = tag.live() if applied else self._arguments.candidates
        if history.may_matter(marks, applied=applied) and (sample := self._arguments.sample(data)):
            history.check_input(sample, marks, applied=applied)
        for lesson in filter(None, map(history.lessons.get, models)) if fitting or tag else ():
            for mark in lesson.newer(marks, applied=applied):
                sample = self._arguments.sample(data) if applied else None
                lesson.judge(mark, [sample.prints] if sample else [], applied=applied)

    def _after(self, given: Tag) -> Any:
        """The result with its marks, or `None` if it has none."""
        result, events = self._call.result, self._events()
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
                self._doubt(event)
        if not tag:
            return None
        if isinstance(result, types.GeneratorType):
            return (values.mark(item, tag) for item in result)
        result = values.mark(result, tag)
        values.remember_content(result, tag)
        return result

    def _doubt(self, event: libraries.Choice) -> None:
        if found := self._arguments.find(event.by, event.labels):
            self._arguments.gap(f"a callback may have stopped it by {named(found.marks)}")

    def _remember_fit(self, event: libraries.Fit) -> None:
        counts = event.kind in ("predictor", "transformer", "calibrator") and not event.slight
        sample = self._arguments.sample(event.on) if counts else None
        if sample is not None and event.rows is not None:
            sample = sample.take(event.rows)
        what = event.what or _name(event.model, self._call)
        lesson = history.Lesson(what, _cause(event), sample) if sample else None
        history.lessons.set(event.model, lesson)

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
        if not self._worth_following(event):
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


def _name(model: Any, call: Call) -> str:
    if model is None or type(model).__module__.startswith("caulk."):
        return f"{call.function.__module__.partition('.')[0]}.{call.name}"
    return type(structure.learning_step(model)).__name__


def _settings(model: Any) -> list[Any]:
    """The marked numbers that were given to `model` as hyper-parameters."""
    state = getattr(model, "__dict__", {})
    return [v for name, v in state.items() if isinstance(v, MarkedNumber) and name[-1] != "_"]


def _kind(event: Any) -> str:
    if isinstance(event, libraries.Resample):
        return "transformer" if event.learns else "stateless"
    kind = str(getattr(event, "kind", "predictor"))
    # That the user's own estimator learns nothing is a guess, which a declared mark outweighs.
    is_guess = type(event.model).__module__.partition(".")[0] not in SUMMARIES.libraries
    return "vocabulary" if kind == "stateless" and is_guess else kind


def _cause(event: Any) -> Cause:
    kind = _kind(event)
    if kind in ("transformer", "vocabulary") and not structure.calibrates(event.model):
        return violations.TRANSFORMER
    # A model of one other model's output is a calibrator, whatever its class.
    rescales = values.tag_of(event.on).predicted and width_of(event.on) == 1
    if kind == "calibrator" or rescales or structure.calibrates(event.model):
        return violations.CALIBRATOR
    return violations.PREDICTOR
