"""Which rule is broken, and how surely, when something learns from held-out rows.

The judge of a trace and both guards ask here, so that one leak has one name.
"""

from __future__ import annotations

from caulk.core.report import Severity

RULE_OF = {
    "fit": "test-in-train",
    "resample": "test-in-train",
    "preprocessing": "fit-on-test",
    "statistic": "fit-on-test",
    "decision": "tuned-on-test",
}
"""The rule for each way of learning."""


def severity_of(*, slight: bool) -> Severity:
    """`slight` is for a step that learns little more than a vocabulary."""
    return "warning" if slight else "error"
