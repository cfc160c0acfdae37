"""Scores: which can be quoted, and the path that their rows took."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from caulk.core.plaintext import plural, shortened
from caulk.core.report import Finding, Location, Report

Score = Mapping[str, Any]

_MOST_PATHS = 8
_NAME_WIDTH = 80
_ORDER = ("source", "cause", "split", "fit", "score")
_TITLES = {"source": "Rows loaded", "split": "Held out", "fit": "Model trained"}


@dataclass(frozen=True)
class Figure:
    value: str
    name: str
    where: str
    verdict: str
    remark: str = ""
    is_code: bool = False
    advice: str = ""


@dataclass(frozen=True)
class Step:
    role: str
    title: str
    where: str
    detail: str
    tone: str
    after_leak: bool


def place(role: str, entry: Mapping[str, Any]) -> Location:
    return Location(role, entry["file"], entry["line"], entry["cell"])


def findings_of(report: Report) -> list[Finding]:
    """Waived findings too: a waiver does not change what happened to the rows."""
    return [*report.findings, *(waiver.finding for waiver in report.waived if waiver.finding)]


def _value(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)[:24]


def name_of(score: Score) -> str:
    return shortened(score.get("name") or score["metric"], _NAME_WIDTH)


def title_of(score: Score) -> str:
    """For a small box, which has no room for a line of code."""
    label, value = score.get("label"), _value(score["value"])
    return f"{label}: {value}" if label and value else f"{label or score['metric']} {value}".strip()


def _figure(score: Score, *, is_quick: bool) -> Figure:
    remarks = [
        score["rows"] and plural(score["rows"], "row"),
        score["count"] > 1 and f"last of {score['count']:,}",
        score["called_from"] and f"called from {place('caller', score['called_from'])}",
    ]
    return Figure(
        "meaningless" if is_quick else _value(score["value"]),
        name_of(score),
        str(place("score", score)),
        _verdict(score),
        ", ".join(filter(None, remarks)),
        not score.get("label"),
        score["reason"] if score["verdict"] == "superseded" else "",
    )


def figures(report: Report, data: Mapping[str, Any]) -> list[Figure]:
    """A card for each number. Matrices and curves have their verdicts in the table of scores."""
    is_quick = bool(data.get("quick"))
    shown = [
        _figure(score, is_quick=is_quick)
        for score in data.get("scores", ())
        if (score.get("is_number", True) if is_quick else score["value"] is not None)
    ]
    # A guard judges the whole block, not each figure in it.
    verdict = "leaked" if report.errors else "unchecked"
    if report.ok and not any(found.severity != "note" for found in findings_of(report)):
        verdict = "clean"
    return shown + [
        Figure(_value(each["value"]), each["name"], each["location"], verdict)
        for each in data.get("reported", ())
        if each["value"] is not None
    ]


def _verdict(score: Score) -> str:
    return "doubtful" if score.get("doubts") else str(score["verdict"])


def _causes(report: Report, score: Score) -> list[Finding]:
    if score["verdict"] != "leaked":
        return []
    here, found = place("score", score), findings_of(report)
    return [finding for finding in found if here in finding.locations]


def paths(report: Report, scores: Sequence[Score], scripts: Sequence[str]) -> list[list[Step]]:
    """The leaked scores that a finding names, then the last clean number of each split."""
    leaked = {place("score", score): score for score in scores if _causes(report, score)}
    clean = {
        repr((score["sources"], score["split"])): score
        for score in sorted(scores, key=lambda score: score["value"] is not None)
        if score["verdict"] == "clean"
    }
    shown = [*leaked.values(), *reversed(clean.values())][:_MOST_PATHS]
    return [_path(score, _causes(report, score), scripts) for score in shown]


def _path(score: Score, causes: Sequence[Finding], scripts: Sequence[str]) -> list[Step]:
    stops: dict[Location, Finding | None] = {place("source", it): None for it in score["sources"]}
    if score["split"]:
        stops[place("split", score["split"])] = None
    for finding in causes:
        stops |= {it: finding for it in finding.locations if it.role in ("cause", "fit", "split")}
    # The order of the stages, and of the lines in each, says whether a cause came before the split.
    files = {stop.file for stop in stops if stop.role != "source"}
    order = list(files) if len(files) == 1 else scripts if files <= set(scripts) else []

    def position(stop: Location) -> tuple[bool, tuple[int, ...], int]:
        at = (order.index(stop.file), stop.cell or 0, stop.line or 0) if stop.file in order else ()
        return stop.role != "source", at, _ORDER.index(stop.role)

    scored = place("score", score)
    is_alone = all(stop.file == scored.file for stop in stops)

    def where(stop: Location) -> str:
        cell = "" if stop.cell is None else f"cell {stop.cell}, "
        return f"{cell}line {stop.line}" if is_alone and stop.role != "score" else str(stop)

    steps, leaking = [], False
    for stop in sorted(stops, key=position):
        cause = stops[stop] if stop.role == "cause" else None
        title, detail = _TITLES.get(stop.role, ""), ""
        if cause:
            title, rows, of = cause.rule, cause.evidence.get("rows"), cause.evidence.get("of")
            if isinstance(rows, int) and isinstance(of, int):
                detail = f"{rows:,} of {plural(of, 'row')}"
        elif stop.role == "split" and score["rows"]:
            detail = plural(score["rows"], "row")
        steps.append(Step(stop.role, title, where(stop), detail, "fail" if cause else "", leaking))
        leaking = leaking or bool(cause)
    tone = "fail" if causes else "pass"
    return [*steps, Step("score", title_of(score), where(scored), _verdict(score), tone, leaking)]
