"""`[tool.caulk]` in `pyproject.toml`: the project's checks, defaults, and each rule's severity."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from caulk.core.errors import InputError, did_you_mean
from caulk.core.report import SEVERITIES, Report, Waiver

R = TypeVar("R", bound=Report)

VERSION = 1
COMMANDS = ("run", "exec", "scan", "split", "clock", "overlap", "lookahead")
_SHARED = ("fail-on", "report", "color")
_OF_TRACING = ("group", "time", "plugin", "no-store")
_TABLES = ("rules", "check", "fix", "index", *COMMANDS)
_KEYS = ("version", "checks", *_SHARED, *_TABLES)


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    table: Mapping[str, Any] = field(default_factory=dict)

    def error(self, message: str, hint: str | None = None) -> InputError:
        return InputError(f"{self.path}: {message}", hint)

    def defaults(self, command: str) -> dict[str, Any]:
        """Option defaults for one command, by the options' long names."""
        shared = {key: self.table[key] for key in _SHARED if key in self.table}
        own = dict(self.table.get(command, {}))
        if command == "run":
            # Version 1 had this key, for what is now always so.
            own.pop("keep-parallel", None)
        if command == "fix":
            traced = self.defaults("run").items()
            shared |= {key: value for key, value in traced if key in _OF_TRACING}
        return {**shared, **own}

    def apply(self, report: R) -> R:
        """Give each finding its configured severity. A rule that is off is listed as waived."""
        severities = self.table.get("rules", {})
        if not any(finding.rule in severities for finding in report.findings):
            return report
        findings, waived = [], list(report.waived)
        for finding in report.findings:
            severity = severities.get(finding.rule, finding.severity)
            if severity == "off":
                waived.append(Waiver("turned off in [tool.caulk.rules]", finding=finding))
            else:
                findings.append(dataclasses.replace(finding, severity=severity))
        return report.replace(findings=findings, waived=waived)


def load_config(start: Path | None = None) -> Config:
    """The nearest `[tool.caulk]` at or above `start`, within the same repository."""
    folder = (start or Path.cwd()).absolute()
    for parent in (folder, *folder.parents):
        path = parent / "pyproject.toml"
        if path.is_file() and (table := _read(path)) is not None:
            return _validated(Config(path, table))
        if (parent / ".git").exists():
            break
    return Config()


def _read(path: Path) -> Any:
    try:
        data = path.read_bytes()
        if b"caulk" not in data.replace(b"\0", b""):
            return None
        import tomllib

        tool = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8", hint="TOML must be saved as UTF-8") from error
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
    return tool.get("caulk") if isinstance(tool, dict) else None


def _validated(config: Config) -> Config:
    from caulk.core.rules import all_rules

    if not isinstance(config.table, dict):
        raise config.error("tool.caulk must be a table")
    version = config.table.get("version", VERSION)
    if version != VERSION or version is True:
        raise config.error(
            f"[tool.caulk] has version {version!r}, and this caulk reads version {VERSION}",
            hint="upgrade caulk" if type(version) is int else "it must be a number",
        )
    for key, value in config.table.items():
        if key not in _KEYS:
            raise config.error(f"unknown key {key!r} in [tool.caulk]", did_you_mean(key, _KEYS))
        if key in _TABLES and not isinstance(value, dict):
            hint = "the list of checks is named checks" if key == "check" else None
            raise config.error(f"tool.caulk.{key} must be a table, not {value!r}", hint)
    for rule, severity in config.table.get("rules", {}).items():
        if rule not in all_rules():
            hint = did_you_mean(rule, all_rules())
            raise config.error(f"unknown rule {rule!r} in [tool.caulk.rules]", hint)
        if severity not in (*SEVERITIES, "off"):
            hint = "choose from 'error', 'warning', 'note', 'off'"
            raise config.error(f"{severity!r} is not a severity for {rule}", hint)
    return config
