"""What one guard has seen, grouped by place."""

from __future__ import annotations

import dataclasses
import os
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from caulk.core import declared
from caulk.core.report import Finding, Location, Report, Skipped, Waiver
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
    message: str
    marks: Sequence[Mark]
    places: Sequence[Place]
    evidence: Mapping[str, Any]


class Permit(NamedTuple):
    reason: str
    place: Place | None


class Ledger:
    def __init__(self, opened_at: Place | None) -> None:
        self.opened_at = opened_at or Place("<unknown>", 0)
        self.fits = 0
        self.gaps: dict[Skipped, None] = {}
        self._folder = os.getcwd() if declared.tracer is None else declared.tracer.folder
        self._tracer = declared.tracer
        self._lock = threading.RLock()
        self._violations: dict[Any, Violation] = {}
        self._notes: dict[Place, Finding] = {}
        self._waived: dict[Permit, dict[Any, Violation]] = {}
        self._comments: dict[Any, Permit | None] = {}
        self._counts: dict[Any, int] = {}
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
                    entry = {"name": mark.name, "rows": mark.length}
                    self._tally(self._marks, mark.place, entry)

    def reported(self, name: str, value: Any, place: Place | None) -> None:
        with self._lock:
            self._tally(self._reported, place, {"name": name, "value": value})

    def _tally(self, table: dict[Any, Any], place: Place | None, entry: dict[str, Any]) -> None:
        known = table.get((entry["name"], place))
        location = known["location"] if known else str(self.locate("", place))
        count = known["count"] + 1 if known else 1
        table[entry["name"], place] = {**entry, "location": location, "count": count}

    def permitted(self, permit: Permit) -> None:
        with self._lock:
            self._waived.setdefault(permit, {})

    def dropped(self, message: str, marks: Sequence[Mark], place: Place | None) -> None:
        place = place or self.opened_at
        with self._lock:
            self._counts[place] = self._counts.get(place, 0) + 1
            if place not in self._notes:
                self._notes[place] = Finding(
                    violations.DROPPED,
                    "note",
                    message,
                    violations.DROPPED_HELP,
                    locations=[self.locate("cause", place)],
                    evidence={"marks": names(marks)},
                )

    def violated(self, incident: Incident, permit: Permit | None) -> Violation | None:
        """Record an incident, and return it as a violation unless it is waived."""
        place = incident.places[0] if incident.places else self.opened_at
        key = place, incident.cause
        with self._lock:
            permit = permit or self._comment(place, incident.cause)
            table = self._violations if permit is None else self._waived.setdefault(permit, {})
            self._counts[permit, key] = self._counts.get((permit, key), 0) + 1
            if key not in table:
                table[key] = self._violation(incident, place)
            return table[key] if permit is None else None

    def _comment(self, place: Place, cause: Cause) -> Permit | None:
        """The `# caulk: ignore[...]` comment that covers this line, if any."""
        if (place, cause) not in self._comments:
            at = Location("cause", place.file, place.line, code=place.code)
            probe = Report(check="", findings=[Finding(cause.rule, "error", "", locations=[at])])
            self._comments[place, cause] = next(
                (
                    Permit(waiver.reason, Place(place.file, waiver.location.line or place.line))
                    for waiver in apply_waivers(probe).waived
                    if waiver.location
                ),
                None,
            )
        return self._comments[place, cause]

    def _violation(self, incident: Incident, place: Place) -> Violation:
        cause = incident.cause
        split = next((mark.place for mark in incident.marks if mark.place), None)
        locations = [
            self.locate("cause", place),
            *([self.locate("split", split)] if split else []),
            *(self.locate("caller", caller) for caller in incident.places[1:]),
        ]
        evidence = {"kind": cause.kind, "cause": cause.name, "marks": names(incident.marks)}
        evidence.update(incident.evidence)
        return Violation(cause.rule, "error", incident.message, cause.help, 1, locations, evidence)

    def _counted(self, permit: Permit | None, table: Mapping[Any, Violation]) -> list[Violation]:
        counted = []
        for key, violation in table.items():
            count = self._counts[permit, key]
            notes = [violation.kind + (f", {count:,} times at this line" if count > 1 else "")]
            evidence = {**violation.evidence, "notes": notes}
            counted.append(dataclasses.replace(violation, count=count, evidence=evidence))
        return counted

    def violations(self) -> list[Violation]:
        with self._lock:
            return self._counted(None, self._violations)

    def report(self) -> HoldoutReport:
        with self._lock:
            notes = [dataclasses.replace(n, count=self._counts[p]) for p, n in self._notes.items()]
            waived = [
                Waiver(permit.reason, self.locate("waiver", permit.place), finding)
                for permit, table in self._waived.items()
                for finding in self._counted(permit, table) or (None,)
            ]
            return HoldoutReport(
                findings=[*self.violations(), *notes],
                checked=violations.RULES if self._marks else (),
                skipped=list(self.gaps),
                waived=waived,
                incomplete=None if self._marks else NOTHING_MARKED,
                marks=list(self._marks.values()),
                reported=list(self._reported.values()),
                fits=self.fits,
            )


def names(marks: Sequence[Mark]) -> list[str]:
    return list(dict.fromkeys(mark.name for mark in marks))


def named(marks: Sequence[Mark]) -> str:
    """The marks as a message names them."""
    listed = names(marks)
    return " and ".join(listed) if len(listed) < 4 else f"{listed[0]} and {len(listed) - 1} others"
