"""What the user's functions name beside their arguments, for code that runs untraced."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterable, Iterator
from typing import Any

from caulk.flow import containers, reach, twins
from caulk.flow.kinds import CONTAINERS, is_a, is_scalar, is_users_class, kind_of, state_of
from caulk.flow.operation import Held
from caulk.flow.session import RUN
from caulk.flow.table import is_empty, lookup
from caulk.lineage.decisions import decisions_in
from caulk.lineage.sites import SITES, Site
from caulk.lineage.values import learning

_CALLED = ("__call__", "call", "setup", "__wrapped__", "_python_function", "apply_fn")
"""The ways into an object that no line of the user's names."""
_MOST_ITEMS = 64
_MOST_VALUES = 5000


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from _codes(constant)


def sites_of(function: Any) -> list[Site]:
    """The hooks in a function of the user's, which its code holds as numbers."""
    unit = RUN.units.get(function.__code__.co_filename)
    codes = list(_codes(function.__code__))
    lines = [line for code in codes for *_, line in code.co_lines() if line]
    numbers = {n for code in codes for n in code.co_consts if type(n) is int}
    found = (SITES[number] for number in sorted(numbers) if 0 <= number < len(SITES))
    first, last = min(lines), max(lines)
    return [site for site in found if site.unit is unit and first <= site.line <= last]


def _choices_in(function: Any) -> Iterator[Held]:
    """A chosen number has its lineage in the name that holds it, outside the function."""
    sites = sites_of(function)
    own = {id(site.frame) for site in sites}
    for site in sites:
        for frame, name in filter(None, (*site.operands, site.receiver)):
            if id(frame) not in own and (slot := frame.current.get(name)):
                yield None, learning(decisions_in(slot[1].learned))


def _attributes(owner: Any, names: set[str]) -> Iterator[Held]:
    state = state_of(owner)
    for name in names & state.keys():
        yield state[name], containers.item(owner, None, name, state[name])
    for cls in filter(is_users_class, type(owner).__mro__):
        yield from ((vars(cls)[name], None) for name in names & vars(cls).keys())


def named_by(roots: Iterable[Any]) -> list[Held]:
    """Each array, and each other value with lineage, that calling these may read.

    Of an object, only the attributes count that some function on the way names.
    """
    names, found = set(_CALLED), []
    seen: dict[int, Any] = {}
    objects: list[Any] = []
    waiting: list[Held] = [(each, None) for each in roots]
    read = 0
    while waiting and len(seen) < _MOST_VALUES:
        value, lineage = waiting.pop()
        if id(value) not in seen:
            lineage = lineage or lookup(value)
            if kind_of(value) or not is_empty(lineage):
                found.append((value, lineage))
            if not is_scalar(value) and not is_a(value, (type, types.ModuleType)):
                seen[id(value)] = value
                if reach.is_users_function(value):
                    names.update(*(c.co_names for c in _codes(twins.plain_code(value.__code__))))
                    waiting += _choices_in(value)
                if is_a(value, CONTAINERS) and len(value) <= _MOST_ITEMS:
                    waiting += containers.items_of(value, lineage)
                elif type(value) in (types.FunctionType, types.MethodType, functools.partial):
                    waiting += ((each, None) for each in reach.inside(value))
                if not kind_of(value):
                    objects.append(value)
                    waiting += _attributes(value, names)
        if not waiting and read < len(names):
            read = len(names)
            waiting += (pair for each in objects for pair in _attributes(each, names))
    return found
