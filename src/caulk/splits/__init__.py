"""Do the sides of a split share rows, subjects, samples or time?

Start with `audit_split`, or `audit_cv` for a cross-validation and `audit_temporal_split` for
simulation runs. The plot is in `caulk.splits.plot`.
"""

from caulk.core.errors import LeakError as LeakageError
from caulk.core.report import Finding as Violation
from caulk.splits._appendix import experiment_report, experiment_report_dict
from caulk.splits._arguments import PARADIGMS as VALID_PARADIGMS
from caulk.splits._audit import audit_split
from caulk.splits._build import WindowedKFold, WindowedPartition, split_windowed
from caulk.splits._capacity import (
    covariance_dimension_ratio,
    dimensionality_report,
    independent_capacity,
)
from caulk.splits._clock import ClockReport, audit_temporal_split
from caulk.splits._cv import CVReport, audit_cv
from caulk.splits._duplicates import check_duplicates, fingerprint_rows
from caulk.splits._guard import guard_fit, guarded, is_guarded, unguard
from caulk.splits._ledger import assess_once, reset_assessments
from caulk.splits._lint import lint_pipeline
from caulk.splits._permutation import (
    PermutationResult,
    permutation_test_group_overlap,
    permutation_test_temporal_overlap,
)
from caulk.splits._report import AuditReport
from caulk.splits._runs import RunMeta
from caulk.splits._stats import GroupOverlapStats, TemporalOverlapStats
from caulk.splits._variance import pair_variance_ratio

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
