"""The report of the look-ahead check."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import caulk.core.report
from caulk.core.errors import LeakError
from caulk.core.report import Section

FUTURE, LEAK, BYPASS = "reads-future", "undeclared-source", "clock-bypassed"
_KINDS = {FUTURE: "future", LEAK: "leak", BYPASS: "bypass"}


@dataclass(frozen=True)
class Finding(caulk.core.report.Finding):
    """A finding about one feature and one source, with its main evidence as attributes."""

    __hash__ = caulk.core.report.Finding.__hash__

    @property
    def feature(self) -> Any:
        """The feature's name, or `None` where the set of output rows is what leaks."""
        return self.evidence["feature"]

    @property
    def source(self) -> str:
        return str(self.evidence["source"])

    @property
    def kind(self) -> str:
        """`leak`, `future` or `bypass`."""
        return _KINDS[self.rule]

    @property
    def declared(self) -> bool:
        return bool(self.evidence["declared"])

    @property
    def moved(self) -> bool:
        return self.rule != BYPASS

    @property
    def max_abs_change(self) -> Any:
        """The largest change, or `None` for one that has no size, such as a value gone missing."""
        return self.evidence["max_abs_change"]


@dataclass(frozen=True, kw_only=True)
class Report(caulk.core.report.Report):
    """What moved with what.

    `matrix[feature][source]` is `read`, `untouched`, `leak`, `future`, `bypass` or `unchecked`.
    `calls` counts the calls of `compute` to the verdict, and `explain_calls` those after it.
    """

    check: str = "lookahead"
    features: Sequence[Hashable] = ()
    sources: Sequence[str] = ()
    matrix: Mapping[Hashable, Mapping[str, str]] = field(default_factory=dict)
    reach: Sequence[Mapping[str, Any]] = ()
    cuts: Sequence[Mapping[str, Any]] = ()
    rows: int | None = None
    row_key: Sequence[Hashable] = ()
    calls: int = 0
    explain_calls: int = 0
    notes: Sequence[str] = ()

    def _of(self, rule: str) -> list[Finding]:
        return [f for f in self.findings if f.rule == rule and isinstance(f, Finding)]

    @property
    def leaks(self) -> list[Finding]:
        """Features that moved with a source that they do not declare."""
        return self._of(LEAK)

    @property
    def future(self) -> list[Finding]:
        """Features that moved with rows not yet known."""
        return self._of(FUTURE)

    @property
    def bypassed(self) -> list[Finding]:
        """Features that declare a source yet ignore its clock, and that no probe has cleared."""
        return self._of(BYPASS)

    @property
    def clean(self) -> bool:
        """Whether the check ran, and found neither `leaks` nor `future`."""
        return not (self.leaks or self.future) and self.status != "incomplete"

    def raise_for_leaks(self) -> None:
        """Raise `LeakError` for `leaks` or `future`, or if the check is incomplete."""
        __tracebackhide__ = True
        if not self.clean:
            raise LeakError(self.summary(), self)

    def figures(self) -> dict[str, Any]:
        return {
            "features": self.features,
            "sources": self.sources,
            "matrix": self.matrix,
            "reach": self.reach,
            "cuts": self.cuts,
            "rows": self.rows,
            "row_key": self.row_key,
            "calls": self.calls,
            "explain_calls": self.explain_calls,
            "notes": self.notes,
        }

    def sections(self) -> list[Section]:
        rows = [
            [str(name), *(cells[s] for s in self.sources)] for name, cells in self.matrix.items()
        ]
        notes = [f"note: {note}" for note in self.notes]
        if not rows:
            return [Section("", lines=notes)] if notes else []
        header = ["feature", *map(str, self.sources)]
        return [Section("What each feature reads", header, rows, notes)]
