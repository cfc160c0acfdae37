"""Counts, shares and examples as the findings of a split give them."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from caulk.core.plaintext import shortened
from caulk.core.strict_json import EVIDENCE_CAP, capped, to_json
from caulk.data.intervals import Array


def listing(items: Iterable[object], total: int) -> str:
    """`'a', 'b' and 3 more`, for a message."""

    def show(item: object) -> str:
        if isinstance(item, tuple):
            return f"({', '.join(map(show, item))})"
        return shortened(repr(to_json(item)))

    shown = [show(item) for item in itertools.islice(items, 5)]
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def share(count: int, total: int, nouns: str) -> str:
    return f"{count:,} of the {total:,} {nouns}"


def percent(value: float) -> str:
    """A share, which never rounds to none or all unless it is."""
    text = f"{value:.1%}"
    if text == "0.0%" and value > 0:
        return "<0.1%"
    return ">99.9%" if text == "100.0%" and value < 1 else text


def row_evidence(rows: Array, name: str = "rows") -> dict[str, Any]:
    return capped(name, rows[:EVIDENCE_CAP].tolist(), total=len(rows))
