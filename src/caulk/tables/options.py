"""The options that settle what a file leaves open, and the reader's limits."""

from __future__ import annotations

import codecs
from dataclasses import dataclass

from caulk.core.errors import InputError, did_you_mean

MAX_FIELD = 64_000_000
"""Characters in one cell of CSV, past which a quote was surely never closed."""

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "excel")
QUOTINGS = ("double", "backslash", "none")
DATE_ORDERS = ("dmy", "mdy", "ymd")
_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
_DECIMALS = {"point": ".", "dot": ".", "comma": ","}


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to read a table. Whatever is left as `None` is worked out from the file."""

    file_format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    """One character, its name, or `none` for a file of one column."""
    quoting: str | None = None
    header_row: int | None = None
    """Counted from 1. With 0 there is no header, and the columns are named 1, 2, 3."""
    sheet: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    timezone: str | None = None
    """The zone of times that are written without an offset."""

    def __post_init__(self) -> None:
        for name, aliases in (("delimiter", _DELIMITERS), ("decimal", _DECIMALS)):
            value = getattr(self, name)
            object.__setattr__(self, name, aliases.get(value, value))
        for name, choices in (
            ("file_format", FORMATS),
            ("quoting", QUOTINGS),
            ("date_order", DATE_ORDERS),
            ("decimal", (".", ",")),
        ):
            value = getattr(self, name)
            if value is not None and value not in choices:
                what = name.replace("_", " ")
                raise InputError(f"{value!r} is not a known {what}", did_you_mean(value, choices))
        mark = self.delimiter
        if mark not in (None, "none") and (len(str(mark)) != 1 or mark in ('"', "\r", "\n")):
            raise InputError(
                f"{mark!r} cannot be a delimiter",
                hint="give one character, or comma, semicolon, tab, pipe, space or none",
            )
        if self.header_row is not None and self.header_row < 0:
            raise InputError(f"the header row is counted from 1, so it cannot be {self.header_row}")
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except LookupError:
                raise InputError(
                    f"{self.encoding!r} is not a known text encoding",
                    hint="use a name such as utf-8, utf-16, cp1252, cp1251 or shift_jis",
                ) from None
        if self.timezone is not None:
            import zoneinfo

            try:
                zoneinfo.ZoneInfo(self.timezone)
            except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
                raise InputError(
                    f"{self.timezone!r} is not a known time zone",
                    hint="use a name such as UTC or Europe/Berlin",
                ) from None
