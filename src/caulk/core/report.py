"""The report that every check returns."""

from __future__ import annotations

import dataclasses
import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from caulk.core.errors import InputError, LeakError, did_you_mean
from caulk.core.strict_json import to_json

SCHEMA = 1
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


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a check found, what it checked, and what it had to skip.

    A check subclasses this, adds its figures as fields, and overrides `figures` and `sections`.
    `incomplete` holds the reason why the check as a whole cannot count as passed, if any.
    """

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

    def figures(self) -> dict[str, Any]:
        """The check's own figures, as they appear under `figures` in JSON."""
        return {}

    def sections(self) -> list[Section]:
        """The check's own tables and closing lines, for every format that people read."""
        return []

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, such as `fail_on="warning"`."""
        return dataclasses.replace(self, **changes)

    def summary(self) -> str:
        """The report as plain text."""
        from caulk.core.plaintext import layout, unstyled

        return unstyled(layout(self))

    def __str__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str | None:
        """What Jupyter shows. Without jinja2 there is none, and it shows `_repr_pretty_`."""
        if importlib.util.find_spec("jinja2") is None:
            return None
        # The renderers depend on this module, so one is looked up only when Jupyter asks.
        return str(importlib.import_module("caulk.render.html").fragment(self))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        # IPython would take a subclass's generated `__repr__` before our `_repr_pretty_`.
        return {"text/plain": self.summary()}

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.summary())

    def to_dict(self) -> dict[str, Any]:
        """The report as strict JSON data; this is what `--report FILE.json` writes."""
        return {
            "schema": SCHEMA,
            "check": self.check,
            "status": self.status,
            "ok": self.ok,
            "findings": to_json(self.findings),
            "checked": to_json(self.checked),
            "skipped": to_json(self.skipped),
            "waived": to_json(self.waived),
            "incomplete": self.incomplete,
            "fail_on": self.fail_on,
            "figures": to_json(self.figures()),
        }

    def raise_if_failed(self) -> None:
        """Raise `LeakError` unless the status is `pass`."""
        __tracebackhide__ = True
        if not self.ok:
            raise LeakError(self.summary(), self)
