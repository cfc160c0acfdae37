"""Scores that were written out as plain text, and are known again by their values."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

from caulk.flow import reducing
from caulk.flow.kinds import is_a, kind_of
from caulk.flow.session import RUN
from caulk.lineage.decisions import decided
from caulk.lineage.influences import Learned, Unknown, only
from caulk.lineage.sites import Site
from caulk.lineage.values import Ancestry, Lineage, Score

_FEWEST_DIGITS = 2
_TELLING = len("0.123")


def _written_as(text: str, scores: Iterable[Score]) -> list[Score]:
    """Those that give `text` when they are rounded, as a share or in percent."""
    number, digits = float(text), len(text.strip().partition(".")[2])
    margin = 0.5001 * 10.0**-digits if digits >= _FEWEST_DIGITS else 1e-9
    return [
        score
        for score in scores
        if score.value is not None
        if min(abs(score.value - number), abs(100 * score.value - number)) <= margin
    ]


def _line(score: Score) -> object:
    """The same for the scores of one column of results."""
    return score.place, score.rows


def of_text(text: Any, lineage: Lineage | None, site: Site) -> Lineage | None:
    """The lineage of a number that is parsed from `text`, if that is one of the scores read."""
    if not (RUN.scores_read and is_a(text, str) and "." in text):
        return None
    lineage = lineage or Lineage()
    # A text with few digits is known only where we saw it come out of the file.
    is_read = any(isinstance(each, Unknown) for each in lineage.learned)
    if lineage.ancestry.scores or lineage.rows or not (is_read or len(text) >= _TELLING):
        return None
    found: list[Score] = []
    with contextlib.suppress(ValueError):
        found = _written_as(text, RUN.scores_read.values())
    # Two figures of one file may be equal, but one line of code reads one column.
    earlier = RUN.saved.get(site, ())
    found = [score for score in found if _line(score) in earlier] or found
    if len(lines := set(map(_line, found))) > 1:
        return reducing.unchecked(site, lineage.learned, float(text))
    if not found:
        return None
    RUN.saved[site] = lines
    return decided(
        Lineage(Ancestry(scores=tuple(found[-1:]))), only(lineage.learned, ("decision",))
    )


def as_shown(value: Any, lineage: Lineage | None, site: Site) -> Lineage | None:
    """A number that unknown code has parsed may have been picked among its rivals too."""
    if not RUN.scores_read or not is_a(value, float) or lineage is None:
        return of_text(value, lineage, site) or lineage
    found = of_text(repr(float(value)), lineage, site)
    rivals = {
        each.time
        for each in RUN.scores_read.values()
        if found and _line(each) in RUN.saved.get(site, ())
    }
    return reducing.unchecked(site, lineage.learned, value) if len(rivals) > 1 else found or lineage


def of_table(table: Any, scores: Sequence[Score], learned: Learned) -> Lineage | None:
    """The lineage of a table of results, whose columns may hold these scores."""
    kind = kind_of(table)
    names = kind.names(table) if kind and scores else None
    if kind is None or names is None or len(table) > len(scores):
        return None
    lines: dict[object, list[Score]] = {}
    for score in scores:
        lines.setdefault(_line(score), []).append(score)
    columns = []
    for name in names:
        cells = kind.column(table, name)
        texts = (
            [f"{cell:.12g}" for cell in cells if cell == cell] if cells.dtype.kind == "f" else []
        )
        fitting = (line for line in lines.values() if all(_written_as(t, line) for t in texts))
        own = next(fitting, []) if texts else []
        columns.append(Ancestry(only(learned, ("decision",)), scores=tuple(own)))
    if not any(column.scores for column in columns):
        return None
    return Lineage(None, columns=tuple(columns), names=names)
