"""When a loop or function switches to its plain twin, which runs at full speed."""

from __future__ import annotations

import itertools
import sys
import types
from collections.abc import Iterable
from typing import Any

from caulk.flow.kinds import CONTAINERS, is_a, is_data, is_scalar, is_users_class, state_of
from caulk.flow.session import RUN
from caulk.flow.sources import opaque
from caulk.flow.table import TABLE, lookup
from caulk.lineage.decisions import decided
from caulk.lineage.rows import NOVELTY
from caulk.lineage.sites import HOOKED, Site

IDLE_PASSES = 30
"""Passes without lineage after which code that can reach no data runs plain."""
DOUBTFUL_PASSES = 3000
"""The same for code that could reach some."""
BUSY_PASSES = 60_000
"""Passes over single rows, with no fit or prediction, after which we stop following."""
STEADY_PASSES = 500
"""Passes that pick no rows and learn from no new ones, after which lineage has settled."""
WORD_PASSES = 2000
"""The same for a loop over the words of one row, which has nothing new to show."""

_NOTHING, _LIBRARY, _DATA = range(3)


def _reach(values: Iterable[Any], seen: set[int], depth: int = 4) -> int:
    worst = _NOTHING
    for value in values:
        if is_scalar(value) or id(value) in seen:
            continue
        seen.add(id(value))
        if id(value) in TABLE or is_data(value):
            return _DATA
        inner: Iterable[Any] = ()
        if type(value) is types.FunctionType and value.__code__.co_filename in RUN.files:
            inner = [
                value.__globals__.get(name) for name in value.__code__.co_names if name[:2] != "__"
            ]
        elif is_a(value, CONTAINERS):
            inner = itertools.islice(dict.values(value) if is_a(value, dict) else value, 20)
        elif not _is_standard(value):
            worst = _LIBRARY
        elif not is_a(value, types.ModuleType):
            inner = list(state_of(value).values())[:50]
        if depth and (worst := max(worst, _reach(inner, seen, depth - 1))) == _DATA:
            break
    return worst


def _is_standard(value: Any) -> bool:
    """It belongs to the standard library or to the user."""
    if is_a(value, types.ModuleType):
        name = state_of(value).get("__name__", "")
    elif is_a(value, (types.FunctionType, types.BuiltinFunctionType, type)):
        name = value.__module__ or "builtins"
    else:
        name = type(value).__module__
    root = str(name).partition(".")[0]
    file = state_of(sys.modules.get(name)).get("__file__")
    return root in sys.stdlib_module_names or root == "__main__" or file in RUN.files


def _reach_of(site: Site, frame: types.FrameType) -> int:
    own, code = frame.f_locals, frame.f_code
    names = {**frame.f_globals, **own}
    # Before 3.13 that was a snapshot, which the frame keeps: it would outlive a `del`.
    if type(own) is dict and code.co_flags & 1 and sys.getrefcount(own) <= 3:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            own.pop(name, None)
    return _reach((names.get(name) for name in site.names), set())


def mark_unfollowed(site: Site) -> None:
    if site.text is not None:
        # Whatever is made of one row's words is still that row.
        for holder, name in site.targets:
            holder[name] = None, site.text
        return
    learned = opaque(site, "a loop that was too long to follow")
    for holder, name in site.targets:
        holder[name] = None, decided((holder.get(name) or (None, None))[1], learned)


def _settles(site: Site, frame: types.FrameType) -> bool:
    """Stop following a loop whose further passes have nothing to add, as in gradient descent."""
    summarised = next((op for op in RUN.stack() if op.summarised), None)
    if summarised is not None and site.last_event == RUN.events and RUN.events == summarised.events:
        summarised.paused = [*(summarised.paused or ()), site]
    elif site.last_novelty == NOVELTY[0] and site.targets and site.passes > STEADY_PASSES:
        site.steady = True
    else:
        site.last_novelty = NOVELTY[0]
        if summarised is not None:
            summarised.events = RUN.events
        return False
    names = {**frame.f_globals, **frame.f_locals}
    values = [names.get(name) for _, name in site.targets]
    if site.steady and any(is_users_class(type(value)) for value in values):
        # What it stores in an object's attributes would be lost.
        site.steady = False
        return False
    for slot, value in zip(site.targets, values, strict=True):
        if (is_data(value) or is_scalar(value)) and (lineage := lookup(value, slot)):
            slot[0][slot[1]] = None, lineage
    return True


def keeps_tracing(site: Site, frame: types.FrameType) -> bool:
    """Count one more pass of `site`, and say whether it runs with hooks."""
    if site.last_event != RUN.events:
        site.last_event, site.passes = RUN.events, 0
    site.passes += 1
    if site.last_touch != RUN.touches:
        site.last_touch, site.idle_passes = RUN.touches, 0
        if site.passes % STEADY_PASSES == 0 and site.can_cool and _settles(site, frame):
            HOOKED[site.index] = False
            return False
        if site.passes < (WORD_PASSES if site.text else BUSY_PASSES) or not site.can_cool:
            return True
        site.exhausted = True
        if site.text is None:
            reason = f"ran {BUSY_PASSES:,} times on single values and was then left untraced"
            RUN.ledger.gap("long loop", f"{site} {reason}")
        mark_unfollowed(site)
    else:
        site.idle_passes += 1
        if site.idle_passes not in (IDLE_PASSES, DOUBTFUL_PASSES) or not site.can_cool:
            return True
        reach = _reach_of(site, frame)
        if reach and site.idle_passes == IDLE_PASSES:
            return True
        if reach == _DATA:
            mark_unfollowed(site)
        site.idle_passes = 0
        RUN.cooled.append(site)
    HOOKED[site.index] = False
    return False


def begin_loop(site: Site) -> None:
    if site.steady:
        site.steady, site.passes, HOOKED[site.index] = False, 0, True
    if not site.exhausted:
        return
    if site.last_event == RUN.events:
        mark_unfollowed(site)
    else:
        site.exhausted, HOOKED[site.index] = False, True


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


def reaches_data(values: Iterable[Any]) -> bool:
    return _reach(values, set()) == _DATA
