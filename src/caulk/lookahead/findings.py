"""Word what the probes saw as findings."""

from __future__ import annotations

import datetime as dt
import inspect
import re
from collections.abc import Hashable, Sequence
from typing import Any

from caulk.core.plaintext import plural, shortened
from caulk.core.report import Location
from caulk.core.scripts import display_path
from caulk.lookahead.compare import Baseline, Change
from caulk.lookahead.explain import Explanation
from caulk.lookahead.future import Hit
from caulk.lookahead.report import BYPASS, FUTURE, LEAK, Finding
from caulk.lookahead.rows import RowChange
from caulk.lookahead.runner import Compute
from caulk.lookahead.sources import SourceTable
from caulk.lookahead.timeline import Timeline

_PAST_TENSE = {
    "scramble": "its values were scrambled",
    "thin": "half of its keys were removed",
    "truncate": "its later rows were removed",
    "poison": "its later rows were given other values",
    "delay": "its clock was delayed",
    "advance": "its clock was advanced",
}


class Writer:
    def __init__(self, compute: Compute, baseline: Baseline, timeline: Timeline) -> None:
        self._baseline, self._timeline = baseline, timeline
        self._code = _Code(compute)

    def future(
        self,
        feature: Hashable,
        source: SourceTable,
        hits: Sequence[Hit],
        why: Explanation,
        declared: bool,
    ) -> Finding:
        hit, axis = hits[0], self._timeline.axis
        what = _columns(source, why.columns) or f"rows of `{source.name}`"
        if why.reach is None:
            ahead = "before they are known"
        else:
            ahead = f"up to {axis.describe(why.reach)} ahead"
            ahead += ", to the end of the data" if why.to_the_end else ""
        at = axis.show(hit.probe.cut.at)
        verb = "removed" if hit.probe.kind == "truncate" else "given other values"
        cause = f"the rows of `{source.name}` known after {at} were {verb}"
        evidence = self._evidence(feature, source, declared, hit.change, hit.compared, cause)
        evidence |= {
            "probe": hit.probe.kind,
            "probes": sorted({other.probe.kind for other in hits}),
            "cut": at,
            **self._explained(why),
        }
        limit = "the cutoff" if self._timeline.rows is None else "the output row's time"
        advice = f"use only the rows whose `{source.clock_name}` is at or before {limit}"
        if feature is None:
            advice = f"to choose the output's rows, {advice}"
            kinds = {self._baseline.columns[name].kind for name in self._baseline.layout.identity}
            if self._timeline.rows is None and "time" in kinds:
                advice += (
                    "; if each row is for its own moment, give a row time (--row-time) instead "
                    "of a cutoff"
                )
        message = f"{_subject(feature)} reads {what} {ahead}"
        return Finding(FUTURE, "error", message, advice, 1, self._code.find(feature), evidence)

    def leak(
        self, feature: Hashable, source: SourceTable, probe: str, change: Change, why: Explanation
    ) -> Finding:
        how = _PAST_TENSE.get(probe, f"its clock was moved by {probe}")
        cause = how.replace("its ", f"`{source.name}`'s ", 1)
        evidence = self._evidence(feature, source, False, change, len(self._baseline), cause)
        evidence |= {"probe": probe, **self._explained(why)}
        what = _columns(source, why.columns) or f"`{source.name}`"
        who = "no feature declares" if feature is None else "does not declare"
        message = f"{_subject(feature)} reads {what}, but {who} `{source.name}`"
        advice = f"stop reading `{source.name}`, or declare it if its rows are known in time"
        return Finding(LEAK, "error", message, advice, 1, self._code.find(feature), evidence)

    def bypass(
        self, feature: Hashable, source: SourceTable, reads_future: bool, declared: bool
    ) -> Finding:
        clock = f"{source.name}.{source.clock_name}"
        message = f"`{feature}` may read `{source.name}`, yet did not change when `{clock}` did"
        advice = f"filter `{source.name}` on its clock"
        if declared:
            advice += ", or drop it from the declaration"
        if not reads_future:
            advice += (
                "; a cutoff (--cutoff) or a row time (--row-time) within the data settles "
                "whether the future is read"
            )
        evidence = {
            "feature": feature,
            "source": source.name,
            "declared": True,
            "max_abs_change": 0.0,
            "example": None,
        }
        return Finding(BYPASS, "warning", message, advice, 1, self._code.find(feature), evidence)

    def _explained(self, why: Explanation) -> dict[str, Any]:
        reach = None
        if why.reach is not None:
            axis = self._timeline.axis
            timed = axis.axis != "number"
            reach = {
                "amount": why.reach / 1e6 if timed else why.reach,
                "unit": "seconds" if timed else "steps",
                "text": axis.describe(why.reach),
                "to_the_end": why.to_the_end,
            }
        return {"columns": list(why.columns), "reach": reach}

    def _evidence(
        self,
        feature: Hashable,
        source: SourceTable,
        declared: bool,
        change: Change,
        of: int,
        cause: str,
    ) -> dict[str, Any]:
        count, key = len(change.rows), None
        if isinstance(change, RowChange):
            count, key = change.count, change.key
        key = key or self._baseline.describe(int(change.row))
        where = ", ".join(f"{name}={_show(value)}" for name, value in key.items())
        if feature is None:
            notes = [
                f"{plural(count, 'row')} came or went, beside {of:,} before, when {cause}",
                f"the row at {where} was {change.before}, then {change.after}",
            ]
        else:
            size = "" if change.largest is None else f", by up to {_show(change.largest)},"
            before, after = _show(change.before), _show(change.after)
            if before == after:
                before, after = repr(change.before), repr(change.after)
            notes = [
                f"{count:,} of {plural(of, 'row')} changed{size} when {cause}",
                f"at {where} it went from {before} to {after}",
            ]
        largest = change.largest
        return {
            "feature": feature,
            "source": source.name,
            "declared": declared,
            "max_abs_change": largest.total_seconds()
            if isinstance(largest, dt.timedelta)
            else largest,
            "example": {"row": dict(key), "before": change.before, "after": change.after},
            "rows": count,
            "of": of,
            "notes": notes,
        }


def _subject(feature: Hashable) -> str:
    return "the set of output rows" if feature is None else f"`{feature}`"


def _columns(source: SourceTable, columns: Sequence[Hashable]) -> str:
    names = [f"`{source.name}.{column}`" for column in columns]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _show(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.6g}"
    return "missing" if value is None else shortened(str(value))


class _Code:
    """Where `compute` is written, so that a finding has a line to point at and to be waived on."""

    def __init__(self, compute: Compute) -> None:
        function = inspect.unwrap(getattr(compute, "func", compute))
        try:
            self._lines, self._first = inspect.getsourcelines(function)
            self._file = display_path(inspect.getfile(function))
        except (OSError, TypeError, SyntaxError):
            self._lines = []

    def find(self, feature: Hashable) -> list[Location]:
        """The line that gives the feature its name, if just one does, or else the function's."""
        if not self._lines:
            return []
        name = re.escape(str(feature))
        naming = re.compile(
            rf"""\b{name}\s*=(?!=)|["']{name}["']\s*(:|\]\s*=(?!=))|(alias|rename|to_frame)"""
            rf"""\(["']{name}["']|\b(?i:as)\s+{name}\b"""
        )
        named = [n for n, line in enumerate(self._lines) if naming.search(line)]
        if feature is None or len(named) != 1:
            named = [n for n, line in enumerate(self._lines) if line.lstrip().startswith("def ")]
        offset = named[0] if named else 0
        return [Location("cause", self._file, self._first + offset, code=self._lines[offset])]
