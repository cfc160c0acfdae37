"""When a loop or function switches to its plain twin, which runs at full speed."""

from __future__ import annotations

import itertools
import sys
import types
from collections.abc import Iterable
from typing import Any

from caulk.flow import evaluation_loops, plain_loops
from caulk.flow.kinds import CONTAINERS, is_a, is_data, is_scalar, is_users_class, state_of
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, lookup
from caulk.flow.twins import users_frame, values_of
from caulk.lineage.rows import NOVELTY, SUMS
from caulk.lineage.sites import HOOKED, Site

IDLE_PASSES = 30
"""Passes without lineage after which code that can reach no data runs plain."""
DOUBTFUL_PASSES = 3000
"""The same for code that could reach some."""
BUSY_PASSES = 60_000
"""Passes over single rows, with no fit or prediction, after which we stop following."""
STEADY_PASSES = 500
"""Passes that pick no rows and learn from no new ones, after which lineage has settled."""
CELL_PASSES = 1000
"""The same for a loop over the words or cells of one row, which has nothing new to show."""

_FEW_PASSES = 8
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
    values = plain_loops.assigned(site, frame)
    if pace.steady and any(is_users_class(type(value)) for value in values):
        # What it stores in an object's attributes would be lost.
        pace.steady = False
        return False
    for slot, value in zip(site.targets, values, strict=True):
        if (is_data(value) or is_scalar(value)) and (lineage := lookup(value, slot)):
            slot[0].current[slot[1]] = None, lineage
    return True


def _stays_within_a_row(site: Site, frame: types.FrameType) -> bool:
    """Count a pass of a loop that neither learns nor adds up rows, and say if enough have run."""
    pace, loop, now = RUN.paces[site], site.cursor, (RUN.events, SUMS[0])
    if loop is None or pace.adds_up:
        return False
    pace.adds_up, loop.seen = loop.seen not in (None, now), now
    pace.cell_passes += 1
    if pace.adds_up or pace.cell_passes % CELL_PASSES or not site.can_cool:
        return False
    pace.by_row = plain_loops.begin_within_a_row(site, frame)
    return pace.by_row


def _go_plain(site: Site, frame: types.FrameType) -> None:
    may_be_one_row = site.cursor is not None and not RUN.paces[site].adds_up
    if not (may_be_one_row and plain_loops.begin_within_a_row(site, frame)):
        plain_loops.begin(site, frame)


def _exhaust(site: Site) -> None:
    """The long loops around it follow at their next pass, unless they fit or predict."""
    RUN.paces[site].exhausted = True
    for guard in site.guards if RUN.predictions else ():
        if guard.cursor is not None and guard.cursor.position > _FEW_PASSES:
            RUN.paces[guard].passes = BUSY_PASSES


def keeps_tracing(site: Site, frame: types.FrameType) -> bool:
    """Count one more pass of `site`, and say whether it runs with hooks."""
    pace = RUN.paces[site]
    if pace.last_event != RUN.events:
        # A loop that has counted hits for so long has little more to show after the next epoch.
        is_known = RUN.predictions and pace.counting_passes >= BUSY_PASSES
        pace.last_event, pace.passes = RUN.events, BUSY_PASSES * 29 // 30 if is_known else 0
    pace.passes += 1
    pace.counting_passes += bool(RUN.predictions)
    if pace.last_touch != RUN.touches:
        pace.last_touch, pace.idle_passes = RUN.touches, 0
        has_settled = pace.passes % STEADY_PASSES == 0 and site.can_cool and _settles(site, frame)
        if RUN.predictions and site.last_line and site.can_cool and not has_settled:
            has_settled = evaluation_loops.goes_plain(site, frame)
        if not (has_settled or _stays_within_a_row(site, frame)):
            if pace.passes < BUSY_PASSES or not site.can_cool:
                return True
            _exhaust(site)
            _go_plain(site, frame)
    else:
        pace.idle_passes += 1
        if pace.idle_passes not in (IDLE_PASSES, DOUBTFUL_PASSES) or not site.can_cool:
            return True
        reach = _reach(values_of(site.names, frame), set())
        if reach and pace.idle_passes == IDLE_PASSES:
            return True
        pace.idle_passes = 0
        if reach == _DATA:
            plain_loops.begin(site, frame)
        RUN.cooled.append(site)
    HOOKED[site.index] = False
    return False


def begin_loop(site: Site) -> None:
    pace = RUN.paces[site]
    if pace.steady:
        pace.steady, pace.passes, HOOKED[site.index] = False, 0, True
    if pace.exhausted and pace.last_event == RUN.events:
        _exhaust(site)
        _go_plain(site, users_frame())
    elif pace.exhausted:
        pace.exhausted, HOOKED[site.index] = False, True
    elif pace.by_row:
        HOOKED[site.index] = not plain_loops.begin_within_a_row(site, users_frame())
