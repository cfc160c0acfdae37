"""The matching kernel in plain Python: the C kernel's fallback and its oracle."""

from __future__ import annotations

import itertools
import math
import struct
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np

NAME = "python"
GRAM = 5
WINDOW = 16
BETWEEN = "\x1d"
"""It stands where wording was cut out of a text."""

_HIT = struct.Struct("=IId")
_SLACK = 1e-6


class _Spacing(dict[int, str]):
    def __missing__(self, point: int) -> str:
        char = chr(point)
        self[point] = char if unicodedata.category(char)[0] in "LMN" else " "
        return self[point]


_SPACING = _Spacing()


def words(texts: Sequence[str]) -> list[str]:
    """Each text after NFKC and case folding, as its runs of letters, marks and digits.

    Marks alone give `""`: the variation selector in many emoji is a mark.
    """
    folded = (unicodedata.normalize("NFKC", text).casefold() for text in texts)
    joined = (" ".join(text.translate(_SPACING).split()) for text in folded)
    return [text if any(map(str.isalnum, text)) else "" for text in joined]


def letter_sums(texts: Sequence[str]) -> bytes:
    """For each text, 32 bits that add up its letters and digits in any case, or 0 for "unknown".

    The C kernel knows them for ASCII. Here they would take longer than the work that they spare.
    """
    return bytes(4 * len(texts))


def grams(text: str) -> set[str]:
    return {text[at : at + GRAM] for at in range(len(text) - GRAM + 1)} or {text}


def jaccard(one: Set[str], other: Set[str]) -> float:
    common = len(one & other)
    return common / (len(one) + len(other) - common) if common else 0.0


def without(texts: Sequence[str], windows: str, /) -> list[str]:
    """Each text less all that these windows, given end to end, cover in it.

    What is left of it is `""` if that is shorter than a gram.
    """
    known = {windows[at : at + WINDOW] for at in range(0, len(windows), WINDOW)}

    def rest(text: str) -> str:
        starts = [at for at in range(len(text) - WINDOW + 1) if text[at : at + WINDOW] in known]
        edges = itertools.pairwise([-WINDOW, *starts, len(text)])
        gaps = (text[start + WINDOW : end].strip(" ") for start, end in edges)
        left = BETWEEN.join(filter(None, gaps))
        return text if not starts else left if len(left) >= GRAM else ""

    return list(map(rest, texts))


def rows_sharing(
    offsets: Any, postings: Any, sizes: Any, probes: Any, counts: Any, needed: Any, largest: Any, /
) -> bytes:
    """A byte for each row of an index's segment, which is 1 if the row answers some query.

    Query i has the next `counts[i]` probes, whose top bits are a bucket. A row answers it if it is
    posted under `needed[i]` of them, and its size is at most `largest[i]`.
    """
    found = np.zeros(len(sizes), np.bool_)
    buckets = iter((probes >> np.uint32(33 - (len(offsets) - 1).bit_length())).tolist())
    for count, least, most in zip(counts.tolist(), needed, largest, strict=True):
        lists = [postings[offsets[it] : offsets[it + 1]] for it in itertools.islice(buckets, count)]
        shared = np.bincount(np.concatenate([postings[:0], *lists]), minlength=len(sizes))
        found |= (shared >= least) & (sizes <= most)
    return found.tobytes()


def least_share(near: float) -> float:
    """The share of its grams that a text has in common with a near-copy of its own size."""
    return 2 * near / (1 + near)


class _Searcher:
    """Holds some texts, and looks for them in others. An empty text matches nothing."""

    def search(self, texts: Sequence[str], start: int, limit: int, /) -> tuple[bytes, int]:
        """Go through the texts from `start`, and stop after the one that brings hits to `limit`.

        Returns the hits, packed as (row, key, similarity), and where to start next.
        """
        hits: list[bytes] = []
        while start < len(texts) and len(hits) < limit:
            if texts[start]:
                hits += [_HIT.pack(start, *hit) for hit in self._matches(texts[start])]
            start += 1
        return b"".join(hits), start

    def _matches(self, text: str) -> Iterator[tuple[int, float]]:
        raise NotImplementedError


class NearCopies(_Searcher):
    """Finds the texts whose Jaccard similarity with another reaches the threshold."""

    def __init__(self, texts: Sequence[str], threshold: float, /) -> None:
        self.threshold = threshold
        frequency = Counter(gram for text in texts for gram in grams(text))
        self.rank = {
            gram: at for at, gram in enumerate(sorted(frequency, key=frequency.__getitem__))
        }
        self.ranked = list(map(self._ranks, texts))
        self.postings: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for key, ranks in enumerate(self.ranked):
            for position, rank in enumerate(self._prefix(ranks)):
                self.postings[rank].append((key, len(ranks), len(ranks) - position))

    def _ranks(self, text: str) -> list[int]:
        """The text's grams, rarest first. Those that no indexed text has are all -1."""
        return sorted([self.rank.get(gram, -1) for gram in grams(text)])

    def _prefix(self, ranks: list[int]) -> list[int]:
        return ranks[: len(ranks) - math.ceil(self.threshold * len(ranks) - _SLACK) + 1]

    def _matches(self, text: str) -> Iterator[tuple[int, float]]:
        ranked, postings = self.ranked, self.postings
        ranks = self._ranks(text)
        size, share = len(ranks), self.threshold / (1 + self.threshold)
        # At the first gram that two texts share, all that they share is still to come in both.
        candidates = {
            key
            for position, rank in enumerate(self._prefix(ranks))
            for key, other, left in postings.get(rank, ())
            if left >= (needed := share * (size + other) - _SLACK) and size - position >= needed
        }
        ours = set(ranks)
        for key in candidates:
            common = len(ours.intersection(ranked[key]))
            if (similarity := common / (size + len(ranked[key]) - common)) >= self.threshold:
                yield key, similarity


class WholeInside(_Searcher):
    """Finds the texts that stand inside a longer one, with the share of it that they make up.

    A text is cut into pieces, and is looked up by those that the texts have least often.
    """

    def __init__(self, texts: Sequence[str], /) -> None:
        self.texts = texts
        self.window = min([WINDOW, *(len(text) for text in texts if len(text) >= GRAM)])
        counts = Counter(piece for text in texts for piece, _ in self._pieces(text))
        self.anchors: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        for key, text in enumerate(texts):
            starts = dict(reversed(self._pieces(text)))
            for piece in sorted(starts, key=lambda it: (counts[it], starts[it]))[
                : self._kept(text)
            ]:
                self.anchors[piece].append((key, starts[piece]))

    def _pieces(self, text: str) -> list[tuple[str, int]]:
        last = len(text) - self.window
        starts = [min(at, last) for at in range(0, len(text), self.window) if last >= 0]
        return [(text[at : at + self.window], at) for at in starts]

    def _kept(self, text: str) -> int:
        return 1

    def _matches(self, text: str) -> Iterator[tuple[int, float]]:
        starts = defaultdict(list)
        for at in range(len(text) - self.window + 1):
            for key, before in self.anchors.get(text[at : at + self.window], ()):
                starts[key].append(at - before)
        for key, places in starts.items():
            if len(ours := self.texts[key]) < len(text) and self._stands(ours, text, places):
                yield key, len(ours) / len(text)

    def _stands(self, text: str, document: str, starts: list[int]) -> bool:
        return any(start >= 0 and document.startswith(text, start) for start in starts)


class EditedInside(WholeInside):
    """The same for texts that may have been edited, unless the two are near-copies as they are.

    Where a piece puts the text, and a little to either side, the document must have the
    `least_share` of its grams. Edits that lose no more than that leave enough pieces whole, since
    one that breaks two pieces loses at least six grams.
    """

    def __init__(self, texts: Sequence[str], near: float, /) -> None:
        self.near = near
        super().__init__(texts)

    def _needed(self, text: str) -> int:
        return 1 + math.ceil(len(text) / self.window) // 8

    def _kept(self, text: str) -> int:
        return self._needed(text) + int((1 - least_share(self.near)) * len(text) / 3) + 1

    def _stands(self, text: str, document: str, starts: list[int]) -> bool:
        slack, tried, ours = int((1 - self.near) * len(text)), None, grams(text)
        for start in starts[self._needed(text) - 1 :]:
            if tried is None or 2 * abs(start - tried) > slack:
                tried, stretch = start, document[max(start - slack, 0) : start + len(text) + slack]
                if len(ours & grams(stretch)) / len(ours) >= least_share(self.near):
                    return jaccard(ours, grams(document)) < self.near
        return False
