"""A later split, held in memory and indexed, and the matching of earlier rows against it."""

from __future__ import annotations

import functools
import itertools
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.data.ids import plainest, trimmed
from caulk.overlap.cell_index import CellIndex
from caulk.overlap.kernel import load_kernel
from caulk.overlap.normalise import TRUTH_VALUES, Normalised, cells_of
from caulk.overlap.plain_kernel import grams, jaccard
from caulk.overlap.settings import Settings
from caulk.overlap.sources import Rows
from caulk.overlap.template import Template, find_template

KINDS = ("exact", "near", "contained", "semantic")
NO_LABEL = -1

_HIT = np.dtype([("row", "=u4"), ("key", "=u4"), ("similarity", "=f8")])
_HITS_AT_ONCE = 1 << 16
_BEFORE_SYMBOLS = "\x1e"
# Thai, Lao, Tibetan, Myanmar and Khmer put no space between words.
_UNSPACED = ((0x0E00, 0x109F), (0x1780, 0x17FF))


@dataclass(frozen=True)
class Hits:
    """Matches of one kind between positions in a batch and the target's distinct texts."""

    kind: str
    rows: NDArray[Any]
    keys: NDArray[Any]
    similarities: NDArray[Any]

    def where(self, keep: Any) -> Hits:
        return Hits(self.kind, self.rows[keep], self.keys[keep], self.similarities[keep])


class Target:
    """Rows with the same normalised text share one key, and are searched for only once."""

    def __init__(self, batches: list[Rows], settings: Settings) -> None:
        self.settings = settings
        self.batches = batches
        self.starts = np.cumsum([0, *map(len, batches)])
        done = [Normalised(batch.cells, settings) for batch in batches]
        self.discarded = sum(it.discarded for it in done)
        keys = list(itertools.chain.from_iterable(it.keys for it in done))
        rows = (zip(*batch.cells, strict=True) for batch in batches if done[0].lacks_symbols)
        written = list(map("\0".join, itertools.chain.from_iterable(rows)))
        self._wordings = dict(zip(keys, written, strict=False))
        """For each key without symbols, a row as it was written."""
        # Only rows that may differ in symbols alone have them in their key.
        mixed = {k for k, it in zip(keys, written, strict=False) if k and it != self._wordings[k]}
        self._wordings.pop("", None)
        for start, it in zip(self.starts.tolist(), done, strict=False):
            alike = [at for at, key in enumerate(it.keys) if key in mixed]
            for at, key in zip(alike, it.with_symbols(alike).keys, strict=True):
                keys[start + at] += _BEFORE_SYMBOLS + key
        texts = dict(zip(keys, itertools.chain.from_iterable(it.texts for it in done), strict=True))
        texts.pop("", None)
        self.texts = list(texts.values())
        self._in_full: dict[int, Normalised] = {}
        self.keys = dict(zip(texts, itertools.count()))
        self.row_keys = self._look_up(keys)
        """Each row's key, or -1 if its text is empty."""
        self.weights = np.bincount(self.row_keys[self.row_keys >= 0], minlength=len(self.texts))
        self._by_key = np.argsort(self.row_keys, kind="stable")
        self._key_starts = np.searchsorted(self.row_keys[self._by_key], range(len(self.texts) + 1))
        self.groups = [
            count_groups(itertools.chain.from_iterable(columns))
            for columns in zip(*(batch.groups for batch in batches), strict=True)
        ]
        self.spellings = [{plainest(it): it for it in values if it} for values in self.groups]
        labels = [label for batch in batches for label in batch.labels or ()]
        distinct = {plain_label(label) for label in set(labels)} - {""}
        self.label_codes = {label: code for code, label in enumerate(sorted(distinct))}
        self.row_labels = self.code_labels(labels)

    def __getstate__(self) -> dict[str, Any]:
        """The kernel's indexes cannot be pickled, and are quickly built again."""
        return {k: v for k, v in vars(self).items() if k not in ("_sieve", "_near", "_contained")}

    def __len__(self) -> int:
        return len(self.row_keys)

    def locate(self, row: int) -> tuple[Rows, int]:
        """The batch that holds a row, and the row's position in it."""
        at = int(self.starts.searchsorted(row, side="right")) - 1
        return self.batches[at], int(row - self.starts[at])

    def rows_of(self, key: int) -> list[int]:
        rows: list[int] = self._by_key[self._key_starts[key] : self._key_starts[key + 1]].tolist()
        return rows

    def rows_with(self, keys: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """A mask over keys as a mask over rows."""
        return np.append(keys, False)[self.row_keys]

    def code_labels(self, labels: list[str]) -> NDArray[np.int64]:
        """Labels that this split does not have all get one code of their own."""
        known = {"": NO_LABEL, **self.label_codes}
        codes = {it: known.get(plain_label(it), len(known)) for it in set(labels)}
        return np.array([codes[label] for label in labels], dtype=np.int64)

    @functools.cached_property
    def template(self) -> Template | None:
        return find_template(self.texts)

    @functools.cached_property
    def long_enough(self) -> NDArray[np.int64]:
        """The keys that are looked for inside documents; shorter texts turn up by chance."""
        least = self.settings.min_contained
        return np.flatnonzero(
            [len(it) >= 5 and text_width(it, least) >= least for it in self.texts]
        )

    @functools.cached_property
    def vectors(self) -> NDArray[np.float32]:
        from caulk.overlap.semantic import embed

        firsts = (self.locate(row) for row in self._by_key[self._key_starts[:-1]])
        return embed(str(self.settings.model), [batch.text(at) for batch, at in firsts])

    @functools.cached_property
    def _sieve(self) -> NDArray[np.bool_]:
        sieve = np.zeros(16 << len(self.texts).bit_length(), np.bool_)
        sieve[_letter_sums(self.texts) % len(sieve)] = True
        return sieve

    @functools.cached_property
    def _near(self) -> Any:
        if self.settings.is_table:
            # A cell that holds the separator itself makes its row seem longer.
            cells = list(zip(*map(cells_of, self.keys), strict=False))
            return CellIndex(cells, self.settings.spare_columns)
        template = self.template if self.settings.discount_template else None
        ignored = "".join(template.grams) if template else ""
        return load_kernel().Index(self.texts, self.settings.near, ignored)

    @functools.cached_property
    def _contained(self) -> Any:
        return load_kernel().Index([self.texts[key] for key in self.long_enough], 1.0, "")

    def prepare(self) -> None:
        """Build every index, so that threads can share them."""
        needs = {
            "_near": self.settings.near,
            "_contained": self.settings.contained,
            "vectors": self.settings.model,
        }
        for name, is_needed in needs.items():
            if is_needed and self.texts:
                getattr(self, name)

    def may_have_copy(self, rows: Rows) -> NDArray[np.bool_]:
        """False for most rows that are neither a copy nor empty, which need no normalising."""
        sums = np.array(list(map(_letter_sums, rows.cells)))
        return self._sieve[sums.sum(axis=0) % len(self._sieve)] | ~sums.all(axis=0)  # type: ignore[no-any-return]

    def match(self, rows: Rows, done: Normalised) -> Iterator[Hits]:
        """Every match of these rows, in chunks of bounded size. Some chunks may be empty."""
        if not self.texts:
            return
        by_wording = self._by_wording(done)
        if not self.settings.model:
            yield from by_wording
            return
        from caulk.overlap.semantic import embed

        scores = embed(self.settings.model, list(map(rows.text, range(len(rows))))) @ self.vectors.T
        scores[[not key for key in done.keys]] = 0
        for hits in by_wording:
            scores[hits.rows, hits.keys] = 0
            yield hits
        at, keys = np.nonzero(scores >= self.settings.semantic_threshold)
        # The last digits depend on how texts were batched, and would make reports differ.
        yield Hits("semantic", at, keys, scores[at, keys].astype(np.float64).clip(max=1).round(4))

    def _look_up(self, keys: list[str]) -> NDArray[np.int64]:
        return np.fromiter(map(self.keys.get, keys, itertools.repeat(-1)), np.int64, len(keys))

    def _by_wording(self, done: Normalised) -> Iterator[Hits]:
        exact = self._copies(done) if done.lacks_symbols else self._look_up(done.keys)
        rows = np.flatnonzero(exact >= 0)
        yield Hits("exact", rows, exact[rows], np.ones(len(rows)))
        if self.settings.near:
            for hits in self._alike(done):
                hits = hits.where(hits.keys != exact[hits.rows])
                yield self._counting_symbols(hits, done) if done.lacks_symbols else hits
        if self.settings.contained:
            yield from self._inside(done)

    def _copies(self, done: Normalised) -> NDArray[np.int64]:
        """The key of each row's copy, or -1. Symbols are found only where they could decide."""
        exact, unsure = np.full(len(done.keys), -1), []
        is_known = map(self._wordings.__contains__, done.keys)
        for at in itertools.compress(itertools.count(), is_known):
            key = self.keys.get(done.keys[at], -1)
            written = "\0".join([column[at] for column in done.written])
            if key >= 0 and self._wordings[done.keys[at]] == written:
                exact[at] = key
            else:
                unsure.append((at, key))
        in_full = done.with_symbols([at for at, _ in unsure]).keys
        for (at, key), full in zip(unsure, in_full, strict=True):
            is_same = key >= 0 and self._with_symbols(key).keys[0] == full
            exact[at] = (
                key if is_same else self.keys.get(done.keys[at] + _BEFORE_SYMBOLS + full, -1)
            )
        return exact

    def _alike(self, done: Normalised) -> Iterator[Hits]:
        if not self.settings.is_table:
            yield from _search("near", self._near.near, done.texts)
            return
        for rows, keys in self._near.search(done.cells):
            yield Hits("near", rows, keys, np.full(len(rows), 1 - 1 / len(done.cells)))

    def _counting_symbols(self, hits: Hits, done: Normalised) -> Hits:
        """Texts with the same words are as similar as their symbols make them."""
        similarities, same = hits.similarities.copy(), np.flatnonzero(hits.similarities == 1)
        same = same[[done.texts[hits.rows[at]] == self.texts[hits.keys[at]] for at in same]]
        for at, text in zip(same, done.with_symbols(hits.rows[same].tolist()).texts, strict=True):
            if text != (ours := self._with_symbols(hits.keys[at]).texts[0]):
                similarities[at] = jaccard(grams(text), grams(ours))
        is_near = similarities >= self.settings.near
        return Hits("near", hits.rows, hits.keys, similarities).where(is_near)

    def _inside(self, done: Normalised) -> Iterator[Hits]:
        for hits in _search("contained", self._contained.contained, done.texts):
            keys = self.long_enough[hits.keys]
            pairs = list(zip(hits.rows.tolist(), keys.tolist(), strict=True))
            # A text that stands there as written spares finding the symbols of a long document.
            whole = [
                len(done.written) == 1 and _stands_in(self._cells(key)[0], done.written[0][row])
                for row, key in pairs
            ]
            unsure = [at for at, is_whole in enumerate(whole) if not is_whole]
            rows = sorted({pairs[at][0] for at in unsure})
            documents = dict(zip(rows, done.with_symbols(rows).texts, strict=True))
            for at in unsure:
                row, key = pairs[at]
                whole[at] = _stands_in(self._with_symbols(key).texts[0], documents[row])
            yield Hits("contained", hits.rows, keys, hits.similarities).where(whole)

    def _cells(self, key: int) -> list[str]:
        """The first row with this key, as it was written."""
        batch, at = self.locate(self._by_key[self._key_starts[key]])
        return [column[at] for column in batch.cells]

    def _with_symbols(self, key: int) -> Normalised:
        if key not in self._in_full:
            cells = [[cell] for cell in self._cells(key)]
            self._in_full[key] = Normalised(cells, self.settings, symbols=True)
        return self._in_full[key]


def _letter_sums(texts: list[str]) -> NDArray[np.uint32]:
    return np.frombuffer(load_kernel().letter_sums(texts), np.uint32)


def _search(kind: str, find: Any, texts: list[str]) -> Iterator[Hits]:
    start = 0
    while start < len(texts):
        packed, start = find(texts, start, _HITS_AT_ONCE)
        hits = np.frombuffer(packed, _HIT)
        yield Hits(kind, hits["row"], hits["key"], hits["similarity"])


def count_groups(values: Any) -> Counter[str]:
    """Rows for each value; those without one are under `""`."""
    counts: Counter[str] = Counter()
    for value, count in Counter(values).items():
        counts[trimmed(value)] += count
    return counts


def plain_label(value: str) -> str:
    label = trimmed(value).casefold()
    return TRUTH_VALUES.get(label, label)


def _is_wide(char: str) -> bool:
    return unicodedata.east_asian_width(char) == "W"


def text_width(text: str, enough: int) -> int:
    """The length, with East Asian characters counted twice, since each says more than a letter."""
    return len(text) if len(text) >= enough else len(text) + sum(map(_is_wide, text))


def _stands_in(text: str, document: str) -> bool:
    """Whether `text` is in `document` without cutting a word or a number in two."""
    at = document.find(text)
    while at >= 0 and (_is_mid_word(document, at) or _is_mid_word(document, at + len(text))):
        at = document.find(text, at + 1)
    return at >= 0


def _is_mid_word(text: str, at: int) -> bool:
    return 0 < at < len(text) and all(
        unicodedata.category(char)[0] in "LMN"
        and not _is_wide(char)
        and not any(low <= ord(char) <= high for low, high in _UNSPACED)
        for char in text[at - 1 : at + 1]
    )
