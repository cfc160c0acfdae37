"""The score that a metric object has gathered from the batches that it was given."""

from __future__ import annotations

from caulk.flow import containers
from caulk.flow.operation import Op
from caulk.flow.table import TABLE
from caulk.lineage.scores import added
from caulk.lineage.values import Score

_TOTAL = "<total>"


def total(op: Op) -> Score | None:
    entry = TABLE.get(id(op.receiver))
    return entry.slots.get(_TOTAL) if entry and entry.slots else None


def add(op: Op, score: Score) -> None:
    earlier = total(op)
    containers.set_slots(op.receiver, {_TOTAL: added(earlier, score) if earlier else score})


def reset(op: Op) -> None:
    containers.set_slots(op.receiver, {})
