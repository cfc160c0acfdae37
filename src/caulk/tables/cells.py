"""Cells as text, so that a value reads the same in whichever format it was stored."""

from __future__ import annotations

import datetime
import decimal
import functools
import json
import math
import re
import unicodedata
from typing import Any

MISSING_WORDS = frozenset(
    ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "<na>", "\\n", "-", "–", "—"]
)
"""Spellings of a missing number or time. In a column that is read as text they are text."""
_SEPARATORS = re.compile(r"[\s_\-\ufeff\u200b]+")


def is_missing_word(text: str) -> bool:
    return text.strip().lower() in MISSING_WORDS


@functools.lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """What is left of a name when case, spaces, hyphens and underscores are set aside."""
    return _SEPARATORS.sub("", unicodedata.normalize("NFKC", name).casefold())


def as_text(value: Any) -> str:
    """A cell as text: `""` for a missing value, and `7` for the 7.0 that Excel stores."""
    if type(value) is str:
        return value
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float | decimal.Decimal) and math.isnan(value):
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e21 else repr(float(value))
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=_plain) if value else ""
    if hasattr(value, "tolist"):
        kind = getattr(getattr(value, "dtype", None), "kind", None)
        return as_text((value.astype(f"{kind}8[us]") if kind in ("M", "m") else value).tolist())
    return str(value)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else as_text(value)
