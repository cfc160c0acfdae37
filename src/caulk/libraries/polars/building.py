"""polars: reading, constructing, joining and grouping."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow import assembly, containers, reducing, sources
from caulk.flow.kinds import SEQUENCES, is_a, is_data, register_kind, shape_of
from caulk.flow.operation import Held, Op, before, handler
from caulk.flow.session import RUN
from caulk.flow.table import is_empty, lookup, put
from caulk.libraries.polars import tables
from caulk.libraries.polars.evaluation import Evaluation
from caulk.libraries.polars.expressions import Node, is_expression, is_repeatable
from caulk.libraries.polars.frames import as_column
from caulk.libraries.polars.methods import FRAME, outputs, own_of
from caulk.libraries.polars.tables import is_frame, is_series
from caulk.libraries.shared.handlers import (
    Helper,
    loaded,
    register,
)
from caulk.libraries.shared.tables import (
    ancestries_by_label,
    databases,
    join_weight,
    lined_up,
    of_columns,
    of_records,
    piled,
    read_back,
    repeating_join,
    set_columns,
    with_names,
)
from caulk.lineage.influences import merged, spread
from caulk.lineage.sites import Site
from caulk.lineage.values import Ancestry, Lineage, blend, learning, new_column

_RIGHT = "<caulk right position>"


@handler("polars.read_*")
def read(op: Op) -> Lineage | None:
    lineage = loaded(op) if is_frame(op.result) else None
    if lineage is None or lineage.names is None:
        return lineage
    return read_back(lineage, op.result.columns)


@before("polars.read_database*")
def _before_query(op: Op) -> None:
    values = (op.kwargs.get("execute_options") or {}).get("parameters")
    databases().before_read(op, op.argument(0), op.argument(1), values)


@before("polars.DataFrame.write_database")
def _before_table(op: Op) -> None:
    databases().before_write(op, op.argument(0), op.argument(1), op.argument("if_table_exists"))


handler("polars.read_database*")(lambda op: databases().read(op))
handler("polars.DataFrame.write_database")(lambda op: databases().written(op))


@handler("polars.DataFrame", "polars.Series", "polars.convert.from_*", "polars.json_normalize")
def constructed(op: Op) -> Lineage | None:
    data, result = op.argument(0), op.result
    if is_series(result) and (data is None or is_a(data, str)):
        data = op.argument(1)
    whole = op.data(data)
    if whole is None or is_empty(whole):
        return None
    if not is_frame(result):
        return whole.but(detail=None)
    members = list(data.values()) if is_a(data, dict) else data
    fits = is_a(members, SEQUENCES) and len(members) == result.width
    if fits and (is_a(data, dict) or all(is_data(v) and len(v) == len(result) for v in members)):
        return of_columns(op, data)
    if whole.ancestry.scores and is_a(data, SEQUENCES) and is_a(data[0], (dict, *SEQUENCES)):
        return of_records(op, data)
    if whole.axis == 1 and shape_of(data)[::-1] == result.shape:
        return whole.bare(axis=0)
    return whole.but(detail=None, names=whole.names if is_data(data) else None)


def _end_to_end(op: Op, pairs: Sequence[Held]) -> Lineage | None:
    pairs = [(value, each) for value, each in pairs if len(value)]
    if all(is_empty(each) for _, each in pairs):
        return None
    of_results = any(each and each.ancestry.scores for _, each in pairs)
    if not of_results:
        pairs = [(value, sources.adopted(value, each, op.site)) for value, each in pairs]
    parts = [each or Lineage() for _, each in pairs]
    columns = None
    if is_frame(op.result) and all(part.columns is not None for part in parts):
        columns = lined_up(parts, op.result.columns)
    if not of_results:
        return assembly.end_to_end(parts, op.site, columns).but(names=None, detail=None)
    return piled(parts, columns)


def _side_by_side(op: Op, pairs: Sequence[Held]) -> Lineage | None:
    if any(len(value) != len(op.result) for value, _ in pairs):
        inputs = [each for _, each in pairs if each]
        return sources.lost(op.result, inputs, op.site, "frames of unequal height, side by side")
    parts = [None if is_empty(each) else each for _, each in pairs]
    return assembly.widened(parts, [(*value.shape, 1)[1] for value, _ in pairs], op.site)


def concatenated(op: Op) -> Lineage | None:
    given, how = op.argument(0), op.kwargs.get("how", "vertical")
    if is_expression(op.result):
        return None
    is_unordered = op.name == "union" or how.startswith("align")
    if not is_a(given, SEQUENCES) or is_unordered:
        whole = op.data(given)
        if whole is None or is_empty(whole):
            return None
        return learning(
            merged(spread(whole.learned, None), sources.unknown_step(op.site, f"{op.name}()"))
        )
    pairs = containers.items_of(given, op.lineage(given))
    return (_side_by_side if how.startswith("horizontal") else _end_to_end)(op, pairs)


_STACKING = (
    *(f"polars.DataFrame.{name}" for name in ("vstack", "hstack", "extend")),
    *(f"polars.Series.{name}" for name in ("append", "extend")),
)


@before(*_STACKING)
def _keep_as_it_was(op: Op) -> None:
    op.before = op.receiver.clone()


@handler(*_STACKING)
def _stacked(op: Op) -> Lineage | None:
    other = op.argument(0)
    pairs: list[Held] = [(op.before, op.own)]
    if is_a(other, SEQUENCES):
        pairs += containers.items_of(other, op.lineage(other))
    else:
        pairs.append((other, op.lineage(other)))
    lineage = (_side_by_side if op.name == "hstack" else _end_to_end)(op, pairs)
    if op.result is op.receiver and lineage is not None:
        put(op.receiver, lineage)
    return lineage


def _joined_positions(op: Op, right: Any, lead: int) -> Any:
    if not is_repeatable(op):
        return None
    left, right = tables.marked(op.receiver), tables.marked(right, _RIGHT)
    options = {name: value for name, value in op.kwargs.items() if name != "other"}
    marks = tables.MARK, _RIGHT
    made = tables.replayed(
        lambda: getattr(left, op.name)(right, *op.args[1:], **options), op.result, marks
    )
    return tables.positions_in(made, marks[lead])


@handler("polars.DataFrame.join", "polars.DataFrame.join_asof", "polars.DataFrame.join_where")
def _joined(op: Op) -> Lineage | None:
    right, result, how = op.argument(0), op.result, op.argument("how", "inner")
    owns = [own_of(op), with_names(op.lineage(right) or Lineage(), right.columns)]
    sizes = [join_weight(own) for own in owns]
    keeps_left = how in ("semi", "anti") or (
        (how == "left" or op.name == "join_asof") and len(result) == sizes[0]
    )
    lead = int(sizes[1] > sizes[0] and not keeps_left)
    lineage = owns[lead]
    if lineage.rows is not None:
        positions = _joined_positions(op, right, lead)
        if positions is None:
            return sources.lost(result, owns, op.site, "join()")
        found = positions[positions >= 0]
        if len(np.unique(found)) < len(found):
            return repeating_join(op, owns)
        lineage = tables.with_rows_at(op, lineage, positions, result)
    other = owns[1 - lead]
    beside = other.rows is not None and lineage.rows and other.rows.set & lineage.rows.set
    sides = [ancestries_by_label(own) for own in owns]
    if not beside:
        sides[1 - lead] = {
            name: ancestry._replace(learned=spread(ancestry.learned, None), site=op.site)
            for name, ancestry in sides[1 - lead].items()
        }
    suffix = op.kwargs.get("suffix", "_right")
    known = {
        **{name + suffix: ancestry for name, ancestry in sides[1].items()},
        **sides[1],
        **sides[0],
    }
    # A key that both sides have is the leading side's.
    known |= {n: t for n, t in sides[lead].items() if n + suffix not in result.columns}
    if not sides[lead]:
        return lineage.plus(other.learned)
    columns = tuple(
        known.get(name) or new_column(Ancestry(other.learned)) for name in result.columns
    )
    return lineage.but(columns=columns, names=None)


class Grouping(NamedTuple):
    """The detail of a grouped frame."""

    frame: Any
    keys: dict[str | None, Ancestry]
    site: Site


@handler("polars.DataFrame.group_by")
def _grouped(op: Op) -> Lineage:
    own = own_of(op)
    made = outputs(op, Evaluation(op.receiver, own), options=("maintain_order",))
    keys = {name: value.ancestry for name, value in made}
    return own.but(detail=Grouping(op.receiver.clone(), keys, op.site))


def _aggregated(op: Op) -> Lineage | None:
    own = op.own
    if own is None or type(own.detail) is not Grouping or not is_frame(op.result):
        return None
    frame, keys, _ = own.detail
    run = Evaluation(frame, own.but(detail=None), grouped=True)
    if op.name == "agg":
        made = dict(outputs(op, run))
    else:
        made = {}
        for name in op.result.columns[len(keys) :]:
            column = [Node("col", op.site, (None,), (name,))] if name in frame.columns else []
            made[name] = run.values(Node(op.name, op.site, tuple(column)))[0]
    by = blend(keys.values()).learned
    rest = blend(value.ancestry for name, value in made.items() if name is None)

    def ancestry(name: str) -> Ancestry:
        if name in keys:
            return Ancestry(keys[name].learned)
        value = made.get(name)
        if value is not None and value.rows is not None:
            value = reducing.reduced(value, op.site, "agg", None)
        return (value.ancestry if value else rest).plus(by)

    lineage = Lineage(None, columns=tuple(map(ancestry, op.result.columns)), over=own.rows)
    if lineage.ancestry.scores or any(each.role for each in lineage.columns or ()):
        return lineage
    # The groups may be looked up in, or be the examples themselves.
    rows = RUN.ledger.new_source(f"the groups made at {op.site}", len(op.result), op.site).rows
    return lineage.but(rows=rows, over=None).mapped(
        lambda each: new_column(
            Ancestry(sources.carried_over(Lineage(each, over=own.rows), rows.set))
        )
    )


def _rows_of_groups(op: Op) -> Lineage | None:
    own = op.own
    if own is None or type(own.detail) is not Grouping:
        return None
    positions = tables.positions_by_content(own.detail.frame, op.result, in_order=False)
    return tables.with_rows_at(op, own, positions, op.result)


def _unfollowed(op: Op) -> Lineage | None:
    if op.own is None or is_empty(op.own):
        return None
    if is_frame(op.result):
        return sources.lost(op.result, [op.own], op.site, f"{op.name}()")
    return op.own.but(detail=None)


def _periods(op: Op) -> Lineage | None:
    """Periods are the rows from here on."""
    if op.own is not None and not op.own.learned and is_frame(op.result):
        sources.load([op.result], f"the periods made at {op.site}", op.site, describe=False)
        return lookup(op.result)
    return _unfollowed(op)


@handler("polars.DataFrame.update")
def _updated(op: Op) -> Lineage:
    own, other = own_of(op), op.lineage(op.argument(0)) or Lineage()
    lost = sources.lost(None, [own, other], op.site, "update()")
    if len(op.result) != len(op.receiver):
        return sources.lost(op.result, [own, other], op.site, "update()")
    return set_columns(own, [(n, as_column(own, lost, op.site)) for n in op.argument(0).columns])


class _Grouped(Helper):
    def item(self, value: Any, lineage: Lineage, position: int) -> Lineage | None:
        if type(lineage.detail) is not Grouping:
            return None
        # The groups come in any order, and a loop's items are not shown to us.
        unknown = sources.unknown_step(lineage.detail.site, "a loop over group_by()")
        return Lineage(parts=[None, learning(merged(spread(lineage.learned, None), unknown))])


_GROUPS = ("polars.GroupBy",)
_WINDOWS = ("polars.RollingGroupBy", "polars.DynamicGroupBy")
register_kind(_Grouped(), *_GROUPS, *_WINDOWS)
register(_unfollowed, (*_GROUPS, *_WINDOWS), "*")
register(_unfollowed, FRAME, "rolling group_by_dynamic")
register(_periods, _WINDOWS[1:], "agg")
register(_aggregated, _GROUPS, "agg mean median sum min max quantile len count n_unique first last")
register(_rows_of_groups, _GROUPS, "head tail")
