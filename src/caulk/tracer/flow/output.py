"""Scores that reach the user, and the strings that carry them there."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from caulk.tracer.flow import containers
from caulk.tracer.flow.kinds import CONTAINERS, is_a, is_scalar, kind_of, number_of, state_of
from caulk.tracer.flow.session import S
from caulk.tracer.flow.table import TABLE
from caulk.tracer.model.decisions import Decision, decisions_in
from caulk.tracer.model.influences import merge_all
from caulk.tracer.model.lineage import Lineage, Trait
from caulk.tracer.model.sites import Site

Pairs = Iterable[tuple[Any, Lineage | None]]

_MOST_ITEMS = 5000


def _traits(pairs: Pairs, depth: int = 4) -> Iterator[Trait]:
    """The trait of each value that would appear in the text, however deep it lies."""
    for value, lineage in pairs:
        if lineage is not None:
            yield _as_shown(lineage.trait, value)
        if not depth or is_scalar(value) or kind_of(value) or (lineage and lineage.many_rows):
            continue
        if is_a(value, CONTAINERS):
            if len(value) <= _MOST_ITEMS or id(value) in TABLE:
                yield from _traits(containers.items_of(value, lineage)[-_MOST_ITEMS:], depth - 1)
        elif lineage is not None and type(lineage.detail) is list:
            yield from _traits(lineage.detail, depth - 1)
        elif dataclasses.is_dataclass(type(value)) or type(value).__name__.endswith("Namespace"):
            fields = itertools.islice(state_of(value).items(), 100)
            inner = [(each, containers.item(value, lineage, name, each)) for name, each in fields]
            yield from _traits(inner, depth - 1)


def _as_shown(trait: Trait, value: Any) -> Trait:
    if any(score.loose for score in trait.scores) and (number := number_of(value)) is not None:
        shown = (s.but(value=number, loose=False) if s.loose else s for s in trait.scores)
        return trait._replace(scores=tuple(shown))
    return trait


def formatted(pairs: Pairs) -> Lineage | None:
    """The lineage of a string made from these values."""
    pairs = list(pairs)
    traits = list(_traits(pairs))
    scores = tuple(dict.fromkeys(score for trait in traits for score in trait.scores))
    learned = merge_all(decisions_in(trait.learned) for trait in traits)
    if scores:
        return Lineage(Trait(learned, scores=scores))
    for value, lineage in [*pairs]:
        if lineage is not None and type(lineage.detail) is list:
            pairs += lineage.detail[:1]
        elif lineage is not None and is_a(value, (list, tuple)) and value:
            pairs.append((value[0], containers.item(value, lineage, 0, value[0])))
    row = next((each for _, each in pairs if each and each.axis < 0), None)
    return row.bare() if row else Lineage(Trait(learned)) if learned else None


def show(pairs: Pairs, site: Site, *, plotted: bool = False) -> None:
    pairs = list(pairs)
    traits = list(_traits(pairs))
    scores = dict.fromkeys(score for trait in traits for score in trait.scores)
    for score in scores:
        S.ledger.show(score, site, plotted)
    for value, lineage in pairs:
        if lineage is not None and lineage.rows is None and is_scalar(value):
            for influence in lineage.learned:
                if isinstance(influence, Decision):
                    S.ledger.named.setdefault(influence, site)
    if S.on_show:
        for score in scores:
            S.on_show(score)
