"""The work of the hooks around names, displays, conditions, loops and function bodies."""

from __future__ import annotations

import types
from typing import Any

from caulk.flow import (
    algebra,
    branches,
    containers,
    evaluation_loops,
    frameworks,
    lookups,
    output,
    pacing,
    plain_loops,
    reading_loops,
    records,
    reducing,
    score_tables,
    sources,
)
from caulk.flow.kinds import (
    CONTAINERS,
    SEQUENCES,
    is_a,
    is_data,
    is_edge_list,
    is_scalar,
    kind_of,
    row_at,
    shape_of,
)
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, is_empty, lookup, put, slot_for, tag
from caulk.lineage.clock import clock
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.frames import Frames
from caulk.lineage.influences import merge_all
from caulk.lineage.sites import HOOKED, Site
from caulk.lineage.values import ERROR, ONE_ROW, PREDICTION, Lineage, learning
from caulk.tracer.instrument.operations import hand_on

_TRACED_CALLBACKS = 100
_NEED_EVERY_CALL = ("max", "min", "sorted", "sort", "__next__")
"""Those that rank by a key, and a loader that is learning the rows of its samples."""


def note(site: Site, position: int, value: Any) -> None:
    noted = site.noted
    if noted is None or position in noted:
        noted = site.noted = {}
    noted[position] = value, lookup(value, site.operands[position])


def _noted(site: Site) -> list[tuple[Any, Lineage | None]]:
    noted, site.noted = site.noted or {}, None
    return list(noted.values())


def display(site: Site, made: Any) -> None:
    """A list, tuple, dict or slice was written out."""
    if type(made) is slice:
        bounds = map(lookup, (made.start, made.stop, made.step), site.operands)
        learned = merge_all(decisions_in(each.learned) for each in bounds if each)
        hand_on(site, made, learning(learned) if learned else None)
    elif len(made) == len(site.operands):
        values = made.values() if type(made) is dict else made
        slots = [slot_for(v, lookup(v, o)) for v, o in zip(values, site.operands, strict=True)]
        if type(made) is dict and any(slots):
            pairs = zip(made, slots, strict=True)
            containers.set_slots(made, {k: slot for k, slot in pairs if containers.is_plain_key(k)})
        elif any(slots):
            containers.set_slots(made, slots)


def _spread(site: Site, pairs: list[tuple[Any, Lineage | None]], made: Any) -> None:
    slots: list[Any] = []
    for star, (value, lineage) in zip(site.keywords, pairs, strict=False):
        if star is None:
            slots.append(slot_for(value, lineage))
            continue
        if is_a(value, CONTAINERS) or (is_data(value) and shape_of(value)):
            count = len(value)
        elif lineage is not None and lineage.many_rows and lineage.rows is not None:
            # A cursor, which has a row for each item that it yields.
            count = len(lineage.rows)
        elif sum(each is not None for each in site.keywords) == 1:
            count = len(made) - len(pairs) + 1
        else:
            return
        items = made[len(slots) :][:count]
        held = containers.slots_of(value if is_a(value, SEQUENCES) else items, lineage)
        if not held and not is_empty(lineage) and (stream := containers.stream_of(value, lineage)):
            held = [slot_for(each, stream(at, each)) for at, each in enumerate(items)]
        slots += held or [None] * len(items)
    if len(slots) == len(made):
        containers.set_slots(made, slots)


def joined(site: Site, made: Any) -> None:
    """An f-string, or a display with `*` or `**`, has been put together from its noted parts."""
    pairs = _noted(site)
    if type(made) in SEQUENCES:
        _spread(site, pairs, made)
        return
    if type(made) is dict:
        for whole, lineage in pairs:
            for key in [k for k in whole if k in made] if is_a(whole, dict) and lineage else ():
                containers.set_slot(
                    made, key, made[key], containers.item(whole, lineage, key, made[key])
                )
        return
    lineage = output.formatted(pairs, site)
    if lineage is not None:
        tag(made, lineage)
    hand_on(site, made, lineage)


def compared(site: Site, result: Any) -> None:
    pairs, name = _noted(site), site.name
    if name == "contains":
        # Whether something is among the rows says nothing of them; among chosen names, it does.
        whole = containers.sampled(*pairs[-1], site) if len(pairs) == 2 else None
        if whole is None or whole.ancestry.scores:
            whole = None
        elif whole.ancestry.role == PREDICTION and pairs[0][1] and pairs[0][1].axis == ONE_ROW:
            # `item in top` compares one row's label with what was predicted for it.
            own = whole.rows if whole.axis == ONE_ROW else pairs[0][1].rows
            name, whole = "eq", whole.bare(rows=own, axis=ONE_ROW)
        elif whole.ancestry.role == PREDICTION and whole.axis == ONE_ROW:
            # The wanted item was put at a known place among the candidates.
            whole = whole.bare(ancestry=whole.ancestry._replace(role=ERROR))
        elif whole.axis == ONE_ROW and (item := pairs[0][1]) and item.ancestry.role:
            name, pairs[0] = "eq", (pairs[0][0], reducing.as_predicted(item))
        elif whole.rows is not None:
            whole = None
        picked = lookups.among(pairs[0][1], *pairs[-1], site)
        pairs = [(pairs[0][0], decided(pairs[0][1], picked)), (None, whole)]
    lineage = algebra.combine(name, [(v, None if is_empty(e) else e) for v, e in pairs], None, site)
    hand_on(site, result, lineage)


def _assign(pattern: Any, value: Any, lineage: Lineage | None) -> None:
    """Fill the slots of a name, or of the names in a tuple of targets, with what they now hold."""
    if type(pattern) is tuple:
        slots, name = pattern[0].current, pattern[1]
        if lineage is not None and (slot := slot_for(value, lineage)):
            slots[name] = slot
        else:
            slots.pop(name, None)
    elif type(pattern) is list and type(value) is tuple:
        for position, (target, each) in enumerate(zip(pattern, value, strict=True)):
            _assign(target, each, _unpacked(lineage, position, len(pattern), each))


def _unpacked(whole: Lineage | None, position: int, count: int, value: Any) -> Lineage | None:
    own = lookup(value)
    if whole is None or is_empty(whole):
        return own
    if whole.parts and len(whole.parts) == count:
        return whole.parts[position] or own
    if not is_empty(own):
        return decided(own, decisions_in(whole.learned))
    if whole.stream:
        return whole.stream(position)
    if whole.rows is None:
        return score_tables.item(whole, position, count) or containers.picked(whole, value)
    width = len(whole.rows) if whole.axis == 0 else len(whole.columns or range(count))
    lineage = containers.field(
        row_at(whole, position) if width == count else whole.bare(), position
    )
    if is_data(value):
        put(value, lineage)
    return lineage


def _offer(pattern: Any, value: Any, lineage: Lineage | None) -> None:
    """Tell the stores among the targets what they are about to receive."""
    if type(pattern) is Site:
        pattern.cursor = value, lineage
    elif type(pattern) is list and is_a(value, SEQUENCES) and len(value) == len(pattern):
        for position, (target, each) in enumerate(zip(pattern, value, strict=True)):
            if type(target) is not tuple:
                _offer(target, each, _unpacked(lineage, position, len(pattern), each))


def bind(site: Site, value: Any) -> None:
    lineage = lookup(value, site.operands[0])
    for pattern in site.pattern:
        if type(pattern) is tuple:
            held = lineage
            if site.guards or not site.local:
                held = branches.under(site, value, lineage, inherited=not site.local)
            _assign(pattern, value, held)
        elif type(pattern) is list:
            lineage = sources.adopted(value, lineage, site) if is_edge_list(value) else lineage
            site.cursor = containers.structured(value, lineage)
            _offer(pattern, value, site.cursor)
        else:
            _offer(pattern, value, lineage)


def bound(site: Site, values: tuple[Any, ...]) -> None:
    lineage, site.cursor = site.cursor, None
    lineage = decided(lineage, branches.control(site, inherited=not site.local))
    for pattern, value in zip(site.pattern, values, strict=True):
        if type(pattern) is list:
            _assign(pattern, value, lineage)


def defined(site: Site, cls: Any) -> None:
    """The names of a class body have become attributes."""
    for name, operand in zip(site.names, site.targets, strict=True):
        if is_a(cls, type) and is_scalar(value := vars(cls).get(name, cls)):
            containers.set_slot(cls, name, value, lookup(value, operand))


def test(site: Site, value: Any) -> None:
    branch = site.owner
    assert branch is not None
    if site.literal:
        branch.open = None
    lineage = lookup(value, site.operands[0])
    branch.noted = lineage
    if lineage is not None and not is_empty(lineage):
        branches.test(branch, value, lineage)


def tested(site: Site, value: Any) -> None:
    is_truth = type(value).__name__ in ("bool", "bool_")
    hand_on(site, value, site.open if is_truth else site.noted)


def arm(site: Site, position: int, value: Any) -> None:
    lineage = lookup(value, site.operands[position])
    hand_on(site, value, branches.under(site, value, lineage, inherited=False))


def stop(site: Site) -> None:
    branches.stop(site)


def iterate(site: Site, items: Any) -> None:
    whole = site.owner or site
    lineage = lookup(items, site.operands[0]) if site.operands else None
    kind = kind_of(items)
    # A loop over a table is over its columns.
    if kind and kind.is_data and not kind.is_table and len(shape_of(items)) > 1:
        lineage = sources.adopted(items, lineage, site)
    elif lineage is None:
        lineage = records.adopted(items, None, site, split=site.name == "column")
        lineage = lineage or records.of_keys(items, site)
    if lineage is not None:
        RUN.touch()
    site.cursor = plain_loops.Loop(items, lineage)
    if lineage is None and site.owner is None:
        site.cursor.after_reading = reading_loops.watch(site, items)
    if site.owner is None and site.targets and not site.cursor.after_reading:
        site.cursor.after_reading = reading_loops.over_rows(site)
    # A chosen number of epochs decides everything that the loop does.
    site.open = lineage if lineage is not None and type(items) is range else None
    if site.literal or site.owner is None:
        whole.noted, whole.cursor = [] if site.owner else None, site.cursor
        pacing.begin_loop(whole)
    elif whole.cursor is not None:
        # A later clause of a comprehension may make many items of one row.
        whole.cursor.row = None


def step(site: Site, frame: types.FrameType, values: Any) -> bool:
    if not pacing.keeps_tracing(site.owner or site, frame):
        return False
    cursor = site.cursor
    if site.pattern is None or cursor is None:
        return True
    lineage = cursor.stream(cursor.position, values) if cursor.stream else None
    if cursor.is_lazy:
        lineage = _handed(values) or lineage
    if site.owner is not None and lineage is not None and (lineage.rows or lineage.parts):
        # `[x for x in column]` hands rows on without any operation that would show it.
        RUN.touch()
    cursor.position += 1
    cursor.row, cursor.row_began = lineage, clock()
    if lineage is not None and type(site.pattern) is tuple and is_data(values):
        tag(values, lineage)
    _assign(site.pattern, values, lineage)
    if lineage is not None and lineage.parts and type(site.pattern) is list:
        _tag_parts(values, lineage)
    return True


def left(loop: Site, made: Any = None) -> Lineage | None:
    """A loop has ended. If it ran plain, gives the lineage of what it `made`."""
    cursor = loop.cursor
    if cursor is None:
        return None
    end, cursor.end, cursor.stream, cursor.over = cursor.end, None, None, (None, None)
    after_reading, cursor.after_reading = cursor.after_reading, None
    if after_reading and not end:
        after_reading()
    return end(made) if end else None


def _tag_parts(values: Any, lineage: Lineage) -> None:
    for value, part in zip(values, lineage.parts or (), strict=False):
        if part is not None and is_data(value):
            tag(value, part)
        elif part is not None and part.parts and type(value) is tuple:
            _tag_parts(value, part)


def element(site: Site, value: Any) -> None:
    whole = site.owner
    assert whole is not None
    if whole.noted is not None:
        lineage = branches.collected(site, value, lookup(value, site.operands[0]), whole.cursor)
        # A generator may be endless, and its items large: keep only those that we may ask about.
        keep = is_scalar(value) or type(value) in CONTAINERS or whole.name != "GeneratorExp"
        if len(whole.noted) < pacing.BUSY_PASSES:
            whole.noted.append((value if keep else None, lineage))


def gathered(site: Site, made: Any) -> None:
    pairs = site.noted
    if site.name == "GeneratorExp":
        end, items = (site.cursor.end, site.cursor.over[0]) if site.cursor else (None, None)
        whole = end(made) if end else reading_loops.of_generator(items, site)
        put(made, containers.listed(pairs, whole))
        return
    site.noted, over = None, site.cursor.over[1] if site.cursor else None
    slots = [slot_for(value, each) for value, each in pairs or ()]
    is_empty_row = over is not None and over.axis == ONE_ROW and type(made) is list and not made
    if lineage := left(site, made) or (over.bare() if over and is_empty_row else None):
        put(made, lineage)
    elif type(made) is list and len(slots) == len(made):
        containers.set_slots(made, slots)
    elif any(slots) and type(made) is not list:
        whole = containers.drained(Lineage(detail=pairs), site) if is_scalar(pairs[0][0]) else None
        if type(made) is dict:
            lookups.of_cells(made, whole, site)
        else:
            lookups.distinct(made, whole, site)
        by_id = {slot[0]: slot for slot in slots if slot}
        keys = made.items() if type(made) is dict else ((each, each) for each in made)
        containers.set_slots(
            made, {k: by_id.get(id(v)) for k, v in keys if containers.is_plain_key(k)}
        )


def _argument(op: Op, name: str, position: int, value: Any) -> Lineage | None:
    if name in op.kwargs and op.kwargs[name] is value:
        return op.named.get(name)
    if value is op.receiver:
        return op.own
    for at in (position, position - 1):
        if 0 <= at < len(op.args) and op.args[at] is value:
            return op.inputs[at]
    if type(value) is dict and value and value.keys() <= op.kwargs.keys():
        containers.set_slots(value, {k: slot_for(v, op.named.get(k)) for k, v in value.items()})
    elif type(value) is tuple and value and len(value) <= len(op.args) and value[-1] is op.args[-1]:
        containers.set_slots(value, list(map(slot_for, value, op.inputs[-len(value) :])))
    return None


def enter(site: Site, frame: types.FrameType, *values: Any) -> bool:
    if RUN.thread.plain_loop and evaluation_loops.is_under_one(frame):
        return False
    stack = RUN.stack()
    op = stack[-1] if stack else None
    if op is not None and not op.is_user:
        if op.quiet and op.quiet(site.name):
            return False
        if op.events != RUN.events:
            op.events, op.entered = RUN.events, 0
        if op.entered > _TRACED_CALLBACKS and op.name not in _NEED_EVERY_CALL:
            # A library calls it for each row; the first calls have shown what it draws on.
            HOOKED[site.index], op.paused = False, [*(op.paused or ()), site]
            return False
    if not pacing.keeps_tracing(site, frame):
        return False
    frames = site.frame
    assert isinstance(frames, Frames)
    if op is not None and op.caller is None and any(each.site.frame is frames for each in stack):
        op.caller = frames, frames.current
    slots = frames.enter()
    if RUN.taken and not (op and op.is_user):
        frameworks.handed_over(site, frame, values)
        for name, value in zip(site.pattern, values, strict=True):
            if slot := slot_for(value, frameworks.may_be_chosen(site, frame, value)):
                slots[name] = slot
    if op is None:
        return True
    op.entered += 1
    for position, (name, value) in enumerate(zip(site.pattern, values, strict=True)):
        lineage = _argument(op, name, position, value) if op.tracked else None
        if lineage is None and op.callback and id(value) not in TABLE:
            lineage = op.callback(value)
            if lineage is not None and is_data(value):
                tag(value, lineage)
        if lineage is not None and (slot := slot_for(value, lineage)):
            slots[name] = slot
    return True


def leave(site: Site, value: Any) -> None:
    """`value` is returned, or yielded."""
    stack = RUN.stack()
    lineage = branches.under(site, value, lookup(value, site.operands[0]), inherited=False)
    RUN.thread.handed = id(value), lineage
    if not (stack and stack[-1].is_user):
        frameworks.returned(site, value, lineage)
    if stack and not (site.literal and stack[-1].is_user):
        op = stack[-1]
        if op.returns is None or op.is_user:
            op.returns = []
        if len(op.returns) < pacing.BUSY_PASSES:
            # A generator's items may be large, and are known without our keeping them.
            op.returns.append((value if not (site.literal and is_data(value)) else None, lineage))


def _handed(value: Any) -> Lineage | None:
    identity, lineage = RUN.thread.handed
    RUN.thread.handed = 0, None
    return lineage if identity == id(value) else None


def awaited(site: Site, value: Any) -> None:
    hand_on(site, value, _handed(value))
