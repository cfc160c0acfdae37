"""Sweeps that a shell script or `make` runs, which may pick a winner where no Python sees it.

What shows is that one setting out of several is run again, and scored on the same rows.
"""

from __future__ import annotations

import bisect
import dataclasses
from collections.abc import Sequence

from caulk.record.schema import Choice, Reason, Record, Score, Stage, Unknown

_WHAT = "a shell script or the like that reran one setting of a sweep, perhaps the best,"


def _repeats(later: Stage, earlier: Stage) -> bool:
    """It has all the arguments of `earlier`, and perhaps more."""
    size, words = len(earlier.arguments), later.arguments
    return size > 0 and any(words[at : at + size] == earlier.arguments for at in range(len(words)))


def _is_winner(stage: Stage, rivals: Sequence[Stage]) -> bool:
    are_distinct = len({each.arguments for each in rivals}) == len(rivals) > 1
    return are_distinct and sum(_repeats(stage, each) for each in rivals) == 1


def with_doubts(record: Record) -> list[Score]:
    """The record's scores. One that may be the winner of a sweep has lost that step."""
    stages = [stage for stage in record.stages if not stage.is_earlier]
    if len(stages) < 3:
        return list(record.scores)
    starts = [stage.time for stage in stages]
    stage_of = {id(each): bisect.bisect(starts, each.time) - 1 for each in record.scores}
    scored_by: dict[object, set[int]] = {}
    for score in record.scores:
        scored_by.setdefault(score.untouched, set()).add(stage_of[id(score)])

    def checked(score: Score) -> Score:
        own = stage_of[id(score)]
        rivals = [stages[at] for at in scored_by[score.untouched] if 0 <= at < own]
        is_traced = any(
            isinstance(each, Choice) for each in score.history if each.time < starts[own]
        )
        if is_traced or not score.untouched or not _is_winner(stages[own], rivals):
            return score
        doubt = Unknown(id="sweep", place=score.place, what=_WHAT, reason=Reason.OUTSIDE_CHOICE)
        return dataclasses.replace(score, lost=(*score.lost, doubt))

    return list(map(checked, record.scores))
