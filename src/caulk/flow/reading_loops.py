"""Totals and maxima that a loop keeps by hand.

Over rows, such a figure is a statistic of those that it has met. Over records with no rows yet,
as the lines of a file or a list too long to follow, it may be one of any of them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from caulk.core.lazy import np
from caulk.flow import records, reducing, sources
from caulk.flow.kinds import FEWEST_ROWS, is_a, is_data, is_number, shape_of
from caulk.flow.plain_loops import assigned
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.flow.twins import users_frame
from caulk.lineage.frames import Operand
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import ONE_ROW, Lineage, learning
from caulk.record.rows import RowSet

_READERS = ("_io", "_csv", "csv", "gzip", "codecs")
_WHAT = "a running total or maximum that was kept while the records were read"


def _size(value: Any) -> int:
    return len(value) if is_a(value, (list, dict)) else (*shape_of(value), 0)[0]


def _is_fraction(value: Any) -> bool:
    is_array = is_number(value) or is_data(value)
    return is_a(value, float) or (is_array and "float" in str(getattr(value, "dtype", "")))


def _is_total(before: Any, size: int, after: Any) -> bool:
    """Whole numbers are left out: they count words or lines."""
    if is_a(after, float):
        return is_number(before) and before != after
    if is_data(after):
        return after is before and size < FEWEST_ROWS and _is_fraction(after)
    if after is not before or not is_a(after, (list, dict)) or not after:
        return False
    first = next(iter(dict.values(after) if is_a(after, dict) else after))
    return is_a(first, float) and (is_a(after, dict) or size == len(after))


def watch(site: Site, items: Any) -> Callable[[], None] | None:
    """What to do once the loop at `site` has ended, if it may be reading records."""
    is_long = records.is_too_long(items)
    may_read = type(items).__module__ in _READERS or type(items) is enumerate
    if not (is_long or (may_read and RUN.has_read_files and site.targets)):
        return None
    before = [(value, _size(value)) for value in assigned(site, users_frame())]

    def end() -> None:
        after = assigned(site, users_frame())
        held = list(zip(site.targets, before, after, strict=True))
        totals = [(slot, new) for slot, old, new in held if _is_total(*old, new)]
        totals = [(slot, value) for slot, value in totals if lookup(value, slot) is None]
        grown = [v for _, (_, size), v in held if type(v) is list and len(v) >= size + FEWEST_ROWS]
        if not totals or not (is_long or any(map(records.are_records, grown))):
            return
        found = [] if is_long else [records.adopted(each, lookup(each), site) for each in grown]
        rows = RowSet.union(each.rows.set for each in found if each and each.rows)
        lineage = learning(sources.unknown_step(site, _WHAT, rows or None))
        for slot, value in totals:
            _give(slot, value, lineage)

    return end


def _give(slot: Operand, value: Any, lineage: Lineage) -> None:
    if is_number(value):
        slot[0].current[slot[1]] = id(value), lineage
    else:
        put(value, lineage)


def over_rows(site: Site) -> Callable[[], None]:
    """What to do once the loop at `site` has ended, should it have compared or added up rows."""
    thread = RUN.thread
    met: dict[int, set[int]] = {}
    outer, thread.met = thread.met, met

    def end() -> None:
        thread.met = outer
        # After predictions it is more likely a count of hits, which `flow.evaluations` looks for.
        is_wanted = len(met) >= FEWEST_ROWS and not RUN.predictions
        values = assigned(site, users_frame()) if is_wanted else []
        for slot, value in zip(site.targets, values, strict=False):
            # A whole number is the largest id, or the length of the longest text.
            last = lookup(value, slot) if _is_fraction(value) else None
            if last is None or last.axis != ONE_ROW or last.rows is None:
                continue
            if last.ancestry.role or reducing.is_from_a_model(last):
                continue
            if len(ids := met.get(last.rows.first, ())) >= FEWEST_ROWS:
                whole = last.bare(rows=Rows(np.array(sorted(ids))), axis=0)
                _give(slot, value, reducing.statistic(whole, site, "a running total or maximum"))

    return end


def of_generator(items: Any, site: Site) -> Lineage | None:
    """What a generator expression over `items` gives to `sum` or `max`, if it yields floats."""
    if not records.is_too_long(items):
        return None
    return Lineage(over=RUN.ledger.new_source(f"the data at {site}", len(items), site).rows)
