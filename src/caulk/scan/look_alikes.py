"""Whether the features show a row's group: how often the row most like it is of the same one."""

from __future__ import annotations

import numpy as np

from caulk.scan.columns import Array, as_codes

_MOST_LOOKED_UP = 300


class LookAlikes:
    def __init__(self, features: Array) -> None:
        # Among equally near rows the first wins, and the order of a file must not decide.
        self._order = np.random.default_rng(0).permutation(len(features))
        ranks = np.stack([as_codes(column[self._order]) for column in features.T])
        self._places = ((ranks.T - ranks.mean(axis=1)) / (ranks.std(axis=1) + 1e-9)).astype("f4")
        self._some = np.arange(min(len(features), _MOST_LOOKED_UP))
        # Each row's number breaks the ties, which is quicker than a stable sort.
        keys = ranks * len(features) + np.arange(len(features))
        self._following = np.stack([self._next_larger(each) for each in keys])
        self._nearest = self._nearest_in(self._places)

    def _next_larger(self, keys: Array) -> Array:
        ordered = np.sort(keys)
        places = np.searchsorted(ordered, keys[self._some]) + 1
        following: Array = ordered[places % len(keys)] % len(keys)
        return following

    def _nearest_in(self, places: Array) -> Array:
        distances = places[self._some] @ (-2 * places.T)
        distances += (places**2).sum(axis=1)
        distances[self._some, self._some] = np.inf
        nearest: Array = distances.argmin(axis=1)
        return nearest

    def _beyond_chance(self, codes: Array, nearest: Array) -> Array:
        own = codes[self._order[self._some]]
        company = np.bincount(codes)[own] - 1
        hits = (codes[self._order[nearest]] == own).sum(axis=-1) - company.sum() / len(codes)
        shares: Array = hits / max((company > 0).sum(), 1)
        return shares

    def by_each(self, codes: Array) -> Array:
        """For each feature alone, that share of the rows, less what chance would give."""
        return self._beyond_chance(codes, self._following)

    def by_all(self, codes: Array, without: Array | None = None) -> float:
        nearest = self._nearest if without is None else self._nearest_in(self._places[:, ~without])
        return float(self._beyond_chance(codes, nearest))
