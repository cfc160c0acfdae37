"""Python's iterators: which row comes out of `zip`, `enumerate`, `map` and `next`."""

from __future__ import annotations

import functools
import itertools
from typing import Any

from caulk.flow import (
    choices,
    containers,
    dispatch,
    lookups,
    reach,
    records,
    sources,
)
from caulk.flow.kinds import is_data, is_scalar, kind_of, row_at, shape_of
from caulk.flow.operation import Held, Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import TRACKED, is_empty, lookup, tag
from caulk.lineage.values import Lineage, learning

_FEW = 256


def _streams(op: Op, values: Any) -> list[Any]:
    lineages = [op.rows(v) if is_data(v) and shape_of(v)[1:] else op.lineage(v) for v in values]
    like = next((each for each in lineages if each and each.many_rows), None)
    for at, value in enumerate(values):
        if (type(value) is list or is_data(value)) and lineages[at] is None:
            # Labels that were loaded apart go with the rows that they are zipped with.
            is_beside = like is not None and shape_of(value)[:1] == (len(like.rows or ()),)
            found = records.adopted(value, None, op.site, split=False) if not is_beside else None
            lineages[at] = op.rows(value, like) if is_beside else found
            like = like or found
        elif lineages[at] is None:
            lineages[at] = records.of_keys(value, op.site)
    return [containers.stream_of(v, each) for v, each in zip(values, lineages, strict=True)]


def _place_in(op: Op, items: Any) -> Any:
    """The stream of the numbers that count `items`, if those say something of the labels."""
    learned = lookups.rank(op.lineage(items))
    return (lambda *_: learning(learned)) if learned else None


@handler("builtins.zip", "itertools.zip_longest")
def _zip(op: Op) -> Lineage | None:
    streams = _streams(op, op.args)
    if not any(streams):
        return None
    if place := _place_in(op, op.args[0]):
        streams = [place if type(v) is range else s for v, s in zip(op.args, streams, strict=True)]
    whole = [each for _, each in op.gathered() if each.rows is None and each.ancestry.scores]
    return Lineage(
        stream=lambda at: Lineage(parts=[each(at, None) if each else None for each in streams]),
        detail=[(None, each) for each in whole] or None,
    )


@handler("builtins.enumerate")
def _enumerate(op: Op) -> Lineage | None:
    (stream,) = _streams(op, [op.argument(0)])
    place = _place_in(op, op.argument(0))
    return stream and Lineage(
        stream=lambda at: Lineage(parts=[place and place(), stream(at, None)])
    )


def _tagged(stream: Any, position: int, item: Any) -> Any:
    with RUN.looking():
        if RUN.active and (lineage := stream(position, item)):
            return tag(item, lineage)
    return item


@before("builtins.map")
def _map_arrays(op: Op) -> None:
    """A library's function that is mapped over a few arrays is followed like any call of it.

    The user's own is traced anyway, and only needs to know which row it is given.
    """
    if len(op.args) != 2:
        return
    function, items = op.args
    stream = containers.stream_of(items, op.inputs[1] or TRACKED)
    if reach.is_users_function(function):
        if stream and op.inputs[1] and is_data(items) and shape_of(items):
            rows = map(functools.partial(_tagged, stream), itertools.count(), items)
            op.run = functools.partial(map, function, rows)
        return
    is_few = 0 < (*shape_of(items), 0)[0] <= _FEW
    first = stream(0, None) if stream and is_few else None
    # As in `map(torch.stack, zip(*batch))`, each item may be a group of single rows.
    are_groups = type(items) is zip or (is_few and containers.may_hold_lineage(items))
    if not (are_groups or (first and first.many_rows)):
        return
    found: list[Held] = []

    def follow(item: Any) -> Any:
        lineage = stream(len(found), item) if stream else None
        is_known = lineage or containers.may_hold_lineage(item)
        if len(found) >= _FEW or is_scalar(item) or not is_known:
            found.append((None, lineage))
            return function(item)
        if lineage and (is_data(item) or lineage.parts):
            tag(item, lineage)
        result, lineage = dispatch.on_behalf(op, function, [item], {})
        found.append((None if is_data(result) else result, lineage or lookup(result)))
        return result

    op.run = functools.partial(map, follow, items)
    op.finish = lambda _: containers.listed(found)


@handler("builtins.iter", "builtins.reversed", "builtins.map", "tqdm.tqdm", "tqdm.tqdm_*")
def _iterator(op: Op) -> Lineage | None:
    items = op.args[-1] if op.name == "map" else op.argument(0)
    own = records.adopted(items, op.lineage(items), op.site, split=False)
    own = own or records.of_keys(items, op.site)
    if op.result is items or own is None:
        op.fresh = False
        return own
    (stream,) = _streams(op, [items])
    if stream is None:
        return None
    order = own.bare(rows=None, ancestry=Lineage().ancestry._replace(order=own.ancestry.order))
    if op.name == "reversed":
        last = (shape_of(items) or (0,))[0] - 1
        return order.but(stream=lambda at: stream(last - at, None) if at <= last else None)
    return order.but(stream=lambda at: stream(at, None), detail=[] if op.name == "iter" else None)


@handler("builtins.next")
def _next(op: Op) -> Lineage | None:
    own = op.inputs[0]
    op.fresh = False
    if own is not None and kind_of(op.args[0]):
        # A database's cursor, which may have got to any of its rows.
        if own.rows is None or len(own.rows) == 1:
            return row_at(own, 0)
        return sources.lost(None, [own], op.site, "next() of a cursor")
    if own is None or own.stream is None or not is_empty(lookup(op.result)):
        return None
    # Only a generator expression knows how far it has got.
    found = own.detail[-1][1] if type(own.detail) is list and own.detail else None
    return choices.top(found, own.ancestry.order)
