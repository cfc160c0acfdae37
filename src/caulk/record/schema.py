"""The record of a run: its sources, its scores, what influenced them, and what was lost.

Nothing here refers to a live object. `time` is a counter that only tells which came first.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any

from caulk.core.findings import Location, Severity
from caulk.record.rows import NO_ROWS, RowSet

VERSION = 1


@dataclass(frozen=True)
class Place:
    """An expression in the user's code, and the calls that led to it, innermost first."""

    file: str
    line: int
    cell: int | None = None
    code: str | None = None
    number: int = 0
    """Tells apart the expressions of one file."""
    callers: tuple[Place, ...] = ()

    def __str__(self) -> str:
        return str(self.location(""))

    @property
    def key(self) -> tuple[str, int, int]:
        """Equal for the places of one line."""
        return self.file, self.cell or 0, self.line

    @property
    def caller(self) -> Place | None:
        return next((place for place in self.callers if place.key != self.key), None)

    def location(self, role: str) -> Location:
        return Location(role, self.file, self.line, self.cell, self.code)


@dataclass(frozen=True)
class DataSource:
    """Data as it entered the run. In any process, a row is known by this `id` and its position."""

    id: str
    """A hash of the content, where that could be read."""
    name: str
    place: Place
    rows: RowSet


@dataclass(frozen=True, kw_only=True, eq=False)
class Influence:
    """An execution of a line that learned something from `rows`."""

    id: str
    place: Place
    what: str = ""
    rows: RowSet = NO_ROWS
    time: int = 0
    runs: int = 1
    columns: tuple[str, ...] = ()
    """The loaded columns that it learned from, if all of them have names."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Influence) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit(Influence):
    """The training of a model that predicts."""

    began: int = 0
    """Shared by all the stages of one training that continues."""
    picked: Place | None = None
    """Where its rows were set apart from others."""
    joined_at: Place | None = None
    """Where the rows `added` were put with its others."""
    added: RowSet = NO_ROWS
    approximate: bool = False
    """Its rows are of the same kind as the real ones, as when unseeded folds are dealt again."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Preprocessing(Influence):
    slight: bool = False
    """It learns little more than a vocabulary."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Statistic(Influence):
    """A mean, a count or the like."""

    moves_labels: bool = False
    """It only hands labels from row to row, so that it cannot be computed from fewer."""
    looks_ahead: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Resampling(Influence):
    """It made new rows out of others."""


class Subject(enum.Enum):
    """What a choice was about."""

    MODEL = "model"
    TRAINING = "training"
    CALIBRATION = "calibration"


@dataclass(frozen=True, kw_only=True, eq=False)
class Choice(Influence):
    """Scores on its rows picked one candidate among several."""

    subject: Subject = Subject.MODEL
    rivals: tuple[float | None, ...] = ()
    best: float | None = None
    same_rows: bool = True
    """All the candidates were scored on the same rows."""
    among: frozenset[Place] = frozenset()
    """Where the candidates were scored."""
    named_at: Place | None = None
    """Where the winner's name or setting was shown."""


class Reason(enum.Enum):
    """Why a step could not be followed."""

    UNKNOWN_CODE = "unknown code"
    OTHER_PROCESS = "other process"
    CHANGED_FILE = "changed file"
    DAMAGED_STORE = "damaged store"
    UNSEEN_MODEL = "unseen model"
    LIMIT = "limit"
    FAULT = "fault"
    CUT = "cut"
    OUTSIDE_CHOICE = "outside choice"


@dataclass(frozen=True, kw_only=True, eq=False)
class Unknown(Influence):
    """A step that could not be followed. With no `rows`, it may have used any: it is lost."""

    reason: Reason = Reason.UNKNOWN_CODE


@dataclass(frozen=True)
class Hit:
    """The scored rows that an influence had learned from."""

    influence: Influence
    rows: RowSet = NO_ROWS
    used_labels: bool = False


@dataclass(frozen=True)
class LabelInFeatures:
    label: str | None
    place: Place | None
    columns: tuple[str, ...] = ()
    """The features that were made from the label there."""


@dataclass(frozen=True)
class OverlappingWindows:
    count: int
    width: int
    place: Place
    are_cut: bool
    """They were cut out as windows, and are not only lagged columns."""


@dataclass(frozen=True)
class EqualRows:
    count: int
    of: int
    expected: float
    """How many chance alone would give."""
    loaded: bool
    """The rows came from a loader, and were not generated."""
    near: str = ""
    """`text` or `image`, if it counts near-copies of those among `of` sampled rows."""


@dataclass(frozen=True)
class SharedGroups:
    count: int
    column: str
    groups: tuple[str | float, ...]


@dataclass(frozen=True)
class LaterTraining:
    count: int
    column: str


@dataclass(frozen=True)
class Sign:
    """A leak that the data itself shows, in the words of the probe that found it."""

    rule: str
    severity: Severity
    message: str
    help: str
    evidence: dict[str, Any] = field(hash=False)


@dataclass(frozen=True)
class Scanned:
    signs: tuple[Sign, ...]
    selected: Place | None = None
    """Where the features were picked."""


@dataclass(frozen=True)
class NotRun:
    """A check that could not be made."""

    check: str
    reason: str
    was_asked: bool = False


Audit = (
    LabelInFeatures
    | OverlappingWindows
    | EqualRows
    | SharedGroups
    | LaterTraining
    | Scanned
    | NotRun
)
"""What was measured on a score's split."""


@dataclass(frozen=True)
class Estimate:
    """A score's value, with a 95% interval for the sampling of its `rows` where one is known."""

    value: float
    low: float | None
    high: float | None
    rows: int
    is_skewed: bool = False
    """The classes of these rows are in other proportions than those of all the scored rows."""


@dataclass(frozen=True)
class Estimates:
    """A score, computed again from what was kept of its rows."""

    untouched: Estimate | None = None
    """On the scored rows that nothing has learned from."""
    corrected: Estimate | None = None
    """Without what it gained by being the best of several."""
    rows: RowSet = NO_ROWS
    """Those of `untouched`. In a replay they are the withheld ones, whatever has reached them."""
    originals: RowSet = NO_ROWS
    """The scored rows that stand there themselves, and not only as a copy."""


@dataclass(frozen=True, kw_only=True)
class Score:
    """A figure that reached the user."""

    place: Place
    metric: str = ""
    label: str = ""
    """The words that the user showed it with."""
    value: float | None = None
    is_number: bool = True
    """It is one figure, and no matrix or curve. A quick run has no `value` even for those."""
    time: int = 0
    chosen_at: int = 0
    """When a choice last picked it."""
    reported_at: Place | None = None
    count: int = 1
    plotted: bool = False
    """It was only drawn, or only a line of a progress log."""

    trained: RowSet = NO_ROWS
    """The scored rows that the model was trained on."""
    untouched: RowSet = NO_ROWS
    """Those that it was not. In an average, a row may be of both kinds."""
    fits: tuple[Hit, ...] = ()
    hits: tuple[Hit, ...] = ()
    """The other influences that learned from scored rows and then reached them."""
    history: frozenset[Influence] = frozenset()
    chosen_by: frozenset[Influence] = frozenset()
    lost: tuple[Unknown, ...] = ()
    """The steps in its history that may or may not have let the scored rows in."""
    assumed: tuple[Unknown, ...] = ()
    """Those that were given the scored features alone, and are taken to work row by row."""
    audits: tuple[Audit, ...] = ()

    has_model: bool = True
    by_hand: bool = False
    """No library fitted its model."""
    pooled: bool = False
    """It is the sum or the mean of several executions of its line."""
    cross_validated: bool = False
    folds_are_held_out: bool = False
    """A library dealt the folds, and offers this as the figure on the held-out ones."""
    by_group: bool = False
    """It has a figure for each group of its rows, and the groups are not known."""
    estimates: Estimates = Estimates()
    folds: tuple[RowSet, ...] = ()
    """The held-out rows of each of its models, if it has several."""
    picked: Place | None = None
    split: Place | None = None
    """Where the rows were held out. `picked` may be only the loader that served them."""
    copied: Place | None = None
    """Where trained rows were repeated."""
    is_only_part: bool = False
    """Its rows were picked out of others, and no rest was kept apart for training."""

    @property
    def rows(self) -> RowSet:
        return self.trained | self.untouched


@dataclass(frozen=True)
class Stage:
    """A traced process, and the files that join it with the others."""

    script: str
    time: int
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    is_earlier: bool = False
    """It belongs to an earlier run, and is known from the store."""
    arguments: tuple[str, ...] = ()
    """A hash of each of its arguments, which may be secrets."""


@dataclass(frozen=True, kw_only=True)
class Record:
    sources: tuple[DataSource, ...] = ()
    scores: tuple[Score, ...] = ()
    named: tuple[Choice, ...] = ()
    """The choices whose winner was shown."""
    lost: tuple[Unknown, ...] = ()
    """Losses that cannot be pinned on a value, and so hold for all that came after them."""
    asked: tuple[str, ...] = ()
    """The checks that the user asked for, beyond those of every run."""
    not_run: tuple[NotRun, ...] = ()
    notes: tuple[str, ...] = ()
    stages: tuple[Stage, ...] = ()

    def sources_of(self, rows: RowSet) -> list[DataSource]:
        return [source for source in self.sources if source.rows & rows]
