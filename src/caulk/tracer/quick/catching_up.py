"""Leave behind what a pass that was left out would have: its counts, its list items, its files.

Without them `history[epoch]`, `while step < steps` or loading `epoch_50.pt` would go wrong.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys
import types
from typing import Any, NamedTuple

from caulk.flow import containers, twins
from caulk.flow.session import RUN
from caulk.flow.table import lookup
from caulk.lineage.sites import Site

_MOST_LISTS = 200


class _Counter(NamedTuple):
    owner: Any
    """A frame, a dict or any other object."""
    key: str

    def get(self) -> Any:
        if type(self.owner) is types.FrameType:
            return twins.values_of([self.key], self.owner)[0]
        if isinstance(self.owner, dict):
            return self.owner.get(self.key)
        return getattr(self.owner, self.key, None)

    def set(self, value: int) -> None:
        if type(self.owner) is types.FrameType:
            self.owner.f_locals[self.key] = value
            if sys.version_info < (3, 13):
                ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(self.owner), 0)
        elif isinstance(self.owner, dict):
            self.owner[self.key] = value
        else:
            setattr(self.owner, self.key, value)


class Changes(NamedTuple):
    """What one pass did."""

    number: int
    counts: dict[object, int]
    items: dict[int, list[Any]]
    files: list[str]


class Traces:
    """What one run of a loop changes as it goes."""

    def __init__(self, frame: types.FrameType, loop: Site | None) -> None:
        self._frame = frame
        self._slots = {slot[1]: slot for slot in loop.counters} if loop else {}
        self._counters: dict[object, _Counter] = {}
        self._lists: dict[int, list[Any]] = {}
        self._before: dict[object, Any] = {}
        """Each count, and each list's length, as this pass began."""
        self._new_lists: set[int] = set()
        self._files: dict[str, object] = {}

    def will_count(self, owner: Any, key: str) -> None:
        if type(owner) is types.FrameType:
            code = owner.f_code
            if key not in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                owner = owner.f_globals
            elif owner is not self._frame:
                return
        if (name := (id(owner), key)) not in self._counters:
            if type(value := (counter := _Counter(owner, key)).get()) is int:
                self._counters[name], self._before[name] = counter, value

    def will_grow(self, items: Any) -> None:
        if type(items) is list and id(items) not in self._lists:
            if len(self._lists) < _MOST_LISTS:
                self._lists[id(items)], self._before[id(items)] = items, len(items)
                self._new_lists.add(id(items))

    def begin_pass(self, *, runs: bool) -> None:
        self._before = {name: counter.get() for name, counter in self._counters.items()}
        self._before |= {name: len(items) for name, items in self._lists.items()}
        if runs:
            self._files = dict(RUN.written)

    def _is_plain(self, counter: _Counter, value: Any) -> bool:
        """A count of hits is a score, and one of bad epochs goes by scores. Both must stay."""
        if type(value) is not int:
            return False
        if counter.owner is self._frame or counter.owner is self._frame.f_globals:
            return lookup(value, self._slots.get(counter.key)) is None
        return containers.item(counter.owner, None, counter.key, value) is None

    def end_pass(self, number: int) -> Changes:
        changes = Changes(number, {}, {}, [])
        for name, counter in list(self._counters.items()):
            value, before = counter.get(), self._before[name]
            if value != before and type(before) is int and self._is_plain(counter, value):
                changes.counts[name] = value - before
        for key, items in list(self._lists.items()):
            if sys.getrefcount(items) <= 4:
                # Only we still hold it.
                del self._lists[key]
            elif key not in self._new_lists and (added := items[self._before[key] :]):
                changes.items[key] = added
        self._new_lists.clear()
        changes.files.extend(p for p, now in RUN.written.items() if self._files.get(p) is not now)
        return changes

    def repeat(self, earlier: Changes, latest: Changes, number: int) -> None:
        """Do for pass `number` what the two passes like it did, unless it has done so itself."""
        for name, step in latest.counts.items():
            counter = self._counters[name]
            if type(value := counter.get()) is int and value == self._before[name]:
                counter.set(value + step)
        for key, added in latest.items.items():
            if key in self._lists and len(self._lists[key]) == self._before[key]:
                self._lists[key] += added
        for path in latest.files:
            for other in earlier.files:
                ahead = (number - latest.number) / (latest.number - earlier.number)
                if (name := _next_name(other, path, ahead)) and os.path.exists(path):
                    _link(name, path)


def _next_name(first: str, second: str, ahead: float) -> str | None:
    """`epoch_07.pt`, from `epoch_01.pt`, `epoch_02.pt` and 5."""
    old, new = (re.split(r"(\d+)", path) for path in (first, second))
    differing = [at for at, pair in enumerate(zip(old, new, strict=False)) if len(set(pair)) > 1]
    if len(old) != len(new) or len(differing) != 1 or not differing[0] % 2:
        return None
    [at] = differing
    count = round(int(new[at]) + (int(new[at]) - int(old[at])) * ahead)
    new[at] = str(count).zfill(len(old[at]) if old[at][0] == "0" else 0)
    return "".join(new)


def _link(name: str, path: str) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(name), exist_ok=True)
        if os.path.lexists(name):
            os.remove(name)
        os.symlink(path, name)
