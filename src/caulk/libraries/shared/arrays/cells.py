"""Arrays: calls that compute or convert cells, and leave each row where it is."""

from __future__ import annotations

from caulk.flow import algebra, choices, products
from caulk.flow.kinds import is_data, is_number, shape_of
from caulk.flow.operation import Held, Op
from caulk.flow.operators import changed_in_place
from caulk.flow.table import is_empty, put
from caulk.libraries.shared import assigning
from caulk.libraries.shared.arrays.kind import misfit
from caulk.libraries.shared.handlers import gathered
from caulk.lineage.influences import MISSING
from caulk.lineage.values import (
    Ancestry,
    Lineage,
    learning,
)


def operands(op: Op) -> list[Held]:
    held = [(op.receiver, op.own)] if is_data(op.receiver) or is_number(op.receiver) else []
    held += [pair for pair in op.arguments() if pair[0] is not op.kwargs.get("out", op)]
    return gathered(op, held)


def deliver(op: Op, lineage: Lineage | None) -> Lineage | None:
    """Also write `lineage` to the operand that the call changed in place, if any."""
    target = op.kwargs.get("out")
    in_place = op.name.endswith("_") or op.kwargs.get("copy") is False
    if target is None and in_place and op.result is op.subject:
        target = op.result
    if lineage is not None and is_data(target):
        changed_in_place(target, op.lineage(target), lineage)
    return lineage


def elementwise(op: Op) -> Lineage | None:
    return deliver(op, algebra.combine(op.name.rstrip("_"), operands(op), op.result, op.site))


def overwritten(op: Op) -> Lineage | None:
    """`buffer.copy_(batch)`: nothing is left of the rows that the buffer held."""
    new = op.data(op.parameter(0, "src", "other"))
    if new is None or not new.many_rows:
        return elementwise(op)
    return deliver(op, new)


def converted(op: Op) -> Lineage | None:
    """The same values in another type, or on another device."""
    lineage = op.data(op.subject)
    if lineage is None or is_empty(lineage):
        return None
    if op.result is op.subject:
        op.fresh = False
    elif lineage.many_rows and not shape_of(op.result):
        return misfit(lineage, ())
    elif type(lineage.detail) is assigning.Filling:
        return lineage.but(detail=None)
    return lineage


def missing(op: Op) -> Lineage | None:
    own = op.data(op.subject)
    if own is None or not own.many_rows:
        return None
    return own.bare(ancestry=Ancestry(column=MISSING), index=own.index)


def product(op: Op) -> Lineage | None:
    pairs = operands(op)[:2]
    if not all(shape_of(value) for value, _ in pairs):
        return elementwise(op)
    return deliver(op, products.contracted(pairs, op.result, op.site, "a matrix product"))


def diagonal(op: Op) -> Lineage | None:
    """`diag` of a vector, or of a matrix."""
    own = op.data(op.subject)
    if own is None or not own.many_rows:
        return own and own.bare(over=own.over)
    is_square = len(shape_of(op.result)) == 2 and len(op.args) < 2 and not op.argument("offsets")
    return own.bare(axis=0, detail=products.DIAGONAL if is_square else None)


def where(op: Op) -> Lineage | None:
    if len(op.args) + (op.receiver is not None) > 1:
        return elementwise(op)
    mask = op.data(op.subject)
    if mask is None:
        return None
    if mask.many_rows and not mask.ancestry.scores:
        lineage = choices.counted(choices.positions(mask), [mask])
    elif mask.rows is not None and (mask.ancestry.role or hasattr(op.subject, "nnz")):
        # Where the right answer stands among one row's candidates, or which items a user liked.
        lineage = mask.bare()
    else:
        lineage = learning(choices.by_key([mask], op.site, columns=True))
    for member in op.result if type(op.result) is tuple else ():
        put(member, lineage)
    return None if type(op.result) is tuple else lineage
