"""Times that are stored as text: read them, and write moved ones back in the same form."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from caulk.core.errors import InputError
from caulk.data import dates
from caulk.lookahead.columns import DAY, HOUR, MINUTE, SECOND
from caulk.tables.cells import is_missing_word

MONTH = 30 * DAY

_STEPS = {
    "month": MONTH,
    "week": 7 * DAY,
    "day": DAY,
    "hour": HOUR,
    "minute": MINUTE,
    "second": SECOND,
}
_SHAPE = str.maketrans("123456789", "0" * 9)


@dataclass(frozen=True)
class TextTimes:
    """The moment that each of `texts` names, or `None` for a blank."""

    texts: Sequence[str]
    moments: Sequence[dt.datetime | None]
    order: str | None
    resolution: int

    def moved(self, by: dt.timedelta) -> list[str]:
        return [
            text if moment is None else dates.written_like(text, self._add(moment, by), self.order)
            for text, moment in zip(self.texts, self.moments, strict=True)
        ]

    def _add(self, moment: dt.datetime, by: dt.timedelta) -> dt.datetime:
        if self.resolution != MONTH or moment.day != 1:
            return moment + by
        year, month = divmod(moment.year * 12 + moment.month - 1 + round(by.days / 30), 12)
        return moment.replace(year=year, month=month + 1)


def read_text_times(texts: Sequence[str], what: str, order: str | None = None) -> TextTimes:
    """Read distinct texts. `order` is that of day and month where no text shows it."""
    present = [text for text in texts if not is_missing_word(text)]
    try:
        try:
            order = dates.date_order(present)
        except dates.AmbiguousDate:
            if order is None:
                raise
        moments = dates.read_moments(present, order)
    except dates.BadDate as error:
        message = f"{what} holds {error.text!r}, which {error.problem}"
        raise InputError(message, error.hint) from None
    shapes = {text.translate(_SHAPE): text for text in present}.values()
    resolution = max((_STEPS[dates.smallest_unit(text)] for text in shapes), default=DAY)
    return TextTimes(texts, list(map(moments.get, texts)), order, resolution)
