"""pandas: reading, constructing, joining and recoding."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import assembly, containers, lookups, reducing, sources, unknown
from caulk.flow.kinds import SEQUENCES, is_a, is_number
from caulk.flow.operation import Held, Op, before, handler
from caulk.flow.table import is_empty, put
from caulk.libraries.pandas import labels
from caulk.libraries.pandas.labels import is_frame, is_labelled, is_series, pandas
from caulk.libraries.shared import arrays
from caulk.libraries.shared.handlers import (
    loaded,
    nothing,
    register,
    regrouped,
)
from caulk.libraries.shared.tables import (
    ancestries_by_label,
    at_positions,
    databases,
    join_weight,
    lined_up,
    of_columns,
    of_records,
    piled,
    read_back,
    repeating_join,
    with_dummies,
    with_names,
)
from caulk.lineage.influences import NOTHING, spread
from caulk.lineage.values import Ancestry, Lineage, blend, new_column


@handler("pandas.read_*", "seaborn.load_dataset")
def _read(op: Op) -> Lineage | None:
    lineage = loaded(op)
    if lineage is None or not is_frame(op.result) or lineage.names is None:
        return lineage and lineage.but(index=None)
    return read_back(lineage, op.result.columns)


@before("pandas.read_sql*")
def _before_query(op: Op) -> None:
    databases().before_read(op, op.argument(0), op.argument(1), op.argument("params"))


@before("pandas.NDFrame.to_sql")
def _before_table(op: Op) -> None:
    databases().before_write(op, op.argument(0), op.argument(1), op.argument("if_exists"))


handler("pandas.read_sql*")(lambda op: databases().read(op))
handler("pandas.NDFrame.to_sql")(lambda op: databases().written(op))


@handler("pyarrow.Table.from_pandas", "pyarrow.Table.to_pandas", "pyarrow.table")
def _through_arrow(op: Op) -> Lineage | None:
    """Arrow's tables are not followed, but a frame keeps its lineage on the way in and out."""
    own = op.lineage(op.subject)
    if own is None or own.names is None or own.rows is None or len(own.rows) != len(op.result):
        return unknown.call(op)
    return own.but(index=None, detail=None)


def _is_record(value: Any) -> bool:
    return is_a(value, (dict, *SEQUENCES))


def _from_keyed(op: Op, own: Lineage) -> Lineage:
    """A frame or series that went through `to_dict()`."""
    if own.index is not None and own.index.equals(getattr(op.result, "index", None)):
        return own.but(index=None, detail=None)
    return regrouped(op, own)


@handler("pandas.DataFrame", "pandas.Series", "pandas.DataFrame.from_*", "pandas.Categorical")
@handler("pandas.json_normalize", "pandas.array")
def _constructed(op: Op) -> Lineage | None:
    data, result = op.argument(0), op.result
    whole = op.data(data)
    if whole is None or is_empty(whole):
        return None
    if (given := op.lineage(data)) and type(given.detail) is labels.Keyed:
        return _from_keyed(op, given.detail.of)
    if is_labelled(data) and is_labelled(result):
        return labels.by_labels(data, whole.but(detail=None), result, op.site)
    if not is_frame(result):
        return whole.but(index=None, detail=None)
    if is_a(data, dict) and list(data) == list(result.columns):
        columns = containers.items_of(data, op.lineage(data))
        lineage = of_columns(op, data)
        lineage = lineage and labels.aligned(lineage, columns, result, op.site)
        fits = lineage is None or lineage.rows is None or len(lineage.rows) == len(result)
        return lineage if fits else Lineage(whole.ancestry)
    if whole.rows is None and is_a(data, SEQUENCES) and data and all(map(_is_record, data)):
        if whole.ancestry.scores:
            return of_records(op, data, whole.over)
    return whole.but(names=None, index=None, detail=None)


@handler("pandas.concat")
def _concat(op: Op) -> Lineage | None:
    given, result = op.argument(0), op.result
    if not is_a(given, (*SEQUENCES, dict)):
        whole = op.data(given)
        return whole and sources.lost(result, [whole], op.site, "concat() of an iterator")
    pairs = [
        (v, each) for v, each in containers.items_of(given, op.lineage(given)) if v is not None
    ]
    if op.parameter(0, "axis", default=0) in (1, "columns"):
        return _side_by_side(op, pairs)
    pairs = [(value, each) for value, each in pairs if len(value)]
    if all(is_empty(each) for _, each in pairs):
        return None
    of_results = any(each and (each.ancestry.scores or each.rows is None) for _, each in pairs)
    if not of_results:
        pairs = [(value, sources.adopted(value, each, op.site)) for value, each in pairs]
    parts = [each or Lineage() for _, each in pairs]
    columns = None
    if is_frame(result) and all(
        part.columns is not None and part.names is not None for part in parts
    ):
        columns = lined_up(parts, result.columns)
    if not of_results and all(part.rows is not None and part.axis == 0 for part in parts):
        return assembly.end_to_end(parts, op.site, columns).but(names=None, index=None, detail=None)
    if any(
        part.many_rows and not part.ancestry.scores and part.ancestry.origin and part.learned
        for part in parts
    ):
        return sources.lost(result, parts, op.site, "concat() of rows and summaries")
    return piled(parts, columns)


def _side_by_side(op: Op, pairs: Sequence[Held]) -> Lineage | None:
    parts = [None if is_empty(each) else each for _, each in pairs]
    lineage = assembly.widened(parts, [(*value.shape, 1)[1] for value, _ in pairs], op.site)
    return lineage and labels.aligned(lineage, pairs, op.result, op.site)


def _joined_positions(op: Op, left: Any, right: Any) -> tuple[Any, Any]:
    """Join the key columns again, with each side's positions beside them."""
    names = ("on", "left_on", "right_on", "by", "left_by", "right_by")
    given = [op.argument(name) for name in names]
    keys = [
        key
        for each in given
        if each is not None
        for key in (each if type(each) is list else [each])
    ]
    if not keys and op.name != "join":
        keys = [name for name in left.columns if name in right.columns]

    def marked(frame: Any, mark: str) -> Any:
        kept = [
            name
            for name in frame.columns
            if any(type(key) is type(name) and key == name for key in keys)
        ]
        return frame[[] if op.name == "join" and mark == "<right>" else kept].assign(
            **{mark: np.arange(len(frame))}
        )

    sides = [marked(left, "<left>"), marked(right, "<right>")]
    rest = op.args[2 if op.receiver is None else 1 :]
    options = {
        k: v for k, v in op.kwargs.items() if k not in ("left", "right", "other", "validate")
    }
    function = getattr(pandas() if op.receiver is None else pandas().DataFrame, op.name)
    again = function(*sides, *rest, **options)
    return tuple(again[mark].fillna(-1).to_numpy(np.int64) for mark in ("<left>", "<right>"))


@handler("pandas.merge", "pandas.merge_asof", "pandas.DataFrame.merge", "pandas.DataFrame.join")
def _merge(op: Op) -> Lineage | None:
    left, right, result = op.subject, op.parameter(0, "right", "other"), op.result
    if not is_labelled(right):
        return sources.lost(result, [each for _, each in op.gathered()], op.site, "join()")
    owns = [op.lineage(left) or Lineage(), op.lineage(right) or Lineage()]
    tables = [value.to_frame() if is_series(value) else value for value in (left, right)]
    owns = [with_names(own, table.columns) for own, table in zip(owns, tables, strict=True)]
    sizes = [join_weight(own) for own in owns]
    lead = int(
        sizes[1] > sizes[0]
        and not (op.argument("how", "left") == "left" and len(result) == sizes[0])
    )
    positions_of = functools.cache(lambda: _joined_positions(op, *tables))
    lineage = Lineage(over=owns[0].over)
    if (rows := owns[lead].rows) is not None:
        keeps_order = op.argument("how", "left" if op.name != "merge" else "inner") == "left"
        if lead == 0 and keeps_order and len(result) == len(rows) and not op.argument("sort"):
            lineage = Lineage(rows=rows)
        else:
            positions = positions_of()[lead]
            rows = at_positions(rows, positions, None)
            if rows.set.size < np.count_nonzero(positions >= 0) and not rows.copies:
                return repeating_join(op, owns)
            lineage = Lineage(rows=rows)
    other = owns[1 - lead]
    beside = (
        other.rows is not None and lineage.rows is not None and other.rows.set & lineage.rows.set
    )

    # Rows of one table that are joined by a key may get the cells of others.
    ids, picked = None, NOTHING
    if beside and other.rows is not None and lineage.rows is not None:
        ids = at_positions(other.rows, positions_of()[1 - lead], None).ids
        if ((ids < 0) | (ids == lineage.rows.ids)).all():
            ids = None
        elif members := lookups.members(other.rows):
            picked = {members: None}

    def joined(ancestry: Ancestry) -> Ancestry:
        if ids is not None and lineage.rows is not None:
            learned = lookups.moved(lineage.rows, ids, ancestry.origin, op.site)
            return new_column(ancestry.plus(learned).plus(picked), same_row=False)
        return ancestry if beside else ancestry._replace(learned=spread(ancestry.learned, None))

    known = {
        **{name: joined(t) for name, t in ancestries_by_label(other).items()},
        **ancestries_by_label(owns[lead]),
    }
    suffixes = (
        op.kwargs.get("suffixes", ("_x", "_y"))
        if op.name != "join"
        else (op.kwargs.get("lsuffix"), op.kwargs.get("rsuffix"))
    )
    for side, suffix in enumerate(suffixes):
        for name, ancestry in ancestries_by_label(owns[side]).items() if suffix else ():
            known.setdefault(f"{name}{suffix}", ancestry if side == lead else joined(ancestry))
    if not known:
        return lineage.plus(blend(own.ancestry for own in owns).learned)
    return lineage.but(
        columns=tuple(known.get(name) or new_column(Ancestry(picked)) for name in result.columns)
    )


@handler("pandas.get_dummies")
def _dummies(op: Op) -> Lineage | None:
    own = op.data(op.subject)
    if own is None or is_empty(own):
        return None
    known = ancestries_by_label(own)
    if not known:
        return own.but(columns=(own.ancestry,) * op.result.shape[1], names=None, detail=None)
    encoded = blend(ancestry for name, ancestry in known.items() if name not in op.result.columns)
    return with_dummies(own, op.result.columns, Ancestry(encoded.learned))


@handler("pandas.cut", "pandas.qcut", "pandas.factorize", "pandas.NDFrame.factorize")
def _binned(op: Op) -> Lineage | None:
    own = op.data(op.subject)
    if own is None or is_empty(own):
        return None
    edges = op.parameter(0, "bins", "q")
    learned = (given.learned if (given := op.data(edges)) else {}) if op.name != "factorize" else {}
    if op.name == "qcut" or (op.name == "cut" and is_number(edges)):
        learned = (
            reducing.statistic(own, op.site, f"{op.name}()").learned
            if not own.ancestry.role
            else {}
        )
    lineage = own.but(detail=None).plus(learned)
    if type(op.result) is not tuple:
        return lineage
    put(op.result[0], lineage)
    put(op.result[1], Lineage(Ancestry(learned)))
    return None


register(arrays.converted, ("pandas",), "to_datetime to_numeric to_timedelta Index *Index")
register(arrays.missing, ("pandas",), "isna isnull notna notnull")
register(nothing, ("pandas",), "unique is_* set_option option_context")
register(arrays.estimate, ("pandas",), "crosstab pivot_table")
