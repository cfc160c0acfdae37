"""Places in the user's code, with what the rewriter knows about each."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from caulk.lineage.frames import Frame, ModuleFrame, Operand
from caulk.record import schema

_MOST_STORED = 100
SITES: list[Site] = []
HOOKED: list[bool] = []
"""For each loop or function, whether its instrumented body runs, and not its plain twin."""


class Unit(NamedTuple):
    """A file or notebook cell."""

    file: str
    cell: int | None
    lines: Sequence[str]


class Named(NamedTuple):
    """A name in the body of a loop."""

    name: str
    slot: Operand
    is_read: bool
    """If not, the loop only assigns it, or stores into it."""
    attributes: Mapping[str, bool] | None
    """Likewise for each of its attributes, where it is used for nothing else."""


class _Column(Protocol):
    id: int
    name: object


def _key(column: _Column) -> object:
    """A loaded column has another id in each process that loads it."""
    return column.name if type(column.name) is str else column.id


def _in_frame(number: int, doc: str) -> Any:
    """A property of a site that each call of its function has for itself."""

    def read(site: Site) -> Any:
        return site.frame.current.get(-4 * site.index - number)

    def write(site: Site, value: Any) -> None:
        site.frame.current[-4 * site.index - number] = value

    return property(read, write, doc=doc)


class Site:
    """One instrumented expression or statement. Most fields apply to a few kinds only."""

    __slots__ = (
        *("unit", "line", "guards", "frame", "index", "number", "name", "function", "operands"),
        *("keywords", "receiver", "literal", "pattern", "targets", "counters", "names", "owner"),
        *("local", "can_cool", "route", "place", "reads", "last_line", "stored"),
    )
    noted = _in_frame(1, "The operands that have been evaluated so far.")
    open = _in_frame(2, "For a branch, the lineage of its condition.")
    cursor = _in_frame(3, "How far a loop or an assignment has got.")

    def __init__(
        self, unit: Unit, line: int, guards: tuple[Site, ...] = (), frame: Frame | None = None
    ) -> None:
        self.unit = unit
        self.line = line
        self.guards = guards
        """The branches and loops that it lies under."""
        self.frame = frame or ModuleFrame()
        self.number = 0
        """Its position among the sites of its file."""
        self.index = len(SITES)
        SITES.append(self)
        HOOKED.append(True)

        self.name = ""
        self.function: Any = None
        self.operands: Sequence[Operand | None] = ()
        self.keywords: Sequence[str | None] = ()
        """For a call, each argument's keyword; `*` and `**` for those unpacked; else `None`."""
        self.receiver: Operand | None = None
        self.literal = False
        """The key of this subscript is written out, as in `ranking[0]`."""
        self.pattern: Any = None
        self.targets: Sequence[Operand] = ()
        """The names that the arms of this branch, or the body of this loop, may assign."""
        self.counters: Sequence[Operand] = ()
        self.names: Sequence[str] = ()
        self.reads: Sequence[Named] = ()
        self.last_line = 0
        """For a `for` statement, where it ends."""
        self.owner: Site | None = None
        """The loop that a `break` leaves, or the first test of an `elif` chain."""
        self.local = False
        self.can_cool = True
        self.stored: dict[str, frozenset[object]] = {}
        """The columns that it has written, each with the keys of those that it was made from."""

        # Two caches, each checked before it is used.
        self.route: Any = None
        """For a call, where the last one went."""
        self.place = Place(self)
        """The last chain of calls that led here."""

    def __repr__(self) -> str:
        return str(self.recorded())

    @property
    def key(self) -> tuple[str, int, int]:
        return self.unit.file, self.unit.cell or 0, self.line

    def note_column(self, name: object, origin: Iterable[_Column]) -> None:
        if type(name) is str and (name in self.stored or len(self.stored) < _MOST_STORED):
            self.stored[name] = frozenset(map(_key, origin))

    def columns_made_from(self, column: _Column) -> tuple[str, ...]:
        return tuple(name for name, origin in self.stored.items() if _key(column) in origin)

    def recorded(self, callers: Sequence[Site] = ()) -> schema.Place:
        file, cell, lines = self.unit
        code = lines[self.line - 1] if 0 < self.line <= len(lines) else None
        outer = tuple(caller.recorded() for caller in callers)
        return schema.Place(file, self.line, cell, code, self.number, outer)


class Place(NamedTuple):
    """A site, and the calls that led to it, innermost first."""

    site: Site
    callers: tuple[Site, ...] = ()

    @property
    def caller(self) -> Site | None:
        return next((site for site in self.callers if site.key != self.site.key), None)


NOWHERE = Site(Unit("<unknown>", None, ()), 1)
"""Stands in where no line of the user's is running."""
