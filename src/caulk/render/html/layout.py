"""Place the boxes of a directed graph in rows, from the top down, and route its arrows."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

Edge = tuple[int, int]
"""From one box to another, by their positions in the list of boxes."""

_WIDEST_ROW = 860
_BETWEEN_BOXES = 18
_BETWEEN_ROWS = 24
_MOST_BETWEEN_ROWS = 56
_MARGIN = 10
_HEAD = 7
_SWEEPS = 4


@dataclass(eq=False)
class _Spot:
    """A box, or with no size, the place where arrows pass through a row. `x` is its middle."""

    row: int
    width: float = 0
    height: float = 0
    x: float = 0
    above: list[_Spot] = field(default_factory=list)
    below: list[_Spot] = field(default_factory=list)


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    corners: Sequence[tuple[int, int]]
    """The top left of each box."""
    arrows: Mapping[Edge, tuple[str, str]]
    """SVG paths of the line and the head."""


def in_order(count: int, edges: Sequence[Edge]) -> list[int]:
    """Each box after those that lead to it. A cycle begins at the box that is listed first."""
    waiting: dict[int, set[int]] = {box: set() for box in range(count)}
    for start, end in edges:
        waiting[end].add(start)
    order = []
    while waiting:
        ready = (box for box, needs in waiting.items() if waiting.keys().isdisjoint(needs))
        order.append(next(ready, next(iter(waiting))))
        del waiting[order[-1]]
    return order


def _boxes(sizes: Sequence[tuple[int, int]], edges: Sequence[Edge]) -> list[_Spot]:
    placed: dict[int, _Spot] = {}
    for box in in_order(len(sizes), edges):
        joined = [other for edge in edges if box in edge for other in edge if other in placed]
        row = max((placed[other].row + 1 for other in joined), default=0)
        width, height = sizes[box]
        while (
            used := sum(it.width + _BETWEEN_BOXES for it in placed.values() if it.row == row)
        ) and used + width > _WIDEST_ROW:
            # Stages and files take turns, so this is the next row of the same kind.
            row += 2
        placed[box] = _Spot(row, width, height)
    return [placed[box] for box in range(len(sizes))]


def _routes(boxes: Sequence[_Spot], edges: Sequence[Edge]) -> dict[Edge, list[_Spot]]:
    """A spot in every row that an arrow meets. Those from one box share a trunk."""
    trunks: dict[tuple[_Spot, int], _Spot] = {}
    routes = {}
    for edge in edges:
        top, bottom = sorted((boxes[end] for end in edge), key=lambda box: box.row)
        rows = range(top.row + 1, bottom.row)
        routes[edge] = [top, *(trunks.setdefault((top, row), _Spot(row)) for row in rows), bottom]
        for upper, lower in itertools.pairwise(routes[edge]):
            upper.below.append(lower)
            lower.above.append(upper)
    return routes


def _arrange(row: list[_Spot], *, downwards: bool) -> None:
    """Move each spot as near to its neighbours in the last row as the others leave room for."""
    wanted = {it: fmean(n.x for n in (it.above if downwards else it.below) or [it]) for it in row}
    row.sort(key=wanted.__getitem__)
    steps = ((a.width + b.width) / 2 + _BETWEEN_BOXES for a, b in itertools.pairwise(row))
    packed = list(itertools.accumulate(steps, initial=0.0))
    # Spots that would overlap form a block, which moves by the mean of what they want.
    blocks: list[list[float]] = []
    for spot, x in zip(row, packed, strict=False):
        blocks.append([wanted[spot] - x])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    shifts = (fmean(block) for block in blocks for _ in block)
    for spot, x, shift in zip(row, packed, shifts, strict=False):
        spot.x = x + shift


def _bands(rows: Sequence[Sequence[_Spot]]) -> list[tuple[float, float]]:
    """The top and bottom of each row. Arrows that go far to the side get more room to turn."""
    bands, y = [], float(_MARGIN)
    for row in rows:
        height = max((spot.height for spot in row), default=0)
        bands.append((y, y + height))
        aside = max((abs(spot.x - other.x) for spot in row for other in spot.below), default=0)
        y += height + min(_BETWEEN_ROWS + aside // 10, _MOST_BETWEEN_ROWS)
    return bands


def _arrow(
    route: Sequence[_Spot], bands: Sequence[tuple[float, float]], *, is_upward: bool
) -> tuple[str, str]:
    def port(box: _Spot, towards: _Spot) -> float:
        room = max(box.width / 2 - 18, 0)
        return box.x + min(max((towards.x - box.x) / 4, -room), room)

    top, *passed, bottom = route
    xs = [port(top, route[1]), *(spot.x for spot in passed), port(bottom, route[-2])]
    # It must not hide an arrow that joins the same boxes the other way.
    xs = [x + 10 * is_upward for x in xs]
    first = (sum(bands[top.row]) + top.height) / 2
    last = (sum(bands[bottom.row]) - bottom.height) / 2
    head_up, head_down = _HEAD * is_upward, _HEAD * (not is_upward)
    line = f"M{xs[0]:.0f} {first + head_up:.0f}"
    for row, (before, after) in enumerate(itertools.pairwise(xs), top.row):
        start, end = bands[row][1] + head_up, bands[row + 1][0] - head_down
        middle = (start + end) / 2
        line += f"V{start:.0f}C{before:.0f} {middle:.0f} {after:.0f} {middle:.0f} "
        line += f"{after:.0f} {end:.0f}"
    x, y, back = (xs[0], first, _HEAD) if is_upward else (xs[-1], last, -_HEAD)
    return f"{line}V{last - head_down:.0f}", f"M{x:.0f} {y:.0f}l-4 {back}h8z"


def lay_out(sizes: Sequence[tuple[int, int]], edges: Sequence[Edge]) -> Layout:
    """`sizes` has the width and height of each box."""
    boxes = _boxes(sizes, edges)
    routes = _routes(boxes, edges)
    spots = list(dict.fromkeys(itertools.chain(boxes, *routes.values())))
    depth = max(box.row for box in boxes) + 1
    rows = [[spot for spot in spots if spot.row == row] for row in range(depth)]
    for downwards in [True, False] * _SWEEPS + [True]:
        for row in rows if downwards else reversed(rows):
            _arrange(row, downwards=downwards)
    left = min(spot.x - spot.width / 2 for spot in spots) - _MARGIN
    for spot in spots:
        spot.x -= left
    bands = _bands(rows)
    return Layout(
        round(max(spot.x + spot.width / 2 for spot in spots)) + 2 * _MARGIN,
        round(bands[-1][1]) + _MARGIN,
        [(round(it.x - it.width / 2), round((sum(bands[it.row]) - it.height) / 2)) for it in boxes],
        {
            edge: _arrow(route, bands, is_upward=route[0] is boxes[edge[1]])
            for edge, route in routes.items()
        },
    )
