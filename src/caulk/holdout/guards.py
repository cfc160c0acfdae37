"""The guard."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Self

from caulk.core import declared
from caulk.core.errors import InputError, did_you_mean
from caulk.core.report import Finding, Skipped, Status, Waiver
from caulk.holdout import hooks, marks, places, violations, watch
from caulk.holdout.ledger import Ledger
from caulk.holdout.reports import HoldoutReport
from caulk.holdout.violations import Violation

Action = Literal["raise", "record"]

_ACTIONS = ("raise", "record")


class Guard:
    """Watches marked data while it is open. It can be read like its `report` at any time."""

    def __init__(self, action: Action = "raise") -> None:
        if action not in _ACTIONS:
            raise InputError(f"action cannot be {action!r}", did_you_mean(action, _ACTIONS))
        self.action = action
        self._ledger = Ledger(places.here())
        self._open: list[watch.Watcher] = []

    def __enter__(self) -> Self:
        places.adopt_caller()
        join_tracer()
        watcher = watch.Watcher(self._ledger, raises=self.action == "raise", guard=self)
        if self._open:
            raise InputError("this guard is already open", hint="make another with guard()")
        self._open.append(watcher)
        watch.watchers.append(watcher)
        self._ledger.saw(marks.matched_marks())
        hooks.acquire()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        __tracebackhide__ = True
        watcher = self._open.pop()
        watch.watchers.remove(watcher)
        hooks.release()
        if kind is None and watcher.raises and watcher.owes:
            raise watch.error_for(self.violations[0], self._ledger)

    def __repr__(self) -> str:
        return f"<Guard action={self.action!r}: {self.status}, {len(self.violations)} violations>"

    @property
    def violations(self) -> list[Violation]:
        """One for each line and kind, in the order in which they first happened."""
        return self._ledger.violations()

    @property
    def report(self) -> HoldoutReport:
        """What has been seen so far, as the report that every check returns."""
        return self._ledger.report()

    @property
    def status(self) -> Status:
        return self.report.status

    @property
    def ok(self) -> bool:
        return self.report.ok

    @property
    def findings(self) -> Sequence[Finding]:
        return self.report.findings

    @property
    def errors(self) -> list[Finding]:
        return self.report.errors

    @property
    def warnings(self) -> list[Finding]:
        return self.report.warnings

    @property
    def checked(self) -> Sequence[str]:
        return self.report.checked

    @property
    def skipped(self) -> Sequence[Skipped]:
        return self.report.skipped

    @property
    def waived(self) -> Sequence[Waiver]:
        return self.report.waived

    @property
    def reported(self) -> list[dict[str, Any]]:
        """The latest value of each figure given to `report`: name, value, location, count."""
        return [dict(entry) for entry in self.report.reported]

    @property
    def allowed(self) -> list[dict[str, Any]]:
        """Each `allow` and declared metric: reason, location, and the violations suppressed."""
        grouped: dict[tuple[str, str], list[Finding]] = {}
        for waiver in self.waived:
            found = grouped.setdefault((waiver.reason, str(waiver.location)), [])
            found += [waiver.finding] if waiver.finding else []
        return [
            {"reason": reason, "location": location, "suppressed": found}
            for (reason, location), found in grouped.items()
        ]

    @property
    def events(self) -> list[dict[str, Any]]:
        """The notes on dropped marks: kind, detail, taint_names, location, count."""
        return [
            {
                "kind": "taint-erased" if note.evidence["marks"] else "untainted-report",
                "detail": note.message,
                "taint_names": note.evidence["marks"],
                "location": str(note.locations[0]),
                "count": note.count,
            }
            for note in self.findings
            if note.rule == violations.DROPPED
        ]

    def summary(self) -> str:
        return self.report.summary()

    def to_dict(self) -> dict[str, Any]:
        return self.report.to_dict()

    to_json = to_dict

    def raise_if_failed(self) -> None:
        __tracebackhide__ = True
        self.report.raise_if_failed()


def join_tracer() -> None:
    """Under the tracer, keep a guard open for the rest of the run."""
    if declared.tracer is not None:
        from caulk.holdout.traced import join

        join(declared.tracer)
