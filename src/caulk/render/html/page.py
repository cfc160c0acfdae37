"""What a page shows of a report, and in which order."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from caulk.core.plaintext import CELL_STYLES, headline
from caulk.core.report import Report, Section
from caulk.core.strict_json import to_json
from caulk.project.report import ProjectReport
from caulk.render.html import matches, pipeline, prices, reach, scores, source, timeline
from caulk.render.html.prices import Scale

CELL_TONES = {**CELL_STYLES, "read": "note", "untouched": "quiet"}

_TRACED = ("run", "exec", "fix")
_OF_SCORES = ("The scored rows leaked into the model", "No leak was found in the judged scores")
# What an error means, and what a clean result does.
_VERDICTS = {
    **dict.fromkeys(_TRACED, _OF_SCORES),
    "holdout": ("Held-out data reached the model", "The held-out data stayed out"),
    "split": ("This split leaks", "No leak was found in this split"),
    "scan": ("The data shows a leak", "The data shows no leak"),
    "clock": ("The runs are not apart in time", "The runs are apart in time"),
    "overlap": ("The test data overlaps earlier data", "No overlap was found"),
    "lookahead": ("A feature reads data that it should not", "No look-ahead was found"),
}
_ANY = ("A leak was found", "No leak was found")


@dataclass(frozen=True)
class Page:
    report: Report
    title: str
    verdict: str
    headline: str
    sections: Sequence[Section]
    quotable: Sequence[scores.Figure] = ()
    unquotable: Sequence[scores.Figure] = ()
    picture: pipeline.Picture | None = None
    prices: Sequence[Scale] = ()
    paths: Sequence[Sequence[scores.Step]] = ()
    sources: Sequence[source.Listing] = ()
    chart: timeline.Chart | None = None
    comparisons: Sequence[matches.Comparison] = ()
    reaches: Sequence[reach.Bar] = ()
    parts: Sequence[Page] = ()
    is_quick: bool = False

    @property
    def is_traced(self) -> bool:
        return self.report.check in _TRACED


def _verdict(report: Report) -> str:
    leaked, clean = _VERDICTS.get(report.check, _ANY)
    if report.errors:
        return leaked
    if not report.is_complete:
        return "The check could not be completed"
    if report.warnings:
        return "There may be a leak: read the warnings"
    return "No findings beyond those waived" if any(w.finding for w in report.waived) else clean


def view(report: Report, name: str | None = None) -> Page:
    title = name or f"caulk {report.check}"
    if isinstance(report, ProjectReport):
        parts = [view(part.report, part.name) for part in report.parts]
        return Page(
            report, title, _verdict(report), headline(report), [report.overview()], parts=parts
        )
    figures: Mapping[str, Any] = to_json(report.figures())
    if not name and figures.get("script"):
        title += " --exec" * getattr(report, "is_command", False)
        title += f" {figures['script']}"
    page = Page(report, title, _verdict(report), headline(report), report.sections())
    judged, shown = figures.get("scores", ()), scores.figures(report, figures)
    scripts = pipeline.scripts_in_order(figures.get("stages", ()))
    return dataclasses.replace(
        page,
        quotable=[figure for figure in shown if figure.verdict == "clean"],
        unquotable=[figure for figure in shown if figure.verdict != "clean"],
        is_quick=bool(figures.get("quick")),
        picture=pipeline.picture(report, figures),
        prices=prices.scales(judged),
        paths=scores.paths(report, judged, scripts),
        sources=source.listings(report, judged, scripts),
        chart=timeline.chart(figures.get("timeline")),
        comparisons=matches.comparisons(figures) if report.check == "overlap" else (),
        reaches=reach.bars(figures.get("reach", ())),
    )
