"""The hooks while a pass is watched, and while passes run without lineage."""

from __future__ import annotations

import sys
import weakref
from functools import partial
from typing import Any

from caulk.tracer.flow import operators
from caulk.tracer.flow.operation import Op
from caulk.tracer.flow.session import S
from caulk.tracer.flow.table import is_empty, lookup
from caulk.tracer.instrument.hooks import Hooks, push
from caulk.tracer.model.lineage import Lineage
from caulk.tracer.model.sites import FLIGHT, SITES, Site
from caulk.tracer.routines.pacing import PACE, THREAD, Pace, guarded
from caulk.tracer.routines.rehearsal import Rehearsal
from caulk.tracer.routines.stretch import Stretch

_PASSING_ON = (
    *("note", "display", "joined", "compared", "store", "augment", "augmented", "tested"),
    *("asserted", "element", "gathered", "leave", "displayed"),
)
"""Hooks that a rehearsal need only see go by."""


def _watching(index: int) -> Rehearsal | None:
    """The rehearsal that this hook is a part of."""
    rehearsal = THREAD.rehearsal
    if rehearsal is None or S.thread.busy:
        return None
    if not rehearsal.is_plain:
        PACE.give_up()
        return None
    rehearsal.sites.add(index)
    return rehearsal


def _watched(name: str, look: Any = None) -> Any:
    """The usual hook. Then `look` gets the rehearsal, the site and the hook's arguments."""
    usual = getattr(Hooks, name)

    def hook(index: int, *values: Any) -> Any:
        result = usual(index, *values)
        if (rehearsal := _watching(index)) and look:
            with guarded():
                look(rehearsal, SITES[index], *values)
        return result

    return staticmethod(hook)


def _bind(rehearsal: Rehearsal, site: Site, value: Any) -> None:
    for pattern in site.pattern:
        if type(pattern) is tuple:
            rehearsal.assigned(pattern, value)


def _bound(rehearsal: Rehearsal, site: Site, values: tuple[Any, ...]) -> None:
    rehearsal.assigned(site.pattern, values)


def _test(rehearsal: Rehearsal, site: Site, value: Any) -> None:
    rehearsal.is_plain &= is_empty(lookup(value, site.operands[0]))


def _arm(rehearsal: Rehearsal, site: Site, position: int, value: Any) -> None:
    rehearsal.arms.add((site.index, position))


def _unusual(rehearsal: Rehearsal, site: Site, *values: Any) -> None:
    rehearsal.is_plain = False


def _is_ongoing(loop: Site) -> bool:
    """It is a statement, and the step that began the watch was taken inside it."""
    return loop.owner is None and loop.cursor is not None and loop.cursor.began < PACE.since


class Watching(Hooks):
    __slots__ = ()

    bind, bound = _watched("bind", _bind), _watched("bound", _bound)
    test, arm = _watched("test", _test), _watched("arm", _arm)
    receive, stop = _watched("receive", _unusual), _watched("stop", _unusual)

    @staticmethod
    def done(index: int, result: Any) -> Any:
        rehearsal, stack = _watching(index), S.thread.stack
        ended = stack[-1] if stack and stack[-1].site.index == index else None
        result = Hooks.done(index, result)
        if rehearsal and ended and ended.finished:
            with guarded():
                rehearsal.finished(ended, result)
        return result

    @staticmethod
    def iterate(index: int, items: Any) -> Any:
        if THREAD.rehearsal is not None and THREAD.rehearsal.loop.index == index:
            PACE.trace()
        _watching(index)
        return Hooks.iterate(index, items)

    @staticmethod
    def release(index: int) -> Any:
        loop = SITES[index].owner
        if loop is not None and not S.thread.busy and _is_ongoing(loop):
            PACE.trace()
        _watching(index)
        return Hooks.release(index)

    @staticmethod
    def step(index: int, values: Any, frame: Any = None) -> Any:
        site, watched = SITES[index], THREAD.rehearsal
        if THREAD.is_watching and not S.thread.busy:
            if site is watched.loop if watched else _is_ongoing(site):
                with guarded():
                    PACE.passing(site)
                if THREAD.stretch is not None:
                    return Idle.step(index, values)
        is_traced = Hooks.step(index, values, frame=frame or sys._getframe(1))
        if rehearsal := _watching(index):
            with guarded():
                rehearsal.is_plain &= is_traced
                rehearsal.assigned(site.pattern, values)
        return is_traced

    @staticmethod
    def enter(index: int, *values: Any, frame: Any = None) -> Any:
        is_traced = Hooks.enter(index, *values, frame=frame or sys._getframe(1))
        if rehearsal := _watching(index):
            with guarded():
                rehearsal.entered(SITES[index], values, is_traced)
        return is_traced


def _interrupt() -> None:
    """Code is about to run that the rehearsal did not see."""
    if not S.thread.busy:
        PACE.trace()


def _idle(name: str) -> Any:
    usual = getattr(Hooks, name)

    def hook(index: int, *values: Any) -> Any:
        stretch = THREAD.stretch
        if stretch is not None and index in stretch.sites:
            return values[-1] if values else None
        _interrupt()
        return usual(index, *values)

    return staticmethod(hook)


def _resumed(op: Op) -> Lineage | None:
    """The result of a call that began idle, and inside which tracing began again."""
    op.fresh = False
    return operators.returned(op)[1] or lookup(op.result, (FLIGHT, op.site.index))


def _calling(stretch: Stretch, index: int, thunk: Any) -> Any:
    """Functions of the user's need their caller on the stack, should tracing begin in them."""
    op = Op(SITES[index], None, (), (), {}, "")
    (op.is_user, op.quiet), op.finish = stretch.callers[index], _resumed
    return push(op, thunk, S.stack())


class Idle(Hooks):
    __slots__ = ()

    @staticmethod
    def call(index: int, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        stretch = THREAD.stretch
        if stretch is None or index not in stretch.sites or not callable(function):
            _interrupt()
            return Hooks.call(index, function, *args, **kwargs)
        thunk = partial(function, *args, **kwargs)
        return _calling(stretch, index, thunk) if index in stretch.callers else thunk

    @staticmethod
    def operate(index: int, *operands: Any) -> Any:
        stretch = THREAD.stretch
        if stretch is not None and index in stretch.subscripts:
            with guarded():
                PACE.skips((index, id(operands[0])), operands[1])
            stretch = THREAD.stretch
        if stretch is None or index not in stretch.sites:
            _interrupt()
            return Hooks.operate(index, *operands)
        thunk = partial(SITES[index].function, *operands)
        return _calling(stretch, index, thunk) if index in stretch.callers else thunk

    @staticmethod
    def done(index: int, result: Any) -> Any:
        stretch = THREAD.stretch
        if stretch is None or index not in stretch.sites:
            _interrupt()
            return Hooks.done(index, result)
        if index in stretch.results and type(result).__weakrefoffset__:
            stretch.latest[index] = weakref.ref(result)
        elif index in stretch.shown:
            for shown in stretch.shown[index]:
                shown.count += 1
        return result

    @staticmethod
    def arm(index: int, position: int, value: Any) -> Any:
        if THREAD.stretch is not None and (index, position) in THREAD.stretch.rehearsal.arms:
            return value
        _interrupt()
        return Hooks.arm(index, position, value)

    @staticmethod
    def iterate(index: int, items: Any) -> Any:
        stretch, site = THREAD.stretch, SITES[index]
        if stretch is not None and index in stretch.sites and site is not stretch.rehearsal.loop:
            site.cursor = None
            return items
        _interrupt()
        return Hooks.iterate(index, items)

    @staticmethod
    def step(index: int, values: Any, frame: Any = None) -> Any:
        stretch, site = THREAD.stretch, SITES[index]
        if stretch is not None and site is stretch.rehearsal.loop:
            stretch.left -= 1
        if stretch is None or index not in stretch.sites or stretch.left < 0:
            _interrupt()
            return Hooks.step(index, values, frame=frame or sys._getframe(1))
        if site.cursor is not None:
            site.cursor.position += 1
        return True

    @staticmethod
    def enter(index: int, *values: Any, frame: Any = None) -> Any:
        if (stretch := THREAD.stretch) is not None and not S.thread.busy:
            stack = S.stack()
            if stack and stack[-1].quiet and stack[-1].quiet(SITES[index].name):
                return False
            if index in stretch.rehearsal.functions:
                return True
            PACE.trace()
        return Hooks.enter(index, *values, frame=frame or sys._getframe(1))


for _name in _PASSING_ON:
    setattr(Watching, _name, _watched(_name))
for _name in (*_PASSING_ON, "bind", "bound", "test", "release", "stop", "receive"):
    setattr(Idle, _name, _idle(_name))
Pace.watching, Pace.idle = Watching, Idle
