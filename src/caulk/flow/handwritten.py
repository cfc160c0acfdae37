"""The user's own models, known by how they are called.

Their insides are traced like any code, but loops and recursion can lose the rows on the way.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from caulk.flow import containers, models
from caulk.flow.kinds import is_data, is_scalar, shape_of
from caulk.flow.operation import Op
from caulk.flow.table import TABLE, entry_for, lookup, put
from caulk.lineage.influences import Influence, Learned, merge_all, spread, upstream
from caulk.lineage.values import PREDICTION, Ancestry, Lineage, Predictor
from caulk.record.rows import RowSet

_FITS = ("fit", "train")
_PREDICTIONS = ("predict", "classify", "__call__")
_FITTING_FUNCTION = re.compile(r"(?!.*split).*(fit|train|descent|build|grow|learn|algorithm)", re.I)
_PREDICTING_FUNCTION = re.compile(r"predict|classify", re.I)


class _Fit(NamedTuple):
    began: int
    rows: RowSet
    learned: Learned
    had_labels: bool
    """If not, the label is a column of the table, and only the model's code knows to skip it."""


def _fit_of(model: Any) -> _Fit | None:
    entry = TABLE.get(id(model))
    return entry.fit if entry else None


def _fit(op: Op, what: str, data: Lineage, labels: Lineage | None, value: object) -> _Fit:
    fit = Influence("fit", op.place, what, data.rows)
    fit.supervised = True
    inherited = upstream(spread(data.learned, data.rows))
    learned = merge_all([inherited, models.from_labels(labels, value), {fit: None}])
    return _Fit(op.began, fit.rows, learned, labels is not None)


def before_method(op: Op) -> None:
    data = op.args[0] if op.args else None
    if (
        op.name.startswith(_FITS)
        and "split" not in op.name
        and (is_data(data) or type(data) is list)
    ):
        lineage = op.rows(data)
        labels = op.rows(op.args[1], lineage) if op.args[1:] and is_data(op.args[1]) else None
        op.before, op.summarised = (lineage, labels), True
    elif op.name.startswith(_PREDICTIONS):
        op.summarised = _fit_of(op.receiver) is not None


def after_method(op: Op, returned: Lineage | None) -> Lineage | None:
    if op.before is None:
        fit = _fit_of(op.receiver) if op.summarised and op.args else None
        return _predicted(op, op.rows(op.args[0]), fit, returned) if fit else returned
    data, labels = op.before
    if data is not None and data.rows is not None and (entry := entry_for(op.receiver)):
        entry.fit = _fit(op, type(op.receiver).__name__, data, labels, labels and op.args[1])
    return returned


def after_function(op: Op, returned: Lineage | None) -> Lineage | None:
    held = [(value, each) for value, each in op.arguments() if each and each.rows is not None]
    held = [(value, each) for value, each in held if _fit_of(value) is None]
    if not held or any(each.ancestry.role for _, each in held):
        return returned
    if _PREDICTING_FUNCTION.search(op.name):
        fit = next(filter(None, (_fit_of(value) for value, _ in op.arguments())), None)
        if fit is not None and not _was_followed(op, fit, returned):
            return _predicted(op, held[0][1], fit, returned)
    elif _FITTING_FUNCTION.match(op.name) and op.receiver is None:
        _remember_fit(op, held)
    return _by_neighbours(op, held, returned) if len(held) == 3 else returned


def _was_followed(op: Op, fit: _Fit, returned: Lineage | None) -> bool:
    """The trace of its arithmetic has found the parameters and their rows, and is more exact."""
    known = containers.gather(op.result, returned, op.site)
    if known is None or known.rows is None:
        return False
    return any(each.joint and each.rows == fit.rows for each in known.learned)


def _remember_fit(op: Op, held: list[tuple[Any, Lineage]]) -> None:
    """`tree = build(rows)`. It counts only once a function that predicts is given that tree."""
    (rows, data), *rest = held
    if not data.many_rows or len(shape_of(rows)) < 2:
        return
    value, labels = next((pair for pair in rest if pair[1].rows is data.rows), (None, None))
    fit = _fit(op, f"{op.name}()", data, labels, value)
    for model in (op.result, *(op.result[:8] if type(op.result) is tuple else ())):
        known = lookup(model)
        # Weights that were filled in one at a time seem to have rows.
        is_rows = known and known.many_rows and shape_of(model) != shape_of(rows)[1:]
        if not is_rows and (entry := entry_for(model)):
            entry.fit = fit


def _by_neighbours(
    op: Op, held: list[tuple[Any, Lineage]], returned: Lineage | None
) -> Lineage | None:
    """`nearest(rows, labels, others)`: one value for each of `others`, not made of their cells."""
    if len(shape_of(op.result)) > 1:
        return returned
    for position, (_, others) in enumerate(held):
        (rows, data), (value, labels) = held[:position] + held[position + 1 :]
        is_pair = data.rows is labels.rows and len(shape_of(rows)) > len(shape_of(value)) == 1
        if is_pair and others.rows is not data.rows and (others.many_rows or is_scalar(op.result)):
            known = containers.gather(op.result, returned, op.site)
            if known is None or not (
                known.ancestry.scores or known.ancestry.origin & others.ancestry.origin
            ):
                fit = _fit(op, f"{op.name}()", data, labels, value)
                return _predicted(op, others, fit, returned, version=_settings(op, data))
    return returned


def _settings(op: Op, data: Lineage) -> int:
    """The same for every row that one model predicts, and another for another `k`."""
    numbers = [
        value for value, _ in op.arguments() if is_scalar(value) and type(value) is not slice
    ]
    return hash((op.name, id(data.rows), *numbers))


def _predicted(
    op: Op, data: Lineage | None, fit: _Fit, returned: Lineage | None, version: int | None = None
) -> Lineage | None:
    result, own = op.result, returned
    if data is None or data.rows is None or result is None:
        return returned
    if type(result) is tuple and data.many_rows and 0 < len(result) != len(data.rows):
        # `labels, distances = model.predict(rows)`
        result, own = containers.items_of(result, returned)[0]
    known = containers.gather(result, own, op.site)
    inside = known.learned if known else {}
    has_fit = any(i.kind == "fit" and i.time > fit.began for i in inside)
    if known and (known.ancestry.scores or (known.rows is not None and has_fit)):
        return returned
    if data.many_rows and shape_of(result)[:1] != (len(data.rows),):
        return returned
    # What its own code computed from the training rows is the fit itself.
    kept: Learned = {i: None for i in inside if i.time < fit.began or i.kind == "decision"}
    settings = models.settings_in(
        op, [op.receiver, *(v for v, _ in op.arguments() if is_scalar(v))]
    )
    entry = entry_for(op.receiver)
    features = models.features_of(data) if fit.had_labels else {}
    predictor = Predictor(version or fit.began, features, (entry,) if entry else ())
    learned = merge_all([upstream(data.learned), fit.learned, kept, settings])
    axis = 0 if data.many_rows else data.axis
    lineage = Lineage(Ancestry(learned, PREDICTION, predictor=predictor), rows=data.rows, axis=axis)
    if not is_scalar(result):
        put(result, lineage)
    return lineage if result is op.result else returned
