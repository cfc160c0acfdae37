"""Measure the honest scores, and each leak's share, by replays."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Mapping, Sequence

from caulk.fix.leaks import Key, Leak, leaks_of
from caulk.fix.runs import Run, Runner
from caulk.judge import prices
from caulk.judge.prices import Honest
from caulk.judge.verdicts import Judged
from caulk.record import replay, schema
from caulk.record.replay import Changes, Plan, spot_of
from caulk.record.rows import NO_ROWS, RowSet
from caulk.record.schema import Estimate, Record, Score

_MOST_PARTS = 3
"""Folds are withheld in so many groups, each of which takes a rerun."""
_MOST_RERUNS = 16
_FEWEST_ROWS = 5


def _united(changes: Iterable[Changes]) -> Changes:
    return functools.reduce(operator.or_, changes, Changes())


def portable(record: Record, rows: RowSet) -> tuple[replay.Rows, ...]:
    return tuple(
        replay.Rows(each.name, each.rows.size, RowSet(own.start - each.rows.start, own.bits))
        for each in record.sources
        if (own := each.rows & rows)
    )


def _parts(score: Score, leaks: Sequence[Leak], changes: Changes) -> list[RowSet]:
    """The rows to withhold, in one rerun each."""
    if not (changes.learners or changes.judges):
        return [NO_ROWS]
    rows = score.estimates.originals if score.copied else score.rows
    is_choice = any(
        isinstance(leak.cause, schema.Choice) and leak.changes != Changes() for leak in leaks
    )
    learned_from = RowSet.union(hit.influence.rows for hit in score.fits)
    if score.folds and not is_choice:
        parts = [RowSet.union(score.folds[at::_MOST_PARTS]) for at in range(_MOST_PARTS)]
        # Repeated or shuffled folds overlap, and together would leave too few rows.
        if sum(fold.size for fold in score.folds) > score.rows.size:
            parts = list(score.folds[:_MOST_PARTS])
        return [part & rows for part in parts if part]
    if is_choice or (score.trained and 2 * (learned_from - rows).size < learned_from.size):
        return [RowSet.of(rows.ids()[at::2]) for at in range(2)]
    return [rows]


def same_score(score: Score, run: Run) -> Judged | None:
    """The latest score of `run` that stands for `score`. Both runs are of the same files."""

    def known_by(each: Score) -> object:
        return spot_of(each.place), each.place.caller and each.place.caller.key, each.metric

    held_out = (each for each in run.lines if each.verdict != "training")
    line = [each for each in held_out if known_by(each.score) == known_by(score)]
    alike = [each for each in line if bool(each.score.chosen_by) == bool(score.chosen_by)]
    return max(alike or line, key=lambda each: each.score.time, default=None)


def _is_corrected(judged: Judged) -> bool:
    estimates = judged.score.estimates
    return bool(estimates.corrected) and estimates.rows in (NO_ROWS, judged.score.rows)


def _estimate(judged: Judged) -> Estimate | None:
    estimates = judged.score.estimates
    return estimates.corrected if _is_corrected(judged) else estimates.untouched


def _is_repaired(judged: Judged, leaks: Sequence[Leak]) -> bool:
    score, rows = judged.score, judged.score.estimates.rows
    hits = (h for h in judged.leaks if not isinstance(h.influence, schema.Choice))
    if _is_corrected(judged):
        rows = score.rows
    if any(hit.rows & rows for hit in (hits if _is_corrected(judged) else judged.leaks)):
        return False
    rules = {leak.finding.rule for leak in leaks if leak.cause is None}
    failed = (audit for audit in judged.failed if not prices.are_exact_copies(audit))
    if "label-in-features" not in rules:
        failed = (audit for audit in failed if not isinstance(audit, schema.LabelInFeatures))
    return (
        judged.is_followed
        and not score.trained & rows
        and not any(failed)
        and not any(sign.rule in rules and sign.severity != "note" for sign in judged.signs)
    )


def _pooled(parts: Sequence[Estimate]) -> Estimate:
    total = sum(part.rows for part in parts)
    value = sum(part.value * part.rows for part in parts) / total
    if len(parts) == 1 or any(part.low is None or part.high is None for part in parts):
        return parts[0] if len(parts) == 1 else Estimate(value, None, None, total)
    below, above = (
        math.hypot(*((getattr(part, end) - part.value) * part.rows / total for part in parts))
        for end in ("low", "high")
    )
    return Estimate(value, value - below, value + above, total)


class Pricer:
    def __init__(self, runner: Runner, first: Run, scores: Sequence[Judged]) -> None:
        self._runner, self._first = runner, first
        self._leaks = {judged: leaks_of(judged, first) for judged in scores}
        self._runs: dict[Plan, Run] = {}

    def _run(self, plan: Plan) -> Run | str:
        if plan not in self._runs:
            if len(self._runs) >= _MOST_RERUNS:
                return f"the limit of {_MOST_RERUNS} replays was reached"
            by, column = plan.changes.split_by or ("", None)
            declared = {by: (column,) if by == "group" else column} if column else {}
            self._runs[plan] = self._runner.again("without the leak", plan, {}, **declared)
        run = self._runs[plan]
        return f"the rerun did not finish: {run.failure}" if run.failure else run

    def _changes(self, judged: Judged) -> Mapping[Key, Changes]:
        """One rerun serves all the scores on the same rows, so it makes the changes of all."""
        found: dict[Key, Changes] = {}
        for other, leaks in self._leaks.items():
            is_alike = (other.score.rows, other.score.folds) == (
                judged.score.rows,
                judged.score.folds,
            )
            for leak in leaks if is_alike else ():
                is_shared = leak.cause is not None and not isinstance(leak.cause, schema.Choice)
                if isinstance(changes := leak.changes, Changes) and (other is judged or is_shared):
                    found[leak.key] = found.get(leak.key, Changes()) | changes
        return found

    def _replayed(self, judged: Judged, changes: Changes) -> list[Judged] | str:
        """The score in each of the reruns that it takes."""
        run, score = self._first, judged.score
        if changes.split_by and (changes.learners or changes.judges):
            # The rows to withhold are those that the new split holds out.
            found = self._score_in(Plan(Changes(split_by=changes.split_by)), score)
            if isinstance(found, str):
                return found
            run, score = found[0], found[1].score
        scores = []
        for part in _parts(score, self._leaks[judged], changes):
            withheld = portable(run.record, part)
            if (changes.learners or changes.judges) and not withheld:
                return "its rows cannot be told apart from their copies, or from made-up rows"
            if isinstance(found := self._score_in(Plan(changes, withheld), score), str):
                return found
            scores.append(found[1])
        return scores

    def _score_in(self, plan: Plan, score: Score) -> tuple[Run, Judged] | str:
        if isinstance(run := self._run(plan), str):
            return run
        again = same_score(score, run)
        return (run, again) if again else "the rerun did not report this score"

    def _value(self, scores: Sequence[Judged] | str) -> Estimate | None:
        parts = [] if isinstance(scores, str) else [_estimate(each) for each in scores]
        known = [each for each in parts if each and each.rows >= _FEWEST_ROWS]
        return _pooled(known) if known and len(known) == len(parts) else None

    def reruns_for(self, judged: Judged) -> int:
        return len(
            _parts(judged.score, self._leaks[judged], _united(self._changes(judged).values()))
        )

    def honest(self, judged: Judged) -> Honest | str:
        if (known := prices.without_rerun(judged)) != prices.RERUN:
            return known
        leaks, score = self._leaks[judged], judged.score
        for leak in leaks:
            if isinstance(why := leak.changes, str):
                return f"the leak at {leak.finding.locations[0]} cannot be replayed: {why}"
        if any(getattr(hit.influence, "approximate", False) for hit in score.fits):
            return "its folds are shuffled without a seed, so their rows are not known"
        if (changes := _united(self._changes(judged).values())) == Changes():
            return "too few scored rows are free of the leak, or they are not representative"
        if isinstance(scores := self._replayed(judged, changes), str):
            return scores
        if not all(_is_repaired(each, leaks) for each in scores):
            return "caulk cannot make this step leave out the scored rows"
        if (estimate := self._value(scores)) is None:
            return "its formula cannot be computed on a part of its rows"
        return Honest.of(estimate, "replay")

    def shares(self, judged: Judged, honest: Honest) -> dict[Key, float]:
        """Of several leaks, each is left in by itself."""
        keys, reported = [*dict.fromkeys(e.key for e in self._leaks[judged])], judged.score.value
        if len(keys) == 1 and reported is not None:
            return {keys[0]: reported - honest.value}
        if self.reruns_for(judged) > 1 or not isinstance(base := self.honest(judged), Honest):
            return {}
        changes, found = self._changes(judged), {}
        idle = [key for key in keys if changes.get(key) == Changes()]
        for key in keys:
            value = None
            others = _united(each for other, each in changes.items() if other != key)
            scores = [judged] if others == Changes() else self._replayed(judged, others)
            if key not in idle and (estimate := self._value(scores)):
                value = estimate.value
            elif not isinstance(scores, str) and idle in ([key], []):
                value = scores[0].score.value
            if value is not None:
                found[key] = value - base.value
        return found
