"""polars: the methods of eager frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from caulk.flow import (
    choices,
    containers,
    copies,
    lookups,
    operators,
    output,
    reducing,
    sources,
    unknown,
)
from caulk.flow.kinds import is_a, is_scalar, row_at
from caulk.flow.operation import Held, Op, handler
from caulk.flow.table import is_empty, put
from caulk.libraries.polars import tables
from caulk.libraries.polars.evaluation import SCATTERED, Evaluation, settled
from caulk.libraries.polars.expressions import (
    Node,
    flattened,
    is_expression,
    is_repeatable,
    operand,
)
from caulk.libraries.polars.frames import as_column
from caulk.libraries.polars.tables import is_frame, is_series
from caulk.libraries.shared.handlers import nothing, register
from caulk.libraries.shared.tables import (
    ancestries_by_label,
    column_of,
    set_columns,
    with_dummies,
)
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import merge_all
from caulk.lineage.values import ONE_ROW, Lineage, blend, new_column

FRAME = ("polars.DataFrame",)
BOTH = (*FRAME, "polars.Series")


def own_of(op: Op) -> Lineage:
    """The receiver's lineage. Data that is new to us becomes a source."""
    return (op.rows(op.receiver) if is_empty(op.own) else op.own) or Lineage()


class Output(NamedTuple):
    """A column that a call makes. Its name is `None` where we could not tell."""

    name: str | None
    value: Lineage


def _first_selection(node: Node | Lineage | None) -> Any:
    while isinstance(node, Node) and node.name != "col" and node.operands:
        node = node.operands[0]
    return node.args[0] if isinstance(node, Node) and node.name == "col" else None


def _names(run: Evaluation, value: Any, node: Node | Lineage | None, count: int) -> Sequence[Any]:
    if is_series(value):
        return [value.name]
    if not isinstance(node, Node):
        return ["literal"]
    if value is not None and (node.repeatable or node.name == "col"):
        return run.names(value)
    # To find a schema the library may call the user's function.
    if value is not None and count == 1:
        return [value.meta.output_name(raise_if_undetermined=False)]
    if node.name == "alias":
        return node.args[:1]
    inner = node.operands[0] if node.name in ("name.suffix", "name.prefix") else node
    found = run.names(selection) if (selection := _first_selection(inner)) is not None else []
    if inner is node:
        return found
    return [
        each + node.args[0] if node.name == "name.suffix" else node.args[0] + each for each in found
    ]


def outputs(op: Op, run: Evaluation, options: Sequence[str] = ()) -> list[Output]:
    """The columns that the arguments of a call describe. `options` are keywords that do not."""
    given: list[tuple[str | None, Held]] = [
        (None, pair)
        for value, lineage in zip(op.args, op.inputs, strict=True)
        for pair in flattened(value, lineage, text=True)
    ]
    given += [(k, (v, op.named.get(k))) for k, v in op.kwargs.items() if k not in options]
    found: list[Output] = []
    for keyword, (value, lineage) in given:
        node = operand(value, lineage, op.site, text=True)
        values = run.values(node)
        names = [keyword] if keyword else _names(run, value, node, len(values))
        if isinstance(node, Node) and not run.grouped:
            values = [settled(each, node) if each.detail is SCATTERED else each for each in values]
        if len(names) == len(values):
            found += map(Output, names, values)
        else:
            whole = (
                values[0].bare(ancestry=blend(v.ancestry for v in values)) if values else Lineage()
            )
            found += [Output(name, whole) for name in names or [None]]
    return found


def _stored(op: Op, own: Lineage, made: Sequence[Output]) -> Lineage:
    """`own` with these columns. What has no name may have become any of them."""
    known = ancestries_by_label(own)
    changes = [
        (
            name,
            value.ancestry if value.ancestry is known.get(name) else as_column(own, value, op.site),
        )
        for name, value in made
        if name is not None
    ]
    nameless = merge_all(value.learned for name, value in made if name is None)
    return set_columns(own, changes).plus(nameless)


def _with_columns(op: Op) -> Lineage:
    own = own_of(op)
    made = outputs(op, Evaluation(op.receiver, own))
    if own.rows is None or (not own.ancestry.origin and not own.ancestry.scores):
        lead = next((value for _, value in made if value.many_rows), None)
        own = own.but(rows=lead.rows) if lead else own
    return _stored(op, own, made).but(detail=None)


def _selected(op: Op) -> Lineage:
    own = own_of(op)
    made = outputs(op, Evaluation(op.receiver, own))
    spans = [value.rows for _, value in made if value.many_rows and value.rows is not None]
    if not spans:
        if own.rows is not None and len(op.result) == len(own.rows) > 1:
            spans = [own.rows]
        else:
            ancestries = tuple(value.ancestry for _, value in made)
            if len(ancestries) != op.result.width:
                return Lineage(blend(ancestries), over=own.rows or own.over)
            return Lineage(None, columns=ancestries, over=own.rows or own.over)
    if len(spans[0]) != len(op.result):
        return sources.lost(op.result, [value for _, value in made], op.site, "select()")
    lineage = _stored(op, own.but(rows=spans[0], detail=None), made)
    return lineage.but(site=op.site)


def _dropped(op: Op) -> Lineage | None:
    keys = [each for _, each in op.gathered(receiver=False)]
    return decided(own_of(op).but(site=op.site), choices.by_key(keys, op.site, columns=True))


def _renamed(op: Op) -> Lineage | None:
    return op.own and op.own.but(names=None)


def _some_rows(op: Op) -> Lineage | None:
    own, frame = own_of(op), op.receiver
    tests = []
    if op.name in ("filter", "remove"):
        tests = [value for _, value in outputs(op, Evaluation(frame, own))]
    learned = merge_all(
        decisions_in(each.learned)
        for each in (*tests, *(e for _, e in op.gathered(receiver=False)))
    )
    if own.rows is None:
        picks = choices.by_key(tests, op.site, columns=not own.ancestry.scores)
        return decided(_ranked(op, own), merge_all([learned, picks]))
    positions = None
    if op.name != "sample" and is_repeatable(op):
        again = getattr(tables.marked(frame), op.name)
        made = tables.replayed(lambda: again(*op.args, **op.kwargs), op.result)
        positions = tables.positions_in(made)
    if positions is None:
        positions = tables.positions_by_content(frame, op.result, in_order=op.name == "unique")
    lineage = tables.with_rows_at(op, own, positions, op.result)
    lookups.note_filter(lineage, own, blend(each.ancestry for each in tests), op.site)
    if own.ancestry.scores:
        lineage = _ranked(op, lineage)
    return decided(choices.counted(lineage, tests), learned)


def _ranked(op: Op, own: Lineage) -> Lineage:
    """A table of results or of statistics, sorted or cut short."""
    if op.name in ("sort", "top_k", "bottom_k"):
        by = op.kwargs.get("by", op.argument(0))
        by = by[0] if type(by) is list else by
        ancestry = ancestries_by_label(own).get(by) if is_a(by, str) else None
        own = choices.ordered(own, Lineage(ancestry or own.ancestry), op.site)
    shows_a_table = len(op.result) > 1 and bool(own.ancestry.scores)
    if len(op.result) < len(op.receiver) and not shows_a_table:
        return choices.top(own, own.ancestry.order) or own
    return own


def _partitioned(op: Op) -> None:
    own = own_of(op)
    parts = list(op.result.values()) if is_a(op.result, dict) else op.result
    made = tables.marked(op.receiver).partition_by(*op.args, **{**op.kwargs, "as_dict": False})
    for part, again in zip(parts, made, strict=True):
        is_same = again.drop(tables.MARK).equals(part)
        positions = tables.positions_in(again) if is_same else None
        if positions is None:
            positions = tables.positions_by_content(op.receiver, part, in_order=True)
        put(part, tables.with_rows_at(op, own, positions, part))


def _each_column(op: Op) -> Lineage | None:
    """A method that does to every column what the expression of that name does."""
    own = own_of(op)
    run = Evaluation(op.receiver, own)
    given = [operand(value, each, op.site, text=False) for value, each in op.arguments()]
    name = "quantile" if op.name in ("describe", "corr") else op.name
    columns = Node("col", op.site, (None,), (tables.polars().all(),))
    values = run.values(Node(name, op.site, (columns, *given), op.args, op.kwargs))
    ancestries = tuple(value.ancestry for value in values)
    if values and all(value.rows is own.rows for value in values):
        return own.but(columns=ancestries, detail=None)
    if op.name in ("describe", "corr"):
        return Lineage(blend(ancestries), over=own.rows)
    return Lineage(None, columns=ancestries, over=own.rows)


def _across_columns(op: Op) -> Lineage:
    own = own_of(op)
    return own.bare(ancestry=own.ancestry if own.ancestry.role else new_column(own.ancestry))


def unchanged(op: Op) -> Lineage | None:
    """The same rows and columns, in another form."""
    own = own_of(op)
    if op.result is op.receiver:
        return None
    if is_a(op.result, tuple):
        for member in op.result:
            put(member, sources.lost(member, [own], op.site, f"{op.name}()"))
        return None
    return own.but(detail=None)


def _with_index(op: Op) -> Lineage:
    own = own_of(op)
    return set_columns(own, [(op.result.columns[0], as_column(own, None, op.site))])


def _dummies(op: Op) -> Lineage:
    own = own_of(op)
    if not ancestries_by_label(own):
        return own.but(columns=(own.ancestry,) * op.result.width, names=None)
    return with_dummies(own, op.result.columns, own.ancestry)


def _column(own: Lineage, name: str) -> Lineage:
    return own.bare(ancestry=column_of(own, name), over=own.over)


def _one_column(op: Op) -> Lineage | None:
    if not is_series(op.result):
        return None
    keys = [each for _, each in op.gathered(receiver=False)]
    picks = choices.by_key(keys, op.site, columns=True)
    return decided(_column(own_of(op), op.result.name), picks)


def _all_columns(op: Op) -> Lineage | None:
    own = own_of(op)
    if op.name == "iter_columns":
        names = op.receiver.columns
        return Lineage(stream=lambda at: _column(own, names[at]))
    members = op.result.values() if is_a(op.result, dict) else op.result
    for name, member in zip(op.receiver.columns, members, strict=True):
        put(member, _column(own, name))
    return None


def _cell(op: Op) -> Lineage | None:
    own, row, column = own_of(op), op.argument(0), op.argument(1)
    if column is not None:
        own = _column(own, column if is_a(column, str) else op.receiver.columns[column])
    if own.rows is not None and len(own.rows) > 1:
        return row_at(own, row).bare()
    picked = containers.picked(own, op.result).but(rows=own.rows, axis=ONE_ROW if own.rows else 0)
    return choices.top(picked, own.ancestry.order) if len(op.receiver) > 1 else picked


def _record(own: Lineage, row: Any) -> Lineage | None:
    """Give each field of a row its own column's lineage."""
    if own.columns is None or len(own.columns) != len(row):
        return own.bare()
    fields = [own.bare(ancestry=ancestry) for ancestry in own.columns]
    if own.rows is None:
        cells = row.values() if is_a(row, dict) else row
        fields = [containers.picked(f, cell) for f, cell in zip(fields, cells, strict=True)]
    if not is_a(row, dict):
        return own.bare(parts=fields)
    for (name, cell), field in zip(row.items(), fields, strict=True):
        containers.set_slot(row, name, cell, field)
    return None


def _row(op: Op) -> Lineage | None:
    own, position = own_of(op), op.argument(0)
    picks = choices.by_key([op.lineage(position)], op.site, columns=False)
    if (own.rows is not None and not is_scalar(position)) or (position is None and own.rows):
        return sources.lost(None, [own], op.site, "row()")
    own = row_at(own, int(position)) if own.rows is not None else own
    return _record(decided(choices.top(own, own.ancestry.order), picks) or own, op.result)


def _rows(op: Op) -> Lineage | None:
    own = own_of(op)
    if op.name != "iter_rows":
        return own.but(detail=None)
    if op.kwargs.get("named") and own.rows is not None:
        # Which cell a key reads is not known, so none descends from the row's label.
        own = own.bare(ancestry=new_column(own.ancestry, same_row=False))
    return Lineage(stream=lambda at: row_at(own, at))


def _changed_in_place(op: Op) -> None:
    own = op.own or Lineage()
    added = op.argument(1)
    if is_expression(added):
        put(op.receiver, own.plus(sources.unknown_step(op.site, f"{op.name}()")))
    else:
        put(op.receiver, set_columns(own, [(added.name, as_column(own, op.data(added), op.site))]))


def _written(op: Op) -> Lineage | None:
    if is_a(op.result, str):
        return output.formatted([(op.receiver, op.own)], op.site)
    output.show([(op.receiver, op.own)], op.site)
    copies.save(op, op.argument(0), op.receiver)
    return None


def _shown(op: Op) -> None:
    output.show([(op.receiver, op.own)], op.site, plotted=op.name not in ("show", "glimpse"))


@handler("polars.DataFrame.*")
def any_method(op: Op) -> Lineage | None:
    is_returned, lineage = operators.returned(op)
    if is_returned:
        return lineage
    own = op.own
    if own is not None and own.rows is None:
        return own.bare(over=own.over)
    if own is not None and (is_frame(op.result) or is_series(op.result)):
        inputs = [each for _, each in op.gathered()]
        return sources.lost(op.result, inputs, op.site, f"{op.name}()")
    return unknown.call(op)


def _counted(op: Op) -> Lineage | None:
    errors = op.own and op.own.counted
    return errors and reducing.hand_written(errors, op.site)


register(_with_columns, FRAME, "with_columns with_columns_seq")
register(_selected, FRAME, "select select_seq")
register(_dropped, FRAME, "drop")
register(_renamed, FRAME, "rename")
register(
    _some_rows,
    FRAME,
    """filter remove sort head tail limit slice gather gather_every reverse top_k bottom_k
    sample unique drop_nulls drop_nans explode""",
)
register(_partitioned, FRAME, "partition_by")
register(
    _each_column,
    FRAME,
    "mean median std var sum product min max quantile describe corr fill_null fill_nan shift",
)
register(_across_columns, FRAME, "*_horizontal to_struct")
register(unchanged, BOTH, "cast clone rechunk shrink_to_fit set_sorted interpolate to_numpy")
register(unchanged, BOTH, "to_pandas to_arrow to_torch to_jax to_list to_frame")
register(unchanged, FRAME, "unnest")
register(_with_index, FRAME, "with_row_index with_row_count")
register(_dummies, BOTH, "to_dummies")
register(_one_column, FRAME, "get_column to_series drop_in_place")
register(_all_columns, FRAME, "get_columns iter_columns to_dict")
register(_cell, BOTH, "item")
register(_row, FRAME, "row")
register(_rows, FRAME, "rows iter_rows to_dicts")
register(_changed_in_place, FRAME, "insert_column replace_column")
register(_written, FRAME, "write_*")
register(_shown, FRAME, "show glimpse")
register(_shown, ("polars.DataFramePlot", "polars.SeriesPlot"), "*")
register(_counted, BOTH, "count len")
register(
    nothing,
    BOTH,
    """null_count n_unique n_chunks estimated_size equals is_empty is_duplicated is_unique is_sorted
    collect_schema get_column_index clear hash_rows""",
)
