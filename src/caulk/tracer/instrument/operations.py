"""The work of the hooks around calls, operators and stores."""

from __future__ import annotations

import collections
import types
import weakref
from collections.abc import Sequence
from typing import Any

from caulk.flow import algebra, branches, containers, dispatch, operators, records
from caulk.flow.kinds import is_a, is_data, is_scalar, kind_of
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.table import forget, lookup, put, slot_for, tag
from caulk.lineage.sites import Site
from caulk.lineage.values import Lineage

_FINISH = {"getitem": operators.getitem, "getattr": dispatch.attribute}
_PLAIN = frozenset({int, float, str, bool, type(None), list, tuple, dict, slice, types.ModuleType})


def begin_operator(site: Site, operands: Sequence[Any]) -> Op | None:
    inputs = list(map(lookup, operands, site.operands))
    if type(operands[0]) is list and inputs[0] is None and site.name in ("getitem", "add"):
        split = site.name == "add" or type(operands[1]) is slice
        inputs = [
            records.adopted(*pair, site, split=split) for pair in zip(operands, inputs, strict=True)
        ]
    # In `"%f %f" % (a, b)` the tuple needs no lineage of its own for its items to have some.
    tracked = any(inputs) or (site.name == "mod" and containers.may_hold_lineage(operands[1], 1))
    if not tracked and _PLAIN.issuperset(map(type, operands)):
        return None
    op = Op(site, site.function, operands, inputs, {}, site.name)
    op.tracked, op.finish = tracked, _FINISH.get(site.name, operators.arithmetic)
    return op


def hand_on(site: Site, value: Any, lineage: Lineage | None) -> None:
    """Leave the lineage of an expression's value where the enclosing one will look."""
    if lineage is not None and (slot := slot_for(value, lineage)):
        site.frame.current[site.index] = slot
    else:
        site.frame.current.pop(site.index, None)


def finish(op: Op, result: Any) -> Any:
    result, lineage = dispatch.finish(op, result)
    hand_on(op.site, result, lineage)
    return result


def _store_op(site: Site, last: Any) -> Op | None:
    """The target of a store, from what its hooks have seen. The value is still to be added."""
    if site.pattern is not None:
        args, inputs = [last, site.pattern], [lookup(last, site.operands[0]), None]
    else:
        noted, site.noted = site.noted, None
        if not noted:
            return None
        (container, own), key = noted[0], last
        args, inputs = [container, key], [own, lookup(key, site.operands[1])]
    return Op(site, None, args, inputs, {}, site.name)


def _store(op: Op, value: Any, lineage: Lineage | None) -> None:
    op.control = branches.control(op.site)
    lineage = branches.under(op.site, value, lineage, inherited=True)
    op.args, op.inputs = [*op.args[:2], value], [*op.inputs[:2], lineage]
    if any(op.inputs) or any(map(containers.may_hold_lineage, op.args[1:])):
        RUN.touch()
        (operators.store_item if op.site.pattern is None else operators.store_attribute)(op)


def store(site: Site, last: Any) -> None:
    op = _store_op(site, last)
    if site.name:
        site.cursor = op
    else:
        (value, lineage), site.cursor = site.cursor or (None, None), None
        if op is not None:
            _store(op, value, lineage)


def augment(site: Site, change: Any) -> None:
    """`target += change` is about to happen."""
    op: Op | None = site.cursor
    site.cursor = None
    if op is None:
        return
    container, key = op.args
    is_attribute = site.pattern is not None
    keys = [op.inputs[1]]
    if type(key) is tuple:
        keys = [each for _, each in containers.items_of(key, op.inputs[1])]
    if op.inputs[0] is not None and op.inputs[0].axis < 0:
        keys.append(op.inputs[0])
    step = operators.counter_step(site, keys, lookup(change, site.receiver))
    if step is None and is_a(container, dict) and operators.count(container, keys, site):
        return
    old = None if kind_of(container) else operators.current(container, key, is_attribute)
    if kind_of(container):
        _store(op, change, step)
    elif old is not None or is_a(container, dict):
        site.cursor = op, old, containers.item(container, op.inputs[0], key, old), change, step


def augmented(site: Site) -> None:
    pending, site.cursor = site.cursor, None
    if pending is None:
        return
    op, old, earlier, change, step = pending
    container, key = op.args
    new = operators.current(container, key, site.pattern is not None)
    arithmetic = Op(site, None, [old, change], [earlier, step], {}, site.name)
    arithmetic.result, arithmetic.control = new, branches.control(site)
    lineage = operators.arithmetic(arithmetic) if earlier or step else None
    if lineage is not None and not is_scalar(new):
        tag(new, lineage)
    elif lineage is not None and type(new) is not int and new is not old and new is not change:
        put(new, lineage)
    _store(op, new, lineage)


def receive(site: Site, receiver: Any) -> None:
    """A method is about to be called on `receiver`, whose reference count must not rise."""
    lineage = lookup(receiver, site.receiver)
    if site.name == "resize" and is_data(receiver):
        # numpy refuses to resize an array that has a weak reference.
        forget(receiver)
        site.cursor = None
    elif kind_of(receiver):
        site.cursor = weakref.ref(receiver), lineage
    else:
        site.cursor = (lambda: receiver), lineage


def called(site: Site, result: Any) -> None:
    (reference, own), site.cursor = site.cursor or (lambda: None, None), None
    noted, site.noted = site.noted or {}, None
    pairs = [noted[position] for position in sorted(noted)]
    receiver = reference()
    if receiver is None:
        through = getattr(own and own.detail, "write_through", None)
        if through and own is not None:
            through(algebra.combine(site.name, [(None, own), *pairs], None, site))
        return
    if kind_of(receiver) is None and type(receiver) not in (dict, set, collections.Counter):
        return
    count = site.keywords.count(None)
    values, inputs = [value for value, _ in pairs], [lineage for _, lineage in pairs]
    names = [str(keyword) for keyword in site.keywords[count:]]
    kwargs, named = (dict(zip(names, each[count:], strict=True)) for each in (values, inputs))
    method = getattr(receiver, site.name)
    op = dispatch.describe(site, method, values[:count], kwargs, inputs[:count], named)
    op.own = own
    finish(dispatch.prepared(op), result)
