"""The report on a quick run: no figures, and nothing clean that the cut leaves in doubt."""

from __future__ import annotations

from dataclasses import replace

from caulk.core.findings import Skipped
from caulk.judge.conclusion import report_on
from caulk.judge.report import MEANINGLESS, RunReport
from caulk.record.schema import Choice, Hit, Reason, Record, Score, Unknown


def _without_figures(hit: Hit) -> Hit:
    if not isinstance(hit.influence, Choice):
        return hit
    return replace(hit, influence=replace(hit.influence, rivals=(), best=None))


def _touches(cut: Unknown, score: Score) -> bool:
    """A cut with rows stands for the rivals of the choice that has its time."""
    if not cut.rows:
        return cut.time < score.time
    choices = (each for each in score.history if isinstance(each, Choice))
    return bool(cut.rows & score.rows) and any(each.time == cut.time for each in choices)


def _in_doubt(score: Score, cuts: list[Unknown]) -> Score:
    """A leak that the short run shows is in the long one too, so this only takes away `clean`."""
    return replace(
        score,
        value=None,
        hits=tuple(map(_without_figures, score.hits)),
        lost=(*score.lost, *(cut for cut in cuts if _touches(cut, score))),
    )


def quick_report_on(record: Record) -> RunReport:
    cuts = [step for step in record.lost if step.reason is Reason.CUT]
    report = report_on(
        replace(
            record,
            scores=tuple(_in_doubt(score, cuts) for score in record.scores),
            lost=tuple(step for step in record.lost if step not in cuts),
            named=tuple(replace(choice, rivals=(), best=None) for choice in record.named),
        )
    )
    reasons = list(dict.fromkeys(f"{cut.place}: {cut.what}" for cut in cuts if not cut.rows))
    missed = (f"a score may have been missed ({each}); run it without --quick" for each in reasons)
    was_cut = any(note.startswith("--quick") for note in report.notes)
    return report.replace(
        is_quick=True,
        notes=[*report.notes, *["--quick found no training to cut"] * (not was_cut), MEANINGLESS],
        skipped=[*report.skipped, *(Skipped("the passes left out", each) for each in reasons)],
        incomplete=report.incomplete or next(missed, None),
    )
