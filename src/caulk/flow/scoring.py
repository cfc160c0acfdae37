"""Scores that libraries compute: metrics, cross-validation and searches."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from caulk.core.lazy import np
from caulk.flow import (
    assembly,
    events,
    meetings,
    models,
    outcomes,
    output,
    reducing,
    samples,
    thresholds,
)
from caulk.flow.kinds import is_data, number_of, shape_of
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.sources import examine, unknown_step
from caulk.flow.table import entry_for, lookup, put
from caulk.lineage.clock import clock
from caulk.lineage.decisions import Decision, decided, decisions_in
from caulk.lineage.influences import Influence, merge_all, merged, spread, upstream
from caulk.lineage.outcomes import Outcomes, of_folds
from caulk.lineage.values import PREDICTION, Ancestry, Lineage, Part, Predictor, Score
from caulk.record.rows import NO_ROWS


def _is_truth_first(truth: Lineage | None, predicted: Lineage | None) -> bool:
    """Many scripts pass the two the other way round, which most metrics do not mind."""
    if truth is None or not truth.ancestry.predictor or truth.ancestry.scores:
        return True
    return predicted is not None and predicted.ancestry.role >= truth.ancestry.role


def score(op: Op, event: events.Score) -> Lineage:
    if event.model is not None:
        examine(event.on, op.rows(event.on))
        data = models.narrowed(op, event.on, rows=event.rows, columns=event.columns)
        truth = models.labels_of(op, event.truth, data, event.rows)
        predicted: Lineage | None = models.prediction(op, event.model, data)
    else:
        truth, predicted = op.data(event.truth), op.data(event.predicted)
        if not _is_truth_first(truth, predicted):
            truth, predicted = predicted, truth
    RUN.events += 1
    if predicted is None:
        part = Part(truth.rows if truth else None, {}, None, truth)
    else:
        if predicted.rows is None and truth is not None and truth.rows is not None:
            predicted = predicted.bare(rows=truth.rows)
        part = reducing.part_of(thresholds.as_prediction(predicted, truth), truth)
    result = Score(op.place, event.metric, [part])
    result.value = number_of(event.into)
    result.candidates, result.loose = event.candidates, event.loose
    if event.again and event.model is None:
        name = getattr(event.again, "__name__", event.metric)
        if type(event.into) is str:
            with contextlib.suppress(Exception):
                result.value = number_of(event.again(event.truth, event.predicted))
        outcomes.of_metric(result, name, event.again, event.truth, event.predicted)
    lineage = reducing.scored(result)
    if event.chosen and (model := lookup(event.model)):
        lineage = decided(lineage, decisions_in(model.learned)) or lineage
    if event.reported:
        output.show([(event.into, lineage)], op.site)
    return lineage


def _mean(values: Any) -> float | None:
    if is_data(values) and len(shape_of(values)) == 1 and len(values):
        return number_of(np.asarray(values).sum() / len(values))
    return number_of(values)


def _by_fold(parts: Sequence[Part], values: Any) -> tuple[float | None, Outcomes]:
    return _mean(values), of_folds((part.rows for part in parts), values)


def cross_validation(op: Op, event: events.CrossValidation) -> list[tuple[Any, Lineage]]:
    """Judge each fold as if the user had written the loop. Returns what to tag."""
    RUN.events += 1
    examine(event.on, op.rows(event.on))
    data = models.narrowed(op, event.on, columns=event.columns)
    labels = models.labels_of(op, event.labels, data)
    meetings.note_labels(labels)
    held_out, training = _folds(op, event, data, labels)

    def made(parts: Sequence[Part], values: Any) -> Score:
        new = Score(op.place, event.metric, parts)
        new.cross_validated, new.candidates = True, event.candidates
        new.rivals, new.folds_are_held_out = event.rivals, parts is not training
        new.value, new.outcome = (None, None) if event.candidates else _by_fold(parts, values)
        return new

    parts = [reducing.part_of(each, truth) for each, truth in held_out]
    tags = [(values, reducing.scored(made(parts, values))) for values in event.scores[:1]]
    for values in event.scores[1:]:
        value, outcome = (None, None) if event.candidates else _by_fold(parts, values)
        again = tags[0][1].ancestry.scores[0].but(value=value, outcome=outcome)
        tags.append((values, Lineage(Ancestry(scores=(again,)))))
    for values in event.training_scores:
        tags.append((values, Lineage(Ancestry(scores=(made(training, values),)))))
    if event.predictions is not None and data is not None:
        joined = assembly.end_to_end([each for each, _ in held_out], op.site)
        tags.append((event.predictions, Lineage(joined.ancestry, rows=data.rows)))
    if event.rivals:
        best = made(parts, None)
        best.candidates, best.value = None, number_of(event.best_score)
        decision = Decision(op.place, event.candidates or "", best.rows)
        decision.among(event.rivals)
        decision.outcomes[event.metric] = {
            at: of_folds((part.rows for part in parts), values)
            for at, values in enumerate(event.rivals_by_fold)
        }
        # A history that is cut at its first round has lost the rounds that it beat.
        is_cut = event.candidates == "stopping point"
        decision.certain, decision.best = is_cut or len(event.rivals) > 1, best.value
        if entry := entry_for(event.model):
            entry.taint({decision: None})
        for each in event.chosen:
            if any(values is each for values, _ in tags):
                tags = [(v, (v is each and decided(t, {decision: None})) or t) for v, t in tags]
            elif each is not None:
                models.configure(each, {decision: None})
        if event.best_score is not None:
            put(
                event.best_score,
                Lineage(Ancestry({decision: None}, scores=(best.chosen([decision]),))),
            )
    return tags


def _folds(
    op: Op, event: events.CrossValidation, data: Lineage | None, labels: Lineage | None
) -> tuple[list[tuple[Lineage, Lineage | None]], list[Part]]:
    """The prediction and the truth of each held-out fold, and the parts of a training score."""
    kept = (each.learned for model in event.keeps if (each := op.lineage(model)))
    given = models.shaped_by(op, [event.model, *event.using], event.on)
    settings = merge_all([given, op.control, *kept])
    what = type(event.model).__name__
    predictor = Predictor(clock(), models.features_of(data) if data else {})
    if data is None or data.rows is None:
        unknown = Ancestry(
            unknown_step(op.site, f"the data that {op.name} was given"),
            PREDICTION,
            predictor=predictor,
        )
        return [(Lineage(unknown), labels)], [Part(None, unknown.learned, predictor, labels)]
    folds, exact = event.folds()
    everything = slice(None)
    from_labels = models.from_labels(labels, event.labels)
    sample = samples.of_training(event, data, labels, op.site)
    held_out = []
    training: list[Part] = []
    for train, test in folds or [(None, everything)]:
        rows = data.rows.take(test if test is everything else np.asarray(test), op.site)
        seen = data.rows if train is None else data.rows.take(np.asarray(train), op.site)
        fit = Influence("fit", op.place, what, NO_ROWS if train is None else seen)
        fit.supervised, fit.approximate, fit.sample = True, not exact, sample
        model = merge_all(
            [settings, upstream(spread(data.learned, seen)), from_labels, {fit: None}]
        )
        ancestry = Ancestry(merged(upstream(data.learned), model), PREDICTION, predictor=predictor)
        truth = labels
        if labels is not None and labels.rows is not None and test is not everything:
            same = labels.rows is data.rows
            truth = labels.bare(rows=rows if same else labels.rows.take(np.asarray(test)))
        held_out.append((Lineage(ancestry, rows=rows), truth))
        if not training:
            trained = Influence("fit", op.place, what, seen)
            training.append(Part(seen, {trained: None}, predictor, labels))
    return held_out, training
