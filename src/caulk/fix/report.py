"""The report of `caulk fix`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from caulk.core.findings import Section
from caulk.core.plaintext import plural
from caulk.fix.files import Change, as_patch
from caulk.judge.report import RunReport


@dataclass(frozen=True, kw_only=True)
class FixReport(RunReport):
    changes: Mapping[str, Change] = field(default_factory=dict)
    steps: Sequence[str] = ()
    """What the patch does."""
    patch_reason: str = ""
    """Why there is no patch, or why it leaves a finding."""
    is_applied: bool = False
    is_command: bool = False
    """Its script is a command, which was given with `--exec`."""
    after: RunReport | None = field(default=None, compare=False, repr=False)
    """The report on the patched code."""

    def figures(self) -> dict[str, Any]:
        patch = {
            "steps": self.steps,
            "files": list(self.changes),
            "diff": as_patch(self.changes).decode(errors="replace"),
            "replacements": [each for c in self.changes.values() for each in c.replacements()],
            "applied": self.is_applied,
        }
        return {
            **super().figures(),
            "patch": patch if self.changes else None,
            "patch_reason": self.patch_reason or None,
        }

    def sections(self) -> list[Section]:
        lines = [f"{step}." for step in self.steps]
        if self.changes:
            count = sum(bool(each.evidence.get("patched")) for each in self.findings)
            total = plural(len(self.findings), "finding")
            lines.append(f"caulk has run this patch. It repairs {count} of {total}.")
            hint = "--apply changes the files; --patch FILE keeps the patch for git apply."
            applied = f"Applied to {', '.join(self.changes)}. This report, and its last line, are "
            applied += "of the code before the patch: run your check again to see it pass."
            lines.append(applied if self.is_applied else hint)
        if self.patch_reason:
            lines.append(f"No patch{' for the others' * bool(self.changes)}: {self.patch_reason}.")
        diff = [line for change in self.changes.values() for line in change.shown()]
        return [*super().sections(), *([Section("Patch", lines=lines, diff=diff)] if lines else [])]
