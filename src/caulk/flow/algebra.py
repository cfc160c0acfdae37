"""Lineage through element-wise arithmetic, in which predictions meet their labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from caulk.flow import meetings, parallel, thresholds
from caulk.flow.kinds import is_a, is_data, shape_of
from caulk.flow.reducing import (
    are_weights,
    as_parameter,
    hand_written,
    has_fit,
    is_from_a_model,
    statistic,
)
from caulk.flow.session import RUN
from caulk.lineage.clock import clock
from caulk.lineage.decisions import decisions_in
from caulk.lineage.influences import (
    Column,
    Growing,
    Influence,
    merge_all,
    merged,
    only,
)
from caulk.lineage.scores import added, pooled
from caulk.lineage.sites import Site
from caulk.lineage.values import (
    DATA,
    ERROR,
    ONE_ROW,
    PREDICTION,
    Ancestry,
    Lineage,
    Predictor,
    Score,
    blend,
    joint_predictor,
    new_column,
)

Pair = tuple[Any, Lineage | None]

_DIFFERENCES = frozenset({"sub", "isub", "subtract", "eq", "ne", "equal", "not_equal", "isclose"})
_PRODUCTS = frozenset({"mul", "imul", "multiply", "truediv", "div", "divide", "xor"})
_LOGIC = frozenset({"and_", "or_", "logical_and", "logical_or", "logical_xor", "where", "gather"})
_LOGIC |= {"isin", "in1d"}
COMPARISONS = _DIFFERENCES | _PRODUCTS | _LOGIC
"""The ways in which a prediction meets the truth."""
_THRESHOLDS = frozenset({"gt", "ge", "lt", "le"})
_SUMS = frozenset({"add", "iadd"})
_MOST_OPERANDS = 32


def _learned_from(model: Ancestry, label: Ancestry) -> bool:
    """Rows that were combined with parameters learned from the labels are predictions."""
    column = label.column
    if column is None or column in model.origin or model.predictor is None:
        return False
    return any(influence.joint and column in influence.uses for influence in model.learned)


def _truth_of(name: str, sides: Sequence[Lineage]) -> tuple[Lineage, Lineage] | None:
    """The prediction and the truth, if that is what meets here."""
    if len(sides) < 2 or name in _SUMS:
        return None
    if name not in COMPARISONS:
        # Any other operation counts where it is the label itself that the prediction meets.
        rows = sides[0].rows
        sides = [side for side in sides if side.ancestry.role or meetings.is_label(side.ancestry)]
        if not all(side.rows and rows and side.rows.same(rows) for side in sides):
            return None
    predicted = next((side for side in sides if side.ancestry.role == PREDICTION), None)
    if predicted is not None:
        truth = next(
            (side for side in sides if side.ancestry.role == DATA and side.ancestry.origin), None
        )
        return (predicted, truth) if truth else None
    if name in _DIFFERENCES:
        for model, label in (sides[:2], sides[1::-1]):
            if not label.ancestry.role and _learned_from(model.ancestry, label.ancestry):
                return model, label
    return None


def prediction_and_truth(sides: Sequence[Lineage]) -> tuple[Lineage, Lineage] | None:
    """Among the arguments of what may be a metric."""
    lengths = {len(side.rows or ()) for side in sides}
    return _truth_of("eq", sides) if len(lengths) == 1 else None


def _score_arithmetic(name: str, present: Sequence[Lineage], site: Site) -> Lineage:
    if name in _SUMS and len(present) == 2 and not (present[0].learned or present[1].learned):
        a, b = present[0].ancestry.scores, present[1].ancestry.scores
        if len(a) == len(b) == 1 and a[0] is not b[0] and a[0].place == b[0].place:
            return Lineage(Ancestry(scores=(added(a[0], b[0]),)))
    scores: list[Score] = []
    for each in present:
        if each.ancestry.role == ERROR and not each.ancestry.scores:
            each = hand_written(each, site)
        scores += [score for score in each.ancestry.scores if score not in scores]
    if name in _SUMS:
        lines = {score.place for score in scores}
        # One score in two terms, as in `tp + fp`, is not two folds.
        scores = list(pooled(scores) if len(lines) < len(scores) else scores)
    learned = merge_all(
        decisions_in(each.learned) if each.ancestry.scores else only(each.learned, ("unknown",))
        for each in present
    )
    order = next((each.ancestry.order for each in present if each.ancestry.order), None)
    limit = max(_MOST_OPERANDS, *(len(each.ancestry.scores) for each in present))
    return Lineage(Ancestry(learned, scores=tuple(scores[-limit:]), order=order))


def _running_total(present: Sequence[Lineage], site: Site) -> Lineage | None:
    """`total += x[i]`, which builds a statistic or a score one row at a time."""
    total, step = present
    if step.axis != ONE_ROW or step.rows is None or step.ancestry.role == PREDICTION:
        return None
    if total.axis == ONE_ROW and total.rows is not None and not total.rows.same(step.rows):
        if step.ancestry.role == ERROR:
            return _score_arithmetic("add", present, site)
        previous: Influence | None = Growing(
            "statistic", RUN.place(site), "a sum", total.rows, None
        )
    else:
        mine = (i for i in total.learned if isinstance(i, Growing) and i.place.site is site)
        previous = next(mine, None)
    if previous is None:
        return None
    grown = Growing("statistic", previous.place, previous.what, step.rows, previous)
    grown.uses, grown.joint = step.ancestry.origin, len(step.ancestry.origin) > 1
    learned = {i: None for i in merged(total.learned, step.learned) if i is not previous}
    return Lineage(Ancestry({**learned, grown: None}, predictor=Predictor(grown.root)))


def mixed(ancestries: Sequence[Ancestry], own_cells: Sequence[Ancestry], foreign: bool) -> Ancestry:
    """One result column. `own_cells` are the operands that lie in the same row."""
    if len(ancestries) == 1 and not foreign:
        return ancestries[0]
    columns = {ancestry.column for ancestry in own_cells}
    origin = own_cells[0].origin if own_cells else frozenset()
    column = next(iter(columns), None)
    if len(columns) > 1 or foreign:
        column = Column()
        origin = origin.union(*(ancestry.origin for ancestry in own_cells), (column,))
    role = max((ancestry.role for ancestry in own_cells), default=max(t.role for t in ancestries))
    leading = [t.predictor for t in ancestries if t.predictor and t.role == role]
    if own_cells and (
        weights := [t.predictor for t in ancestries if t.predictor and are_weights(t)]
    ):
        role, leading = role or PREDICTION, [*(leading if role else ()), *weights]
    return Ancestry(
        merge_all(ancestry.learned for ancestry in ancestries),
        role,
        (),
        column,
        origin,
        joint_predictor(
            leading or [ancestry.predictor for ancestry in ancestries if ancestry.predictor]
        ),
        next((ancestry.order for ancestry in ancestries if ancestry.order), None),
    )


def _versioned(ancestry: Ancestry, pairs: Sequence[Pair], role: int = PREDICTION) -> Ancestry:
    """A prediction under another threshold or weight is a rival of the first."""
    settings = tuple(float(value) for value, _ in pairs if is_a(value, float))
    if ancestry.role != role or ancestry.predictor is None or not settings:
        return ancestry
    return ancestry._replace(
        predictor=ancestry.predictor._replace(version=hash((ancestry.predictor.version, settings)))
    )


def combine(name: str, pairs: Sequence[Pair], result: Any, site: Site) -> Lineage | None:
    """The result of an element-wise operation."""
    present = [lineage for _, lineage in pairs if lineage is not None]
    if not present:
        return None
    if len(present) == 1 and present[0].ancestry.scores and present[0].columns is None:
        return present[0] if present[0].rows is None else Lineage(present[0].ancestry)
    if name == "iadd" and len(present) == 2 and (total := _running_total(present, site)):
        return total
    lead_value, lead = _leader(pairs, result)
    if any(each.ancestry.scores for each in present):
        is_single = not lead.many_rows and lead.ancestry.role != PREDICTION
        is_single = is_single and not (name in _THRESHOLDS and lead.ancestry.role == ERROR)
        if lead.ancestry.scores or lead.rows is None or is_single:
            return _score_arithmetic(name, present, site)
    if name in _DIFFERENCES and len(pairs) == 2 and (errors := _against_new_labels(pairs, lead)):
        return errors
    if name in _DIFFERENCES and len(present) == 2 and (errors := _of_moved_rows(pairs)):
        return errors
    if lead.rows is None:
        made = _combine_summaries(name, present, site)
        if name not in _THRESHOLDS or not shape_of(result) or made.ancestry.scores:
            return made
        return made.but(ancestry=_versioned(_after_threshold(name, lead, made.ancestry), pairs))

    shape, count = shape_of(result), len(lead.rows)
    axis = lead.axis if lead.axis == ONE_ROW else _axis_in(shape, lead_value, lead) or 0
    sides, others, foreign = [], [], False
    for value, each in pairs:
        if each is None or (each.rows is None and not each.learned and not each.ancestry.scores):
            foreign = foreign or (is_data(value) and count in shape_of(value)[:1] and count > 1)
        elif lead.ancestry.role == ERROR and _is_figure_of_errors(lead, each):
            applied = thresholds.applied(each, per_column=math.prod(shape_of(value)) > 1)
            others.append(Lineage(Ancestry(merged(decisions_in(each.learned), applied))))
        elif each.ancestry.scores:
            others.append(Lineage(Ancestry(as_parameter(each, site))))
        elif name in _DIFFERENCES and _is_forecast(value, each, count):
            sides.append(each.bare(rows=lead.rows, axis=lead.axis))
        elif each.rows is None and _centres(name, lead, each):
            others.append(Lineage(Ancestry(decisions_in(each.learned))))
        elif each.rows is None or (each.axis == ONE_ROW and lead.axis != ONE_ROW):
            others.append(each.bare(ancestry=each.ancestry._replace(role=DATA)))
        elif len(each.rows) == count:
            each = _as_weights(each, lead) if name in _PRODUCTS else each
            sides.append(parallel.beside(each, lead.rows))
        else:
            others.append(statistic(each, site, name))

    if lead.ancestry.role == ERROR and len(sides) == 2 and name in COMPARISONS:
        if labels := next((side for side in sides if not side.ancestry.role), None):
            sides = [thresholds.as_prediction(side, labels) for side in sides]
    match = _truth_of(name, sides)
    width = len(lead.columns or ())
    if width and not match and shape[-1:] == (width,) and axis <= 0 and len(shape) <= 2:
        if len(present) == 1 and not foreign and not lead.ancestry.role:
            return lead.but(counted=None) if lead.counted else lead
        extra = blend(other.ancestry for other in others)
        if len(sides) == 1 and not foreign and not extra.predictor:
            return lead.plus(extra.learned).mapped(lambda ancestry: _versioned(ancestry, pairs))
        cells = [
            s.columns if len(s.columns or ()) == width else (s.ancestry,) * width for s in sides
        ]
        columns = (mixed([*each, extra], each, foreign) for each in zip(*cells, strict=True))
        return lead.but(columns=tuple(_versioned(t, pairs) for t in columns), counted=None)

    own = [side.ancestry for side in sides if side.rows.same(lead.rows)]  # type: ignore[union-attr]
    ancestries = [each.ancestry for each in (*sides, *others)]
    ancestry = mixed(ancestries, own, foreign or len(own) < len(sides))
    if name == "sub" and len(own) == 2 and own[1].column:
        if RUN.saved.get(("sum so far", own[0].column)) is own[1].column:
            # `y.cumsum() - y` is the sum of the earlier rows.
            ancestry = new_column(ancestry, same_row=False)
    if axis == ONE_ROW and len(own) < len(sides) and (met := RUN.thread.met) is not None:
        _meet(met, [side.rows.first for side in sides if side.rows])
    if match:
        predictor = match[0].ancestry.predictor or Predictor(clock())
        # What was done to the truth alone, such as centring it, belongs to the metric.
        learned = match[0].learned
        ancestry = ancestry._replace(
            learned=learned, role=ERROR, predictor=predictor._replace(truth=match[1])
        )
        return Lineage(ancestry, rows=match[0].rows, axis=axis)
    if name in _THRESHOLDS and ancestry.role == ERROR:
        ancestry = _versioned(thresholds.cut(ancestry), pairs, ERROR)
    ancestry = _after_threshold(name, lead, ancestry)
    if name in _THRESHOLDS and ancestry.column and not ancestry.column.loaded:
        if type(ancestry.column.name) is int and not ancestry.role:
            # `y = X[:, 0] > 0` is how generated data gets its label, and no recoding of a label.
            ancestry = new_column(ancestry)
    if name in _PRODUCTS and not ancestry.role and any(has_fit(other) for other in others):
        ancestry = ancestry._replace(role=PREDICTION)
    return Lineage(_versioned(ancestry, pairs), rows=lead.rows, axis=axis, index=lead.index)


def _meet(met: dict[int, set[int]], ids: Sequence[int]) -> None:
    """Note that single rows were compared or added. Each leads to all that it has met so far."""
    group = max((met.get(row, set()) for row in ids), key=len)
    group.update(ids)
    met.update(dict.fromkeys(ids, group))


def _after_threshold(name: str, lead: Lineage, ancestry: Ancestry) -> Ancestry:
    """Whatever became of a model's outputs on the way, a threshold makes predictions of them."""
    is_per_row = lead.rows or lead.over
    if name not in _THRESHOLDS or ancestry.role or not (is_per_row and is_from_a_model(lead)):
        return ancestry
    return ancestry._replace(role=PREDICTION, predictor=ancestry.predictor or Predictor(0))


def _against_new_labels(pairs: Sequence[Pair], lead: Lineage) -> Lineage | None:
    """Predictions that are compared with as many values of which we know nothing."""
    (predictions, _), (labels, known) = pairs if pairs[0][1] is lead else pairs[::-1]
    shape = shape_of(predictions)
    if not lead.ancestry.role or known is not None or shape[:1] <= (1,):
        return None
    if shape_of(labels) != shape or lead.axis:
        return None
    lead = thresholds.as_prediction(lead, None)
    return lead.bare(ancestry=lead.ancestry._replace(role=ERROR))


def _of_moved_rows(pairs: Sequence[Pair]) -> Lineage | None:
    """Predictions meet as many labels, and of either only the set of rows is known."""
    held = sorted(((v, e) for v, e in pairs if e), key=lambda pair: pair[1].ancestry.role)
    (labels, truth), (value, predicted) = held
    if predicted.ancestry.role != PREDICTION or truth.ancestry.role or not truth.ancestry.origin:
        return None
    if not (predicted.over or truth.over) or not shape_of(value):
        return None
    if not (predicted.over or predicted.many_rows) or shape_of(value) != shape_of(labels):
        return None
    predictor = (predicted.ancestry.predictor or Predictor(clock()))._replace(truth=truth)
    ancestry = predicted.ancestry._replace(role=ERROR, predictor=predictor)
    return predicted.bare(ancestry=ancestry, over=predicted.over)


def _as_weights(factor: Lineage, lead: Lineage) -> Lineage:
    """Weights for errors that are made of their labels belong to the metric, as a mask does."""
    predictor = lead.ancestry.predictor if lead.ancestry.role == ERROR else None
    labels = predictor.truth if predictor else None
    if labels is None or factor.ancestry.role:
        return factor
    if not factor.ancestry.origin & labels.ancestry.origin:
        return factor
    return factor.bare(ancestry=factor.ancestry._replace(learned=decisions_in(factor.learned)))


def _is_figure_of_errors(errors: Lineage, figure: Lineage) -> bool:
    if figure.ancestry.scores:
        return True
    return figure.rows is None and bool(
        figure.over and errors.rows and figure.over.same(errors.rows)
    )


def _centres(name: str, lead: Lineage, summary: Lineage) -> bool:
    """Centring predictions for a correlation changes none of them."""
    centres = name == "sub" and summary.ancestry.role == lead.ancestry.role == PREDICTION
    return centres and summary.over is lead.rows


def _is_forecast(value: Any, lineage: Lineage, count: int) -> bool:
    """Predictions that were made for no rows stand for those that they are compared with."""
    if lineage.rows is not None or lineage.over is not None or lineage.ancestry.role != PREDICTION:
        return False
    return (*shape_of(value), 1)[0] == count


def _leadership(pair: Pair) -> tuple[int, int]:
    lineage = pair[1]
    if lineage is None:
        return -2, 0
    return len(lineage.rows) if lineage.rows is not None else -1, lineage.ancestry.role


def _axis_in(shape: Sequence[int], value: Any, lineage: Lineage) -> int | None:
    """Where the rows of an operand lie in the result, if they do."""
    axis = lineage.axis + len(shape) - len(shape_of(value))
    return axis if 0 <= axis < len(shape) and shape[axis] == len(lineage.rows or ()) else None


def _leader(pairs: Sequence[Pair], result: Any) -> tuple[Any, Lineage]:
    """The operand whose rows the result has. Of queries and their candidates, it is the queries."""
    value, lead = max(pairs, key=_leadership)
    assert lead is not None
    for other, each in pairs if lead.many_rows else ():
        if each is not None and each is not lead and each.many_rows:
            shape = shape_of(result)
            if _axis_in(shape, other, each) == 0 != _axis_in(shape, value, lead):
                return (other, each) if len(each.rows or ()) > 1 else (value, lead)
    return value, lead


def _combine_summaries(name: str, present: Sequence[Lineage], site: Site) -> Lineage:
    if len(present) == 1:
        return present[0].bare(over=present[0].over)
    summaries = [each for each in present if each.over is not None]
    predicted = next((each for each in summaries if each.ancestry.role == PREDICTION), None)
    truth = next((each for each in summaries if each.ancestry.role == DATA), None)
    if name in _DIFFERENCES and predicted and truth and predicted.over.same(truth.over):  # type: ignore[union-attr,arg-type]
        # A mean prediction against the mean label, as in a calibration error.
        model = {i: r for i, r in predicted.learned.items() if i.place.site.key != site.key}
        model = {i: r for i, r in model.items() if i.rows != predicted.over.set or i.kind == "fit"}  # type: ignore[union-attr]
        return hand_written(
            predicted.but(ancestry=predicted.ancestry._replace(learned=model)), site
        )
    ancestries = [each.ancestry for each in present]
    over = summaries[0].over if summaries else None
    return Lineage(mixed(ancestries, (), False), over=over)
