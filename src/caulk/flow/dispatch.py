"""Make an operation of each call: the lineage of what goes in, and what will finish it."""

from __future__ import annotations

import functools
import types
from collections.abc import Mapping, Sequence
from typing import Any

from caulk.flow import (
    branches,
    containers,
    evaluations,
    handwritten,
    lookups,
    meetings,
    operators,
    outcomes,
    sources,
    unknown,
    unread,
)
from caulk.flow.calls import SUMMARIES, Callee
from caulk.flow.kinds import (
    KIND_OF,
    SEQUENCES,
    is_a,
    is_data,
    is_number,
    kind_of,
    number_of,
    shape_of,
)
from caulk.flow.operation import NO_KEYWORDS, Held, Op
from caulk.flow.routes import route_of, summarise
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, is_empty, lookup, put, tag
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import merge_all
from caulk.lineage.sites import Site
from caulk.lineage.values import Lineage, learning
from caulk.record.schema import Reason


def attribute(op: Op) -> Lineage | None:
    """An attribute load. A property that a summary describes is read as a call."""
    (owner, name), own = op.args, op.inputs[0]
    if own is not None and own.detail is not None and "_" in name and not kind_of(owner):
        found = next((vars(c)[name] for c in type(owner).__mro__ if name in vars(c)), None)
        summary = SUMMARIES.find(Callee(type(owner), "", name)) if type(found) is property else None
        if summary is not None and not callable(op.result):
            op.receiver, op.own, op.name = owner, own, name
            return summarise(summary, op)
    return operators.getattribute(op)


def _unpacked(
    site: Site, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Lineage | None], dict[str, Lineage | None]]:
    """The lineage of each argument of a call with `*` or `**`."""
    noted, site.noted = site.noted, None
    inputs: list[Lineage | None] = []
    named = {}
    for position, (keyword, operand) in enumerate(zip(site.keywords, site.operands, strict=True)):
        whole, lineage = noted.get(position, (None, None))
        if keyword == "**":
            keys = [key for key in whole if key in kwargs] if is_a(whole, dict) else ()
            named.update({key: containers.item(whole, lineage, key, kwargs[key]) for key in keys})
        elif keyword == "*":
            if is_a(whole, SEQUENCES):
                inputs += [each for _, each in containers.items_of(whole, lineage)]
            elif (stream := containers.stream_of(whole, lineage)) and (
                shape_of(whole) or lineage.many_rows
            ):
                values = args[len(inputs) :][: (shape_of(whole) or [len(lineage.rows)])[0]]
                inputs += [stream(at, value) for at, value in enumerate(values)]
            else:
                break
        elif keyword is not None:
            named[keyword] = lookup(kwargs[keyword], operand)
        elif len(inputs) < len(args):
            inputs.append(lookup(args[len(inputs)], operand))
    inputs = inputs[: len(args)] + [lookup(value) for value in args[len(inputs) :]]
    return inputs, {key: named.get(key) or lookup(value) for key, value in kwargs.items()}


def begin_call(
    site: Site, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Op | None:
    """`None` for the length of some rows, which cannot matter and is asked for very often."""
    if site.noted is not None:
        return describe(site, function, args, kwargs, *_unpacked(site, args, kwargs))
    if function is len and args and (entry := TABLE.get(id(args[0]))):
        lineage = entry.lineage
        if lineage is not None and not (lineage.counted or lineage.ancestry.scores):
            return None
    inputs = list(map(lookup, args, site.operands)) if args else []
    named = NO_KEYWORDS
    if kwargs:
        found = map(lookup, kwargs.values(), site.operands[len(args) :])
        named = dict(zip(kwargs, found, strict=False))
    return describe(site, function, args, kwargs, inputs, named)


def describe(
    site: Site,
    function: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    inputs: Sequence[Lineage | None],
    named: Mapping[str, Lineage | None],
) -> Op:
    while type(function) is functools.partial:
        inputs = [*map(lookup, function.args), *inputs]
        named = {**{key: lookup(value) for key, value in function.keywords.items()}, **named}
        function, args, kwargs = (
            function.func,
            (*function.args, *args),
            {**function.keywords, **kwargs},
        )
    route, receiver = route_of(site, function)
    op = Op(site, function, args, inputs, kwargs, route.name)
    op.named = named
    if receiver is not None:
        op.receiver, op.own = receiver, lookup(receiver, site.receiver)
        if not site.name and receiver is not function:
            # A bound method that was kept in a name takes along the choice of its object.
            if taken := lookup(function, site.receiver):
                op.own = decided(op.own, taken.learned)
    op.tracked = op.own is not None or any(inputs) or (bool(named) and any(named.values()))
    if route.is_user:
        op.is_user, op.finish = True, _user_call
        if receiver is not None:
            handwritten.before_method(op)
        return op
    op.finish = route.finish or _unknown_call
    if route.prepare:
        route.prepare(op)
    if route.finish is None or route.finish in unknown.FALLBACKS:
        unknown.before_call(op, is_library_known=route.is_known)
    elif not route.is_known and type(route.finish) is functools.partial and op.tracked:
        # A plugin's description may fail, and then we must know what the call changed.
        unknown.before_call(op)
    if route.must_read and (any(inputs) or any(named.values())):
        op.read = set()
    return op


def prepared(op: Op) -> Op:
    stack = RUN.thread.stack
    if (stack and stack[-1].control) or any(guard.open is not None for guard in op.site.guards):
        op.control = branches.control(op.site)
    if op.tracked:
        RUN.touch()
    return op


def _drained(op: Op, value: Any, lineage: Lineage | None) -> Lineage | None:
    """The lineage of a generator or a `map`, whose items the user's code made during `op`."""
    found = op.returns or []
    if type(value) not in (types.GeneratorType, map) or (lineage and type(lineage.detail) is list):
        return lineage
    if op.paused and lineage is not None and (stream := lineage.stream):
        # Only the first calls were traced, and the rest drew on the same.
        learned = merge_all(each.learned for _, each in found if each)
        return lineage.but(stream=lambda at: decided(stream(at), learned))
    return containers.listed(found)


def finish(op: Op, result: Any) -> Held:
    """Tag the result, and give what a name that holds it must still remember.

    It may be replaced, by an equal float that is ours alone to tag.
    """
    op.result, op.finished = result, True
    try:
        if op.returns and not op.is_user:
            op.inputs = [_drained(op, *pair) for pair in zip(op.args, op.inputs, strict=True)]
        lineage = op.finish(op)
        if op.name in lookups.CALLS and op.tracked and not op.is_user:
            lineage = lookups.after_call(op, lineage)
        if op.read is not None:
            lineage = unread.after_handler(op, op.read, lineage)
    except Exception as error:
        RUN.fault(error, op.site, contained=True)
        lineage = unknown.after_fault(op)
    result, op.given = op.result, None
    kind = KIND_OF[type(result)]
    is_new = kind is not None and id(result) not in TABLE
    if lineage is None or (lineage.rows is None and is_empty(lineage)):
        if is_new and kind and kind.is_table:
            sources.adopted(result, None, op.site)
        elif not op.tracked and id(result) in TABLE:
            # Its items have lineage, as those of a record that was read back do.
            RUN.touch()
        return result, None
    if not op.tracked:
        RUN.touch()
    if (
        RUN.has_meetings
        and lineage.rows is None
        and (is_number(result) or (kind and kind.is_data and not shape_of(result)))
    ):
        lineage = meetings.as_score(lineage, op.site, number_of(result))
    if lineage.rows is None and (op.name in outcomes.TOTALS or RUN.fix) and lineage.ancestry.scores:
        outcomes.of_call(op, lineage)
    if op.fresh and is_new:
        put(result, lineage)
        return result, None
    if op.fresh and result is not None:
        if op.callback and is_data(result):
            # It may be the very object that a callback was given, changed since.
            put(result, lineage)
        result = tag(result, lineage)
    return result, lineage if result is op.result else None


def on_behalf(outer: Op, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Held:
    """Call `function`, in any thread, as if the line of `outer` had."""
    thunk, op, thread = functools.partial(function, *args, **kwargs), None, RUN.thread
    if not RUN.active or thread.busy:
        return thunk(), None
    with RUN.looking(outer.site):
        named = {name: outer.lineage(value) for name, value in kwargs.items()}
        op = describe(outer.site, function, args, kwargs, [*map(outer.lineage, args)], named)
        op.control, op.pending = outer.control, lambda: thunk
        RUN.stack().append(op)
    if op is None:
        return thunk(), None
    try:
        result = (op.run or thunk)()
    finally:
        op.pending = lambda: None
        RUN.stack()
    with RUN.looking(outer.site):
        return finish(op, result)
    return result, None


def _user_call(op: Op) -> Lineage | None:
    if is_a(op.function, type):
        return unknown.constructed(op) if op.tracked or op.control else None
    is_returned, lineage = operators.returned(op)
    op.fresh = False
    if op.tracked and not op.summarised:
        lineage = handwritten.after_function(op, lineage)
    if op.receiver is not None:
        lineage = handwritten.after_method(op, lineage)
        if (
            op.own is not None
            and op.result is not op.receiver
            and not (lineage and lineage.ancestry.scores)
        ):
            lineage = decided(lineage, decisions_in(op.own.learned))
    lineage = evaluations.after_function(op, lineage)
    ran_plain = not (is_returned or op.entered) and op.tracked and op.result is not None
    if (
        ran_plain
        and lineage is None
        and not is_a(op.result, (types.GeneratorType, types.CoroutineType))
    ):
        op.fresh = True
        what = f"{op.name}(), which ran untraced"
        return learning(sources.unknown_step(op.site, what, reason=Reason.LIMIT))
    return lineage


def _unknown_call(op: Op) -> Lineage | None:
    is_returned, lineage = operators.returned(op)
    if is_returned:
        # A decorator or a cache, in front of the user's own function.
        return lineage
    if is_a(op.function, type) and kind_of(op.result) is None:
        return unknown.constructed(op)
    known = lookup(op.result)
    lineage = unknown.call(op)
    if not is_empty(known) and op.result is not op.receiver:
        op.fresh = False
        return lookup(op.result)
    return lineage
