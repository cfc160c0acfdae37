"""Read simulation runs from records, frames or files, and join them to their metadata."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import os
from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from caulk.core.errors import InputError
from caulk.data.intervals import Array
from caulk.splits.columns import frame_columns, is_missing
from caulk.splits.ids import Ids
from caulk.splits.sides import side_codes
from caulk.splits.windows import read_times
from caulk.tables import Table, as_text, read_table


@dataclass(frozen=True)
class RunMeta:
    """One simulation run: its side, the closed interval that it simulates, and when it ran."""

    run_id: Any
    split: str
    sim_start_s: float
    sim_end_s: float
    dt_s: float | None = None
    run_started_at: datetime.datetime | str | float | None = None


FIELDS = tuple(field.name for field in dataclasses.fields(RunMeta))
_NEEDED = {"sim_start_s": "--start", "sim_end_s": "--end"}


@dataclass(frozen=True)
class Runs:
    """A row for each interval of each run in the manifest. NaN is a value not given."""

    ids: Array
    run: Array
    side: Array
    start: Array
    end: Array
    step: Array
    started: Array
    """The rank of the wall-clock start."""
    listed: tuple[Array, Array]
    """The run and side of every manifest row, with or without metadata."""
    without_metadata: list[Any]
    unlisted: list[Any]
    notes: list[str]


def as_table(source: Any, name: str) -> Table:
    if isinstance(source, str | os.PathLike):
        return read_table(source, expect=FIELDS)
    columns = list(source.values()) if isinstance(source, Mapping) else frame_columns(source)
    if columns is not None and not any(isinstance(it, Sized) and len(it) for it in columns):
        source = []
    elif columns is not None:
        return read_table(source, expect=FIELDS, name=name)
    if not isinstance(source, Iterable):
        raise InputError(f"{name} must be RunMeta records or a frame, not {source!r:.60}")
    records = list(source)
    if records and all(isinstance(record, Mapping) for record in records):
        return read_table(records, expect=FIELDS, name=name)
    for row, record in enumerate(records):
        if hasattr(record, "run_id"):
            continue
        if not isinstance(record, tuple | list) or not 4 <= len(record) <= len(FIELDS):
            raise InputError(f"{name}, row {row}: {record!r:.60} is not a RunMeta")
        records[row] = RunMeta(*record)
    cells = {field: [getattr(record, field, None) for record in records] for field in FIELDS}
    return Table(name, cells, range(len(records)))


def read_runs(manifest: Table, metadata: Table | None, columns: Mapping[str, str]) -> Runs:
    """`columns` gives the name of each field whose column is not named after it."""
    tables = [manifest] if metadata is None else [manifest, metadata]
    keys = [
        _run_ids(table, table.find(columns.get("run_id", "run_id"), role="run id"))
        for table in tables
    ]
    if len({type(key) for listed in keys for key in listed}) > 1:
        # One file may store 7 as a number, and the other as text.
        keys = [[as_text(key).strip() for key in listed] for listed in keys]
    ids = Ids.read([key for listed in keys for key in listed], "run")
    listed, described = ids.codes[: len(manifest)], ids.codes[len(manifest) :]
    split = manifest.find(columns.get("split", "split"), role="split")
    sides = side_codes(manifest.values(split), manifest.where)

    def column(field: str) -> tuple[Table, str] | None:
        name = columns.get(field, field)
        for table in reversed(tables):
            if found := table.get(name):
                return table, found
        if field not in _NEEDED and field not in columns:
            return None
        try:
            return tables[-1], tables[-1].find(name)
        except InputError as error:
            if field in columns:
                raise
            other_table = "give METADATA, or " if metadata is None else ""
            hint = f"{other_table}name it with {_NEEDED[field]}; {error.hint}"
            raise InputError(error.message, hint) from None

    if metadata is None:
        own, theirs = np.arange(len(manifest)), np.arange(0)
    else:
        own, theirs = _join(listed, described)
    values = {}
    for field in FIELDS[2:]:
        source = column(field)
        if source is None:
            values[field] = np.full(len(own), np.nan)
            continue
        read = _wall_clock(*source) if field == "run_started_at" else _seconds(*source, field)
        values[field] = read[own if source[0] is manifest else theirs]
    start, end = values["sim_start_s"], values["sim_end_s"]
    if (reverse := end < start).any():
        at = int(reverse.argmax())
        place = manifest.where(own[at]) if metadata is None else metadata.where(theirs[at])
        raise InputError(
            f"{place}: run {ids.named(listed[own[at : at + 1]])[0]!r} ends at {end[at]:g}, "
            f"before it starts at {start[at]:g}",
            hint="sim_end_s is a time, not a duration",
        )

    pairs = (listed, sides)
    if metadata is not None and (second := metadata.get(split)):
        pairs = (ids.codes, np.r_[sides, side_codes(metadata.values(second), metadata.where)])
    in_manifest, in_metadata = (np.isin(np.arange(len(ids)), it) for it in (listed, described))
    return Runs(
        ids.labels,
        listed[own],
        sides[own],
        start,
        end,
        values["dt_s"],
        values["run_started_at"],
        pairs,
        [] if metadata is None else ids.named(in_manifest & ~in_metadata),
        ids.named(~in_manifest),
        [note for table in tables for note in table.notes],
    )


def _join(listed: Array, described: Array) -> tuple[Array, Array]:
    """Rows of the manifest and of the metadata: each metadata row with its run's first listing."""
    first = np.full(int(max(listed.max(initial=0), described.max(initial=0))) + 1, -1)
    runs, rows = np.unique(listed, return_index=True)
    first[runs] = rows
    theirs = np.flatnonzero(first[described] >= 0)
    return first[described[theirs]], theirs


def _run_ids(table: Table, column: str) -> list[Any]:
    keys = [key.strip() if isinstance(key, str) else key for key in table.values(column)]
    if (row := next((row for row, key in enumerate(keys) if is_missing(key)), None)) is not None:
        raise InputError(f"{table.where(row)}: the run has no {column}", hint="fill it in")
    return keys


def _seconds(table: Table, column: str, field: str) -> Array:
    cells = table.cells[column]
    if isinstance(cells, list) and set(map(type, cells)) <= {int, float, np.float64, type(None)}:
        seconds = np.array(cells, np.float64)
    else:
        seconds = table.times(column, allow_missing=True)
        if seconds.dtype.kind == "M":
            raise table.bad_cell(column, 0, "is a date", "give simulated time in seconds")
        seconds = seconds.astype(np.float64)
    if field == "dt_s":
        wrong, problem = (seconds < 0) | np.isinf(seconds), "is not a time step"
    else:
        wrong, problem = ~np.isfinite(seconds), "is missing (NaN) or infinite"
    if wrong.any():
        raise table.bad_cell(column, int(wrong.argmax()), problem, "give it in seconds")
    return seconds


def _wall_clock(table: Table, column: str) -> Array:
    """Each start as its rank among the starts, so that no fraction of a second is rounded away."""
    cells, times = table.cells[column], None
    if isinstance(cells, list) and not table.options.timezone:
        # ISO 8601 and datetime objects are read much sooner here than by the general reader.
        with contextlib.suppress(InputError):
            times, kind, _ = read_times(_dated(cells), table.where)
            times = times if kind == "number" else times.view("datetime64[ns]")
    if times is None:
        times = table.times(column, allow_missing=True)
    return np.where(times == times, np.unique(times, return_inverse=True)[1], np.nan)


def _dated(cells: list[Any]) -> list[Any]:
    """Times of day, such as 09:00+02:00, put on one day; anything else as it is."""
    if all(is_missing(cell) or (isinstance(cell, str) and cell[2:3] == ":") for cell in cells):
        return [None if is_missing(cell) else f"2000-01-01T{cell}" for cell in cells]
    return cells
