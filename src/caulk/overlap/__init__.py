"""Do these files share texts, images, near-copies or groups? See docs/overlap.md."""

from caulk.overlap.audit import check_overlap
from caulk.overlap.index.building import IndexReport, build_index
from caulk.overlap.report import (
    CleanedFile,
    Estimate,
    Match,
    MatchedRow,
    Metric,
    OverlapReport,
    PairFigures,
    SplitFigures,
)

__all__ = [
    "CleanedFile",
    "Estimate",
    "IndexReport",
    "Match",
    "MatchedRow",
    "Metric",
    "OverlapReport",
    "PairFigures",
    "SplitFigures",
    "build_index",
    "check_overlap",
]
