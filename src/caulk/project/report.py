"""The report of `caulk check`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from caulk.core.plaintext import headline, plural
from caulk.core.report import SEVERITIES, Finding, Report, Section, Skipped, Status


@dataclass(frozen=True)
class Part:
    """One of the project's checks. `refused` says that its input was bad."""

    name: str
    command: Sequence[str]
    report: Report
    refused: bool = False

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "command": list(self.command), "report": self.report.to_dict()}


@dataclass(frozen=True, kw_only=True)
class ProjectReport(Report):
    """All the parts' findings, each with its part's name as `evidence["part"]`."""

    check: str = "check"
    parts: Sequence[Part] = ()
    notes: Sequence[str] = ()

    @property
    def status(self) -> Status:
        # Each part has a `fail_on` of its own.
        statuses = {part.report.status for part in self.parts}
        return "fail" if "fail" in statuses else "pass" if statuses == {"pass"} else "incomplete"

    def figures(self) -> dict[str, Any]:
        return {"parts": self.parts, "notes": self.notes}

    def overview(self) -> Section:
        rows = [(part.name, part.report.status, headline(part.report)) for part in self.parts]
        notes = [f"note: {note}" for note in self.notes]
        return Section("Checks", ("check", "status", ""), rows, notes)

    def sections(self) -> list[Section]:
        titled = [
            dataclasses.replace(section, title=f"{part.name}: {section.title}")
            if section.title
            else section
            for part in self.parts
            for section in part.report.sections()
        ]
        return [*titled, self.overview()]


def _named(finding: Finding, name: str) -> Finding:
    notes = [*finding.evidence.get("notes", ()), f"found by: {name}"]
    return dataclasses.replace(finding, evidence={**finding.evidence, "part": name, "notes": notes})


def join(parts: Sequence[Part], notes: Sequence[str] = ()) -> ProjectReport:
    findings = [_named(finding, part.name) for part in parts for finding in part.report.findings]
    unfinished = sum(not part.report.is_complete for part in parts)
    return ProjectReport(
        findings=sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)),
        checked=list(dict.fromkeys(rule for part in parts for rule in part.report.checked)),
        skipped=[
            Skipped(skipped.check, f"{skipped.reason} ({part.name})")
            for part in parts
            for skipped in part.report.skipped
        ],
        waived=[
            dataclasses.replace(it, finding=it.finding and _named(it.finding, part.name))
            for part in parts
            for it in part.report.waived
        ],
        incomplete=f"{unfinished} of {plural(len(parts), 'check')} could not be completed"
        if unfinished
        else None,
        parts=parts,
        notes=notes,
    )
