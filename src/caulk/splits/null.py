"""How many groups a random split shares, drawn without shuffling the rows."""

from __future__ import annotations

import math

import numpy as np

from caulk.data.intervals import Array

_NEGLIGIBLE = 1e-7
_BATCH_CELLS = 1 << 20


def shared_groups(
    sizes: Array, total: int, n_test: int, draws: int, rng: np.random.Generator
) -> Array:
    """For each draw of `n_test` of `total` rows, the number of groups with rows on both sides."""
    chosen = min(n_test, total - n_test)
    rate = chosen / total
    sizes = np.sort(sizes[sizes > 1])[::-1]
    # Large groups are split in every draw: the chance that any of these is not is negligible.
    certain = int(np.searchsorted(np.cumsum(rate**sizes + (1 - rate) ** sizes), _NEGLIGIBLE))
    sizes = sizes[certain:]
    rest = total - int(sizes.sum())
    if not len(sizes):
        return np.full(draws, certain)
    classes, members = np.unique(sizes, return_counts=True)
    by_size = 2 * len(sizes) > np.minimum(classes, 12 * np.sqrt(classes * rate) + 8).sum() + 400
    laws = [_binomial(int(size), rate) for size in (1, *classes)] if by_size else []
    width = sum(len(law[0]) for law in laws) + math.isqrt(total) if by_size else len(sizes)
    step = max(1, _BATCH_CELLS // width)
    found = []
    for start in range(0, draws, step):
        batch = min(step, draws - start)
        if by_size:
            found.append(
                _by_size(np.r_[1, classes], np.r_[rest, members], laws, chosen, batch, rng)
            )
        else:
            taken = rng.multivariate_hypergeometric(np.r_[sizes, rest], chosen, batch)[:, :-1]
            found.append(((taken > 0) & (taken < sizes)).sum(axis=1))
    return np.asarray(np.concatenate(found) + certain)


def _binomial(size: int, rate: float) -> tuple[Array, Array]:
    """The numbers of chosen rows that a group of `size` can have, and their probabilities."""
    taken = np.arange(size + 1)
    ratios = np.log((size - taken[:-1]) / taken[1:] * (rate / (1 - rate)))
    logs = np.r_[0, np.cumsum(ratios)]
    possible = logs > logs.max() - 30
    weights = np.exp(logs[possible] - logs.max())
    return taken[possible], weights / weights.sum()


def _by_size(
    classes: Array,
    members: Array,
    laws: list[tuple[Array, Array]],
    chosen: int,
    draws: int,
    rng: np.random.Generator,
) -> Array:
    """Choose each row independently, then move random rows across until the total is right.

    By symmetry that is a uniform draw, and only the number of groups of each size with each
    number of chosen rows has to be kept.
    """
    groups = np.hstack(
        [rng.multinomial(n, law[1], draws) for n, law in zip(members, laws, strict=True)]
    )
    taken = np.concatenate([law[0] for law in laws])
    size = np.repeat(classes, [len(law[0]) for law in laws])
    shared = groups @ ((taken > 0) & (taken < size)).astype(np.int64)
    excess = groups @ taken - chosen

    movable = np.where(excess[:, None] > 0, taken, size - taken)
    rows = groups * movable
    edges = np.r_[0, np.cumsum(rows)]
    moved = _distinct_draws(edges[:: len(taken)], np.abs(excess), rng)
    if not len(moved):
        return np.asarray(shared)
    cell = np.searchsorted(edges, moved, "right") - 1
    had = movable.ravel()[cell]
    group = moved - (moved - edges[cell]) % had
    heads = np.flatnonzero(np.r_[True, group[1:] != group[:-1]])
    lost, had = np.diff(heads, append=len(group)), had[heads]
    draw, column = np.divmod(cell[heads], len(taken))
    change = (lost < had).astype(np.int64) - (had < size[column])
    return np.asarray(shared + np.bincount(draw, change, draws).astype(np.int64))


def _distinct_draws(edges: Array, counts: Array, rng: np.random.Generator) -> Array:
    """`counts[i]` different integers from `edges[i]` up to `edges[i + 1]`, for all i, ascending."""
    drawn, lacking = np.zeros(0, np.int64), counts
    while lacking.any():
        more = rng.integers(np.repeat(edges[:-1], lacking), np.repeat(edges[1:], lacking))
        drawn = np.sort(np.r_[drawn, np.sort(more)], kind="stable")
        drawn = drawn[np.diff(drawn, prepend=-1) > 0]
        lacking = counts - np.diff(np.searchsorted(drawn, edges))
    return drawn
