"""When two ids, of subjects or other groups, are spellings of one name."""

from __future__ import annotations

import numbers
import re
import unicodedata

_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)[.,]0{1,2}|\+?(-?\d+)(?:\.0*)?", re.ASCII)
_SCIENTIFIC = re.compile(r"\d\.\d+e\+?\d\d?", re.ASCII)
_PADDING = re.compile(r"(?<![\d.])0+(?=\d)")
# In 1-23 and 12-3 the dash tells two ids apart, and in -1 it is a sign.
_SEPARATORS = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])|(?<=\d)[\s_-]+(?=[^\W\d_])")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def trimmed(value: str) -> str:
    """A group or label. pandas writes 7 as 7.0 as soon as its column has a missing value."""
    value = value.strip()
    if value.endswith(".0") and value[:-2].removeprefix("-").isdecimal():
        return value[:-2]
    return value if value.isascii() else unicodedata.normalize("NFC", value)


def plainest(label: object) -> object:
    """The same for `1`, `1.0` and `"01"`, and for `"sub-01"` and `"Sub_1 "`."""
    if isinstance(label, tuple):
        return tuple(map(plainest, label))
    if isinstance(label, bytes):
        label = label.decode("utf-8", "surrogateescape")
    if not isinstance(label, str | numbers.Number):
        return label
    text = str(label)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
    text = text.strip().strip("'\"").casefold()
    if number := _WHOLE_NUMBER.fullmatch(text):
        text = number[1] or number[2]
    elif _SCIENTIFIC.fullmatch(text) and float(text).is_integer():
        text = str(int(float(text)))
    return _SEPARATORS.sub("", _PADDING.sub("", text))
