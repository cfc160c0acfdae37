"""Loops that go on untraced. The rest of such a loop is like a call that nothing describes.

It is given whatever its body names, and what it changes descends from the rows of all that.
"""

from __future__ import annotations

import itertools
import types
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from caulk.flow import (
    algebra,
    containers,
    lists,
    models,
    reach,
    reducing,
    sources,
    unknown,
)
from caulk.flow.given import blurred, inherited
from caulk.flow.kinds import (
    FEWEST_ROWS,
    SEQUENCES,
    as_one_row,
    is_a,
    is_data,
    is_number,
    is_scalar,
    is_users_class,
    shape_of,
    state_of,
)
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.flow.table import TRACKED, entry_for, is_empty, lookup, put, slot_for
from caulk.flow.twins import users_frame, values_of
from caulk.lineage.clock import clock
from caulk.lineage.decisions import decided
from caulk.lineage.frames import Operand
from caulk.lineage.influences import NOTHING, Learned
from caulk.lineage.rows import UNFILLED, Rows
from caulk.lineage.scores import pooled
from caulk.lineage.sites import Site
from caulk.lineage.values import ERROR, ONE_ROW, Ancestry, Lineage, learning
from caulk.record.rows import RowSet
from caulk.record.schema import Reason

_MOST_ROWS_REACHED = 5_000_000
"""A loop that is begun again and again is looked at for so many rows in all, and is then lost."""
_FEW = 16
_WHAT = "a long loop over single values"


class Loop:
    """Where one run of a loop has got to."""

    evaluation: Any = None
    """For a loop that predicts, what `flow.evaluation_loops` has seen of it."""
    after_reading: Callable[[], None] | None = None

    def __init__(self, items: Any, lineage: Lineage | None) -> None:
        self.is_lazy = type(items) in (types.GeneratorType, map)
        """The user's own code may make each item."""
        self.began = self.row_began = clock()
        self.position = 0
        self.stream = containers.stream_of(items, lineage)
        self.over: Held = items if is_a(items, (dict, *SEQUENCES)) else None, lineage
        self.row: Lineage | None = None
        """That of the item of this pass."""
        self.seen: object = None
        self.end: Callable[[Any], Lineage | None] | None = None
        """Once it runs plain: marks what it changed, and gives the lineage of what it made."""


def assigned(site: Site, frame: types.FrameType) -> list[Any]:
    return values_of([name.rpartition(".")[2] for _, name in site.targets], frame)


def _named(
    site: Site, frame: types.FrameType, but: Sequence[Operand] = ()
) -> Iterator[tuple[Held, bool]]:
    """Each value that the loop names, and whether it reads it. Of an object, the parts it names."""
    values = values_of([read.name for read in site.reads], frame)
    for value, read in zip(values, site.reads, strict=True):
        if read.slot in but:
            continue
        if read.attributes is None or not (is_users_class(type(value)) and state_of(value)):
            yield (value, lookup(value, read.slot)), read.is_read
            continue
        for name, is_read in read.attributes.items():
            if name in (state := state_of(value)):
                yield (state[name], containers.item(value, None, name, state[name])), is_read
            else:
                yield from ((held, True) for held in reach.named_by(value, name))


def _mark_targets(site: Site, frame: types.FrameType, learned: Learned) -> None:
    """This holds however the loop is left."""
    for value in assigned(site, frame) if learned else ():
        # Other names may hold the same object.
        if not is_a(value, (type, types.ModuleType)) and (entry := entry_for(value)):
            entry.taint(learned)
    for home, name in site.targets if learned else ():
        home.current[name] = None, decided((home.current.get(name) or (None, None))[1], learned)


def too_long(site: Site) -> Learned:
    return sources.unknown_step(site, _WHAT, reason=Reason.LIMIT)


def begin(site: Site, frame: types.FrameType) -> None:
    pace, loop = RUN.paces[site], site.cursor
    if loop is None or pace.rows_reached > _MOST_ROWS_REACHED:
        _mark_targets(site, frame, too_long(site))
        if loop is not None:
            loop.end = lambda _: learning(too_long(site))
        return
    named, pace.has_run_plain = [], True
    for (value, lineage), is_read in _named(site, frame):
        if is_read and is_data(value) and shape_of(value)[:1] >= (FEWEST_ROWS,):
            lineage = sources.adopted(value, lineage, site)
        named.append((value, lineage))
    held = list(reach.tracked([*named, (loop.over[0] or object(), loop.over[1])], site, 3))
    pace.rows_reached += 100 + sum(len(each.rows or ()) for _, each in held)
    op = Op(site, None, [value for value, _ in held], [each for _, each in held], {}, "a loop")
    step = unknown.Step(op, held, NOTHING)
    step.step.what, step.step.reason = _WHAT, Reason.LIMIT
    before = {
        id(v): (reach.fingerprint(v), lookup(v)) for v, _ in named if is_data(v) or type(v) is list
    }
    learned = step.ancestry.learned if step.step.rows else inherited(step.inputs)
    counters = [(slot, slot[0].current.get(slot[1])) for slot in site.targets]
    doubt = blurred(op, learned)
    _mark_targets(site, frame, doubt)
    if site.name == "GeneratorExp" and site.noted and (last := site.noted[-1][1]):
        if not last.ancestry.role:
            # It has been handed on already, and its last traced item must stand for the rest.
            site.noted[-1] = site.noted[-1][0], last.plus(doubt)

    def end(made: Any) -> Lineage | None:
        now = users_frame()
        for (value, _), _ in _named(site, now) if made is None else ():
            if is_data(value) or type(value) is list:
                _after(value, before.get(id(value)), step, learned)
        for value, (slot, old) in zip(assigned(site, now), counters, strict=True):
            if is_data(value) or type(value) is list:
                slot[0].current.pop(slot[1], None)
            elif is_number(value) and (score := _whole_score(site, slot[1], old, step)):
                slot[0].current[slot[1]] = id(value), score
        return _made(made, step, learned)

    loop.end = end


def _made(value: Any, step: unknown.Step, learned: Learned) -> Lineage | None:
    if not (step.step.rows and shape_of(value)):
        return learning(learned) if learned else None
    # Predictions that it corrects keep their rows. A buffer that it fills takes those of its input.
    step.tables = [
        (table, each)
        for table, each in step.tables
        if table is not value or (each.ancestry.role and each.rows and each.rows.last != UNFILLED)
    ]
    return step.of(value)


def _after(
    value: Any, before: tuple[Hashable, Lineage | None] | None, step: unknown.Step, learned: Learned
) -> None:
    if before is not None and before[0] == reach.fingerprint(value):
        if entry := entry_for(value) if lookup(value) else None:
            entry.lineage = None if before[1] is TRACKED else before[1]
    elif before is not None or is_empty(lookup(value)):
        whole = containers.gather(value, before and before[1], step.op.site)
        if not (whole and whole.ancestry.scores) and (lineage := _made(value, step, learned)):
            containers.set_slots(value, None)
            put(value, lineage)


def _whole_score(site: Site, name: str, old: Any, step: unknown.Step) -> Lineage | None:
    """A count of hits that the traced passes began, over all the rows that the loop had."""
    if old is not None and old[1].ancestry.scores:
        RUN.saved[site, name] = True
    tables = [each for _, each in step.tables]
    if (site, name) not in RUN.saved or not tables:
        return None
    errors = algebra.combine("eq", [(None, each.bare()) for each in tables], None, site)
    is_known = errors and errors.rows and errors.rows.set == _rows_predicted(tables)
    if errors is None or errors.ancestry.role != ERROR or not is_known:
        return reducing.unchecked(site, step.ancestry.learned)
    return reducing.hand_written(errors, site)


def _rows_predicted(tables: Sequence[Lineage]) -> RowSet:
    return RowSet.union(each.rows.set for each in tables if each.rows and each.ancestry.role)


def _glance(value: Any, lineage: Lineage | None, site: Site, depth: int = 2) -> Iterator[Lineage]:
    """The lineage of what `value` holds, going by a few of its items."""
    if lineage is not None and lineage.stream:
        yield from (each for _, each in reach.tracked([(object(), lineage)], site, 0))
    elif (
        lineage is not None
        and lineage.rows is None
        and is_number(value)
        and not lineage.ancestry.scores
    ):
        yield learning(models.settings_of(lineage, value))
    elif lineage is not None and not is_empty(lineage):
        yield from filter(None, lineage.parts or [as_one_row(lineage)])
    elif is_a(value, dict):
        for key, each in itertools.islice(dict.items(value), _FEW if depth else 0):
            inner = _glance(each, containers.item(value, lineage, key, each), site, depth - 1)
            yield from (each for each in inner if each.axis != ONE_ROW)
    elif is_a(value, SEQUENCES) and value and depth:
        ends = [(value[at], containers.item(value, lineage, at, value[at])) for at in (0, -1)]
        found = [each for end in ends for each in _glance(*end, site, depth - 1)]
        rows = [each.rows for each in found if each.rows]
        is_table = rows and not rows[0].same(rows[-1])
        yield from [Lineage(rows=Rows.concatenate(rows))] if is_table else found
    elif reach.is_users_function(value):
        yield from (each for _, each in reach.tracked([(value, None)], site, 2))


def begin_within_a_row(site: Site, frame: types.FrameType) -> bool:
    """Let a loop run plain if it reads single rows only: all that it makes is theirs."""
    loop = site.cursor
    outer = next((each.cursor for each in site.guards[::-1] if each.cursor is not None), None)
    if loop.is_lazy or is_a(loop.over[0], dict):
        return False
    named = _named(site, frame, but=site.counters)
    cells = [
        each
        for value, lineage in (loop.over, *(held for held, _ in named))
        for each in _glance(value, lineage, site)
        if not (each.ancestry.scores or (outer and sources.is_scratch(each, outer.row_began)))
    ]
    pairs = [(None, each.bare()) for each in cells if each.axis == ONE_ROW or not each.rows]
    row = algebra.combine("eq", pairs, None, site)
    if row is None or row.axis != ONE_ROW or any(each.many_rows for each in cells):
        return False
    before = assigned(site, frame)
    sizes = [len(value) if type(value) in (list, dict) else 0 for value in before]

    def end(made: Any) -> Lineage | None:
        after = assigned(site, users_frame())
        for slot, old, size, value in zip(site.targets, before, sizes, after, strict=True):
            known = lookup(value, slot) if value is old else None
            if is_scalar(value):
                slot[0].current[slot[1]] = (
                    id(value),
                    _added(slot[0].current.get(slot[1]), row, site),
                )
            elif type(value) is dict:
                if not size:
                    put(value, row)
            elif type(value) is list and value is old and size and not (known and known.rows):
                lists.append(value, known, [slot_for(each, row) for each in value[size:]])
            elif (type(value) is list or is_data(value)) and not (
                known and known.rows and not known.many_rows
            ):
                put(value, row)
        return row

    loop.end = end
    return True


def _added(old: Any, row: Lineage, site: Site) -> Lineage:
    """A counter that is a score goes on being one."""
    if old is None or not old[1].ancestry.scores or row.ancestry.role != ERROR:
        return old[1] if old is not None and old[1].ancestry.scores else row
    last = old[1].ancestry.scores[-1]
    more = reducing.hand_written(row, site).ancestry.scores[0].but(place=last.place)
    return Lineage(Ancestry(scores=pooled([*old[1].ancestry.scores, more])))
