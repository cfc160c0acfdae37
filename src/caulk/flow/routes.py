"""What describes a callee: the user's own code, a handler, a summary, or nothing."""

from __future__ import annotations

import functools
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

from caulk.flow import summaries, unread
from caulk.flow.calls import SUMMARIES, Callee, identify
from caulk.flow.kinds import is_a, is_users_class
from caulk.flow.operation import HANDLERS, OVERRIDDEN, PREPARERS, WRAPPERS, Handler, Op
from caulk.lineage.sites import Site
from caulk.lineage.values import Lineage

_METHOD, _BUILT_IN = types.MethodType, types.BuiltinMethodType


def summarise(summary: Any, op: Op) -> Lineage | None:
    op.fetched = fetched = op.fetched or set[int]()
    events = list(summary(op))
    return summaries.apply(op, events, unread.of_summary(op, events, fetched))


@functools.lru_cache(maxsize=4096)
def _described(callee: Callee, version: int) -> tuple[Callable[[Op], None] | None, Handler | None]:
    handled, summarised = HANDLERS.ranked(callee), SUMMARIES.ranked(callee)
    finish = handled[1] if handled else None
    if summarised and (handled is None or summarised[0] < handled[0]):
        finish = functools.partial(summarise, summarised[1])
    return PREPARERS.find(callee), finish


@functools.lru_cache(maxsize=1024)
def _call_method(cls: type) -> Any:
    return next((vars(c)["__call__"] for c in cls.__mro__ if "__call__" in vars(c)), None)


def _is_users(function: Any, callee: Callee) -> bool:
    if type(function) is _METHOD:
        function = function.__func__
    elif callee.name == "__call__" and callee.owner is not None:
        function = _call_method(callee.owner)
    if type(function) is types.FunctionType:
        return "__caulk__" in function.__code__.co_names or "__caulk__" in function.__globals__
    return is_a(function, type) and is_users_class(function)


def _as_wrapper(function: Any) -> Callee | None:
    inner = function.__func__ if type(function) is _METHOD else function
    if type(inner) is types.FunctionType:
        return WRAPPERS.find(Callee(None, str(inner.__globals__.get("__name__")), "wrapper"))
    return WRAPPERS.find(Callee(type(inner), "", "__call__"))


def _reference(function: Any) -> Callable[[], Any]:
    """Weak where it can be: a closure may hold data that the script means to free."""
    return weakref.ref(function) if type(function).__weakrefoffset__ else lambda: function


class Route:
    """Where a call goes, and how to know its callee when the line runs again."""

    __slots__ = (
        "finish",
        "function",
        "is_known",
        "is_user",
        "kind",
        "must_read",
        "name",
        "owner",
        "prepare",
        "version",
    )

    def __init__(self, site: Site, function: Any, callee: Callee, receiver: Any) -> None:
        self.kind = type(function)
        self.owner = None if receiver is None else type(receiver)
        self.function: Callable[[], Any] = lambda: None
        if receiver is None or self.kind is _METHOD:
            self.function = _reference(function if receiver is None else function.__func__)
        self.version = version = HANDLERS.version + SUMMARIES.version + PREPARERS.version
        self.name = callee.name
        self.is_user = _is_users(function, callee) and not OVERRIDDEN.find(callee)
        self.prepare, self.finish = (None, None) if self.is_user else _described(callee, version)
        if self.finish is None and not self.is_user and (wrapper := _as_wrapper(function)):
            self.prepare, self.finish = _described(callee := wrapper, version)
        is_renamed = receiver is not None and site.name not in ("", callee.name)
        if is_renamed and self.finish is None and not self.is_user:
            # A decorator has hidden the method's name.
            self.name = site.name
            self.prepare, self.finish = _described(callee._replace(name=site.name), version)
        module = callee.module or str(getattr(callee.owner, "__module__", ""))
        library = module.partition(".")[0]
        self.is_known = library in HANDLERS.libraries or library in sys.stdlib_module_names
        """caulk describes its library, if not this very call."""
        self.must_read = (
            type(self.finish) is types.FunctionType and library not in sys.stdlib_module_names
        )
        """Its handler must account for every argument. Those of Python's own do so directly."""


def route_of(site: Site, function: Any) -> tuple[Route, Any]:
    """The route of a call, and the object that the callee is bound to."""
    route, kind = site.route, type(function)
    if (
        route is not None
        and route.kind is kind
        and route.version == HANDLERS.version + SUMMARIES.version + PREPARERS.version
    ):
        if route.owner is None:
            if route.function() is function:
                return route, None
        elif route.owner is kind:
            return route, function
        elif kind is _METHOD:
            if type(function.__self__) is route.owner and function.__func__ is route.function():
                return route, function.__self__
        elif kind is _BUILT_IN:
            if type(function.__self__) is route.owner and function.__name__ == route.name:
                return route, function.__self__
    callee, receiver = identify(function)
    site.route = Route(site, function, callee, receiver)
    return site.route, receiver
