"""Lists that are sliced, joined or lengthened, and the lineage that each item takes along."""

from __future__ import annotations

from typing import Any

from caulk.flow import (
    algebra,
    containers,
    models,
    reducing,
)
from caulk.flow.kinds import (
    FEWEST_ROWS,
    SEQUENCES,
    is_a,
    is_scalar,
    shape_of,
)
from caulk.flow.operation import Op
from caulk.flow.table import TABLE, TRACKED, is_empty, slot_for
from caulk.lineage.decisions import decided
from caulk.lineage.influences import RECORD, merge_all
from caulk.lineage.sites import Site
from caulk.lineage.values import ONE_ROW, Lineage


class Quantiles:
    """The detail of a sorted list of measurements."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.whole: Lineage | None = None


def quantile(op: Op, items: Any, own: Lineage | None) -> Lineage | None:
    """The item at one place of such a list is a statistic, unless a loop takes them all."""
    if own is None or type(ranked := own.detail) is not Quantiles:
        return None
    if not op.site.literal and any(each.cursor for each in op.site.guards[-1:]):
        return None
    ranked.whole = ranked.whole or containers.gather(items, TRACKED, op.site)
    return ranked.whole and reducing.reduced(ranked.whole, ranked.site, "sorted", op.result)


def sliced(op: Op, items: Any, own: Lineage | None, key: slice) -> Lineage | None:
    if own is not None and own.rows is not None:
        if containers.is_columnar(items, own):
            return own.but(rows=own.rows.take(key, op.site), index=None)
        if own.axis == ONE_ROW:
            fits = own.columns is not None and len(own.columns) == len(items)
            return (
                own.but(columns=own.columns[key], names=None)
                if fits and own.columns
                else own.bare()
            )
    slots = containers.slots_of(items, own)
    if op.result is not items:
        if is_empty(own) and (whole := containers.of_one_table(slots and slots[key], op.site)):
            return whole
        slots = slots and slots[key]
        if slots and FEWEST_ROWS <= len(slots) < len(items):
            slots = [
                s and (s[0], _picked_at(s[1], op.site)) if len(s or ()) == 2 else s for s in slots
            ]
        containers.set_slots(op.result, slots)
    return None if is_empty(own) else own


def _picked_at(item: Lineage, site: Site) -> Lineage:
    if item.parts:
        return item.but(parts=[part and _picked_at(part, site) for part in item.parts])
    return item.but(rows=item.rows.picked_at(site)) if item.rows and not item.many_rows else item


def _with_repeats(items: Any, site: Site) -> Lineage | None:
    """Records that now recur in a list were copied here, and not where it becomes an array."""
    if len(items) < FEWEST_ROWS or id(items) not in TABLE or is_scalar(items[0]):
        return None
    if len(set(map(id, items))) == len(items):
        return None
    whole = containers.gather(items, TRACKED, site)
    is_records = whole and whole.ancestry.column and whole.ancestry.column.name == RECORD
    if not (whole and is_records and containers.is_columnar(items, whole)):
        return None
    containers.set_slots(items, None)
    return whole


def _padded(op: Op) -> Lineage | None:
    """The words or the clicks of one row, to which only constants or more of that row are added."""
    known = [each for each in op.inputs if each is not None]
    rows = [each.rows for each in known if each.axis == ONE_ROW and each.rows is not None]
    if not rows or len(rows) < len(known) or not rows[0].same(rows[-1]):
        return None
    return algebra.combine(op.name, [(None, each.bare()) for each in known], None, op.site)


def joined(op: Op) -> Lineage | None:
    left, right = op.args
    if op.name == "add" and (row := _padded(op)):
        return row
    if op.name in ("add", "iadd") and is_a(right, SEQUENCES):
        # `+=` has already lengthened the left one.
        old = op.result[: len(op.result) - len(right)]
        first = _slots_before(left, old, op.inputs[0])
        second = containers.slots_of(right, op.inputs[1])
        if first or second:
            slots = [*(first or [None] * len(old)), *(second or [None] * len(right))]
            containers.set_slots(op.result, slots)
    elif op.name == "iadd":
        extend(left, op.inputs[0], right, op.inputs[1], op.site)
    elif op.name in ("mul", "imul"):
        items, own = (left, op.inputs[0]) if is_a(left, SEQUENCES) else (right, op.inputs[1])
        if op.name == "mul" and items and (once := containers.slots_of(items, own)):
            containers.set_slots(op.result, once * (len(op.result) // len(items)))
    if op.name in ("add", "mul") and (repeated := _with_repeats(op.result, op.site)):
        return repeated
    found = (
        models.settings_of(each, v) for v, each in op.arguments() if each and each.rows is None
    )
    return decided(None, merge_all(found))


def _slots_before(items: Any, old: Any, lineage: Lineage | None) -> Any:
    """The slots that a list had when it held only `old`."""
    if containers.is_columnar(old, lineage):
        return containers.slots_of(old, lineage)
    entry = TABLE.get(id(items))
    slots = entry.slots if entry and type(entry.slots) is list else None
    return slots if slots is None or len(slots) == len(old) else containers.rematched(slots, old)


def append(items: list[Any], own: Lineage | None, slots: list[Any]) -> None:
    """`items` has just grown by as many items as `slots` has."""
    entry = TABLE.get(id(items))
    if entry is None and not any(slots):
        return
    count = len(items) - len(slots)
    earlier = (
        entry.slots if entry and type(entry.slots) is list and len(entry.slots) == count else None
    )
    if earlier is not None:
        earlier += slots
    else:
        earlier = _slots_before(items, items[:count], own) or [None] * count
        containers.set_slots(items, earlier + slots)


def extend(items: Any, own: Lineage | None, more: Any, lineage: Lineage | None, site: Site) -> None:
    if lineage is not None and type(lineage.detail) is list:
        pairs = lineage.detail[-len(items) :]
        append(items, own, [slot_for(value, each) for value, each in pairs])
        return
    count = (shape_of(more) or (0,))[0]
    if not count or count > len(items):
        return
    added = items[-count:]
    is_within_row = lineage is not None and lineage.axis == ONE_ROW and not lineage.columns
    if lineage is not None and (is_within_row or lineage.rows is None) and not is_empty(lineage):
        slots: Any = [slot_for(each, containers.picked(lineage, each)) for each in added]
    else:
        slots = containers.slots_of(more if is_a(more, SEQUENCES) else added, lineage)
    append(items, own, list(slots or [None] * count))
