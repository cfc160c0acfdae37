"""Audit a manifest: a table with a row for each window."""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from caulk.core.errors import InputError, closest
from caulk.core.plaintext import plural
from caulk.core.report import Finding, Location
from caulk.data.intervals import Array
from caulk.data.lengths import parse_length
from caulk.splits.arguments import needed_ids
from caulk.splits.audit import audit, check_demands, id_doubts
from caulk.splits.checks import Demands
from caulk.splits.report import AuditReport
from caulk.splits.rows import Rows
from caulk.splits.sides import SIDES, side_codes
from caulk.splits.wording import listing
from caulk.tables import Table

ROLES = ("split", "subject", "session", "recording", "start", "end")


def audit_manifest(
    table: Table,
    columns: Mapping[str, str],
    *,
    paradigm: str | None,
    gap: str | None,
    groups: Sequence[str],
    time_order: bool,
    ignored: Sequence[str],
) -> AuditReport:
    """`columns` has the roles whose column the user named; those must be in the table."""
    needed = {"split", *columns, *needed_ids(paradigm)}
    has_windows = any(role in columns or table.get(role) for role in ("start", "end"))
    if has_windows or ((gap is not None or time_order) and "time" not in columns):
        needed |= {"start", "end"}
    found = {
        role: _find(table, columns.get(role, role), role) if role in needed else table.get(role)
        for role in (*ROLES, *(role for role in ("label", "time") if role in columns))
    }

    def ids(role: str) -> list[str] | None:
        return table.text(name) if (name := found.get(role)) else None

    sides = side_codes(table.text(str(found["split"])), table.where, ignored)
    ranges = None
    if (start := found["start"]) and (end := found["end"]):
        ranges = np.rec.fromarrays([_times(table, start), _times(table, end)])
        if ranges.dtype[0].kind == "M" and table.is_zoned(start) != table.is_zoned(end):
            raise InputError(
                f"{table.name}: only one of {start!r} and {end!r} has offsets from UTC",
                hint="name the other's zone with --timezone",
            )
    data = Rows(
        subject=ids("subject"),
        session=ids("session"),
        recording=ids("recording"),
        labels=ids("label"),
        groups={table.find(name, role="group"): table.text(name) for name in groups},
        sample_range=ranges,
        time=_times(table, time) if (time := found.get("time")) else None,
        where=table.where,
    )
    clock = data.windows or data.time
    size = None if gap is None else _gap(gap, dated=bool(clock and clock.kind != "number"))
    demands = Demands(paradigm, gap=size, time_order=time_order or "time" in columns)
    check_demands(data, demands)
    positions = {name: np.flatnonzero(sides == code) for code, name in enumerate(SIDES)}
    if not len(positions["validation"]):
        del positions["validation"]
    report = audit(data, positions, demands, id_doubts(data, list(positions.values())))

    notes = [*table.notes, *_near_misses(table, found, groups), *report.notes]
    if left_out := int((sides < 0).sum()):
        notes.append(f"{plural(left_out, 'row')} left out by --ignore-split.")
    return report.replace(
        findings=[_located(finding, table) for finding in report.findings],
        # Each row of a manifest has one side, so finding none on two proves nothing.
        checked=[rule for rule in report.checked if rule != "shared-row"],
        notes=notes,
    )


def _find(table: Table, name: str, role: str) -> str:
    try:
        return table.find(name, role=role)
    except InputError as error:
        raise InputError(error.message, f"{error.hint} (--{role} names the column)") from None


def _times(table: Table, column: str) -> Array:
    times = table.times(column)
    # The rounding to forgive is that of the type in which the file stored them.
    narrow = str(getattr(table.cells[column], "dtype", "")) == "Float32"
    return times.astype(np.float32) if narrow else times


def _gap(text: str, *, dated: bool) -> Any:
    gap = parse_length(text)
    if dated and isinstance(gap, int | float):
        gap = parse_length(f"{text}s")
    if gap is None or text.lstrip().startswith("-"):
        raise InputError(
            f"--gap {text!r} is not a length of time",
            hint="give a number from 0; with datetimes it may end in ms, s, min, h, d or w",
        )
    if isinstance(gap, datetime.timedelta) and not dated:
        raise InputError(
            f"--gap {text!r} has a unit, and the times are plain numbers",
            hint="give a number in the same unit as they are",
        )
    return int(gap) if isinstance(gap, float) and gap.is_integer() else gap


def _near_misses(table: Table, found: Mapping[str, str | None], groups: Sequence[str]) -> list[str]:
    """Say so if a column that would have been checked seems to be there under another name."""
    unused = [name for name in table.columns if name not in {*found.values(), *groups}]
    notes = []
    for role in ROLES:
        alike = (name for name in unused if role in name.casefold())
        if not found[role] and (likely := next(alike, None) or closest(role, unused)):
            notes.append(f"There is no {role} column; if it is {likely!r}, name it with --{role}.")
    return notes


def _located(finding: Finding, table: Table) -> Finding:
    """The finding with the file's own row numbers, in place of positions from 0."""
    if not (positions := finding.evidence.get("rows")):
        return finding
    rows = [int(table.rows[position]) for position in positions]
    notes = [
        *finding.evidence.get("notes", ()),
        f"rows: {listing(rows, finding.evidence['rows_total'])}",
    ]
    return dataclasses.replace(
        finding,
        locations=[Location("cause", table.name, rows[0])],
        evidence={**finding.evidence, "rows": rows, "notes": notes},
    )
