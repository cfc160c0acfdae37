"""The report as SARIF 2.1.0, for code scanning."""

from __future__ import annotations

import collections
import hashlib
import json
import os
import urllib.parse
from pathlib import Path
from typing import Any

from caulk import __version__
from caulk.core.plaintext import headline, printable, role_note
from caulk.core.report import Finding, Location, Report
from caulk.core.rules import all_rules
from caulk.core.scripts import display_path
from caulk.judge.report import MEANINGLESS
from caulk.project.identity import identity
from caulk.render.github import line_in_file

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LINE_NUMBERED = (".py", ".csv", ".tsv", ".txt", ".jsonl")


def render(report: Report) -> str:
    root = _repository()
    used = [finding.rule for finding in report.findings]
    rules = list(dict.fromkeys([*used, *(name for name in report.checked if name in all_rules())]))
    seen: collections.Counter[str] = collections.Counter()
    results = []
    for finding in report.findings:
        result = _result(finding, root)
        if finding.evidence.get("patched"):
            result["fixes"] = [_fix(report.figures()["patch"], root)]
        uri = [it["physicalLocation"]["artifactLocation"] for it in result.get("locations", ())]
        known = {**identity(finding), "file": uri}
        digest = hashlib.sha256(json.dumps(known, sort_keys=True).encode()).hexdigest()[:32]
        seen[digest] += 1
        # GitHub reads the first name only. Other viewers have known our findings by the second.
        names = ("primaryLocationLineHash", "caulkFinding/v1")
        prints = dict.fromkeys(names, f"{digest}:{seen[digest]}")
        results.append(
            {**result, "ruleIndex": rules.index(finding.rule), "partialFingerprints": prints}
        )
    notices = [] if report.is_complete else [("error", f"incomplete: {headline(report)}")]
    notices += [("warning", f"skipped {skipped}") for skipped in report.skipped]
    notices += [("note", MEANINGLESS)] if report.figures().get("quick") else []
    # GitHub ignores `suppressions`, and opens an alert for every result.
    notices += [
        ("note", f"waived {waiver.finding}: {waiver.reason or 'no reason given'}")
        for waiver in report.waived
        if waiver.finding
    ]
    run = {
        "tool": {
            "driver": {"name": "caulk", "version": __version__, "rules": list(map(_rule, rules))}
        },
        "invocations": [
            {
                "executionSuccessful": report.is_complete,
                "toolExecutionNotifications": [
                    {"level": level, "message": _message(text)} for level, text in notices
                ],
            }
        ],
        "results": results,
        "properties": {"check": report.check, "status": report.status},
    }
    log = {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2, allow_nan=False) + "\n"


def _repository() -> Path:
    here = Path.cwd()
    found = next((it for it in (here, *here.parents) if (it / ".git").exists()), None)
    return found or Path(os.environ.get("GITHUB_WORKSPACE") or here)


def _message(*lines: str) -> dict[str, str]:
    # In SARIF's plain text, `[text](target)` is a link, and `{0}` is a placeholder.
    text = "\n".join(map(printable, lines)).replace("](", "] (")
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _rule(name: str) -> dict[str, Any]:
    rule = all_rules().get(name)
    mistake = rule.mistake if rule else name
    repair = f"{mistake} {rule.repair}" if rule else name
    more = f"\n\nIt cannot see: {rule.blind_spots}\n\nMore: `caulk explain {name}`" if rule else ""
    return {
        "id": name,
        "name": name.title().replace("-", ""),
        "shortDescription": {"text": mistake},
        "fullDescription": {"text": repair},
        "help": {"text": repair + more, "markdown": repair + more},
    }


def _result(finding: Finding, root: Path) -> dict[str, Any]:
    lines = [finding.message]
    lines += [f"at {first}" for first in finding.locations[:1] if first.cell is not None]
    lines += [f"note: {note}" for note in finding.evidence.get("notes", ())]
    lines += [f"help: {finding.help}"] if finding.help else []
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": _message(*lines),
        "properties": {"count": int(finding.count)},
    }
    if finding.locations:
        first, *others = finding.locations
        result["locations"] = [_location(first, root)]
        result["relatedLocations"] = [
            {
                **_location(place, root),
                "id": number,
                "message": _message(role_note(place)),
            }
            for number, place in enumerate(others, 1)
        ]
    return result


def _fix(patch: dict[str, Any], root: Path) -> dict[str, Any]:
    """The whole patch, since only the whole of it has been run."""
    changes = [
        {
            "artifactLocation": _location(Location("", name), root)["physicalLocation"][
                "artifactLocation"
            ],
            "replacements": [
                {
                    "deletedRegion": {
                        "startLine": each["line"],
                        "startColumn": 1,
                        "endLine": each["line"] + each["lines"],
                        "endColumn": 1,
                    },
                    "insertedContent": {"text": each["text"]},
                }
                for each in patch["replacements"]
                if each["file"] == name
            ],
        }
        for name in patch["files"]
    ]
    return {"description": _message(*patch["steps"]), "artifactChanges": changes}


def _location(place: Location, root: Path) -> dict[str, Any]:
    path = display_path(place.file, root)
    if os.path.isabs(path):
        artifact = {"uri": Path(path).as_uri()}
    else:
        artifact = {"uri": urllib.parse.quote(os.fsencode(path)), "uriBaseId": "%SRCROOT%"}
    # Code scanning drops a result without a line, and a row of a Parquet file is not one.
    has_lines = place.code or place.cell or place.file.lower().endswith(_LINE_NUMBERED)
    line = line_in_file(place, Path(place.file)) if has_lines else None
    region = {"startLine": max(line or 1, 1)}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}
