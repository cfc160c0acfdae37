"""When a loop or function switches to its plain twin, which runs at full speed."""

from __future__ import annotations

import itertools
import sys
import types
from collections.abc import Collection, Iterable
from typing import Any

from caulk.flow.kinds import CONTAINERS, is_a, is_data, is_scalar, is_users_class, state_of
from caulk.flow.session import RUN
from caulk.flow.sources import unknown_step
from caulk.flow.table import TABLE, entry_for, lookup
from caulk.lineage.decisions import decided
from caulk.lineage.influences import Learned
from caulk.lineage.rows import NOVELTY
from caulk.lineage.sites import HOOKED, Site
from caulk.record.schema import Reason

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


def _assigned(site: Site, frame: types.FrameType) -> list[Any]:
    return values_of([name.rpartition(".")[2] for _, name in site.targets], frame)


def too_long(site: Site) -> Learned:
    what = f"a loop of more than {BUSY_PASSES:,} passes over single values"
    return unknown_step(site, what, reason=Reason.LIMIT)


def mark_unfollowed(site: Site) -> None:
    if site.text is not None:
        # Whatever is made of one row's words is still that row.
        for home, name in site.targets:
            home.current[name] = None, site.text
        return
    learned = too_long(site)
    for value in _assigned(site, users_frame()):
        # Other names may hold the same object.
        if not is_a(value, (type, types.ModuleType)) and (entry := entry_for(value)):
            entry.taint(learned)
    for home, name in site.targets:
        home.current[name] = None, decided((home.current.get(name) or (None, None))[1], learned)


def _settles(site: Site, frame: types.FrameType) -> bool:
    """Stop following a loop whose further passes have nothing to add, as in gradient descent."""
    pace = RUN.paces[site]
    summarised = next((op for op in RUN.stack() if op.summarised), None)
    if summarised is not None and pace.last_event == RUN.events and RUN.events == summarised.events:
        summarised.paused = [*(summarised.paused or ()), site]
    elif pace.last_novelty == NOVELTY[0] and site.targets and pace.passes > STEADY_PASSES:
        pace.steady = True
    else:
        pace.last_novelty = NOVELTY[0]
        if summarised is not None:
            summarised.events = RUN.events
        return False
    values = _assigned(site, frame)
    if pace.steady and any(is_users_class(type(value)) for value in values):
        # What it stores in an object's attributes would be lost.
        pace.steady = False
        return False
    for slot, value in zip(site.targets, values, strict=True):
        if (is_data(value) or is_scalar(value)) and (lineage := lookup(value, slot)):
            slot[0].current[slot[1]] = None, lineage
    return True


def keeps_tracing(site: Site, frame: types.FrameType) -> bool:
    """Count one more pass of `site`, and say whether it runs with hooks."""
    pace = RUN.paces[site]
    if pace.last_event != RUN.events:
        pace.last_event, pace.passes = RUN.events, 0
    pace.passes += 1
    if pace.last_touch != RUN.touches:
        pace.last_touch, pace.idle_passes = RUN.touches, 0
        if pace.passes % STEADY_PASSES == 0 and site.can_cool and _settles(site, frame):
            HOOKED[site.index] = False
            return False
        if pace.passes < (WORD_PASSES if site.text else BUSY_PASSES) or not site.can_cool:
            return True
        pace.exhausted = True
        mark_unfollowed(site)
    else:
        pace.idle_passes += 1
        if pace.idle_passes not in (IDLE_PASSES, DOUBTFUL_PASSES) or not site.can_cool:
            return True
        reach = _reach(values_of(site.names, frame), set())
        if reach and pace.idle_passes == IDLE_PASSES:
            return True
        if reach == _DATA:
            mark_unfollowed(site)
        pace.idle_passes = 0
        RUN.cooled.append(site)
    HOOKED[site.index] = False
    return False


def begin_loop(site: Site) -> None:
    pace = RUN.paces[site]
    if pace.steady:
        pace.steady, pace.passes, HOOKED[site.index] = False, 0, True
    if not pace.exhausted:
        return
    if pace.last_event == RUN.events:
        mark_unfollowed(site)
    else:
        pace.exhausted, HOOKED[site.index] = False, True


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
