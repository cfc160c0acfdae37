"""Where the holdout guard meets the test runner and the tracer, none of which imports another.

pytest imports this in every run, so it imports nothing.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

owner: object = None
"""The test, fixture or test module that is running, and so owns the marks that are made now."""

is_shared = False
"""The owner is a module or a fixture that outlives a test."""

on_import: Callable[[], None] | None = None
"""Called once `caulk.holdout` has been imported."""

in_reach: set[object] | None = None
"""Under pytest, the owners whose marks are matched by content."""

tracer: Any = None
"""The tracer's side of the link (`caulk.tracer.declared.Link`), while code is being traced."""
