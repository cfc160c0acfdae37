"""Find held-out data among the arguments of a call: by its mark, its content or its lineage."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from typing import Any

import numpy as np

from caulk.core import declared
from caulk.data.chance import Mask
from caulk.flow.calls import is_instance
from caulk.holdout import places, values, watch
from caulk.holdout.content import Sample, length_of
from caulk.holdout.fits import Found
from caulk.holdout.marks import UNMARKED, Mark, SideTable, Tag, matched_marks, merge
from caulk.libraries.shared.boosting import rows_in

held = SideTable()
"""The rows in a library's own container, which may not give them back."""
_collected_for: set[tuple[Any, Any]] = set()
_recent = SideTable()


def forget() -> None:
    _collected_for.clear()
    _recent.clear()


def _sample_of(data: Any) -> Sample:
    """The same array is often fitted again, and a checksum is far cheaper than fingerprints."""
    rows = values.plain(data)
    if type(rows) is not np.ndarray or rows.dtype != np.float64 or not rows.size:
        return Sample.of(rows)
    words = rows.view(np.uint64)
    checksum = rows.shape, int(words.sum()), words[:: len(rows) // 16 + 1].tobytes()
    known = _recent.get(data)
    if known is None or known[0] != checksum:
        _recent.set(data, known := (checksum, Sample.of(rows)))
    sample: Sample = known[1]
    return sample


def _joint(results: Sequence[tuple[Mark, Mask | None]]) -> Found | None:
    hits = {mark: rows for mark, rows in results if rows is not None}
    return Found(list(hits), np.any(list(hits.values()), axis=0)) if hits else None


class Arguments:
    """The arguments of one call. Each is fingerprinted at most once."""

    def __init__(self, name: str) -> None:
        self.candidates = matched_marks()
        self._name = name
        if declared.tracer is not None:
            declared.tracer.statistics = []
        self._samples: dict[int, Sample | None] = {}
        self._matches: dict[int, Found | None] = {}

    def gap(self, reason: str) -> None:
        for watcher in watch.audience():
            place = watcher.ledger.locate("cause", places.here())
            watch.gap(f"{self._name}() at {place}", reason)

    def sample(self, data: Any, *, needed: bool = False) -> Sample | None:
        if id(data) not in self._samples:
            sample = held.get(data)
            try:
                if sample is None and data is not None:
                    sample = _sample_of(rows_in(data))
            except (ValueError, TypeError) as error:
                if needed and self.candidates:
                    self.gap(f"its rows could not be compared with the held-out ones: {error}")
            self._samples[id(data)] = sample
        return self._samples[id(data)]

    def marked(self, data: Any) -> Tag:
        tag = values.followed(data)
        if not tag and held.get(data) is None and is_instance(data, "lightgbm.Dataset"):
            tag = values.tag_of([data.data, data.label])
        if (
            tag
            and tag.plain
            and length_of(data)
            and values.unmarked_rows(values.plain(data), tag).all()
        ):
            return UNMARKED
        return tag

    def match(self, data: Any, *, needed: bool = False) -> Found | None:
        if id(data) not in self._matches:
            found = self._search(data, needed)
            key = (found.marks[0].place, places.here()) if found else None
            if key and key not in _collected_for:
                # A frame that the user has let go of may linger in a cycle.
                gc.collect()
                if found := self._search(data, needed):
                    _collected_for.add(key)
            self._matches[id(data)] = found
        return self._matches[id(data)]

    def _search(self, data: Any, needed: bool) -> Found | None:
        sample = self.sample(data, needed=needed) if self.candidates else None
        if sample is None:
            return None
        return _joint([(mark, mark.find(sample)) for mark in self.candidates])

    def declared(self, data: Any) -> Found | None:
        tag = self.marked(data)
        return Found(tag.live()) if tag and not tag.plain else None

    def find(self, data: Any, labels: Any, using: Sequence[Any] = ()) -> Found | None:
        tag = merge([self.marked(data), self.marked(labels), values.tag_of(list(using))])
        if tag:
            return Found(tag.live())
        found = self.match(data, needed=True)
        if found is None and declared.tracer is not None:
            found = _joint([(m, declared.tracer.held_rows(data, m)) for m in self.candidates])
        # Labels alone say too little, unless they are all the held-out labels and no others.
        if found is None and any(m.length == length_of(labels) for m in self.candidates):
            found = self.match(labels)
            return found if found and np.all(found.rows) else None
        return found

    def wholly_held_out(self, data: Any) -> Tag:
        """The tag of `data`, even if it was lost on the way here."""
        if tag := self.marked(data):
            return tag
        length = length_of(data)
        if length and all(length > (mark.length or 0) for mark in self.candidates):
            return UNMARKED
        found = self.match(data)
        return Tag(found.marks) if found and np.all(found.rows) else UNMARKED
