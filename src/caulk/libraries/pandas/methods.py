"""pandas: the methods that pick, relabel or hand out the values of a frame or series."""

from __future__ import annotations

import re

from caulk.flow import (
    choices,
    containers,
    copies,
    files,
    given,
    lookups,
    operators,
    output,
    sources,
    unknown,
)
from caulk.flow.kinds import is_a, is_scalar, row_at, shape_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.table import put
from caulk.libraries.pandas import frames, labels, selecting, storing
from caulk.libraries.pandas.calls import (
    METHODS,
    deliver,
    from_arguments,
    is_sideways,
    outcome,
    own_of,
)
from caulk.libraries.pandas.labels import is_frame, is_labelled, pandas
from caulk.libraries.pandas.selecting import Picked
from caulk.libraries.shared.handlers import nothing, register, regrouped, stand_in
from caulk.libraries.shared.tables import (
    ancestries_by_label,
    column_of,
    set_columns,
)
from caulk.lineage.decisions import decided
from caulk.lineage.influences import NOTHING
from caulk.lineage.values import ONE_ROW, PLAIN, Ancestry, Lineage, blend, learning, new_column


def _unchanged(op: Op) -> Lineage | None:
    """The same rows and columns, in another form."""
    own = own_of(op)
    if own is None:
        return None
    if is_scalar(op.result) and op.result is not None:
        return containers.picked(own, op.result) if own.rows is None else own.bare(axis=ONE_ROW)
    return deliver(op, own.but(index=None).plus(from_arguments(op)))


def _as_dict(op: Op) -> Lineage | None:
    own, result = own_of(op), op.result
    if own is None:
        return None
    if not own.many_rows or own.axis or (own.ancestry.scores and is_a(result, dict)):
        return Lineage(own.ancestry, over=own.rows or own.over)
    orient = op.argument("orient", "dict")
    if orient == "records":
        return own.but(index=None)
    if orient in ("list", "series"):
        for name, column in result.items():
            put(column, own.bare(ancestry=column_of(own, name)))
        return None
    if orient in ("split", "tight"):
        put(result["data"], own.but(index=None))
    if not is_frame(op.receiver):
        lookups.of_cells(result, own, op.site)
    # Its usual use is as a table to look values up in.
    return Lineage(own.ancestry, over=own.rows, detail=labels.Keyed(own))


def _renamed(op: Op) -> Lineage | None:
    own = op.own
    return deliver(op, own and own.but(names=None, index=None))


def _reindexed(op: Op) -> Lineage | None:
    own, result = op.own, outcome(op)
    if own is None:
        return None
    if is_frame(result) and own.columns is None and own.names is None:
        own = own.but(columns=(own.ancestry,), names=[result.columns[-1]])
    if is_frame(result) and own.names is not None:
        added = [name for name in result.columns if name not in ancestries_by_label(own)]
        chosen = selecting.chosen_labels(own, "index")
        ancestry = chosen.ancestry if chosen else PLAIN
        own = set_columns(own, [(name, new_column(ancestry)) for name in added]) if added else own
    return deliver(op, own.but(index=None))


@before(*(f"pandas.NDFrame.{name}" for name in ("sort_*", "drop*", "query", "explode")))
def _keep_old_rows(op: Op) -> None:
    own = op.own
    if op.kwargs.get("inplace") and own is not None and own.many_rows:
        if op.kwargs.get("ignore_index") or not op.receiver.index.is_unique:
            op.before = op.receiver.copy(deep=False)


def _selected(op: Op) -> Lineage | None:
    """Some of the rows or columns, in any order."""
    own, result = own_of(op), outcome(op)
    if own is None or not is_labelled(result):
        return own and own.bare()
    source = op.before if op.kwargs.get("inplace") else op.receiver
    keys = [each for _, each in op.gathered(receiver=False)]
    same_width = own.names is not None and shape_of(result)[1:] == (len(own.names),)
    is_across = not same_width or is_sideways(op, 1) or "columns" in op.kwargs
    by_columns, relabelled = is_frame(result) and is_across, bool(op.kwargs.get("ignore_index"))
    learned = choices.by_key(keys, op.site, columns=by_columns or own.rows is None)
    if by_columns:
        own = own.but(site=op.site)
        index = own.index if own.index is not None else op.receiver.index
        if own.rows is None or (not relabelled and index.equals(result.index)):
            return deliver(op, decided(own, learned))
    lineage = own
    if own.many_rows and own.rows is not None and op.name in ("head", "tail"):
        key = slice(len(result)) if op.name == "head" else slice(len(own.rows) - len(result), None)
        lineage = own.but(rows=own.rows.take(key, op.site), index=None)
    elif own.many_rows:
        lineage = labels.by_labels(
            source, own, result, op.site, relabelled=relabelled, drawn=op.name == "sample"
        )
    if op.name == "query":
        words = set(re.findall(r"\w+", str(op.argument(0))))
        named = (each for name, each in ancestries_by_label(own).items() if name in words)
        lookups.note_filter(lineage, own, blend(named), op.site)
    if own.rows is None or own.ancestry.scores:
        lineage = _ranked(op, lineage)
    return deliver(op, decided(lineage, learned))


def _ranked(op: Op, lineage: Lineage) -> Lineage:
    """A table of results or of statistics, sorted or cut short."""
    if op.name in ("sort_values", "nlargest", "nsmallest"):
        by = op.parameter(0 if op.name == "sort_values" else 1, "by", "columns")
        by = by[0] if type(by) is list else by
        ancestry = ancestries_by_label(lineage).get(by) if is_frame(op.receiver) else None
        lineage = choices.ordered(lineage, Lineage(ancestry or lineage.ancestry), op.site)
    is_choice = op.name in ("nlargest", "nsmallest")
    if op.name in ("head", "tail"):
        shows_a_table = len(op.result) > 1 and bool(lineage.ancestry.scores)
        is_choice = len(op.result) < len(op.receiver) and not shows_a_table
    if is_choice:
        return choices.top(lineage.but(detail=Picked()), lineage.ancestry.order) or lineage
    return lineage


def _popped(op: Op) -> Lineage | None:
    own = op.own
    if own is not None and is_frame(op.result):
        return own.but(site=op.site)
    ancestry = (
        ancestries_by_label(own).get(op.argument(0)) if own and is_scalar(op.argument(0)) else None
    )
    if own is not None and op.name == "pop" and is_frame(op.receiver):
        storing.replace(op.receiver, own.but(site=op.site))
    return own and own.bare(ancestry=ancestry or new_column(own.ancestry, same_row=False))


def _iterated(op: Op) -> Lineage | None:
    own = own_of(op)
    if own is None:
        return None

    has_index = op.argument("index", True)

    def item(position: int) -> Lineage | None:
        assert own is not None
        if op.name == "items" and own.columns is not None:
            return Lineage(parts=[None, own.bare(ancestry=own.columns[position])])
        row = row_at(own, position) if own.rows is not None else own.but(index=None)
        if op.name == "itertuples":
            if not has_index:
                return row
            return row.but(columns=(PLAIN, *row.columns), names=None) if row.columns else row.bare()
        return Lineage(parts=[selecting.chosen_labels(own, "index"), row])

    return Lineage(stream=item)


def _written(op: Op) -> Lineage | None:
    target = op.argument(0)
    if op.result is not None:
        return output.formatted([(op.receiver, op.own)], op.site)
    output.show([(op.receiver, op.own)], op.site)
    contents = op.receiver
    appends = is_a(target, pandas().ExcelWriter) or str(op.kwargs.get("mode")).startswith("a")
    if (appends or op.name == "to_hdf") and copies.saved_for(op, target)[0]:
        # Which of them a later read returns is not known.
        contents = stand_in(learning(sources.unknown_step(op.site, "a file of several tables")))
    copies.save(op, target, contents)
    if contents is not op.receiver and op.own and (path := files.key_of(target)):
        given.write(op, [path], [op.own])
    return None


def _plotted(op: Op) -> None:
    output.show([(op.receiver, op.own)], op.site, plotted=True)


def _transposed(op: Op) -> Lineage | None:
    return op.own and frames.transposed(op.receiver, op.own)


def _reshaped(op: Op) -> Lineage | None:
    own = op.own
    if own is None or own.rows is None:
        return own and own.bare(over=own.over)
    ancestry = Ancestry(
        own.learned, own.ancestry.role, own.ancestry.scores, predictor=own.ancestry.predictor
    )
    return regrouped(op, own.bare(ancestry=ancestry))


@handler("pandas.NDFrame.*")
def _any_method(op: Op) -> Lineage | None:
    is_returned, lineage = operators.returned(op)
    if is_returned:
        return lineage
    own = op.own
    if (
        own is not None
        and own.many_rows
        and is_labelled(op.result)
        and op.result.index.equals(op.receiver.index)
    ):
        return own.plus(from_arguments(op))
    return unknown.call(op)


unknown.FALLBACKS.add(_any_method)


def _labels_changed(op: Op) -> Lineage | None:
    found = [each for _, each in op.gathered()]
    if op.own is not None and op.own.rows is not None:
        return op.own if shape_of(op.result)[:1] == (len(op.own.rows),) else None
    ancestry = blend(each.ancestry for each in found if each.rows is None)
    return Lineage(ancestry) if ancestry.learned or ancestry.order else None


register(_labels_changed, ("pandas.Index", "pandas.ExtensionArray"), "*")
register(
    _unchanged,
    METHODS,
    """copy astype to_numpy to_list tolist to_frame to_records squeeze item ravel
    infer_objects convert_dtypes ffill bfill pad backfill interpolate abs round to_period
    to_timestamp tz_* view sort_columns droplevel swaplevel rename_axis""",
)
register(_as_dict, METHODS, "to_dict")
register(_renamed, METHODS, "rename set_axis add_prefix add_suffix")
register(_reindexed, METHODS, "reset_index set_index")
register(
    _selected,
    METHODS,
    """drop dropna drop_duplicates sort_values sort_index sample head tail query nlargest
    nsmallest reindex reindex_like take truncate filter select_dtypes asfreq between_time at_time
    explode repeat""",
)
register(nothing, METHODS, "unique nunique info memory_usage equals keys *_valid_index")
register(_popped, METHODS, "pop get")
register(_iterated, METHODS, "iterrows itertuples items")
register(
    _written, METHODS, "to_csv to_parquet to_pickle to_excel to_feather to_json to_hdf to_string"
)
register(_written, METHODS, "to_markdown to_latex to_html")
register(_plotted, (*METHODS, "pandas.PlotAccessor"), "hist boxplot")
register(_plotted, ("pandas.PlotAccessor",), "*")
register(_transposed, METHODS, "transpose")
register(_reshaped, METHODS, "stack unstack melt pivot")


@handler(*(f"{accessor}.*" for accessor in frames.ACCESSORS), "pandas.StylerRenderer.*")
def _through_accessor(op: Op) -> Lineage | None:
    own = op.own
    if own is None or not (is_labelled(op.result) or own.ancestry.scores):
        return None
    others = [each.ancestry for _, each in op.gathered(receiver=False)]
    return own.but(detail=None).plus(blend(others).learned if others else NOTHING)
