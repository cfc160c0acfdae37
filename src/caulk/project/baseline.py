"""A baseline: the findings that a project has accepted, so that only new ones fail."""

from __future__ import annotations

import dataclasses
import functools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from caulk.core.errors import InputError
from caulk.core.files import OutputFile, read_json
from caulk.core.plaintext import plural
from caulk.core.report import SEVERITIES, Finding, Report, Waiver
from caulk.project.identity import identity
from caulk.project.report import Part

FORMAT = "caulk-baseline"
VERSION = 2

R = TypeVar("R", bound=Report)
Entry = Mapping[str, Any]
_KEY: dict[str, Any] = {
    "check": str,
    "rule": str,
    "file": str | None,
    "code": str | None,
    "subject": dict,
}
_FIELDS = {**_KEY, "severity": str, "count": int | None, "size": dict | None, "causes": list | None}
_GROWN = {
    "rows": "{old:,} leaked rows, and there are {new:,}",
    "rivals": "a choice among {old:,}, and there are {new:,} candidates",
    "labels": "this only without the labels, and now they are used",
    "reach": "reading {old:,} seconds or steps ahead, and it now reads {new:,}",
    "to_the_end": "reading a limited time ahead, and it now reads to the end of the data",
}


def _size(evidence: Mapping[str, Any]) -> dict[str, float]:
    """The figures of a finding in which more is worse. `_GROWN` words each."""
    reach = evidence.get("reach") or {}
    figures = {
        # How many rows of a feature change depends on where the probe happened to cut.
        "rows": None if "feature" in evidence else evidence.get("rows"),
        "rivals": evidence.get("rivals"),
        "labels": evidence.get("used_labels"),
        # A reach to the end grows with the data, and is as bad as it gets.
        "reach": None if reach.get("to_the_end") else reach.get("amount"),
        "to_the_end": reach.get("to_the_end"),
    }
    return {name: value for name, value in figures.items() if isinstance(value, int | float)}


def entry_for(check: str, finding: Finding) -> Entry:
    known, evidence = identity(finding), finding.evidence
    causes = [evidence["step"]] if "step" in evidence else []
    causes += evidence.get("columns", ()) if "feature" in evidence else ()
    return {
        "check": check,
        **known,
        "severity": finding.severity,
        # For a line of code, `count` is how often it ran; for data, how many rows or groups leak.
        "count": None if known["code"] else finding.count,
        "size": _size(evidence),
        "causes": sorted(map(str, causes)),
    }


def _key(entry: Entry) -> str:
    return json.dumps([entry[name] for name in _KEY], sort_keys=True)


def _gravity(entry: Entry) -> tuple[int, int, list[tuple[str, float]]]:
    size = sorted((entry["size"] or {}).items())
    return -SEVERITIES.index(entry["severity"]), entry["count"] or 0, size


def _growth(old: Entry, new: Entry) -> str | None:
    """What `old` accepts that `new` goes beyond, if anything."""
    if SEVERITIES.index(new["severity"]) < SEVERITIES.index(old["severity"]):
        return f"this only as a {old['severity']}"
    if old["count"] is not None and (new["count"] or 0) > old["count"]:
        return f"{plural(old['count'], 'case')}, and there are {new['count']:,}"
    for name, accepted in (old["size"] or {}).items():
        if name in new["size"] and new["size"][name] > accepted:
            return _GROWN[name].format(old=accepted, new=new["size"][name])
    if old["causes"] and (others := [it for it in new["causes"] if it not in old["causes"]]):
        return f"this for {', '.join(map(str, old['causes']))}, not for {', '.join(others)}"
    return None


def unmeasured(entries: Sequence[Entry]) -> int:
    """How many leaks in code were accepted by version 1, which kept no size for them."""
    return sum(entry["size"] is None and entry["count"] is None for entry in entries)


def _fault(entry: object) -> str | None:
    for name, kind in _FIELDS.items():
        if not isinstance(entry, dict) or name not in entry:
            return f"has no {name}"
        value = entry[name]
        if (
            not isinstance(value, kind)
            or (name == "severity" and value not in SEVERITIES)
            or (name == "size" and value and not {*map(type, value.values())} <= {bool, int, float})
        ):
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
    if data.get("version") not in (1, VERSION):
        raise InputError(
            f"{name} has version {data.get('version')!r}, and this caulk reads up to {VERSION}",
            hint="upgrade caulk" if type(data.get("version")) is int else "it must be a number",
        )
    entries = data.get("findings")
    for number, entry in enumerate(entries if isinstance(entries, list) else [None], 1):
        if data["version"] == 1 and isinstance(entry, dict):
            entry.update(size=None, causes=None)
        if fault := _fault(entry):
            raise InputError(
                f"finding {number} in {name} {fault}",
                hint="correct it, or delete the file and make it again",
            )
    return list(entries or ())


def write(file: OutputFile, entries: Sequence[Entry]) -> None:
    data = {"format": FORMAT, "version": VERSION, "findings": entries}
    file.write_text(json.dumps(data, indent=2, ensure_ascii=False) + "\n")


def _unfinished(parts: Sequence[Part]) -> set[str]:
    return {part.name for part in parts if not part.report.is_complete}


def updated(
    old: Sequence[Entry], parts: Sequence[Part], left_out: Iterable[str] = ()
) -> list[Entry]:
    """Today's findings. A check that was left out or stopped early keeps its old ones."""
    new = [entry_for(part.name, finding) for part in parts for finding in part.report.findings]
    seen, unfinished = set(map(_key, new)), {*_unfinished(parts), *left_out}
    kept = [entry for entry in old if entry["check"] in unfinished and _key(entry) not in seen]
    return sorted([*new, *kept], key=lambda entry: (_key(entry), _gravity(entry)))


def by_key(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    """The entries of each finding, the slightest first."""
    found: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=_gravity):
        found.setdefault(_key(entry), []).append(entry)
    return found


def weight(alike: Sequence[Entry]) -> tuple[int, Any]:
    """Greater for the entries of one finding that accept more."""
    return len(alike), alike and _gravity(alike[-1])


def apply(entries: Sequence[Entry], parts: Sequence[Part], name: str) -> tuple[list[Part], int]:
    """The parts with the accepted findings waived, and how many entries are no longer found."""
    left, done = by_key(entries), []
    for part in parts:
        report = judged(part.report, left, name, functools.partial(entry_for, part.name))
        done.append(dataclasses.replace(part, report=report))
    unfinished = _unfinished(parts)
    return done, sum(it["check"] not in unfinished for group in left.values() for it in group)


def judged(
    report: R, left: dict[str, list[Entry]], name: str, as_entry: Callable[[Finding], Entry]
) -> R:
    """`report` with the findings waived that an entry covers. That entry is taken from `left`."""
    findings, waived = [], list(report.waived)
    for finding in report.findings:
        now = as_entry(finding)
        alike = left.get(_key(now), [])
        if covering := [entry for entry in alike if not _growth(entry, now)]:
            alike.remove(covering[0])
            place = next(iter(finding.locations), None)
            waived.append(Waiver(f"accepted in {name}", place, finding))
            continue
        if alike:
            note = f"{name} accepts {_growth(alike.pop(), now)}"
            notes = [*finding.evidence.get("notes", ()), note]
            finding = dataclasses.replace(finding, evidence={**finding.evidence, "notes": notes})
        findings.append(finding)
    return report.replace(findings=findings, waived=waived)
