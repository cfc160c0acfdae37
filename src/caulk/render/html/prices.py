"""The picture of a reported score against the honest one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from caulk.judge.prices import Honest, number
from caulk.render.html.scores import Score, name_of, place

_MOST_SCALES = 8


@dataclass(frozen=True)
class Scale:
    """Positions are in percent of the scale's length."""

    title: str
    caption: str
    ends: tuple[str, str]
    reported: float
    honest: float
    low: float
    high: float


def _scale(score: Score) -> Scale:
    honest, reported = Honest(**score["honest"]), score["value"]
    interval = [honest.value if end is None else end for end in (honest.low, honest.high)]
    values = [reported, honest.value, *interval]
    first, last = min(0, *values), max(0, *values)
    is_share = "error" not in score["metric"] and "loss" not in score["metric"].lower()
    last = 1 if is_share and last <= 1 else last or 1
    return Scale(
        f"{name_of(score)} at {place('score', score)}",
        honest.beside(reported),
        (f"{first:.3g}", number(last) if last != 1 else "1"),
        *(round(100 * (each - first) / (last - first), 2) for each in values),
    )


def scales(scores: Sequence[Score]) -> list[Scale]:
    priced = [each for each in scores if each.get("honest") and each["value"] is not None]
    return [_scale(each) for each in priced[-_MOST_SCALES:]]
