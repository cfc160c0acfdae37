"""Calls that nothing describes. What we cannot follow becomes unchecked, never leaked."""

from __future__ import annotations

import sys
import types
from typing import Any

from caulk.core.errors import InputError
from caulk.flow import algebra, containers, matching, models, sources
from caulk.flow.kinds import (
    SEQUENCES,
    is_a,
    is_data,
    is_number,
    is_scalar,
    kind_of,
    number_of,
    shape_of,
    state_of,
)
from caulk.flow.operation import Op
from caulk.flow.table import entry_for, lookup, put, slot_for
from caulk.lineage.decisions import decisions_in
from caulk.lineage.influences import Learned, merge_all, merged
from caulk.lineage.scores import Score
from caulk.lineage.values import DATA, PREDICTION, Lineage, blend, new_column

_MOST_CELLS_TO_COMPARE = 2_000_000


def before_call(op: Op) -> None:
    """Note the state of the models that go in with data, to tell afterwards if one was fitted."""
    values = [op.receiver, *op.args, *op.kwargs.values()]
    if any(map(is_data, values)):
        held = [v for v in values if not is_data(v) and models.fitted_of(op.lineage(v))]
        op.before = [(model, dict(state_of(model))) for model in held]


def _mark_refits(op: Op, inputs: list[Lineage]) -> None:
    for model, state in op.before or ():
        now = state_of(model)
        changed = any(
            now.get(name) is not value for name, value in state.items() if name[-1:] == "_"
        )
        if changed and (entry := entry_for(model)):
            entry.taint(sources.lost(None, inputs, op.site, f"{op.name}()").learned)


def _settings(op: Op) -> Learned:
    """What decided the arguments. A number from a row of results may pass for one of its scores."""
    held = [(v, each) for v, each in op.arguments() if not is_data(v)]
    scored = [(v, each) for v, each in held if each and each.ancestry.scores]
    values = [v for v, each in held if not (each and each.ancestry.scores)]
    chosen = (decisions_in(each.learned) for v, each in scored if is_number(v) and not op.is_user)
    return merge_all([models.settings_in(op, values), *chosen])


def constructed(op: Op) -> Lineage | None:
    """A new object keeps what decided its arguments, and its fields keep their own lineage."""
    made = op.result
    fields = state_of(made)
    if is_a(made, tuple):
        by_id = {id(value): lineage for value, lineage in op.arguments() if lineage}
        containers.set_slots(made, [slot_for(each, by_id.get(id(each))) for each in made])
        return None
    for name, lineage in op.named.items():
        if lineage is not None and fields.get(name, fields) is op.kwargs[name]:
            containers.set_slot(made, name, fields[name], lineage)
    for value, lineage in zip(op.args, op.inputs, strict=True):
        for name in [name for name, each in fields.items() if each is value] if lineage else ():
            containers.set_slot(made, name, value, lineage)
    learned = merged(_settings(op), op.control)
    if op.is_user:
        # Its own methods are traced, and read the fields one by one.
        learned = decisions_in(learned) if not is_a(made, dict) else {}
    if learned:
        models.configure(made, learned)
    if not op.is_user and any(each and each.many_rows for _, each in op.arguments()):
        return call(op)
    return None


def _as_metric(op: Op, inputs: list[Lineage]) -> Lineage | None:
    """A function that makes a number of predictions and labels is a metric."""
    predicted = next((each for each in inputs if each.ancestry.role == PREDICTION), None)
    truth = next((each for each in inputs if each.ancestry.role == DATA and each.many_rows), None)
    if predicted is None or truth is None or predicted.rows is None or truth.rows is None:
        return None
    figure = op.result[0] if is_a(op.result, tuple) and op.result else op.result
    if len(predicted.rows) != len(truth.rows) or number_of(figure) is None:
        return None
    score = Score(op.place, op.name.strip("_"), [algebra.part_of(predicted, truth)])
    if op.name == "__call__":
        score.metric = type(op.receiver).__name__
    score.value = number_of(figure)
    return algebra.scored(score)


def _same_rows(value: Any, lineage: Lineage, result: Any) -> Lineage | None:
    """The lineage of `result`, if its content shows it to be the rows of `value`, moved or not."""
    shape = shape_of(value)
    cells = shape[0] * (shape[1] if len(shape) > 1 else 1) if shape else 0
    if lineage.rows is None or lineage.axis or shape[1:] != shape_of(result)[1:]:
        return None
    if not 0 < cells <= _MOST_CELLS_TO_COMPARE or not (is_data(value) and is_data(result)):
        return None
    try:
        before, after = matching.fingerprints(value), matching.fingerprints(result)
    except InputError:
        # Its cells are objects that have no content to compare, such as the axes of a plot.
        return None
    positions = matching.matched(before, after, in_order=False)
    if positions is None or (
        len(shape) == 1 and len(set(before[:200].tolist())) < min(200, shape[0])
    ):
        return None
    return lineage.but(rows=lineage.rows.take(positions, None), index=None, detail=None)


def _of_data(op: Op, result: Any, held: list[tuple[Any, Lineage]]) -> Lineage:
    inputs = [lineage for _, lineage in held]
    what = f"{op.name}()"
    others = merge_all(each.learned for each in inputs if not each.many_rows)
    for value, lineage in held:
        if lineage.many_rows and (found := _same_rows(value, lineage, result)):
            return found.plus(others)
    lead = next(each for each in inputs if each.many_rows)
    index = getattr(result, "index", None) if kind_of(result) else None
    if lead.index is not None and index is not None and lead.index.equals(index):
        unsure = sources.lost(None, inputs, op.site, what).learned
        return lead.bare(ancestry=new_column(lead.ancestry.plus(unsure), same_row=False))
    return sources.lost(result, inputs, op.site, what)


def call(op: Op) -> Lineage | None:
    held, result = op.gathered(), op.result
    inputs = [lineage for _, lineage in held]
    if not held:
        return None
    module = str(getattr(op.function, "__module__", None) or type(op.receiver).__module__)
    is_standard = module.partition(".")[0] in sys.stdlib_module_names
    with_rows = [each for each in inputs if each.many_rows and not each.ancestry.scores]
    if not with_rows:
        if result is None or result is op.receiver:
            if op.receiver is not None and not is_data(op.receiver):
                values = [v for v, each in op.arguments() if not (each and each.ancestry.scores)]
                models.configure(op.receiver, decisions_in(models.settings_in(op, values)))
            return None
        if all(each.rows is None and not each.ancestry.scores for each in inputs):
            return Lineage(blend(each.ancestry for each in inputs))
        return algebra.combine(op.name, [(None, each.bare()) for each in inputs], None, op.site)
    _mark_refits(op, with_rows)
    if result is None or result is op.receiver:
        if op.receiver is not None and not is_standard and (entry := entry_for(op.receiver)):
            entry.taint(sources.lost(None, with_rows, op.site, f"{op.name}()").learned)
        return None
    if metric := _as_metric(op, inputs):
        return metric
    if type(result) in (bool, int, str) or is_a(result, (type, types.ModuleType)):
        return None
    if type(result) in SEQUENCES and result and len(result) <= 16 and all(map(is_data, result)):
        for member in result:
            if lookup(member) is None:
                put(member, _of_data(op, member, held))
        return None
    if is_scalar(result) or not shape_of(result):
        return sources.lost(None, inputs, op.site, f"{op.name}()")
    return _of_data(op, result, held)
