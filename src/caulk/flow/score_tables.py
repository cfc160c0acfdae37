"""Arrays of scores, such as runs by epochs by splits, and which score is in which cell.

Without that, a choice by the validation scores would count as one by the test scores beside them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from caulk.core.lazy import np
from caulk.flow.kinds import shape_of
from caulk.lineage.values import Lineage, blend

_MOST_CELLS = 50_000
_MOST_RESULTS = 2000


class Cells(NamedTuple):
    """The detail of such an array."""

    times: Any
    """An array of the same shape, in which each cell is a set of the times of its scores."""


def _filled(shape: Sequence[int], lineage: Lineage | None) -> Any:
    cells = np.empty(shape, object)
    cells.fill(frozenset(each.time for each in lineage.ancestry.scores) if lineage else frozenset())
    return cells


def _known(value: Any, lineage: Lineage | None) -> Any:
    is_known = lineage is not None and type(lineage.detail) is Cells
    times = lineage.detail.times if lineage and is_known else None
    return times if times is not None and times.shape == shape_of(value) else None


def _cells(value: Any, lineage: Lineage | None) -> Any:
    """`None` if it has several scores, and which is where is not known."""
    known, shape = _known(value, lineage), shape_of(value)
    is_mixed = shape and lineage is not None and len(lineage.ancestry.scores) > 1
    return _filled(shape, lineage) if known is None and not is_mixed else known


def stacked(whole: Lineage, items: Sequence[tuple[Any, Lineage | None]]) -> Lineage:
    """`whole` is the lineage of the array that these make."""
    shapes = {shape_of(value) for value, _ in items}
    if len(items) * max(map(math.prod, shapes)) > _MOST_CELLS:
        return whole
    # Items of different shapes are the cells of an array of objects.
    parts = [_cells(*item) if len(shapes) == 1 else _filled((), item[1]) for item in items]
    is_known = all(each is not None for each in parts)
    return whole.but(detail=Cells(np.stack(parts))) if is_known else whole


def _only(whole: Lineage, cells: Any) -> Lineage:
    times = frozenset().union(*cells.flat)
    scores = tuple(each for each in whole.ancestry.scores if each.time in times)
    if times and not scores:
        # They have been averaged since.
        return whole.bare()
    return whole.bare(ancestry=whole.ancestry._replace(scores=scores), detail=Cells(cells))


def taken(whole: Lineage, value: Any, key: tuple[Any, ...]) -> Lineage | None:
    """The lineage of `value[key]`, if its cells are known."""
    cells = _known(value, whole)
    return None if cells is None else _only(whole, cells[(*key, ...)])


def item(whole: Lineage, position: int, count: int) -> Lineage | None:
    """The lineage of one of the `count` items that the array is taken apart into."""
    is_known = type(whole.detail) is Cells and whole.detail.times.shape[:1] == (count,)
    return _only(whole, whole.detail.times[position, ...]) if is_known else None


def moved(whole: Lineage, order: Sequence[int]) -> Cells | None:
    is_known = type(whole.detail) is Cells and whole.detail.times.ndim == len(order)
    return Cells(whole.detail.times.transpose(order)) if is_known else None


def stored(
    target: Any, own: Lineage | None, key: tuple[Any, ...], value: Any, new: Lineage
) -> Cells | None:
    """The cells of `target` after `target[key] = value`."""
    if math.prod(shape_of(target)) > _MOST_CELLS:
        return None
    cells, incoming = _cells(target, own), _cells(value, new)
    if cells is None or incoming is None:
        return None
    cells = cells.copy()
    try:
        cells[(*key, ...)] = incoming
    except (IndexError, ValueError):
        return None
    return Cells(cells)


def along(
    whole: Lineage, value: Any, axes: Iterable[int], work: Callable[[Lineage], Lineage | None]
) -> Lineage | None:
    """A reduction along `axes`, in which `work` gives the lineage of one cell of the result."""
    cells, axes = _known(value, whole), sorted(axes)
    if cells is None or len(axes) == cells.ndim:
        return None
    cells = np.moveaxis(cells, axes, range(-len(axes), 0))
    result = np.empty(cells.shape[: -len(axes)], object)
    if result.size > _MOST_RESULTS:
        return None
    found = []
    for at in np.ndindex(result.shape):
        found.append(work(_only(whole, cells[at]).bare()) or Lineage())
        result[at] = frozenset(each.time for each in found[-1].ancestry.scores)
    return Lineage(blend(each.ancestry for each in found), detail=Cells(result))
