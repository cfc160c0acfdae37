"""Wording that most rows share, such as a prompt, which makes unrelated rows look alike."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from caulk.overlap.kernel import load_kernel
from caulk.overlap.plain_kernel import WINDOW, grams, jaccard
from caulk.overlap.windows import windows_of

HEAD_ROWS = 1000
"""How much of a split that is streamed is looked at."""

_FEWEST_HOLDERS = 8
_SAMPLE_CHARS = 100_000
_SAMPLE_TEXTS = (30, 400)
_ENDS = 10_000


@dataclass(frozen=True)
class Template:
    windows: frozenset[str]
    """Every stretch of it, of one length. An edit within the template leaves the others whole."""
    wording: str = field(compare=False)
    """The longest run of it in one text, to show."""

    def strip(self, texts: Sequence[str]) -> list[str]:
        return load_kernel().without(texts, "".join(self.windows))  # type: ignore[no-any-return]

    def explains(self, one: str, other: str, threshold: float) -> bool:
        """Whether two similar texts stop being so without the template."""
        one, other = self.strip([one, other])
        return not one or jaccard(grams(one), grams(other)) < threshold


def template_of_first(head: Iterable[str]) -> Template | None:
    """That of the first rows, which may be sorted, so that only a majority is to be trusted."""
    return _find(list(dict.fromkeys(filter(None, head))), 0.5)


def template_of_all(first: Template | None, later: Sequence[Sequence[str]]) -> Template | None:
    """Add those of the later splits, which are given as their distinct texts."""
    found = list(filter(None, (_find(texts, 0.05) for texts in later)))
    windows = frozenset().union(*(it.windows for it in found))
    if first and (own := first.windows - windows):
        for texts in later:
            rests = Template(own, "").strip(texts)
            holders = [text for text, rest in zip(texts, rests, strict=True) if rest != text]
            # To these few it is content, and the training rows may all be copies of one of them.
            if len(holders) < 2 or 2 * len(holders) <= len(texts):
                content = "\n".join(holders)
                own = frozenset(window for window in own if window not in content)
        found += [first] * bool(own)
        windows |= own
    return Template(windows, max((it.wording for it in found), key=len)) if windows else None


def _sample(texts: Sequence[str]) -> list[str]:
    fewest, most = _SAMPLE_TEXTS
    affordable = _SAMPLE_CHARS * len(texts) // max(sum(map(len, texts)), 1)
    size = min(max(affordable, fewest), most, len(texts))
    # The golden ratio spreads the sample without falling in step with rows that alternate.
    picks = {int(at * 0.6180339887 % 1 * len(texts)) for at in range(size)}
    sample = texts if size == len(texts) else [texts[at] for at in sorted(picks)]
    return [it if len(it) <= 2 * _ENDS else it[:_ENDS] + it[-_ENDS:] for it in sample]


def _find(texts: Sequence[str], share: float) -> Template | None:
    """The wording that more than `share` of the texts hold, if most of them have some of it."""
    if len(texts) < _FEWEST_HOLDERS:
        return None
    sample = _sample(texts)
    hashes, sizes = windows_of(sample, WINDOW)
    owners = np.repeat(np.arange(len(sample)), sizes)
    kinds = np.unique(hashes, return_inverse=True)[1]
    pairs = np.sort(kinds * len(sample) + owners)
    holders = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // len(sample))[kinds]
    # A window that runs on into a row's own first word is far rarer than its neighbours.
    spaced = np.zeros(len(hashes) + WINDOW * (len(sample) + 1), np.intp)
    places = np.arange(len(hashes)) + WINDOW * (owners + 1)
    spaced[places] = holders
    often = np.flatnonzero((holders > share * len(sample)) & (holders >= _FEWEST_HOLDERS))
    nearby = spaced[places[often, None] + np.arange(1 - WINDOW, WINDOW)].max(axis=1, initial=0)
    often = often[2 * holders[often] > nearby]
    covered = np.bincount(owners[often], minlength=len(sample))
    # Long documents share phrases too, but those make up little of any of them.
    if 2 * np.count_nonzero(covered) <= len(sample) or (3 * covered > sizes).mean() < 0.05:
        return None
    firsts = often[np.unique(kinds[often], return_index=True)[1]]
    starts = firsts - (np.cumsum(sizes) - sizes)[owners[firsts]]
    windows = frozenset(
        sample[owner][start : start + WINDOW]
        for owner, start in zip(owners[firsts].tolist(), starts.tolist(), strict=True)
    )
    text = sample[covered.argmax()]
    runs = itertools.groupby(range(len(text)), key=lambda at: text[at : at + WINDOW] in windows)
    longest = max((list(run) for is_shared, run in runs if is_shared), key=len)
    return Template(windows, text[longest[0] : longest[-1] + WINDOW].strip())
