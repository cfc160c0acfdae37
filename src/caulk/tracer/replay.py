"""One of the runs of `caulk fix`: fix its random draws, and change the calls in its plan."""

from __future__ import annotations

import functools
from typing import Any

from caulk.flow import replays
from caulk.flow.calls import identify
from caulk.flow.kinds import is_data, shape_of
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.libraries.shared import seeds
from caulk.lineage.sites import Site
from caulk.record.replay import Argument, Call, Changes, Plan, Spot
from caulk.record.rows import RowSet


def _spot(site: Site) -> Spot:
    return site.key, site.number


def _described(value: Any) -> Argument:
    form = type(value).__name__
    if is_data(value):
        form = (
            "pandas" if hasattr(value, "iloc") else "sparse" if hasattr(value, "nnz") else "array"
        )
    return Argument(form, next(iter(shape_of(value)), None))


def _note(seen: set[Site], op: Op) -> None:
    """A patch must know whether it is dealing with a frame, an array or a list."""
    if op.site not in seen:
        seen.add(op.site)
        receiver = None if op.receiver is None else _described(op.receiver)
        given = tuple(map(_described, (*op.args, *op.kwargs.values())))
        Call(_spot(op.site), op.name, receiver, given).save(RUN.fix)


def _withheld(plan: Plan) -> RowSet:
    return RowSet.union(
        RowSet(source.start + rows.positions.start, rows.positions.bits)
        for rows in plan.withheld
        for source in RUN.ledger.sources
        if (source.name, len(source.rows)) == rows[:2]
    )


def _change(plan: Plan, op: Op) -> None:
    changes, spot, withheld = plan.changes, _spot(op.site), functools.partial(_withheld, plan)
    caller = op.place.caller if changes.judges else None
    if spot in changes.learners or (spot, caller and _spot(caller)) in changes.judges:
        replays.withhold(op, withheld)
    elif op.name in changes.names:
        replays.fewer_rows(op, withheld)
    if (changes.columns or changes.hides_label) and not op.run:
        replays.hide_columns(op, changes)
    if changes.split_by and (split := replays.SPLITS.find(identify(op.function)[0])):
        split(op, *changes.split_by)


def install() -> None:
    plan = Plan.load(RUN.fix)
    seeds.fix_all()
    is_replay = plan.changes != Changes()
    RUN.on_call = functools.partial(_change, plan) if is_replay else functools.partial(_note, set())
    if plan.withheld:
        RUN.ledger.withheld = functools.partial(_withheld, plan)
