"""What an earlier split has in common with a later one. Its size depends on the later alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from caulk.data.ids import plainest
from caulk.overlap.content import Batch, content_of
from caulk.overlap.kernel import load_kernel
from caulk.overlap.sources import Rows
from caulk.overlap.summary import Summary
from caulk.overlap.target import KINDS, NO_LABEL, Hits, Target
from caulk.overlap.texts import TextTarget

EXCERPT = 300
BINS = 100

_LATEST = np.iinfo(np.int64).max
_NEIGHBOURHOOD = 4000


class Witness(NamedTuple):
    """What is kept of a row that matched."""

    part: int
    row: int
    id: str | None
    excerpt: str
    label: str | None
    text: str = ""
    """The normalised text of a near-copy, to tell later whether a template made it one."""
    image: Any = None


def excerpt(text: str, start: int = 0) -> str:
    return "…" * (start > 0) + text[start : start + EXCERPT] + "…" * (len(text) > start + EXCERPT)


def witness(rows: Rows, at: int, *, start: int = 0, text: str = "") -> Witness:
    return Witness(
        rows.part,
        int(rows.numbers[at]),
        rows.ids[at] if rows.ids else None,
        excerpt(rows.text(at), start),
        rows.labels[at] if rows.labels else None,
        text,
        rows.images[at] if rows.images else None,
    )


@dataclass(frozen=True)
class Found:
    """A chunk of hits, with the rows that they refer to."""

    target: Target
    hits: Hits
    rows: Rows
    done: Any

    def witness(self, at: int, key: int) -> Witness:
        if self.hits.kind == "contained":
            assert isinstance(self.target, TextTarget)
            text = (self.target.bodies if self.hits.is_edited else self.target.texts)[key]
            return witness(self.rows, at, start=self._start_of(text, at))
        is_near_text = self.hits.kind == "near" and isinstance(self.target, TextTarget)
        return witness(self.rows, at, text=self.done.texts[at] if is_near_text else "")

    def _start_of(self, text: str, at: int) -> int:
        """Where, about, a contained text begins in the document as it was written."""
        written, document = self.rows.text(at), self.done.texts[at]
        if len(written) <= EXCERPT:
            return 0
        # An edited text is placed by the first piece of it that is still there.
        found = (
            document.find(text[at : at + size]) - at for at, size in _stretches(text, document)
        )
        guess = max(next(found, 0), 0) * len(written) // len(document)
        start = max(guess - _NEIGHBOURHOOD, 0)
        around = written[start : guess + _NEIGHBOURHOOD].lower()
        words = text[:200].split()
        longest = max(words, key=len, default=text)
        # Of the places where the text's longest word stands, the right one has its other words too.
        places: list[int] = []
        at = around.find(longest)
        while at >= 0 and len(places) < 20:
            places.append(max(at - text.find(longest), 0))
            at = around.find(longest, at + 1)
        best = max(
            places,
            key=lambda at: sum(word in around[max(at - 20, 0) : at + 220] for word in words),
            default=guess - start,
        )
        return max(start + best - 40, 0)


def _stretches(text: str, document: str) -> Iterator[tuple[int, int]]:
    pieces = [(0, len(text)), *((at, size) for size in (40, 16) for at in range(0, len(text), 16))]
    return ((at, size) for at, size in pieces if text[at : at + size] in document)


class Best:
    """For one kind of match: each key's closest earlier row (the first, in a tie), and counts."""

    def __init__(self, keys: int) -> None:
        self.similarities = np.full(keys, -1.0)
        self.places = np.full(keys, _LATEST)
        self.witnesses: dict[int, Witness] = {}
        self.lowest_label = np.full(keys, _LATEST)
        self.highest_label = np.full(keys, NO_LABEL)
        self.is_whole = np.zeros(keys, np.bool_)
        """Whether some match of the key was not an edited one."""
        self.histogram = np.zeros(BINS + 1, dtype=np.int64)
        """Pairs of rows, by similarity rounded down."""

    @property
    def matched(self) -> NDArray[np.bool_]:
        return self.similarities >= 0

    def add(self, found: Found, labels: NDArray[np.int64] | None) -> None:
        hits = found.hits
        self.is_whole[hits.keys] |= not hits.is_edited
        bins = (hits.similarities * BINS + 1e-9).astype(np.int64)
        np.add.at(self.histogram, bins, found.target.weights[hits.keys])
        if labels is not None:
            labelled = hits.where(labels[hits.rows] != NO_LABEL)
            np.minimum.at(self.lowest_label, labelled.keys, labels[labelled.rows])
            np.maximum.at(self.highest_label, labelled.keys, labels[labelled.rows])
        places = found.rows.places()[hits.rows]
        better = np.flatnonzero(self._improves(hits.keys, hits.similarities, places))
        ranked = better[np.lexsort((places[better], -hits.similarities[better]))]
        keys, firsts = np.unique(hits.keys[ranked], return_index=True)
        best = ranked[firsts]
        self.similarities[keys], self.places[keys] = hits.similarities[best], places[best]
        for key, at in zip(keys.tolist(), hits.rows[best].tolist(), strict=True):
            self.witnesses[key] = found.witness(at, key)

    def merge(self, other: Best) -> None:
        keys = np.flatnonzero(self._improves(slice(None), other.similarities, other.places))
        self.similarities[keys], self.places[keys] = other.similarities[keys], other.places[keys]
        self.witnesses.update({key: other.witnesses[key] for key in keys.tolist()})
        np.minimum(self.lowest_label, other.lowest_label, out=self.lowest_label)
        np.maximum(self.highest_label, other.highest_label, out=self.highest_label)
        self.histogram += other.histogram
        self.is_whole |= other.is_whole

    def _improves(self, keys: Any, similarities: Any, places: Any) -> Any:
        known = self.similarities[keys]
        return (similarities > known) | ((similarities == known) & (places < self.places[keys]))

    def conflicts(self, target: Target) -> NDArray[np.bool_]:
        """The target's rows that have a match with another label."""
        lowest = np.append(self.lowest_label, _LATEST)[target.row_keys]
        highest = np.append(self.highest_label, NO_LABEL)[target.row_keys]
        own = target.row_labels
        return (own != NO_LABEL) & (highest != NO_LABEL) & ((lowest != own) | (highest != own))  # type: ignore[no-any-return]


class Tally:
    """Tallies of parts of a split can be merged in any order, with the same result."""

    def __init__(self, target: Target, *, lists_rows: bool = False) -> None:
        self.matched: set[int] | None = set() if lists_rows else None
        """The places of the earlier rows that match."""
        self.summary = Summary(groups=[Counter() for _ in target.groups])
        """Of the earlier split. Of its groups, it has only those that the target has too."""
        self.counts, self.groups = self.summary.counts, self.summary.groups
        self.look_alikes: list[set[tuple[str, str]]] = [set() for _ in target.groups]
        """Earlier values that the target lacks, each with the target's spelling of it."""
        self.best = {kind: Best(len(target.keys)) for kind in KINDS}
        self.kernels: set[str] = set()

    def add(self, summary: Summary, target: Target) -> None:
        self.kernels.add(load_kernel().NAME)
        shared = []
        for at, (ours, theirs) in enumerate(zip(summary.groups, target.groups, strict=False)):
            shared.append(Counter({k: n for k, n in ours.items() if not k or k in theirs}))
            for value in ours.keys() - theirs.keys() - {""}:
                if alike := target.spellings[at].get(plainest(value)):
                    self.look_alikes[at].add((value, alike))
        self.summary.add(Summary(summary.counts, shared, summary.unreadable))

    def merge(self, other: Tally) -> None:
        self.summary.add(other.summary)
        self.kernels |= other.kernels
        if other.matched is not None:
            self.matched = (self.matched or set()) | other.matched
        for pairs, more in zip(self.look_alikes, other.look_alikes, strict=True):
            pairs |= more
        for kind, best in self.best.items():
            best.merge(other.best[kind])


def compare(
    batch: Batch,
    targets: Sequence[Target],
    tallies: Sequence[Tally],
    lock: AbstractContextManager[Any],
) -> Iterator[tuple[int, Found]]:
    """Add a batch to each target's tally, and yield each chunk of hits with the target's place."""
    rows, done, is_counted = batch
    if done is None:
        rows = _candidates(rows, targets)
        done = content_of(rows, targets[0].settings)
    summary = Summary.of(batch.rows, done) if is_counted else Summary()
    for position, (target, tally) in enumerate(zip(targets, tallies, strict=True)):
        labels = None if rows.labels is None else target.code_labels(rows.labels)
        with lock:
            tally.add(summary, target)
        for hits in target.match(rows, done):
            found = Found(target, hits, rows, done)
            if len(hits.rows):
                with lock:
                    tally.best[hits.kind].add(found, labels)
                    if tally.matched is not None:
                        tally.matched.update(rows.places()[hits.rows].tolist())
            yield position, found


def _candidates(rows: Rows, targets: Sequence[Target]) -> Rows:
    """Where only copies of texts are sought, most rows can be ruled out as they are written."""
    if not targets[0].settings.only_copies_of_texts:
        return rows
    masks = [it.may_have_copy(rows) for it in targets if isinstance(it, TextTarget)]
    return rows.where(np.any(masks, axis=0))
