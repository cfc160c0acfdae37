"""What the adapters of all libraries have in common."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from caulk.flow import containers, copies, given, output, reach, reducing, sources
from caulk.flow.calls import identify
from caulk.flow.events import StandIn
from caulk.flow.kinds import Kind
from caulk.flow.operation import HANDLERS, Handler, Held, Op, handler
from caulk.flow.table import is_empty, lookup, put
from caulk.lineage.influences import NOTHING, Learned, Unknown, merged
from caulk.lineage.values import Lineage

_ACROSS_ROWS = ("scale", "rankdata", "winsorize")
_PICK_ROWS = ("sheet_name", "key", "nrows", "n_rows", "max_rows", "skipfooter", "filters", "where")
_SKIP_ROWS = ("skiprows", "skip_rows", "skip_header", "skip_rows_after_header")


def register(function: Handler, prefixes: Sequence[str], names: str) -> None:
    handler(*(f"{prefix}.{name}" for prefix in prefixes for name in names.split()))(function)


def nothing(op: Op) -> None:
    """For calls that give only vocabulary or form, such as unique values or an empty array."""


def run_plain(op: Op) -> None:
    """The user's functions need no hooks during this call, which is described as a whole."""
    op.quiet = lambda name: True


def applied(op: Op, function: Any, columns: Lineage | None) -> Learned:
    """What comes of a library's function that another library calls, where we do not see the call.

    `columns` are given if the function gets them whole, and not one cell or row at a time.
    """
    if reach.is_users_function(function) or not callable(function):
        return NOTHING
    learned = given.inherited(
        each for _, each in reach.tracked([(function, lookup(function))], op.site, 3)
    )
    callee = identify(function)[0]
    library = (callee.module or str(getattr(callee.owner, "__module__", ""))).partition(".")[0]
    if columns is None or columns.rows is None or columns.ancestry.role:
        return learned
    if library in HANDLERS.libraries or library in sys.stdlib_module_names:
        if callee.name in _ACROSS_ROWS or callee.name.endswith(("zscore", "_scale", "_transform")):
            return merged(learned, reducing.statistic(columns, op.site, f"{callee.name}()").learned)
        return learned
    step = Unknown(op.place, f"{callee.name}()", columns.rows.set)
    step.per_row, step.uses = True, columns.ancestry.origin
    return {**learned, step: None}


def gathered(op: Op, pairs: Iterable[Held]) -> list[Held]:
    """Each value with the lineage of the array that it would make, or `None` if that is empty."""
    found = ((value, containers.gather(value, each, op.site)) for value, each in pairs)
    return [(value, None if is_empty(each) else each) for value, each in found]


def dumped(op: Op) -> None:
    """`dump(value, file)`."""
    value = op.argument(0)
    output.show([(value, op.lineage(value))], op.site)
    copies.save(op, op.argument(1, op.kwargs.get("file")), value)


def _part_read(op: Op) -> str:
    """The options that pick some of a file's rows, as text."""
    options = {name: op.argument(name) for name in (*_PICK_ROWS, *_SKIP_ROWS)}
    # A number of lines to skip is usually just the header.
    skips_rows = any(type(options[name]) not in (int, type(None)) for name in _SKIP_ROWS)
    picks_rows = any(options[name] is not None for name in _PICK_ROWS)
    return repr(options) if picks_rows or skips_rows else ""


def loaded(op: Op) -> Lineage | None:
    """`load(file)`."""
    return copies.load(op, op.argument(0), op.result, _part_read(op))


def regrouped(op: Op, own: Lineage) -> Lineage:
    """The cells of `own` in other rows, which become a new source if they are split.

    That source would hide which of its rows an earlier statistic had learned from.
    """
    if own.learned and not (own.ancestry.role or own.ancestry.scores):
        return sources.lost(op.result, [own], op.site, f"{op.name}()")
    return Lineage(own.ancestry, over=own.rows)


class Helper(Kind):
    """A type that has no rows of its own, and whose items and attributes have no lineage."""

    is_data = False

    def getitem(self, op: Op) -> Lineage | None:
        return None

    def getattr(self, op: Op) -> Lineage | None:
        return None


class Accessor(Helper):
    """`str`, `dt` and the like, which stand for their series."""

    def __init__(self, has_its_rows: Callable[[Any], bool]) -> None:
        self._has_its_rows = has_its_rows

    def getitem(self, op: Op) -> Lineage | None:
        return op.inputs[0] if self._has_its_rows(op.result) else None

    getattr = getitem


def stand_in(lineage: Lineage | None) -> StandIn:
    """Carries `lineage` where the data that has it is not one object, or is not at hand."""
    made = StandIn()
    if lineage is not None:
        put(made, lineage)
    return made
