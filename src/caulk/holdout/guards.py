"""The guard."""

from __future__ import annotations

import threading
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

    status: Status
    ok: bool
    findings: Sequence[Finding]
    errors: list[Finding]
    warnings: list[Finding]
    checked: Sequence[str]
    skipped: Sequence[Skipped]
    waived: Sequence[Waiver]

    def __init__(self, action: Action = "raise") -> None:
        if action not in _ACTIONS:
            raise InputError(f"action cannot be {action!r}", did_you_mean(action, _ACTIONS))
        self.action = action
        self.ledger = Ledger(places.here())
        self._watcher: watch.Watcher | None = None

    def __enter__(self) -> Self:
        places.adopt_caller()
        join_tracer()
        if self._watcher:
            raise InputError("this guard is already open", hint="make another with guard()")
        self._open(len(watch.watchers), self, threading.current_thread())
        return self

    def open_for_the_run(self) -> None:
        """Open it around every other guard and thread, where `current_guard` does not see it."""
        self._open(0, None, threading.main_thread())

    def _open(self, depth: int, shown: Guard | None, thread: threading.Thread) -> None:
        self._watcher = watch.Watcher(self.ledger, self.action == "raise", shown, thread)
        watch.watchers.insert(depth, self._watcher)
        self.ledger.saw(marks.matched_marks())
        hooks.acquire()

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        __tracebackhide__ = True
        watcher, self._watcher = self._watcher, None
        assert watcher
        watch.watchers.remove(watcher)
        hooks.release()
        if kind is None and watcher.raises and watcher.owed:
            raise self.ledger.error(watcher.owed)

    def __getattr__(self, name: str) -> Any:
        if name not in Guard.__annotations__:
            raise AttributeError(f"a guard has no attribute {name!r}")
        return getattr(self.report, name)

    def __repr__(self) -> str:
        return f"<Guard action={self.action!r}: {self.status}, {len(self.violations)} violations>"

    @property
    def violations(self) -> list[Violation]:
        """One for each line and kind, in the order in which they first happened."""
        return [finding for finding in self.findings if isinstance(finding, Violation)]

    @property
    def report(self) -> HoldoutReport:
        """What has been seen so far, as the report that every check returns."""
        return self.ledger.report()

    @property
    def reported(self) -> list[dict[str, Any]]:
        """Each figure given to `report`: name, location, count, `values`, and the last `value`."""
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
        declared.tracer.join()
