"""Turn values into strict JSON data: string keys, no NaN, no numpy types."""

from __future__ import annotations

import dataclasses
import datetime
import math
import os
import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

EVIDENCE_CAP = 20


def to_json(value: object) -> Any:
    """`value` as plain JSON data. NaN and NaT become `None`; infinities become text."""
    if value is None or type(value) in (str, int, bool):
        return value
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, numpy.datetime64 | numpy.timedelta64):
        return None if numpy.isnat(value) else str(value)
    if numpy and isinstance(value, numpy.ndarray):
        return [to_json(item) for item in value] if value.ndim else to_json(value[()])
    if numpy and isinstance(value, numpy.generic):
        return to_json(float(value) if isinstance(value, numpy.floating) else value.item())
    if isinstance(value, float):
        if math.isnan(value):
            return None
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, int):
        return int(value)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Mapping):
        return {_key(key): to_json(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        if hasattr(value, "to_dict"):
            return to_json(value.to_dict())
        return {f.name: to_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Set):
        return sorted((to_json(item) for item in value), key=str)
    if isinstance(value, list | tuple | range):
        return [to_json(item) for item in value]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value)


def _key(key: object) -> str:
    plain = to_json(key)
    return plain if isinstance(plain, str) else str(plain)


def capped(name: str, items: Iterable[object], *, total: int | None = None) -> dict[str, Any]:
    """Evidence entries for a list that may be long: `name`, `name_total` and `name_capped`.

    Give `total` where `items` is already only the first few.
    """
    listed = items if isinstance(items, list | tuple) else list(items)
    count = len(listed) if total is None else total
    shown = [to_json(item) for item in listed[:EVIDENCE_CAP]]
    return {name: shown, f"{name}_total": count, f"{name}_capped": count > len(shown)}
