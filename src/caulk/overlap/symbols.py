"""A text as its words and the operators, signs and symbols among them, without punctuation."""

from __future__ import annotations

import re
import unicodedata

_OPERATOR = r"[-+*/^=<>%&|×÷]"
_LONE_LETTER = r"(?<![^\W\d])[^\W\d_](?![^\W\d])"
_OPERAND_BEFORE = "|".join(
    rf"(?<={operand}{space}-)" for operand in (r"[\d)\]]", _LONE_LETTER) for space in ("", "[ ]")
)
_SMALL_NUMBER_BEFORE = "|".join(rf"(?<=(?<![^ (+*/=]){it}!)" for it in (r"[\dnk]", r"\d\d"))
# Punctuation that has a second job in arithmetic and code.
_AS_OPERATOR = re.compile(
    rf"""(
      -(?: (?<![\w-]-) (?=-?[\w(]|[ .$£€]\d)                         # -3, -x, total - 3
         | (?:{_OPERAND_BEFORE}) (?=[ ]?(?:[\d(\[-]|{_LONE_LETTER})) # 12-4, x - y; not e-mail
         | (?<={_LONE_LETTER}-) (?!\w)                              # A-, i--
         | (?=[=>]) )                                                # -=, ->
    | !(?: (?==) | (?<![^ (]!)(?=[\w(]) | (?:{_SMALL_NUMBER_BEFORE})(?!!) )  # !=, !done, 5!
    | \.(?<![^\W\d]\.)(?<!\.\.)(?=\d) | :(?<=\d:)(?=\d)              # 1.5, .5, 1:5
    | \((?:(?<={_OPERATOR}\()|(?<={_OPERATOR}[ ]\()) | \)(?=[ ]?{_OPERATOR})  # 2 * (3 + 4)
    )""",
    re.VERBOSE,
)
# NFKC would make 10² into 102.
_RAISED = re.compile("[²³¹⁰⁴-⁻ⁿ]+")
_TYPESET = str.maketrans("−–‐⁄∗", "---/*")


class _Spacing(dict[int, str]):
    def __missing__(self, point: int) -> str:
        char = chr(point)
        kind = unicodedata.category(char)[0]
        # A backtick is a quotation mark, and U+FFFD stands for a character that was lost.
        is_symbol = (kind == "S" and char not in "`\ufffd") or char in "#%&*/@\\‰′"
        self[point] = char if kind in "LMN" else f" {char} " if is_symbol else " "
        return self[point]


_SPACING = _Spacing()


def with_symbols(text: str) -> str:
    """What the kernel's `words` gives, with each symbol left in as a word of its own."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _RAISED.sub(r"^\g<0>", text)).translate(_TYPESET)
    pieces = _AS_OPERATOR.split(" ".join(text.casefold().split()))
    pieces[::2] = [piece.translate(_SPACING) for piece in pieces[::2]]
    return " ".join(" ".join(pieces).split())
