"""Subscripts of arrays. numpy, scipy.sparse and PyTorch index alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow import (
    algebra,
    assembly,
    choices,
    containers,
    graphs,
    lookups,
    reducing,
    score_tables,
    sources,
)
from caulk.flow.kinds import (
    FEWEST_ROWS,
    is_number,
    kind_of,
    row_at,
    shape_of,
)
from caulk.flow.operation import Op
from caulk.flow.table import is_empty
from caulk.libraries.shared.handlers import (
    gathered,
)
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import merge_all
from caulk.lineage.rows import Batches, Rows, Window
from caulk.lineage.values import (
    ONE_ROW,
    PREDICTION,
    Lineage,
    new_column,
)

EVERYTHING = slice(None)
_FEWEST_ROWS_OF_A_DATA_SET = 30


class Key(NamedTuple):
    """One axis's part of a subscript: an int, a slice or a numpy array."""

    value: Any
    lineage: Lineage | None
    new_axes: int = 0
    """How many axes `None` inserts just before it."""


def as_index(key: Any) -> Any:
    if type(key) is int or key is None or key is Ellipsis:
        return key
    if type(key) is slice:
        bounds = (key.start, key.stop, key.step)
        return slice(*(None if each is None else int(each) for each in bounds))
    if is_number(key):
        return int(key)
    kind = kind_of(key)
    array = np.asarray(kind.positions(key) if kind else key)
    if array.dtype.kind not in "biu":
        array = array.astype(bool if array.size and array.dtype == object else np.int64)
    return int(array) if array.ndim == 0 else array


def keys_by_axis(op: Op, key: Any, lineage: Lineage | None, rank: int) -> list[Key]:
    pairs = containers.items_of(key, lineage) if type(key) is tuple else [(key, lineage)]
    parts = [(as_index(value), each) for value, each in gathered(op, pairs)]

    def axes(value: Any) -> int:
        if value is None or value is Ellipsis:
            return 0
        return int(value.ndim) if _is_mask(value) else 1

    spare = rank - sum(axes(value) for value, _ in parts)
    keys: list[Key] = []
    inserted = 0
    for value, each in parts:
        if value is None:
            inserted += 1
            continue
        listed = (
            [Key(EVERYTHING, None)] * spare
            if value is Ellipsis
            else [Key(value, each)] * axes(value)
        )
        if listed:
            keys += [listed[0]._replace(new_axes=inserted), *listed[1:]]
            inserted = 0
    return keys + [Key(EVERYTHING, None)] * (rank - len(keys))


def is_array(value: Any) -> bool:
    return type(value) not in (int, slice)


def _is_mask(value: Any) -> bool:
    return is_array(value) and value.dtype.kind == "b"


def is_whole(value: Any) -> bool:
    return type(value) is slice and value == EVERYTHING


def is_data_set(lineage: Lineage, shape: Sequence[int], key: Any) -> bool:
    """A table of aggregates that is now being split, so that its own rows are the examples."""
    return (
        lineage.over is not None
        and not lineage.ancestry.order
        and len(shape) == 2
        and shape[0] >= _FEWEST_ROWS_OF_A_DATA_SET
        and shape[0] > shape[1]
        and type(key) is not int
        and not is_whole(key)
    )


def _is_lookup(keys: Sequence[Key], shape: Sequence[int], own: Lineage | None) -> bool:
    """`classes[predicted]` recodes the key's rows, where `X[train]` picks rows of its own."""
    by = keys[0].lineage
    if by is None or by.rows is None or _is_mask(keys[0].value):
        return False
    if own is not None and own.rows is not None:
        is_ranking = getattr(keys[0].value, "ndim", 0) > 1
        return by.ancestry.role == PREDICTION and (is_ranking or len(own.rows) < len(by.rows))
    return (
        own is not None or bool(by.ancestry.role) or len(by.rows) > shape[0] or by.axis == ONE_ROW
    )


def _are_positions(vector: Any) -> bool:
    """Whole numbers of which none recurs, as far as its first few show."""
    kind = kind_of(vector)
    if kind is None or not kind.is_discrete(vector) or len(vector) < FEWEST_ROWS:
        return False
    head = kind.positions(vector)[:FEWEST_ROWS].tolist()
    return len(set(head)) == FEWEST_ROWS and all(type(e) is int and e < len(vector) for e in head)


def select(op: Op, value: Any, own: Lineage | None, keys: Sequence[Key]) -> Lineage | None:
    """The lineage of `op.result`, which is `value[keys]`."""
    shape = shape_of(value)
    own = None if is_empty(own) else own
    if not keys:
        return own
    if op.name == "getitem" and (of_nodes := graphs.looked_up(own, keys[0].lineage, op)):
        return of_nodes
    if own is not None and own.rows is None and reducing.are_weights(own.ancestry):
        if keys[0].lineage is None and is_array(keys[0].value) and op.name == "getitem":
            keys = [keys[0]._replace(lineage=op.rows(op.args[1])), *keys[1:]]
    if _is_lookup(keys, shape, own):
        assert keys[0].lineage is not None
        return choices.looked_up(own, keys[0].lineage, op.result)
    is_named = len(shape) == 1 and keys[0].lineage is not None and keys[0].lineage.rows is None
    # `order[j]` is a position, which would pass its made-up row on to whatever it picks.
    if own is None and len(shape) == 1 and type(keys[0].value) is int:
        is_named = is_named or _are_positions(value)
    # A sparse matrix that was made of pairs has a row for each user.
    is_of_pairs = bool(own and own.over and own.ancestry.origin and hasattr(value, "nnz"))
    is_new = own is not None and (is_of_pairs or is_data_set(own, shape, keys[0].value))
    if is_new or (own is None and not is_named):
        own = sources.adopted(value, own, op.site)
    if own is None or own.rows is None or own.ancestry.scores:
        return from_summary(op, own, keys)
    return _from_rows(op, own, keys, shape)


def from_summary(op: Op, own: Lineage | None, keys: Sequence[Key]) -> Lineage | None:
    of_scores = own is not None and bool(own.ancestry.scores)
    learned = choices.by_key((key.lineage for key in keys), op.site, columns=not of_scores)
    if own is None:
        return decided(None, learned)
    order = own.ancestry.order
    if of_scores and all(getattr(key.value, "ndim", 1) == 1 for key in keys):
        own = score_tables.taken(own, op.subject, tuple(key.value for key in keys)) or own
    if own.columns and len(keys) == 2 and not is_whole(keys[1].value):
        own = with_columns(own, keys[1].value, op)
    lineage = own if shape_of(op.result) else containers.picked(own, op.result)
    key = keys[0].value
    if (op.site.literal and type(key) is int) or (type(key) is slice and (key.start or key.stop)):
        return decided(choices.top(lineage, order), learned)
    by = keys[0].lineage
    if by is not None and by.ancestry.order and is_array(key):
        # Sorted by someone else's ranking: nothing is chosen until the head is taken.
        return lineage.mapped(lambda ancestry: ancestry._replace(order=by.ancestry.order)).plus(
            decisions_in(learned)
        )
    return decided(lineage, learned)


def with_columns(own: Lineage, key: Any, op: Op) -> Lineage:
    if own.columns is None:
        is_edge = own.axis == 1 and any(column.is_node for column in own.ancestry.origin)
        if own.ancestry.role or own.ancestry.scores or is_edge:
            return own.bare(site=own.site, counted=own.counted)
        return own.bare(ancestry=new_column(own.ancestry, same_row=False), site=op.site)
    if type(key) is int:
        return own.but(ancestry=own.columns[key], names=None)
    positions = (
        range(len(own.columns))[key] if type(key) is slice else np.arange(len(own.columns))[key]
    )
    return own.but(columns=tuple(own.columns[at] for at in positions), names=None, site=op.site)


def _from_rows(op: Op, own: Lineage, keys: Sequence[Key], shape: Sequence[int]) -> Lineage:
    assert own.rows is not None
    result_shape = shape_of(op.result)
    row_key = keys[own.axis] if own.axis != ONE_ROW else Key(0, None)
    others = [key for axis, key in enumerate(keys) if axis != own.axis]
    if any(
        key.value is row_key.value and is_array(key.value) and key.value.ndim > 1 for key in others
    ):
        return Lineage(own.ancestry, over=own.rows)

    lineage, paired = own, [k for k in others if k.lineage and k.lineage.rows is not None]
    if any(not is_whole(key.value) for key in others):
        by_column = len(others) == 1 and own.axis <= 0 and not paired
        flat = own if by_column and getattr(others[0].value, "ndim", 1) == 1 else own.bare()
        lineage = with_columns(flat, others[-1].value, op)
    learned = merge_all(
        [
            # One row that is picked by its position is looked up, and not split off.
            choices.by_key([row_key.lineage], op.site, columns=type(row_key.value) is int),
            choices.by_key(
                [] if paired else [key.lineage for key in others], op.site, columns=True
            ),
        ]
    )
    if own.axis != ONE_ROW:
        lineage = _rows_at(op, lineage, keys, result_shape)
        if not is_whole(row_key.value):
            lineage = choices.counted(lineage, [row_key.lineage])
            lineage = _by_cells(op, lineage, own, row_key)
    if paired:
        # `probabilities[range(n), labels]`
        pairs = [(op.result, lineage), *((op.result, key.lineage) for key in paired)]
        lineage = algebra.combine("gather", pairs, op.result, op.site) or lineage
    return lineage.plus(learned)


def _by_cells(op: Op, taken: Lineage, own: Lineage, key: Key) -> Lineage:
    """The rows that a mask of data has kept, or that a column of positions has looked up."""
    by = key.lineage
    if by is None or by.rows is None or by.ancestry.role or taken.rows is None:
        return taken
    if not is_array(key.value) or key.value.ndim != 1:
        return taken
    if _is_mask(key.value):
        lookups.note_filter(taken, own, by.ancestry, op.site)
    elif len(by.rows) == len(taken.rows) and taken.columns is None:
        return taken.plus(lookups.moved(by.rows, taken.rows.ids, taken.ancestry.origin, op.site))
    return taken


def _rows_at(op: Op, own: Lineage, keys: Sequence[Key], result_shape: Sequence[int]) -> Lineage:
    assert own.rows is not None
    key = keys[own.axis].value
    if type(key) is int and type(own.detail) is Batches and not own.axis:
        return row_at(own, key)
    if type(key) is int:
        return own.but(rows=own.rows.take(key), axis=ONE_ROW, index=None)
    if is_array(key) and key.ndim > 1:
        if key.shape[1] > 1:
            return windows(own, key[:, -1], key.shape[1], op)
        key = key.ravel()
    rows = own.rows.take(key, op.site)
    if is_array(key) and key.dtype != bool and len(rows) > len(own.rows):
        rows = assembly.with_copies(rows, op.site)
    earlier = keys[: own.axis + 1]
    axis = sum(k.new_axes + (type(k.value) is not int) for k in earlier) - 1
    if axis >= len(result_shape) or result_shape[axis] != len(rows):
        axis = list(result_shape).index(len(rows)) if len(rows) in result_shape else 0
    if rows is own.rows and axis == own.axis:
        return own
    return own.but(rows=rows, axis=axis, index=None)


def windows(own: Lineage, ends: Any, width: int, op: Op) -> Lineage:
    """Each row of the result is `width` consecutive rows of `own`, up to a position in `ends`."""
    assert own.rows is not None
    rows = Rows(own.rows.ids[ends], own.rows.picked, (Window(own.rows, width, op.site),))
    return Lineage(new_column(own.ancestry, same_row=False), rows=rows)
