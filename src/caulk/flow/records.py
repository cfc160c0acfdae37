"""Data in plain lists. A long list of records is a table, from the line that first takes it apart.

Lists of numbers and of single words are left alone: they are positions, settings or vocabulary.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from caulk.flow import containers, folders, sources
from caulk.flow.kinds import (
    CONTAINERS,
    FEWEST_ROWS,
    LONG_PART,
    SEQUENCES,
    is_a,
    is_data,
    is_scalar,
    row_at,
    state_of,
)
from caulk.flow.session import RUN
from caulk.flow.table import put
from caulk.lineage.influences import RECORD, Column
from caulk.lineage.sites import Site
from caulk.lineage.values import PLAIN, Lineage, new_column

_MOST_RECORDS = 50_000
"""Every later loop over its items is traced, which for more of them would take minutes."""
_TRIES = 8
"""A line that meets more lists is working on the parts of single records."""
_SAMPLE = 8


def _leaves(item: Any, depth: int = 2) -> list[Any]:
    if depth and is_a(item, (dict, *SEQUENCES)):
        inner = list(dict.values(item) if is_a(item, dict) else item[:_SAMPLE])[:_SAMPLE]
        return [leaf for each in inner for leaf in _leaves(each, depth - 1)]
    return [item]


def _is_record(item: Any) -> bool:
    if is_scalar(item):
        # A graph often takes many lines of whole numbers, so its record is made only later.
        is_text = is_a(item, str) and not "".join(item[:200].split()).isdigit()
        return is_text and len(item.split(maxsplit=1)) + item.count(",") > 1
    if is_data(item) or is_a(item, (dict, *SEQUENCES)):
        return True
    return bool(state_of(item)) and not callable(item) and not hasattr(type(item), "fit")


def _path_in(item: Any) -> Any:
    path = item[0] if is_a(item, SEQUENCES) and item else item
    return path if is_a(path, (str, os.PathLike)) else None


def _texts(items: Sequence[Any], sample: Sequence[Any]) -> list[str] | None:
    """What to search for copies. Runs of ids repeat by themselves, and objects hide theirs."""
    leaves = [leaf for item in sample for leaf in _leaves(item)]
    is_plain = all(type(leaf) in (str, int, float, bool, type(None)) for leaf in leaves)
    is_rich = any(type(leaf) in (str, float) for leaf in leaves)
    return list(map(repr, items)) if is_plain and is_rich else None


def are_records(items: Sequence[Any]) -> bool:
    sample = items[:: len(items) // _SAMPLE]
    return 2 * sum(map(_is_record, sample)) > len(sample)


def _most() -> int:
    """A large part of a long list is left alone like the whole, or the two would not fit."""
    return LONG_PART if RUN.has_long_lists else _MOST_RECORDS


def is_too_long(items: Any) -> bool:
    is_long = type(items) is list and len(items) > _most() and are_records(items)
    RUN.has_long_lists |= is_long
    return is_long


def is_column(values: Any) -> bool:
    """An array, or a list of floats that may have been copied out of a list too long to follow."""
    is_copied = RUN.has_long_lists and type(values) is list and values and type(values[0]) is float
    return is_data(values) or bool(is_copied and not containers.may_hold_lineage(values))


def adopted(
    items: Any, lineage: Lineage | None, site: Site, *, split: bool = True
) -> Lineage | None:
    """The lineage of a list that is being `split` into rows or columns, or else only read.

    Until a file has been opened, one that is only read may hold what the data is generated from.
    """
    if type(items) is not list or len(items) < FEWEST_ROWS or (lineage and lineage.rows):
        return lineage
    is_wanted = split or RUN.has_read_files or is_a(items[0], os.PathLike)
    is_wanted = is_wanted or (type(items[0]) is tuple and any(map(is_data, items[0][:1])))
    if not is_wanted or (lineage and lineage.ancestry.scores) or is_too_long(items):
        return lineage
    tries = RUN.saved["lists", site] = RUN.saved.get(("lists", site), 0) + 1
    if tries > _TRIES or len(items) > _most():
        return lineage
    sample = items[:: len(items) // _SAMPLE]
    if containers.slots_of(items, None) or containers.may_hold_lineage(sample):
        return lineage
    base = lineage.ancestry if lineage else PLAIN
    if all(path and os.path.isfile(path) for path in map(_path_in, sample)):
        found = folders.listing([_path_in(item) or "" for item in items], site).plus(base.learned)
    elif are_records(items):
        source = RUN.ledger.new_source(f"the data at {site}", len(items), site)
        if not base.learned and (texts := _texts(items, sample)):
            sources.look_at(source, [texts], loaded=False)
            source = RUN.ledger.first_with_content(source)
        base = base._replace(learned=sources.carried_over(lineage, source.rows.set))
        found = Lineage(new_column(base, Column(RECORD), same_row=False), rows=source.rows)
    else:
        return lineage
    put(items, found)
    return found


def of_keys(table: Any, site: Site) -> Lineage | None:
    """The keys of a dict that has the held-out items of each user, as an evaluation meets them."""
    if not (RUN.fits and is_a(table, dict) and len(table) >= FEWEST_ROWS):
        return None
    first = next(iter(dict.values(table)))
    if not is_a(first, CONTAINERS) or containers.may_hold_lineage(table):
        return None
    if not all(map(is_scalar, first)):
        return None
    key = "keys", id(table), len(table)
    if key not in RUN.saved:
        rows = RUN.ledger.new_source(f"the data at {site}", len(table), site).rows
        # The dict is kept, so that no other can have its id.
        RUN.saved[key] = Lineage(new_column(PLAIN), rows), table
    whole = RUN.saved[key][0]
    return Lineage(stream=lambda at: row_at(whole, at) if at < len(whole.rows) else None)
