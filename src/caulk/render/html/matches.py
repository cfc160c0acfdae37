"""Matching rows side by side, with their differences, and a histogram of similarities."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_KINDS = {
    "exact": "Exact copies",
    "near": "Near-copies",
    "contained": "Texts inside longer texts",
    "semantic": "Paraphrases",
}
_MOST_PAIRS = 100
# Scripts that are written without spaces are compared by character, the others by word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u9fff"
_TOKEN = re.compile(rf"[^\s!-/:-@\[-`{{-~{_UNSPACED}]+|.[\u0e31\u0e34-\u0e3a\u0e47-\u0e4e]*", re.S)
_IMAGE = re.compile(r"data:image/jpeg;base64,[A-Za-z0-9+/=]+")

Spans = list[tuple[bool, str]]
"""Pieces of a text, each with whether it differs from the other text."""


@dataclass(frozen=True)
class Pair:
    similarity: str
    sides: Sequence[tuple[Mapping[str, Any], Spans, str | None]]
    """Each row, its text and its image."""


@dataclass(frozen=True)
class Group:
    title: str
    rows: int
    pairs: Sequence[Pair]


@dataclass(frozen=True)
class Histogram:
    ticks: Sequence[str]
    highest: int
    kinds: Mapping[str, int]
    bars: Sequence[tuple[str, Sequence[tuple[str, float]]]]
    """Each bar's description, and each kind's height in it, in percent."""


@dataclass(frozen=True)
class Comparison:
    train: str
    test: str
    histogram: Histogram
    groups: Sequence[Group]


def differences(first: str, second: str) -> tuple[Spans, Spans]:
    a, b = _TOKEN.findall(first), _TOKEN.findall(second)
    # Spaces match everywhere, and would anchor the comparison in the wrong places.
    steps = difflib.SequenceMatcher(str.isspace, a, b, autojunk=False).get_opcodes()
    return (
        [(tag != "equal", "".join(a[i:j])) for tag, i, j, _, _ in steps if j > i],
        [(tag != "equal", "".join(b[i:j])) for tag, _, _, i, j in steps if j > i],
    )


def _pair(match: Mapping[str, Any]) -> Pair:
    rows = match["train"], match["test"]
    # A report may have been edited, and its page must fetch nothing.
    images = [it if _IMAGE.fullmatch(it := row.get("image") or "") else None for row in rows]
    names = [[(False, row["excerpt"])] for row in rows]
    spans = names if any(images) else differences(*(row["excerpt"] for row in rows))
    # Rounded down, so that only an exact copy reads 1.00.
    similarity = math.floor(match["similarity"] * 100 + 1e-9) / 100
    return Pair(f"{similarity:.2f}", list(zip(rows, spans, images, strict=True)))


def _histogram(bins: Sequence[Mapping[str, Any]]) -> Histogram:
    counts: dict[int, dict[str, int]] = {}
    for entry in bins:
        counts.setdefault(round(entry["similarity"] * 100), {})[entry["kind"]] = entry["pairs"]
    low = min(min(counts) // 10 * 10, 80)
    highest = max(sum(kinds.values()) for kinds in counts.values())
    bars = []
    for at in range(low, 101):
        kinds = counts.get(at, {})
        text = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items()) or "none"
        heights = [(kind, round(100 * count / highest, 2)) for kind, count in kinds.items()]
        bars.append((f"{at / 100:.2f}: {text}", heights))
    totals = {kind: sum(it.get(kind, 0) for it in counts.values()) for kind in _KINDS}
    ticks = [f"{at / 100:.2f}" for at in (low, (low + 100) // 2, 100)]
    return Histogram(ticks, highest, {kind: n for kind, n in totals.items() if n}, bars)


def comparisons(figures: Mapping[str, Any]) -> list[Comparison]:
    sampled: dict[tuple[str, str, str], list[Mapping[str, Any]]] = {}
    for match in figures.get("matches", ()):
        key = match["train"]["split"], match["test"]["split"], match["kind"]
        sampled.setdefault(key, []).append(match)
    found = []
    is_images = figures.get("settings", {}).get("images")
    titles = _KINDS | ({"semantic": "Similar images"} if is_images else {})
    for pair in figures.get("pairs", ()):
        groups = []
        for kind, title in titles.items():
            if matches := sampled.get((pair["train"], pair["test"], kind)):
                shown = matches[:: math.ceil(len(matches) / _MOST_PAIRS)]
                rows = pair[kind] - (pair["exact"] if kind == "near" else 0)
                groups.append(Group(title, rows, list(map(_pair, shown))))
        if pair["histogram"]:
            histogram = _histogram(pair["histogram"])
            found.append(Comparison(pair["train"], pair["test"], histogram, groups))
    return found
