"""Kinds of data, such as arrays and frames. A library's module registers its own."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from typing import Any

from caulk.core.lazy import np
from caulk.flow.calls import Callee, CallTable
from caulk.lineage.influences import Column
from caulk.lineage.rows import UNFILLED, Batches, Rows
from caulk.lineage.values import ONE_ROW, Ancestry, Lineage

MOST_COLUMNS = 2048
FEWEST_ROWS = 20
"""Anything shorter that is new to us is more likely a setting than data."""
LONG_PART = 10_000
"""Beside a list too long to follow, anything longer than this may be a part of that list."""
SEQUENCES = (list, tuple)
CONTAINERS = (list, tuple, dict, set)


class Kind:
    """How to read one family of types. The methods may call the library's own, never the user's.

    `op` is an `operation.Op`, whose class is built on this module.
    """

    is_data = True
    """False for helpers, such as a grouping, that have no rows of their own."""
    is_table = False
    """One that turns up from nowhere is a source at once."""

    def shape(self, value: Any) -> tuple[int, ...]:
        return tuple(value.shape)

    def names(self, value: Any) -> Any:
        """The labels of the columns, if it has any."""

    def buffer(self, value: Any) -> Any:
        """The object whose memory it shares, if it is a view."""

    def is_discrete(self, value: Any) -> bool:
        return False

    def is_sparse(self, value: Any) -> bool:
        return False

    def nonzero(self, value: Any) -> Any:
        """The positions of its cells that are not zero, with a line for each axis."""
        return np.array(self.content(value).nonzero())

    def number(self, value: Any) -> float | None:
        """Its value, if it holds just one."""
        return None

    def shown_number(self, value: Any) -> float | None:
        """Likewise where it is about to be printed, so that a wait for a device costs nothing."""
        return self.number(value)

    def fitted(self, value: Any, lineage: Lineage) -> Lineage:
        """`lineage`, made true of `value` as it is now. Unseen code may have changed it."""
        return lineage

    def take(self, value: Any, positions: Any) -> Any:
        return value[positions]

    def fingerprint(self, value: Any) -> Hashable:
        """Differs once the value has been changed in place."""
        return self.shape(value) if self.is_data else 0

    def content(self, value: Any) -> Any:
        """Its rows in a form that can be fingerprinted."""
        return value

    def positions(self, value: Any) -> Any:
        """Its content, where it is used as a subscript."""
        return self.content(value)

    def column(self, value: Any, name: str) -> Any:
        """A copy of the named column, if it has one."""

    def item(self, value: Any, lineage: Lineage, position: int) -> Lineage | None:
        """The lineage of the item that iteration yields at `position`."""
        return row_at(lineage, position)

    def held_by(self, owner: Any, value: Any) -> Lineage | None:
        """The lineage that `value` has for being part of `owner`, as a network's weights do."""
        return None

    def getitem(self, op: Any) -> Lineage | None:
        raise NotImplementedError

    def getattr(self, op: Any) -> Lineage | None:
        raise NotImplementedError

    def setitem(self, op: Any) -> None:
        """`op.args` are the target, the key and the new value. The store has yet to happen."""

    def setattr(self, op: Any) -> None:
        pass

    def operated(self, op: Any) -> Lineage | None:
        """The lineage of an operator's result, where that only describes work still to be done."""
        return None

    def aligned(self, op: Any, lineage: Lineage) -> Lineage:
        """The lineage of an operator's result, where the operands are not matched by position."""
        return lineage


KINDS: CallTable[Kind] = CallTable("caulk.libraries")


class _KindOfType(dict[type, Kind | None]):
    def __missing__(self, cls: type) -> Kind | None:
        found = self[cls] = KINDS.find(Callee(cls, "", "kind"))
        return found


KIND_OF = _KindOfType.fromkeys((int, float, str, bool, type(None), *CONTAINERS))
"""`kind_of`, by type and without a call, for code that runs at every operation."""


def register_kind(kind: Kind, *classes: str) -> None:
    KINDS.register(*(f"{name}.kind" for name in classes))(kind)


def kind_of(value: object) -> Kind | None:
    return KIND_OF[type(value)]


def is_data(value: object) -> bool:
    kind = KIND_OF[type(value)]
    return kind is not None and kind.is_data


def is_a(value: object, classes: type | tuple[type, ...]) -> bool:
    """`isinstance` without the look at `__class__`, which would run a proxy's code."""
    return issubclass(type(value), classes)


def state_of(value: object) -> dict[str, Any]:
    """An object's attributes, read without running any of its code."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return found if type(found) is dict else {}


_numeric: dict[type, bool] = {int: True, float: True, bool: True, complex: True}


def is_number(value: object) -> bool:
    cls = type(value)
    if cls not in _numeric:
        bases = {base.__name__ for base in cls.__mro__ or ()}
        _numeric[cls] = cls.__module__ == "numpy" and bool(bases & {"number", "bool", "bool_"})
    return _numeric[cls]


def is_scalar(value: object) -> bool:
    return value is None or issubclass(type(value), (str, bytes, slice)) or is_number(value)


def number_of(value: Any) -> float | None:
    if is_number(value):
        return None if is_a(value, complex) else float(value)
    kind = kind_of(value)
    return kind.number(value) if kind else None


def shape_of(value: Any) -> tuple[int, ...]:
    if kind := KIND_OF[type(value)]:
        return kind.shape(value) if kind.is_data else ()
    if type(value) in SEQUENCES:
        return (len(value), *(shape_of(value[0]) if value else ()))
    return (len(value),) if type(value) is range else ()


def is_edge_list(value: Any) -> bool:
    """Two lines of whole numbers, as graph libraries keep their edges. Its rows lie along them."""
    kind = kind_of(value)
    shape = shape_of(value) if kind and not kind.is_table else ()
    return bool(kind and shape[:-1] == (2,) and shape[1] >= FEWEST_ROWS and kind.is_discrete(value))


def row_at(lineage: Lineage, position: int) -> Lineage:
    """The lineage of `value[position]`."""
    if lineage.rows is None:
        return lineage.bare(over=lineage.over)
    if lineage.axis == ONE_ROW:
        columns = lineage.columns
        return lineage.bare(ancestry=columns[position]) if columns else lineage.bare()
    if lineage.axis:
        return lineage.bare(axis=lineage.axis - 1)
    if type(batches := lineage.detail) is Batches and batches.last is lineage.rows:
        size = len(batches.rows) // len(batches.last)
        start = position % len(batches.last) * size
        return lineage.bare(rows=batches.rows.take(slice(start, start + size)))
    return lineage.but(rows=lineage.rows.take(position), axis=ONE_ROW, index=None, counted=None)


def as_one_row(lineage: Lineage) -> Lineage:
    """A buffer that was filled from the cells of a single row lies within that row."""
    rows = lineage.rows
    if rows and lineage.many_rows and len(rows) > 1 and rows.last in (rows.first, UNFILLED):
        if rows.set.size == 1:
            ancestry = lineage.ancestry._replace(learned=dict.fromkeys(lineage.learned))
            return Lineage(ancestry, Rows(range(rows.set.start, rows.set.start + 1)), ONE_ROW)
    return lineage


def source_lineage(
    value: Any, rows: Rows, *, base: Ancestry, column_of: Callable[[object], Column] = Column
) -> Lineage:
    """The lineage of data that enters the run. Unless it was loaded, each column is a new one."""

    shape, kind = shape_of(value), kind_of(value)
    are_pairs = len(shape) == 2 and 2 in shape and bool(kind and not kind.is_table)
    are_pairs = are_pairs and kind is not None and kind.is_discrete(value)
    if are_pairs and kind and is_edge_list(value):
        # Two lines of positions in which none recurs are two halves of a split.
        are_pairs = (
            int(value.max()) + 1 < 2 * shape[1]
            or len(np.unique(kind.content(value))) < 2 * shape[1]
        )

    def ancestry(name: object) -> Ancestry:
        column = column_of(name)
        column.is_node = are_pairs
        return Ancestry(base.learned, base.role, (), column, frozenset((column,)), base.predictor)

    names = kind.names(value) if kind else None
    if is_edge_list(value) and len(rows) == shape[1]:
        return Lineage(ancestry(None), rows=rows, axis=1)
    if len(shape) != 2 or not 0 < shape[1] <= MOST_COLUMNS:
        return Lineage(ancestry(None), rows=rows)
    labels = range(shape[1]) if names is None else names
    return Lineage(None, rows=rows, columns=tuple(map(ancestry, labels)), names=names)


def is_users_class(cls: type) -> bool:
    """It was defined in a module that has our hooks."""
    module = cls.__module__
    return module != "builtins" and "__caulk__" in state_of(sys.modules.get(module))
