"""Fits, predictions and transformations, as the library summaries describe them."""

from __future__ import annotations

import types
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from caulk.flow import assembly, events, meetings, reach, reducing, samples, sources
from caulk.flow.containers import items_of
from caulk.flow.kinds import (
    CONTAINERS,
    is_a,
    is_data,
    is_scalar,
    is_users_class,
    kind_of,
    number_of,
    shape_of,
    state_of,
)
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.sources import examine, unknown_step, unseen_model
from caulk.flow.table import TABLE, Entry, entry_for, put, sweep
from caulk.lineage.clock import clock
from caulk.lineage.decisions import Decision, decisions_in
from caulk.lineage.influences import (
    NOTHING,
    SELECTION,
    Column,
    Growing,
    Influence,
    Kind,
    Learned,
    merge_all,
    merged,
    only,
    spread,
    upstream,
)
from caulk.lineage.sites import Site
from caulk.lineage.values import (
    DATA,
    ONE_ROW,
    PREDICTION,
    Ancestry,
    Lineage,
    Predictor,
    learning,
    new_column,
)


class Fitted(NamedTuple):
    """The detail in the lineage of a model whose fit we saw."""

    settings: Learned
    """The influences on its hyper-parameters, which a refit keeps."""
    version: int
    call: int = 0
    """When the call that fitted it began."""
    parts: Sequence[Entry] = ()
    """The models that it is made of, which may be fitted again on their own."""

    def portable(self) -> Fitted:
        """A detail with this method goes along to other processes."""
        return self._replace(parts=())


class Dataset(NamedTuple):
    """The detail in the lineage of a library's own container of rows."""

    labels: Lineage | None

    def portable(self) -> Dataset:
        return self


def fitted_of(lineage: Lineage | None) -> Fitted | None:
    return lineage.detail if lineage is not None and type(lineage.detail) is Fitted else None


def settings_of(lineage: Lineage | None, value: Any = None) -> Learned:
    """What an object or argument passes on to a model that is fitted anew."""
    if lineage is None:
        return NOTHING
    if fitted := fitted_of(lineage):
        entry = TABLE.get(id(value))
        own = entry.lineage.learned if entry and entry.lineage else lineage.learned
        return merged(fitted.settings, {i: None for i in lineage.learned if i not in own})
    if lineage.many_rows:
        return decisions_in(lineage.learned)
    # A count of classes or of words is vocabulary, though it was found with `max`.
    is_count = is_scalar(value) and not is_a(value, float)
    return decisions_in(lineage.learned) if is_count else lineage.learned


def settings_in(op: Op, values: Sequence[Any], depth: int = 3) -> Learned:
    """The same for several, and for whatever they hold."""
    found = (each for value in values for each in _walk(op, value, op.lineage(value), depth))
    return spread(merge_all(found), None)


def _walk(op: Op, value: Any, lineage: Lineage | None, depth: int) -> Iterator[Learned]:
    yield settings_of(lineage, value)
    if depth and is_a(value, CONTAINERS) and len(value) <= 256:
        for each, held in items_of(value, lineage):
            yield from _walk(op, each, held, depth - 1)
    elif not op.is_user and is_users_class(type(value)) and hasattr(type(value), "fit"):
        yield from _read_by_own_step(op, value)


def _read_by_own_step(op: Op, step: Any) -> Iterator[Learned]:
    """A library runs copies of the user's estimator, which read whatever its methods name."""
    for method in ("fit", "transform", "predict"):
        for value, each in reach.tracked(reach.named_by(step, method, learned=False), op.site, 1):
            yield upstream(settings_of(each, value))
            if each.many_rows and each.rows is not None:
                what = f"{type(step).__name__}.{method}(), which reads rows that it is not given,"
                yield unknown_step(op.site, what, each.rows.set)


def shaped_by(op: Op, values: Sequence[Any], data: Any) -> Learned:
    """What a model learns through arguments other than its data, such as weights for its rows."""
    learned = upstream(settings_in(op, values))
    own = op.data(data) if any(map(is_data, values)) else None
    for each in (op.data(value) for value in values if is_data(value)):
        if each is not None and each.rows is not None and each.many_rows:
            learned = merged(learned, upstream(spread(each.learned, each.rows)))
            if own is not None and own.rows is not None and len(each.rows) != len(own.rows):
                what = f"an argument of {op.name}() with other rows than its data"
                learned = merged(learned, unknown_step(op.site, what, each.rows.set))
    return learned


def configure(model: Any, learned: Learned) -> None:
    """Give `model` settings. A line that decides again replaces its earlier decision."""
    if not learned:
        return
    entry = entry_for(model)
    if entry is None:
        return
    current = entry.lineage or Lineage()
    sites = {influence.place.site for influence in learned}

    def renewed(old: Learned) -> Learned:
        # A search fits and decides in one call, and its fit is no earlier decision.
        kept = {i: rows for i, rows in old.items() if i.kind == "fit" or i.place.site not in sites}
        return {**kept, **learned}

    changed = current.but(ancestry=current.ancestry._replace(learned=renewed(current.learned)))
    if fitted := fitted_of(current):
        changed = changed.but(detail=fitted._replace(settings=renewed(fitted.settings)))
    entry.lineage = changed


def narrowed(
    op: Op, value: Any, *, rows: Any = None, columns: Sequence[Any] | None = None, like: Any = None
) -> Lineage | None:
    """The lineage of a data argument, cut down to the rows and columns that the library uses."""
    if type(value) in (list, tuple, dict) and 0 < len(value) <= 16:
        # Several inputs of one model, each with all the rows.
        inputs = list(value.values() if type(value) is dict else value)
        if all(is_data(each) and len(shape_of(each)) > 1 for each in inputs):
            found = [op.rows(inputs[0], like)]
            found += [op.rows(each, found[0]) for each in inputs[1:]]
            return _cut(assembly.side_by_side(found), rows, op.site)
    lineage = op.rows(value, like)
    if lineage is not None and lineage.ancestry.scores and lineage.rows is None:
        # Data that was made of scores has learned from the rows that they scored.
        lineage = sources.adopted(
            value, learning(reducing.as_parameter(lineage, op.site)), op.site, like
        )
    if lineage is not None and columns is not None:
        lineage = _some_columns(lineage, columns)
    return _cut(lineage, rows, op.site)


def _cut(lineage: Lineage | None, rows: Any, site: Site) -> Lineage | None:
    if lineage is None or rows is None or lineage.rows is None:
        return lineage
    return lineage.but(rows=lineage.rows.take(rows, site), index=None)


def _some_columns(lineage: Lineage, columns: Sequence[Any]) -> Lineage:
    if lineage.columns is None:
        return lineage.bare(ancestry=new_column(lineage.ancestry, same_row=False))
    names = {} if lineage.names is None else {name: at for at, name in enumerate(lineage.names)}
    width = len(lineage.columns)
    if len(columns) == width and all(str(each) in ("True", "False") for each in columns):
        columns = [at for at, each in enumerate(columns) if each]
    positions = [names.get(each) if is_a(each, str) else int(each) for each in columns]
    ancestries = tuple(lineage.columns[at] for at in positions if at is not None and at < width)
    return lineage.but(columns=ancestries, names=None)


def labels_of(op: Op, labels: Any, data: Lineage | None, rows: Any = None) -> Lineage | None:
    if labels is None or is_a(labels, str):
        held = data.detail.labels if data is not None and type(data.detail) is Dataset else None
        return _cut(held, rows, op.site)
    return narrowed(op, labels, rows=rows, like=data if rows is None else None)


def from_labels(labels: Lineage | None, value: Any) -> Learned:
    """What a model inherits from its labels."""
    if labels is None:
        return NOTHING
    learned = upstream(spread(labels.learned, labels.rows))
    kind = kind_of(value)
    if kind is None or kind.is_discrete(value):
        # Classes cut at the median are the definition of the task, not a step of the model.
        return {i: None for i in learned if i.kind != "statistic"}
    return learned


def fit(op: Op, event: events.Fit) -> None:
    RUN.events += 1
    RUN.fits += 1
    RUN.predictions.clear()
    sweep()
    model = event.model
    settings = merged(
        settings_in(op, [model]), merged(shaped_by(op, event.using, event.on), op.control)
    )
    learned = settings
    kept = [op.lineage(each) for each in event.keeps]
    if event.kind not in ("stateless", "vocabulary"):
        examine(event.on, op.rows(event.on))
        data = narrowed(op, event.on, rows=event.rows, columns=event.columns)
        labels = labels_of(op, event.labels, data, event.rows)
        learned = merge_all([learned, _training(op, event, data, labels, kept)])
    elif any(kept):
        learned = merge_all([learned, *(each.learned for each in kept if each)])
    for each, lineage in zip(event.keeps, kept, strict=True):
        if each is not model and not fitted_of(lineage) and event.kind == "calibrator":
            learned = merged(learned, unseen_model(op.site))
    parts = [entry for each in event.holds if (entry := entry_for(each))]
    put(model, Lineage(Ancestry(learned), detail=Fitted(settings, clock(), op.began, parts)))


def _training(
    op: Op,
    event: events.Fit,
    data: Lineage | None,
    labels: Lineage | None,
    kept: Sequence[Lineage | None],
) -> Learned:
    what = event.what or type(event.model).__name__
    earlier = merge_all(each.learned for each in kept if each)
    if data is None or data.rows is None:
        return merged(earlier, unknown_step(op.site, f"the data that {what} was fitted on"))
    inherited = [upstream(spread(data.learned, data.rows)), from_labels(labels, event.labels)]
    influence: Influence
    if event.kind == "calibrator":
        influence = Decision(op.place, "calibration", data.rows.set)
        influence.certain = True
    else:
        kind: Kind = "fit" if event.kind == "predictor" else "preprocessing"
        previous = next((i for i in earlier if i.kind == kind and i.place.site is op.site), None)
        if previous is not None or any(each is event.model for each in event.keeps):
            influence = Growing(kind, op.place, what, data.rows, previous)
            earlier = {i: rows for i, rows in earlier.items() if i is not previous}
        elif kind == "fit":
            influence = Influence("fit", op.place, what, data.rows)
        else:
            influence = reducing.learn(kind, op.site, what, data.rows, data.ancestry.origin)
        if kind == "fit":
            influence.sample = samples.of_training(event, data, labels, op.site, event.rows)
        influence.supervised = labels is not None
        meetings.note_labels(labels)
        influence.slight = event.slight
        if event.rows is not None and (whole := op.rows(event.on)) and whole.rows is not None:
            influence.offered = whole.rows.set
    return merge_all([earlier, *inherited, {influence: None}])


def chosen_on(
    op: Op, data: Lineage | None, what: str, rivals: Sequence[float] = (), best: Any = None
) -> Learned:
    """The choice that a library made by the rows of `data`."""
    if data is None or data.rows is None:
        return unknown_step(op.site, f"the data that chose the {what}")
    if what == events.POSSIBLE_STOP:
        return unknown_step(op.site, "a callback that may have stopped the training", data.rows.set)
    decision = Decision(op.place, what, data.rows.set)
    decision.certain, decision.best = True, number_of(best)
    decision.among(rivals)
    return {decision: None}


def choose(op: Op, event: events.Choice) -> None:
    data = narrowed(op, event.by, rows=event.rows)
    learned = chosen_on(op, data, event.what, event.rivals, event.best)
    if event.lasting:
        configure(event.model, learned)
    elif entry := entry_for(event.model):
        entry.taint(learned)


def _fitted_parts(value: Any, depth: int = 4) -> Iterator[Any]:
    """The fitted models inside one that was put together from them."""
    entry = TABLE.get(id(value))
    if entry is not None and fitted_of(entry.lineage):
        yield value
    elif depth and not (is_scalar(value) or is_data(value) or callable(value)):
        inner = value if type(value) in (list, tuple) else state_of(value).values()
        for each in list(inner)[:64] if not is_a(value, types.ModuleType) else ():
            yield from _fitted_parts(each, depth - 1)


def _model(op: Op, model: Any) -> tuple[Learned, Fitted | None]:
    lineage = op.lineage(model)
    own = lineage.learned if lineage else NOTHING
    if fitted := fitted_of(lineage):
        held = [entry.lineage for entry in fitted.parts if entry.lineage]
        if any(now.call > fitted.call for each in held if (now := fitted_of(each))):
            # Where each part is known, nothing is left of the fit of the whole.
            own = decisions_in(own) if len(held) == len(fitted.parts) else own
            own = merge_all(
                [
                    own,
                    *(upstream(each.learned) for each in held[:-1]),
                    held[-1].learned,
                ]
            )
            fitted = fitted._replace(version=max(f.version for e in held if (f := fitted_of(e))))
        return own, fitted
    parts = [lineage for part in _fitted_parts(model) if (lineage := op.lineage(part))]
    learned = merge_all([own, *(part.learned for part in parts)])
    return learned, fitted_of(parts[-1]) if parts else None


def features_of(data: Lineage) -> dict[Column, Site | None]:
    """Each cell that reaches the model, and the line that put it among the features."""
    if data.columns is None:
        return dict.fromkeys(data.ancestry.origin, data.site or data.ancestry.site)
    return {SELECTION: data.site} | {
        column: data.site
        if ancestry.column is column and not ancestry.site
        else ancestry.site or data.site
        for ancestry in data.columns
        for column in ancestry.origin
    }


def _one_per_row(data: Lineage, ancestry: Ancestry, result: Any) -> Lineage:
    shape = shape_of(result)
    if data.rows is None:
        return Lineage(ancestry)
    if data.axis == ONE_ROW and shape[:1] != (1,):
        return Lineage(ancestry, rows=data.rows, axis=ONE_ROW)
    return Lineage(ancestry, rows=data.rows)


def prediction(op: Op, model: Any, data: Lineage | None, result: Any = None) -> Lineage:
    RUN.events += 1
    learned, fitted = _model(op, model)
    if fitted is None:
        learned = merged(learned, unseen_model(op.site))
    elif all(influence.kind != "fit" for influence in learned):
        # A selector that wraps a model, such as RFE, predicts too.
        own = max(only(learned, ("preprocessing",)), key=lambda each: each.time, default=None)
        learned = {(each.as_fit if each is own else each): rows for each, rows in learned.items()}
    # `argmin` gives a number of rounds as one of numpy's integers.
    options = [v for v in op.kwargs.values() if type(v).__name__ in ("int", "int64", "tuple")]
    version = hash((fitted.version if fitted else id(model), repr(options) if options else None))
    learned = merged(learned, settings_in(op, options))
    entry = entry_for(model)
    predictor = Predictor(version, features_of(data) if data else {}, (entry,) if entry else ())
    if data is None:
        return Lineage(Ancestry(learned, PREDICTION, predictor=predictor))
    ancestry = Ancestry(merged(upstream(data.learned), learned), PREDICTION, predictor=predictor)
    return _one_per_row(data, ancestry, result)


def predict(op: Op, event: events.Predict) -> Lineage:
    examine(event.on, op.rows(event.on))
    data = narrowed(op, event.on, columns=event.columns)
    lineage = prediction(op, event.model, data, event.into)
    if lineage.rows is not None and len(lineage.rows) == 1:
        RUN.predicted(lineage)
    if is_a(event.into, types.GeneratorType):
        # Staged predictions: each stage is a rival of the others.
        predictor = lineage.ancestry.predictor
        assert predictor is not None
        return Lineage(
            stream=lambda stage: lineage.but(
                ancestry=lineage.ancestry._replace(
                    predictor=predictor._replace(version=predictor.version + stage)
                )
            )
        )
    return lineage


def transform(op: Op, event: events.Transform) -> Lineage | None:
    learned = NOTHING
    if is_data(event.model):
        other = op.data(event.model)
        learned = reducing.statistic(other, op.site, f"{op.name}()").learned if other else NOTHING
    elif event.model is not None:
        steps = event.model if type(event.model) is list else [event.model]
        learned = merge_all(upstream(_model(op, step)[0]) for step in steps)
    for _, returned in op.returns or ():
        # A function of the user's inside the transformer may apply statistics of its own.
        learned = merged(learned, returned.learned if returned else NOTHING)
    known = op.data(event.on)
    if known is not None and known.rows is None and (known.ancestry.scores or op.name[:3] == "inv"):
        return known.plus(learned)
    examine(event.on, op.rows(event.on))
    data = narrowed(op, event.on, columns=event.columns)
    if data is None:
        return None
    shape = shape_of(event.into)
    if event.columnwise and data.columns and shape[1:] == (len(data.columns),):
        return data.but(names=None, index=None, axis=0, detail=None).plus(learned)
    ancestry = data.ancestry.plus(learned)
    if ancestry.column is None and ancestry.role == DATA:
        ancestry = new_column(ancestry, Column(is_mixture=event.mixes))
    return _one_per_row(data, ancestry, event.into).but(site=data.site)
