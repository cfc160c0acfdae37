"""The user's own models, known by how they are called.

Their insides are traced like any code, but loops and recursion can lose the rows on the way.
"""

from __future__ import annotations

from caulk.trace.flow import containers, models
from caulk.trace.flow.kinds import is_data, is_scalar, shape_of
from caulk.trace.flow.operation import Op
from caulk.trace.flow.table import TABLE, entry_for, put
from caulk.trace.model.influences import Influence, Learned, merge_all, spread, upstream
from caulk.trace.model.lineage import PREDICTION, Guess, Lineage, Trait

_FITS = ("fit", "train")
_PREDICTIONS = ("predict", "classify", "__call__")
_FIT = "<fit>"


def _fit_of(op: Op) -> tuple[int, Learned] | None:
    entry = TABLE.get(id(op.receiver))
    return entry.slots.get(_FIT) if entry and type(entry.slots) is dict else None


def before_method(op: Op) -> None:
    data = op.args[0] if op.args else None
    if (
        op.name.startswith(_FITS)
        and "split" not in op.name
        and (is_data(data) or type(data) is list)
    ):
        lineage = op.rows(data)
        labels = op.rows(op.args[1], lineage) if op.args[1:] and is_data(op.args[1]) else None
        op.inputs = [lineage, labels or [*op.inputs, None][1], *op.inputs[2:]][: len(op.args)]
        op.before, op.summarised = (lineage, labels), True
    elif op.name.startswith(_PREDICTIONS):
        op.summarised = _fit_of(op) is not None


def _training(op: Op, what: str, data: Lineage, labels: Lineage | None, value: object) -> Learned:
    fit = Influence("fit", op.place, what, data.rows)
    fit.supervised = True
    inherited = upstream(spread(data.learned, data.rows))
    return merge_all([inherited, models.from_labels(labels, value), {fit: None}])


def after_method(op: Op, returned: Lineage | None) -> Lineage | None:
    if op.before is None:
        fitted = _fit_of(op) if op.summarised and op.args else None
        if fitted is None:
            return returned
        data = op.rows(op.args[0])
        if type(op.result) is tuple and op.result and data and data.many_rows:
            if data.rows is not None and len(op.result) != len(data.rows):
                return _first_of_several(op, data, *fitted, returned)
        return _predicted(op, data, *fitted, returned)
    data, labels = op.before
    if data is not None and data.rows is not None and (entry := entry_for(op.receiver)):
        learned = _training(op, type(op.receiver).__name__, data, labels, labels and op.args[1])
        containers.set_slots(op.receiver, {**(entry.slots or {}), _FIT: (op.began, learned)})
    return returned


def _first_of_several(
    op: Op, data: Lineage, began: int, learned: Learned, returned: Lineage | None
) -> Lineage | None:
    """`labels, distances = model.predict(rows)`."""
    whole = op.result
    op.result, own = containers.items_of(whole, returned)[0]
    try:
        _predicted(op, data, began, learned, own)
    finally:
        op.result = whole
    return returned


def after_function(op: Op, returned: Lineage | None) -> Lineage | None:
    """`nearest(rows, labels, others)`: one value for each of `others`, not made of their cells."""
    held = [(value, each) for value, each in op.arguments() if each and each.rows is not None]
    if len(held) != 3 or any(each.trait.role for _, each in held) or len(shape_of(op.result)) > 1:
        return returned
    for position, (_, others) in enumerate(held):
        (rows, data), (value, labels) = held[:position] + held[position + 1 :]
        assert data.rows is not None
        is_pair = data.rows is labels.rows and len(shape_of(rows)) > len(shape_of(value)) == 1
        if is_pair and others.rows is not data.rows and (others.many_rows or is_scalar(op.result)):
            known = containers.gather(op.result, returned, op.site)
            if known is None or not (
                known.trait.scores or known.trait.origin & others.trait.origin
            ):
                learned = _training(op, f"{op.name}()", data, labels, value)
                return _predicted(
                    op, others, op.began, learned, returned, version=_settings(op, data)
                )
    return returned


def _settings(op: Op, data: Lineage) -> int:
    """The same for every row that one model predicts, and another for another `k`."""
    numbers = [
        value for value, _ in op.arguments() if is_scalar(value) and type(value) is not slice
    ]
    return hash((op.name, id(data.rows), *numbers))


def _predicted(
    op: Op,
    data: Lineage | None,
    began: int,
    learned: Learned,
    returned: Lineage | None,
    version: int | None = None,
) -> Lineage | None:
    known = containers.gather(op.result, returned, op.site)
    inside = known.learned if known else {}
    if data is None or data.rows is None or op.result is None:
        return returned
    if known and known.rows is not None and any(i.kind == "fit" and i.time > began for i in inside):
        return returned
    if data.many_rows and shape_of(op.result)[:1] != (len(data.rows),):
        return returned
    # What its own code computed from the training rows is the fit itself.
    kept: Learned = {i: None for i in inside if i.time < began or i.kind == "decision"}
    settings = models.settings_in(
        op, [op.receiver, *(v for v, _ in op.arguments() if is_scalar(v))]
    )
    entry = entry_for(op.receiver)
    guess = Guess(version or began, models.features_of(data), (entry,) if entry else ())
    learned = merge_all([upstream(data.learned), learned, kept, settings])
    axis = 0 if data.many_rows else data.axis
    lineage = Lineage(Trait(learned, PREDICTION, guess=guess), rows=data.rows, axis=axis)
    if not is_scalar(op.result):
        put(op.result, lineage)
    return lineage
