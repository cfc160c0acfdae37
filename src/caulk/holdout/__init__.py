"""Mark the test set once, and fail the moment it steers anything.

X_test, y_test = taint(X_test, "X_test"), taint(y_test, "y_test")
with guard():
    model.fit(X_train, y_train)
    accuracy = report("accuracy", model.score(X_test, y_test))
"""

from caulk.core import declared
from caulk.core.errors import LeakError
from caulk.holdout import sklearn
from caulk.holdout.api import (
    allow,
    allow_metric,
    assert_leakfree,
    current_guard,
    fold,
    guard,
    is_tainted,
    release,
    report,
    taint,
    taints,
)
from caulk.holdout.arrays import MarkedArray as TaintedArray
from caulk.holdout.guards import Guard
from caulk.holdout.marks import Mark as Taint
from caulk.holdout.reports import HoldoutReport
from caulk.holdout.violations import DECISION_ON_EVAL, FIT_ON_EVAL, SELECT_ON_EVAL, Violation

__all__ = [
    "DECISION_ON_EVAL",
    "FIT_ON_EVAL",
    "SELECT_ON_EVAL",
    "Guard",
    "HoldoutReport",
    "LeakError",
    "Taint",
    "TaintedArray",
    "Violation",
    "allow",
    "allow_metric",
    "assert_leakfree",
    "current_guard",
    "fold",
    "guard",
    "is_tainted",
    "release",
    "report",
    "sklearn",
    "taint",
    "taints",
]

if declared.on_import is not None:
    declared.on_import()
