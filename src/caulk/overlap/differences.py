"""What may differ between a row and its copy: a row number, the side's name, the last digits.

Such a difference is set aside only where chance would not make the rest of two rows equal.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from caulk.core.plaintext import plural
from caulk.core.report import Skipped
from caulk.data.sides import SIDE_NAMES
from caulk.overlap.rounding import find_rounding, numbers_in
from caulk.overlap.sample import Chance, Changes, Sample

_NUMBERED = re.compile(r"(\D*)(\d{1,18})")
_ID_NAME = re.compile(r"(?i:(^|[_ .])(id|idx|index|uuid))$|[a-z]I[dD]$")
_PLACEHOLDER = re.compile(r"|0|-[19]+|\W+|unknown|hidden|unlabell?ed|redacted")
_SIDES = {name for names in SIDE_NAMES.values() for name in names}
_LEAST_SHARE = 0.01

_NUMBERS_ROWS = "it numbers the rows"
_NAMES_ROWS = "every row has a value of its own"
_STANDS_IN = "it names the split, or is blanked out in one"
_HAS_ONE_VALUE = "it has one value throughout a split"
_SHARES_NO_VALUE = "the splits have no value of it in common"
# The date of a later period, or the name of a new site, also differs in every row.
_MAY_BE_DATA = {_HAS_ONE_VALUE, _SHARES_NO_VALUE}


def find_changes(samples: Sequence[Sample], skipped: list[Skipped], read_all: bool) -> Changes:
    """What to set aside. `read_all` allows a pass over whole splits where samples cannot tell."""
    accepted = Changes({}, {})
    for early, late in itertools.combinations(samples, 2):
        every = _suspects(early, late)
        safe = {name: why for name, why in every.left_out.items() if why not in _MAY_BE_DATA}
        tried = [accepted]
        doubts: list[Skipped] = []
        for changes in (every, Changes(safe, every.roundings), Changes(safe, {})):
            both = accepted | changes
            if both not in tried and len(both.left_out) < len(early.names):
                tried.append(both)
                if _shows_copies(early, late, both, doubts, read_all):
                    accepted = both
                    break
        skipped += doubts[:1]
    return accepted


def _suspects(early: Sample, late: Sample) -> Changes:
    changes = Changes({}, {})
    for at, name in enumerate(early.names):
        if reason := _never_agrees(name, early.plain.cells[at], late.plain.cells[at]):
            # A new sentence makes a new row, whatever the rest of it holds.
            if not (early.is_prose(at) and late.is_prose(at)):
                changes.left_out[name] = reason
        elif rounding := find_rounding(early.cells[at], late.cells[at]):
            changes.roundings[name] = rounding
    return changes


def _never_agrees(name: str, ours: list[str], theirs: list[str]) -> str | None:
    """Why a column would differ even between a row and its copy."""
    counts = Counter(ours), Counter(theirs)
    is_disjoint = counts[0].keys().isdisjoint(counts[1])
    if all(len(it) == it.total() for it in counts) and max(map(len, counts)) > 1:
        if _ID_NAME.search(name) or any(map(_is_serial, (ours, theirs, {*ours, *theirs}))):
            return _NUMBERS_ROWS
        if is_disjoint and 2 * sum(it.islower() for it in ours) > len(ours):
            return _NAMES_ROWS
    for side, other in (counts, counts[::-1]):
        if len(side) == 1 and other.keys() != side.keys():
            ((value, rows),) = side.items()
            stands_in = _PLACEHOLDER.fullmatch(value) or not _SIDES.isdisjoint(value.split())
            # Hidden labels may all be 0, which the other side has too.
            is_odd = rows >= 10 and (other[value] / other.total()) ** rows < 1e-3
            if is_odd or (is_disjoint and (rows > 1 or not value or value in _SIDES)):
                return _STANDS_IN if stands_in else _HAS_ONE_VALUE
    if is_disjoint and min(len(ours), len(theirs)) > 1 and not all(map(_is_measured, counts)):
        return _SHARES_NO_VALUE
    return None


def _is_serial(values: Iterable[str]) -> bool:
    """Whether these are 1, 2, 3 or r10, r20, r30, in any order."""
    parts = [_NUMBERED.fullmatch(value) for value in values]
    if len(parts) < 3 or not all(parts) or len({it[1] for it in parts if it}) > 1:
        return False
    steps = np.diff(sorted(int(it[2]) for it in parts if it))
    return bool((steps == steps.min()).mean() >= 0.9)


def _is_measured(values: Iterable[str]) -> bool:
    return not all(it.is_integer() for it in numbers_in(itertools.islice(values, 200)).values())


def _shows_copies(
    early: Sample, late: Sample, changes: Changes, skipped: list[Skipped], read_all: bool
) -> bool:
    reasons = set(changes.left_out.values())
    may_be_data = not reasons.isdisjoint(_MAY_BE_DATA)
    needs_copies = may_be_data or bool(changes.roundings)
    ours, theirs = early.changed(changes), late.changed(changes)
    model = Chance(ours, [ours.keys, theirs.keys], unbounded=may_be_data)
    is_whole = early.is_whole and late.is_whole
    if not (is_whole or needs_copies) and model.weigh(1, late.rows, early.rows) == "certain":
        return True
    could_tell = model.weigh(late.rows, late.rows, early.rows) == "certain"
    everything = read_all and could_tell and not is_whole
    tested = Counter(late.keys(changes, everything))
    if everything:
        model = Chance(ours, [ours.keys, tested.elements()], unbounded=may_be_data)
    others, found = 0, set()
    for key in early.keys(changes, everything):
        others += 1
        if key and key in tested:
            found.add(key)
    count, rows = sum(map(tested.__getitem__, found)), tested.total()
    if is_whole and 0 < count == sum(map(set(early.plain.keys).__contains__, late.plain.keys)):
        return False
    weight = model.weigh(max(count, 1), rows, others)
    least = min(max(_LEAST_SHARE * rows, 3), rows) if may_be_data else needs_copies
    if weight == "certain" and count >= least:
        return True
    # Without the columns that hold the data itself, it is no news that the rest is often equal.
    if count and (weight != "chance" or reasons <= {_NUMBERS_ROWS, _STANDS_IN}):
        columns = ", ".join(map(repr, [*changes.left_out, *changes.roundings][:10]))
        numbering = [name for name, why in changes.left_out.items() if why == _NUMBERS_ROWS]
        way = f"give --id {numbering[0]}" if numbering else "name the other columns with --text"
        reason = (
            f"apart from {columns}, {count:,} of {plural(rows, 'row')} of {late.split.name} equal "
            f"a row of {early.split.name}, which chance may explain; to see them, {way}"
        )
        skipped.append(Skipped("copies that differ in a column", reason))
    return False
