"""What a cut may have hidden: code in the loop that could have run, and did not."""

from __future__ import annotations

import types
from collections.abc import Collection, Iterator, Sequence

from caulk.flow import branches
from caulk.flow.session import RUN
from caulk.lineage.clock import clock
from caulk.lineage.decisions import Decision
from caulk.lineage.influences import Unknown
from caulk.lineage.scores import peek
from caulk.lineage.sites import Place, Site
from caulk.lineage.values import Score
from caulk.record.rows import RowSet
from caulk.record.schema import Reason
from caulk.tracer.quick.conditions import Conditions, Watched
from caulk.tracer.quick.syntax import Condition, Effect

_ANY_MODEL = -1
_UNRUN = "code under this condition never ran in the shortened training, and may train or choose"


def doubt(site: Site, what: str, since: int, key: object = None) -> None:
    """No score from `since` on can be called clean."""
    step = Unknown(Place(site), what, None, Reason.CUT)
    step.time = since
    RUN.ledger.lost.setdefault(key or (site, what), step)


def _key(condition: Condition, arm: bool, model: int) -> object:
    return condition.site, arm, model


def ran(condition: Condition, arm: bool, model: int) -> None:
    """An arm that one epoch's steps did not reach may run in the next."""
    condition.models[arm].add(model)
    for each in (model, _ANY_MODEL):
        RUN.ledger.lost.pop(_key(condition, arm, each), None)


def doubt_other_arm(condition: Condition, taken: bool) -> None:
    """After a cut, a score may lead the other way than it would in the full run."""
    if not condition.models[not taken] and condition.effect(not taken) >= Effect.UNKNOWN:
        lineage = condition.branch.open if condition.branch else None
        if lineage and lineage.ancestry.scores:
            doubt(condition.site, _UNRUN, clock(), _key(condition, not taken, _ANY_MODEL))


def doubt_winner(decision: Decision, scores: Sequence[Score]) -> None:
    """In the full run any rival may win, with all the rows that it has learned from."""
    found = {each for score in scores for each in peek(score).descends}
    rows = RowSet.union(each.rows for each in found if each.kind not in ("decision", "unknown"))
    if earlier := RUN.ledger.lost.get(key := (decision.place.site, decision.time)):
        rows |= earlier.rows
    if not rows:
        return
    what = "another candidate, which has seen the scored rows, may win in the full run"
    RUN.ledger.lost[key] = step = Unknown(decision.place, what, rows, Reason.CUT)
    step.time = decision.time


def unrun(
    conditions: Conditions,
    passes: Collection[int],
    model: int,
    training: Collection[types.CodeType],
) -> Iterator[tuple[Watched, bool, bool]]:
    """Each such arm, and whether it may do more than steer.

    Outside the functions of `training`, an arm is taken to deal with the rows at hand, unless a
    score decides it or it calls something that may train.
    """
    for watched in conditions.watched.values():
        for arm, effect in watched.missing(passes):
            if effect > Effect.SHOWS and model not in watched.condition.models[arm]:
                is_central = bool(watched.decisions) or watched.code in training
                yield watched, arm, effect >= (Effect.UNKNOWN if is_central else Effect.TRAINS)


def doubt_arm(watched: Watched, arm: bool, model: int, since: int) -> None:
    doubt(watched.condition.site, _UNRUN, since, _key(watched.condition, arm, model))


def doubt_stop(watched: Watched, conditions: Conditions, loop: Site | None) -> None:
    """A score might have ended or steered the training. Only scores on its rows are in doubt."""
    # The arm may restore the weights that another condition chose.
    others = [d for each in conditions.watched.values() for d in each.decisions if d.counts]
    rows = RowSet.union(decision.rows for decision in (*watched.decisions, *others))
    site = watched.condition.site
    step = Unknown(
        Place(site), "in a full run, a score may stop or change the training here", rows, Reason.CUT
    )
    branches.taint(loop.counters if loop else (), {step: None})
    for decision in watched.decisions:
        for model in decision.models:
            model.taint({step: None})
        if decision.latest and RUN.ledger.has_shown(decision.latest):
            RUN.ledger.show(decision.latest.chosen([step]), site, plotted=True)


def doubt_callbacks(conditions: Conditions, since: int) -> None:
    """A library ran the loop. Only a condition whose values never changed is known to stay."""
    for watched in conditions.watched.values():
        watched.trust_only_constants()
    hooks = [each.code for each in conditions.watched.values() if each.code.co_name[:3] == "on_"]
    for watched, arm, matters in unrun(conditions, [0], since, hooks):
        if matters:
            doubt_arm(watched, arm, since, since)
