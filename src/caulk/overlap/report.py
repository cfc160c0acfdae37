"""The report of `caulk overlap`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from caulk.core.plaintext import plural
from caulk.core.report import Report, Section


@dataclass(frozen=True, kw_only=True)
class MatchedRow:
    """`file` is the split's name where it is a frame. `excerpt` is up to 300 characters."""

    split: str
    file: str
    row: int
    id: str | None
    label: str | None
    excerpt: str
    image: str | None = None
    """A small copy of the row's image, as a `data:` address."""

    def __str__(self) -> str:
        return f"{self.file} row {self.row}" + ("" if self.id is None else f" (id {self.id})")


@dataclass(frozen=True, kw_only=True)
class Match:
    """A later row and the earlier row closest to it.

    `kind` is `exact`, `near`, `contained` or `semantic`, and `similarity` is then 1, the Jaccard
    similarity, the share of the document that the text makes up, or the cosine.
    """

    kind: str
    similarity: float
    train: MatchedRow
    test: MatchedRow


@dataclass(frozen=True, kw_only=True)
class SplitFigures:
    name: str
    files: Sequence[str]
    rows: int
    empty: int
    """Rows without text, or without an image that can be read, which match nothing."""
    missing_groups: Mapping[str, int]
    unreadable: Sequence[Mapping[str, Any]] = ()
    """The first 1,000 such images: `file`, `row`, `name` and `reason`."""


@dataclass(frozen=True, kw_only=True)
class PairFigures:
    """An earlier split against a later one. Counts are of test rows; `None` is not measured."""

    train: str
    test: str
    train_rows: int
    test_rows: int
    exact: int | None
    near: int | None
    """Includes the exact copies."""
    shared_groups: int | None
    """Values on both sides, over all group columns."""
    contained: int | None
    semantic: int | None
    """Rows that only the model matched."""
    label_conflicts: int | None
    matching_pairs: Mapping[str, int]
    """Pairs of rows, by kind: the lines in the file of matches."""
    histogram: Sequence[Mapping[str, Any]]
    """Those pairs in bins of 0.01: `kind`, `similarity` (the lower edge) and `pairs`."""


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """A mean over some rows, and its 95% interval. Too few rows give `None`."""

    rows: int
    value: float | None
    low: float | None
    high: float | None

    def __str__(self) -> str:
        if self.value is None:
            return "no rows"
        interval = "" if self.low is None else f" ({_figure(self.low)} to {_figure(self.high)})"
        return f"{_figure(self.value)}{interval}, {plural(self.rows, 'row')}"


@dataclass(frozen=True, kw_only=True)
class Metric:
    """`metric` is the `accuracy` of the predictions in `column`, or the `mean` of its scores."""

    test: str
    metric: str
    column: str
    all: Estimate
    matched: Estimate
    unmatched: Estimate


@dataclass(frozen=True, kw_only=True)
class CleanedFile:
    source: str
    file: str
    dropped: int


@dataclass(frozen=True, kw_only=True)
class OverlapReport(Report):
    check: str = "overlap"
    pairs: Sequence[PairFigures] = ()
    splits: Sequence[SplitFigures] = ()
    matches: Sequence[Match] = ()
    """A sample: up to 200 of each kind for each pair of splits, spread over the similarities."""
    matches_total: int = 0
    """How many there would be without that limit."""
    kernel: str = ""
    """`c` or `python`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    """What was assumed or passed over in reading the files."""
    metrics: Sequence[Metric] = ()
    cleaned: Sequence[CleanedFile] = ()

    def figures(self) -> dict[str, Any]:
        return {
            "pairs": self.pairs,
            "splits": self.splits,
            "matches": self.matches,
            "matches_total": self.matches_total,
            "matches_capped": self.matches_total > len(self.matches),
            "kernel": self.kernel,
            "settings": self.settings,
            "notes": self.notes,
            "metrics": self.metrics,
            "cleaned": self.cleaned,
        }

    def sections(self) -> list[Section]:
        counts = ("train_rows", "test_rows", "exact", "near", "contained", "semantic")
        shown = [
            name
            for name in (*counts, "shared_groups", "label_conflicts")
            if any(getattr(pair, name) is not None for pair in self.pairs)
        ]
        rows = [
            [pair.train, pair.test, *(_count(getattr(pair, name)) for name in shown)]
            for pair in self.pairs
        ]
        kernel = f"kernel: {self.kernel}"
        if self.kernel == "python":
            kernel += " (the C kernel, built when caulk is installed with a compiler, is faster)"
        return [
            Section(
                "Test rows that match" + " (near includes exact)" * ("near" in shown),
                ["train", "test", *(name.replace("_", " ") for name in shown)],
                rows,
            ),
            *map(_metric_section, self.metrics),
            *([_cleaned_section(self.cleaned)] if self.cleaned else []),
            Section("", lines=[*(f"note: {note}" for note in self.notes), kernel]),
        ]


def _metric_section(metric: Metric) -> Section:
    return Section(
        f"{metric.metric.capitalize()} of {metric.column!r} in {metric.test} (95% interval)",
        lines=[
            f"all rows:         {metric.all}",
            f"with a match:     {metric.matched}",
            f"without a match:  {metric.unmatched}",
        ],
    )


def _cleaned_section(files: Sequence[CleanedFile]) -> Section:
    lines = [f"{it.file} is {it.source} less {plural(it.dropped, 'row')}" for it in files[:10]]
    if rest := files[10:]:
        dropped = plural(sum(it.dropped for it in rest), "row")
        lines.append(f"and {plural(len(rest), 'more file')}, less {dropped}")
    return Section("Written without the matches", lines=lines)


def _figure(value: float | None) -> str:
    return f"{value:.3f}" if not value or 0.01 <= abs(value) < 1e6 else f"{value:.3g}"


def _count(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"
