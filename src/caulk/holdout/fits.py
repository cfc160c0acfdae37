"""Does this call learn from held-out rows? The one answer for every guard.

The call is read through its description in `caulk.libraries`. A `Finder` knows the held-out rows:
by their marks and content, by the tracer's lineage, or by fingerprints alone.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from caulk.core.report import Severity
from caulk.core.rules.learning import severity_of
from caulk.data.chance import Mask
from caulk.flow.calls import SUMMARIES, Callee
from caulk.holdout import values, violations
from caulk.holdout.content import width_of
from caulk.holdout.marks import Mark
from caulk.holdout.scalars import MarkedNumber
from caulk.holdout.violations import Cause
from caulk.libraries import Call, Choice, CrossValidation, Event, Fit, Resample
from caulk.libraries.sklearn import structure

Learning = Fit | CrossValidation | Resample


class Found(NamedTuple):
    """Held-out data among the arguments. `rows` is known where it was matched by content."""

    marks: Sequence[Mark]
    rows: Mask | None = None


class Finder(Protocol):
    def find(self, data: Any, labels: Any, using: Sequence[Any] = ()) -> Found | None:
        """The held-out rows in `data`, or any other held-out data that comes with it."""

    def declared(self, data: Any) -> Found | None:
        """The same, where the user has said of `data` itself that nothing may learn from it."""


class Leak(NamedTuple):
    cause: Cause
    severity: Severity
    subject: str
    found: Found
    data: Any


def events_of(callee: Callee, call: Call) -> list[Event]:
    summary, call.fetched = SUMMARIES.find(callee), set()
    return list(summary(call)) if summary else []


def learning_in(events: Sequence[Event]) -> Learning | None:
    """The whole of what a call learns. Any later such events are the steps inside it."""
    first = next((event for event in events if isinstance(event, Learning)), None)
    return first if first and kind_of(first) != "stateless" else None


def leaks(call: Call, events: Sequence[Event], finder: Finder) -> Iterator[Leak]:
    if fit := learning_in(events):
        # Codes are learned on all rows as a matter of course, and carry no more than names.
        found, slight = finder.declared(fit.on), False
        if kind_of(fit) != "vocabulary":
            using = [*getattr(fit, "using", ()), *_settings(fit.model)]
            slight = not found and getattr(fit, "slight", False)
            found = finder.find(fit.on, fit.labels, using)
        if found:
            subject = f"{name_of(fit, call)} was fitted on"
            yield Leak(cause_of(fit), severity_of(slight=slight), subject, found, fit.on)
    for event in events:
        if isinstance(event, Choice) and (found := finder.find(event.by, event.labels)):
            subject = f"the {event.what} of {name_of(event, call)} was chosen on"
            yield Leak(violations.EARLY_STOPPING, "error", subject, found, event.by)


def unexplained(call: Call, events: Sequence[Event], finder: Finder) -> dict[str | int, Found]:
    """Held-out rows in the arguments of a fit that its description did not read.

    The user's own estimator may stop early on its `eval_set`, or only log a score.
    """
    if (fit := learning_in(events)) is None:
        return {}
    known = {*(call.fetched or ()), *map(id, getattr(fit, "using", ()))}
    given: list[tuple[str | int, Any]] = [*enumerate(call.args), *call.kwargs.items()]
    return {
        which: found
        for which, value in given
        for table in _tables_in(value, known)
        if (found := finder.find(table, None))
    }


def _tables_in(value: Any, known: set[int], depth: int = 3) -> Iterator[Any]:
    if id(value) in known:
        return
    if values.is_table(value) or isinstance(value, values.MarkedList):
        yield value
    elif depth and isinstance(value, list | tuple | dict):
        for each in itertools.islice(value.values() if isinstance(value, dict) else value, 16):
            yield from _tables_in(each, known, depth - 1)


def name_of(event: Learning | Choice, call: Call) -> str:
    if isinstance(event, Fit) and event.what:
        return event.what
    if event.model is None or type(event.model).__module__.startswith("caulk."):
        return f"{call.function.__module__.partition('.')[0]}.{call.name}"
    return type(structure.learning_step(event.model)).__name__


def _settings(model: Any) -> list[Any]:
    """The marked numbers that were given to `model` as hyper-parameters."""
    state = getattr(model, "__dict__", {})
    return [v for name, v in state.items() if isinstance(v, MarkedNumber) and name[-1] != "_"]


def kind_of(event: Learning) -> str:
    if isinstance(event, Resample):
        return "transformer" if event.learns else "stateless"
    kind = str(getattr(event, "kind", "predictor"))
    # That the user's own estimator learns nothing is a guess, which a declared mark outweighs.
    is_guess = type(event.model).__module__.partition(".")[0] not in SUMMARIES.libraries
    return "vocabulary" if kind == "stateless" and is_guess else kind


def cause_of(event: Learning) -> Cause:
    kind = kind_of(event)
    if kind == "calibrator" or structure.calibrates(event.model):
        return violations.CALIBRATOR
    if kind in ("transformer", "vocabulary"):
        return violations.TRANSFORMER
    # A model of one other model's output is a calibrator, whatever its class.
    rescales = values.tag_of(event.on).predicted and width_of(event.on) == 1
    return violations.CALIBRATOR if rescales else violations.PREDICTOR
