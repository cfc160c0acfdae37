"""Rows that are histories, such as a user's clicks, whose last items are held out.

One history then gives several examples: all of it for the test, less one item for validation, and
less two for training. An example is known by its user and by how many items were dropped.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from caulk.flow import containers
from caulk.flow.session import RUN
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Site
from caulk.lineage.values import ONE_ROW, Lineage


class Shortened(NamedTuple):
    """The detail of a history that has lost its last items."""

    row: int
    dropped: int


def _example(history: Shortened, site: Site) -> Rows | None:
    source = RUN.ledger.source_of(history.row) if history.dropped > 1 else None
    if source is None:
        return None
    if (name := ("histories", source, history.dropped)) not in RUN.saved:
        RUN.saved[name] = RUN.ledger.new_source(source.name, len(source.rows), source.site).rows
    rows: Rows = RUN.saved[name]
    return rows.take(history.row - source.start).picked_at(site)


def sliced(items: Any, own: Lineage | None, key: slice, site: Site) -> Lineage | None:
    """The lineage of `items[key]`, if that is an earlier part of a history.

    To drop one item is also how a record's label is taken off. That leaves it the same row, so the
    result then has only the detail.
    """
    known = own.detail if own is not None and type(own.detail) is Shortened else None
    more = -key.stop if type(key.stop) is int and key.stop < 0 else 0
    if not (known or more) or not all(type(each) is int for each in items[:8]):
        return None
    whole = containers.gather(items, own, site)
    if whole is None or whole.rows is None or whole.axis != ONE_ROW or whole.ancestry.role:
        return None
    row, dropped = known or (whole.rows.first, 0)
    detail = Shortened(row, dropped + more)
    rows = _example(detail, site)
    return Lineage(whole.ancestry, rows, ONE_ROW, detail=detail) if rows else Lineage(detail=detail)


def last_item(own: Lineage | None, item: Lineage | None, site: Site) -> Lineage | None:
    """The last item of a shortened history is the label of the example that the others make."""
    if own is None or item is None or type(own.detail) is not Shortened:
        return item
    rows = _example(own.detail._replace(dropped=own.detail.dropped + 1), site)
    return item.bare(rows=rows) if rows else item
