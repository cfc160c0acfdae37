"""Lists, tuples, dicts and sets: the lineage of their items, and of the array they would make."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, score_tables
from caulk.flow.kinds import (
    CONTAINERS,
    SEQUENCES,
    is_a,
    is_number,
    is_scalar,
    kind_of,
    number_of,
    row_at,
)
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, TRACKED, entry_for, is_empty, lookup, overlaid, slot_for
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import RECORD, Column
from caulk.lineage.sites import Site
from caulk.lineage.values import ONE_ROW, Lineage, blend, new_column

# A list's slot may have a third member: the item's position among the rows of the lineage.
ListSlot = tuple[Any, ...] | None
_MOST_PARTS = 8


def is_columnar(items: Sequence[Any], lineage: Lineage | None) -> bool:
    """Whether `lineage` has a row for each item, as after `tolist()`."""
    if lineage is None or lineage.rows is None or lineage.axis != 0:
        return False
    return len(lineage.rows) == len(items)


def slots_of(items: Sequence[Any], lineage: Lineage | None) -> list[ListSlot] | None:
    """A slot for each item of a list or tuple, if any of them needs one."""
    if is_columnar(items, lineage):
        return [(id(each), lineage, position) for position, each in enumerate(items)]
    entry = TABLE.get(id(items))
    if entry is None or type(entry.slots) is not list:
        return None
    if len(entry.slots) != len(items):
        entry.slots = rematched(entry.slots, items)
    return entry.slots


def rematched(slots: Iterable[ListSlot], items: Iterable[Any]) -> list[ListSlot]:
    """Deal `slots` to the same objects in another order."""
    waiting: dict[int, list[ListSlot]] = {}
    for slot in reversed([*slots]):
        if slot is not None:
            waiting.setdefault(slot[0], []).append(slot)
    queues = (waiting.get(id(each)) for each in items)
    return [(queue.pop() if len(queue) > 1 else queue[0]) if queue else None for queue in queues]


def set_slots(container: Any, slots: Any) -> None:
    needed = any(slots.values() if type(slots) is dict else slots or ())
    entry = entry_for(container) if needed else TABLE.get(id(container))
    if entry is not None:
        entry.slots = slots if needed else None
        if entry.lineage is not None and entry.lineage.many_rows and type(slots) is not dict:
            entry.lineage = None


def set_slot(container: Any, key: Any, value: Any, lineage: Lineage | None) -> None:
    """Record what a dict, a set or an object's attribute now holds."""
    slot = slot_for(value, lineage)
    entry = entry_for(container) if slot else TABLE.get(id(container))
    if entry is not None and is_plain_key(key):
        if type(entry.slots) is not dict:
            entry.slots = {}
        entry.slots[key] = slot


def is_plain_key(key: Any) -> bool:
    """Hashing it runs none of the user's code."""
    if type(key) is tuple:
        return all(map(is_plain_key, key))
    return is_scalar(key) and type(key) is not slice


def from_slot(value: Any, slot: ListSlot) -> Lineage | None:
    lineage = lookup(value)
    if slot is None:
        return lineage
    if len(slot) == 3:
        return row_at(slot[1], slot[2]) if slot[0] == id(value) else lineage
    return overlaid(value, lineage, slot)


def picked(whole: Lineage, value: Any) -> Lineage:
    """The lineage of one `value` out of a collection that has only one record."""
    scores = whole.ancestry.scores
    if len(scores) > 1 and (number := number_of(value)) is not None:
        is_count = is_number(value) and not is_a(value, float) and number == int(number)
        scores = tuple(s for s in scores if s.value == number) or (() if is_count else scores)
    elif is_a(value, str):
        scores = ()
    if scores is whole.ancestry.scores:
        return whole.bare(over=whole.over)
    return whole.bare(ancestry=whole.ancestry._replace(scores=scores))


def field(record: Lineage, key: Any) -> Lineage:
    """The lineage of one field of a record."""
    whole = record.ancestry.column
    if whole is None or whole.name != RECORD or type(key) not in (str, int):
        return record
    column = RUN.saved.get((whole, key)) or RUN.saved.setdefault((whole, key), Column())
    return record.bare(ancestry=new_column(record.ancestry, column, same_row=False))


def item(container: Any, lineage: Lineage | None, key: Any, value: Any) -> Lineage | None:
    """The lineage of `value`, found in `container` at a position, key or attribute."""
    entry, slot = TABLE.get(id(container)), None
    if is_a(container, SEQUENCES) and type(key) is int and lineage is not None:
        if lineage.parts and len(lineage.parts) == len(container):
            return lineage.parts[key] or lookup(value)
        if is_columnar(container, lineage):
            return row_at(lineage, key)
        if lineage.rows is not None and lineage.axis:
            fits = lineage.columns is None or len(lineage.columns) == len(container)
            cell = row_at(lineage, key) if fits else lineage.bare()
            return lookup(value) or field(cell, key % len(container))
        slots = slots_of(container, None)
        slot = slots[key] if slots else None
    elif entry is not None and type(entry.slots) is dict and is_plain_key(key):
        slot = entry.slots.get(key)
    found = from_slot(value, slot)
    if lineage is None or is_empty(lineage):
        return found
    if is_empty(found) and is_a(container, CONTAINERS):
        if lineage.axis == ONE_ROW and lineage.columns and lineage.names is not None:
            # A record of a frame's, as from `to_dict("records")`.
            if type(key) is str and key in (names := list(lineage.names)):
                return lineage.bare(ancestry=lineage.columns[names.index(key)])
        return field(picked(lineage, value), key)
    return decided(found, decisions_in(lineage.learned))


def _keyed(container: Any) -> Iterable[tuple[Any, Any]]:
    if is_a(container, dict):
        return dict.items(container)
    return ((each, each) for each in container) if is_a(container, set) else enumerate(container)


def items_of(container: Any, lineage: Lineage | None) -> list[tuple[Any, Lineage | None]]:
    """Each value in a container, with its lineage."""
    return [(value, item(container, lineage, key, value)) for key, value in [*_keyed(container)]]


def structured(value: Any, lineage: Lineage | None, depth: int = 2) -> Lineage | None:
    """`lineage`, with the parts that a tuple of targets will take from a short sequence."""
    if lineage is not None and (lineage.parts or lineage.rows is not None):
        return lineage
    if depth and is_a(value, SEQUENCES) and len(value) <= 64:
        pairs = items_of(value, lineage)
        parts = [structured(each, held, depth - 1) for each, held in pairs]
        if any(parts):
            return (lineage or Lineage()).but(parts=parts)
    return lineage


def may_hold_lineage(container: Any, depth: int = 3) -> bool:
    if id(container) in TABLE:
        return True
    if not is_a(container, CONTAINERS) or not depth:
        return False
    values = dict.values(container) if is_a(container, dict) else container
    sample = [*itertools.islice(values, 24), *(container[-2:] if type(container) is list else ())]
    return any(may_hold_lineage(value, depth - 1) for value in sample)


def gather(value: Any, lineage: Lineage | None, site: Site, depth: int = 4) -> Lineage | None:
    """The lineage of `value`, with a container taken as the array that its items would make."""
    if not is_a(value, CONTAINERS) or not depth:
        if lineage is not None and lineage.stream and not kind_of(value):
            return drained(lineage, site)
        if (lineage is None or lineage is TRACKED) and (kind := kind_of(value)):
            return kind.held_by(None, value) or lineage
        return lineage
    is_sequence = is_a(value, SEQUENCES)
    if lineage is not None and lineage.rows is not None:
        if lineage.axis or not is_sequence or is_columnar(value, lineage):
            return lineage
        lineage = TRACKED
    if is_empty(lineage) and not may_hold_lineage(value):
        return None
    slots = slots_of(value, None) if is_sequence else None
    if slots and all(slot is not None and len(slot) == 3 for slot in slots):
        return decided(_runs(slots, site), lineage.learned if lineage else {})
    pairs = items_of(value, lineage)
    found = [gather(each, held, site, depth - 1) for each, held in pairs]
    if not is_sequence:
        return assembly.side_by_side(found) or lineage
    whole = assembly.stacked(found, site)
    if whole is not None and len(whole.ancestry.scores) > 1:
        return score_tables.stacked(whole, [*zip(value, found, strict=True)])
    return whole or (None if is_empty(lineage) else lineage)


def sampled(value: Any, lineage: Lineage | None, site: Site) -> Lineage | None:
    """The lineage of the first item that has one. `key in seen` must not gather all of `seen`."""
    if not is_a(value, CONTAINERS) or (lineage is not None and lineage.rows is not None):
        return gather(value, lineage, site, depth=0)
    if is_empty(lineage) and not may_hold_lineage(value):
        return None
    # Python walks a list for this test too, but looks a key up in a dict or a set at once.
    pairs = itertools.islice(_keyed(value), None if is_a(value, SEQUENCES) else 64)
    found = (item(value, lineage, key, each) for key, each in pairs)
    return next((each for each in found if not is_empty(each)), lineage)


def of_one_table(slots: Sequence[ListSlot] | None, site: Site) -> Lineage | None:
    """The lineage of a list whose items are all rows of one table, in any order."""
    first = slots[0] if slots else None
    if not slots or not first or any(not e or len(e) < 3 or e[1] is not first[1] for e in slots):
        return None
    return first[1].but(rows=first[1].rows.take(np.array([e[2] for e in slots if e]), site))  # type: ignore[no-any-return]


def _runs(slots: Sequence[Any], site: Site) -> Lineage:
    parts = []
    for _, run in itertools.groupby(slots, key=lambda slot: id(slot[1])):
        members = list(run)
        lineage, positions = members[0][1], np.array([slot[2] for slot in members])
        parts.append(lineage.but(rows=lineage.rows.take(positions, site), index=None))
    whole = assembly.end_to_end(parts, site)
    is_data = whole.rows is not None and not whole.ancestry.role
    return (
        whole.but(rows=assembly.with_copies(whole.rows, site)) if whole.rows and is_data else whole
    )


def listed(found: list[tuple[Any, Lineage | None]], whole: Lineage | None = None) -> Lineage:
    """The lineage of an iterator, whose items are added to `found` as it yields them."""
    return (whole or Lineage()).but(
        detail=found, stream=lambda at: found[at][1] if at < len(found) else None
    )


def drained(lineage: Lineage, site: Site) -> Lineage | None:
    """The lineage of all that a generator expression or a `map` has yielded."""
    if type(lineage.detail) is not list:
        return lineage
    if lineage.over is not None and lineage.detail and type(lineage.detail[0][0]) is float:
        return Lineage(new_column(lineage.ancestry), lineage.over)
    found = [gather(value, each, site) for value, each in lineage.detail]
    whole = lineage.bare() if lineage.axis == ONE_ROW and lineage.rows else None
    return decided(assembly.stacked(found, site), lineage.learned) if found or not whole else whole


def _item_with_parts(items: Sequence[Any], lineage: Lineage, at: int) -> Lineage | None:
    """A loop may take each item apart at once, as in `for text, label in pairs`."""
    found = item(items, lineage, at, items[at])
    is_pair = found is TRACKED and type(items[at]) is tuple and len(items[at]) <= _MOST_PARTS
    return structured(items[at], found) if is_pair else found


def stream_of(value: Any, lineage: Lineage | None) -> Any:
    """A function from a position, and the item that iteration gave there, to its lineage."""
    if lineage is None:
        return None
    if lineage.stream:
        stream = lineage.stream
        return lambda position, _: decided(stream(position), lineage.learned)
    if kind := kind_of(value):
        if lineage.rows is None and kind.is_data and not kind.is_table:
            count = (*kind.shape(value), 0)[0]
            return lambda at, each: score_tables.item(lineage, at, count) or picked(lineage, each)
        # The function must not keep a large value alive.
        small = value if kind.is_table or not kind.is_data else None
        return lambda position, _: kind.item(small, lineage, position)
    if is_a(value, SEQUENCES):
        return lambda at, _: _item_with_parts(value, lineage, at) if at < len(value) else None
    if is_empty(lineage):
        return None
    whole = lineage.bare(ancestry=blend([lineage.ancestry])._replace(scores=(), order=None))
    return lambda *_: whole if whole.rows is None or whole.axis == ONE_ROW else None
