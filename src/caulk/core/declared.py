"""Where the holdout guard meets the test runner and the tracer, none of which imports another.

pytest imports this in every run, so it imports nothing.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

owner: object = None
"""The test, fixture or test module that is running, and so owns the marks that are made now."""

in_reach: set[object] | None = None
"""During a test, the owners whose marks are matched by content."""

tracer: Any = None
"""The tracer's side of the link (`caulk.tracer.declared.Link`), while code is being traced."""
