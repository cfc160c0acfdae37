"""The user's own evaluations, known by what goes in and what comes out.

Ranks, hits and gains pass through sets, counters and branches, where lineage is easily dropped. But
a fraction that a function returns after predicting, or makes of predictions and labels, is a score.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from caulk.flow import containers, reducing
from caulk.flow.kinds import SEQUENCES, is_a, is_data, is_scalar, kind_of, number_of, shape_of
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.flow.sources import is_scratch, unknown_step
from caulk.flow.table import TRACKED, is_empty, put, slot_for
from caulk.lineage.decisions import decisions_in
from caulk.lineage.influences import Growing, Influence, Unknown, merged, only
from caulk.lineage.scores import HAND_WRITTEN, peek
from caulk.lineage.values import DATA, ONE_ROW, PREDICTION, Lineage, Part, Score
from caulk.record.rows import RowSet

_MOST_FIGURES = 32
_FEWEST = 8
"""Predictions for so many rows are those of a data set, and not of one sample."""


def _is_of_one_row(lineage: Lineage | None) -> bool:
    """Or so it seems: it may have been added up over all of them."""
    return lineage is not None and lineage.axis == ONE_ROW


def _is_long_loop(step: Influence) -> bool:
    """Its first passes were traced, and have shown that it only counts."""
    return isinstance(step, Unknown) and step.bounded and RUN.paces[step.place.site].has_run_plain


def _is_figure(value: Any, lineage: Lineage | None, since: int) -> bool:
    kind, shape = kind_of(value), shape_of(value)
    is_array = kind is not None and kind.is_data and not kind.is_discrete(value)
    if not (is_array or is_a(value, float) or type(value).__name__ == "float32"):
        return False
    if lineage is None or is_empty(lineage):
        return len(shape) < 2 and math.prod(shape) <= _MOST_FIGURES and not (kind and kind.is_table)
    # A figure that the function chose is a setting, such as a threshold.
    steps = [each for each in decisions_in(lineage.learned) if each.time > since]
    is_followed = any(
        not steps or each.metric != reducing.UNKNOWN for each in lineage.ancestry.scores
    )
    if shape or is_followed or lineage.many_rows or not all(map(_is_long_loop, steps)):
        return False
    return bool(lineage.ancestry.role != DATA or lineage.rows or lineage.over or steps)


def _is_statistic(lineage: Lineage | None) -> bool:
    if lineage is None or lineage.over is None or lineage.ancestry.role != DATA:
        return False
    return not any(map(_is_long_loop, lineage.learned))


def _given(op: Op, *, has_counted: bool) -> list[Part]:
    """The predictions among its arguments, if it has something to compare them with or to count."""
    held = [(v, each) for v, each in op.arguments() if not is_scalar(v) or (each and each.rows)]
    found = (
        [op.data(value) for value, _ in held] if op.tracked and len(held) + has_counted > 1 else []
    )
    outputs = [each for each in found if each and each.ancestry.role]
    predicted = [each for each in outputs if each.ancestry.role == PREDICTION] or outputs
    if len(predicted) != 1 or not (predicted[0].rows or predicted[0].over):
        return []
    truth = next((e for e in found if e and e.rows and not e.ancestry.role), None)
    return [reducing.part_of(predicted[0], truth)]


def _made(op: Op) -> list[Part]:
    recent = itertools.takewhile(lambda each: each[0] > op.began, reversed(RUN.predictions))
    return [reducing.part_of(lineage) for _, lineage in recent][::-1]


def _before_its_mean(figure: Lineage) -> Lineage:
    """Where the labels were not seen, the mean that makes the score passed for a statistic."""
    last = max(figure.learned, key=lambda each: each.time, default=None)
    learned = {i: at for i, at in figure.learned.items() if i is not last or i.kind != "statistic"}
    return figure.but(ancestry=figure.ancestry._replace(learned=learned))


def _has_made_up_rows(figure: Lineage, since: int) -> bool:
    """Its rows are not those that were predicted, but those of a list that the function made."""
    is_new = not figure.ancestry.role and is_scratch(figure, since)
    return is_new or any(each.time > since and _is_long_loop(each) for each in figure.learned)


def _scored(op: Op, parts: Sequence[Part], value: Any, known: Lineage | None) -> Lineage:
    if known is not None and _has_made_up_rows(known, op.began):
        known = None
    is_known = known is not None and known.over is not None
    if known is not None and is_known:
        last = parts[-1]._replace(rows=known.over)
        parts = [reducing.part_of(_before_its_mean(known)) if known.ancestry.role else last]
    elif known is not None and known.ancestry.role:
        # A threshold, say, that was applied on the way from the predictions to the count.
        later = only(known.learned, ("statistic", "preprocessing"))
        later = {each: None for each in later if not isinstance(each, Growing)}
        parts = [part._replace(learned=merged(later, part.learned)) for part in parts]
    score = Score(op.place, HAND_WRITTEN, parts)
    score.loose, score.value = True, number_of(value)
    if not is_known and (tally := peek(score)).trained and tally.untouched:
        what = f"{op.name}(), which predicted training rows and others, and may have scored either,"
        return reducing.unchecked(op.site, unknown_step(op.site, what, tally.rows), score.value)
    return reducing.scored(score)


def _members(value: Any, lineage: Lineage | None) -> list[tuple[Any, Held]]:
    if not is_a(value, (dict, *SEQUENCES)) or len(value) > _MOST_FIGURES:
        return []
    if lineage is not None and lineage.many_rows:
        return []
    keys = list(dict.keys(value)) if is_a(value, dict) else range(len(value))
    return [*zip(keys, containers.items_of(value, lineage), strict=True)]


def _leaves(value: Any, lineage: Lineage | None, depth: int = 2) -> Iterator[Held]:
    """What is returned, alone or in tuples, lists and dicts."""
    members = _members(value, lineage) if depth else []
    for _, held in members:
        yield from _leaves(*held, depth - 1)
    if not members:
        yield value, lineage


def _mark(value: Any, lineage: Lineage | None, scores: dict[int, Lineage], depth: int = 2) -> None:
    """Give the figures in a container their `scores`, which are found by their ids."""
    members = _members(value, lineage) if depth else []
    for _, held in members:
        _mark(*held, scores, depth - 1)
    if any(id(each) in scores for _, (each, _) in members):
        slots = {key: slot_for(v, scores.get(id(v), known)) for key, (v, known) in members}
        containers.set_slots(value, slots if is_a(value, dict) else [*slots.values()])


def _are_many(parts: Sequence[Part]) -> bool:
    return RowSet.union(part.rows.set for part in parts[-64:] if part.rows).size >= _FEWEST


def after_function(op: Op, returned: Lineage | None) -> Lineage | None:
    has_predicted = bool(RUN.predictions) and RUN.predictions[-1][0] > op.began
    if op.result is None or not (has_predicted or (op.tracked and RUN.events)):
        return returned
    leaves = list(_leaves(op.result, returned))
    figures = [held for held in leaves if _is_figure(*held, op.began)]
    if any(each and each.ancestry.scores for _, each in leaves):
        # Beside scores that were followed, one with no lineage is more likely a time or a rate.
        figures = [held for held in figures if not is_empty(held[1])]
    if not figures:
        return returned
    has_counted = any(_is_of_one_row(each) for _, each in figures)
    if not (parts := _made(op) if has_predicted else _given(op, has_counted=has_counted)):
        return returned
    if not _are_many(parts):
        figures = [held for held in figures if not _is_of_one_row(held[1])]
    if not has_predicted or len(parts) < _FEWEST or parts[-_FEWEST].rows is parts[-1].rows:
        figures = [held for held in figures if not _is_statistic(held[1])]
    made: dict[object, Lineage] = {}
    scores = {}
    for value, known in figures:
        key = (known.over or frozenset(known.learned)) if known else frozenset()
        made[key] = scores[id(value)] = made.get(key) or _scored(op, parts, value, known)
        if is_data(value):
            put(value, made[key])
    if id(op.result) in scores:
        op.fresh = True
        return scores[id(op.result)]
    _mark(op.result, returned, scores)
    return returned or (TRACKED if scores else None)
