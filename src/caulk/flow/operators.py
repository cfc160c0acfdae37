"""Operators, subscripts, attributes and stores, on data and on everything else."""

from __future__ import annotations

import collections
import types
from collections.abc import Sequence
from typing import Any

from caulk.flow import (
    algebra,
    branches,
    choices,
    containers,
    given,
    graphs,
    histories,
    lookups,
    meetings,
    models,
    output,
    products,
    reducing,
)
from caulk.flow.kinds import (
    SEQUENCES,
    is_a,
    is_data,
    is_scalar,
    is_users_class,
    kind_of,
    shape_of,
    state_of,
)
from caulk.flow.lists import joined, quantile, sliced
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, TRACKED, entry_for, is_empty, lookup, put, slot_for, write
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import Growing, merge_all, restricted, spread
from caulk.lineage.sites import Site
from caulk.lineage.values import ERROR, ONE_ROW, Ancestry, Lineage, Predictor

# What a model's attribute says of its input's form, and not of its rows.
_VOCABULARY = ("classes_", "categories_", "feature_names_in_", "n_features_in_", "n_classes_")
_SPECIAL_WORDS = 4
_CODE = (types.MethodType, types.FunctionType, types.BuiltinFunctionType, type, types.ModuleType)


def returned(op: Op) -> tuple[bool, Lineage | None]:
    """Whether the user's code produced the result, and with what lineage."""
    for value, lineage in reversed(op.returns or ()):
        if value is op.result:
            op.fresh = False
            return True, lineage
    return False, None


def _position(key: Any) -> Any:
    """`None` where only the user's own `__index__` could tell, which must not run twice."""
    return None if is_users_class(type(key)) and not is_a(key, int) else key.__index__()


def getitem(op: Op) -> Lineage | None:
    (container, key), (own, by) = op.args, op.inputs
    if kind := kind_of(container):
        lineage = kind.getitem(op)
        if RUN.labels and lineage and own and own.many_rows:
            keys = containers.items_of(key, by) if type(key) is tuple else [(key, by)]
            for each in filter(None, (held for _, held in keys)):
                lineage = meetings.selected(lineage, own, each, op.site)
        return lineage
    is_users, lineage = returned(op)
    if is_users:
        return lineage
    op.fresh = False
    picks = choices.by_key([by], op.site, columns=True)
    if is_a(container, SEQUENCES):
        if type(key) is slice:
            op.fresh = True
            lineage = earlier = histories.sliced(container, own, key, op.site)
            if earlier is None or earlier.rows is None:
                lineage = sliced(op, container, own, key)
                lineage = (lineage or earlier).but(detail=earlier.detail) if earlier else lineage
        else:
            lineage = containers.item(container, own, position := _position(key), op.result)
            lineage = quantile(op, container, own) or lineage
            lineage = histories.last_item(own, lineage, op.site) if position == -1 else lineage
        if op.site.literal or (type(key) is slice and len(op.result) < len(container)):
            lineage = choices.top(lineage, own.ancestry.order if own else None)
    elif is_a(container, dict):
        lineage = containers.item(container, own, key, op.result)
        if not (lineage and lineage.ancestry.predictor):
            lineage = lookups.found(container, by, op.result, lineage) or lineage
    elif own is not None and own.stream is None:
        lineage = lookup(op.result) or containers.picked(own, op.result)
    if of_node := graphs.looked_up(lineage, by, op):
        return of_node
    if by is not None and by.axis == ONE_ROW and by.rows is not None:
        if is_a(op.result, dict) and not (lineage and lineage.rows):
            # A table for each class, say, which must remember the row that picked it.
            RUN.thread.picked = id(op.result), by
        # A pair of features and label has rows of its own, though only in its parts.
        is_pair = type(op.result) is tuple and is_a(container, SEQUENCES)
        whole = containers.gather(op.result, lineage, op.site) if is_pair else lineage
        if not (whole and (whole.rows is not None or whole.ancestry.scores)):
            group = lookups.in_group(container, op.result, by, op.site)
            return choices.looked_up(lineage, by, op.result).plus(group)
    return decided(lineage, picks)


def getattribute(op: Op) -> Lineage | None:
    (owner, name), own = op.args, op.inputs[0]
    if kind := kind_of(owner):
        return kind.getattr(op)
    is_users, lineage = returned(op)
    if is_users:
        return decided(lineage, decisions_in(own.learned)) if own else lineage
    op.fresh = False
    if (kind := kind_of(op.result)) and (held := kind.held_by(owner, op.result)):
        return decided(held, decisions_in(own.learned)) if own else held
    if own is not None and type(op.result) is types.MethodType:
        # `predict = best.predict` takes along the choice of `best`.
        entry = TABLE.get(id(owner))
        known = entry.lineage.learned if entry and entry.lineage else {}
        return decided(None, {i: None for i in decisions_in(own.learned) if i not in known})
    if is_scalar(op.result) and name not in state_of(owner):
        classes = owner.__mro__ if is_a(owner, type) else type(owner).__mro__
        for cls in (each for each in classes if id(each) in TABLE):
            if found := containers.item(cls, TRACKED, name, op.result):
                return found
    if own is None or is_a(op.result, _CODE):
        return None
    if is_a(owner, tuple) and name in (fields := getattr(type(owner), "_fields", ())):
        return containers.item(owner, own, fields.index(name), op.result)
    if is_a(owner, dict) and name in owner and not is_empty(lookup(op.result)):
        return containers.item(owner, own, name, op.result)
    found = containers.item(owner, TRACKED, name, op.result)
    if own is TRACKED or (found is not None and found.ancestry.scores):
        return found
    if is_scalar(owner) or own.ancestry.scores or own.axis == ONE_ROW:
        return containers.field(own.bare(), name)
    if name in _VOCABULARY:
        return None
    if not is_empty(found) or is_users_class(type(owner)):
        return (
            decided(found, decisions_in(own.learned))
            if not is_data(op.result) or not found or not found.many_rows
            else found
        )
    op.fresh = is_data(op.result) and name not in state_of(owner)
    if own.many_rows and own.rows is not None and shape_of(op.result)[:1] == (len(own.rows),):
        return own.bare()
    fitted = models.fitted_of(own)
    if fitted and is_data(op.result) and not op.fresh and (entry := entry_for(op.result)):
        # To write into its weights is to change the model.
        entry.buffer = TABLE.get(id(owner))
    return Lineage(
        Ancestry(spread(own.learned, own.rows), predictor=fitted and Predictor(fitted.version))
    )


def arithmetic(op: Op) -> Lineage | None:
    is_users, lineage = returned(op)
    if is_users:
        return lineage
    left, result = op.args[0], op.result
    if (kind := kind_of(result)) and not kind.is_data and (built := kind.operated(op)):
        return built
    if type(result) in (float, int, bool):
        return algebra.combine(op.name, [*zip(op.args, op.inputs, strict=True)], result, op.site)
    if is_a(result, str):
        return output.formatted(op.arguments(), op.site)
    if is_a(result, SEQUENCES):
        return joined(op)
    if is_a(result, (dict, set)):
        found = [containers.gather(value, each, op.site) for value, each in op.arguments()]
        return decided(
            None, merge_all(each.learned for each in found if each and each.rows is None)
        )
    for value, each in op.arguments() if RUN.is_child else ():
        # Another rank's statistic may be about to meet our copy of the data that it came from.
        if each is None and is_data(value) and RUN.ledger.has_foreign((*shape_of(value), 0)[0]):
            op.rows(value)
    if op.name == "matmul" and len(shape_of(left)) > 1 and (model := op.inputs[1]):
        # What a model is applied to has rows, even if it is new to us.
        if is_empty(op.inputs[0]) and reducing.has_fit(model):
            op.rows(left)
    pairs = [(v, containers.gather(v, each, op.site)) for v, each in op.arguments()]
    pairs = [(value, None if is_empty(each) else each) for value, each in pairs]
    if op.name in ("matmul", "imatmul"):
        return products.contracted(pairs, result, op.site, "a matrix product")
    lineage = algebra.combine(op.name, pairs, result, op.site)
    kind = kind_of(result)
    if lineage is not None and kind is not None:
        lineage = kind.aligned(op, lineage)
        if result is left:
            changed_in_place(left, pairs[0][1], decided(lineage, op.control) or lineage)
    return lineage


def changed_in_place(target: Any, old: Lineage | None, new: Lineage) -> None:
    added = {i: rows for i, rows in new.learned.items() if old is None or i not in old.learned}
    write(target, new, restricted(added, new.rows) if added and new.rows is not None else added)


def store_item(op: Op) -> None:
    """`container[key] = value` is about to happen."""
    (container, key, value), (own, by, lineage) = op.args, op.inputs
    if kind := kind_of(container):
        kind.setitem(op)
    elif is_a(container, dict):
        # `codes[word] = len(codes)` belongs to the vocabulary, and not to the row that was first.
        is_code = type(value) is int and 0 <= value - len(container) <= _SPECIAL_WORDS
        if is_code and lineage and lineage.axis == ONE_ROW and not lineage.ancestry.role:
            lineage = decided(None, lineage.learned)
        if (
            type(key) is tuple
            and type(value) is int
            and current(container, key, False) == value - 1
        ):
            # `counts[word, label] = counts.get((word, label), 0) + 1`
            count(container, [each for _, each in containers.items_of(key, by)], op.site)
        elif is_scalar(value) and not is_code:
            lookups.store(container, key, by, lineage, op.site)
        containers.set_slot(container, key, value, lineage)
        if by is not None and by.rows is None and by.learned and type(key) is str:
            put(
                container,
                decided(own if own is not TRACKED else None, decisions_in(by.learned)) or TRACKED,
            )
    elif type(container) is list and type(key) is not slice:
        slot, slots = slot_for(value, lineage), containers.slots_of(container, own)
        if (position := _position(key)) is None:
            return
        if (slot or slots) and -len(container) <= position < len(container):
            if own is not None and own.axis == ONE_ROW and own.rows is not None:
                put(container, own.plus(lineage.learned) if lineage else own)
                return
            is_new = slots is None or containers.is_columnar(container, own)
            slots = slots or [None] * len(container)
            slots[position] = slot
            if is_new:
                containers.set_slots(container, slots)
    elif not is_users_class(type(container)):
        given.store(op)


def store_attribute(op: Op) -> None:
    (owner, name, value), lineage = op.args, op.inputs[2]
    if kind := kind_of(owner):
        kind.setattr(op)
        return
    containers.set_slot(owner, name, value, lineage)
    if lineage is not None and not lineage.ancestry.scores and not is_users_class(type(owner)):
        # `model.C = best_c`, or `scaler.mean_ = means`
        is_model = models.fitted_of(op.inputs[0]) is not None and lineage.rows is None
        if is_model and name.endswith("_") and (entry := entry_for(owner)):
            entry.taint(lineage.learned)
        elif hasattr(type(owner), "fit"):
            models.configure(owner, models.settings_of(lineage, value))
        else:
            models.configure(owner, decisions_in(lineage.learned))


def current(container: Any, key: Any, is_attribute: bool) -> Any:
    """What a plain container or object holds now, or `None`."""
    if is_attribute:
        # A network keeps its parameters in dictionaries of their own.
        state = state_of(container)
        places = (state, *(each for each in state.values() if type(each) is dict))
        return next((each[key] for each in places if key in each), None)
    if is_a(container, dict):
        return dict.get(container, key) if containers.is_plain_key(key) else None
    if is_a(container, (list, collections.deque)) and is_scalar(key) and type(key) is not slice:
        return container[key] if -len(container) <= key < len(container) else None
    return None


def count(table: Any, keys: Sequence[Lineage | None], site: Site) -> bool:
    """`table` has counted one row. By one of its cells that is vocabulary; by two, a model."""
    identity, by = RUN.thread.picked
    keys = [*keys, by if identity == id(table) else None]
    cells = [each for each in keys if each and each.axis == ONE_ROW and not each.ancestry.role]
    columns = frozenset(each.ancestry.column for each in cells if each.ancestry.column)
    if len(columns) < 2 or cells[0].rows is None or not (entry := entry_for(table)):
        return False
    known = entry.lineage.learned if entry.lineage else {}
    previous = next((i for i in known if isinstance(i, Growing) and i.place.site is site), None)
    grown = Growing("statistic", RUN.place(site), "a table of counts", cells[0].rows, previous)
    grown.uses, grown.joint = columns, True
    learned = merge_all([known, *(each.learned for each in cells), {grown: None}])
    learned = {each: None for each in learned if each is not previous}
    entry.lineage = Lineage(Ancestry(learned, predictor=Predictor(grown.root)))
    return True


def counter_step(site: Site, keys: list[Lineage | None], step: Lineage | None) -> Lineage | None:
    """The lineage of what `table[key] += step` adds: a score, if a row's outcome selects it."""
    if step is not None:
        return step
    rows = [
        (None, each) for each in (*keys, branches.condition(site)) if each and each.axis == ONE_ROW
    ]
    outcome = algebra.combine("and_", rows, None, site) if rows else None
    if outcome is not None and outcome.ancestry.role == ERROR:
        return reducing.hand_written(outcome, site)
    return None
