"""Dates and times that are written as text. Every command and Python argument reads them here.

Texts are read a column at a time, since `13/01/2024` is what shows how to read `01/02/2024`.
Where nothing shows it, the date is refused. A blank text is a missing date.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from caulk.core.errors import InputError
from caulk.core.plaintext import shortened

Unit = Literal["month", "week", "day", "hour", "minute", "second"]

# Not the calendar module's names, which follow the locale.
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTH = "(?P<m>(?:{})[a-z]*)".format("|".join(name[:3] for name in _MONTHS.split()))
_WEEKDAY = r"(?:(?P<weekday>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)\.?,?\s+)?"
_CLOCK = (
    r"(?:(?:T|,?\s+|\s+at\s+|_)(?P<hour>\d{1,2})(?::?(?P<minute>\d\d)"
    r"(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?\s*(?:(?P<half>[ap])\.?m\.?)?"
    r"\s*(?P<zone>Z|UTC|GMT)?(?:(?P<sign>[+\-−])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?)?"
)
_FORMS = [
    re.compile(_WEEKDAY + date + _CLOCK, re.IGNORECASE)
    for date in (
        r"(?P<y>\d{4})[-/.年]\s?(?P<m>\d\d?)[-/.月]\s?(?P<d>\d\d?)日?",
        r"(?P<a>\d\d?)(?P<mark>[-/.])\s?(?P<b>\d\d?)(?P=mark)\s?(?P<c>\d{4}|\d\d)",
        rf"(?P<d>\d\d?)(?:(?P<th>st|nd|rd|th)|\.)?[-/\s]?{_MONTH}[.,]?[-/\s]?(?P<y>\d{{4}}|\d\d)",
        rf"{_MONTH}\.?[-\s](?P<d>\d\d?)(?P<th>st|nd|rd|th)?,?[-\s](?P<y>\d{{4}})",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
        r"(?P<y>\d{4})[-/](?P<m>0[1-9]|1[0-2])",
        rf"{_MONTH}\.?[-\s](?P<y>\d{{4}})",
        r"(?P<y>\d{4})-?W(?P<week>\d\d)(?:-?(?P<day_of_week>\d))?",
    )
]
_ANY_ORDER = _FORMS[1]
_ISO = r"\d\d-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?"
_ISO_WITH_ANY_OFFSET = re.compile(rf"\d\d{_ISO}(?:Z|[+-]\d\d:\d\d)?)?", re.ASCII)
_ISO_LINES = re.compile(rf"(?:(?:1[7-9]|2[01]){_ISO})?\n)*+", re.ASCII)
_NANOSECONDS = re.compile(r"\d\d[.,]\d{6}(\d{1,3})")
_EPOCH = dt.datetime(1970, 1, 1)
_MICROSECOND = dt.timedelta(microseconds=1)
_NOT_A_TIME = np.iinfo(np.int64).min
_HINT = "write times as 2024-01-31 09:30, or convert the column to dates"


class BadDate(InputError):
    """A text that names no one moment. The caller may know its row, and an option that helps."""

    def __init__(self, text: str, problem: str, hint: str = _HINT) -> None:
        super().__init__(f"{shortened(text)!r} {problem}", hint)
        self.text = text
        self.problem = problem

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.text, self.problem), self.__dict__


class AmbiguousDate(BadDate):
    """A date that is sound, but could be either of two."""


class MissingOffset(BadDate):
    """A time without an offset from UTC, among times that have one."""


def is_date(text: str) -> bool:
    """Whether `text` has the form of a date. The 30th of February has."""
    return _match(text) is not None


def date_order(texts: Sequence[str], others: Iterable[Sequence[str]] = ()) -> str | None:
    """`dmy`, `mdy` or `ymd`, as `texts` show it or else `others`; `None` if no text needs one."""
    matches = _of_any_order(texts)
    if order := _shown_order(matches):
        return order
    doubtful = next((it.string for it in matches if int(it["a"]) != int(it["b"])), None)
    if doubtful is None:
        return None
    shown = {_shown_order(_of_any_order(column)) for column in others} - {None}
    if len(shown) != 1:
        raise AmbiguousDate(doubtful, "is ambiguous: the day or the month could come first")
    return shown.pop()


def read_moments(
    texts: Sequence[str],
    order: str | None = None,
    zone: dt.tzinfo | None = None,
    *,
    skip_bad: bool = False,
) -> dict[str, dt.datetime]:
    """The moment that each text names. `zone` is that of times without an offset."""
    distinct = [text for text in dict.fromkeys(texts) if text.strip()]
    order = order or date_order(distinct)
    moments = {}
    for text in distinct:
        try:
            moments[text] = _in_zone(_moment(text.strip(), order), zone)
        except (ValueError, OverflowError) as error:
            if not skip_bad:
                raise BadDate(text, f"is not a date or time: {error}") from None
    naive = [text for text, moment in moments.items() if moment.tzinfo is None]
    if 0 < len(naive) < len(moments) and not skip_bad:
        problem = "has no offset from UTC, while other rows have one"
        raise MissingOffset(naive[0], problem, "give all of them an offset")
    return moments


def read_instants(
    texts: Sequence[str],
    order: str | None = None,
    zone: dt.tzinfo | None = None,
    *,
    skip_bad: bool = False,
) -> tuple[NDArray[Any], bool]:
    """`read_moments` as datetime64 with NaT, and whether they had offsets and are now in UTC."""
    if zone is None and _ISO_LINES.fullmatch("\n".join(texts) + "\n"):
        try:
            return np.array(texts, dtype="datetime64[ns]"), False
        except ValueError:
            pass
    moments = read_moments(texts, order, zone, skip_bad=skip_bad)
    counts = {text: _nanoseconds(text, moment) for text, moment in moments.items()}
    unit = "ns"
    if any(abs(count) >= 2**63 for count in counts.values()):
        unit, counts = "us", {text: count // 1000 for text, count in counts.items()}
    array = np.array([counts.get(text, _NOT_A_TIME) for text in texts], dtype=np.int64)
    return array.view(f"datetime64[{unit}]"), any(it.tzinfo for it in moments.values())


def smallest_unit(text: str) -> Unit:
    """The smallest whole unit that a date is written in: `day` for `2024-01-31`."""
    parts = _parts(text.strip(), None)[1]
    units: tuple[Unit, ...] = ("second", "minute", "hour")
    if unit := next((unit for unit in units if unit in parts), None):
        return unit
    if "d" in parts or "day_of_week" in parts:
        return "day"
    return "week" if "week" in parts else "month"


def written_like(text: str, moment: dt.datetime, order: str | None) -> str:
    """`moment` in the form of the date `text`, whose offset and parts of a second are kept."""
    match, groups = _parts(text.strip(), order)
    year, week, weekday = moment.isocalendar()
    values: dict[str, int | str] = {
        "y": year if "week" in groups else moment.year,
        "m": moment.month,
        "d": moment.day,
        "th": {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}.get(
            moment.day, "th"
        ),
        "week": week,
        "day_of_week": weekday,
        "weekday": _WEEKDAYS.split()[weekday - 1],
        "hour": (moment.hour - 1) % 12 + 1 if "half" in groups else moment.hour,
        "half": "AP"[moment.hour >= 12],
        "minute": moment.minute,
        "second": moment.second,
    }
    if "m" in groups and match[groups["m"]].isalpha():
        values["m"] = _MONTHS.split()[moment.month - 1]
    written = match.string
    for part in sorted(groups.keys() & values.keys(), key=lambda it: -match.start(groups[it])):
        (start, end), old, new = match.span(groups[part]), match[groups[part]], values[part]
        if isinstance(new, int):
            new = f"{new % 100 if len(old) <= 2 else new:0{len(old)}}"
        else:
            new = new if len(old) > 3 else new[:3]
            new = new.upper() if old.isupper() else new.lower() if old.islower() else new
        written = written[:start] + new + written[end:]
    return written


def _match(text: str) -> re.Match[str] | None:
    return next((match for form in _FORMS if (match := form.fullmatch(text))), None)


def _parts(text: str, order: str | None) -> tuple[re.Match[str], dict[str, str]]:
    """The match, and the name of its group for each part that the date has."""
    if (match := _match(text)) is None:
        raise ValueError("it is in no known form")
    groups = {name: name for name, found in match.groupdict().items() if found}
    if match.re is _ANY_ORDER:
        groups.update(zip(order or "dmy", "abc", strict=True))
    return match, groups


def _of_any_order(texts: Sequence[str]) -> list[re.Match[str]]:
    return list(filter(None, map(_ANY_ORDER.fullmatch, map(str.strip, dict.fromkeys(texts)))))


def _shown_order(matches: Sequence[re.Match[str]]) -> str | None:
    for match in matches:
        if int(match["a"]) > 12:
            return "ymd" if int(match["a"]) > 31 else "dmy"
        if int(match["b"]) > 12:
            return "mdy"
    # Wherever dates are written with dots, the day comes first.
    return "dmy" if any(match["mark"] == "." for match in matches) else None


def _moment(text: str, order: str | None) -> dt.datetime:
    if _ISO_WITH_ANY_OFFSET.fullmatch(text):
        return dt.datetime.fromisoformat(text)
    match, groups = _parts(text, order)
    parts = {part: match[group] for part, group in groups.items()}

    def number(part: str, default: int = 0) -> int:
        return int(parts.get(part, default))

    year, hour = number("y"), number("hour")
    if len(parts["y"]) <= 2:
        year += 1900 if year >= 69 else 2000
    if "week" in parts:
        day = dt.date.fromisocalendar(year, number("week"), number("day_of_week", 1))
    else:
        day = dt.date(year, _month(parts["m"]), number("d", 1))
    if "half" in parts:
        if not 1 <= hour <= 12:
            raise ValueError("the hour must be in 1..12")
        hour = hour % 12 + 12 * (parts["half"] in "pP")
    zone = None
    if "sign" in parts or "zone" in parts:
        offset = dt.timedelta(hours=number("hours"), minutes=number("minutes"))
        zone = dt.timezone(offset if parts.get("sign", "+") == "+" else -offset)
    micros = int(parts.get("fraction", "")[:6].ljust(6, "0"))
    return dt.datetime.combine(day, dt.time(hour, number("minute"), number("second"), micros), zone)


def _month(text: str) -> int:
    if text.isdigit():
        return int(text)
    for number, name in enumerate(_MONTHS.lower().split(), 1):
        if name.startswith(text.lower()):
            return number
    raise ValueError(f"{text!r} is not an English month")


def _in_zone(moment: dt.datetime, zone: dt.tzinfo | None) -> dt.datetime:
    if zone is None or moment.tzinfo:
        return moment
    if zone.utcoffset(moment) != zone.utcoffset(moment.replace(fold=1)):
        raise ValueError(f"the clocks change then in {zone}, so it needs an offset")
    return moment.replace(tzinfo=zone)


def _nanoseconds(text: str, moment: dt.datetime) -> int:
    since = moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or dt.timedelta())
    finer = _NANOSECONDS.search(text)
    return since // _MICROSECOND * 1000 + (int(finer[1].ljust(3, "0")) if finer else 0)
