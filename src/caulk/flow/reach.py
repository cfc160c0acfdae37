"""All that a value gives unknown code access to, and whether that code changed any of it.

No code of the user's or of a library's runs here: objects are read through their `__dict__`.
"""

from __future__ import annotations

import collections
import contextlib
import dis
import functools
import gc
import itertools
import re
import types
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

from caulk.flow import containers, twins
from caulk.flow.kinds import CONTAINERS, KIND_OF, Kind, is_a, is_scalar, is_users_class, state_of
from caulk.flow.operation import Held
from caulk.flow.table import is_empty, lookup
from caulk.lineage.sites import Site
from caulk.lineage.values import Lineage

_CODE = (type, types.ModuleType, types.CodeType, types.FrameType)
_FORM = frozenset({"shape", "ndim", "size", "columns", "dtype", "dtypes", "len"})
_STATELESS = ("builtins", "functools", "datetime", "decimal", "re", "_thread", "weakref")
"""The modules whose objects keep no rows, other than in the objects that they refer to."""
_SHORT = 64
_MOST_PARTS = 2000
_EXPRESSION = re.compile(r"[\s*+~(]")


@functools.lru_cache(maxsize=1024)
def _globals_read(code: types.CodeType) -> frozenset[str]:
    """The globals that a function reads for more than their shape."""
    steps = [*dis.get_instructions(code)]
    names = {
        step.argval
        for before, step, after in zip([steps[0], *steps], steps, steps[1:], strict=False)
        if step.opname == "LOAD_GLOBAL" and before.argrepr.split(" ")[-1] != "len"
        if after.argrepr not in _FORM
    }
    inner = (each for each in code.co_consts if type(each) is types.CodeType)
    return frozenset(names).union(*map(_globals_read, inner))


@functools.lru_cache(maxsize=1024)
def _globals_of(traced: types.CodeType) -> frozenset[str]:
    return _globals_read(twins.plain_code(traced))


def is_users_function(value: Any) -> bool:
    return type(value) is types.FunctionType and "__caulk__" in value.__code__.co_names


def inside(value: Any) -> Iterable[Any]:
    """The objects that `value` refers to. A function of the user's refers to what it reads."""
    if type(value) is types.BuiltinMethodType:
        return [value.__self__]
    if is_scalar(value) or KIND_OF[type(value)] or is_a(value, _CODE):
        return ()
    if is_a(value, CONTAINERS):
        return [*itertools.islice(dict.values(value) if is_a(value, dict) else value, _SHORT)]
    if type(value) is not types.FunctionType:
        state = {} if type(value) in (types.MethodType, functools.partial) else state_of(value)
        return [*state.values()] or gc.get_referents(value)[:_SHORT]
    if not is_users_function(value):
        return ()
    found = [*map(value.__globals__.get, _globals_of(value.__code__))]
    for cell in value.__closure__ or ():
        with contextlib.suppress(ValueError):
            found.append(cell.cell_contents)
    return [*found, *(value.__defaults__ or ())]


@functools.lru_cache(maxsize=1024)
def _methods_from(cls: type, start: str) -> tuple[tuple[Any, ...], frozenset[str]]:
    """The user's methods that `start` may lead to, and all the attributes that they name."""
    members = {name: each for base in reversed(cls.__mro__) for name, each in vars(base).items()}
    methods, names, waiting = [], {start}, [start]
    while waiting:
        method: Any = members.get(waiting.pop())
        while type(method) is types.FunctionType and "__wrapped__" in vars(method):
            method = vars(method)["__wrapped__"]
        if is_users_function(method):
            methods.append(method)
            waiting += (new := set(twins.plain_code(method.__code__).co_names) - names)
            names |= new
    return tuple(methods), frozenset(names)


def named_by(owner: Any, method: str, *more: dict[str, Any], learned: bool = True) -> list[Held]:
    """What a method of the user's reads beside its arguments. `more` hold other attributes.

    Without `learned`, the attributes that `fit` assigns are left out.
    """
    methods, names = _methods_from(type(owner), method)  # type: ignore[arg-type]
    if not learned:
        fitting = _methods_from(type(owner), "fit")[0]  # type: ignore[arg-type]
        steps = (
            s for each in fitting for s in dis.get_instructions(twins.plain_code(each.__code__))
        )
        names -= {step.argval for step in steps if step.opname == "STORE_ATTR"}
    found: list[Held] = [(each, None) for each in methods]
    for state in (state_of(owner), *more) if methods else ():
        found += [(state[n], containers.item(owner, None, n, state[n])) for n in names & {*state}]
    return found


def read_by(function: Any) -> dict[str, Any]:
    """The globals, closure and defaults of a function, which travel with its code."""
    codes = [function.__code__]
    for code in codes:
        codes += [each for each in code.co_consts if type(each) is types.CodeType]
    names = {name for code in codes for name in code.co_names if name[:2] != "__"}
    found = {name: function.__globals__[name] for name in names & function.__globals__.keys()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    return found | {str(at): each for at, each in enumerate(function.__defaults__ or ())}


def sent_by_value(values: Iterable[Any]) -> list[Any]:
    """The user's functions that go with these, and that another process cannot import."""
    found: dict[int, Any] = {}
    waiting = [part for value in values for part in (value, *parts(value, 3))]
    for value in waiting:
        cls = value if is_a(value, type) else type(value)
        if id(value) in found:
            continue
        if is_users_function(value):
            if value.__module__ == "__main__" or "<" in value.__qualname__:
                found[id(value)] = value
                waiting += (part for each in read_by(value).values() for part in parts(each, 1))
        elif is_users_class(cls) and id(cls) not in found:
            found[id(cls)] = None
            members = (each for base in cls.__mro__ for each in vars(base).values())
            waiting += filter(is_users_function, members)
    return [*filter(None, found.values())]


def parts(value: Any, depth: int) -> list[Any]:
    """`value` and the objects in it, nearest first."""
    found = {id(value): value}
    waiting = collections.deque([(value, depth)])
    while waiting and len(found) < _MOST_PARTS:
        whole, left = waiting.popleft()
        for each in inside(whole) if left else ():
            if id(each) not in found and not is_scalar(each) and not is_a(each, _CODE):
                found[id(each)] = each
                waiting.append((each, left - 1))
    return [*found.values()]


def tracked(
    pairs: Iterable[Held], site: Site, depth: int, seen: set[int] | None = None
) -> Iterator[tuple[Any, Lineage]]:
    """Each value with lineage among these, or inside them."""
    seen = set() if seen is None else seen
    for value, lineage in pairs:
        if id(value) in seen:
            continue
        inner: Iterable[Held] = ()
        is_container = is_a(value, CONTAINERS)
        if is_container and len(value) <= _SHORT and not _is_table(value, lineage):
            inner = containers.items_of(value, lineage)
        elif lineage is not None and lineage.stream and type(lineage.detail) is not list:
            inner = [(object(), each) for each in _wholes(_first(lineage.stream))]
            is_container = True
        else:
            lineage = containers.gather(value, lineage, site)
            if is_empty(lineage) or is_users_class(type(value)):
                fields = [] if is_container or is_a(value, _CODE) else state_of(value).items()
                inner = [(v, containers.item(value, None, k, v)) for k, v in fields if is_scalar(v)]
                inner += [(each, lookup(each)) for each in inside(value)]
        if lineage is not None and not is_empty(lineage):
            yield value, lineage
        if not is_scalar(value) and type(value) is not object:
            seen.add(id(value))
        if (depth > 0 or is_container or is_users_function(value)) and len(seen) < _MOST_PARTS:
            yield from tracked(
                inner, site, depth - (not is_container and not is_users_function(value)), seen
            )


def _first(stream: Callable[[int], Lineage | None]) -> Lineage | None:
    with contextlib.suppress(IndexError):
        return stream(0)
    return None


def _wholes(item: Lineage | None) -> Iterator[Lineage]:
    """What an iterator runs over, going by its first item."""
    for part in item.parts or () if item else ():
        yield from _wholes(part)
    yield from filter(None, [whole_of(item)])


def whole_of(item: Lineage | None) -> Lineage | None:
    """The column that one item of a loop was taken from."""
    if item is None or item.rows is None:
        return item and item.bare()
    return item.bare(rows=item.rows.parent or item.rows, axis=0)


def _is_table(items: Any, lineage: Lineage | None) -> bool:
    """A list of rows, and not of several arrays."""
    if lineage is not None and lineage.rows is not None:
        return True
    first = containers.item(items, lineage, 0, items[0]) if type(items) is list and items else None
    return first is not None and first.rows is not None and not first.many_rows


def fingerprint(value: Any) -> Hashable:
    """Differs once `value` itself has changed. `None` if its state lies where we cannot read it."""
    kind: Kind | None = KIND_OF[type(value)]
    if kind:
        return kind.fingerprint(value)
    if is_a(value, dict):
        return len(value), hash(tuple(map(id, dict.values(value))))
    if is_a(value, (*CONTAINERS, collections.deque, frozenset)):
        return len(value), hash(tuple(map(id, value)))
    if state := state_of(value):
        return fingerprint(state)
    cls = type(value)
    is_written_in_python = "__slots__" in vars(cls) or "__dict__" in vars(cls)
    if (is_written_in_python and cls.__module__ != "ctypes") or cls.__module__ in _STATELESS:
        return hash(tuple(map(id, gc.get_referents(value))))
    return None


def named_in(text: str) -> list[Held]:
    """The caller's tables that a query or a formula names, which its library may look up itself."""
    if not _EXPRESSION.search(text):
        return []
    found = twins.values_of(set(re.findall(r"[^\W\d]\w*", text[:100_000])), twins.users_frame())
    return [(value, lookup(value)) for value in found if KIND_OF[type(value)]]
