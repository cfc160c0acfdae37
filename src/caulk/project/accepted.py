"""The configured baseline, for a command or a test that runs outside `caulk check`."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from caulk.core.config import Config
from caulk.core.report import Finding, Report
from caulk.core.scripts import display_path
from caulk.project import baseline

R = TypeVar("R", bound=Report)


@dataclass(frozen=True)
class Accepted:
    name: str
    entries: Sequence[baseline.Entry]
    root: Path
    """The folder from which the baseline names files."""
    folder: Path
    """That from which the reports do."""
    is_missing: bool = False
    checks: Collection[str] = ()
    """The listed checks that this command is. Without any, all leaks in code are accepted."""

    @classmethod
    def configured(cls, config: Config, folder: Path) -> Accepted | None:
        setting = config.table.get("check", {}).get("baseline")
        if setting is None or config.path is None:
            return None
        if not isinstance(setting, str):
            raise config.error(f"baseline must name a file, not {setting!r}")
        root = config.path.parent
        file, name = root / setting, display_path(root / setting, root)
        if not file.exists():
            return cls(name, (), root, folder, is_missing=True)
        return cls(name, baseline.read(file, name), root, folder)

    def of_checks(self, names: Collection[str]) -> Accepted:
        return dataclasses.replace(self, checks=names)

    def _entry(self, finding: Finding) -> baseline.Entry:
        entry = baseline.entry_for("", finding)
        return {
            **entry,
            "file": entry["file"] and display_path(self.folder / entry["file"], self.root),
        }

    def apply(self, report: R) -> R:
        """`report` with the accepted findings waived, as `caulk check` would have it."""
        by_check: dict[str, list[baseline.Entry]] = {}
        for entry in self.entries:
            if entry["check"] in self.checks if self.checks else entry["code"]:
                by_check.setdefault(entry["check"], []).append({**entry, "check": ""})
        # An entry accepts one finding, however many checks have found that one.
        most: dict[str, list[baseline.Entry]] = {}
        for entries in by_check.values():
            for key, alike in baseline.by_key(entries).items():
                most[key] = max(most.get(key, []), alike, key=baseline.weight)
        return baseline.judged(report, most, self.name, self._entry)
