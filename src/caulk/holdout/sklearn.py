"""Helpers for scikit-learn."""

from __future__ import annotations

from typing import Any

from caulk.core import declared
from caulk.core.errors import require
from caulk.holdout.api import mark_all

__all__ = ["tainted_train_test_split"]


def tainted_train_test_split(*arrays: Any, **options: Any) -> list[Any]:
    """scikit-learn's `train_test_split`, with each test half marked as held out."""
    __tracebackhide__ = True
    selection = require("sklearn.model_selection", "this split", package="scikit-learn")
    if declared.tracer is None:
        parts: list[Any] = selection.train_test_split(*arrays, **options)
    else:
        parts = declared.tracer.call(selection.train_test_split, arrays, options)
    names: list[str | None] = [f"test half of array {n}" for n in range(1, len(arrays) + 1)]
    if len(arrays) <= 2:
        names = list(("X_test", "y_test")[: len(arrays)])
    parts[1::2] = mark_all(parts[1::2], names)
    return parts
