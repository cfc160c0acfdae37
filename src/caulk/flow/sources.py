"""Where rows come from: loaders, and data that is simply there when first used."""

from __future__ import annotations

import contextlib
import functools
import os
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import samples
from caulk.flow.kinds import (
    FEWEST_ROWS,
    SEQUENCES,
    is_data,
    is_edge_list,
    kind_of,
    shape_of,
    source_lineage,
)
from caulk.flow.session import RUN
from caulk.flow.table import TABLE, lookup, put
from caulk.lineage import media
from caulk.lineage.blocks import DataSource
from caulk.lineage.contents import Content
from caulk.lineage.influences import NOTHING, Influence, Learned, Unknown, merge_all, merged, spread
from caulk.lineage.sites import Site
from caulk.lineage.values import DATA, PLAIN, Ancestry, Lineage, learning, new_column
from caulk.record.rows import RowSet
from caulk.record.schema import Reason

_FIRST_ARRAYS = 32
"""A line that makes more is making batches or images, and not a data set."""


def _length(value: Any) -> int | None:
    if not (is_data(value) or type(value) in SEQUENCES or type(value) is range):
        return None
    shape = shape_of(value)
    if shape and shape[0] < FEWEST_ROWS and type(value).__name__ == "ndarray":
        if value.dtype.kind == "O" and value.size and len(shape_of(value.flat[0])) > 1:
            # A cell array of MATLAB's, which holds whole tables.
            return None
    return shape[is_edge_list(value)] if shape else None


def _as_pairs(table: Any) -> Any:
    """An edge and its reverse are one row."""
    kind = kind_of(table)
    return np.sort(kind.content(table).T, axis=1) if kind and is_edge_list(table) else table


def look_at(source: DataSource, tables: Sequence[Any], *, loaded: bool) -> None:
    try:
        loaded = loaded or is_edge_list(tables[0])
        tables = [_as_pairs(table) for table in tables]
        kinds = [kind_of(table) for table in tables]
        source.content = Content([*zip(tables, kinds, strict=True)], loaded=loaded)
    except Exception as error:
        source.content = f"{type(error).__name__}: {error}"
        kinds = [kind_of(table) for table in tables]
    samples.keep_columns(source, tables, loaded=loaded)
    for name in filter(None, (*RUN.group, RUN.time)):
        for table, kind in zip(tables, kinds, strict=True):
            if kind and (names := kind.names(table)) is not None:
                RUN.ledger.column_names.update(dict.fromkeys(names))
            if kind and (values := kind.column(table, name)) is not None:
                source.declared[name] = values
    if loaded:
        # An odd table is no reason to lose its lineage.
        with contextlib.suppress(Exception):
            source.media = media.of_table(kinds[0].content(tables[0]) if kinds[0] else tables[0])


def _note_shape(source: DataSource, table: Any) -> None:
    shape, kind = shape_of(table), kind_of(table)
    if len(shape) == 2 and min(shape) >= FEWEST_ROWS and kind and not kind.is_table:
        source.shape, source.is_sparse = shape, kind.is_sparse(table)
        if kind.is_discrete(table):
            # A grid of whole numbers may have a class for each pixel of a scene.
            RUN.saved["labels of pixels", shape] = True


def load(
    tables: Sequence[Any], name: str, site: Site, key: Hashable = None, *, describe: bool = True
) -> None:
    """Make `tables` one source. With a `key` that was seen before, it is that source again."""
    count = _length(tables[0]) if tables else None
    # MATLAB keeps a column of labels as one long line.
    if count is None or (
        count == 1 and shape_of(tables[0])[1:] >= (FEWEST_ROWS,) and len(shape_of(tables[0])) == 2
    ):
        return
    tables = [table for table in tables if _length(table) == count]
    source = RUN.saved.get((key, count)) if key is not None else None
    if source is None:
        source = RUN.ledger.new_source(name, count, site, key)
        if describe:
            look_at(source, tables[:2], loaded=True)
        source = RUN.ledger.same_as(source)
        if key is not None:
            RUN.saved[key, count] = source
    for at, table in enumerate(tables):
        _note_shape(source, table)
        column_of = functools.partial(source.column, at)
        put(table, source_lineage(table, source.rows, base=PLAIN, column_of=column_of))


def load_along_last_axis(table: Any, name: str, site: Site, key: Hashable) -> None:
    *rest, count = shape_of(table)
    source = (key and RUN.saved.get((key, count))) or RUN.ledger.new_source(name, count, site, key)
    RUN.saved[key, count] = source = RUN.ledger.same_as(source)
    column = source.column(0, None)
    put(table, Lineage(new_column(PLAIN, column), source.rows, axis=len(rest)))


def steps_on_all_rows(lineage: Lineage) -> list[Influence]:
    """Those that learned from all the rows of which `lineage` is a summary.

    That leaves out the very aggregation that made the summary, and others of its kind.
    """
    if lineage.over is None:
        return []
    aggregated = max((each.time for each in lineage.learned if each.by_group), default=0)

    def is_step(each: Influence) -> bool:
        is_of_all = each.kind == "statistic" and not each.what.startswith("groupby")
        return each.kind == "preprocessing" or (is_of_all and each.time < aggregated)

    steps = (each for each in lineage.learned if is_step(each) and not each.by_group)
    return [each for each in steps if lineage.over.set.within(each.rows)]


def carried_over(lineage: Lineage | None, new: RowSet) -> Learned:
    """The influences on data that has lost its rows. What saw all the old has seen the `new`."""
    if lineage is None:
        return NOTHING
    carried, steps = dict(lineage.learned), steps_on_all_rows(lineage)
    for influence in lineage.learned:
        if influence in steps or (influence.kind == "unknown" and influence.bounded):
            del carried[influence]
            carried[influence.also_of(new)] = None
    return carried


def _may_recur(value: Any, site: Site) -> bool:
    """The same data may be made twice, or by each rank of a job. Only its content can show that."""
    shape = shape_of(value)
    is_rank = RUN.is_child and RUN.exchange and (RUN.exchange.stage is None or "RANK" in os.environ)
    if not (is_rank or (len(shape) > 1 and (_length(value) or 0) >= FEWEST_ROWS)):
        return False
    count = RUN.saved["adopted", site] = RUN.saved.get(("adopted", site), 0) + 1
    return bool(count <= _FIRST_ARRAYS)


def adopted(
    value: Any, lineage: Lineage | None, site: Site, like: Lineage | None = None
) -> Lineage | None:
    """The lineage of `value` with rows: those that it has, those of `like`, or new ones."""
    if lineage is not None and (lineage.rows is not None or lineage.ancestry.scores):
        return lineage
    count = _length(value)
    if count is None:
        return lineage
    base = lineage.ancestry if lineage else PLAIN
    if like is not None and like.rows is not None and like.many_rows and len(like.rows) == count:
        rows = like.rows
    else:
        source = RUN.ledger.new_source(f"the data at {site}", count, site)
        rows, kind = source.rows, kind_of(value)
        _note_shape(source, value)
        is_wanted = kind and (kind.is_table or RUN.ledger.has_foreign(count))
        if kind and not base.learned:
            source.examine = functools.partial(_examine_later, id(value))
            if is_wanted or _may_recur(value, site):
                look_at(source, [value], loaded=False)
        rows = RUN.ledger.same_as(source).rows
        if source.content is not None and not is_wanted and rows is source.rows:
            rows = RUN.ledger.first_with_content(source).rows
        base = base._replace(learned=carried_over(lineage, rows.set))
        if lineage is not None and lineage.over is not None and base.origin:
            # They were only moved, and a score on them under their old ids is not on new rows.
            base = base.plus(unknown_step(site, "rows whose positions were lost", lineage.over.set))
    lineage = source_lineage(value, rows, base=base._replace(role=DATA))
    put(value, lineage)
    return lineage


def _examine_later(key: int) -> None:
    """By its entry, since numpy will not resize an array that has a weak reference of its own."""
    if (entry := TABLE.get(key)) and type(entry.holder) is weakref.ref:
        examine(entry.holder(), lookup(entry.holder()))


def is_scratch(lineage: Lineage, since: int) -> bool:
    """It was made since then, and was only taken for a table because it was indexed or summed."""
    rows = lineage.rows or lineage.over
    source = RUN.ledger.source_of(rows.first) if rows else None
    return source is not None and source.key is None and source.block.time > since


def examine(value: Any, lineage: Lineage | None) -> None:
    """Look for copies in data that no loader gave us, now that a model or a split gets it."""
    if lineage is not None and lineage.rows is not None and not lineage.learned:
        source = RUN.ledger.source_of(lineage.rows.first)
        if source and source.content is None and source.rows.same(lineage.rows):
            if (_length(value) or 0) > 1:
                look_at(source, [value], loaded=False)


def unknown_step(
    site: Site, what: str, rows: RowSet | None = None, reason: Reason = Reason.UNKNOWN_CODE
) -> Learned:
    """The mark of something that we could not follow, and that used at most `rows`."""
    return {Unknown(RUN.place(site), what, rows, reason): None}


def unseen_model(site: Site) -> Learned:
    return unknown_step(site, "a model whose training was not seen", reason=Reason.UNSEEN_MODEL)


def lost(value: Any, inputs: Sequence[Lineage], site: Site, what: str) -> Lineage:
    """The lineage of `value`, which came out of `inputs` in a way that we cannot follow."""
    learned = merge_all(spread(each.learned, each.rows) for each in inputs)
    used = RowSet.union(each.rows.set for each in inputs if each.rows is not None)
    count = _length(value)
    if count is None:
        return learning(merged(learned, unknown_step(site, what, used)))
    predicted = next((each.ancestry for each in inputs if each.ancestry.predictor), PLAIN)
    learned = merged(learned, unknown_step(site, what, used))
    return with_new_rows(
        value, Ancestry(learned, predicted.role, predictor=predicted.predictor), site
    )


def with_new_rows(value: Any, ancestry: Ancestry, site: Site) -> Lineage:
    """Rows that unknown steps made, and that therefore count among those which they used."""
    rows = RUN.ledger.new_rows(shape_of(value)[0], site)
    learned = carried_over(Lineage(ancestry), rows.set)
    return source_lineage(value, rows, base=ancestry._replace(learned=learned))
