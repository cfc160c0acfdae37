"""A report that was read back from JSON."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from caulk.core.report import Finding, Location, Report, Section, Skipped, Waiver
from caulk.core.strict_json import to_json


@dataclass(frozen=True, kw_only=True)
class StoredReport(Report):
    stored_figures: Mapping[str, Any] = field(default_factory=dict)
    stored_sections: Sequence[Section] = ()

    def figures(self) -> dict[str, Any]:
        return dict(self.stored_figures)

    def sections(self) -> list[Section]:
        return list(self.stored_sections)


def dump(report: Report) -> dict[str, Any]:
    """`to_dict()`, and beside it what only the formats for people show."""
    data = report.to_dict()
    findings = [*report.findings, *(waiver.finding for waiver in report.waived)]
    dumped = [*data["findings"], *(waiver["finding"] for waiver in data["waived"])]
    for finding, entry in zip(findings, dumped, strict=True):
        if finding:
            entry["locations"] = [dataclasses.asdict(place) for place in finding.locations]
    return to_json({**data, "sections": report.sections()})  # type: ignore[no-any-return]


def load(data: Mapping[str, Any]) -> StoredReport:
    """The report that `dump` or `to_dict` gave `data` for."""
    return StoredReport(
        check=data["check"],
        findings=[_finding(entry) for entry in data["findings"]],
        checked=data["checked"],
        skipped=[Skipped(entry["check"], entry["reason"]) for entry in data["skipped"]],
        waived=[
            Waiver(
                entry["reason"],
                entry["location"] and _location(entry["location"]),
                entry["finding"] and _finding(entry["finding"]),
            )
            for entry in data["waived"]
        ],
        incomplete=data["incomplete"],
        fail_on=data["fail_on"],
        stored_figures=data["figures"],
        stored_sections=[Section(**entry) for entry in data.get("sections", ())],
    )


def _location(entry: Mapping[str, Any]) -> Location:
    return Location(entry["role"], entry["file"], entry["line"], entry["cell"], entry.get("code"))


def _finding(entry: Mapping[str, Any]) -> Finding:
    return Finding(
        entry["rule"],
        entry["severity"],
        entry["message"],
        entry["help"],
        entry["count"],
        [_location(place) for place in entry["locations"]],
        entry["evidence"],
    )
