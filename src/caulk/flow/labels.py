"""What the user calls a score: the words in front of its number, in the text that they show."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from caulk.core.plaintext import printable
from caulk.flow.kinds import is_a, kind_of, number_of
from caulk.lineage.values import Lineage, Score

_MOST_ITEMS = 64
_LONGEST_TEXT = 4000
_LONGEST_LABEL = 80
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_NUMBER = re.compile(r"(?<![\w.@/])(\d{1,3}(?:,\d{3})+|\d+)(?:\.(\d+))?(?:e([-+]\d\d))?(?![\w/])")
# A label begins after a line break, a decimal, or any number that a separator follows.
_BOUNDARY = re.compile(r"[\n\r]|\d\.\d+(?:e[-+]\d+)?\s?%?|\d\s?%?\]?\s*[,;|\t]")
_LEAD_IN = re.compile(r"(?:[\s:=>~(\[{\"'|,$+*.-]|\b(?:is|was|of|\d+/\d+|tensor|np\.float\d+)\b)+$")
_FROM_A_WORD = re.compile(r"\[?[^\W_].*")


def _number(value: Any) -> float | None:
    if type(value) is int:
        return value if abs(value) < 1e15 else None
    kind = kind_of(value)
    return kind.shown_number(value) if kind else number_of(value)


def _text(value: Any, keys: str = "", depth: int = 3) -> str:
    """Roughly what a reader sees of `value`, made without running any of the user's code."""
    if is_a(value, dict) and depth and dict.__len__(value) <= _MOST_ITEMS:
        named = ((key if type(key) is str else "", each) for key, each in dict.items(value))
        return "".join(f"\n{_text(each, f'{keys} {key}', depth - 1)}" for key, each in named)
    if type(value) in (list, tuple) and depth and len(value) <= _MOST_ITEMS:
        return " ".join([keys, *(_text(each, "", depth - 1) for each in value)])
    shown = value[:_LONGEST_TEXT] if type(value) is str else _number(value)
    return "\n" if shown is None else f"{keys} {shown}"


def _as_read(values: Sequence[Any]) -> str:
    if (
        values
        and type(values[0]) is str
        and (fields := len(re.findall(r"%[-\d.]*[sdfg]", values[0])))
    ):
        # Logging fills in its template only later.
        given = (each if type(each) is str else _number(each) for each in values[1 : 1 + fields])
        with contextlib.suppress(TypeError, ValueError):
            values = [values[0] % tuple(given)]
    return _COLOUR.sub("", "".join(map(_text, values[:_MOST_ITEMS]))[:_LONGEST_TEXT])


def _closeness(number: re.Match[str], value: float) -> float | None:
    """How finely `number` gives `value`, as it is or in percent; `None` if it is another."""
    written = float(number[0].replace(",", ""))
    step = 10.0 ** (int(number[3] or 0) - len(number[2] or ""))
    for scale in (1, 100):
        # The 1 of "fold 1" is no rounded 0.93.
        margin = 0.5001 * step if number[2] or written >= 10 else 0
        if abs(abs(value) * scale - written) <= margin + 1e-12 * written:
            return step / scale
    return None


def _label(before: str) -> str:
    words = " ".join(printable(_BOUNDARY.split(before)[-1]).split())[-2 * _LONGEST_LABEL :]
    found = _FROM_A_WORD.search(_LEAD_IN.sub("", words))
    label = found[0] if found else ""
    for opening, closing in ("()", "[]", '""'):
        if (label.count(opening) + label.count(closing) * (opening != closing)) % 2:
            label = label.replace(opening, "").replace(closing, "")
    return label if len(label) <= _LONGEST_LABEL and any(map(str.isalpha, label)) else ""


def _in_text(text: str, scores: Collection[Score]) -> Iterator[tuple[Score, str]]:
    numbers = list(_NUMBER.finditer(text))
    rivals: dict[tuple[re.Match[str], ...], list[Score]] = {}
    for score in scores:
        if score.value is not None:
            steps = {at: step for at in numbers if (step := _closeness(at, score.value))}
            finest = min(steps.values(), default=0)
            rivals.setdefault(tuple(at for at in steps if steps[at] == finest), []).append(score)
    for found, equal in rivals.items():
        # Equal scores come in the order of their numbers. With more numbers, any might be meant.
        if len(found) == len(equal):
            for score, number in zip(equal, found, strict=True):
                yield score, _label(text[: number.start()])


def labels_of(
    pairs: Sequence[tuple[Any, Lineage | None]], scores: Collection[Score]
) -> dict[Score, str]:
    """The labels of those `scores` that have one among the values that are shown together."""
    if not 0 < len(scores) <= _MOST_ITEMS:
        return {}
    found = dict(_in_text(_as_read([value for value, _ in pairs]), scores))
    for _, lineage in pairs:
        if lineage is not None and lineage.names is not None:
            # A table of results.
            for name, column in zip(lineage.names, lineage.columns or (), strict=False):
                if column.scores and type(name) is str:
                    found |= dict.fromkeys(column.scores, _label(name))
    heading, own = pairs[0]
    if (
        len(scores) == 1
        and not found
        and type(heading) is str
        and not (own and own.ancestry.scores)
    ):
        # A matrix, or the figures of all the folds, under a heading.
        heading = heading[-_LONGEST_TEXT:].rstrip()
        found = dict.fromkeys(scores, _label(heading) if heading.endswith(":") else "")
    return found
