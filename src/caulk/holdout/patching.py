"""Divert Python functions while a guard is open, and put them back.

A function's code is exchanged, not the name that refers to it. So the diversion also holds for
a function that was imported by name, stored in a dict or bound to an object before the guard
opened, and no module, class or descriptor is touched.
"""

from __future__ import annotations

import functools
import inspect
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

Handler = Callable[["Hook", types.FrameType, tuple[Any, ...], dict[str, Any]], Any]

_PLACEHOLDER = "the hook"


@functools.cache
def _template(free: tuple[str, ...], generator: bool) -> types.CodeType:
    """Code that hands its arguments to a constant, and fits a closure with these variables."""
    call = "hook(*args, **kwargs)"
    source = (
        f"def outer({', '.join(f'v{n}' for n in range(len(free)))}):\n"
        "  def diverted(*args, **kwargs):\n"
        f"    __tracebackhide__, hook = True, None; hook = {_PLACEHOLDER!r}\n"
        f"    return {f'(yield from {call})' if generator else call}\n"
        f"    {', '.join(f'v{n}' for n in range(len(free)))}\n"
    )
    (outer,) = _codes(compile(source, __file__, "exec", dont_inherit=True))
    (diverted,) = _codes(outer)
    return diverted


def _codes(code: types.CodeType) -> list[types.CodeType]:
    return [each for each in code.co_consts if isinstance(each, types.CodeType)]


class Hook:
    """Stands in for one function. `original` is a copy of it as it was."""

    def __init__(self, function: types.FunctionType, name: str, handler: Handler) -> None:
        code = function.__code__
        self.name = name
        self._handler = handler
        self._function = weakref.ref(function)
        self.original = types.FunctionType(
            code, function.__globals__, code.co_name, function.__defaults__, function.__closure__
        )
        self.original.__kwdefaults__ = function.__kwdefaults__
        for attribute in functools.WRAPPER_ASSIGNMENTS:
            setattr(self.original, attribute, getattr(function, attribute))
        vars(self.original).update(vars(function))
        template = _template(code.co_freevars, bool(code.co_flags & inspect.CO_GENERATOR))
        constants = tuple(self if each == _PLACEHOLDER else each for each in template.co_consts)
        self._diverted = template.replace(co_consts=constants, co_name=code.co_name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        frame = sys._getframe(1)
        return self._handler(self, frame.f_back or frame, args, kwargs)

    def __reduce__(self) -> Any:
        # A class of the user's is sent to worker processes by value, with this code in it.
        return functools.partial, (self.original,)

    def install(self) -> None:
        function = self._function()
        if function is not None and function.__code__ is self.original.__code__:
            # `inspect.signature` follows this, and scikit-learn reads the signatures of methods.
            vars(function).setdefault("__wrapped__", self.original)
            function.__code__ = self._diverted

    def remove(self) -> None:
        function = self._function()
        if function is not None and function.__code__ is self._diverted:
            function.__code__ = self.original.__code__
            if vars(function).get("__wrapped__") is self.original:
                del function.__wrapped__  # type: ignore[attr-defined]


def function_in(member: Any) -> types.FunctionType | None:
    """The function behind a member of a class, such as one under scikit-learn's `available_if`."""
    if isinstance(member, classmethod):
        member = member.__func__
    elif type(member).__name__ == "_AvailableIfDescriptor":
        member = member.fn
    plain = isinstance(member, types.FunctionType) and not inspect.iscoroutinefunction(member)
    return member if plain else None
