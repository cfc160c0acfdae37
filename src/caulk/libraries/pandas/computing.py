"""pandas: the methods that compute new values, for each row or from all of them."""

from __future__ import annotations

import re
import types
from collections.abc import Mapping
from typing import Any

from caulk.flow import (
    algebra,
    assembly,
    choices,
    containers,
    dispatch,
    lookups,
    reach,
    reducing,
    sources,
    unknown,
)
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a, is_data, is_number, is_scalar, row_at, shape_of
from caulk.flow.operation import Op, before
from caulk.flow.session import RUN
from caulk.flow.table import lookup
from caulk.libraries.pandas import labels, storing
from caulk.libraries.pandas.calls import (
    METHODS,
    deliver,
    from_arguments,
    is_sideways,
    outcome,
    own_of,
)
from caulk.libraries.pandas.labels import is_frame, is_labelled, is_series
from caulk.libraries.shared import arrays
from caulk.libraries.shared.handlers import applied, register
from caulk.libraries.shared.tables import (
    ancestries_by_label,
    lagged,
    moved_periods,
    set_columns,
)
from caulk.lineage.influences import Learned, merge_all, merged
from caulk.lineage.values import Ancestry, Lineage, blend, new_column

_ASSIGNMENT = re.compile(r"^\s*(`[^`]*`|\w+)\s*=(?!=)(.*)$", re.MULTILINE)
_AGGREGATE = re.compile(
    r"(?<!\.str)(?<!\.dt)(?<!\bnp)\.(?!(?:abs|astype|clip|round|fillna)\()\w+\("
)
"""A call of a method that is not known to treat each row by itself."""


def _valued(op: Op) -> Lineage | None:
    """Each cell is computed from itself and from the arguments."""
    own = own_of(op)
    pairs = [(op.receiver, own), *op.gathered(receiver=False)]
    per_column: Any = op.args[0] if op.args and is_a(op.args[0], dict) else op.kwargs.get("value")
    if own is not None and own.names is not None and is_a(per_column, dict) and op.name == "fillna":
        known, given = ancestries_by_label(own), op.lineage(per_column)
        found = {
            name: containers.item(per_column, given, name, v) for name, v in per_column.items()
        }
        changes = [
            (name, known[name].plus(e.learned)) for name, e in found.items() if e and name in known
        ]
        return deliver(op, set_columns(own, changes))
    lineage: Lineage | None
    if op.name in ("fillna", "replace", "map", "isin", "combine_first") and own and own.rows:
        lineage = _recoded(op, own, pairs[1:])
    else:
        name = {"div": "truediv", "rsub": "sub", "rmul": "mul"}.get(op.name, op.name)
        lineage = algebra.combine(name, pairs, outcome(op), op.site)
        lineage = lineage and lineage.but(detail=own.detail if own else None)
    if lineage is not None and is_labelled(outcome(op)):
        lineage = labels.aligned(lineage, pairs, outcome(op), op.site)
    return deliver(op, lineage)


def _mapped(op: Op, own: Lineage, table: Any) -> Lineage:
    """`own`, looked up in a dict that has the cell of one row under each key."""
    known = lookups.row_of_each_key(table) if is_a(table, dict) else None
    if known is None or own.rows is None or own.ancestry.role:
        return own
    ids = op.receiver.astype(object).map(known[0]).fillna(-1).to_numpy(int)
    return own.plus(lookups.moved(own.rows, ids, known[1].cells, known[1].site))


def _recoded(op: Op, own: Lineage, given: list[Any]) -> Lineage:
    """`own` with some of its values looked up in, or filled from, what was `given`."""
    table = op.argument(0) if op.args else None
    if op.name in ("map", "replace") and is_series(op.receiver):
        own = lookups.found(table, own, op.result, None) or _mapped(op, own, table)
    for _, each in given:
        if op.name in ("fillna", "combine_first") and each.many_rows:
            own = own.mapped(
                lambda ancestry, each=each: assembly.filled(ancestry, each.ancestry, None)  # type: ignore[misc]
            )
        elif each.many_rows and each.rows is not None and op.name == "isin":
            # The line that picked these rows is the one that let the wrong ones in.
            site = each.rows.picked or op.site
            own = own.plus(reducing.statistic(each, site, "the set of values").learned)
        elif each.many_rows and each.rows is not None:
            what = f"{op.name}() with a table of other rows"
            own = own.plus(merged(each.learned, sources.unknown_step(op.site, what, each.rows.set)))
        elif not each.ancestry.scores:
            own = own.plus(each.learned)
    return own


@before(
    *(
        f"pandas.NDFrame.{name}"
        for name in ("apply", "map", "applymap", "transform", "agg", "aggregate")
    )
)
def _offer_rows(op: Op) -> None:
    own = own_of(op)
    if own is None or own.rows is None:
        return
    count, by_label = len(own.rows), ancestries_by_label(own)
    by_column = (
        is_frame(op.receiver) and not is_sideways(op, 1) and op.name not in ("map", "applymap")
    )

    def argument(value: Any) -> Lineage | None:
        if is_series(value) and (by_column or (is_series(op.receiver) and len(value) == count)):
            return own.bare(ancestry=by_label.get(value.name) or own.ancestry)
        if op.entered > count or not own.many_rows:
            return None
        row = row_at(own, op.entered - 1)
        return row if is_series(value) else row.bare()

    op.callback = argument


def _applied(op: Op) -> Lineage | None:
    own, result = op.own, op.result
    function = op.argument(0)
    if type(function) is str and function == "rank":
        return _ranks(op)
    if own is None or not (op.returns or callable(function)):
        is_summary = shape_of(result)[:1] != shape_of(op.receiver)[:1]
        return _reduction(op) if is_summary and op.name != "map" else _valued(op)
    returned = [containers.gather(value, each, op.site) for value, each in op.returns or ()]
    ancestries = [each.ancestry for each in returned if each is not None]
    learned = merge_all([from_arguments(op), *(ancestry.learned for ancestry in ancestries)])
    is_whole = op.name == "transform" or (is_frame(op.receiver) and not is_sideways(op, 1))
    learned = merged(
        learned, applied(op, function, own if is_whole and "map" not in op.name else None)
    )
    if own.rows is None or not own.many_rows:
        return own.plus(learned)
    if shape_of(result)[:1] != (len(own.rows),):
        return (
            Lineage(blend(ancestries), over=own.rows)
            if op.returns
            else reducing.statistic(own, op.site, "apply()")
        )
    if is_frame(op.receiver) and is_sideways(op, 1):
        ancestry = blend(ancestries) if ancestries else Ancestry(own.learned)
        return own.bare(
            ancestry=ancestry.plus(learned)
            if ancestry.column
            else new_column(ancestry.plus(learned))
        )
    predictor = next(
        (ancestry.predictor for ancestry in ancestries if ancestry.predictor and ancestry.role),
        None,
    )
    lineage = own.but(detail=None).plus(learned)
    return (
        lineage.mapped(lambda ancestry: ancestry._replace(predictor=predictor))
        if predictor
        else lineage
    )


def _reduction(op: Op) -> Lineage | None:
    own = own_of(op)
    if own is None:
        return None
    if is_frame(op.receiver) and is_sideways(op, int(op.name == "quantile")) and own.many_rows:
        return own.bare(
            ancestry=own.ancestry
            if own.ancestry.column or own.ancestry.role
            else new_column(own.ancestry)
        )
    if op.name in ("any", "all"):
        return None if own.many_rows else own.bare()
    if op.name in ("idxmax", "idxmin", "argmax", "argmin"):
        return choices.position_of(own, op.site, op.name, op.result)
    if op.name in ("max", "min") and is_series(op.receiver) and op.receiver.dtype.kind == "M":
        # The first or last date is where the calendar is counted from.
        return None
    if op.name in ("max", "min") and is_scalar(op.result):
        return choices.extreme(own, op.site, op.name, op.result)
    if op.name in ("corr", "cov", "corrwith") and op.args and is_data(op.args[0]):
        return arrays.estimate(op)
    lineage = reducing.reduced(own, op.site, op.name, op.result)
    return choices.ordered(lineage, lineage, op.site) if op.name == "value_counts" else lineage


def moving(own: Lineage, op: Op, width: int, *, behind: int = 0) -> Lineage:
    """Each column as a new one, which reads up to `width` rows of the old.

    The last of them lies `behind` its own row, or ahead of it if that is negative.
    """
    if (rows := own.rows) is None and own.over is not None:
        return own.but(detail=None).mapped(lambda each: moved_periods(each, own, op.site, behind))
    if rows is None or not own.many_rows:
        return own
    moved = own.but(detail=None).mapped(lambda each: lagged(each, rows, width, op.site, behind))
    if op.name == "cumsum" and moved.columns is None and own.ancestry.column:
        RUN.saved["sum so far", moved.ancestry.column] = own.ancestry.column
    return moved


def _shifted(op: Op) -> Lineage | None:
    own, steps = own_of(op), op.parameter(0, "periods", default=1)
    if own is None or (op.name == "shift" and type(steps) is int and steps == 0):
        return own
    if op.name != "shift":
        return moving(own, op, 0)
    steps = int(steps) if is_number(steps) else 1
    return moving(own, op, steps + 1, behind=steps)


def _ranks(op: Op) -> Lineage | None:
    own = own_of(op)
    if (
        own is None
        or not own.many_rows
        or own.ancestry.role
        or own.ancestry.scores
        or is_sideways(op)
    ):
        return own
    return own.plus(reducing.statistic(own, op.site, "rank()").learned)


def _of_formula(op: Op, own: Lineage, formula: str) -> Ancestry:
    """The column that an expression makes, from its text."""
    words = {quoted or word for quoted, word in re.findall(r"`([^`]*)`|(\w+)", formula)}
    ancestry = new_column(blend(t for name, t in ancestries_by_label(own).items() if name in words))
    if "@" in formula or _AGGREGATE.search(formula):
        return ancestry.plus(sources.unknown_step(op.site, f"the expression {formula.strip()}"))
    return ancestry


def _assigned(op: Op) -> Lineage | None:
    lineage = own = op.own or Lineage()
    returns = op.returns or []
    if len(returns) != sum(map(callable, op.kwargs.values())):
        returns = [pair for pair in returns if is_data(pair[0])]
    returned = iter(returns)
    made: dict[str, Ancestry] = {}
    for name, value in op.kwargs.items():
        new, held = value, op.lineage(value)
        if is_instance(value, "pandas.Expression"):
            ancestry = _of_formula(op, lineage, repr(value))._replace(site=op.site)
            made[name] = ancestry.plus(held.learned if held else {})
        else:
            new, held = next(returned, (None, None)) if callable(value) else (new, held)
            made[name] = storing.incoming(op, own, new, held, 1)[0].plus(_read_by(value, made))
        lineage = set_columns(lineage, [(name, made[name])])
    return lineage


def _read_by(function: Any, made: Mapping[str, Ancestry]) -> Learned:
    """A function is traced on the frame as it was, without the columns that were `made` since."""
    if type(function) is not types.FunctionType:
        return {}
    code = function.__code__
    words = {each for each in (*code.co_names, *code.co_consts) if type(each) is str}
    return merge_all(ancestry.learned for name, ancestry in made.items() if name in words)


def _inserted(op: Op) -> None:
    own, value = op.own or Lineage(), op.argument("value")
    [ancestry] = storing.incoming(op, own, value, op.lineage(value), 1)
    storing.replace(op.receiver, set_columns(own, [(op.argument("column"), ancestry)]))


@before("pandas.DataFrame.assign")
def _offer_frame(op: Op) -> None:
    own = op.own
    op.callback = lambda value: (
        own if own and is_frame(value) and len(value) == len(op.receiver) else None
    )


@before("pandas.NDFrame.pipe")
def _pipe(op: Op) -> None:
    _offer_frame(op)
    if op.args and callable(function := op.args[0]) and not reach.is_users_function(function):
        args = (op.receiver, *op.args[1:])
        op.run = lambda: dispatch.on_behalf(op, function, args, op.kwargs)[0]
        op.finish = lambda op: lookup(op.result)


def _evaluated(op: Op) -> Lineage | None:
    own, result, text = op.own, outcome(op), str(op.argument(0))
    if own is None or not is_labelled(result):
        return unknown.call(op)
    if not is_frame(result):
        return own.bare(ancestry=_of_formula(op, own, text))
    for target, formula in _ASSIGNMENT.findall(text):
        own = set_columns(own, [(target.strip("`"), _of_formula(op, own, formula))])
    return deliver(op, own)


register(
    _valued,
    METHODS,
    """fillna replace clip where mask isin between combine_first add sub subtract mul multiply div
    divide truediv floordiv mod pow radd rsub rmul rdiv rtruediv eq ne lt le gt ge case_when""",
)
register(_applied, METHODS, "apply map applymap transform agg aggregate")
register(
    _reduction,
    METHODS,
    """sum mean median std var min max quantile mode describe corr cov corrwith skew kurt kurtosis
    sem prod count value_counts any all idxmax idxmin argmax argmin autocorr pivot_table""",
)
register(arrays.missing, METHODS, "isna isnull notna notnull duplicated")
register(arrays.product, METHODS, "dot")
register(_shifted, METHODS, "shift diff pct_change cumsum cumprod cummax cummin")
register(_ranks, METHODS, "rank")
register(_assigned, METHODS, "assign")
register(_inserted, METHODS, "insert")
register(_evaluated, METHODS, "eval")
