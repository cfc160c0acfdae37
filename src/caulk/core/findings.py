"""What a report is made of: findings, their places, and what was checked or skipped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from caulk.core.errors import InputError, did_you_mean
from caulk.core.strict_json import to_json

MAX_LOCATIONS = 4

Severity = Literal["error", "warning", "note"]
Status = Literal["pass", "fail", "incomplete"]
FailOn = Literal["error", "warning", "never"]

SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
_FAILING: dict[str, tuple[str, ...]] = {
    "error": ("error",),
    "warning": ("error", "warning"),
    "never": (),
}
_LEAKFENCE_CHECKS = {
    "shared-row": "index_overlap",
    "shared-group": "group_overlap",
    "window-overlap": "temporal_overlap",
    "duplicate-rows": "duplicate_rows",
    "fit-beyond-train": "global_preprocessing",
    "fit-on-test": "global_preprocessing",
    "test-in-train": "global_preprocessing",
}


@dataclass(frozen=True)
class Location:
    """A place in the user's code or data. `code` is that line's text, for display only."""

    role: str
    file: str
    line: int | None = None
    cell: int | None = None
    code: str | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        cell = f":cell {self.cell}" if self.cell is not None else ""
        line = f":{self.line}" if self.line is not None else ""
        return f"{self.file}{cell}{line}"

    def to_dict(self) -> dict[str, Any]:
        return {"role": self.role, "file": self.file, "cell": self.cell, "line": self.line}


@dataclass(frozen=True)
class Finding:
    """One cause: what was observed, where, and the repair. The first location is to change."""

    rule: str
    severity: Severity
    message: str
    help: str = ""
    count: int = 1
    locations: Sequence[Location] = ()
    evidence: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "locations", tuple(self.locations[:MAX_LOCATIONS]))

    @property
    def check(self) -> str:
        """leakfence's name for the rule, where it has one, or else `rule`."""
        return _LEAKFENCE_CHECKS.get(self.rule, self.rule)

    @property
    def details(self) -> Mapping[str, Any]:
        """leakfence's name for `evidence`."""
        return self.evidence

    def __str__(self) -> str:
        return f"{self.severity}[{self.rule}]: {self.message}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "rule": self.rule,
            "severity": self.severity,
            "message": self.message,
            "help": self.help,
            "count": int(self.count),
            "locations": to_json(self.locations),
            "evidence": to_json(self.evidence),
        }


def column_evidence(names: Sequence[str]) -> dict[str, Any]:
    """The evidence that names the columns of a leak which was traced to a line of code.

    `traced` says that the finding is known by that line, whichever columns pass through it.
    """
    named = {"column": names[0]} if len(names) == 1 else {"columns": list(names)}
    return {**named, "traced": True} if names else {}


@dataclass(frozen=True)
class Skipped:
    """Something that was not checked, and why."""

    check: str
    reason: str

    def __str__(self) -> str:
        return f"{self.check}: {self.reason}"


@dataclass(frozen=True)
class Waiver:
    """A finding that the user set aside, with their reason and the place where they gave it."""

    reason: str
    location: Location | None = None
    finding: Finding | None = None


@dataclass(frozen=True)
class Section:
    """A check's own part of the summary: a small table, lines of text, or both."""

    title: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    lines: Sequence[str] = ()
    diff: Sequence[str] = ()
    """The lines of a unified diff, which come before `lines`."""


@dataclass(frozen=True, kw_only=True)
class Results:
    """The data of a report, and the status that follows from it."""

    check: str
    findings: Sequence[Finding] = ()
    checked: Sequence[str] = ()
    skipped: Sequence[Skipped] = ()
    waived: Sequence[Waiver] = ()
    incomplete: str | None = None
    fail_on: FailOn = "error"

    def __post_init__(self) -> None:
        if self.fail_on not in _FAILING:
            hint = did_you_mean(self.fail_on, _FAILING)
            raise InputError(f"fail_on cannot be {self.fail_on!r}", hint)
        for name in ("findings", "checked", "skipped", "waived"):
            object.__setattr__(self, name, list(getattr(self, name)))

    @property
    def status(self) -> Status:
        if any(finding.severity in _FAILING[self.fail_on] for finding in self.findings):
            return "fail"
        return "pass" if self.is_complete else "incomplete"

    @property
    def is_complete(self) -> bool:
        """Whether the check came to its end and checked something, whatever it found."""
        return bool(self.checked) and not self.incomplete

    @property
    def ok(self) -> bool:
        return self.status == "pass"

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    def sections(self) -> list[Section]:
        """The check's own tables and closing lines, for every format that people read."""
        return []
