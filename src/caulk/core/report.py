"""The report that every check returns."""

from __future__ import annotations

import dataclasses
import importlib.util
from dataclasses import dataclass
from typing import Any, Self

from caulk.core.errors import LeakError
from caulk.core.findings import (
    SEVERITIES,
    FailOn,
    Finding,
    Location,
    Results,
    Section,
    Severity,
    Skipped,
    Status,
    Waiver,
)
from caulk.core.plaintext import layout, unstyled
from caulk.core.strict_json import to_json

__all__ = [
    "SCHEMA",
    "SEVERITIES",
    "FailOn",
    "Finding",
    "Location",
    "Report",
    "Section",
    "Severity",
    "Skipped",
    "Status",
    "Waiver",
]

SCHEMA = 1


@dataclass(frozen=True, kw_only=True)
class Report(Results):
    """What a check found, what it checked, and what it had to skip.

    A check subclasses this, adds its figures as fields, and overrides `figures` and `sections`.
    `incomplete` holds the reason why the check as a whole cannot count as passed, if any.
    """

    def figures(self) -> dict[str, Any]:
        """The check's own figures, as they appear under `figures` in JSON."""
        return {}

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, such as `fail_on="warning"`."""
        return dataclasses.replace(self, **changes)

    def summary(self) -> str:
        """The report as plain text."""
        return unstyled(layout(self))

    def __str__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str | None:
        """What Jupyter shows. Without jinja2 there is none, and it shows `_repr_pretty_`."""
        if importlib.util.find_spec("jinja2") is None:
            return None
        # The renderers depend on this module, so one is looked up only when Jupyter asks.
        return str(importlib.import_module("caulk.render.html").fragment(self))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        # IPython would take a subclass's generated `__repr__` before our `_repr_pretty_`.
        return {"text/plain": self.summary()}

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.summary())

    def to_dict(self) -> dict[str, Any]:
        """The report as strict JSON data; this is what `--report FILE.json` writes."""
        return {
            "schema": SCHEMA,
            "check": self.check,
            "status": self.status,
            "ok": self.ok,
            "findings": to_json(self.findings),
            "checked": to_json(self.checked),
            "skipped": to_json(self.skipped),
            "waived": to_json(self.waived),
            "incomplete": self.incomplete,
            "fail_on": self.fail_on,
            "figures": to_json(self.figures()),
        }

    def raise_if_failed(self) -> None:
        """Raise `LeakError` unless the status is `pass`."""
        __tracebackhide__ = True
        if not self.ok:
            raise LeakError(self.summary(), self)
