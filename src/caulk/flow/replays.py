"""Calls that run with other arguments, so that a leak does not happen. `caulk fix` plans them.

The changed call is traced like any other, so the verdicts of the run say whether it worked.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow import dispatch, events
from caulk.flow.calls import SUMMARIES, CallTable, identify
from caulk.flow.kinds import SEQUENCES, is_data, kind_of, shape_of
from caulk.flow.operation import Held, Op
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.lineage.cells import title_of
from caulk.lineage.influences import Column
from caulk.lineage.values import PLAIN, Lineage, new_column
from caulk.record.replay import Changes
from caulk.record.rows import RowSet

WITHOUT_ROWS: CallTable[Callable[[Op, RowSet], None]] = CallTable("caulk.libraries")
"""How a call learns without some rows, where it is not enough to leave them out."""
SPLITS: CallTable[Callable[[Op, str, str | None], None]] = CallTable("caulk.libraries")
"""How a call splits by `group` or by `time` instead."""

_MOST_MEMBERS = 8


class Arguments(NamedTuple):
    receiver: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


def take(value: Any, positions: Any) -> Any:
    kind = kind_of(value)
    return kind.take(value, positions) if kind else [value[at] for at in positions]


def instead(op: Op, run: Callable[[], Held]) -> None:
    """`run` stands for the call, and gives the result with its lineage."""
    held: list[Lineage | None] = []

    def changed() -> Any:
        result, lineage = run()
        held.append(lineage)
        return result

    op.run, op.read, op.fresh = changed, None, False
    op.finish = lambda op: held[0] or lookup(op.result)


def call(op: Op, given: Arguments, name: str = "") -> Held:
    """Call the same function, or the receiver's method `name`, with other arguments."""
    is_same = not name and given.receiver is op.receiver
    function = op.function if is_same else getattr(given.receiver, name or op.name)
    return dispatch.on_behalf(op, function, given.args, given.kwargs)


def _is_group(value: Any) -> bool:
    return type(value) in SEQUENCES and len(value) <= _MOST_MEMBERS


def _has_rows(value: Any) -> bool:
    return not _is_group(value) and bool(shape_of(value)) and type(value) is not range


def kept_positions(op: Op, values: Sequence[Any], withheld: RowSet) -> tuple[Any, int]:
    """The positions that are not withheld in the first data among `values`, and its length."""
    data = [value for value in values if _has_rows(value)]
    count = shape_of(data[0])[0] if data else 0
    is_kept = np.ones(count, bool)
    for lineage in (op.data(value) for value in data):
        if lineage and lineage.rows and not lineage.axis and len(lineage.rows) == count:
            is_kept[lineage.rows.positions(withheld)] = False
    return np.flatnonzero(is_kept), count


def _without(op: Op, values: Sequence[Any], withheld: RowSet) -> list[Any]:
    """Those of equal length lose the same positions. A pair such as an `eval_set` is by itself."""
    kept, count = kept_positions(op, values, withheld)
    found = []
    for value in values:
        if _is_group(value):
            value = type(value)(_without(op, value, withheld))
        elif _has_rows(value) and shape_of(value)[0] == count and len(kept):
            own, value = op.data(value), take(value, kept)
            if own is not None and own.rows is not None and len(own.rows) == count:
                put(value, own.but(rows=own.rows.take(kept), index=None, detail=None))
        found.append(value)
    return found


def _namesake(op: Op, data: Any) -> object:
    """Equal for the same step on the training rows and on the test rows."""
    name = "fit" if op.name.startswith("fit") else op.name
    return "namesake", name, type(op.receiver), shape_of(data)[1:], getattr(data, "name", None)


def fewer_rows(op: Op, withheld: Callable[[], RowSet]) -> Arguments | None:
    """The arguments without the withheld rows, or `None` if there is nothing to change."""
    values = [op.receiver, *op.args, *op.kwargs.values()]
    if (lead := next(filter(_has_rows, values), None)) is None:
        return None
    # Data that is new to us becomes a source here, as it would have after the call.
    op.rows(lead)
    rows = withheld()
    kept, count = kept_positions(op, values, rows)
    if not len(kept):
        earlier: Arguments | None = RUN.saved.get(_namesake(op, lead))
        return earlier and (
            earlier if is_data(op.receiver) else earlier._replace(receiver=op.receiver)
        )
    receiver, *rest = _without(op, values, rows)
    named = dict(zip(op.kwargs, rest[len(op.args) :], strict=True))
    given = Arguments(receiver, rest[: len(op.args)], named)
    if len(kept) == count:
        RUN.saved[_namesake(op, lead)] = given
    return given if len(kept) < count or any(map(_is_group, values)) else None


def _extended(inputs: Any, outputs: Any, others: Any) -> Any:
    """The rising function that turned `inputs` into `outputs`, at `others`."""
    known, first = np.unique(inputs[~np.isnan(inputs)], return_index=True)
    values = outputs[~np.isnan(inputs)][first]
    if (np.diff(values) < 0).any():
        raise ValueError("the step does not keep the order of a column's values")
    slope = (values[-1] - values[0]) / ((known[-1] - known[0]) or 1)
    return np.interp(others, known, values) + slope * (others - others.clip(known[0], known[-1]))


def _on_all_rows(op: Op, given: Arguments) -> Held:
    """A step such as `scale(X)` gives a result for each row, so the withheld ones need theirs."""
    result, lineage = call(op, given)
    part: Any = given.receiver if is_data(given.receiver) else next(iter(given.args), None)
    if not shape_of(result) or shape_of(result) != shape_of(part):
        return result, lineage
    whole, own = op.function(*op.args, **op.kwargs), op.data(op.subject) or Lineage()
    sides = (np.asarray(e, float).reshape(len(e), -1).T for e in (part, result, op.subject))
    cells = np.column_stack([_extended(*columns) for columns in zip(*sides, strict=True)])
    whole = whole * 0.0 + cells.reshape(shape_of(whole))
    put(whole, own.plus((lookup(result) or own).learned))
    return whole, None


def withhold(op: Op, withheld: Callable[[], RowSet]) -> None:
    if special := WITHOUT_ROWS.find(identify(op.function)[0]):
        if op.args and _has_rows(op.args[0]):
            op.rows(op.args[0])
        special(op, withheld())
    elif (given := fewer_rows(op, withheld)) is None:
        return
    elif op.name == "fit_transform":

        def fit_then_transform() -> Held:
            call(op, given, "fit")
            return call(op, Arguments(op.receiver, [op.argument(0)], {}), "transform")

        instead(op, fit_then_transform)
    else:
        instead(op, lambda: _on_all_rows(op, given))


def as_if_without(op: Op, withheld: RowSet) -> None:
    """`op.run` has been made to leave out these rows, which its description cannot know."""
    described = op.finish

    def finish(op: Op) -> Lineage | None:
        lineage = described(op)
        members = op.result if type(op.result) is tuple else ()
        for each in filter(None, [lineage, *map(lookup, members)]):
            for influence in each.learned:
                if influence.time > op.began:
                    influence.leave_out(withheld)
        return lineage

    op.finish = finish


def _given_to_a_model(op: Op) -> list[tuple[Any, Any]]:
    """The features and the labels in this call, if a model learns from them or predicts."""
    summary, found = SUMMARIES.find(identify(op.function)[0]), []
    with contextlib.suppress(Exception):
        for event in summary(op) if summary else ():
            match event:
                case events.Fit(kind="predictor") | events.CrossValidation():
                    found.append((event.on, event.labels))
                case events.Predict() | events.Score():
                    found.append((event.on, None))
                case events.Holds():
                    found.append((event.data, event.labels))
    return found


def _is_hidden(column: Column, changes: Changes) -> bool:
    title = title_of(column.home[1] if column.home else 0, column.name)
    return title in changes.columns or ("hidden", column) in RUN.saved


def _blanked(table: Any, own: Lineage, changes: Changes) -> Any:
    columns = list(own.columns or ())
    hidden = [at for at, c in enumerate(columns) if any(_is_hidden(e, changes) for e in c.origin)]
    if not 0 < len(hidden) < len(columns) or not hasattr(table, "copy"):
        return table
    table = table.copy()
    cells = getattr(table, "iloc", table)
    for at in hidden:
        # Any constant will do, if each call gets the same one.
        first = cells[0, at] if cells[0, at] == cells[0, at] else 0
        cells[:, at] = RUN.saved.setdefault(("constant", len(columns), at), first)
        columns[at] = new_column(PLAIN)
    put(table, own.but(columns=tuple(columns)))
    return table


def hide_columns(op: Op, changes: Changes) -> None:
    """Give a model a constant in place of each column that gives the label away."""
    new = {}
    for data, labels in _given_to_a_model(op):
        own = op.rows(data) if is_data(data) else None
        if changes.hides_label and is_data(labels) and (label := op.rows(labels, own)):
            column = label.ancestry.column or next(iter(label.columns or ()), PLAIN).column
            RUN.saved["hidden", column] = True
        if own is not None and (blank := _blanked(data, own, changes)) is not data:
            new[id(data)] = blank
    if new:
        named = {name: new.get(id(value), value) for name, value in op.kwargs.items()}
        given = Arguments(op.receiver, [new.get(id(value), value) for value in op.args], named)
        instead(op, lambda: call(op, given))
