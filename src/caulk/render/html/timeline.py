"""The timeline of a split, as bars placed in percent of a lane's width."""

from __future__ import annotations

import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_SIDES = ("train", "validation", "test")
_WIDTH = 1000
_THINNEST = 2


@dataclass(frozen=True)
class Lane:
    name: str
    first: str
    last: str
    shapes: Mapping[str, str]
    """For each side, and for `overlap`, an SVG path in a box of 1000 by one unit a side."""


@dataclass(frozen=True)
class Chart:
    sides: Sequence[str]
    lanes: Sequence[Lane]
    total: int
    noun: str
    is_coarse: bool
    is_common: bool
    """Whether all lanes are on one clock."""


def _label(value: float, unit: str) -> str:
    if unit == "unix-seconds":
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=value)
        return moment.isoformat(" ", "milliseconds" if moment.microsecond else "seconds")
    return f"{value:,.10g}" + " s" * (unit == "seconds")


def _shape(spans: Sequence[Sequence[float]], low: float, high: float, top: int) -> str:
    scale = _WIDTH / ((high - low) or 1)
    boxes = []
    for start, end in spans:
        # An overlap of one sample in a million must still be seen.
        width = max((end - start) * scale, _THINNEST)
        left = min((start - low) * scale, _WIDTH - width)
        boxes.append(f"M{left:.1f} {top}h{width:.1f}v1h-{width:.1f}z")
    return "".join(dict.fromkeys(boxes))


def chart(timeline: Mapping[str, Any] | None) -> Chart | None:
    if not timeline or not (given := timeline["lanes"]):
        return None
    sides = [side for side in _SIDES if any(lane[side] for lane in given)]
    is_common = timeline["lane"] == "run"
    lanes = []
    for lane in given:
        # The first lane of simulation runs holds them all.
        low, high = ((given[0] if is_common else lane)[edge] for edge in ("start", "end"))
        shapes = {side: _shape(lane[side], low, high, row) for row, side in enumerate(sides)}
        shapes["overlap"] = _shape(lane["overlap"], low, high, len(sides))
        name = lane["name"]
        lanes.append(
            Lane(
                " / ".join(map(str, name)) if isinstance(name, list) else str(name),
                _label(lane["start"], timeline["unit"]),
                _label(lane["end"], timeline["unit"]),
                shapes,
            )
        )
    if not is_common:
        lanes.sort(key=lambda lane: not lane.shapes["overlap"])
    is_coarse = any(lane["coarse"] for lane in given)
    noun = timeline["lane"] or "recording"
    return Chart(sides, lanes, timeline["lanes_total"], noun, is_coarse, is_common)
