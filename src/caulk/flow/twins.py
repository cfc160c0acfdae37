"""Plain twins: the original code that each function keeps, and the frames that it runs in."""

from __future__ import annotations

import sys
import types
from collections.abc import Collection
from typing import Any

from caulk.flow.kinds import is_a
from caulk.flow.session import RUN


def users_frame() -> types.FrameType:
    frame = sys._getframe(1)
    while frame.f_back is not None and str(frame.f_globals.get("__name__")).startswith("caulk."):
        frame = frame.f_back
    return frame


def values_of(names: Collection[str], frame: types.FrameType) -> list[Any]:
    """What these names hold in `frame`, or `None`."""
    own, code = frame.f_locals, frame.f_code
    values = [own[name] if name in own else frame.f_globals.get(name) for name in names]
    # Before 3.13 that was a snapshot, which the frame keeps: it would outlive a `del`.
    if type(own) is dict and code.co_flags & 1 and sys.getrefcount(own) <= 3:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            own.pop(name, None)
    return values


def plain_code(code: types.CodeType) -> types.CodeType:
    """What Python would have compiled in place of `code`."""
    if "__caulk__" not in code.co_names:
        return code
    candidates = RUN.plain.get((code.co_filename, code.co_qualname, code.co_firstlineno), ())
    # Two lambdas may share a line, but not their columns.
    spans = set(code.co_positions())
    alike = [plain for plain in reversed(candidates) if plain.co_freevars == code.co_freevars]
    return min(alike, key=lambda plain: len(set(plain.co_positions()) - spans), default=code)


def make_plain(value: Any) -> None:
    """Give a function, and those it names, their original code, for a compiler of bytecode."""
    for member in list(vars(value).values()) if is_a(value, type) else [value]:
        each: Any = member.fget if type(member) is property else member
        function = each.__func__ if type(each) in (types.MethodType, staticmethod) else each
        if type(function) is not types.FunctionType:
            continue
        if (plain := plain_code(function.__code__)) is not function.__code__:
            function.__code__ = plain
            for name in plain.co_names:
                if type(helper := function.__globals__.get(name)) is types.FunctionType:
                    make_plain(helper)
