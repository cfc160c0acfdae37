"""The options that settle what a file leaves open."""

from __future__ import annotations

import zoneinfo
from dataclasses import dataclass

from caulk.core.errors import InputError, did_you_mean

FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "excel")
QUOTINGS = ("double", "backslash", "none")
DATE_ORDERS = ("dmy", "mdy", "ymd")
DELIMITERS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe"}
_MARKS = {"\\t": "\t", "space": " ", "point": ".", "dot": "."} | {
    v: k for k, v in DELIMITERS.items()
}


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
        for name in ("delimiter", "decimal"):
            object.__setattr__(self, name, _MARKS.get(value := getattr(self, name), value))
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
        for value, use, what, examples in (
            (self.encoding, "".encode, "text encoding", "utf-8, utf-16, cp1252 or shift_jis"),
            (self.timezone, zoneinfo.ZoneInfo, "time zone", "UTC or Europe/Berlin"),
        ):
            try:
                if value is not None:
                    use(value)
            except (LookupError, ValueError, OSError):
                hint = f"use a name such as {examples}"
                raise InputError(f"{value!r} is not a known {what}", hint) from None
