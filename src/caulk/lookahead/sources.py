"""The user's tables, and the part that each column plays: clock, key or payload."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from caulk.core.errors import InputError, did_you_mean
from caulk.lookahead.clocks import Clock, read_clock
from caulk.lookahead.columns import Column, codes_in, identifies
from caulk.lookahead.frames import Frame
from caulk.lookahead.wrapping import wrap
from caulk.tables.cells import is_missing_word

_ID = re.compile(r"(?i:(^|[_ .])(id|key|uuid|sku))$|[a-z](Id|ID)$|(?i:^id_)")
_DATE = re.compile(r"\s*\d{1,4}[-/.]\d\d?[-/.]\d")
_MOST_KEY_CANDIDATES = 5
_SPARSEST_GRID = 20


@dataclass(eq=False)
class SourceTable:
    name: str
    frame: Frame
    clock_name: Hashable = None
    clock: Clock | None = None
    keys: set[Hashable] = field(default_factory=set)
    """Columns that rows are joined or identified by. Made-up values in them would break joins."""
    primary: Sequence[Hashable] = ()
    """The keys that, with the clock, identify a row, if any do."""
    row_times: set[Hashable] = field(default_factory=set)
    """Other columns than the clock that the output's row time may come from."""

    @property
    def payload(self) -> list[Hashable]:
        return [n for n in self.frame.names if n != self.clock_name and not self._is_clock(n)]

    def _is_clock(self, name: Hashable) -> bool:
        if self.clock is None or name not in self.frame.levels:
            return False
        ours, theirs = self.frame.column(self.clock_name), self.frame.column(name)
        return bool(np.array_equal(ours.values, theirs.values))

    @functools.cached_property
    def other_times(self) -> dict[Hashable, Clock]:
        """Times beside the clock, such as when the event happened."""
        found = {}
        for name in self.payload:
            column = self.frame.column(name)
            text = next((it for it in column.labels if not is_missing_word(str(it))), None)
            if column.kind == "time" or (isinstance(text, str) and _DATE.match(text)):
                with contextlib.suppress(InputError):
                    found[name] = read_clock(column, str(name))
        return found


def read_sources(sources: Any, timestamps: Any) -> dict[str, SourceTable]:
    if not isinstance(sources, Mapping) or not sources:
        raise InputError("sources must map names to frames", hint='such as {"orders": orders}')
    if not isinstance(timestamps, Mapping):
        raise InputError(
            "timestamps must map each source to its clock", hint='such as {"orders": "created_at"}'
        )
    for name in timestamps:
        if name not in sources:
            hint = did_you_mean(name, sources)
            raise InputError(f"timestamps names {name!r}, which is not a source", hint=hint)
    read = {}
    for name, data in sources.items():
        if name not in timestamps:
            raise InputError(
                f"timestamps does not name the source {name!r}",
                hint="give the column that says when a row became known, or None if it has none",
            )
        source = read[name] = SourceTable(name, wrap(data, f"the source {name!r}"))
        if (column := timestamps[name]) is not None:
            source.clock_name = source.frame.find(column, "the clock", f"the source {name!r}")
            source.clock = read_clock(
                source.frame.column(source.clock_name), f"the clock {name}.{column}"
            )
    return read


def find_keys(sources: Mapping[str, SourceTable], identity: Collection[Hashable]) -> None:
    """Fill in each source's keys. `identity` names the columns that identify an output row."""
    for source in sources.values():
        others = [other for other in sources.values() if other is not source]
        shared = {name for other in others for name in other.frame.names}
        source.keys = {
            name
            for name in source.payload
            if name in identity
            or (_can_be_key(source.frame.column(name)) and _ID.search(str(name)))
        }
        source.primary = _primary_key(source, shared)
        source.keys.update(source.primary)
    for source, other in itertools.permutations(sources.values(), 2):
        targets = [*other.primary, *([other.clock_name] if other.clock else [])]
        for name in source.payload:
            column = source.frame.column(name)
            if name in source.keys or not _can_be_key(column):
                continue
            if name in targets or any(_refers(column, other.frame.column(t)) for t in targets):
                source.keys.add(name)


def _can_be_key(column: Column) -> bool:
    if column.kind == "float":
        # pandas stores whole-number ids as floats once one of them is missing.
        values = column.values[~column.null]
        return bool(column.null.any() and (values == np.round(values)).all())
    return column.kind != "bool"


def _primary_key(source: SourceTable, shared: Collection[Hashable]) -> Sequence[Hashable]:
    frame, rows = source.frame, len(source.frame)
    named = [name for name in source.payload if name in source.keys]
    for name in named:
        if frame.column(name).distinct == rows:
            return [name]
    if rows < 3:
        return named
    candidates = [name for name in source.payload if _can_be_key(frame.column(name))]
    candidates.sort(key=lambda name: (name not in named, name not in shared))
    candidates = candidates[:_MOST_KEY_CANDIDATES]
    time = [frame.column(source.clock_name)] if source.clock else []
    if time and time[0].distinct == rows:
        return [n for n in candidates if n in shared and _is_serial(frame.column(n))][:1]
    for size, base in itertools.product((1, 2, 3), (time, []) if time else ([],)):
        for names in itertools.combinations(candidates, size):
            columns = [*base, *map(frame.column, names)]
            cells = math.prod(column.distinct for column in columns)
            # Enough columns of anything are unique together, but only keys fill their grid.
            is_grid = cells <= _SPARSEST_GRID * rows or set(names) <= set(named)
            if cells >= rows and is_grid and identifies(columns, rows):
                return names
    return ()


def _is_serial(column: Column) -> bool:
    return column.distinct == len(column)


def _refers(column: Column, target: Column) -> bool:
    """Whether `column` looks like a reference to `target` under another name."""
    if column.kind != target.kind or column.distinct < max(3, target.distinct / 2):
        return False
    return bool((codes_in(target, column)[column.groups[1]] >= 0).mean() >= 0.9)
