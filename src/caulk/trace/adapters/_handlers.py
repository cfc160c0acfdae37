"""What the adapters of all libraries have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from caulk.trace.flow import containers, copies, output
from caulk.trace.flow.kinds import Kind
from caulk.trace.flow.operation import Handler, Held, Op, handler
from caulk.trace.flow.table import is_empty
from caulk.trace.model.lineage import Lineage


def register(function: Handler, prefixes: Sequence[str], names: str) -> None:
    handler(*(f"{prefix}.{name}" for prefix in prefixes for name in names.split()))(function)


def nothing(op: Op) -> None:
    """For calls that give only vocabulary or form, such as unique values or an empty array."""


def run_plain(op: Op) -> None:
    """The user's functions need no hooks during this call, which is described as a whole."""
    op.quiet = lambda name: True


def gathered(op: Op, pairs: Iterable[Held]) -> list[Held]:
    """Each value with the lineage of the array that it would make, or `None` if that is empty."""
    found = ((value, containers.gather(value, each, op.site)) for value, each in pairs)
    return [(value, None if is_empty(each) else each) for value, each in found]


def dumped(op: Op) -> None:
    """`dump(value, file)`."""
    value = op.argument(0)
    output.show([(value, op.lineage(value))], op.site)
    copies.save(op, op.argument(1, op.kwargs.get("file")), value)


def loaded(op: Op) -> Lineage | None:
    """`load(file)`."""
    return copies.load(op, op.argument(0), op.result)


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
