"""Keras: losses and metrics that the user's code calls itself."""

from __future__ import annotations

from caulk.flow import algebra, events, reducing, summaries, unknown
from caulk.flow.kinds import is_data, number_of, shape_of
from caulk.flow.operation import Op, handler
from caulk.flow.session import RUN
from caulk.libraries.shared import totals, training, variables
from caulk.lineage.scores import pooled
from caulk.lineage.values import ERROR, Ancestry, Lineage, Score


@handler("keras.Loss.__call__", "keras.src.losses.[!g]*", "keras.src.metrics.[a-z]*")
def _loss(op: Op) -> Lineage | None:
    if not is_data(op.result):
        return unknown.constructed(op) if isinstance(op.function, type) else None
    truth, predicted = op.data(op.argument(0)), op.data(op.argument(1))
    if shape_of(op.result):
        return algebra.combine("sub", [(None, predicted), (None, truth)], op.result, op.site)
    name = op.name if op.receiver is None else type(op.receiver).__name__
    event = events.Score(op.result, name, op.argument(0), op.argument(1), loose=True)
    return summaries.apply(op, [event])


def _of_batch(op: Op) -> Score | None:
    first, second = op.data(op.argument(0)), op.data(op.argument(1))
    if first is not None and first.ancestry.role == ERROR:
        first = reducing.hand_written(first, op.site)
    if first is not None and first.ancestry.scores:
        return first.ancestry.scores[0]
    # The second argument of a plain mean holds weights.
    if second is None or type(op.receiver).__name__ in ("Mean", "Sum"):
        return None
    return training.measured(op, type(op.receiver).__name__, second, first, None)


@handler("keras.Metric.update_state")
def _update(op: Op) -> None:
    if score := _of_batch(op):
        totals.add(op, score)


@handler("keras.Metric.__call__", "keras.Metric.result")
def _result(op: Op) -> Lineage | None:
    if op.name != "result":
        _update(op)
    # Inside a `tf.function`, the batches were added to its variables.
    held = variables.lineages(op.receiver.variables)
    scores = {score.place: score for each in held for score in each.ancestry.scores}
    found = pooled([*scores.values(), *filter(None, [totals.total(op)])])
    value = number_of(op.result)
    shown = tuple(RUN.ledger.compute(score.but(value=value)) for score in found)
    return Lineage(Ancestry(scores=shown)) if shown else None


@handler("keras.Metric.reset_state")
def _reset(op: Op) -> None:
    totals.reset(op)
    variables.write(op.receiver.variables, Lineage())
