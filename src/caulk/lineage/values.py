"""Lineage: which rows a value holds, and what has influenced it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from caulk.lineage.influences import NOTHING, Column, Influence, Learned, merge_all, merged
from caulk.lineage.rows import Rows
from caulk.lineage.sites import Site

if TYPE_CHECKING:
    from caulk.lineage.scores import Score

DATA, PREDICTION, ERROR = range(3)
ONE_ROW = -1
"""The axis of a value that is, or lies within, a single row."""
MOST_SCORES = 4096


class ForwardPass:
    """One run of a model that learns by gradients, which may yet be trained on."""

    __slots__ = ("learned", "trained", "weights")

    def __init__(self, weights: Sequence[Any], learned: Learned) -> None:
        self.weights = weights
        self.learned = learned
        self.trained = False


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
