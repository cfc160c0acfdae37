"""Scores that reach the user, and the strings that carry them there."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Container, Iterable, Iterator
from typing import Any

from caulk.flow import containers, figures
from caulk.flow.kinds import (
    CONTAINERS,
    is_a,
    is_scalar,
    is_users_class,
    kind_of,
    number_of,
    state_of,
)
from caulk.flow.labels import labels_of
from caulk.flow.session import RUN
from caulk.flow.sources import unknown_step
from caulk.flow.table import TABLE
from caulk.lineage.decisions import Decision, decisions_in
from caulk.lineage.influences import merge_all, merged, spread
from caulk.lineage.sites import Site
from caulk.lineage.values import Ancestry, Lineage
from caulk.record.rows import RowSet

Pairs = Iterable[tuple[Any, Lineage | None]]

_MOST_ITEMS = 5000
_TEXT_METHODS = ("__str__", "__repr__", "__format__")


def _ancestries(pairs: Pairs, depth: int = 4) -> Iterator[Ancestry]:
    """The ancestry of each value that would appear in the text, however deep it lies."""
    for value, lineage in pairs:
        if lineage is not None:
            yield _as_shown(lineage.ancestry, value)
        if not depth or is_scalar(value) or kind_of(value) or (lineage and lineage.many_rows):
            continue
        if is_a(value, CONTAINERS):
            if len(value) <= _MOST_ITEMS or id(value) in TABLE:
                yield from _ancestries(
                    containers.items_of(value, lineage)[-_MOST_ITEMS:], depth - 1
                )
        elif lineage is not None and type(lineage.detail) is list:
            yield from _ancestries(lineage.detail, depth - 1)
        elif _shows_its_fields(type(value)):
            yield from _ancestries(fields_of(value, lineage), depth - 1)


def _shows_its_fields(cls: type) -> bool:
    if is_users_class(cls):
        own = (vars(base) for base in cls.__mro__ if is_users_class(base))
        return any(not each.keys().isdisjoint(_TEXT_METHODS) for each in own)
    return dataclasses.is_dataclass(cls) or cls.__name__.endswith("Namespace")


def fields_of(value: Any, lineage: Lineage | None, names: Container[str] | None = None) -> Pairs:
    fields = itertools.islice(state_of(value).items(), 100)
    return [
        (each, containers.item(value, lineage, name, each))
        for name, each in fields
        if names is None or name in names
    ]


def _is_root(number: float, value: float | None) -> bool:
    """`np.sqrt(mean_squared_error(...))`, perhaps rounded, is known to the user by that number."""
    if value is None or not value > 0:
        return False
    return abs(number - math.sqrt(value)) < min(0.02 * number, abs(number - value))


def _as_shown(ancestry: Ancestry, value: Any) -> Ancestry:
    scores, kind = ancestry.scores, kind_of(value)
    waiting = [s for s in scores if s.loose or (s.value is None and len(scores) == 1)]
    is_error = len(scores) == 1 and "squared" in scores[0].metric
    if not (waiting or is_error):
        return ancestry
    number = kind.shown_number(value) if kind else number_of(value)
    if number is None or not (waiting or _is_root(number, scores[0].value)):
        return ancestry
    shown = (s.but(value=number, loose=False) if s in (waiting or scores) else s for s in scores)
    return ancestry._replace(scores=tuple(shown))


def formatted(pairs: Pairs, site: Site) -> Lineage | None:
    """The lineage of a string made from these values."""
    pairs = [(value, figures.as_shown(value, each, site)) for value, each in pairs]
    ancestries = list(_ancestries(pairs))
    scores = tuple(dict.fromkeys(score for ancestry in ancestries for score in ancestry.scores))
    if not ancestries:
        return None
    learned = merge_all(decisions_in(ancestry.learned) for ancestry in ancestries)
    if scores:
        return Lineage(Ancestry(learned, scores=scores))
    for value, lineage in [*pairs]:
        if lineage is not None and type(lineage.detail) is list:
            pairs += lineage.detail[:1]
        elif lineage is not None and is_a(value, (list, tuple)) and value:
            pairs.append((value[0], containers.item(value, lineage, 0, value[0])))
    if row := next((each for _, each in pairs if each and each.axis < 0), None):
        return row.bare()
    # The text may be parsed again.
    learned = merge_all([learned, *(spread(ancestry.learned, None) for ancestry in ancestries)])
    if rows := RowSet.union(e.rows.set for _, e in pairs if e and e.rows is not None and e.learned):
        learned = merged(learned, unknown_step(site, "rows that were turned into text", rows))
    return Lineage(Ancestry(learned)) if learned else None


def show(pairs: Pairs, site: Site, *, plotted: bool = False) -> None:
    pairs = [(value, figures.as_shown(value, each, site)) for value, each in pairs]
    ancestries = list(_ancestries(pairs))
    scores = dict.fromkeys(score for ancestry in ancestries for score in ancestry.scores)
    labels = labels_of(pairs, scores)
    for score in scores:
        RUN.ledger.show(score, site, plotted, labels.get(score, ""))
    for value, lineage in pairs:
        if lineage is not None and lineage.rows is None and is_scalar(value):
            for influence in lineage.learned:
                if isinstance(influence, Decision):
                    RUN.ledger.named.setdefault(influence, site)
    if RUN.on_show:
        for score in scores:
            RUN.on_show(score)
