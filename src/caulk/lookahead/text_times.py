"""Times that are stored as text: read them, and write moved ones back in the same form."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass

from caulk.core.errors import InputError
from caulk.lookahead.columns import DAY, HOUR, MINUTE, SECOND
from caulk.tables.cells import is_missing_word

MONTH = 30 * DAY

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d(?::\d\d)?)?)?")
_ISO_RESOLUTIONS = {10: DAY, 13: HOUR, 16: MINUTE, 19: SECOND}
_DATES = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d.%m.%Y"),
    *("%m/%d/%Y", "%d/%m/%Y", "%m-%d-%Y", "%d-%m-%Y", "%m/%d/%y", "%d/%m/%y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
_TIMES = {
    "": DAY,
    " %H:%M": MINUTE,
    " %H:%M:%S": SECOND,
    " %H:%M:%S.%f": 1,
    " %H:%M:%S%z": SECOND,
    " %H:%M:%S %z": SECOND,
    " %I:%M %p": MINUTE,
    " %I:%M:%S %p": SECOND,
}
_FORMATS = {
    **{date + time: step for date in _DATES for time, step in _TIMES.items()},
    "%Y%m%dT%H%M%S": SECOND,
    "%Y-%m": MONTH,
    "%Y/%m": MONTH,
    "%b %Y": MONTH,
}


@dataclass(frozen=True)
class TextTimes:
    """The moment that each of `texts` names, or `None` for a blank. No `form` means ISO 8601."""

    texts: Sequence[str]
    moments: Sequence[dt.datetime | None]
    form: str | None
    resolution: int

    def moved(self, by: dt.timedelta) -> list[str]:
        return [
            text if moment is None else self._write(text, moment, by)
            for text, moment in zip(self.texts, self.moments, strict=True)
        ]

    def _write(self, text: str, moment: dt.datetime, by: dt.timedelta) -> str:
        if self.form is None:
            text = text.strip()
            head = _ISO.match(text)
            end = head.end() if head else 0
            return (moment + by).isoformat(text[10:11] or " ")[:end] + text[end:]
        if self.resolution == MONTH:
            year, month = divmod(moment.year * 12 + moment.month - 1 + round(by.days / 30), 12)
            return moment.replace(year=year, month=month + 1).strftime(self.form)
        return (moment + by).strftime(self.form)


def _parse(text: str, form: str | None) -> dt.datetime | None:
    text = text.strip()
    if is_missing_word(text):
        return None
    if form is not None:
        return dt.datetime.strptime(text, form)
    if text[4:5] != "-":
        raise ValueError(text)
    return dt.datetime.fromisoformat(text.removesuffix(" UTC") + "Z" * text.endswith(" UTC"))


def _fits(text: str, form: str | None) -> bool:
    try:
        _parse(text, form)
    except ValueError:
        return False
    # strptime takes 202011 for a day, which would turn ids and months into dates.
    return form != "%Y%m%d" or len(text.strip()) == 8


def read_text_times(texts: Sequence[str], what: str) -> TextTimes:
    """Read distinct texts that share one form. Day and month are never guessed."""
    sample = next((text for text in texts if not is_missing_word(text)), "")
    forms = [None] if _fits(sample, None) else [form for form in _FORMATS if _fits(sample, form)]
    readings = []
    for form in forms:
        try:
            readings.append((form, [_parse(text, form) for text in texts]))
        except ValueError:
            continue
    if not readings:
        odd = next(text for text in texts if not _fits(text, forms[0])) if forms else sample
        raise InputError(
            f"{what} holds {odd!r}, which is not a time" + (f" like {sample!r}" if forms else ""),
            hint="write times as 2024-01-31 09:30, or convert the column to dates",
        )
    form, moments = readings[0]
    if any(other != moments for _, other in readings[1:]):
        raise InputError(
            f"{what} holds {sample!r}, where either the day or the month may come first",
            hint="write times as 2024-01-31 09:30, or convert the column to dates",
        )
    if len({moment.tzinfo is None for moment in moments if moment}) > 1:
        raise InputError(
            f"{what} holds times with a UTC offset and times without one",
            hint="give all of them an offset",
        )
    if form is not None:
        return TextTimes(texts, moments, form, _FORMATS[form])
    by_length = {len(text): text for text in texts}.values()
    ends = [head.end() for text in by_length if (head := _ISO.match(text.strip()))]
    return TextTimes(texts, moments, None, _ISO_RESOLUTIONS[min(ends, default=10)])
