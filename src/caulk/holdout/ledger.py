"""What one guard has seen, grouped by place."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from caulk.core import declared
from caulk.core.errors import LeakError
from caulk.core.plaintext import finding_lines, unstyled
from caulk.core.report import Finding, Location, Report, Severity, Skipped, Waiver
from caulk.core.scripts import display_path
from caulk.core.waivers import apply_waivers
from caulk.holdout import violations
from caulk.holdout.marks import Mark
from caulk.holdout.places import Place
from caulk.holdout.reports import HoldoutReport
from caulk.holdout.violations import Cause, Violation

NOTHING_MARKED = "nothing was marked as held out, so nothing was checked; mark it with taint()"


class Incident(NamedTuple):
    """One violation as it happens. The first of `places` is the line to change."""

    cause: Cause
    severity: Severity
    message: str
    marks: Sequence[Mark]
    places: Sequence[Place]
    evidence: Mapping[str, Any]


class Permit(NamedTuple):
    reason: str
    place: Place | None


Key = tuple[Permit | None, Place, Cause | None, Severity]


@dataclasses.dataclass
class _Entry:
    first: Finding
    marks: Sequence[Mark]
    count: int = 0

    @property
    def finding(self) -> Finding:
        evidence = dict(self.first.evidence)
        if "kind" in evidence:
            times = f", {self.count:,} times at this line" if self.count > 1 else ""
            evidence["notes"] = [evidence["kind"] + times]
        return dataclasses.replace(self.first, count=self.count, evidence=evidence)


class Ledger:
    def __init__(self, opened_at: Place | None) -> None:
        self.opened_at = opened_at or Place("<unknown>", 0)
        self.fits = 0
        self.gaps: dict[Skipped, None] = {}
        self.permits: dict[Permit, None] = {}
        self._folder = os.getcwd() if declared.tracer is None else declared.tracer.folder
        self._tracer = declared.tracer
        self._lock = threading.RLock()
        self._entries: dict[Key, _Entry] = {}
        self._comments: dict[Any, Permit | None] = {}
        self._serials: set[int] = set()
        self._marks: dict[Any, dict[str, Any]] = {}
        self._reported: dict[Any, dict[str, Any]] = {}

    def locate(self, role: str, place: Place | None) -> Location:
        place = place or self.opened_at
        if self._tracer and (known := self._tracer.locate(role, *place)):
            return known  # type: ignore[no-any-return]
        file = place.file if place.file.startswith("<") else display_path(place.file, self._folder)
        return Location(role, file, place.line, code=place.code)

    def saw(self, marks: Sequence[Mark]) -> None:
        with self._lock:
            for mark in marks:
                if mark.serial not in self._serials:
                    self._serials.add(mark.serial)
                    self._tally(self._marks, mark.name, mark.place)["rows"] = mark.length

    def reported(self, name: str, value: Any, place: Place | None) -> None:
        with self._lock:
            entry = self._tally(self._reported, name, place)
            entry["value"] = value
            entry.setdefault("values", []).append(value)

    def _tally(self, table: dict[Any, dict[str, Any]], name: str, place: Place | None) -> Any:
        if (name, place) not in table:
            table[name, place] = {"name": name, "location": str(self.locate("", place)), "count": 0}
        table[name, place]["count"] += 1
        return table[name, place]

    def _count(self, key: Key, marks: Sequence[Mark], make: Callable[[], Finding]) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = _Entry(make(), marks)
            self._entries[key].count += 1

    def dropped(self, message: str, marks: Sequence[Mark], place: Place | None) -> None:
        def note() -> Finding:
            at, evidence = [self.locate("cause", place)], {"marks": names(marks)}
            advice = violations.DROPPED_HELP
            return Finding(violations.DROPPED, "note", message, advice, 1, at, evidence)

        self._count((None, place or self.opened_at, None, "note"), marks, note)

    def violated(self, incident: Incident, permit: Permit | None) -> Key | None:
        """Record an incident, and return its key unless it is waived."""
        place = incident.places[0] if incident.places else self.opened_at
        permit = permit or self._comment(place, incident.cause)
        key = permit, place, incident.cause, incident.severity
        self._count(key, incident.marks, lambda: self._violation(incident, place))
        return None if permit else key

    def _comment(self, place: Place, cause: Cause) -> Permit | None:
        """The `# caulk: ignore[...]` comment that covers this line, if any."""
        if (place, cause) not in self._comments:
            at = Location("cause", place.file, place.line, code=place.code)
            probe = Report(check="", findings=[Finding(cause.rule, "error", "", locations=[at])])
            self._comments[place, cause] = None
            for waiver in apply_waivers(probe).waived:
                line = (waiver.location and waiver.location.line) or place.line
                self._comments[place, cause] = Permit(waiver.reason, Place(place.file, line))
        return self._comments[place, cause]

    def _violation(self, incident: Incident, place: Place) -> Violation:
        cause, severity, message, marks, places, more = incident
        split = next((mark.place for mark in marks if mark.place), None)
        locations = [
            self.locate("cause", place),
            *([self.locate("split", split)] if split else []),
            *(self.locate("caller", caller) for caller in places[1:]),
        ]
        evidence = {"kind": cause.kind, "cause": cause.name, "marks": names(marks), **more}
        return Violation(cause.rule, severity, message, cause.help, 1, locations, evidence)

    def include(self, other: Ledger, concerns: Callable[[Sequence[Mark]], bool]) -> None:
        """Take over what `other` saw. `concerns` is asked about the marks of each finding."""
        for key, entry in other._entries.items():
            if concerns(entry.marks):
                self._entries.setdefault(key, entry)
        if concerns(()):
            self.gaps |= other.gaps
            self.permits |= other.permits
            self._marks = other._marks | self._marks
            self._reported = other._reported | self._reported

    def error(self, key: Key) -> LeakError:
        violation = self._entries[key].finding
        error = LeakError(unstyled(finding_lines(violation)), self.report())
        error.violation = violation  # type: ignore[attr-defined]
        return error

    def report(self) -> HoldoutReport:
        with self._lock:
            groups: dict[Permit | None, list[Finding]] = {it: [] for it in self.permits.copy()}
            for (permit, *_), entry in self._entries.items():
                groups.setdefault(permit, []).append(entry.finding)
            return HoldoutReport(
                findings=sorted(groups.get(None, ()), key=lambda it: it.severity == "note"),
                checked=violations.RULES if self._marks else (),
                skipped=list(self.gaps),
                waived=[
                    Waiver(permit.reason, self.locate("waiver", permit.place), finding)
                    for permit, findings in groups.items()
                    if permit
                    for finding in findings or (None,)
                ],
                incomplete=None if self._marks else NOTHING_MARKED,
                marks=[dict(entry) for entry in self._marks.values()],
                reported=[{**it, "values": it["values"][:]} for it in self._reported.values()],
                fits=self.fits,
            )


def names(marks: Sequence[Mark]) -> list[str]:
    return list(dict.fromkeys(mark.name for mark in marks))


def named(marks: Sequence[Mark]) -> str:
    """The marks as a message names them."""
    listed = names(marks)
    return " and ".join(listed) if len(listed) < 4 else f"{listed[0]} and {len(listed) - 1} others"
