"""Searches that call an objective: Optuna, hyperopt and scikit-optimize."""

import pytest

from tests.trace import harness, scenes

harness.preload("optuna", "caulk.libraries.optuna")

IMPORTS = """
import numpy as np
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.tree import DecisionTreeClassifier as Tree
"""
DATA = """
X, y = make_classification(300, flip_y=0.2, random_state=0)
X_rest, X_test, y_rest, y_test = train_test_split(X, y, random_state=0)
X_fit, X_val, y_fit, y_val = train_test_split(X_rest, y_rest, random_state=0)
"""
STUDY = """
import optuna
optuna.logging.set_verbosity(optuna.logging.ERROR)
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))

def objective(trial):
    model = Tree(max_depth=trial.suggest_int("max_depth", 1, 9), random_state=0).fit(X_fit, y_fit)
    trial.set_user_attr("model", model)
    return model.score(X_pick, y_pick)
"""
OPTIMIZE = "study.optimize(objective, n_trials=6)  # leak\n"
RETRAIN = "print(Tree(**study.best_params).fit(X_fit, y_fit).score(X_test, y_test))"
ON_TEST, ON_VALIDATION = "X_pick, y_pick = X_test, y_test", "X_pick, y_pick = X_val, y_val"

SEARCHES = {
    "best_params": OPTIMIZE + RETRAIN,
    "best_trial": OPTIMIZE
    + """
depth = study.best_trial.params["max_depth"]
print(Tree(max_depth=depth).fit(X_fit, y_fit).score(X_test, y_test))""",
    "merged parameters": OPTIMIZE
    + """
params = {"random_state": 0}
params.update(study.best_params)
print(Tree(**{**params, "splitter": "best"}).fit(X_fit, y_fit).score(X_test, y_test))""",
    "user attribute": OPTIMIZE
    + 'print(study.best_trial.user_attrs["model"].score(X_test, y_test))',
    "max of trials": """
study.optimize(lambda trial: objective(trial), n_trials=6)
best = max(study.trials, key=lambda trial: trial.value)  # leak
print(Tree(**best.params).fit(X_fit, y_fit).score(X_test, y_test))""",
    "table of trials": """
study.optimize(objective, n_trials=6)
table = study.trials_dataframe().sort_values("value", ascending=False)  # leak
depth = int(table.iloc[0]["params_max_depth"])
print(Tree(max_depth=depth).fit(X_fit, y_fit).score(X_test, y_test))""",
    "ask and tell": """
for _ in range(6):
    trial = study.ask()
    study.tell(trial, objective(trial))  # leak
"""
    + RETRAIN,
    "threads": "study.optimize(objective, n_trials=6, n_jobs=2)  # leak\n" + RETRAIN,
    "callback": """
def keep(study, trial):
    if study.best_trial.number == trial.number:
        study.set_user_attr("winner", trial.user_attrs["model"])
study.optimize(objective, n_trials=6, callbacks=[keep])  # leak
print(study.user_attrs["winner"].score(X_test, y_test))""",
    "callback on values": """
top = {"value": 0}
def note(study, trial):
    if trial.value > top["value"]:  # leak
        top["value"], top["depth"] = trial.value, trial.params["max_depth"]
study.optimize(objective, n_trials=6, callbacks=[note])
print(Tree(max_depth=top["depth"]).fit(X_fit, y_fit).score(X_test, y_test))""",
    "several objectives": """
study = optuna.create_study(directions=["maximize", "minimize"])
study.optimize(lambda t: (objective(t), t.params["max_depth"]), n_trials=6)  # leak
print(Tree(**study.best_trials[0].params).fit(X_fit, y_fit).score(X_test, y_test))""",
    "pruning": """
def pruned(trial):
    trial.report(objective(trial), 0)
    if trial.should_prune():
        raise optuna.TrialPruned
    return trial.user_attrs["model"].score(X_val, y_val)
study.optimize(pruned, n_trials=8)  # leak
"""
    + RETRAIN,
    "storage": """
study = optuna.create_study(storage="sqlite:///trials.db", study_name="<<a|b>>")
def stored(trial):
    model = Tree(max_depth=trial.suggest_int("max_depth", 1, 9)).fit(X_fit, y_fit)
    return model.score(X_pick, y_pick)
study.optimize(stored, n_trials=3)  # leak
study = optuna.load_study(storage="sqlite:///trials.db", study_name="<<a|b>>")
"""
    + RETRAIN,
}


PICK = "X_pick, y_pick = <<X_test, y_test|X_val, y_val>>"
PAIRS = {name: ("tuned-on-test", scenes.joined(PICK, STUDY, s)) for name, s in SEARCHES.items()}

played = scenes.fixture(IMPORTS, scenes.pairs(PAIRS), DATA)
test_a_study_leaks_on_the_test_rows_and_not_on_validation_rows = scenes.pair_test(PAIRS)


def test_the_best_value_alone_is_a_leak_with_its_rivals_counted(trace):
    show = "print(study.best_value, np.median([trial.value for trial in study.trials]))"
    run = trace(IMPORTS, DATA, ON_VALIDATION, STUDY, OPTIMIZE, show)
    run.assert_leaks("tuned-on-test")
    best, median = map(float, run.stdout.split())
    assert run.alarms[0]["evidence"]["rivals"] == 6
    assert run.alarms[0]["evidence"]["lead_over_median"] == pytest.approx(best - median)


def test_the_best_value_of_a_cross_validation_is_superseded_by_a_test(trace):
    search = """
    def folds(trial):
        model = Tree(max_depth=trial.suggest_int("max_depth", 1, 9))
        return cross_val_score(model, X_rest, y_rest, cv=3).mean()
    study.optimize(folds, n_trials=4)
    print(f"{study.best_trial.value:.3f}")
    """
    run = trace(IMPORTS, DATA, STUDY, search, RETRAIN)
    run.assert_honest()
    assert run.verdicts == ["superseded", "clean"]


def test_all_the_trials_shown_together_are_no_choice(trace):
    show = "print(study.trials_dataframe().sort_values('value'))"
    trace(IMPORTS, DATA, ON_TEST, STUDY, OPTIMIZE, show).assert_honest()


def test_a_test_score_that_the_trials_only_record_is_no_leak(trace):
    search = """
    def watching(trial):
        value = objective(trial)
        watched = trial.user_attrs["model"].score(X_test, y_test)
        trial.set_user_attr("test", watched)
        trial.report(watched, 0)
        return value
    study.optimize(watching, n_trials=5)
    print(study.best_trial.user_attrs["test"])
    """
    trace(IMPORTS, DATA, ON_VALIDATION, STUDY, search).assert_honest()


def test_trials_that_were_run_elsewhere_are_unchecked(trace):
    search = """
    space = {"max_depth": optuna.distributions.IntDistribution(1, 9)}
    for depth in (2, 3):
        params = {"max_depth": depth}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=depth))
    """
    run = trace(IMPORTS, DATA, STUDY, search, RETRAIN)
    assert run.verdicts == ["unchecked"]
    assert not run.alarms


OTHERS = {
    "hyperopt": """
from hyperopt import STATUS_OK, Trials, fmin, hp, rand, space_eval

def objective(params):
    loss = -Tree(**params).fit(X_fit, y_fit).score(X_pick, y_pick)
    return {"loss": loss, "status": STATUS_OK}

space, trials = {"max_depth": hp.choice("max_depth", [1, 2, 4, 8])}, Trials()
best = fmin(objective, space, rand.suggest, 5, trials=trials, show_progressbar=False)  # leak
print(trials.best_trial["result"]["loss"])
print(Tree(**space_eval(space, best)).fit(X_fit, y_fit).score(X_test, y_test))
""",
    "skopt": """
from skopt import gp_minimize

def objective(point):
    return -Tree(max_depth=point[0]).fit(X_fit, y_fit).score(X_pick, y_pick)

result = gp_minimize(objective, [(1, 9)], n_calls=4, n_initial_points=4, random_state=0)  # leak
print(result.fun)
print(Tree(max_depth=result.x[0]).fit(X_fit, y_fit).score(X_test, y_test))
""",
}


@pytest.mark.parametrize("library", OTHERS)
def test_other_optimisers_choose_too(trace, library):
    leaky = trace(IMPORTS, DATA, ON_TEST, OTHERS[library])
    leaky.assert_leaks("tuned-on-test")
    assert leaky.verdicts == ["leaked", "leaked"]
    honest = trace(IMPORTS, DATA, ON_VALIDATION, OTHERS[library])
    honest.assert_honest()
    assert honest.verdicts == ["superseded", "clean"]
