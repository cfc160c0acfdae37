"""What a library call can mean, in caulk's terms.

The fields hold the user's own objects. `into` is the object that carries the outcome: the
call's result, a part of it, or an attribute of the model. `rows`, a slice or an array, narrows
the data to some of its positions, and `columns` to some of its columns, by label or by position.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple

from caulk.lineage import decisions

Learner = Literal["predictor", "transformer", "calibrator", "vocabulary", "stateless"]
"""What a fit makes. The last two learn nothing that counts as influence."""

STOPPING_POINT = decisions.STOPPING_POINT
POSSIBLE_STOP = "possible stopping point"
"""The `what` of a `Choice` that cannot be proved: a score on its rows is unchecked, not leaked."""


class StandIn:
    """Carries lineage for something that the library does not return, or that we must not keep."""


class Fit(NamedTuple):
    """`model` learned from the rows of `on`, and forgot what it had learned before."""

    model: Any
    on: Any
    labels: Any = None
    kind: Learner = "predictor"
    what: str | None = None
    """The name of the thing that learned, where it is not the model's class."""
    keeps: Sequence[Any] = ()
    """Fitted models that this one builds on. Name `model` itself when training continues."""
    using: Sequence[Any] = ()
    """Other arguments that shape the model, such as its parameters or sample weights."""
    rows: Any = None
    columns: Sequence[Any] | None = None
    slight: bool = False
    """It learns little more than a vocabulary, so a leak through it is only a warning."""
    holds: Sequence[Any] = ()
    """The models that it is made of. To fit one of them again changes this one too."""


class Choice(NamedTuple):
    """The rows of `by` decided something about `model`, such as where its training stopped."""

    model: Any
    by: Any
    what: str = STOPPING_POINT
    rows: Any = None
    rivals: Sequence[float] = ()
    """The score of each candidate, where the library keeps them."""
    best: float | None = None
    lasting: bool = False
    """It outlives a refit, as a hyper-parameter does."""
    labels: Any = None


class Predict(NamedTuple):
    """`into` holds a prediction of `model` for each row of `on`."""

    model: Any
    on: Any
    into: Any
    columns: Sequence[Any] | None = None


class Transform(NamedTuple):
    """`into` holds each row of `on`, as `model` changed it. `model` may be `None`, or a list."""

    model: Any
    on: Any
    into: Any
    columns: Sequence[Any] | None = None
    columnwise: bool = False
    """Each output column comes from the input column at the same position."""
    mixes: bool = False
    """Each output column comes from all the input columns."""


class Score(NamedTuple):
    """`into` measures `predicted` against `truth`, or else `model` on the rows of `on`."""

    into: Any
    metric: str
    truth: Any = None
    predicted: Any = None
    model: Any = None
    on: Any = None
    rows: Any = None
    columns: Sequence[Any] | None = None
    chosen: bool = False
    """It is the score that won a `Choice` of this same call, such as the best iteration's."""
    loose: bool = False
    """It is a batch's loss, which the user goes on to weigh and sum."""
    candidates: str | None = None
    """What differs between the entries of `into`, if they are rivals: "threshold", say."""
    reported: bool = False
    """The library itself prints or logs it."""
    again: Callable[[Any, Any], Any] | None = None
    """Computes the metric from other truths and predictions, where that is safe."""


class CrossValidation(NamedTuple):
    """Copies of `model` were each fitted on some rows of `on` and applied to others."""

    model: Any
    on: Any
    labels: Any
    folds: Callable[[], tuple[Sequence[tuple[Any, Any]], bool]]
    """Gives the (train, test) positions, and whether they are the very ones that were used."""
    metric: str
    scores: Sequence[Any] = ()
    training_scores: Sequence[Any] = ()
    predictions: Any = None
    columns: Sequence[Any] | None = None
    candidates: str | None = None
    rivals: Sequence[float] = ()
    """The mean score of each candidate, where the folds chose among them for `model`."""
    best_score: Any = None
    chosen: Sequence[Any] = ()
    """What else holds the outcome of that choice."""
    keeps: Sequence[Any] = ()
    """Fitted models inside `model`, which no fold fits again."""
    using: Sequence[Any] = ()
    """Other arguments that shape each fold's model."""
    rivals_by_fold: Sequence[Sequence[float]] = ()
    """For each of the `rivals`, its score in each fold."""


class Resample(NamedTuple):
    """`into` and `into_labels` hold kept, repeated or invented rows of `on` and `labels`."""

    model: Any
    on: Any
    labels: Any
    into: Any
    into_labels: Any
    positions: Any = None
    """Where each output row stood in the input, if the library says so."""
    learns: bool = True
    """Which rows come out depends on the other rows, not on chance alone."""


class Holds(NamedTuple):
    """`into` is a library's own container for the rows of `data` and their `labels`."""

    into: Any
    data: Any
    labels: Any = None
    rows: Any = None


class Source(NamedTuple):
    """`tables` are newly loaded data with the same rows. An equal `key` means the same data."""

    tables: Sequence[Any]
    name: str
    key: Hashable = None


class Statistic(NamedTuple):
    """`into` was computed from all the rows of `on`."""

    into: Any
    on: Sequence[Any]
    what: str


class Copy(NamedTuple):
    """`into` is a copy of `of`: whole, or of its hyper-parameters only."""

    into: Any
    of: Any
    fitted: bool = True


class Save(NamedTuple):
    """`value` was written to `file`, a path or an open file."""

    file: Any
    value: Any


class Load(NamedTuple):
    """`into` was read from `file`."""

    file: Any
    into: Any


class Show(NamedTuple):
    """Any scores among `values` were put before the user."""

    values: Sequence[Any]
    plotted: bool = False


Event = (
    Fit
    | Choice
    | Predict
    | Transform
    | Score
    | CrossValidation
    | Resample
    | Holds
    | Source
    | Statistic
    | Copy
    | Save
    | Load
    | Show
)
