"""For each 5-gram, the rows that have it; and from that, the rows that could match a text.

A match has at least a known share of the test text's grams. So it has several of any large enough
selection of them, and only the rarest need to be looked up. Grams go by their hash: a collision
can add a row but never lose one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from caulk.overlap.index.file import Arrays
from caulk.overlap.kernel import load_kernel
from caulk.overlap.plain_kernel import BETWEEN, GRAM
from caulk.overlap.texts import TextTarget
from caulk.overlap.windows import windows_of

MOST_ROWS = 1 << 16
"""Of one segment, so that a posting takes two bytes."""
MOST_CHARS = 1 << 23

_STORED = ("offsets", "postings", "sizes")
_ANY_SIZE = 2**32 - 1
_SEGMENTS_ASKED = 3


def postings_of(texts: Sequence[str]) -> Arrays:
    hashes, sizes = windows_of(texts, GRAM)
    bits = max(len(hashes).bit_length() - 3, 1)
    hashes >>= np.uint64(64 - bits)
    hashes <<= np.uint64(16)
    hashes |= np.repeat(np.arange(len(texts), dtype=np.uint16), sizes)
    pairs = _distinct(hashes)
    counts = np.bincount((pairs >> np.uint64(16)).view(np.int64), minlength=1 << bits)
    postings = pairs.astype(np.uint16)
    return {
        "offsets": np.concatenate([[0], np.cumsum(counts)]).astype(np.uint32),
        "postings": postings,
        "sizes": np.bincount(postings, minlength=len(texts)).astype(np.uint32),
    }


def _distinct(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values.sort()
    is_first = np.ones(len(values), np.bool_)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]


class Queries(NamedTuple):
    """As the kernel's `rows_sharing` takes them."""

    probes: NDArray[np.uint32]
    counts: NDArray[np.uint32]
    needed: NDArray[np.uint32]
    largest: NDArray[np.uint32]


def queries_for(target: TextTarget, segments: Sequence[Arrays]) -> Iterator[Queries]:
    settings = target.settings
    asked = segments[:: -(-len(segments) // _SEGMENTS_ASKED)]
    # A row of any size can hold a text, or be a near-copy of it once a template is gone.
    is_open = np.full(len(target.texts), bool(settings.discounted))
    is_open[target.long_enough] |= settings.contained
    wanted = [(target.bodies, settings.near)] if settings.near else []
    if settings.discounted or not settings.near:
        wanted.append((target.texts, 1))
    for texts, share in wanted:
        filled = [key for key, text in enumerate(texts) if text]
        ends = np.cumsum([len(texts[key]) for key in filled], dtype=np.int64) // MOST_CHARS
        for keys in np.split(filled, np.flatnonzero(np.diff(ends)) + 1) if filled else ():
            yield _queries([texts[key] for key in keys.tolist()], share, is_open[keys], asked)


def _queries(texts: list[str], share: float, is_open: Any, segments: Sequence[Arrays]) -> Queries:
    hashes, windows = windows_of(texts, GRAM)
    owners = np.repeat(np.arange(len(texts), dtype=np.uint64), windows)
    # Where a template was cut out, there are grams that no row has as it was written.
    is_seam = np.zeros(len(hashes), np.bool_)
    if any(BETWEEN in text for text in texts):
        marks = [BETWEEN.join("\0" * len(it) for it in text.split(BETWEEN)) for text in texts]
        is_seam = windows_of(marks, GRAM)[0] != 0
    pairs = _distinct((owners << np.uint64(40) | hashes >> np.uint64(24))[~is_seam])
    seams = np.bincount(owners[is_seam].view(np.int64), minlength=len(texts))
    owners, probes = pairs >> np.uint64(40), (pairs >> np.uint64(8)).astype(np.uint32)
    known = np.bincount(owners.view(np.int64), minlength=len(texts))
    # In a very long text, two grams may share their 40 bits.
    sizes = known + seams + known // 1000
    may_lack = ((1 - share) * sizes + 1e-6).astype(np.int64)
    counts = np.minimum(may_lack + 5 + may_lack // 2, known)
    rarity = owners << np.uint64(32)
    for it in segments:
        buckets = probes >> np.uint32(33 - (len(it["offsets"]) - 1).bit_length())
        rarity += it["offsets"][buckets + 1] - it["offsets"][buckets]
    ranks = np.arange(len(probes)) - np.repeat(np.cumsum(known) - known, known)
    chosen = probes[np.argsort(rarity)][ranks < np.repeat(counts, known)]
    largest = np.where(is_open, _ANY_SIZE, np.minimum(sizes / share + 1, _ANY_SIZE))
    limits = counts, np.maximum(counts - may_lack, 0), largest
    return Queries(chosen, *(it.astype(np.uint32) for it in limits))


def candidates(segment: Arrays, queries: Sequence[Queries]) -> NDArray[np.intp]:
    """The rows of a segment that some query cannot rule out."""
    stored = [segment[it].astype(segment[it].dtype.type, copy=False) for it in _STORED]
    found = np.zeros(len(segment["sizes"]), np.uint8)
    for some in queries:
        found |= np.frombuffer(load_kernel().rows_sharing(*stored, *some), np.uint8)
    return np.flatnonzero(found)
