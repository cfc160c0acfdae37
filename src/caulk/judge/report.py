"""The report of `caulk run`."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from caulk.core.plaintext import code_at, listed, shortened
from caulk.core.report import Finding, Location, Report, Section
from caulk.judge.prices import HOW, RERUN, Honest
from caulk.judge.verdicts import Verdict
from caulk.record.schema import Record, Sign, Stage

_MOST_LINES = 30
_NAME_WIDTH = 44
MEANINGLESS = "under --quick the scores are meaningless; only the verdicts hold"


def columns_of(finding: Finding | Sign) -> tuple[str, ...]:
    """The columns that it is known by. One that was traced to a line is known by that line."""
    evidence = {} if finding.evidence.get("traced") else finding.evidence
    return (evidence["column"],) if "column" in evidence else tuple(evidence.get("columns", ()))


class Doubt(NamedTuple):
    """A warning from the data against a score that is otherwise clean."""

    rule: str
    columns: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.rule} ({listed(self.columns)})" if self.columns else self.rule


@dataclass(frozen=True)
class ScoreLine:
    """The scores of one line that have the same verdict. `value` is that of the last."""

    location: Location
    metric: str
    value: float | None
    rows: int | None
    verdict: Verdict
    count: int = 1
    reason: str = ""
    called_from: Location | None = None
    reported_at: Location | None = None
    sources: Sequence[Location] = ()
    """Where the scored rows entered the run."""
    split: Location | None = None
    doubts: Sequence[Doubt] = ()
    """While any stands, the score is not to be quoted. `verdict` and `reason` hold without them."""
    honest: Honest | str = ""
    """What it would be without its leaks, or why that is not known."""
    label: str = ""
    """The words that the user showed it with."""
    is_number: bool = True

    @property
    def name(self) -> str:
        """What the user knows it by."""
        return self.label or code_at(self.location, 200) or self.metric

    @property
    def short_name(self) -> str:
        return shortened(self.name, _NAME_WIDTH)

    @property
    def is_leaked(self) -> bool:
        return self.verdict == "leaked" or bool(self.doubts)

    @property
    def why(self) -> str:
        return ", ".join(map(str, self.doubts)) or self.reason

    @property
    def where(self) -> str:
        return (
            f"{self.location} (from {self.called_from})" if self.called_from else str(self.location)
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "file": self.location.file,
            "cell": self.location.cell,
            "line": self.location.line,
            "metric": self.metric,
            "name": self.name,
            "label": self.label or None,
            "is_number": self.is_number,
            "value": self.value if self.value is not None and math.isfinite(self.value) else None,
            "rows": self.rows,
            "verdict": "leaked" if self.doubts else self.verdict,
            "count": self.count,
            "reason": self.why,
            "called_from": self.called_from and self.called_from.to_dict(),
            "reported_at": self.reported_at and self.reported_at.to_dict(),
            "sources": [source.to_dict() for source in self.sources],
            "split": self.split and self.split.to_dict(),
            "doubts": [{"rule": each.rule, "columns": each.columns} for each in self.doubts],
            "honest": None if isinstance(self.honest, str) else self.honest.to_dict(),
            "honest_reason": self.honest if isinstance(self.honest, str) else None,
        }


@dataclass(frozen=True, kw_only=True)
class RunReport(Report):
    check: str = "run"
    script: str = ""
    exit_code: int | None = None
    """The script's own; `None` if it was stopped, or is a live notebook."""
    scores: Sequence[ScoreLine] = ()
    notes: Sequence[str] = ()
    stages: Sequence[Stage] = ()
    """The traced processes, in the order in which they began, where there are several."""
    holdout: Report | None = None
    """What the script's own marks and guards recorded, if it has any."""
    is_quick: bool = False
    """The training was cut short, so the scores have verdicts and no values."""
    record: Record | None = field(default=None, compare=False, repr=False)
    """What it was judged from, where `caulk fix` will need that."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # A waiver, or a rule that is turned off, settles a doubt.
        standing = {(each.rule, columns_of(each)) for each in (*self.errors, *self.warnings)}
        lines = [
            dataclasses.replace(line, doubts=[each for each in line.doubts if each in standing])
            for line in self.scores
        ]
        object.__setattr__(self, "scores", lines)

    @property
    def quotable(self) -> list[ScoreLine]:
        leaked = {score.where for score in self.scores if score.verdict == "leaked" or score.doubts}
        return [
            each for each in self.scores if each.verdict == "clean" and each.where not in leaked
        ]

    def figures(self) -> dict[str, Any]:
        return {
            "scores": self.scores,
            "script": self.script,
            "exit_code": self.exit_code,
            "notes": self.notes,
            "quick": self.is_quick,
            "stages": [
                {"script": s.script, "reads": s.reads, "writes": s.writes, "earlier": s.is_earlier}
                for s in self.stages
            ],
            "holdout": self.holdout and self.holdout.figures(),
        }

    def _prices(self) -> list[Section]:
        wanted = (s for s in self.scores if s.is_leaked or isinstance(s.honest, Honest))
        leaked = [score for score in wanted if score.value is not None][-_MOST_LINES:]
        rows = [
            (s.where, s.short_name, s.honest.beside(s.value or 0), HOW[s.honest.method])
            if isinstance(s.honest, Honest)
            else (s.where, s.short_name, f"not priced: {s.honest}", "")
            for s in leaked
            if s.honest != RERUN
        ]
        more = "To measure what these leaks are worth, and to get a patch, use caulk fix."
        lines = [more] if any(score.honest == RERUN for score in leaked) else []
        return [Section("Honest scores" * bool(rows), rows=rows, lines=lines)] if leaked else []

    def sections(self) -> list[Section]:
        notes = [Section("", lines=[f"note: {note}" for note in self.notes])] if self.notes else []
        notes += self.holdout.sections() if self.holdout else []
        if not self.scores:
            return notes
        blank = "meaningless" * self.is_quick
        rows = [
            (
                score.where,
                score.short_name + (f" (last of {score.count:,})" if score.count > 1 else ""),
                blank * score.is_number if score.value is None else f"{score.value:.4g}",
                "" if score.rows is None else f"{score.rows:,}",
                "doubtful" if score.doubts else score.verdict,
                score.why.removeprefix("clean "),
            )
            for score in self.scores[-_MOST_LINES:]
        ]
        lines = []
        if len(self.scores) > _MOST_LINES:
            lines.append(
                f"These are the last {_MOST_LINES} of {len(self.scores)}; --report has all."
            )
        best = [score for score in self.quotable if score.is_number] or self.quotable
        safe = list(dict.fromkeys(s.where + f" ({s.label})" * bool(s.label) for s in best))
        if not safe:
            lines.append("No score is safe to quote.")
        else:
            more = f", and {len(safe) - 4} more above" if len(safe) > 4 else ""
            lead = "Safe to quote" + " from a full run" * self.is_quick
            lines.append(f"{lead}: {', '.join(safe[-4:])}{more}.")
            since = dict.fromkeys(score.reason for score in best[-4:])
            lines.append(f"That is: {'; '.join(since)}. caulk cannot see what was done before.")
        return [
            *notes,
            Section("Scores", ("line", "score", "value", "rows", "verdict", ""), rows, lines),
            *self._prices(),
        ]
