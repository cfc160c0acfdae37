"""A length of time as people type it in an option: `30`, `500ms`, `12h`, `2 weeks`."""

from __future__ import annotations

import datetime
import math
import re

_LENGTH = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([a-z]*)\s*")
_UNITS = {"ms": "millisecond", "s": "second", "min": "minute", "h": "hour", "d": "day", "w": "week"}


def parse_length(text: str) -> float | datetime.timedelta | None:
    """A number if `text` has no unit, a timedelta if it has one, and `None` if it is no length."""
    match = _LENGTH.fullmatch(text.lower())
    if not match or not math.isfinite(size := float(match[1])):
        return None
    if not match[2]:
        return int(match[1]) if match[1].lstrip("+-").isdigit() else size
    singular = match[2].removesuffix("s")
    unit = _UNITS.get(match[2]) or _UNITS.get(singular, singular)
    try:
        return datetime.timedelta(**{f"{unit}s": size}) if unit in _UNITS.values() else None
    except OverflowError:
        return None
