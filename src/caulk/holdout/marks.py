"""A mark stands for one declared holdout. A tag says which marks a value descends from."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import itertools
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from caulk.core import declared
from caulk.data.chance import Mask, copies
from caulk.data.fingerprints import Words
from caulk.holdout.content import Content, Sample
from caulk.holdout.places import Place

_MOST_DERIVED = 24

clock = itertools.count()
"""Orders marks and fits."""

scope: contextvars.ContextVar[list[Mark] | None] = contextvars.ContextVar("fold", default=None)
"""The marks made in the innermost fold."""

_marks: weakref.WeakValueDictionary[int, Mark] = weakref.WeakValueDictionary()


class Mark:
    """One call of `taint`."""

    def __init__(self, name: str, place: Place | None, length: int | None) -> None:
        self.name = name
        self.place = place
        self.length = length
        self.serial = next(clock)
        self.released = False
        self.traced = False
        """The tracer follows its rows, so while that runs its values keep their plain types."""
        self.maker = declared.owner
        self.owners = {declared.owner}
        self.siblings: list[Mark] = []
        self.original: Content | None = None
        self.derived: list[Content] = []
        self.batch_lengths: set[int] = set()
        self.other_forms: collections.deque[Words] = collections.deque(maxlen=_MOST_DERIVED)
        """The same rows after a transformer that met them with the mark lost."""
        self.earlier_forms: list[Words] = []
        """The same rows before the transformers that they went through unmarked."""
        _marks[self.serial] = self
        if (made := scope.get()) is not None:
            made.append(self)

    def __repr__(self) -> str:
        return f"<mark {self.name!r}>"

    def replaces(self, earlier: Mark) -> bool:
        return earlier.released or (earlier.place == self.place and not earlier.lives)

    def release(self) -> None:
        for mark in (self, *self.siblings):
            mark.released = True
            mark.original, mark.derived, mark.earlier_forms = None, [], []
            mark.other_forms.clear()

    def add(self, content: Content) -> None:
        alive = [each for each in self.derived if each.holder() is not None]
        self.derived = [*alive[1 - _MOST_DERIVED :], content]

    def contents(self) -> Iterator[Content]:
        for content in (self.original, *self.derived):
            if content is not None and content.holder() is not None:
                yield content

    @property
    def lives(self) -> bool:
        return self.original is not None and self.original.holder() is not None

    def find(self, sample: Sample) -> Mask | None:
        """Which rows of `sample` are these held-out rows, if any."""
        for content in self.contents():
            if (found := content.find(sample)) is not None:
                return found
        for prints in list(self.other_forms) if self.lives else ():
            if (found := copies(prints, sample.prints)) is not None:
                return found
        return None


def matched_marks() -> list[Mark]:
    """The marks whose rows are now looked for by content."""
    reach = declared.in_reach
    return [
        mark
        for reference in _marks.valuerefs()
        if (mark := reference()) is not None
        and (reach is None or not reach.isdisjoint(mark.owners))
        and any(mark.contents())
    ]


class Tag:
    __slots__ = ("marks", "one_row", "plain", "predicted")

    def __init__(
        self,
        marks: Iterable[Mark],
        plain: tuple[Any, ...] = (),
        *,
        one_row: bool = False,
        predicted: bool = False,
    ) -> None:
        self.marks = frozenset(marks)
        self.plain = plain
        """The unmarked tables that were stacked with marked ones to make this value."""
        self.one_row = one_row
        self.predicted = predicted

    def __bool__(self) -> bool:
        return any(not mark.released for mark in self.marks)

    @property
    def is_traced(self) -> bool:
        return declared.tracer is not None and all(mark.traced for mark in self.marks)

    def live(self) -> list[Mark]:
        return sorted((m for m in self.marks if not m.released), key=lambda m: m.serial)

    def but(self, **changes: Any) -> Tag:
        fields = {name: getattr(self, name) for name in ("plain", "one_row", "predicted")}
        return Tag(self.marks, **fields | changes)

    def has_rows(self, length: int) -> bool:
        """Whether an axis of this length is likely to be the held-out rows."""
        return any(length == m.length or length in m.batch_lengths for m in self.marks)


UNMARKED = Tag(())


def merge(tags: Iterable[Tag]) -> Tag:
    distinct = list({id(tag): tag for tag in tags if tag}.values())
    if len(distinct) < 2:
        return distinct[0] if distinct else UNMARKED
    return Tag(
        (mark for tag in distinct for mark in tag.live()),
        tuple({id(table): table for tag in distinct for table in tag.plain}.values()),
        one_row=all(tag.one_row for tag in distinct),
        predicted=all(tag.predicted for tag in distinct),
    )


class SideTable:
    """Values kept by the identity of an object, which need not be hashable, while it lives."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[Any], Any]] = {}

    def get(self, holder: object) -> Any:
        entry = self._entries.get(id(holder))
        return None if entry is None else entry[1]

    def set(self, holder: object, value: Any) -> None:
        """Does nothing if `holder` is of a type that cannot be referred to weakly."""
        key, entries = id(holder), self._entries
        with contextlib.suppress(TypeError):
            entries[key] = weakref.ref(holder, lambda _: entries.pop(key, None)), value

    def clear(self) -> None:
        self._entries.clear()
