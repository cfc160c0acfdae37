"""Arguments that a description does not read. They still reach the result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from caulk.flow import containers, models, reach
from caulk.flow.events import Event
from caulk.flow.given import inherited, rows_in
from caulk.flow.kinds import CONTAINERS, is_a, is_data
from caulk.flow.operation import Held, Op
from caulk.flow.table import is_empty, lookup, put
from caulk.lineage.decisions import STOPPING_POINT, choice
from caulk.lineage.influences import NOTHING, Learned, Unknown, merge_all, merged, upstream
from caulk.lineage.values import PREDICTION, Lineage

_SHORT = 16


def _leaves(pairs: Iterable[Held], read: set[int]) -> Iterator[Held]:
    """The arguments that were not read, and likewise the members of those that hold several."""
    for value, lineage in pairs:
        if id(value) in read:
            continue
        if is_a(value, CONTAINERS) and len(value) <= _SHORT and not (lineage and lineage.rows):
            read.add(id(value))
            yield from _leaves(containers.items_of(value, lineage), read)
        else:
            yield value, lineage


def _influences(op: Op, held: Sequence[tuple[Any, Lineage]], like: Lineage | None) -> Learned:
    """What these add to a result with the rows of `like`."""
    settings = (models.settings_of(each, value) for value, each in held if each.rows is None)
    with_rows = [each for _, each in held if each.rows is not None]
    learned = upstream(merged(merge_all(settings), inherited(with_rows)))
    if not with_rows:
        return learned
    step = Unknown(
        op.place, f"an argument of {op.name}() that is not described", rows_in(with_rows)
    )
    step.uses = frozenset().union(*(each.ancestry.origin for each in with_rows))
    step.per_row = like is not None and like.rows is not None and like.rows.set == step.rows
    return {**learned, step: None}


def _steering(op: Op) -> Learned:
    """A callback that answers yes or no by a score has chosen how far the library went."""
    answers = [e for v, e in op.returns or () if e and type(v).__name__ in ("bool", "bool_")]
    if not (scores := [score for each in answers for score in each.ancestry.scores]):
        return inherited(answers)
    decision = choice(op.place, scores)
    decision.what = STOPPING_POINT
    return {decision: None}


def of_summary(op: Op, events: Sequence[Event], fetched: set[int]) -> Learned:
    """`fetched` are the arguments that the summary asked for, whether or not an event has them."""
    fields: list[Any] = [field for event in events for field in event]
    for field in fields:
        fetched.update(map(id, [field, *field] if type(field) in (list, tuple) else [field]))
    left = list(_leaves(op.arguments(), fetched))
    learned = NOTHING
    if any(callable(value) for value, _ in left) and op.returns:
        # They were traced, and have shown what they bring in.
        left = [pair for pair in left if not reach.is_users_function(pair[0])]
        learned = _steering(op)
        left += [pair for pair in op.returns if type(pair[0]).__name__ not in ("bool", "bool_")]
    held = list(reach.tracked(left, op.site, 2))
    like = op.lineage(op.args[0]) if op.args else None
    return merged(learned, _influences(op, held, like)) if held else learned


def _added(op: Op, held: Sequence[tuple[Any, Lineage]], to: Lineage | None) -> Learned:
    """Another view of the same rows, such as an index of them, adds only its influences."""
    rows = to.rows if to else None
    aligned = [e for _, e in held if e.rows and rows and e.rows.set.within(rows.set)]
    others = [(value, each) for value, each in held if all(each is not e for e in aligned)]
    return merge_all([_influences(op, others, to), *(each.learned for each in aligned)])


def brought_in(op: Op, pairs: Iterable[Held], to: Lineage | None = None) -> Learned:
    """What code that runs untraced may take from these. A model's outputs are only its state."""
    found = reach.tracked(pairs, op.site, 2)
    held = [(v, each) for v, each in found if not (each.ancestry.role or each.ancestry.scores)]
    return _added(op, held, to) if held else NOTHING


def after_handler(op: Op, read: set[int], lineage: Lineage | None) -> Lineage | None:
    """A result that its handler gave no lineage is only form or vocabulary."""
    left = _leaves(op.arguments(), {id(op.subject), *read})
    held = [(value, each) for value, each in left if each is not None and not is_empty(each)]
    own = lineage or (lookup(op.result) if is_data(op.result) else None)
    if not held or own is None or own.ancestry.scores:
        return lineage
    own = own.plus(_added(op, held, own))
    if (predictor := own.ancestry.predictor) and own.ancestry.role == PREDICTION:
        more = {k: v for _, each in held for k, v in models.features_of(each).items()}
        predictor = predictor._replace(features={**more, **predictor.features})
        own = own.mapped(lambda ancestry: ancestry._replace(predictor=predictor))
    if lineage is None:
        put(op.result, own)
    return lineage and own
