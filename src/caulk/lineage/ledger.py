"""What a run has shown so far: its sources, its scores, and what was lost."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from caulk.lineage.blocks import Blocks
from caulk.lineage.clock import clock
from caulk.lineage.decisions import Decision
from caulk.lineage.influences import NOTHING, Learned, Unknown
from caulk.lineage.outcomes import Kept
from caulk.lineage.scores import settle
from caulk.lineage.sites import Place, Site
from caulk.lineage.values import Score, Snapshot
from caulk.record.rows import NO_ROWS, RowSet
from caulk.record.schema import Audit, Stage

_WAITING = 32
_LATEST = 16
_KEPT_PER_LINE = 200


class Shown:
    """A score that reached the user, perhaps many times."""

    __slots__ = ("count", "label", "plotted", "score", "site")

    def __init__(self, score: Score, site: Site, plotted: bool, label: str = "") -> None:
        self.score = score
        self.site = site
        self.plotted = plotted
        self.label = label
        """What the user called it there."""
        self.count = 1


class Page(NamedTuple):
    """What one cell of a live notebook added to the ledger."""

    shown: list[Shown]
    named: dict[Decision, Site]
    lost: dict[object, Unknown]
    faults: dict[str, None]
    notes: dict[str, None]
    computed: Mapping[Place, Iterable[Score]]


class FileNote(NamedTuple):
    """What is known of a file that a traced process wrote."""

    learned: Learned = NOTHING
    """The influences on whatever is read from it."""
    rows: RowSet = NO_ROWS
    """The rows that it is known to hold."""
    value: Snapshot | None = None
    """The one value that was saved in it, if there is such a thing."""
    control: Learned = NOTHING
    """The decisions under which that was saved."""
    scores: tuple[Score, ...] = ()
    texts: Mapping[str, tuple[Snapshot, Learned]] = {}
    """By a hash of its content, each value that was written to it as JSON or the like."""
    stages: tuple[Stage, ...] = ()
    """The process that wrote it, and those that it built on."""


class Ledger(Blocks):
    def __init__(self) -> None:
        super().__init__()
        self.began = clock()
        self.stages: dict[int, Stage] = {}
        self.named: dict[Decision, Site] = {}
        """Decisions whose outcome, a name or a setting, was shown."""
        self.lost: dict[object, Unknown] = {}
        """What the tracer missed and could pin on no value: the first of each kind and line."""
        self.faults: dict[str, None] = {}
        self.notes: dict[str, None] = {}
        self.column_names: dict[object, None] = {}
        self.samples: dict[int, Any] = {}
        """Of the latest training sets, by the number that their fits carry."""
        self.batches: dict[tuple[bool, tuple[int, ...]], dict[int, Any]] = {}
        """What networks were given in some rows, by whether it is the label and by its shape."""
        self.scans: dict[object, list[Audit]] = {}
        self.computed: dict[Place, collections.deque[Score]] = {}
        self.outcomes: dict[Site, Kept] = collections.defaultdict(Kept)
        self.withheld: Callable[[], RowSet] = lambda: NO_ROWS
        """The rows that a replay keeps from the steps that had learned from them."""
        self.thresholds: set[int] = set()
        """The times of the scores that turned out to be thresholds or scales."""
        self._shown: dict[Place, dict[object, Shown]] = {}
        self._waiting: collections.deque[Shown] = collections.deque()

    def lose(self, step: Unknown) -> None:
        self.lost.setdefault((step.place.site, step.reason), step)

    def note(self, text: str) -> None:
        self.notes[text] = None

    def compute(self, score: Score) -> Score:
        """Keep the latest scores of each line, in case the run reports none."""
        if not self._shown and not self._waiting:
            self.computed.setdefault(score.place, collections.deque(maxlen=_LATEST)).append(score)
        return score

    def show(self, score: Score, site: Site, plotted: bool = False, label: str = "") -> None:
        self.computed.clear()
        self._waiting.append(Shown(score, site, plotted, label))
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
            if score.value is None or (not shown.label and score.value == earlier.score.value):
                shown.label = earlier.label
            if score.value is None:
                shown.score = earlier.score
        line[key] = shown

    def shown(self) -> Iterator[Shown]:
        while self._waiting:
            self._file(self._waiting.popleft())
        for line in self._shown.values():
            yield from (each for each in line.values() if each.score.time not in self.thresholds)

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
            {place: list(scores) for place, scores in self.computed.items()},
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
            for place, scores in page.computed.items():
                self.computed[place] = collections.deque(scores, maxlen=_LATEST)
