"""pandas: the receiver, the options and the outcome of a method."""

from __future__ import annotations

from typing import Any

from caulk.flow.kinds import is_scalar
from caulk.flow.operation import Op
from caulk.flow.table import is_empty
from caulk.libraries.pandas import selecting, storing
from caulk.libraries.pandas.labels import is_labelled
from caulk.lineage.influences import Learned, merge_all
from caulk.lineage.values import Lineage

METHODS = ("pandas.NDFrame",)


def outcome(op: Op) -> Any:
    return op.receiver if op.kwargs.get("inplace") else op.result


def deliver(op: Op, lineage: Lineage | None) -> Lineage | None:
    """What the handler returns: `lineage`, unless it belongs to a receiver changed in place."""
    if lineage is not None and op.kwargs.get("inplace"):
        storing.replace(op.receiver, lineage)
        return None
    if lineage is not None and type(lineage.detail) is selecting.ColumnOf:
        return lineage.but(detail=None)
    return lineage


def own_of(op: Op) -> Lineage | None:
    """The receiver's lineage. A series that is new to us becomes a source."""
    if is_empty(op.own) and is_labelled(op.receiver) and not op.kwargs.get("inplace"):
        return op.rows(op.receiver)
    return op.own


def is_sideways(op: Op, position: int = 0) -> bool:
    axis = op.parameter(position, "axis")
    return is_scalar(axis) and axis in (1, "columns")


def from_arguments(op: Op) -> Learned:
    found = [each for _, each in op.gathered(receiver=False)]
    return merge_all(
        each.learned for each in found if each.rows is None and not each.ancestry.scores
    )
