"""Lineage through arithmetic and reductions. This is where statistics and scores are born."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any

from caulk.tracer.flow.kinds import is_a, is_data, number_of, shape_of
from caulk.tracer.flow.session import S
from caulk.tracer.model.decisions import decisions_in
from caulk.tracer.model.influences import (
    MISSING,
    Column,
    Growing,
    Influence,
    Kind,
    Learned,
    clock,
    merge_all,
    merged,
    spread,
)
from caulk.tracer.model.lineage import (
    DATA,
    ERROR,
    ONE_ROW,
    PREDICTION,
    Guess,
    Lineage,
    Trait,
    blend,
    joint_guess,
    new_column,
)
from caulk.tracer.model.rows import NOVELTY, Rows
from caulk.tracer.model.scores import HAND_WRITTEN, Part, Score, pooled
from caulk.tracer.model.sites import Site

Pair = tuple[Any, Lineage | None]

_DIFFERENCES = frozenset({"sub", "isub", "subtract", "eq", "ne", "equal", "not_equal", "isclose"})
_PRODUCTS = frozenset({"mul", "imul", "multiply", "truediv", "div", "divide", "xor"})
_LOGIC = frozenset({"and_", "or_", "logical_and", "logical_or", "logical_xor", "where", "gather"})
COMPARISONS = _DIFFERENCES | _PRODUCTS | _LOGIC
"""The ways in which a prediction meets the truth."""
_THRESHOLDS = frozenset({"gt", "ge", "lt", "le"})
_SUMS = frozenset({"add", "iadd"})
_MOST_OPERANDS = 32

_interned: weakref.WeakValueDictionary[Any, Influence] = weakref.WeakValueDictionary()


def learn(kind: Kind, site: Site, what: str, rows: Rows, uses: frozenset[Column]) -> Influence:
    """An influence. The same line on the same rows is the same one, however often it runs."""
    place = S.place(site)
    key = (kind, place, what, rows.set)
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Influence(kind, place, what, rows)
        found.uses = uses
        NOVELTY[0] += 1
    else:
        found.runs, found.time = found.runs + 1, clock()
        # A loop over columns brings a few new ones; a descent would bring new ones for ever.
        found.uses |= uses if found.runs <= 64 else frozenset()
    return found


def statistic(lineage: Lineage, site: Site, what: str, *, joint: bool = False) -> Lineage:
    """A summary of all the rows of `lineage`."""
    trait, rows = lineage.trait, lineage.rows if lineage.rows is not None else lineage.over
    if rows is None:
        return lineage.bare()
    influence = learn("statistic", site, what, rows, trait.origin)
    influence.joint |= joint or (trait.column is not None and len(trait.origin) > 1)
    learned = merged(spread(trait.learned, rows), {influence: None})
    if trait.role == PREDICTION:
        return Lineage(Trait(learned, PREDICTION, guess=trait.guess), over=rows)
    return Lineage(Trait(learned, column=trait.column, guess=Guess(clock())), over=rows)


def part_of(lineage: Lineage, truth: Lineage | None = None) -> Part:
    guess = lineage.trait.guess
    truth = truth or (guess.truth if guess else None)
    rows = lineage.rows if lineage.rows is not None else lineage.over
    if rows is None and truth is not None:
        rows = truth.rows
    return Part(rows, lineage.learned, guess, truth)


def scored(score: Score) -> Lineage:
    return Lineage(Trait(scores=(S.ledger.compute(score),)))


def hand_written(errors: Lineage, site: Site, result: Any = None) -> Lineage:
    score = Score(S.place(site), HAND_WRITTEN, [part_of(errors)])
    score.loose, score.value = True, number_of(result)
    return scored(score)


def summarised(trait: Trait, *, pool: bool) -> Lineage:
    """The mean, sum or spread of some scores."""
    scores = pooled(trait.scores) if pool else trait.scores
    return Lineage(Trait(decisions_in(trait.learned), scores=scores))


def _is_mean_of_all(scores: Sequence[Score], result: Any) -> bool:
    """A column cut from a table of scores has the lineage of the whole table.

    Before training scores are held against a mean, its value must show that they are in it.
    """
    number = number_of(result)
    values = [score.value for score in scores if score.value is not None and not score.loose]
    if shape_of(result) or number is None or len(values) < len(scores):
        return not shape_of(result)
    if any(math.isclose(number, sum(values) / n, rel_tol=1e-6) for n in (1, len(values))):
        return True
    return len({bool(score.peek().trained) for score in scores}) == 1


def reduced(lineage: Lineage, site: Site, name: str, result: Any) -> Lineage:
    """`lineage` reduced over its rows, or over everything where it has none."""
    if lineage.trait.scores:
        return summarised(lineage.trait, pool=_is_mean_of_all(lineage.trait.scores, result))
    if lineage.axis == ONE_ROW or (lineage.rows is None and lineage.over is None):
        return lineage.bare()
    if lineage.trait.column is MISSING:
        return Lineage()
    if lineage.trait.role == ERROR:
        summary = hand_written(lineage, site, result)
        summary.trait.scores[0].by_group = name.startswith("groupby")
        return summary
    if lineage.trait.role == PREDICTION and name in ("max", "amax", "min", "amin"):
        # Subtracting the largest logit is how a softmax is kept finite.
        return Lineage(Trait(spread(lineage.learned, lineage.rows), guess=lineage.trait.guess))
    if lineage.rows is None and lineage.trait.guess:
        return lineage
    return statistic(lineage, site, f"{name}()")


def _learned_from(model: Trait, label: Trait) -> bool:
    """Rows that were combined with parameters learned from the labels are predictions."""
    column = label.column
    if column is None or column in model.origin or model.guess is None:
        return False
    return any(influence.joint and column in influence.uses for influence in model.learned)


def _truth_of(name: str, sides: Sequence[Lineage]) -> tuple[Lineage, Lineage] | None:
    """The prediction and the truth, if that is what meets here."""
    if name not in COMPARISONS or len(sides) < 2:
        return None
    guess = next((side for side in sides if side.trait.role == PREDICTION), None)
    if guess is not None:
        truth = next(
            (side for side in sides if side.trait.role == DATA and side.trait.origin), None
        )
        return (guess, truth) if truth else None
    if name in _DIFFERENCES:
        for model, label in (sides[:2], sides[1::-1]):
            if not label.trait.role and _learned_from(model.trait, label.trait):
                return model, label
    return None


def _score_arithmetic(name: str, present: Sequence[Lineage], site: Site) -> Lineage:
    if name in _SUMS and len(present) == 2 and not (present[0].learned or present[1].learned):
        a, b = present[0].trait.scores, present[1].trait.scores
        if len(a) == len(b) == 1 and a[0] is not b[0] and a[0].place == b[0].place:
            return Lineage(Trait(scores=(a[0].plus(b[0]),)))
    scores: list[Score] = []
    for each in present:
        if each.trait.role == ERROR and not each.trait.scores:
            each = hand_written(each, site)
        scores += [score for score in each.trait.scores if score not in scores]
    if name in _SUMS:
        lines = {score.place for score in scores}
        # One score in two terms, as in `tp + fp`, is not two folds.
        scores = list(pooled(scores) if len(lines) < len(scores) else scores)
    learned = merge_all(decisions_in(each.learned) for each in present if each.trait.scores)
    order = next((each.trait.order for each in present if each.trait.order), None)
    limit = max(_MOST_OPERANDS, *(len(each.trait.scores) for each in present))
    return Lineage(Trait(learned, scores=tuple(scores[-limit:]), order=order))


def as_parameter(lineage: Lineage, site: Site) -> Learned:
    """A score that weighs or shifts some rows has learned from the rows that it scored."""
    learned = decisions_in(lineage.learned)
    for score in lineage.trait.scores[-4:]:
        influence = Influence("statistic", score.place, "a figure", score.rows)
        key = ("figure", score.place, influence.rows)
        influence = _interned.setdefault(key, influence)
        influence.supervised = True
        learned = merged(learned, {influence: None})
    return learned


def _running_total(present: Sequence[Lineage], site: Site) -> Lineage | None:
    """`total += x[i]`, which builds a statistic or a score one row at a time."""
    total, step = present
    if step.axis != ONE_ROW or step.rows is None or step.trait.role == PREDICTION:
        return None
    if total.axis == ONE_ROW and total.rows is not None and not total.rows.same(step.rows):
        if step.trait.role == ERROR:
            return _score_arithmetic("add", present, site)
        previous: Influence | None = Growing("statistic", S.place(site), "a sum", total.rows, None)
    else:
        mine = (i for i in total.learned if isinstance(i, Growing) and i.place.site is site)
        previous = next(mine, None)
    if previous is None:
        return None
    grown = Growing("statistic", previous.place, previous.what, step.rows, previous)
    grown.uses, grown.joint = step.trait.origin, len(step.trait.origin) > 1
    learned = {i: None for i in merged(total.learned, step.learned) if i is not previous}
    return Lineage(Trait({**learned, grown: None}, guess=Guess(grown.root)))


def _mixed(traits: Sequence[Trait], own_cells: Sequence[Trait], foreign: bool) -> Trait:
    """One result column. `own_cells` are the operands that lie in the same row."""
    if len(traits) == 1 and not foreign:
        return traits[0]
    columns = {trait.column for trait in own_cells}
    origin = own_cells[0].origin if own_cells else frozenset()
    column = next(iter(columns), None)
    if len(columns) > 1 or foreign:
        column = Column()
        origin = origin.union(*(trait.origin for trait in own_cells), (column,))
    role = max((trait.role for trait in own_cells), default=max(t.role for t in traits))
    leading = [t.guess for t in traits if t.guess and t.role == role]
    return Trait(
        merge_all(trait.learned for trait in traits),
        role,
        (),
        column,
        origin,
        joint_guess(leading or [trait.guess for trait in traits if trait.guess]),
        next((trait.order for trait in traits if trait.order), None),
    )


def _versioned(trait: Trait, pairs: Sequence[Pair]) -> Trait:
    """A prediction under another threshold or weight is a rival of the first."""
    settings = tuple(float(value) for value, _ in pairs if is_a(value, float))
    if trait.role != PREDICTION or trait.guess is None or not settings:
        return trait
    return trait._replace(guess=trait.guess._replace(version=hash((trait.guess.version, settings))))


def combine(name: str, pairs: Sequence[Pair], result: Any, site: Site) -> Lineage | None:
    """The result of an element-wise operation."""
    present = [lineage for _, lineage in pairs if lineage is not None]
    if not present:
        return None
    if len(present) == 1 and present[0].trait.scores and present[0].columns is None:
        return present[0] if present[0].rows is None else Lineage(present[0].trait)
    if name == "iadd" and len(present) == 2 and (total := _running_total(present, site)):
        return total
    lead_value, lead = max(pairs, key=_leadership)
    assert lead is not None
    if any(each.trait.scores for each in present):
        is_single = not lead.many_rows and lead.trait.role != PREDICTION
        if lead.trait.scores or lead.rows is None or is_single:
            return _score_arithmetic(name, present, site)
    if lead.rows is None:
        return _combine_summaries(name, present, site)

    shape, count = shape_of(result), len(lead.rows)
    axis = lead.axis if lead.axis == ONE_ROW else lead.axis + len(shape) - len(shape_of(lead_value))
    if lead.axis != ONE_ROW and not (0 <= axis < len(shape) and shape[axis] == count):
        axis = 0
    sides, others, foreign = [], [], False
    for value, each in pairs:
        if each is None or (each.rows is None and not each.learned and not each.trait.scores):
            foreign = foreign or (is_data(value) and count in shape_of(value)[:1] and count > 1)
        elif each.trait.scores:
            if lead.trait.role != ERROR:
                others.append(Lineage(Trait(as_parameter(each, site))))
        elif name in _DIFFERENCES and _is_forecast(value, each, count):
            sides.append(each.bare(rows=lead.rows, axis=lead.axis))
        elif each.rows is None and _is_part_of_the_metric(name, lead, each):
            others.append(Lineage(Trait(decisions_in(each.learned))))
        elif each.rows is None or (each.axis == ONE_ROW and lead.axis != ONE_ROW):
            others.append(each.bare(trait=each.trait._replace(role=DATA)))
        elif len(each.rows) == count:
            sides.append(each)
        else:
            others.append(statistic(each, site, name))

    match = _truth_of(name, sides)
    width = len(lead.columns or ())
    if width and not match and shape[-1:] == (width,) and axis <= 0 and len(shape) <= 2:
        if len(present) == 1 and not foreign and not lead.trait.role:
            return lead.but(counted=None) if lead.counted else lead
        extra = blend(other.trait for other in others)
        if len(sides) == 1 and not foreign and not extra.guess:
            return lead.plus(extra.learned).mapped(lambda trait: _versioned(trait, pairs))
        cells = [s.columns if len(s.columns or ()) == width else (s.trait,) * width for s in sides]
        columns = (_mixed([*each, extra], each, foreign) for each in zip(*cells, strict=True))
        return lead.but(columns=tuple(_versioned(t, pairs) for t in columns), counted=None)

    own = [side.trait for side in sides if side.rows.same(lead.rows)]  # type: ignore[union-attr]
    traits = [each.trait for each in (*sides, *others)]
    trait = _mixed(traits, own, foreign or len(own) < len(sides))
    if match:
        guess = match[0].trait.guess or Guess(clock())
        # What was done to the truth alone, such as centring it, belongs to the metric.
        learned = match[0].learned
        trait = trait._replace(learned=learned, role=ERROR, guess=guess._replace(truth=match[1]))
        return Lineage(trait, rows=match[0].rows, axis=axis)
    if name in _THRESHOLDS and trait.column and not trait.column.loaded:
        if type(trait.column.name) is int and not trait.role:
            # `y = X[:, 0] > 0` is how generated data gets its label, and no recoding of a label.
            trait = new_column(trait)
    if name in _PRODUCTS and not trait.role and any(_has_fit(other) for other in others):
        trait = trait._replace(role=PREDICTION)
    return Lineage(_versioned(trait, pairs), rows=lead.rows, axis=axis, index=lead.index)


def _is_part_of_the_metric(name: str, lead: Lineage, summary: Lineage) -> bool:
    """Scaling errors, or centring predictions for a correlation, changes no prediction."""
    if lead.trait.role == ERROR:
        return summary.over is not None and lead.rows is not None and summary.over.same(lead.rows)
    centres = name == "sub" and summary.trait.role == lead.trait.role == PREDICTION
    return centres and summary.over is lead.rows


def _is_forecast(value: Any, lineage: Lineage, count: int) -> bool:
    """Predictions that were made for no rows stand for those that they are compared with."""
    if lineage.rows is not None or lineage.over is not None or lineage.trait.role != PREDICTION:
        return False
    return (*shape_of(value), 1)[0] == count


def _has_fit(lineage: Lineage) -> bool:
    return lineage.rows is None and any(i.kind == "fit" for i in lineage.learned)


def _leadership(pair: Pair) -> tuple[int, int]:
    lineage = pair[1]
    if lineage is None:
        return -2, 0
    return len(lineage.rows) if lineage.rows is not None else -1, lineage.trait.role


def _combine_summaries(name: str, present: Sequence[Lineage], site: Site) -> Lineage:
    if len(present) == 1:
        return present[0].bare(over=present[0].over)
    summaries = [each for each in present if each.over is not None]
    guess = next((each for each in summaries if each.trait.role == PREDICTION), None)
    truth = next((each for each in summaries if each.trait.role == DATA), None)
    if name in _DIFFERENCES and guess and truth and guess.over.same(truth.over):  # type: ignore[union-attr,arg-type]
        # A mean prediction against the mean label, as in a calibration error.
        model = {i: r for i, r in guess.learned.items() if i.place.site.key != site.key}
        model = {i: r for i, r in model.items() if i.rows != guess.over.set or i.kind == "fit"}  # type: ignore[union-attr]
        return hand_written(guess.but(trait=guess.trait._replace(learned=model)), site)
    traits = [each.trait for each in present]
    over = summaries[0].over if summaries else None
    return Lineage(_mixed(traits, (), False), over=over)


def contracted(pairs: Sequence[Pair], result: Any, site: Site, name: str) -> Lineage | None:
    """A matrix product: the left operand's last axis meets the right one's first."""
    kept: Lineage | None = None
    summed, learned, guesses = [], [], []
    for position, (value, each) in enumerate(pairs):
        if each is None:
            continue
        rank = len(shape_of(value))
        inner = rank - 1 if position == 0 else max(rank - 2, 0)
        if each.trait.scores:
            learned.append(as_parameter(each, site))
        elif each.rows is None:
            learned.append(each.learned)
            guesses += [each.trait.guess] if each.trait.guess else []
        elif each.axis == inner or (kept is not None and each.axis != ONE_ROW):
            summed.append(each)
        else:
            axis = each.axis if position == 0 or each.axis < 0 else len(shape_of(result)) - 1
            kept = each.bare(axis=axis)
    if summed:
        if len(summed) == 2 and all(each.trait.role == ERROR for each in summed):
            return hand_written(summed[0], site, result)
        both = summed[0].bare(trait=blend(each.trait for each in summed)._replace(role=DATA))
        joint = len({each.trait.origin for each in summed}) > 1 or len(summed) == 1
        summary = statistic(both, site, f"{name}()", joint=joint)
        learned.append(summary.learned)
        guesses += [summary.trait.guess] if summary.trait.guess else []
    parameters = Trait(merge_all(learned), guess=joint_guess(guesses))
    if kept is None:
        return Lineage(parameters)
    trait = _mixed([kept.trait, parameters], [kept.trait], True)
    if not trait.role and _has_fit(Lineage(parameters)):
        trait = trait._replace(role=PREDICTION, guess=trait.guess or Guess(clock()))
    return kept.bare(trait=trait)
