"""Lineage: which rows a value holds, what has influenced it, and which scores it is."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from caulk.lineage.clock import clock
from caulk.lineage.influences import NOTHING, Column, Influence, Learned, Unknown, merge_all, merged
from caulk.lineage.outcomes import Outcomes
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Place, Site
from caulk.record.rows import NO_ROWS, RowSet
from caulk.record.schema import Estimates

DATA, PREDICTION, ERROR = range(3)
ONE_ROW = -1
"""The axis of a value that is, or lies within, a single row."""
MOST_SCORES = 4096
MOST_EVALUATIONS = 200


class ForwardPass:
    """One run of a model that learns by gradients, which may yet be trained on."""

    __slots__ = ("graphs", "is_bare", "learned", "rows", "trained", "weights")

    def __init__(self, weights: Sequence[Any], learned: Learned) -> None:
        self.weights = weights
        self.learned = learned
        self.trained = False
        self.rows: list[Rows] = []
        """Those of its rows that a loss was taken on. None listed stands for all."""
        self.graphs: Sequence[Callable[[], Any]] = ()
        """The graphs along which it passed messages between all the rows of a source."""
        self.is_bare = False
        """It is only a look at the weights, with which the script does its own arithmetic."""

    def trained_on(self, rows: Rows | None) -> bool:
        if not self.trained or rows is None or not self.rows or rows is self.rows[-1]:
            return self.trained
        return rows.set.within(RowSet.union(each.set for each in self.rows))


class Predictor(NamedTuple):
    """What stands behind a prediction."""

    version: int
    """Equal for the same model at the same threshold; rivals differ in it."""
    features: Mapping[Column, Site | None] = {}
    models: tuple[Any, ...] = ()
    passes: tuple[ForwardPass, ...] = ()
    truth: Lineage | None = None
    """What it was compared with, once it has been."""


class Ancestry(NamedTuple):
    """The lineage of one column, or of a value as a whole, apart from its rows."""

    learned: Learned = NOTHING
    role: int = DATA
    scores: tuple[Score, ...] = ()
    column: Column | None = None
    origin: frozenset[Column] = frozenset()
    """The cells of the same row that it was computed from."""
    predictor: Predictor | None = None
    order: Influence | None = None
    """What it was sorted by: an influence only on an item that is picked for its rank."""
    site: Site | None = None
    """Where it was stored as a column."""

    def plus(self, learned: Learned) -> Ancestry:
        both = merged(self.learned, learned)
        return self if both is self.learned else self._replace(learned=both)


PLAIN = Ancestry()


def joint_predictor(predictors: Sequence[Predictor]) -> Predictor | None:
    if not predictors or all(predictor is predictors[0] for predictor in predictors):
        return predictors[0] if predictors else None
    versions = frozenset(predictor.version for predictor in predictors)
    features: dict[Column, Site | None] = {}
    for each in {id(predictor.features): predictor.features for predictor in predictors}.values():
        features.update(each)
    return Predictor(
        predictors[0].version if len(versions) == 1 else hash(versions),
        features,
        tuple(dict.fromkeys(model for predictor in predictors for model in predictor.models))[-32:],
        tuple(dict.fromkeys(run for predictor in predictors for run in predictor.passes))[-32:],
        next((predictor.truth for predictor in predictors if predictor.truth), None),
    )


def blend(ancestries: Iterable[Ancestry]) -> Ancestry:
    """One ancestry for values that are simply put together."""
    distinct = list({id(ancestry): ancestry for ancestry in ancestries}.values())
    if len(distinct) <= 1:
        return distinct[0] if distinct else PLAIN
    columns = {ancestry.column for ancestry in distinct if ancestry.origin}
    roles = {ancestry.role for ancestry in distinct if ancestry.origin or ancestry.role}
    role = min(roles, default=DATA)
    scores = dict.fromkeys(score for ancestry in distinct for score in ancestry.scores)
    return Ancestry(
        merge_all(ancestry.learned for ancestry in distinct),
        role,
        tuple(scores)[-MOST_SCORES:],
        columns.pop() if len(columns) == 1 else None,
        frozenset().union(*(ancestry.origin for ancestry in distinct)),
        joint_predictor([ancestry.predictor for ancestry in distinct if ancestry.predictor]),
        next((ancestry.order for ancestry in distinct if ancestry.order), None),
    )


_SAME: Any = object()


class Lineage:
    """An immutable record. `but` makes a changed copy.

    `rows` lie along `axis`. `columns`, where known, has an ancestry for each position of the last
    axis, and `ancestry` is their blend.
    """

    __slots__ = {  # noqa: RUF023
        "rows": None,
        "axis": None,
        "columns": None,
        "names": "The labels of a frame's columns when this record was made.",
        "index": "Likewise, the labels of its rows.",
        "site": "Where its columns were last selected.",
        "over": "For a value without rows, those that it summarises.",
        "counted": "The errors that selected these rows, so that their number is a score.",
        "parts": "For a tuple, the lineage of each item.",
        "stream": "For an iterator, the lineage of the item at each position.",
        "detail": "Whatever else an adapter needs, such as the keys of a grouping.",
        "many_rows": "It has rows, and does not lie within one.",
        "ancestry": None,
        "learned": "The influences in `ancestry`.",
    }
    ancestry: Ancestry
    learned: Learned

    def __init__(
        self,
        ancestry: Ancestry | None = PLAIN,
        rows: Rows | None = None,
        axis: int = 0,
        columns: tuple[Ancestry, ...] | None = None,
        names: Any = None,
        index: Any = None,
        site: Site | None = None,
        over: Rows | None = None,
        counted: Lineage | None = None,
        parts: Sequence[Lineage | None] | None = None,
        stream: Callable[[int], Lineage | None] | None = None,
        detail: Any = None,
    ) -> None:
        if ancestry is None:
            self.__class__ = _Unblended
        else:
            self.ancestry, self.learned = ancestry, ancestry.learned
        self.rows = rows
        self.axis = axis
        self.many_rows = rows is not None and axis != ONE_ROW
        self.columns = columns
        self.names = names
        self.index = index
        self.site = site
        self.over = over
        self.counted = counted
        self.parts = parts
        self.stream = stream
        self.detail = detail

    def __repr__(self) -> str:
        return f"Lineage({self.ancestry}, rows={self.rows}, axis={self.axis})"

    def but(
        self,
        *,
        ancestry: Ancestry | None = _SAME,
        rows: Rows | None = _SAME,
        axis: int = _SAME,
        columns: tuple[Ancestry, ...] | None = _SAME,
        names: Any = _SAME,
        index: Any = _SAME,
        site: Site | None = _SAME,
        over: Rows | None = _SAME,
        counted: Lineage | None = _SAME,
        parts: Sequence[Lineage | None] | None = _SAME,
        stream: Callable[[int], Lineage | None] | None = _SAME,
        detail: Any = _SAME,
    ) -> Lineage:
        if ancestry is not _SAME:
            columns = None
        elif columns is _SAME:
            # With other rows, blend the columns now, and not again for every batch.
            can_wait = rows is _SAME and type(self) is _Unblended
            ancestry, columns = None if can_wait else self.ancestry, self.columns
        else:
            ancestry = self.ancestry if columns is None else None
        return Lineage(
            ancestry,
            self.rows if rows is _SAME else rows,
            self.axis if axis is _SAME else axis,
            columns,
            self.names if names is _SAME else names,
            self.index if index is _SAME else index,
            self.site if site is _SAME else site,
            self.over if over is _SAME else over,
            self.counted if counted is _SAME else counted,
            self.parts if parts is _SAME else parts,
            self.stream if stream is _SAME else stream,
            self.detail if detail is _SAME else detail,
        )

    def bare(self, **changes: Any) -> Lineage:
        """The rows and the blended ancestry alone, for a value of another shape."""
        if not changes:
            return Lineage(self.ancestry, self.rows, self.axis)
        ancestry = changes.pop("ancestry", None) or self.ancestry
        return Lineage(ancestry, **{"rows": self.rows, "axis": self.axis, **changes})

    def mapped(self, change: Callable[[Ancestry], Ancestry]) -> Lineage:
        if self.columns is None:
            return self.but(ancestry=change(self.ancestry))
        return self.but(columns=tuple(map(change, self.columns)))

    def plus(self, learned: Learned) -> Lineage:
        if not learned:
            return self
        if self.columns is None or len(self.columns) < 8:
            return self.mapped(lambda ancestry: ancestry.plus(learned))
        # Columns mostly share one record of influences, and should go on sharing it.
        both = {id(t.learned): t.learned for t in self.columns}
        both = {key: merged(each, learned) for key, each in both.items()}
        return self.mapped(lambda ancestry: Ancestry(both[id(ancestry.learned)], *ancestry[1:]))


class _Unblended(Lineage):
    """One whose `ancestry` nobody has asked for yet, since a wide table's is costly."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        self.ancestry = blend(self.columns or ())
        self.learned, self.__class__ = self.ancestry.learned, Lineage  # type: ignore[assignment]
        return getattr(self, name)


def learning(learned: Learned) -> Lineage:
    """The lineage of a value that has influences and no rows."""
    return Lineage(Ancestry(learned))


def new_column(
    ancestry: Ancestry, column: Column | None = None, *, same_row: bool = True
) -> Ancestry:
    """`ancestry` as a column of its own, which still descends from its row's cells or does not."""
    column = column or Column()
    origin = ancestry.origin | {column} if same_row else frozenset((column,))
    return ancestry._replace(column=column, origin=origin)


class Snapshot(NamedTuple):
    """The lineage of a value and of all that it holds, for a copy of it."""

    lineage: Lineage | None
    children: dict[Any, Snapshot]
    weights: Learned | None = None
    """For a network, what its parameters have learned."""


class Part(NamedTuple):
    """Predictions for `rows`, compared with `truth`."""

    rows: Rows | None
    learned: Learned
    predictor: Predictor | None
    truth: Lineage | None

    @property
    def trained_on(self) -> bool:
        """The gradient of this very comparison went into the model."""
        passes = self.predictor.passes if self.predictor else ()
        return any(run.trained_on(self.rows) for run in passes)


class Evaluation(NamedTuple):
    """Held-out rows and the fits that predicted them, kept for the audits of the split."""

    part: Part
    """Cut down to its first row."""
    rows: RowSet
    fits: tuple[Influence, ...]


class Tally(NamedTuple):
    """What is known of some parts, each judged on its own."""

    trained: RowSet = NO_ROWS
    untouched: RowSet = NO_ROWS
    fits: Mapping[Influence, RowSet] = {}
    """The predictors' fits, each with the scored rows that it was trained on."""
    hits: Mapping[Influence, RowSet] = {}
    """The other influences that learned from scored rows and then reached them."""
    descends: frozenset[Influence] = frozenset()
    lost: tuple[Unknown, ...] = ()
    """The unknown steps that may have let the scored rows in."""
    assumed: tuple[Unknown, ...] = ()
    """Those that are taken to have treated each scored row by itself."""
    blind: bool = False
    """A part had no known rows, or no known model."""
    picked: Site | None = None
    copied: Site | None = None
    evaluations: tuple[Evaluation, ...] = ()
    by_hand: bool = False
    split: Site | None = None
    """Where the rows were held out. `picked` may be only the loader that served them."""
    is_only_part: bool = False

    @property
    def rows(self) -> RowSet:
        return self.trained | self.untouched

    def plus(self, other: Tally) -> Tally:
        if self is EMPTY or other is EMPTY:
            return other if self is EMPTY else self
        return Tally(
            self.trained | other.trained,
            self.untouched | other.untouched,
            _united(self.fits, other.fits),
            _united(self.hits, other.hits),
            self.descends | other.descends,
            last_of_each_line(self.lost + other.lost),
            last_of_each_line(self.assumed + other.assumed),
            self.blind or other.blind,
            self.picked or other.picked,
            self.copied or other.copied,
            (self.evaluations + other.evaluations)[:MOST_EVALUATIONS],
            self.by_hand and other.by_hand,
            self.split or other.split,
            self.is_only_part or other.is_only_part,
        )


EMPTY = Tally()


def last_of_each_line(steps: Iterable[Unknown]) -> tuple[Unknown, ...]:
    """The last of each line."""
    return tuple({step.place: step for step in steps}.values())


def _united(
    a: Mapping[Influence, RowSet], b: Mapping[Influence, RowSet]
) -> dict[Influence, RowSet]:
    return {**a, **{key: rows | a.get(key, NO_ROWS) for key, rows in b.items()}}


class Score:
    """A figure of merit. Parts wait unjudged, since `backward` may still claim a loss."""

    value: float | None = None
    loose = False
    """Its value is whatever is shown in the end: there is no metric function to ask."""
    weight = 1
    candidates: str | None = None
    rivals: Sequence[float] = ()
    cross_validated = False
    folds_are_held_out = False
    pooled = False
    by_group = False
    """It has a figure for each group of its rows, and we do not know the groups."""
    chosen_by: tuple[Influence, ...] = ()
    chosen_rows: Mapping[Influence, RowSet] = {}
    """In a mean over runs, the rows of the run that each of those choices was made in."""
    chosen_at = 0
    outcome: Outcomes = None
    estimates: Estimates | None = None
    """Those that another process made, since outcomes stay where they are."""

    def __init__(self, place: Place, metric: str, parts: Sequence[Part]) -> None:
        self.place = place
        self.metric = metric
        self.time = clock()
        self.settled = EMPTY
        self.pending = tuple(parts)
        predictors = [part.predictor for part in parts if part.predictor]
        self.version = predictors[0].version if predictors else self.time
        self.last_version = self.version
        self.models = tuple(
            dict.fromkeys(model for predictor in predictors for model in predictor.models)
        )
        self.passes = tuple(run for predictor in predictors for run in predictor.passes)

    def __repr__(self) -> str:
        return f"<{self.metric} {self.value} at {self.place.site}>"

    @property
    def rows(self) -> RowSet:
        pending = [part.rows for part in self.pending if part.rows is not None]
        return self.settled.rows | (Rows.concatenate(pending).set if pending else NO_ROWS)

    def but(self, **changes: Any) -> Score:
        changed = object.__new__(Score)
        changed.__dict__ = {**self.__dict__, **changes}
        return changed

    def chosen(self, decisions: Iterable[Influence]) -> Score:
        new = [decision for decision in decisions if decision not in self.chosen_by]
        if not new:
            return self
        return self.but(chosen_by=(*self.chosen_by, *new)[-16:], chosen_at=clock())
