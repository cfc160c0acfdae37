"""The report of a guard."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from caulk.core.plaintext import plural, shortened
from caulk.core.report import Report, Section


@dataclass(frozen=True, kw_only=True)
class HoldoutReport(Report):
    """`marks` lists the held-out sets, and `reported` the figures that went through `report`."""

    check: str = "holdout"
    marks: Sequence[Mapping[str, Any]] = ()
    reported: Sequence[Mapping[str, Any]] = ()
    fits: int = 0
    """How many fits were checked."""

    def figures(self) -> dict[str, Any]:
        return {"marks": self.marks, "reported": self.reported, "fits": self.fits}

    def sections(self) -> list[Section]:
        sections = []
        if self.reported:
            rows = [
                [each["name"], _shown(value), each["location"]]
                for each in self.reported
                for value in each["values"]
            ]
            sections.append(Section("Reported", ("figure", "value", "at"), rows))
        if self.marks:
            rows = [
                [each["name"], _shown(each["rows"]), each["location"] + _times(each["count"])]
                for each in self.marks
            ]
            closing = [f"{plural(self.fits, 'fit')} checked"]
            sections.append(Section("Held out", ("name", "rows", "marked at"), rows, closing))
        return sections


def _times(count: int) -> str:
    return f" ({count:,} times)" if count > 1 else ""


def _shown(value: Any) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else "" if value is None else str(value)
    return shortened(text)
