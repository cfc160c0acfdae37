"""The user's own evaluations, known by what goes in and what comes out.

Ranks, hits and gains pass through sets, counters and branches, where lineage is easily dropped. But
a fraction that a function returns after predicting, or makes of predictions and labels, is a score.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from caulk.flow import algebra, containers
from caulk.flow.kinds import SEQUENCES, is_a, is_data, is_scalar, kind_of, number_of, shape_of
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.flow.sources import unknown_step
from caulk.flow.table import TRACKED, is_empty, put, slot_for
from caulk.lineage.decisions import decisions_in
from caulk.lineage.scores import HAND_WRITTEN, peek
from caulk.lineage.values import DATA, PREDICTION, Lineage, Part, Score

_MOST_FIGURES = 32
_FEWEST = 8
"""So many predictions in one call are for the rows of a data set, and not for one row."""


def _is_figure(value: Any, lineage: Lineage | None, *, of_many: bool) -> bool:
    """With `of_many`, what seems to lie within one row was added up over all of them."""
    kind, shape = kind_of(value), shape_of(value)
    is_array = kind is not None and kind.is_data and not kind.is_discrete(value)
    if not (is_array or is_a(value, float) or type(value).__name__ == "float32"):
        return False
    if lineage is None or is_empty(lineage):
        return len(shape) < 2 and math.prod(shape) <= _MOST_FIGURES and not (kind and kind.is_table)
    is_summary = lineage.rows is None and lineage.ancestry.role != DATA
    is_summary = is_summary or (of_many and (lineage.axis < 0 or lineage.over is not None))
    return is_summary and not (shape or lineage.ancestry.scores or decisions_in(lineage.learned))


def _given(op: Op) -> list[Part]:
    """The predictions among its arguments, if it also has something to compare them with."""
    held = [(v, each) for v, each in op.arguments() if not is_scalar(v) or (each and each.rows)]
    found = [op.data(value) for value, _ in held] if op.tracked and len(held) > 1 else []
    predicted = [each for each in found if each and each.ancestry.role == PREDICTION]
    if len(predicted) != 1 or not (predicted[0].rows or predicted[0].over):
        return []
    truth = next((e for e in found if e and e.rows and not e.ancestry.role), None)
    return [algebra.part_of(predicted[0], truth)]


def _made(op: Op) -> list[Part]:
    recent = itertools.takewhile(lambda each: each[0] > op.began, reversed(RUN.predictions))
    return [algebra.part_of(lineage) for _, lineage in recent][::-1]


def _before_its_mean(figure: Lineage) -> Lineage:
    """Where the labels were not seen, the mean that makes the score passed for a statistic."""
    last = max(figure.learned, key=lambda each: each.time, default=None)
    learned = {i: at for i, at in figure.learned.items() if i is not last or i.kind != "statistic"}
    return figure.but(ancestry=figure.ancestry._replace(learned=learned))


def _scored(op: Op, parts: Sequence[Part], value: Any, known: Lineage | None) -> Lineage:
    is_known = known is not None and known.over is not None
    if known is not None and is_known:
        last = parts[-1]._replace(rows=known.over)
        parts = [algebra.part_of(_before_its_mean(known)) if known.ancestry.role else last]
    score = Score(op.place, HAND_WRITTEN, parts)
    score.loose, score.value = True, number_of(value)
    if not is_known and (tally := peek(score)).trained and tally.untouched:
        what = f"{op.name}(), which predicted training rows and others, and may have scored either,"
        return algebra.unchecked(op.site, unknown_step(op.site, what, tally.rows), score.value)
    return algebra.scored(score)


def _members(value: Any, lineage: Lineage | None) -> list[tuple[Any, Held]]:
    if not is_a(value, (dict, *SEQUENCES)) or len(value) > _MOST_FIGURES:
        return []
    keys = list(dict.keys(value)) if is_a(value, dict) else range(len(value))
    return [*zip(keys, containers.items_of(value, lineage), strict=True)]


def after_function(op: Op, returned: Lineage | None) -> Lineage | None:
    has_predicted = bool(RUN.predictions) and RUN.predictions[-1][0] > op.began
    if op.result is None or not (has_predicted or (op.tracked and RUN.events)):
        return returned
    members = _members(op.result, returned) or [(None, (op.result, returned))]
    of_many = len(RUN.predictions) > _FEWEST and RUN.predictions[-_FEWEST][0] > op.began
    of_many = of_many and RUN.predictions[-_FEWEST][1].rows is not RUN.predictions[-1][1].rows
    figures = [(key, held) for key, held in members if _is_figure(*held, of_many=of_many)]
    if any(each and each.ancestry.scores for _, (_, each) in members):
        # Beside scores that were followed, one with no lineage is more likely a time or a rate.
        figures = [(key, held) for key, held in figures if not is_empty(held[1])]
    if not figures or not (parts := _made(op) if has_predicted else _given(op)):
        return returned
    slots = {key: slot_for(*held) for key, held in members}
    whole = None
    for key, (value, known) in figures:
        own = _scored(op, parts, value, known) if whole is None or (known and known.over) else whole
        whole = whole if known and known.over else own
        if is_data(value):
            put(value, own)
        if value is op.result:
            op.fresh = True
            return own
        slots[key] = slot_for(value, own)
    containers.set_slots(op.result, slots if is_a(op.result, dict) else [*slots.values()])
    return returned or TRACKED
