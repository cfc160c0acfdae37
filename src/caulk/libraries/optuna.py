"""Optuna: a study chooses on the rows behind the values that its trials return or report."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from caulk.flow import containers, copies, sources
from caulk.flow.calls import is_instance
from caulk.flow.kinds import is_a, register_kind, state_of
from caulk.flow.operation import Op, before, handler
from caulk.flow.searches import Search
from caulk.flow.session import RUN
from caulk.flow.table import lookup, put, slot_for
from caulk.libraries.shared.handlers import (
    Helper,
)
from caulk.lineage.decisions import decided, decisions_in
from caulk.lineage.influences import NOTHING, Learned
from caulk.lineage.values import PLAIN, Ancestry, Lineage, blend, learning


class Study:
    """The detail in the lineage of a study."""

    def __init__(self) -> None:
        self.search: Search | None = None
        self.attributes: dict[int | None, dict[Any, tuple[copies.Snapshot, Learned]]] = {}
        """The user attributes of each trial, by its number, and the study's own."""

    def searching(self, op: Op) -> Search:
        self.search = self.search or Search(op)
        return self.search


class Trial(NamedTuple):
    """The detail in the lineage of a finished trial."""

    study: Study


def _record(study: Any) -> Study:
    lineage = lookup(study)
    if lineage is not None and type(lineage.detail) is Study:
        return lineage.detail
    record = Study()
    put(study, Lineage(detail=record))
    return record


@handler("optuna.create_study", "optuna.load_study")
def _opened(op: Op) -> Lineage | None:
    storage = op.kwargs.get("storage")
    if storage is None:
        return None
    key = ("optuna", storage if is_a(storage, str) else type(storage), op.result.study_name)
    if key not in RUN.saved or not op.result.get_trials(deepcopy=False):
        RUN.saved[key] = Study()
    return Lineage(detail=RUN.saved[key])


def _winning(op: Op, study: Any) -> Search | None:
    """The search, brought up to date with the trials that have finished."""
    record = _record(study)
    trials = study.get_trials(deepcopy=False)
    if record.search is None and trials:
        record.searching(op).doubt("trials that were run elsewhere")
    if record.search is not None:
        values = [each.values[0] for each in trials if each.state.name == "COMPLETE"]
        pick = max if study.directions[0].name == "MAXIMIZE" else min
        record.search.rank(values, pick(values, default=None))
        # One trial that survives the pruning of others was chosen too.
        record.search.decision.certain = len(trials) > 1
    return record.search


@before("optuna.Study.optimize")
def _before_trials(op: Op) -> None:
    record = _record(op.receiver)
    record.searching(op).begin(op)
    finished = Lineage(detail=Trial(record))
    op.callback = lambda value: finished if is_instance(value, "optuna.FrozenTrial") else None
    if op.argument("n_jobs", 1) == 1 or not op.args:
        return
    objective, returns = op.args[0], []

    # What a function returns on another thread reaches no pending call of this one.
    def watched(trial: Any) -> Any:
        value = objective(trial)
        returns.append((value, lookup(value)))
        return value

    op.returns = returns
    op.run = functools.partial(op.function, watched, *op.args[1:], **op.kwargs)


@handler("optuna.Study.optimize")
def _after_trials(op: Op) -> None:
    _record(op.receiver).searching(op).end()


@handler("optuna.Study.tell")
def _told(op: Op) -> Lineage:
    record, values = _record(op.receiver), op.argument("values")
    record.searching(op).tell(values, op.lineage(values))
    return Lineage(detail=Trial(record))


@handler("optuna.Trial.report")
def _reported(op: Op) -> None:
    study, lineage = op.receiver.study, op.lineage(op.argument(0))
    if lineage is not None and type(study.pruner).__name__ != "NopPruner":
        earlier = op.own.ancestry if op.own else PLAIN
        put(op.receiver, Lineage(blend([earlier, Ancestry(scores=lineage.ancestry.scores)])))


@handler("optuna.Trial.should_prune")
def _asked_to_prune(op: Op) -> None:
    """Reported values are only watched until the pruner is asked."""
    if op.own is not None and op.own.ancestry.scores:
        _record(op.receiver.study).searching(op).weigh(op.own)
        put(op.receiver, Lineage())


@handler("optuna.Trial.set_user_attr", "optuna.Study.set_user_attr")
def _attribute_set(op: Op) -> None:
    study = state_of(op.receiver).get("study")
    number = None if study is None else op.receiver.number
    kept = _record(study or op.receiver).attributes.setdefault(number, {})
    value = op.argument("value")
    kept[op.argument("key")] = copies.capture(value, op.lineage(value)), op.control


def _attributes(record: Study, number: int | None, found: Any, learned: Learned) -> None:
    for key, (snapshot, control) in record.attributes.get(number, {}).items():
        if key in found:
            lineage = copies.restore(snapshot, found[key], {**control, **learned})
            if lineage is not None and not lineage.ancestry.scores:
                put(found[key], lineage)
            containers.set_slot(found, key, found[key], lineage)


def _each_trial(trials: Any, record: Study, learned: Learned) -> None:
    for trial in trials:
        put(trial, Lineage(Ancestry(learned), detail=Trial(record)))


class _Study(Helper):
    def getattr(self, op: Op) -> Lineage | None:
        (study, name), own = op.args, op.inputs[0]
        record = _record(study)
        picked = decisions_in(own.learned) if own else NOTHING
        if name == "user_attrs":
            _winning(op, study)
            _attributes(record, None, op.result, picked)
        elif name == "trials":
            _each_trial(op.result, record, picked)
        elif name.startswith("best_") and (search := _winning(op, study)):
            learned = {**search.learned, **picked}
            if name == "best_value":
                return decided(search.best(op.result), picked)
            if name == "best_params":
                return learning(learned)
            _each_trial(op.result if name == "best_trials" else [op.result], record, learned)
        return None


class _RunningTrial(Helper):
    def getattr(self, op: Op) -> None:
        trial, name = op.args
        if name == "user_attrs":
            _attributes(_record(trial.study), trial.number, op.result, NOTHING)


class _FinishedTrial(Helper):
    def getattr(self, op: Op) -> Lineage | None:
        (trial, name), own = op.args, op.inputs[0]
        if own is None or type(own.detail) is not Trial:
            return None
        record, learned = own.detail.study, own.learned
        # A trial hands out its own dicts and lists, so what picked it stays with this reading.
        op.fresh = False
        if name == "user_attrs":
            _attributes(record, trial.number, op.result, NOTHING)
        elif record.search is not None and name == "value":
            return decided(record.search.outcome(op.result), learned)
        elif record.search is not None and name == "values" and op.result:
            outcomes = [slot_for(each, record.search.outcome(each)) for each in op.result]
            containers.set_slots(op.result, outcomes)
        return learning(learned) if learned else None


@handler("optuna.Study.get_trials")
def _trials(op: Op) -> None:
    _each_trial(op.result, _record(op.receiver), NOTHING)


@handler("optuna.Study.trials_dataframe")
def _table(op: Op) -> Lineage | None:
    record, table = _record(op.receiver), op.result
    search = record.search
    if search is None:
        return None

    def column(label: Any) -> Ancestry:
        name = "_".join(map(str, label)) if type(label) is tuple else label
        if name.startswith("value"):
            return search.among(table[label])
        if not name.startswith("user_attrs_"):
            return PLAIN
        key = name.removeprefix("user_attrs_")
        kept = [each[key][0].lineage for each in record.attributes.values() if key in each]
        return blend(each.ancestry for each in kept if each)

    lineage = Lineage(None, columns=tuple(map(column, table.columns)))
    if not lineage.ancestry.scores and search.learned:
        return learning(sources.unknown_step(op.site, "the values of the trials"))
    return lineage


@handler("optuna.Study.*", "optuna.BaseTrial.*", "optuna.visualization.*", "optuna.importance.*")
def _bookkeeping(op: Op) -> Lineage | None:
    """A suggestion is no choice, unless the trial that gives it was picked."""
    if op.own is not None and op.name.startswith("suggest") and not op.own.ancestry.scores:
        return learning(op.own.learned)
    return None


register_kind(_Study(), "optuna.Study")
register_kind(_RunningTrial(), "optuna.Trial")
register_kind(_FinishedTrial(), "optuna.FrozenTrial")
