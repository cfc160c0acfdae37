"""Do the sides of a split share rows, subjects, samples or time?

Start with `audit_split`, or `audit_cv` for a cross-validation and `audit_temporal_split` for
simulation runs. The plot is in `caulk.splits.plot`.
"""

from caulk.core.errors import LeakError as LeakageError
from caulk.core.report import Finding as Violation
from caulk.splits.appendix import experiment_report, experiment_report_dict
from caulk.splits.arguments import PARADIGMS as VALID_PARADIGMS
from caulk.splits.audit import audit_split
from caulk.splits.build import WindowedKFold, WindowedPartition, split_windowed
from caulk.splits.capacity import (
    covariance_dimension_ratio,
    dimensionality_report,
    independent_capacity,
)
from caulk.splits.clock import ClockReport, audit_temporal_split
from caulk.splits.cv import CVReport, audit_cv
from caulk.splits.duplicates import check_duplicates, fingerprint_rows
from caulk.splits.guard import guard_fit, guarded, is_guarded, unguard
from caulk.splits.ledger import assess_once, reset_assessments
from caulk.splits.lint import lint_pipeline
from caulk.splits.permutation import (
    PermutationResult,
    permutation_test_group_overlap,
    permutation_test_temporal_overlap,
)
from caulk.splits.report import AuditReport
from caulk.splits.runs import RunMeta
from caulk.splits.stats import GroupOverlapStats, TemporalOverlapStats
from caulk.splits.variance import pair_variance_ratio

VALID_SPLIT_PARADIGMS = VALID_PARADIGMS

__all__ = [
    "VALID_PARADIGMS",
    "VALID_SPLIT_PARADIGMS",
    "AuditReport",
    "CVReport",
    "ClockReport",
    "GroupOverlapStats",
    "LeakageError",
    "PermutationResult",
    "RunMeta",
    "TemporalOverlapStats",
    "Violation",
    "WindowedKFold",
    "WindowedPartition",
    "assess_once",
    "audit_cv",
    "audit_split",
    "audit_temporal_split",
    "check_duplicates",
    "covariance_dimension_ratio",
    "dimensionality_report",
    "experiment_report",
    "experiment_report_dict",
    "fingerprint_rows",
    "guard_fit",
    "guarded",
    "independent_capacity",
    "is_guarded",
    "lint_pipeline",
    "pair_variance_ratio",
    "permutation_test_group_overlap",
    "permutation_test_temporal_overlap",
    "reset_assessments",
    "split_windowed",
    "unguard",
]
