"""The variables of TensorFlow and of Keras, which hold parameters and change in place."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_data, state_of
from caulk.flow.operation import Op
from caulk.flow.table import is_empty, lookup, put
from caulk.libraries.shared import gradients
from caulk.lineage.decisions import decided
from caulk.lineage.influences import Learned, merge_all
from caulk.lineage.values import Lineage


def holder(variable: Any) -> Any:
    """What carries its lineage: a variable of Keras may stand for one of TensorFlow."""
    inner = None if is_data(variable) else state_of(variable).get("_value")
    return inner if is_instance(inner, "tensorflow.Variable") else variable


def lineages(variables: Iterable[Any]) -> list[Lineage]:
    found = (lookup(holder(each)) for each in variables)
    return list({id(each): each for each in found if each and not is_empty(each)}.values())


def learned_by(variables: Iterable[Any]) -> Learned:
    return merge_all(each.learned for each in lineages(variables) if not each.ancestry.scores)


def write(variables: Iterable[Any], lineage: Lineage) -> None:
    for each in variables:
        put(holder(each), lineage)


def assigned(op: Op) -> None:
    """`assign`, and those such as `assign_sub` that keep some of the old value."""
    old = [] if op.name == "assign" else lineages([op.receiver])
    given = [op.data(holder(value)) for value, _ in op.arguments()]
    found = [*old, *filter(None, given)]
    if any(each.rows is not None for each in found):
        lineage = next(each for each in found if each.rows is not None)
        lineage = lineage.plus(merge_all(each.learned for each in found))
    else:
        lineage = gradients.combined(found)
    write([op.receiver], decided(lineage, op.control) or lineage)
