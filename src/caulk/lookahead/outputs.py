"""What identifies a row of the pipeline's output, and which of its columns are features."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from caulk.core.errors import InputError
from caulk.lookahead.columns import Column, codes_in, identifies
from caulk.lookahead.frames import Frame
from caulk.lookahead.sources import SourceTable

OUTPUT = "the output of compute"
_MOST_INFERRED = 3


@dataclass(frozen=True)
class Layout:
    time: Hashable
    """The column or level that holds the row's time, or `None`."""
    keys: Sequence[Hashable]
    inferred: bool = False
    """The keys were not given, and the index would only have told rows apart by position."""
    by_row_number: bool = False

    @property
    def identity(self) -> list[Hashable]:
        return [*([] if self.time is None else [self.time]), *self.keys]

    def features(self, frame: Frame) -> list[Hashable]:
        identity = self.identity
        return [name for name in frame.columns if name not in identity]


def read_layout(
    frame: Frame,
    row_time: Hashable,
    keys: Sequence[Hashable],
    sources: Mapping[str, SourceTable],
    declared: Collection[Hashable] | None,
) -> Layout:
    time = None if row_time is None else frame.find(row_time, "row_time", OUTPUT)
    base = [] if time is None else [time]
    if time in frame.levels and frame.numbered and not _counts_rows(sources):
        raise InputError(
            "row_time is 'index', but the output's index only numbers its rows",
            hint="name the column that holds each row's time, or set it as the index",
        )

    def unique(names: Sequence[Hashable]) -> bool:
        return identifies([frame.column(name) for name in (*base, *names)], len(frame))

    given = [name for key in keys if (name := frame.find(key, "the key", OUTPUT)) != time]
    levels = [] if frame.unnamed_index else [n for n in frame.levels if n not in (time, *given)]
    if given or (base and not levels and unique([])):
        return Layout(time, given if not levels or unique(given) else [*given, *levels])
    if levels and (time is None or unique(levels) or not unique([])):
        if unique(levels):
            return Layout(time, levels)
    elif levels:
        return Layout(time, [])
    candidates = [
        name
        for position, name in enumerate(n for n in frame.columns if n != time)
        if _may_identify(name, frame.column(name), position, sources, declared)
    ]
    for count in range(1, min(len(candidates), _MOST_INFERRED) + 1):
        if unique([*levels, *candidates[:count]]):
            return Layout(time, [*levels, *candidates[:count]], inferred=True)
    if base or levels:
        return Layout(time, levels)
    return Layout(None, frame.levels, by_row_number=True)


def _counts_rows(sources: Mapping[str, SourceTable]) -> bool:
    return any(source.clock and source.clock.axis == "number" for source in sources.values())


def _may_identify(
    name: Hashable,
    column: Column,
    position: int,
    sources: Mapping[str, SourceTable],
    declared: Collection[Hashable] | None,
) -> bool:
    """Whether a column looks like a key: handed through from a source, or leading the output."""
    if column.kind in ("bool", "duration") or column.null.all():
        return False
    if column.kind == "float":
        values = column.values[~column.null]
        if position or (values != values.round()).any():
            return False
    for source in sources.values():
        if name in source.frame.names:
            return bool((codes_in(source.frame.column(name), column) != -2).all())
    undeclared = declared is not None and name not in declared
    return position == 0 and column.kind != "float" and (column.kind != "int" or undeclared)
