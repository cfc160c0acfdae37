"""The hooks of a quick run: those of any run, and those that its probes call."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
import threading
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from caulk.flow.calls import Call, identify
from caulk.flow.kinds import CONTAINERS, is_a, is_data
from caulk.flow.session import RUN
from caulk.flow.table import lookup
from caulk.libraries.shared import shortening
from caulk.libraries.torch import repeating
from caulk.lineage.clock import clock
from caulk.lineage.decisions import CHOICE_WATCHERS, Decision
from caulk.lineage.influences import WATCHERS, Growing, Influence
from caulk.lineage.rows import Rows
from caulk.lineage.sites import HOOKED, SITES, Site
from caulk.lineage.values import Lineage, Score
from caulk.tracer.instrument.hooks import HOOKS, Hooks
from caulk.tracer.quick import doubts
from caulk.tracer.quick.conditions import Conditions, read
from caulk.tracer.quick.loops import Loop
from caulk.tracer.quick.probes import PROBES, LoopProbe, Probe

_USES = 32
"""A probe rests after so many, until the next training step. Most code never comes to one."""
_PASSES_FOR_A_USE = 64


class Counted(BaseException):
    """Ends a pass whose rows have been counted. A script's `except Exception` does not catch it."""


class _State:
    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.loops: list[Loop] = []
        self.fits: list[Conditions] = []
        """Those of the user's callbacks, for each `fit` in progress that was shortened."""
        self.used: list[Probe] = []
        self.events = self.model = 0
        self.has_cut = False
        self.totals: dict[Site, tuple[int, int, str]] = {}


_state = _State()


def _is_on() -> bool:
    return RUN.active and not RUN.thread.busy and threading.get_ident() == _state.thread


def _use(probe: Probe) -> bool:
    if not probe.uses:
        _state.used.append(probe)
    probe.uses += 1
    HOOKED[probe.site.index] = probe.uses <= _USES
    return probe.uses <= _USES


def _wake() -> None:
    for probe in _state.used:
        probe.uses, HOOKED[probe.site.index] = 0, True
    _state.used.clear()


def _hook(work: Callable[..., Any]) -> Any:
    def hook(index: int, *values: Any) -> Any:
        if index in PROBES and _is_on():
            with RUN.looking(SITES[index]):
                return work(PROBES[index], sys._getframe(1), *values)
        return None

    return staticmethod(hook)


def _probe(probe: Probe, frame: types.FrameType) -> None:
    if not _use(probe):
        return
    for condition, arm in probe.conditions:
        if arm is not None:
            doubts.ran(condition, arm, _state.model)
            if _state.has_cut:
                doubts.doubt_other_arm(condition, arm)
    if not (_state.loops or _state.fits):
        return
    _watch(probe, frame, _state.loops)
    if probe.counter:
        owner, key = probe.counter
        for each in (read(owner, frame) or ()) if owner else [frame]:
            for loop in _state.loops:
                loop.traces.will_count(each, key)
    for each in (read(probe.grows, frame) or ()) if probe.grows else ():
        for loop in _state.loops:
            loop.traces.will_grow(each)


def _watch(probe: Probe, frame: types.FrameType, loops: Sequence[Loop]) -> None:
    for condition, arm in probe.conditions:
        values = [read(t.reading, frame) if t.is_formula else None for t in condition.terms]
        for loop in loops:
            own = loop.probe.assigned if frame is loop.frame else ()
            loop.conditions.saw(condition, arm, loop.number, values, frame.f_code, own)
        for conditions in _state.fits:
            conditions.saw(condition, arm, 0, values, frame.f_code, ())


def _begins(probe: LoopProbe, frame: types.FrameType, items: Any) -> None:
    if probe.has_trained or _use(probe):
        length = None
        with contextlib.suppress(Exception):
            length = len(items)
        _state.loops.append(Loop(probe, frame, length, _state.loops[:]))


def _running(probe: LoopProbe, frame: types.FrameType) -> Loop | None:
    """Its run in this frame, which is then the innermost."""
    for at, loop in enumerate(_state.loops):
        if loop.probe is probe and loop.frame is frame:
            del _state.loops[at + 1 :]
            return loop
    return None


def _skips(probe: LoopProbe, frame: types.FrameType, item: Any) -> bool:
    if (loop := _running(probe, frame)) is None:
        return False
    if not (probe.has_trained or (loop.number + 2) % _PASSES_FOR_A_USE or _use(probe)):
        _state.loops.pop()
        return False
    ran = loop.ran
    if loop.skips(item):
        return True
    if loop.drawn.stages and loop.ran > ran:
        _wake()
    _state.events = RUN.events
    _watch(probe, frame, [loop])
    return False


def _ends(probe: LoopProbe, frame: types.FrameType) -> None:
    if loop := _running(probe, frame):
        _state.loops.pop()
        loop.end()
        if left_out := loop.skipped + loop.counted:
            _state.has_cut = True
            ran, total, earlier = _state.totals.get(probe.site, (0, 0, ""))
            ran, total = ran + loop.ran, total + loop.ran + left_out
            text = f"--quick ran {ran:,} of the {total:,} iterations of the loop at {probe.site}"
            RUN.ledger.notes.pop(earlier, None)
            RUN.ledger.note(text)
            _state.totals[probe.site] = ran, total, text


def _influenced(influence: Influence, rows: Rows, previous: Influence | None) -> None:
    if threading.get_ident() != _state.thread:
        return
    if not isinstance(influence, Growing):
        _used((influence.place, influence.kind), rows)
        return
    if influence.kind == "fit":
        _state.model = influence.root
        _wake()
    for loop in _state.loops:
        loop.learned(influence, rows, previous.time if previous else 0)
        frame: types.FrameType | None = sys._getframe()
        while frame and frame is not loop.frame and loop.ran < _USES:
            loop.training.add(frame.f_code)
            frame = frame.f_back


def _considered(decision: Decision, scores: Sequence[Score]) -> None:
    if _state.has_cut:
        doubts.doubt_winner(decision, scores)


def _used(line: object, rows: Rows) -> None:
    for loop in _state.loops:
        if loop.now:
            loop.now.used[line].add(rows)


def _given(args: Sequence[Any], kwargs: Mapping[str, Any], depth: int = 2) -> Iterator[Lineage]:
    for value in (*args, *kwargs.values()):
        if (lineage := lookup(value)) and lineage.rows is not None:
            yield lineage
        elif depth and is_a(value, CONTAINERS) and not is_data(value):
            members = dict.values(value) if is_a(value, dict) else value
            yield from _given([*itertools.islice(members, 16)], {}, depth - 1)


def _batch(args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Rows | None, set[Influence]]:
    """The rows that a model is given, and what was learned from other rows on their way to it."""
    found = list(_given(args, kwargs))
    if not found or (rows := found[0].rows) is None:
        return None, set()
    return rows, {i for each in found for i in each.learned if not i.rows.within(rows.set)}


def _finished(op: Any, result: Any) -> None:
    place = RUN.place(op.site)
    if (lineage := lookup(result)) and lineage.rows is not None and lineage.ancestry.role:
        _used(place, lineage.rows)
    if any(e and e.rows and any(e.learned.values()) for e in (op.own, *op.inputs)):
        for loop in _state.loops:
            if loop.now:
                loop.now.is_uneven = True
    # Only a fit, a prediction and a loader's next batch are events.
    if RUN.events != _state.events and op.site.function is None and "next" not in op.name:
        rows, origins = _batch(op.args, op.kwargs)
        if rows is not None and not op.is_user:
            _used((place, "given"), rows)
            for loop in _state.loops:
                loop.gave(rows, place, origins)
    _state.events = RUN.events


def _ends_pass(site: Site, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    loop = next((each for each in _state.loops if each.is_waiting_for(RUN.place(site))), None)
    if loop is None or not loop.count(*_batch(args, kwargs)):
        return False
    # The tracer gives up on a long loop that neither trains nor predicts.
    RUN.events += 1
    return True


def _shortened(site: Site, thunk: Any, short: shortening.Short) -> Any:
    """Run a library's own training loop, whose callbacks see only its first epochs."""
    began, conditions = clock(), Conditions()
    _state.fits.append(conditions)
    _state.has_cut = True
    for loop in _state.loops:
        loop.holds_a_cut = True
    _wake()
    try:
        result = short.run(thunk)
    finally:
        _state.fits.pop()
    with RUN.looking(site):
        RUN.ledger.note(f"--quick shortened the training at {site}")
        doubts.doubt_callbacks(conditions, began)
    return result


class QuickHooks(Hooks):
    __slots__ = ()
    Counted = Counted
    probe, skips, ends = _hook(_probe), _hook(_skips), _hook(_ends)

    @staticmethod
    def begins(index: int, items: Any) -> Any:
        if index in PROBES and _is_on():
            with RUN.looking(SITES[index]):
                _begins(PROBES[index], sys._getframe(1), items)
        return items

    @staticmethod
    def call(index: int, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        site, is_counted, short = SITES[index], False, None
        if _is_on():
            with RUN.looking(site):
                _state.events = RUN.events
                is_counted = _ends_pass(site, args, kwargs)
                callee, receiver = identify(function)
                if callee.name in shortening.NAMES and not is_counted:
                    call = Call(function, args, kwargs, name=callee.name, receiver=receiver)
                    short = shortening.plan(callee, call)
        if is_counted:
            raise Counted
        thunk = Hooks.call(index, function, *args, **kwargs)
        return functools.partial(_shortened, site, thunk, short) if short else thunk

    @staticmethod
    def done(index: int, result: Any) -> Any:
        stack = RUN.thread.stack
        op = stack[-1] if _state.loops and stack and stack[-1].site.index == index else None
        result = Hooks.done(index, result)
        if op is not None and _is_on():
            with RUN.looking(op.site):
                _finished(op, result)
                repeating.install(_fed)
        return result


def _fed() -> Rows | None:
    is_ours = _state.loops and threading.get_ident() == _state.thread
    return _state.loops[-1].fed if is_ours else None


def install() -> None:
    _State.__init__(_state)
    HOOKS.__class__ = QuickHooks
    WATCHERS.append(_influenced)
    CHOICE_WATCHERS.append(_considered)
    RUN.undo += [WATCHERS.clear, CHOICE_WATCHERS.clear, _state.loops.clear]
