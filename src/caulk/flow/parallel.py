"""Sources that hold the same samples in the same order, such as two files of features.

Put side by side, they go on under the rows of the first. What was learned from the second must then
count as learned from those.
"""

from __future__ import annotations

import copy

from caulk.flow.session import RUN
from caulk.lineage.clock import clock
from caulk.lineage.influences import Influence, Learned
from caulk.lineage.rows import Rows
from caulk.lineage.values import Lineage
from caulk.record.rows import RowSet

_KINDS = ("statistic", "preprocessing", "unknown")


def _offset(own: Rows, lead: Rows) -> tuple[RowSet, int] | None:
    """All the rows of the source of `own`, and how far from them those of `lead` are numbered."""
    offset = lead.first - own.first
    if not offset or len(own) != len(lead) or lead.last - own.last != offset:
        return None
    mine, other = RUN.ledger.source_of(own.first), RUN.ledger.source_of(lead.first)
    if mine is None or other is None or other.start - mine.start != offset:
        return None
    return mine.rows.take(slice(len(other.rows))).set, offset


def _with_twins(rows: RowSet, source: RowSet, offset: int) -> RowSet:
    own = rows & source
    return rows | own._replace(start=own.start + offset) if own else rows


def _renamed(learned: Learned, source: RowSet, offset: int) -> Learned:
    found: dict[Influence, RowSet | None] = {}
    for influence, reached in learned.items():
        if influence.kind in _KINDS and influence.rows & source:
            key = "parallel", influence, offset
            if key not in RUN.saved:
                twin = RUN.saved[key] = copy.copy(influence)
                twin.id = clock()
                twin.count_also(_with_twins(influence.rows, source, offset))
            influence = RUN.saved[key]
        found[influence] = reached and _with_twins(reached, source, offset)
    return found


def beside(lineage: Lineage, lead: Rows | None) -> Lineage:
    """`lineage`, as it becomes part of a value that has the rows `lead`."""
    own = lineage.rows
    if own is None or lead is None or own is lead or not lineage.learned:
        return lineage
    if (found := _offset(own, lead)) is None:
        return lineage
    return lineage.mapped(lambda each: each._replace(learned=_renamed(each.learned, *found)))


def are_later_clicks(labels: Lineage, given: Rows) -> bool:
    """The labels are other cells of the very matrix that was given, such as users by items.

    What is held out is then those cells, though the model has met each of the users.
    """
    if labels.rows is None or labels.ancestry.origin & RUN.labels:
        return False
    own, other = RUN.ledger.source_of(labels.rows.first), RUN.ledger.source_of(given.first)
    if own is None or other is None or own is other:
        return False
    return own.is_sparse and own.shape == other.shape
