"""The public perturbations. Each returns a copy, of the type that it was given."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeVar, cast

import numpy as np

from caulk.core.errors import InputError
from caulk.lookahead.clocks import Clock, read_clock, read_length, read_moment, shift
from caulk.lookahead.frames import Frame
from caulk.lookahead.wrapping import wrap

F = TypeVar("F")


def _open(frame: Any, column: Hashable) -> tuple[Frame, Hashable, Clock]:
    table = wrap(frame, "the frame")
    name = table.find(column, "the clock", "the frame")
    return table, name, read_clock(table.column(name), f"the clock {column!r}")


def delay(frame: F, column: Hashable, by: Any) -> F:
    """Make every row known later. `by` is a timedelta, or a number for a clock of numbers."""
    table, name, clock = _open(frame, column)
    return cast(F, table.replace({name: shift(table, name, clock, read_length(by))}).fresh())


def advance(frame: F, column: Hashable, by: Any) -> F:
    """Make every row known earlier: look-ahead on purpose, to measure what a leak is worth."""
    return delay(frame, column, -read_length(by))


def use_column(frame: F, column: Hashable, other: Hashable = None, *, source: Hashable = None) -> F:
    """Take the clock from the column `other`, for which `source` is leakprobe's name."""
    if (other is None) == (source is None):
        raise InputError("use_column needs one other column", hint="name it as the third argument")
    table = wrap(frame, "the frame")
    name = table.find(column, "the clock", "the frame")
    donor = table.find(source if other is None else other, "the column", "the frame")
    return cast(F, table.replace({name: table.gathered(donor, np.arange(len(table)))}).fresh())


def truncate(frame: F, column: Hashable, cutoff: Any) -> F:
    """Keep the rows that are known at or before `cutoff`, which those with no time are not."""
    table, _, clock = _open(frame, column)
    keep = clock.known
    if keep.any():
        keep = keep & ~clock.after(read_moment(cutoff, clock, "cutoff", f"the clock {column!r}"))
    return cast(F, table.take(np.flatnonzero(keep)).fresh())


def shuffle(frame: F, column: Hashable, seed: int = 0) -> F:
    """Permute each column but the clock, which is `None` for a table that has none."""
    table = wrap(frame, "the frame")
    clock = None if column is None else table.find(column, "the clock", "the frame")
    random = np.random.default_rng(seed)
    changes = {
        name: table.gathered(name, random.permutation(len(table)))
        for name in table.columns
        if name != clock
    }
    return cast(F, table.replace(changes).fresh())
