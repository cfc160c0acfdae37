"""Which later score to quote in the place of a validation score."""

from __future__ import annotations

import re

from caulk.judge.prices import has_doubts
from caulk.judge.verdicts import Judged
from caulk.record.schema import Score

# These say which rows were scored, or nothing, and not what was measured.
_NO_METRIC = frozenset({"score", "best", "final", "test", "val", "validation", "cv", "cross"})


def _words(score: Score) -> set[str]:
    words = re.findall(r"[a-z][a-z\d]*", f"{score.metric} {score.label}".lower())
    return {"accuracy" if word == "acc" else word for word in words} - _NO_METRIC


def _can_be_quoted(judged: Judged) -> bool:
    score = judged.score
    is_clean = judged.verdict == "clean" and not has_doubts(judged)
    return is_clean and score.is_number and not score.plotted


def replacement(judged: Judged) -> str:
    """The advice for a superseded score: the test score that is most like it, if there is one."""
    score, words = judged.score, _words(judged.score)

    def likeness(test: Judged) -> tuple[bool, bool, float, bool]:
        theirs = _words(test.score)
        shared = len(words & theirs) / (len(words | theirs) or 1)
        return _can_be_quoted(test), test.score.metric == score.metric, shared, test.score.is_number

    best = max(judged.superseded_by, key=likeness)
    place = best.score.place
    place = (place.key == score.place.key and place.caller) or place
    if not _can_be_quoted(best):
        return f"a validation score, whose outcome is tested at {place}"
    return (
        f"quote {best.score.label} at {place} instead"
        if best.score.label
        else f"quote {place} instead"
    )
