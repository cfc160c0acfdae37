"""Loops that score one user or one sample at a time, which are traced for their first passes only.

Once it is known that a fixed model meets only rows that nothing has learned from, further passes
can change no verdict. The figures that the loop collects are then widened to all its rows.
"""

from __future__ import annotations

import types
from typing import Any

from caulk.flow import containers, reducing, sources
from caulk.flow.kinds import is_number
from caulk.flow.plain_loops import assigned
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put
from caulk.flow.twins import users_frame
from caulk.lineage.rows import Rows
from caulk.lineage.scores import tally_of
from caulk.lineage.sites import HOOKED, Site
from caulk.lineage.values import ERROR, ONE_ROW, Ancestry, Lineage

TRACED_PASSES = 64
_LEARNING = ("fit", "backward", "step", "train", "update")


class _Seen:
    def __init__(self) -> None:
        self.fits = RUN.fits
        self.version: int | None = None
        self.passes = 0
        self.are_new = self.are_its_rows = True


def _row_of(item: Lineage | None) -> Rows | None:
    rows = (_row_of(part) for part in (item.parts or () if item else ()))
    return item.rows if item and item.axis == ONE_ROW else next(filter(None, rows), None)


def _pool(site: Site, made: Lineage) -> Rows | bool:
    """Look at the pass that has just ended. After enough of them, gives the rows of the loop, or
    true if it predicts rows that are made afresh in each pass."""
    loop = site.cursor
    seen = loop.evaluation = loop.evaluation or _Seen()
    version = made.ancestry.predictor.version if made.ancestry.predictor else None
    if seen.fits != RUN.fits or seen.version not in (None, version) or made.rows is None:
        seen.passes = TRACED_PASSES
    row = _row_of(loop.row)
    seen.version, seen.passes = version, seen.passes + 1
    seen.are_new = seen.are_new and sources.is_scratch(made, loop.row_began)
    seen.are_its_rows = seen.are_its_rows and bool(row and made.rows and made.rows.set == row.set)
    if seen.passes != TRACED_PASSES or not (seen.are_new or seen.are_its_rows):
        return False
    return (row.parent or False) if row else True


def goes_plain(site: Site, frame: types.FrameType) -> bool:
    loop, (time, made) = site.cursor, RUN.predictions[-1]
    if loop is None or time < loop.row_began or not (pool := _pool(site, made)):
        return False
    names = (name for read in site.reads for name in read.attributes or ())
    has_chosen = any(
        each.latest and each.latest.time > loop.began for each in RUN.decisions.values()
    )
    if has_chosen or any(name.startswith(_LEARNING) and "_" not in name for name in names):
        return False
    whole = made if isinstance(pool, bool) else made.bare(rows=pool, axis=0)
    tally = tally_of(reducing.part_of(whole))
    if tally.trained or tally.hits or any(step.counts for step in tally.lost):
        return False
    kept: list[tuple[Any, Any, int, Lineage | None]] = []
    for slot, value in zip(site.targets, assigned(site, frame), strict=True):
        size, known = len(value) if type(value) is list else 0, lookup(value, slot)
        last = containers.item(value, known, size - 1, value[-1]) if size else known
        kept.append((slot, value if size else None, size, last))

    def end(collected: Any) -> Lineage | None:
        HOOKED[site.index], RUN.thread.plain_loop = RUN.active, None
        now = assigned(site, users_frame())
        for (slot, old, size, known), value in zip(kept, now, strict=True):
            if size and value is old and len(value) > size:
                _widen(value, known, pool, site)
            elif is_number(value) and known is not None:
                slot[0].current[slot[1]] = id(value), _total(known, whole, pool, site)
        return None

    loop.end = end
    RUN.paces[site].steady = True
    RUN.thread.plain_loop = site, id(frame), frame.f_code
    return True


def _widen(items: list[Any], last: Lineage | None, pool: Rows | bool, site: Site) -> None:
    if last is None or last.rows is None or len(last.rows) != 1 or last.ancestry.scores:
        return
    if isinstance(pool, bool):
        pool = RUN.ledger.new_source(f"the data at {site}", len(items), site).rows
    if len(pool) == len(items):
        containers.set_slots(items, None)
        put(items, Lineage(last.ancestry, pool))


def _total(known: Lineage, whole: Lineage, pool: Rows | bool, site: Site) -> Lineage:
    """A running total keeps its lineage. If it is a score, that is on all the rows."""
    if isinstance(pool, bool) or len(known.ancestry.scores) != 1:
        return known
    errors = whole.bare(ancestry=whole.ancestry._replace(role=ERROR))
    score = reducing.hand_written(errors, site).ancestry.scores[0]
    old = known.ancestry.scores[0]
    return Lineage(Ancestry(known.learned, scores=(score.but(place=old.place, metric=old.metric),)))


def is_under_one(frame: types.FrameType | None) -> bool:
    """Whether such a loop is calling. The functions that it calls then run plain as well."""
    assert RUN.thread.plain_loop is not None
    site, identity, code = RUN.thread.plain_loop
    while frame is not None and not (id(frame) == identity and frame.f_code is code):
        frame = frame.f_back
    # An exception or a `return` may have ended it without a word.
    if frame is None or not site.line <= frame.f_lineno <= site.last_line:
        RUN.thread.plain_loop = None
    return RUN.thread.plain_loop is not None
