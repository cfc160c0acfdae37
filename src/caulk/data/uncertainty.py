"""95% intervals for a score, and the score that a winner keeps on rows that did not pick it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from caulk.core.lazy import np

BLOCKS = 20
"""The jackknife leaves out one of so many blocks of rows at a time."""
_Z = 1.96
_DRAWS = 1000


def of_share(share: float, count: float) -> tuple[float, float]:
    """Wilson's interval."""
    spread = _Z * math.sqrt(share * (1 - share) / count + (_Z / count / 2) ** 2)
    middle, scale = share + _Z**2 / count / 2, 1 + _Z**2 / count
    return min((middle - spread) / scale, share), max((middle + spread) / scale, share)


def around(
    value: float, variance: float, freedom: float, bounds: tuple[float, float]
) -> tuple[float, float]:
    """Student's interval, on a scale on which neither of the `bounds` can be reached."""
    half = (_Z + 2.37 / freedom + 2.8 / freedom**2 + 4.5 / freedom**3) * math.sqrt(variance)
    low, high = bounds
    if not low < value < high or math.isinf(low) == math.isinf(high) is True:
        return max(value - half, min(low, value)), min(value + half, max(high, value))
    factor = math.exp(min(half / (value - low) + half / (high - value), 50))
    if math.isinf(high):
        return low + (value - low) / factor, low + (value - low) * factor
    if math.isinf(low):
        return high - (high - value) * factor, high - (high - value) / factor
    first, second = ((value - low) / (high - value) * each for each in (1 / factor, factor))
    return high - (high - low) / (1 + first), high - (high - low) / (1 + second)


def pseudo_values(metric: Callable[[Any], float], positions: Any, value: float) -> Any:
    """What each block adds to `value`, the metric at `positions`, as the terms of a mean do."""
    count = min(BLOCKS, len(positions))
    block = np.arange(len(positions)) % count
    without = np.array([metric(positions[block != each]) for each in range(count)])
    return value + (count - 1) * (without.mean() - without)


def after_choice(rivals: Any) -> float:
    """`rivals` has a line of terms for each candidate, and the highest mean wins.

    The winner is picked on a bootstrap sample of the terms and scored on the rest, many times
    (Tsamardinos, Greasidou and Borboudakis, 2018).
    """
    count, random = rivals.shape[1], np.random.default_rng(0)
    drawn = random.multinomial(count, np.full(count, 1 / count), _DRAWS)
    rest = drawn == 0
    winners = rivals[(drawn @ rivals.T).argmax(axis=1)]
    return float((winners * rest).sum() / rest.sum())
