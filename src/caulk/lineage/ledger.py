"""What a run has shown so far: its sources, its scores, and what was lost."""

from __future__ import annotations

import bisect
import collections
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from caulk.lineage.decisions import Decision
from caulk.lineage.influences import Unknown
from caulk.lineage.rows import Rows
from caulk.lineage.scores import settle
from caulk.lineage.sites import Place, Site
from caulk.lineage.values import Score
from caulk.record.rows import RowSet

_WAITING = 32
_KEPT_PER_LINE = 200


class DataSource:
    """Data as it entered the run."""

    def __init__(self, name: str, start: int, rows: Rows, site: Site) -> None:
        self.name = name
        self.rows = rows
        self.site = site
        self.start = start
        self.content: Any = None
        """What the search for duplicates needs, or why it could not be had."""
        self.declared: dict[str, Any] = {}
        """The values of the columns that `--group` and `--time` name."""


class Shown:
    """A score that reached the user, perhaps many times."""

    __slots__ = ("count", "plotted", "score", "site")

    def __init__(self, score: Score, site: Site, plotted: bool) -> None:
        self.score = score
        self.site = site
        self.plotted = plotted
        self.count = 1


class Page(NamedTuple):
    """What one cell of a live notebook added to the ledger."""

    shown: list[Shown]
    named: dict[Decision, Site]
    lost: dict[object, Unknown]
    faults: dict[str, None]
    notes: dict[str, None]
    computed: dict[Place, collections.deque[Score]]


class Ledger:
    def __init__(self) -> None:
        self.sources: list[DataSource] = []
        self.named: dict[Decision, Site] = {}
        """Decisions whose outcome, a name or a setting, was shown."""
        self.lost: dict[object, Unknown] = {}
        """What the tracer missed and could pin on no value: the first of each kind and line."""
        self.faults: dict[str, None] = {}
        self.notes: dict[str, None] = {}
        self.column_names: dict[object, None] = {}
        self.computed: dict[Place, collections.deque[Score]] = {}
        self._shown: dict[Place, dict[object, Shown]] = {}
        self._waiting: collections.deque[Shown] = collections.deque()
        self._next_id = 0

    def new_rows(self, count: int, site: Site | None = None) -> Rows:
        start, self._next_id = self._next_id, self._next_id + count
        return Rows(range(start, start + count), site)

    def new_source(self, name: str, count: int, site: Site) -> DataSource:
        self.sources.append(DataSource(name, self._next_id, self.new_rows(count, site), site))
        return self.sources[-1]

    def source_of(self, row: int) -> DataSource | None:
        position = bisect.bisect_right(self.sources, row, key=lambda s: s.start) - 1
        if position >= 0 and row <= self.sources[position].rows.last:
            return self.sources[position]
        return None

    def sources_of(self, rows: RowSet) -> list[DataSource]:
        end = rows.start + rows.bits.bit_length()
        near = (s for s in self.sources if s.rows.first < end and s.rows.last >= rows.start)
        return [source for source in near if source.rows.set & rows]

    def lose(self, step: Unknown) -> None:
        self.lost.setdefault((step.place.site, step.reason), step)

    def note(self, text: str) -> None:
        self.notes[text] = None

    def compute(self, score: Score) -> Score:
        """Keep the latest scores of each line, in case the run reports none."""
        if not self._shown and not self._waiting:
            self.computed.setdefault(score.place, collections.deque(maxlen=16)).append(score)
        return score

    def show(self, score: Score, site: Site, plotted: bool = False) -> None:
        self.computed.clear()
        self._waiting.append(Shown(score, site, plotted))
        if len(self._waiting) > _WAITING:
            self._file(self._waiting.popleft())

    def has_shown(self, score: Score) -> bool:
        """Whether `score` is among the last few that were shown."""
        return any(shown.score.time == score.time for shown in self._waiting)

    def _file(self, shown: Shown) -> None:
        score = shown.score
        line = self._shown.setdefault(score.place, {})
        tally = settle(score)
        key: object = (score.time, score.pooled, score.chosen_by)
        if not tally.untouched or len(line) >= _KEPT_PER_LINE:
            # Keep one of each kind, so that memory stays flat however long the training.
            causes = frozenset(i.place.site for i in (*tally.hits, *score.chosen_by))
            key = (bool(tally.trained), bool(tally.untouched), not tally.lost, causes)
        if earlier := line.pop(key, None):
            shown.count += earlier.count - (earlier.score.time == score.time)
            shown.plotted = shown.plotted and earlier.plotted
            if score.value is None:
                shown.score = earlier.score
        line[key] = shown

    def shown(self) -> Iterator[Shown]:
        while self._waiting:
            self._file(self._waiting.popleft())
        for line in self._shown.values():
            yield from line.values()

    def start_afresh(self) -> None:
        """Drop all that was shown or missed, and keep the rows: the next test is starting."""
        for record in (
            self.named,
            self.lost,
            self.faults,
            self.notes,
            self.computed,
            self._shown,
            self._waiting,
        ):
            record.clear()

    def take(self) -> Page:
        """Take out all that was shown or missed: a notebook's cell has ended."""
        records: list[Any] = [
            dict(self.named),
            dict(self.lost),
            dict(self.faults),
            dict(self.notes),
            dict(self.computed),
        ]
        page = Page(list(self.shown()), *records)
        self.start_afresh()
        return page

    def put_back(self, pages: Iterable[Page]) -> None:
        for page in pages:
            for shown in page.shown:
                self._shown.setdefault(shown.score.place, {})[shown] = shown
            self.named |= page.named
            self.lost |= page.lost
            self.faults |= page.faults
            self.notes |= page.notes
            self.computed |= page.computed
