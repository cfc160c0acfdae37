"""A column as instants, in whichever order its days and months were written."""

from __future__ import annotations

import contextlib
import datetime
import re
import zoneinfo
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from caulk.core.errors import InputError
from caulk.tables.cells import is_missing_word

if TYPE_CHECKING:
    from caulk.tables.table import Table

_CLOCK = (
    r"(?:(?:T|,?\s+|\s+at\s+|_)(?P<hour>\d{1,2})(?::?(?P<minute>\d\d)"
    r"(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?\s*(?P<half>[ap]\.?m\.?)?"
    r"\s*(?P<zone>Z|UTC|GMT)?(?:(?P<sign>[+\-−])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_DATES = [
    re.compile(_WEEKDAY + date + _CLOCK, re.IGNORECASE)
    for date in (
        r"(?P<y>\d{4})[-/.年]\s?(?P<m>\d\d?)[-/.月]\s?(?P<d>\d\d?)日?",
        r"(?P<a>\d\d?)(?P<mark>[-/.])\s?(?P<b>\d\d?)(?P=mark)\s?(?P<c>\d{4}|\d\d)",
        r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[-/\s]?(?P<m>[a-z]{3,9})[.,]?[-/\s]?(?P<y>\d{4}|\d\d)",
        r"(?P<m>[a-z]{3,9})\.?[-\s](?P<d>\d\d?)(?:st|nd|rd|th)?,?[-\s](?P<y>\d{4})",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
        r"(?P<y>\d{4})-(?P<m>\d\d)",
    )
]
_PLAIN_ISO = re.compile(
    r"(?:(?:1[7-9]|2[01])\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)?\n)*+"
)
_MONTHS = "january february march april may june july august september october november december"
_EPOCH = datetime.datetime(1970, 1, 1)
_NOT_A_TIME = np.iinfo(np.int64).min

Instant = tuple[int, bool]
"""Nanoseconds since 1970, and whether the value had an offset."""


class AmbiguousDate(InputError):
    """A date that is sound, but could be either of two."""


def match_date(text: str) -> re.Match[str] | None:
    return next((match for pattern in _DATES if (match := pattern.fullmatch(text))), None)


def to_instants(table: Table, column: str) -> tuple[NDArray[Any], bool]:
    """The column as datetime64, and whether it had offsets or a zone and is now in UTC."""
    cells = table.cells[column]
    zone = _zone(table)
    if not isinstance(cells, list) and hasattr(cells.dtype, "time_zone"):
        if cells.dtype.time_zone:
            return _finest(cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)), True
        if zone is None:
            return _finest(cells), False
    texts = table.text(column, strip=True)
    if zone is None and _PLAIN_ISO.fullmatch("\n".join(texts) + "\n"):
        try:
            return np.array(texts, dtype="datetime64[ns]"), False
        except ValueError:
            pass
    matches = {text: match_date(text) for text in dict.fromkeys(texts) if not is_missing_word(text)}
    order = _date_order(table, column, texts, matches)
    parsed: dict[str, Instant] = {}
    for text, match in matches.items():
        try:
            if match is None:
                raise ValueError("it is in no known form")
            parsed[text] = _instant(match, order, zone)
        except (ValueError, OverflowError) as error:
            raise table.bad_cell(
                column,
                texts.index(text),
                f"is not a date or time: {error}",
                "write it as 2024-03-31 or 2024-03-31 14:30:00+02:00, or set --date-order",
            ) from None
    zoned = any(has_offset for _, has_offset in parsed.values())
    if zoned and (naive := next((t for t, it in parsed.items() if not it[1]), None)):
        raise table.bad_cell(
            column,
            texts.index(naive),
            "has no offset from UTC, while other rows have one",
            "name its zone with --timezone, such as UTC or Europe/Berlin",
        )
    return _as_array(texts, parsed), zoned


def readable_instants(table: Table, column: str) -> NDArray[Any]:
    """The column as datetime64, with NaT for every cell that is not a date."""
    texts, zone = table.text(column, strip=True), _zone(table)
    matches = {text: match_date(text) for text in dict.fromkeys(texts)}
    order = _date_order(table, column, texts, matches)
    parsed: dict[str, Instant] = {}
    for text, match in matches.items():
        if match:
            with contextlib.suppress(ValueError, OverflowError):
                parsed[text] = _instant(match, order, zone)
    return _as_array(texts, parsed)


def _zone(table: Table) -> zoneinfo.ZoneInfo | None:
    return zoneinfo.ZoneInfo(table.options.timezone) if table.options.timezone else None


def _as_array(texts: list[str], parsed: dict[str, Instant]) -> NDArray[Any]:
    unit, step = ("ns", 1) if all(abs(ns) < 2**63 for ns, _ in parsed.values()) else ("us", 1000)
    counts = [parsed[text][0] // step if text in parsed else _NOT_A_TIME for text in texts]
    return np.array(counts, dtype=np.int64).view(f"datetime64[{unit}]")


def _finest(series: Any) -> NDArray[Any]:
    stored: NDArray[Any] = np.asarray(series.to_numpy())
    return stored.astype("datetime64[ns]") if _fits_nanoseconds(stored) else stored


def _fits_nanoseconds(instants: NDArray[Any]) -> bool:
    years = instants[~np.isnat(instants)].astype("datetime64[Y]").astype(np.int64) + 1970
    return bool(((years > 1677) & (years < 2262)).all())


def _shown_order(matches: Iterable[re.Match[str] | None]) -> str | None:
    for match in matches:
        if match and "a" in match.re.groupindex:
            if int(match["a"]) > 31:
                return "ymd"
            if int(match["a"]) > 12 or match["mark"] == ".":
                return "mdy" if int(match["b"]) > 12 else "dmy"
            if int(match["b"]) > 12:
                return "mdy"
    return None


def _date_order(
    table: Table, column: str, texts: list[str], matches: dict[str, re.Match[str] | None]
) -> str:
    if order := table.options.date_order or _shown_order(matches.values()):
        return order
    for text, match in matches.items():
        if match and "a" in match.re.groupindex and int(match["a"]) != int(match["b"]):
            shown = {_shown_order(map(_DATES[1].fullmatch, it)) for it in table.neighbours(column)}
            if len(orders := shown - {None}) == 1:
                return str(orders.pop())
            problem = "is ambiguous: the day or the month could come first"
            hint = "choose with --date-order dmy or --date-order mdy"
            raise AmbiguousDate(
                table.bad_cell(column, texts.index(text), problem, hint).message, hint
            )
    return "dmy"


def _instant(match: re.Match[str], order: str, zone: zoneinfo.ZoneInfo | None) -> Instant:
    parts = match.groupdict()
    if "a" in parts:
        parts |= dict(zip(order, (parts["a"], parts["b"], parts["c"]), strict=True))
    year = int(parts["y"])
    if len(parts["y"]) <= 2:
        year += 1900 if year >= 69 else 2000
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("the hour must be in 1..12")
        hour = hour % 12 + 12 * (parts["half"][0] in "pP")
    minute, second = int(parts["minute"] or 0), int(parts["second"] or 0)
    day = int(parts.get("d", 1))
    moment = datetime.datetime(year, _month(parts["m"]), day, hour, minute, second)
    offset = None
    if parts["sign"]:
        offset = datetime.timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"] or 0))
        offset *= 1 if parts["sign"] == "+" else -1
    elif parts["zone"]:
        offset = datetime.timedelta()
    elif zone:
        offset = zone.utcoffset(moment)
        if offset != zone.utcoffset(moment.replace(fold=1)):
            raise ValueError(f"the clocks change then in {zone}, so it needs an offset")
    seconds = (moment - (offset or datetime.timedelta()) - _EPOCH) // datetime.timedelta(seconds=1)
    return seconds * 10**9 + int((parts["fraction"] or "")[:9].ljust(9, "0")), offset is not None


def _month(text: str) -> int:
    if text.isdigit():
        return int(text)
    for number, name in enumerate(_MONTHS.split(), 1):
        if name.startswith(text.lower()):
            return number
    raise ValueError(f"{text!r} is not an English month")
