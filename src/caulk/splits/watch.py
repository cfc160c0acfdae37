"""Put the calls of a guarded object before the holdout guard's engine."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.core.report import Finding, Location
from caulk.data.fingerprints import from_text, row_fingerprints
from caulk.flow.calls import Callee
from caulk.holdout import fits
from caulk.libraries import Call, Event, Fit
from caulk.splits.arguments import whole_number
from caulk.splits.columns import row_count
from caulk.splits.wording import row_evidence, share

_REPAIR = "split first, then fit on the training rows only"


def _events(call: Call) -> list[Event]:
    kind = type(call.receiver)
    events = fits.events_of(Callee(kind, "", call.name), call)
    if any(isinstance(event, fits.Learning) for event in events):
        return events
    # To guard an object is to say that its fit methods learn from their first argument.
    data = call.argument(0, call.kwargs.get("X", call.kwargs.get("x")))
    predicts = hasattr(kind, "predict") or not hasattr(kind, "transform")
    return [Fit(call.receiver, data, kind="predictor" if predicts else "transformer")]


class Watch:
    """The engine's `Finder` for rows that are known only by their fingerprints."""

    def __init__(self, n_train: int | None, prints: Iterable[str] | None, strict: bool) -> None:
        if n_train is None and prints is None:
            raise InputError("there is nothing to watch for", "pass n_train or test_fingerprints")
        self.n_train = None if n_train is None else whole_number(n_train, "n_train", 0)
        self.held_out = None if prints is None else np.unique(from_text(prints))
        self.strict = strict
        self.findings: list[Finding] = []

    def find(self, data: Any, labels: Any = None, using: Sequence[Any] = ()) -> fits.Found | None:
        if self.held_out is None:
            return None
        rows = np.isin(row_fingerprints(data), self.held_out)
        return fits.Found((), rows) if rows.any() else None

    declared = find

    def _findings(self, call: Call) -> Iterator[Finding]:
        name, events = f"{type(call.receiver).__name__}.{call.name}", _events(call)
        fit = fits.learning_in(events)
        try:
            if fit and self.n_train is not None and (count := row_count(fit.on)) > self.n_train:
                said = (
                    f"{name} was given {count:,} rows, and the training side has {self.n_train:,}"
                )
                counts = {"rows": count, "n_train": self.n_train}
                yield Finding("fit-beyond-train", "warning", said, _REPAIR, evidence=counts)
            for leak in fits.leaks(call, events, self):
                assert leak.found.rows is not None
                rows, count = np.flatnonzero(leak.found.rows), len(leak.found.rows)
                said = f"{share(len(rows), count, 'rows')} given to {name} are held-out rows"
                advice = _REPAIR if fit and leak.data is fit.on else leak.cause.help
                found = {"of": count, **row_evidence(rows, "matched_rows")}
                yield Finding(leak.cause.rule, leak.severity, said, advice, evidence=found)
            for which in fits.unexplained(call, events, self):
                said = f"argument {which!r} of {name} holds held-out rows, which may affect the fit"
                yield Finding("unchecked-fit", "warning", said, "pass validation rows there")
        except InputError as problem:
            said = f"the rows given to {name} were not checked: {problem.message}"
            yield Finding("unchecked-fit", "warning", said, problem.hint or "")

    def see(self, call: Call, place: Location) -> Finding | None:
        """Record what is wrong with the call, and return the finding to raise, if any."""
        found = [dataclasses.replace(each, locations=[place]) for each in self._findings(call)]
        for finding in found:
            for at, known in enumerate(self.findings):
                if (known.message, known.locations) == (finding.message, finding.locations):
                    self.findings[at] = dataclasses.replace(known, count=known.count + 1)
                    break
            else:
                self.findings.append(finding)
        return next((each for each in found if self.strict and each.severity == "error"), None)
