"""Choose whole groups whose sizes add up to a target as nearly as they can."""

from __future__ import annotations

import numpy as np

from caulk.data.intervals import Array

_EXACT_BITS = 10**9
_FREE_GROUPS = 400


def nearest_groups(sizes: Array, family: Array, target: float, rng: np.random.Generator) -> Array:
    """A mask of groups, at least one, that leaves every family a group.

    Their total is the nearest to `target` that is possible, and chance settles ties. Where an
    exact search would be too large, all but 400 groups are first dealt at random.
    """
    order = rng.permutation(len(sizes))
    chosen = np.zeros(len(sizes), bool)
    if len(sizes) <= _FREE_GROUPS or len(sizes) * int(sizes.sum()) <= _EXACT_BITS:
        free, kept = order, set()
    else:
        rank = np.lexsort((order, family))
        stays = np.zeros(len(sizes), bool)
        stays[rank[np.r_[True, family[rank][1:] != family[rank][:-1]]]] = True
        order = order[~stays[order]]
        large = order[np.argsort(-sizes[order], kind="stable")[: _FREE_GROUPS // 8]]
        free = np.unique(np.r_[large, order[: _FREE_GROUPS - len(large)]])
        free, rest = rng.permutation(free), order[~np.isin(order, free)]
        room = target - min(target / sizes[order].sum(), 1) * sizes[free].sum()
        chosen[rest[np.cumsum(sizes[rest]) <= room]] = True
        target -= sizes[chosen].sum()
        kept = set(family[free].tolist())
    free = free[np.argsort(family[free], kind="stable")]
    chosen[free] = _search(sizes[free].tolist(), family[free].tolist(), kept, target, rng)
    return chosen


def _search(
    sizes: list[int], family: list[int], kept: set[int], target: float, rng: np.random.Generator
) -> list[bool]:
    """Subset sum, with the reachable totals as the bits of an integer.

    Before each group there are two sets of totals: those that have taken all of its family so
    far, and those that have left one. Families in `kept` have left one already.
    """
    within = (1 << (int(2 * target) + min(sizes) + 2)) - 1
    states, took_all, left_one = [], 0, 1
    for at, size in enumerate(sizes):
        if (not at or family[at] != family[at - 1]) and family[at] not in kept:
            took_all, left_one = left_one, 0
        states.append((took_all, left_one))
        left_one = (left_one | left_one << size | took_all) & within
        took_all = (took_all << size) & within

    bits = np.frombuffer(left_one.to_bytes((left_one.bit_length() + 7) // 8, "little"), np.uint8)
    totals = np.flatnonzero(np.unpackbits(bits, bitorder="little"))[1:]
    distance = np.abs(totals - target)
    total = int(rng.choice(totals[distance <= distance.min() + 1e-9]))

    chosen, must_take, remaining = [False] * len(sizes), False, sum(sizes)
    for at in reversed(range(len(sizes))):
        took_all, left_one = states[at]
        size = sizes[at]
        can_take = total >= size and bool(left_one >> (total - size) & 1)
        can_leave = bool((left_one | took_all) >> total & 1)
        if must_take or (can_take and (not can_leave or rng.random() * remaining < total)):
            chosen[at] = True
            total -= size
        else:
            must_take = not left_one >> total & 1
        remaining -= size
        if at and family[at] != family[at - 1]:
            must_take = False
    return chosen
