"""Places in the user's code, with what the rewriter knows about each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from caulk.core.report import Location

Operand = tuple[dict[Any, Any], Any] | None
"""Where to look for the lineage of a value that cannot carry its own: a dict and a key."""

SITES: list[Site] = []
HOOKED: list[bool] = []
"""For each loop or function, whether its instrumented body runs, and not its plain twin."""
LAST_RESULTS: dict[int, Any] = {}
"""The slot of the value that each expression produced last."""


class Unit(NamedTuple):
    """A file or notebook cell."""

    file: str
    cell: int | None
    lines: Sequence[str]


class Site:
    """One instrumented expression or statement. Most fields apply to a few kinds only."""

    __slots__ = (
        *("unit", "line", "guards", "index", "name", "function", "operands", "keywords"),
        *("receiver", "literal", "pattern", "targets", "counters", "names", "slots", "owner"),
        *("local", "can_cool", "route", "place", "noted", "open", "decision", "cursor", "text"),
        *("passes", "idle_passes", "last_touch", "last_event", "last_novelty", "steady"),
        "exhausted",
    )

    def __init__(self, unit: Unit, line: int, guards: tuple[Site, ...] = ()) -> None:
        self.unit = unit
        self.line = line
        self.guards = guards
        """The branches and loops that it lies under."""
        self.index = len(SITES)
        SITES.append(self)
        HOOKED.append(True)

        self.name = ""
        self.function: Any = None
        self.operands: Sequence[Operand] = ()
        self.keywords: Sequence[str | None] = ()
        """For a call, each argument's keyword; `*` and `**` for those unpacked; else `None`."""
        self.receiver: Operand = None
        self.literal = False
        """The key of this subscript is written out, as in `ranking[0]`."""
        self.pattern: Any = None
        self.targets: Sequence[tuple[dict[Any, Any], str]] = ()
        """The names that the arms of this branch, or the body of this loop, may assign."""
        self.counters: Sequence[tuple[dict[Any, Any], str]] = ()
        self.names: Sequence[str] = ()
        self.slots: Any = None
        """For a function, the slots of its names."""
        self.owner: Site | None = None
        """The loop that a `break` leaves, or the first test of an `elif` chain."""
        self.local = False
        self.can_cool = True

        # What follows changes as the code runs.
        self.route: Any = None
        """For a call, where the last one went."""
        self.place = Place(self)
        """The last chain of calls that led here."""
        self.noted: Any = None
        self.open: Any = None
        self.decision: Any = None
        self.cursor: Any = None
        self.text: Any = None
        """For a loop over the words of one row, the lineage of that row."""
        self.passes = self.idle_passes = 0
        self.last_touch = self.last_event = self.last_novelty = -1
        self.steady = self.exhausted = False

    def __repr__(self) -> str:
        return str(self.location(""))

    @property
    def key(self) -> tuple[str, int, int]:
        return self.unit.file, self.unit.cell or 0, self.line

    def location(self, role: str) -> Location:
        lines = self.unit.lines
        code = lines[self.line - 1] if 0 < self.line <= len(lines) else None
        return Location(role, self.unit.file, self.line, self.unit.cell, code)


class Place(NamedTuple):
    """A site, and the calls that led to it, innermost first."""

    site: Site
    callers: tuple[Site, ...] = ()

    @property
    def caller(self) -> Site | None:
        return next((site for site in self.callers if site.key != self.site.key), None)
