"""A baseline: the findings that a project has accepted, so that only new ones fail."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from caulk.core.errors import InputError
from caulk.core.files import read_json, write_text
from caulk.core.plaintext import plural
from caulk.core.report import SEVERITIES, Finding, Waiver
from caulk.project.identity import identity
from caulk.project.report import Part

FORMAT = "caulk-baseline"
VERSION = 1

Entry = Mapping[str, Any]
_KEY: dict[str, Any] = {
    "check": str,
    "rule": str,
    "file": str | None,
    "code": str | None,
    "subject": dict,
}
_FIELDS = {**_KEY, "severity": str, "count": int | None}


def _entry(part: Part, finding: Finding) -> Entry:
    known = identity(finding)
    # For a line of code, `count` is how often it ran; for data, how many rows or groups leak.
    count = None if known["code"] else finding.count
    return {"check": part.name, **known, "severity": finding.severity, "count": count}


def _key(entry: Entry) -> str:
    return json.dumps([entry[name] for name in _KEY], sort_keys=True)


def _gravity(entry: Entry) -> tuple[int, int]:
    return -SEVERITIES.index(entry["severity"]), entry["count"] or 0


def _fault(entry: object) -> str | None:
    for name, kind in _FIELDS.items():
        if not isinstance(entry, dict) or name not in entry:
            return f"has no {name}"
        value = entry[name]
        if not isinstance(value, kind) or (name == "severity" and value not in SEVERITIES):
            return f"has {value!r} as its {name}"
    return None


def read(path: Path, name: str) -> list[Entry]:
    data = read_json(
        path,
        name,
        otherwise="is not a baseline, since it is not JSON",
        hint="look for a merge conflict, or delete the file and make it again",
    )
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f"{name} is not a caulk baseline", hint="name a new file to make one")
    if data.get("version") != VERSION:
        raise InputError(
            f"{name} has version {data.get('version')!r}, and this caulk reads version {VERSION}",
            hint="upgrade caulk" if type(data.get("version")) is int else "it must be a number",
        )
    entries = data.get("findings")
    for number, entry in enumerate(entries if isinstance(entries, list) else [None], 1):
        if fault := _fault(entry):
            raise InputError(
                f"finding {number} in {name} {fault}",
                hint="correct it, or delete the file and make it again",
            )
    return list(entries or ())


def write(path: Path, entries: Sequence[Entry]) -> None:
    data = {"format": FORMAT, "version": VERSION, "findings": entries}
    write_text(path, json.dumps(data, indent=2, ensure_ascii=False) + "\n")


def _unfinished(parts: Sequence[Part]) -> set[str]:
    return {part.name for part in parts if not part.report.is_complete}


def updated(old: Sequence[Entry], parts: Sequence[Part]) -> list[Entry]:
    """Today's findings. A check that stopped early keeps those that it may not have reached."""
    new = [_entry(part, finding) for part in parts for finding in part.report.findings]
    seen, unfinished = set(map(_key, new)), _unfinished(parts)
    kept = [entry for entry in old if entry["check"] in unfinished and _key(entry) not in seen]
    return sorted([*new, *kept], key=lambda entry: (_key(entry), _gravity(entry)))


def apply(entries: Sequence[Entry], parts: Sequence[Part], name: str) -> tuple[list[Part], int]:
    """The parts with the accepted findings waived, and how many entries are no longer found."""
    left: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=_gravity):
        left.setdefault(_key(entry), []).append(entry)
    judged = [_judge(part, left, name) for part in parts]
    unfinished = _unfinished(parts)
    return judged, sum(it["check"] not in unfinished for group in left.values() for it in group)


def _judge(part: Part, left: dict[str, list[Entry]], name: str) -> Part:
    findings, waived = [], list(part.report.waived)
    for finding in part.report.findings:
        now = _entry(part, finding)
        alike = left.get(_key(now), [])
        covering = [
            entry
            for entry in alike
            if all(old >= new for old, new in zip(_gravity(entry), _gravity(now), strict=True))
        ]
        if covering:
            alike.remove(covering[0])
            place = next(iter(finding.locations), None)
            waived.append(Waiver(f"accepted in {name}", place, finding))
        else:
            findings.append(_worsened(finding, alike.pop(), name) if alike else finding)
    return dataclasses.replace(part, report=part.report.replace(findings=findings, waived=waived))


def _worsened(finding: Finding, entry: Entry, name: str) -> Finding:
    if entry["count"] is not None and finding.count > entry["count"]:
        note = f"{name} accepts {plural(entry['count'], 'case')}, and there are {finding.count:,}"
    else:
        note = f"{name} accepts this only as a {entry['severity']}"
    notes = [*finding.evidence.get("notes", ()), note]
    return dataclasses.replace(finding, evidence={**finding.evidence, "notes": notes})
