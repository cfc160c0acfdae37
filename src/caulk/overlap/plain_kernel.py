"""The matching kernel in plain Python: the C kernel's fallback and its oracle."""

from __future__ import annotations

import functools
import math
import struct
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence, Set

NAME = "python"
GRAM = 5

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


class Index:
    """`texts` must not be empty strings. `ignored` is grams, end to end, that count in no text.

    A search goes through its texts from `start` and stops after the one that brings the hits to
    `limit`. It returns the hits, packed as (row, key, similarity), and where to start next.
    """

    def __init__(self, texts: Sequence[str], threshold: float, ignored: str, /) -> None:
        self.texts = texts
        self.threshold = threshold
        self.ignored = {ignored[at : at + GRAM] for at in range(0, len(ignored), GRAM)}
        frequency = Counter(gram for text in texts for gram in grams(text) - self.ignored)
        self.rank = {
            gram: at for at, gram in enumerate(sorted(frequency, key=frequency.__getitem__))
        }

    def near(self, texts: Sequence[str], start: int, limit: int, /) -> tuple[bytes, int]:
        """Indexed texts whose Jaccard similarity with a text reaches the threshold."""
        return _search(self._near, texts, start, limit)

    def contained(self, texts: Sequence[str], start: int, limit: int, /) -> tuple[bytes, int]:
        """Indexed texts inside a longer text, with the share of it that they make up."""
        return _search(self._contained, texts, start, limit)

    def _ranks(self, text: str) -> list[int]:
        """The text's grams, rarest first. Those that no indexed text has are all -1."""
        return sorted([self.rank.get(gram, -1) for gram in grams(text) - self.ignored])

    def _prefix(self, ranks: list[int]) -> list[int]:
        return ranks[: len(ranks) - math.ceil(self.threshold * len(ranks) - _SLACK) + 1]

    @functools.cached_property
    def _prefixes(self) -> tuple[list[list[int]], dict[int, list[tuple[int, int, int]]]]:
        ranked = list(map(self._ranks, self.texts))
        postings = defaultdict(list)
        for key, ranks in enumerate(ranked):
            for position, rank in enumerate(self._prefix(ranks)):
                postings[rank].append((key, len(ranks), len(ranks) - position))
        return ranked, dict(postings)

    def _near(self, text: str) -> Iterator[tuple[int, float]]:
        ranked, postings = self._prefixes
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

    @functools.cached_property
    def _by_rarest(self) -> dict[str, list[int]]:
        keys = defaultdict(list)
        for key, text in enumerate(self.texts):
            if len(text) >= GRAM and (kept := grams(text) - self.ignored):
                keys[min(kept, key=self.rank.__getitem__)].append(key)
        return dict(keys)

    def _contained(self, text: str) -> Iterator[tuple[int, float]]:
        for gram in self._by_rarest.keys() & grams(text):
            for key in self._by_rarest[gram]:
                if len(self.texts[key]) < len(text) and self.texts[key] in text:
                    yield key, len(self.texts[key]) / len(text)


def _search(
    find: Callable[[str], Iterator[tuple[int, float]]], texts: Sequence[str], start: int, limit: int
) -> tuple[bytes, int]:
    hits: list[bytes] = []
    while start < len(texts) and len(hits) < limit:
        if texts[start]:
            hits += [_HIT.pack(start, *hit) for hit in find(texts[start])]
        start += 1
    return b"".join(hits), start
