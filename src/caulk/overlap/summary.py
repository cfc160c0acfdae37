"""What is counted of a split's rows, whether or not they match."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from caulk.data.ids import trimmed
from caulk.data.pictures.decoding import Pictures
from caulk.overlap.content import Content
from caulk.overlap.sources import Rows

_NAMED = 1000


@dataclass
class Summary:
    counts: Counter[str] = field(default_factory=Counter)
    """`rows`, and those that are `empty`, `labelled`, `discarded` by `ascii` or `small` images.

    An image that cannot be read is empty.
    """
    groups: list[Counter[str]] = field(default_factory=list)
    """For each group column, the rows for each value, and under `""` for no value."""
    unreadable: list[tuple[int, int, str, str]] = field(default_factory=list)
    """The first such images: the part, the row, the name and the reason."""

    @classmethod
    def of(cls, rows: Rows, done: Content) -> Summary:
        """`done` may lack rows that are known to be none of those."""
        labelled = sum(map(bool, map(str.strip, rows.labels or ())))
        counts = Counter(rows=len(rows), empty=done.keys.count(""), labelled=labelled)
        summary = cls(counts, list(map(_count_groups, rows.groups)))
        if isinstance(done, Pictures):
            counts["small"] = done.small
            for at, reason in done.faults.items():
                summary.unreadable.append((rows.part, rows.numbers[at], rows.text(at), reason))
        else:
            counts["discarded"] = done.discarded
        return summary

    def add(self, other: Summary) -> None:
        self.counts.update(other.counts)
        self.groups = self.groups or [Counter() for _ in other.groups]
        for ours, theirs in zip(self.groups, other.groups, strict=False):
            ours.update(theirs)
        self.unreadable = sorted(self.unreadable + other.unreadable)[:_NAMED]


def _count_groups(values: Iterable[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for value, count in Counter(values).items():
        counts[trimmed(value)] += count
    return counts
