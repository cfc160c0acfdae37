"""Do these files share texts, images, near-copies or groups? See docs/overlap.md."""

from caulk.overlap.audit import check_overlap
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
    "Match",
    "MatchedRow",
    "Metric",
    "OverlapReport",
    "PairFigures",
    "SplitFigures",
    "check_overlap",
]
