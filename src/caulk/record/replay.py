"""What `caulk fix` tells one of its runs, and what that run tells it about the calls."""

from __future__ import annotations

import json
import os
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from caulk.record.rows import RowSet
from caulk.record.schema import Place

Spot = tuple[tuple[str, int, int], int]
"""The line of an expression, and its number in the file."""


def spot_of(place: Place) -> Spot:
    return place.key, place.number


class Rows(NamedTuple):
    """Positions in the source of this name and length."""

    name: str
    length: int
    positions: RowSet


@dataclass(frozen=True)
class Changes:
    """How a replay differs from the run as it was written."""

    learners: frozenset[Spot] = frozenset()
    """Calls that are not to see the withheld rows."""
    judges: frozenset[tuple[Spot, Spot | None]] = frozenset()
    """Likewise for scores that feed a choice, each with its caller."""
    names: frozenset[str] = frozenset()
    """Those of the learners. One that has only withheld rows takes the rows of its namesake."""
    columns: frozenset[str] = frozenset()
    """No model is to see these, nor what was made of them."""
    hides_label: bool = False
    split_by: tuple[str, str | None] | None = None
    """`group` or `time`, and the column. Without a column, time is the order of the rows."""

    def __or__(self, other: Changes) -> Changes:
        return Changes(
            self.learners | other.learners,
            self.judges | other.judges,
            self.names | other.names,
            self.columns | other.columns,
            self.hides_label or other.hides_label,
            self.split_by or other.split_by,
        )


class Plan(NamedTuple):
    changes: Changes = Changes()
    withheld: tuple[Rows, ...] = ()

    def save(self, folder: str) -> None:
        Path(folder, "plan").write_bytes(pickle.dumps(self))

    @staticmethod
    def load(folder: str) -> Plan:
        plan: Plan = pickle.loads(Path(folder, "plan").read_bytes())
        return plan


class Argument(NamedTuple):
    form: str
    """`pandas`, `array`, `sparse` or `list` for data, and else the name of its class."""
    length: int | None


class Call(NamedTuple):
    """The first execution of a call."""

    spot: Spot
    name: str
    receiver: Argument | None
    arguments: tuple[Argument, ...]

    def save(self, folder: str) -> None:
        with open(os.path.join(folder, "calls"), "a") as file:
            file.write(json.dumps(self) + "\n")

    @staticmethod
    def load_all(folder: str) -> dict[Spot, Call]:
        path, found = Path(folder, "calls"), dict[Spot, Call]()
        for line in path.read_text().splitlines() if path.exists() else ():
            ((file, cell, row), number), name, receiver, arguments = json.loads(line)
            spot, given = ((file, cell, row), number), tuple(Argument(*a) for a in arguments)
            found.setdefault(spot, Call(spot, name, receiver and Argument(*receiver), given))
        return found
