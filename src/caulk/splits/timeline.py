"""A picture of a split in time, as JSON data of bounded size, for reports to draw."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from caulk.core.strict_json import to_json
from caulk.data.intervals import Array, Spans
from caulk.splits.windows import NANOSECONDS, Kind

MAX_LANES = 200
_MAX_BINS = 400
_BINS_IN_ALL = 16_000


def shared_time(a: Spans, b: Spans, margin: float = 0, *, closed: bool = False) -> Spans:
    """The time that both cover."""
    a, b = a.merged(), b.merged()
    i, j = a.pairs(b, margin, closed=closed)
    start, end = np.maximum(a.start[i], b.start[j]), np.minimum(a.end[i], b.end[j])
    return Spans.of(np.minimum(start, end), end, a.scope[i])


def joined(parts: Sequence[Spans]) -> Spans:
    if len(parts) == 1:
        return parts[0]
    start, end, scope = (
        np.concatenate([getattr(p, name) for p in parts]) for name in ("start", "end", "scope")
    )
    return Spans.of(start, end, scope)


def window_timeline(
    sides: Mapping[str, Spans], names: Array | None, lane: str | None, kind: Kind, rounding: float
) -> dict[str, Any]:
    """A lane for each recording; where there are too many, those with overlaps come first."""
    scopes = np.concatenate([spans.scope[spans.heads] for spans in sides.values()])
    scopes = np.flatnonzero(np.bincount(scopes)).astype(scopes.dtype)
    clean = np.ones(len(scopes), bool)
    for a, b in itertools.combinations(sides.values(), 2) if len(scopes) > MAX_LANES else ():
        clean &= ~np.isin(scopes, b.scope[b.meets(a, -rounding)])
    shown = np.sort(scopes[np.argsort(clean, kind="stable")[:MAX_LANES]])
    bins = min(_MAX_BINS, _BINS_IN_ALL // len(shown))
    lanes = []
    for scope in shown:
        own = {side: spans.in_scope(scope).merged(rounding) for side, spans in sides.items()}
        own["overlap"] = joined(
            [shared_time(a, b, -rounding) for a, b in itertools.combinations(own.values(), 2)]
        )
        lanes.append(lane_data("all rows" if names is None else names[scope], own, kind, bins))
    return timeline_data(lane, kind, lanes, len(scopes))


def lane_data(
    name: object, layers: Mapping[str, Spans], kind: Kind, bins: int = _MAX_BINS
) -> dict[str, Any]:
    """One lane. A layer with more than `bins` spans has its narrow holes closed."""
    start = min(spans.start.min() for spans in layers.values() if len(spans))
    end = max(spans.end.max() for spans in layers.values() if len(spans))
    scale = 1 if kind == "number" else NANOSECONDS

    def plain(values: Any) -> Any:
        return (values if scale == 1 else values / scale).tolist()

    drawn, coarse = {}, False
    for layer in ("train", "validation", "test", "overlap"):
        spans = layers[layer].merged() if layer in layers else None
        if spans is not None and len(spans) > bins:
            spans, coarse = spans.merged((end - start) / bins), True
        drawn[layer] = [] if spans is None else plain(np.c_[spans.start, spans.end])
    return {
        "name": to_json(name),
        "start": plain(start),
        "end": plain(end),
        **drawn,
        "coarse": coarse,
    }


def timeline_data(
    lane: str | None, kind: Kind, lanes: list[dict[str, Any]], total: int
) -> dict[str, Any]:
    return {
        "lane": lane,
        "unit": {"number": "number", "datetime": "unix-seconds", "duration": "seconds"}[kind],
        "lanes": lanes,
        "lanes_total": total,
        "lanes_capped": total > len(lanes),
    }
