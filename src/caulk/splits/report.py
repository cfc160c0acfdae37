"""The report of a split audit."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.core.plaintext import plural
from caulk.core.report import Finding, Report, Section
from caulk.core.strict_json import to_json
from caulk.data.intervals import Array, Spans
from caulk.splits.arguments import whole_number
from caulk.splits.rows import among
from caulk.splits.stats import GroupOverlapStats, TemporalOverlapStats
from caulk.splits.timeline import window_timeline
from caulk.splits.windows import Kind
from caulk.splits.wording import percent

Culprits = Callable[[], Array]
"""Finds rows of one side that break a rule. It must pickle."""


@dataclass(frozen=True)
class Comparison:
    """The figures of two sides. `None` was not measured."""

    sides: tuple[str, str]
    index_overlap_count: int | None = None
    subject_overlap_count: int | None = None
    session_overlap_count: int | None = None
    temporal_overlap_rate: float | None = None
    max_window_overlap: float | None = None
    shared_groups: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SplitReport(Report):
    """A report that also answers to leakfence's name for its findings."""

    @property
    def violations(self) -> Sequence[Finding]:
        return self.findings


@dataclass(frozen=True, kw_only=True)
class AuditReport(SplitReport):
    """What `audit_split` found. The named figures compare train with test.

    `comparisons` has them for every two sides, and `clock_scope` says what was taken to have a
    clock of its own.
    """

    check: str = "split"
    paradigm: str | None = None
    sizes: Mapping[str, int] = field(default_factory=dict)
    clock_scope: str | None = None
    comparisons: Sequence[Comparison] = ()
    group_stats: GroupOverlapStats | None = None
    temporal_stats: TemporalOverlapStats | None = None
    notes: Sequence[str] = ()
    _indices: Mapping[str, Array] = field(default_factory=dict, repr=False, compare=False)
    _culprits: Mapping[str, list[Culprits]] = field(default_factory=dict, repr=False, compare=False)
    _spans: Mapping[str, Spans] = field(default_factory=dict, repr=False, compare=False)
    _clocks: Array | None = field(default=None, repr=False, compare=False)
    _kind: Kind = field(default="number", repr=False, compare=False)
    _rounding: float = field(default=0, repr=False, compare=False)

    @property
    def _main(self) -> Comparison:
        sides = ("train", "test")
        return next((it for it in self.comparisons if it.sides == sides), Comparison(sides))

    @property
    def index_overlap_count(self) -> int | None:
        return self._main.index_overlap_count

    @property
    def subject_overlap_count(self) -> int | None:
        return self._main.subject_overlap_count

    @property
    def temporal_overlap_rate(self) -> float | None:
        return self._main.temporal_overlap_rate

    @property
    def max_window_overlap(self) -> float | None:
        return self._main.max_window_overlap

    @property
    def test_idx(self) -> list[int]:
        """The test rows, as positions."""
        return list(self._indices["test"].tolist())

    @property
    def timeline(self) -> dict[str, Any] | None:
        """Each recording's spans by side, and where they overlap, at a bounded size."""
        if not any(self._spans.values()):
            return None
        return window_timeline(
            self._spans, self._clocks, self.clock_scope, self._kind, self._rounding
        )

    def clean_test_idx(self) -> list[int]:
        """`test_idx` without the rows that have a part in any error."""
        return self._clean("test")

    def clean_train_idx(self) -> list[int]:
        """`train_idx` without the rows that have a part in any error."""
        return self._clean("train")

    def clean_val_idx(self) -> list[int]:
        """`val_idx` without the rows that have a part in any error."""
        if "validation" not in self._indices:
            raise InputError("this split has no validation side", hint="pass val_idx")
        return self._clean("validation")

    def _clean(self, side: str) -> list[int]:
        rows = self._indices[side]
        dropped = np.zeros(len(rows), bool)
        for find in self._culprits.get(side, ()):
            dropped |= among(rows, find())
        return list(rows[~dropped].tolist())

    def figures(self, max_pairs: int | None = 1000) -> dict[str, Any]:
        groups, windows = self.group_stats, self.temporal_stats
        limit = None if max_pairs is None else max(whole_number(max_pairs, "max_pairs", 0), 1000)
        return {
            "paradigm": self.paradigm,
            "sizes": dict(self.sizes),
            "clock_scope": self.clock_scope,
            "index_overlap_count": self.index_overlap_count,
            "subject_overlap_count": self.subject_overlap_count,
            "temporal_overlap_rate": self.temporal_overlap_rate,
            "max_window_overlap": self.max_window_overlap,
            "group_stats": groups.to_dict(max_ids=limit) if groups else None,
            "temporal_stats": windows.to_dict(max_pairs) if windows else None,
            "comparisons": to_json(self.comparisons),
            "timeline": self.timeline,
            "notes": list(self.notes),
        }

    def to_dict(self, max_pairs: int | None = 1000) -> dict[str, Any]:
        """The report as strict JSON data, with at most `max_pairs` pairs; `None` gives all."""
        common = Report.to_dict(self.replace(temporal_stats=None, group_stats=None, _spans={}))
        return {**common, "figures": self.figures(max_pairs)}

    def sections(self) -> list[Section]:
        sizes = ", ".join(plural(size, f"{side} row") for side, size in self.sizes.items())
        labels = [" and ".join(comparison.sides) for comparison in self.comparisons]
        header, rows = comparison_table("sides", labels, self.comparisons)
        title = f"Sides ({sizes}; {self.paradigm})" if self.paradigm else f"Sides ({sizes})"
        return [Section(title, header, rows, self.notes)]


def comparison_table(
    heading: str, labels: Sequence[str], comparisons: Sequence[Comparison]
) -> tuple[list[str], list[list[str]]]:
    """A row for each comparison, and a column for each figure that was measured."""
    if not comparisons:
        return [], []
    figures = [
        {
            "shared rows": (it.index_overlap_count, ","),
            "shared subjects": (it.subject_overlap_count, ","),
            "shared sessions": (it.session_overlap_count, ","),
            **{f"shared {name} ids": (count, ",") for name, count in it.shared_groups.items()},
            "windows overlapping": (it.temporal_overlap_rate, "%"),
            "worst overlap": (it.max_window_overlap, "%"),
        }
        for it in comparisons
    ]
    cells = [
        {
            name: percent(value) if form == "%" else format(value, form)
            for name, (value, form) in row.items()
            if value is not None
        }
        for row in figures
    ]
    names = list(dict.fromkeys(name for row in cells for name in row))
    rows = [
        [label, *(row.get(n, "-") for n in names)] for label, row in zip(labels, cells, strict=True)
    ]
    return [heading, *names], rows
