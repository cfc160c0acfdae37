"""Numbers that are written as text, with either decimal mark and in spreadsheets' formats."""

from __future__ import annotations

import re
from collections.abc import Iterable

_SPACES = " \u00a0\u202f\u2009'’"


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    grouped = (
        rf"[1-9]\d{{0,2}}(?:[{group}{_SPACES}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    )
    return re.compile(rf"[+\-−]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，＋－", "0123456789.,+-")
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_CURRENCY = "[$¢-¥₠-₿]"
_DRESSED = re.compile(
    rf"(?P<before>(?:{_CURRENCY}|[(+\-−\s])*)(?P<digits>[.,]?\d(?:[\d.,{_SPACES}]*\d)?)"
    rf"(?P<after>(?:{_CURRENCY}|[)%\-−\s])*)"
)


def tidy(text: str) -> str:
    return text.strip() if text.isascii() else text.strip().translate(_FULL_WIDTH)


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(tidy(text)) for pattern in (*_NUMBER.values(), _INFINITE))


def undressed(text: str) -> tuple[str, bool]:
    """`text` without a spreadsheet's number format, and whether that was a percentage.

    `$1.50` gives `1.50`, and both `(1.50)` and `1.50-` give `-1.50`. Other text stays as it is.
    """
    match = _DRESSED.fullmatch(text)
    if not match or not (dress := match["before"] + match["after"]):
        return text, False
    minuses = sum(map(dress.count, "-−("))
    if minuses > 1 or dress.count("(") != dress.count(")"):
        return text, False
    return "-" * minuses + match["digits"], "%" in dress


def shown_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark of the first number that can be read in only one way."""
    for text in texts:
        if "," in text or "." in text:
            fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
            if len(fitting) == 1:
                return fitting[0]
    return None


def with_point(text: str, mark: str) -> str | None:
    """The number as Python writes it, or `None` if it is none with `mark` as the decimal mark."""
    return text.translate(_TO_PLAIN[mark]) if _NUMBER[mark].fullmatch(text) else None


def parse(text: str, mark: str) -> float | None:
    if (plain := with_point(text, mark)) is None:
        return float(text) if _INFINITE.fullmatch(text) else None
    return int(plain) if plain.lstrip("+-").isdigit() and len(plain) < 21 else float(plain)
