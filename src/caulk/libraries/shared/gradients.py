"""Models whose parameters are plain arrays or variables, as in JAX and TensorFlow.

Each parameter's lineage has no rows, and holds the fit that it has come to so far.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from caulk.flow import branches, copies, files, meetings, models, reducing, sources
from caulk.flow.operation import Op
from caulk.flow.session import RUN
from caulk.flow.table import TABLE
from caulk.lineage.influences import (
    NOTHING,
    Growing,
    Influence,
    Kind,
    Learned,
    Unknown,
    merge_all,
    merged,
    spread,
)
from caulk.lineage.rows import Rows
from caulk.lineage.values import (
    ONE_ROW,
    PREDICTION,
    Ancestry,
    ForwardPass,
    Lineage,
    Part,
    Predictor,
    blend,
)
from caulk.record.rows import NO_ROWS
from caulk.record.schema import Reason

MODEL = "the model"
MOVING_AVERAGE = "batch normalisation, in training mode,"
_MOST_STAGES = 4


class _Gradient(ForwardPass):
    """Holds the passes that a gradient went back through. They count once it is used."""

    __slots__ = ()


def has_fit(learned: Learned) -> bool:
    return any(each.kind == "fit" for each in learned)


def _is_unseen(influence: Influence) -> bool:
    return isinstance(influence, Unknown) and influence.reason is Reason.UNSEEN_MODEL


def latest(learned: Learned) -> Learned:
    """`learned`, without the stages of a training that a later one includes."""
    stages = [each for each in learned if type(each) is Growing]
    if len(stages) <= _MOST_STAGES:
        return learned
    stages.sort(key=lambda each: each.time)
    last = {each.root: each for each in stages}
    older = {s for s in stages if s is not last[s.root] and s.rows.within(last[s.root].rows)}
    return {each: rows for each, rows in learned.items() if each not in older}


def version_of(learned: Learned) -> int:
    return max((each.time for each in learned if each.kind == "fit"), default=0)


def parameters(learned: Learned) -> Lineage:
    return Lineage(Ancestry(latest(learned), predictor=Predictor(version_of(learned))))


def untrained(op: Op, learned: Learned = NOTHING) -> Lineage:
    """Parameters that were drawn at random: a model that has seen no row."""
    return parameters({**learned, Influence("fit", op.place, MODEL, NO_ROWS): None})


def grown(op: Op, learned: Learned, rows: Rows, kind: Kind = "fit", what: str = MODEL) -> Learned:
    """`learned`, after one more step on `rows`."""
    own = (i for i in learned if type(i) is Growing and i.kind == kind and i.place.site is op.site)
    previous = max(own, key=lambda each: each.time, default=None)
    stage = Growing(kind, op.place, what, rows, previous)
    stage.supervised = kind == "fit"
    if previous and stage.offered is not previous.offered and rows.set.within(previous.rows):
        # The same rows again are the training set itself, and no batch of a larger one.
        stage.offered = previous.offered

    def is_replaced(each: Influence) -> bool:
        is_start = each.kind == "fit" and type(each) is Influence and not each.rows
        return each is previous or (kind == "fit" and (is_start or _is_unseen(each)))

    return {each: None for each in (*learned, stage) if not is_replaced(each)}


def passes_of(predictor: Predictor | None) -> list[ForwardPass]:
    return [run for run in predictor.passes if type(run) is ForwardPass] if predictor else []


def pending(learned: Learned, passes: Sequence[ForwardPass]) -> Lineage:
    """A gradient. One step function often serves for testing too, and then drops it."""
    predictor = Predictor(version_of(learned), passes=(_Gradient(passes, NOTHING),))
    return Lineage(Ancestry(latest(learned), predictor=predictor))


def use(lineage: Lineage) -> None:
    """If it is a gradient, the losses behind it are now figures of the training."""
    predictor = lineage.ancestry.predictor
    for gradient in predictor.passes if predictor else ():
        for run in gradient.weights if type(gradient) is _Gradient else ():
            run.trained = True


def combined(lineages: Iterable[Lineage]) -> Lineage:
    """What is computed from parameters, gradients, statistics or scores, and from no rows."""
    distinct = list({id(each): each for each in lineages}.values())
    ancestry = blend(each.ancestry for each in distinct)
    if ancestry.scores or ancestry.role or not has_fit(ancestry.learned):
        return Lineage(ancestry, over=next((e.over for e in distinct if e.over is not None), None))
    for each in distinct:
        use(each)
    return parameters(ancestry.learned)


def _with_pass(part: Part) -> Part:
    if passes_of(part.predictor):
        return part
    predictor = part.predictor or Predictor(0)
    return part._replace(predictor=predictor._replace(passes=(ForwardPass((), NOTHING),)))


def gradient(op: Op, loss: Lineage | None, own: Learned) -> Lineage:
    """The gradient of `loss`, for parameters that have learned `own` so far."""
    RUN.events += 1
    loss = loss or Lineage()
    parts: list[Part] = []
    for score in loss.ancestry.scores:
        score.pending = tuple(map(_with_pass, score.pending))
        parts += score.pending or [Part(Rows(score.rows.ids()), NOTHING, None, None)]
    parts = parts or [reducing.part_of(loss)]
    learned = merge_all([own, loss.learned, op.control])
    for part in parts:
        learned = merged(learned, spread(part.learned, part.rows))
        if part.truth is not None and not part.truth.ancestry.role:
            meetings.note_labels(part.truth)
            learned = merged(learned, spread(part.truth.learned, part.truth.rows))
    for rows in {id(part.rows): part.rows for part in parts}.values():
        if rows is None:
            lost = sources.unknown_step(op.site, "the rows behind a gradient")
            learned = untrained(op, merged(learned, lost)).learned
        else:
            learned = grown(op, learned, rows)
    return pending(learned, [run for part in parts for run in passes_of(part.predictor)])


def predicted(
    op: Op, inputs: Sequence[Lineage], learned: Learned, holders: Iterable[Any] = ()
) -> Lineage:
    """What a model makes of `inputs`, the first of which has the rows.

    `holders` have its parameters, and take the blame if a score ends the training.
    """
    RUN.events += 1
    lead = inputs[0]
    learned = latest(merge_all([*(each.learned for each in inputs), learned]))
    if has_fit(learned):
        # A head that was trained on top of a downloaded backbone.
        learned = {each: rows for each, rows in learned.items() if not _is_unseen(each)}
    elif not any(each.joint or _is_unseen(each) for each in learned):
        learned = merged(learned, sources.unseen_model(op.site))
    earlier = [each.ancestry.predictor for each in inputs if each.ancestry.role]
    first = next(filter(None, earlier), None)
    entries = [entry for each in holders if (entry := TABLE.get(id(each)))]
    predictor = Predictor(
        hash((first and first.version, version_of(learned) or frozenset(learned))),
        first.features if first else models.features_of(lead),
        (*(first.models if first else ()), *entries)[-32:],
        (*(run for each in earlier for run in passes_of(each)), ForwardPass((), NOTHING))[-64:],
    )
    axis = ONE_ROW if lead.axis == ONE_ROW else 0
    return Lineage(Ancestry(learned, PREDICTION, predictor=predictor), rows=lead.rows, axis=axis)


def save(op: Op, path: Any, learned: Learned) -> None:
    """A checkpoint, which may be a folder or the common start of several files' names."""
    branches.keep(op.control)
    if key := files.key_of(path):
        copies.record(key, copies.Saved(copies.Snapshot(parameters(learned), {}), op.control))


def load(op: Op, path: Any) -> Lineage:
    saved, chosen = copies.saved_for(op, path)
    if saved is None or saved.snapshot.lineage is None:
        return untrained(op, sources.unknown_step(op.site, "a checkpoint that was not seen made"))
    return parameters(merge_all([saved.snapshot.lineage.learned, chosen, op.control]))
