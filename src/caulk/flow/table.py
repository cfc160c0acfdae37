"""The side table that holds each value's lineage, so that values keep their types.

Arrays, frames and models are held by weak reference. Floats, strings and containers allow none,
and their ids are reused at once, so they are held strongly and swept. Small integers, booleans
and the like are shared by the whole program and are never entered: their lineage lives in a
*slot* of the name, attribute or item that holds them, with their id to tell if it still does.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Collection
from typing import Any

from caulk.flow.kinds import CONTAINERS, KIND_OF, is_a, is_number, is_scalar
from caulk.lineage.decisions import decided
from caulk.lineage.frames import Operand
from caulk.lineage.influences import NOTHING, Learned, merged
from caulk.lineage.values import PLAIN, Lineage, learning

Slot = tuple[int | None, Lineage]
"""A value's id and lineage. With no id, the influences apply to whatever the slot holds."""

TRACKED = Lineage()
"""The lineage of an object that has none itself, though things in it may."""

_SWEEP_BYTES = 16 << 20


class Entry:
    __slots__ = (
        "buffer",
        "files",
        "fit",
        "holder",
        "lineage",
        "read",
        "slots",
        "stored",
        "written",
    )

    def __init__(self, holder: Any, lineage: Lineage | None = None) -> None:
        self.holder = holder
        self.lineage = lineage
        self.slots: Any = None
        """A list of slots beside a list or tuple, or a dict of them for keys and attributes."""
        self.stored: Any = None
        """For a dict or a set, the rows that went into it (`flow.lookups`)."""
        self.fit: Any = None
        """For a model of the user's own, the call that trained it."""
        self.files: Collection[str] = ()
        """For an unknown object, such as a connection, the files that it may read later."""
        self.buffer: Entry | None = None
        self.written = NOTHING
        """What has been written into this object's memory, through itself or any view."""
        self.read = NOTHING

    def taint(self, learned: Learned) -> None:
        self.lineage = decided(self.lineage, learned)


TABLE: dict[int, Entry] = {}
_containers: dict[int, Entry] = {}
_scalars: dict[int, Entry] = {}
_pressure = {"bytes": 0, "containers": 256, "scalars": 4096}


def clear() -> None:
    for table in (TABLE, _containers, _scalars):
        table.clear()


def _holders(entry: Entry) -> int:
    return sys.getrefcount(entry.holder)


_UNHELD = _holders(Entry([]))


def _sweep(table: dict[int, Entry], name: str) -> None:
    for key, entry in reversed([*table.items()]):
        if _holders(entry) <= _UNHELD:
            table.pop(key, None)
            TABLE.pop(key, None)
            entry.holder = None
    _pressure[name] = 2 * len(table) + 256


def sweep(size: int = _SWEEP_BYTES) -> None:
    """Let go of the containers that only we hold, once enough bytes may be waiting in them."""
    _pressure["bytes"] += size
    if _pressure["bytes"] >= max(_SWEEP_BYTES, len(_containers) << 14):
        _pressure["bytes"] = 0
        _sweep(_containers, "containers")


def release() -> None:
    """The user has deleted a name. Sweep now, or as soon as the cost of a sweep is paid off."""
    _pressure["deleted"] = _pressure.get("deleted", 0) + 500
    if _pressure["deleted"] >= len(_containers):
        _pressure["deleted"] = 0
        _sweep(_containers, "containers")


def entry_for(value: Any, *, always: bool = False) -> Entry | None:
    """The entry of `value`, made if need be. Shared values can have none.

    An object that allows no weak reference is kept alive by its entry, so few get one unasked.
    """
    key = id(value)
    if entry := TABLE.get(key):
        return entry
    if type(value).__weakrefoffset__:
        entry = Entry(weakref.ref(value, functools.partial(TABLE.pop, key)))
    elif is_scalar(value) or (type(value) is tuple and not value):
        return None
    elif is_a(value, CONTAINERS) or type(value).__dictoffset__ or always:
        if len(_containers) > _pressure["containers"]:
            _sweep(_containers, "containers")
        entry = _containers[key] = Entry(value)
    else:
        return None
    TABLE[key] = entry
    return entry


def forget(value: Any) -> None:
    if entry := TABLE.pop(id(value), None):
        entry.holder = None


def hold_scalar(value: Any, lineage: Lineage) -> None:
    """Enter a float or string that nothing else in the program shares."""
    if len(_scalars) > _pressure["scalars"]:
        _sweep(_scalars, "scalars")
    TABLE[id(value)] = _scalars[id(value)] = Entry(value, lineage)


def _own_copy(value: Any) -> Any:
    """An equal number that is a new object, or `None` where there can be no such thing."""
    if type(value) is float:
        # `x is math.nan` is a common test, and must stay true.
        return value * 1.0 if value == value else None
    if is_number(value) and type(value).__module__ == "numpy" and value.dtype.kind != "b":
        # `scores.index(max(scores))` finds a NaN by its identity alone.
        return value.copy() if value == value else None
    return None


def put(value: Any, lineage: Lineage) -> None:
    """Give `value` this lineage in place of any other."""
    kind = KIND_OF[type(value)]
    if kind is None and is_scalar(value):
        is_text = is_a(value, str) and len(value) > 1 and bool(lineage.ancestry.scores)
        if is_text or _own_copy(value) is not None:
            hold_scalar(value, lineage)
        return
    entry = entry_for(value)
    if entry is None:
        return
    if kind is not None:
        lineage = kind.fitted(value, lineage)
        if entry.buffer is None and (base := kind.buffer(value)) is not None:
            entry.buffer = entry_for(base)
        entry.read = (entry.buffer or entry).written
        if lineage.rows is not None and lineage.rows.count > 2048:
            sweep(64 * len(lineage.rows))
    entry.lineage = lineage


def write(value: Any, lineage: Lineage, learned: Learned) -> None:
    """Change `value` in place. Its base and the other views learn of `learned` when read."""
    put(value, lineage)
    if learned and (entry := TABLE.get(id(value))):
        buffer = entry.buffer or entry
        entry.read = buffer.written = merged(buffer.written, learned)


def tag(value: Any, lineage: Lineage) -> Any:
    """Enter the result of an operation, unless it is an old object. Returns what to hand on."""
    if type(value) is float or is_number(value):
        if (fresh := _own_copy(value)) is None:
            return value
        hold_scalar(fresh, lineage)
        return fresh
    entry = TABLE.get(id(value))
    if entry is None or entry.lineage is None:
        put(value, lineage)
    return value


def lookup(value: Any, operand: Operand | None = None) -> Lineage | None:
    entry = TABLE.get(id(value))
    lineage = None
    if entry is not None:
        lineage = entry.lineage or TRACKED
        written = (entry.buffer or entry).written
        if written is not entry.read:
            entry.read = written
            lineage = entry.lineage = lineage.plus(written)
        if (lineage.rows is not None or lineage.columns) and (kind := KIND_OF[type(value)]):
            lineage = entry.lineage = kind.fitted(value, lineage)
    if operand is not None and (slot := operand[0].current.get(operand[1])) is not None:
        return overlaid(value, lineage, slot)
    return lineage


def overlaid(value: Any, lineage: Lineage | None, slot: Slot) -> Lineage | None:
    identity, held = slot
    if identity is not None and identity != id(value):
        return lineage
    if identity is None and (lineage is None or lineage is TRACKED):
        # A loop that ran plain has left this lineage for whatever it assigned.
        if held.axis < 0 and not is_a(value, (str, list)):
            return lineage
        if held.rows is not None or lineage is None:
            return held
    if identity is not None and (lineage is None or is_scalar(value)):
        return held
    if identity is not None and lineage is TRACKED and not held.detail:
        return held
    if identity is not None and lineage is not None and _is_looked_up(lineage, held):
        return held.plus(lineage.learned)
    return decided(lineage, held.learned)


def _is_looked_up(own: Lineage, reached: Lineage) -> bool:
    """It is a parameter, such as the vector of a word, that one row has picked."""
    return own.rows is None and bool(own.learned) and reached.axis < 0 and not own.ancestry.scores


def slot_for(value: Any, lineage: Lineage | None) -> Slot | None:
    """What a name or item must remember about `value`, beyond what the table knows."""
    if lineage is None or lineage is TRACKED:
        return None
    entry = TABLE.get(id(value))
    if entry is None or entry.lineage is None:
        return id(value), lineage
    if entry.lineage is lineage:
        return None
    if is_scalar(value) or _is_looked_up(entry.lineage, lineage):
        return id(value), lineage
    # The object may still change, so keep only what this way of reaching it adds.
    known = entry.lineage.learned
    extra = {
        i: None for i in lineage.learned if i not in known and i.kind in ("decision", "unknown")
    }
    return (id(value), learning(extra)) if extra else None


def is_empty(lineage: Lineage | None) -> bool:
    if lineage is None or lineage is TRACKED:
        return True
    return (
        lineage.rows is None
        and not lineage.ancestry.scores
        and lineage.ancestry == PLAIN
        and not (lineage.parts or lineage.stream or lineage.detail or lineage.counted)
    )
