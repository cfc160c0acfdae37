"""Which splits there are, and in which order."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from caulk.core.errors import InputError, did_you_mean
from caulk.core.report import Skipped
from caulk.data.sides import SIDE_NAMES
from caulk.overlap.settings import Wanted
from caulk.overlap.sources import Rows, SplitReader

_STAGES = {name: stage for stage, names in enumerate(SIDE_NAMES.values()) for name in names}


@dataclass(frozen=True)
class Split:
    name: str
    source: SplitReader
    wanted: Wanted
    only: str | None = None
    """The value of the split column that selects its rows, if the source holds every split."""
    dropped: frozenset[int] = frozenset()
    """The places of rows that are to count as gone."""

    def rows(self) -> Iterator[Rows]:
        for rows in self.source.rows(self.wanted, self.only):
            if self.dropped:
                rows = rows.where([place not in self.dropped for place in rows.places().tolist()])
            if rows:
                yield rows

    def reading(self, **columns: Any) -> Split:
        return dataclasses.replace(self, wanted=dataclasses.replace(self.wanted, **columns))

    def comparing(self, wanted: Wanted) -> Split:
        """The same split, with the compared columns of `wanted` and its own for the rest."""
        return self.reading(text=wanted.text, by_value=wanted.by_value, roundings=wanted.roundings)


def without_absent(splits: Sequence[Split], role: str, needed_in: Sequence[Split]) -> list[Split]:
    """Go without the id or the label where a split lacks it. One of `needed_in` must have it."""
    column = getattr(needed_in[0].wanted, role)
    if column is None:
        return list(splits)
    # A corpus in JSON Lines is not read through just to learn that it has no ids.
    if not any(it.source.first.get(column) for it in reversed(needed_in)):
        needed_in[0].source.first.find(column, role=role)
    return [
        it
        if it.source.first.get(getattr(it.wanted, role) or column, read_on=False)
        else it.reading(**{role: None})
        for it in splits
    ]


def splits_within(
    source: SplitReader, wanted: Wanted, order: Sequence[str] | None, skipped: list[Skipped]
) -> list[Split]:
    found = source.splits(wanted)
    if not found:
        raise source.no_rows()
    place = f"column {wanted.split!r} of {source.name}"
    if order is None:
        stages = {name: _stage(name) for name in found}
        if unknown := [name for name, stage in stages.items() if stage is None]:
            raise InputError(
                f"cannot tell whether the split {unknown[0]!r}, in {place}, comes first or last",
                hint=f"list the splits from earliest to latest: --order {','.join(found[:6])}",
            )
        names = sorted(found, key=lambda name: (stages[name], name))
    else:
        names = list(dict.fromkeys(str(name).strip().casefold() for name in order))
        for name in names:
            if name not in found:
                raise InputError(f"the split {name!r} is not in {place}", did_you_mean(name, found))
        if others := sorted(set(found) - set(names)):
            reason = f"{', '.join(map(repr, others[:10]))} in {place}: not named by --order"
            skipped.append(Skipped("splits", reason))
    if len(names) < 2:
        raise InputError(
            f"there is only the split {', '.join(map(repr, names))} to compare in {place}",
            hint="at least two are needed, such as train and test",
        )
    return [Split(name, source, wanted, only=name) for name in names]


def _stage(name: str) -> int | None:
    stages = {_STAGES[word] for word in re.findall("[a-z]+", name) if word in _STAGES}
    # "train_val" is trained on, but nothing says where "dev_test" belongs.
    is_clear = len(stages) == 1 or _STAGES["test"] not in stages
    return min(stages) if stages and is_clear else None
