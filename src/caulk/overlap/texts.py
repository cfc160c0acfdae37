"""A later split of texts or of a table's rows, and the searches for them."""

from __future__ import annotations

import functools
import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from caulk.data.chance import UNIQUE_TEXT
from caulk.overlap.cell_index import CellIndex
from caulk.overlap.content import Batch
from caulk.overlap.kernel import load_kernel
from caulk.overlap.normalise import Normalised, cells_of
from caulk.overlap.plain_kernel import grams, jaccard
from caulk.overlap.settings import Settings
from caulk.overlap.sources import Rows
from caulk.overlap.target import Hits, Target

_HIT = np.dtype([("row", "=u4"), ("key", "=u4"), ("similarity", "=f8")])
_HITS_AT_ONCE = 1 << 16
_BEFORE_SYMBOLS = "\x1e"
# Thai, Lao, Tibetan, Myanmar and Khmer put no space between words.
_UNSPACED = ((0x0E00, 0x109F), (0x1780, 0x17FF))
_SHORT_BODY = 20


class TextTarget(Target):
    def __init__(self, loaded: Sequence[Batch], settings: Settings) -> None:
        batches, done = [it.rows for it in loaded], [it.content for it in loaded]
        keys = list(itertools.chain.from_iterable(it.keys for it in done))
        rows = (zip(*batch.cells, strict=True) for batch in batches if done[0].lacks_symbols)
        written = list(map("\0".join, itertools.chain.from_iterable(rows)))
        self._wordings = dict(zip(keys, written, strict=False))
        """For each key without symbols, a row as it was written."""
        # Only rows that may differ in symbols alone have them in their key.
        mixed = {k for k, it in zip(keys, written, strict=False) if k and it != self._wordings[k]}
        self._wordings.pop("", None)
        starts = itertools.accumulate(map(len, batches), initial=0)
        for start, it in zip(starts, done if mixed else (), strict=False):
            alike = [at for at, key in enumerate(it.keys) if key in mixed]
            for at, key in zip(alike, it.with_symbols(alike).keys, strict=True):
                keys[start + at] += _BEFORE_SYMBOLS + key
        texts = dict(zip(keys, itertools.chain.from_iterable(it.texts for it in done), strict=True))
        texts.pop("", None)
        self.texts = list(texts.values())
        self._in_full: dict[int, Normalised] = {}
        super().__init__(loaded, settings, keys)

    def __getstate__(self) -> dict[str, Any]:
        """The kernel's indexes cannot be pickled, and are quickly built again."""
        indexes = ("_sieve", "_near", "_whole", "_edited")
        return {name: value for name, value in vars(self).items() if name not in indexes}

    @functools.cached_property
    def bodies(self) -> list[str]:
        """The texts without the template."""
        template = self.settings.discounted
        return template.strip(self.texts) if template else self.texts

    @functools.cached_property
    def long_enough(self) -> NDArray[np.int64]:
        """The keys that are looked for inside documents; shorter texts turn up by chance."""
        least = self.settings.min_contained
        return np.flatnonzero(
            [len(it) >= 5 and text_width(it, least) >= least for it in self.bodies]
        )

    @functools.cached_property
    def _editable(self) -> NDArray[np.int64]:
        """Those that are still themselves after an edit."""
        least = max(self.settings.min_contained, UNIQUE_TEXT)
        return np.flatnonzero([len(it) >= least for it in self.bodies])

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
        return load_kernel().NearCopies(self.bodies, self.settings.near)

    @functools.cached_property
    def _whole(self) -> Any:
        return load_kernel().WholeInside([self.texts[key] for key in self.long_enough.tolist()])

    @functools.cached_property
    def _edited(self) -> Any:
        bodies = [self.bodies[key] for key in self._editable.tolist()]
        return load_kernel().EditedInside(bodies, self.settings.near)

    def prepare(self) -> None:
        super().prepare()
        near, contained = self.settings.near, self.settings.contained
        needs = {"_sieve": True, "_near": near, "_whole": contained, "_edited": near and contained}
        for name, is_needed in needs.items():
            if is_needed and self.keys:
                getattr(self, name)

    def may_have_copy(self, rows: Rows) -> NDArray[np.bool_]:
        """False for most rows that are neither a copy nor empty, which need no normalising."""
        sums = np.array(list(map(_letter_sums, rows.cells)))
        return self._sieve[sums.sum(axis=0) % len(self._sieve)] | ~sums.all(axis=0)  # type: ignore[no-any-return]

    def copies(self, done: Normalised) -> Iterator[Hits]:
        exact = self._exact(done) if done.lacks_symbols else self.look_up(done.keys)
        rows = np.flatnonzero(exact >= 0)
        yield Hits("exact", rows, exact[rows], np.ones(len(rows)))
        if self.settings.near:
            for hits in self._alike(done):
                hits = hits.where(hits.keys != exact[hits.rows])
                yield self._counting_symbols(hits, done) if done.lacks_symbols else hits
        if self.settings.contained:
            yield from self._inside(done)

    def _exact(self, done: Normalised) -> NDArray[np.int64]:
        """The key of each row's copy, or -1. Symbols are found only where they could decide."""
        exact, unsure = np.full(len(done.keys), -1), []
        # A look into a large dictionary misses the cache, which the sieve mostly spares.
        sums = _letter_sums(done.texts)
        for at in np.flatnonzero(self._sieve[sums % len(self._sieve)]).tolist():
            if done.keys[at] not in self._wordings:
                continue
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
            for hits in _search("near", self._near, done.bodies):
                yield self._not_by_chance(hits, done) if self.settings.discounted else hits
            return
        for rows, keys in self._near.search(done.cells):
            yield Hits("near", rows, keys, np.full(len(rows), 1 - 1 / len(done.cells)))

    def _not_by_chance(self, hits: Hits, done: Normalised) -> Hits:
        """Two prompts about one name are no copies, though only the name is left of each."""
        keep = np.ones(len(hits.rows), np.bool_)
        for at, (row, key) in enumerate(zip(hits.rows.tolist(), hits.keys.tolist(), strict=True)):
            is_cut = done.bodies[row] != done.texts[row] or self.bodies[key] != self.texts[key]
            if is_cut and len(self.bodies[key]) < _SHORT_BODY:
                similarity = jaccard(grams(done.texts[row]), grams(self.texts[key]))
                keep[at] = similarity >= (self.settings.near or 0)
        return hits.where(keep)

    def _counting_symbols(self, hits: Hits, done: Normalised) -> Hits:
        """Texts with the same words are as similar as their symbols make them."""
        similarities, same = hits.similarities.copy(), np.flatnonzero(hits.similarities == 1)
        same = same[[done.texts[hits.rows[at]] == self.texts[hits.keys[at]] for at in same]]
        for at, text in zip(same, done.with_symbols(hits.rows[same].tolist()).bodies, strict=True):
            if text != (ours := self._with_symbols(hits.keys[at]).bodies[0]):
                similarities[at] = jaccard(grams(text), grams(ours))
        is_near = similarities >= self.settings.near
        return Hits("near", hits.rows, hits.keys, similarities).where(is_near)

    def _inside(self, done: Normalised) -> Iterator[Hits]:
        as_they_are = []
        for hits in _search("contained", self._whole, done.texts):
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
            hits = Hits("contained", hits.rows, keys, hits.similarities).where(whole)
            as_they_are.append(hits.keys * len(done.keys) + hits.rows)
            yield hits
        if not (self.settings.near and len(self._editable)):
            return
        known = np.sort(np.concatenate([[-1], *as_they_are]))
        for hits in _search("contained", self._edited, done.bodies):
            keys = self._editable[hits.keys]
            pairs = list(zip(hits.rows.tolist(), keys.tolist(), strict=True))
            shares = [len(self.bodies[key]) / len(done.texts[row]) for row, key in pairs]
            hits = Hits("contained", hits.rows, keys, np.array(shares), is_edited=True)
            pair_numbers = keys * len(done.keys) + hits.rows
            yield hits.where(known[known.searchsorted(pair_numbers) % len(known)] != pair_numbers)

    def _cells(self, key: int) -> list[str]:
        """The first row with this key, as it was written."""
        batch, at = self.locate(self.firsts[key])
        return [column[at] for column in batch.cells]

    def _with_symbols(self, key: int) -> Normalised:
        if key not in self._in_full:
            cells = [[cell] for cell in self._cells(key)]
            self._in_full[key] = Normalised(cells, self.settings, symbols=True)
        return self._in_full[key]


def _letter_sums(texts: list[str]) -> NDArray[np.uint32]:
    return np.frombuffer(load_kernel().letter_sums(texts), np.uint32)


def _search(kind: str, searcher: Any, texts: list[str]) -> Iterator[Hits]:
    start = 0
    while start < len(texts):
        packed, start = searcher.search(texts, start, _HITS_AT_ONCE)
        hits = np.frombuffer(packed, _HIT)
        yield Hits(kind, hits["row"], hits["key"], hits["similarity"])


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
