"""The honest scores that plain `caulk run` gives."""

import numpy as np
import pytest

from caulk.data import uncertainty
from tests.fix.harness import OPENING, fix, last_number, source_of

PARTLY_TRAINED = """
model = KNN(1).fit(X[:250], y[:250])
rows = slice(<<150|250>>, None)
truth, guess, chance = y[rows], model.predict(X[rows]), model.predict_proba(X[rows])[:, 1]
"""
FORMULAS = {
    "a library's metric": "print(f1_score(truth, guess))",
    "one with keywords": "print(roc_auc_score(y_true=truth, y_score=chance))",
    "a model's own": "print(model.score(X[rows], truth))",
    "a mean in percent": "print(100 * np.mean(guess == truth))",
    "a rounded share": "print(round((guess != truth).sum() / len(truth), 6))",
    "a root": "print(np.sqrt(((chance - truth) ** 2).mean()))",
    "a generator": "print(sum(a == b for a, b in zip(guess, truth)) / len(truth))",
    "a counter": """
        right = 0
        for a, b in zip(guess, truth):
            if a == b:
                right += 1
        print(right / len(truth))
    """,
    "batches": """
        right = 0
        for at in range(0, len(truth), 32):
            right += (guess[at : at + 32] == truth[at : at + 32]).sum()
        print(right / len(truth))
    """,
}


def run(folder, *parts):
    return fix(folder, OPENING, *parts, command="run")


@pytest.mark.parametrize("name", FORMULAS)
def test_the_untouched_rows_give_the_score_that_they_would_alone(tmp_path, name):
    honest = run(tmp_path, PARTLY_TRAINED, FORMULAS[name]).honest
    alone = last_number(source_of(OPENING, PARTLY_TRAINED, FORMULAS[name], leaks=False))
    assert (honest["value"], honest["method"]) == (pytest.approx(alone, 1e-5), "untouched-rows")
    assert honest["low"] < honest["value"] < honest["high"]


def test_a_printed_report_is_priced_by_its_accuracy(tmp_path):
    done = run(tmp_path, PARTLY_TRAINED, "print(classification_report(truth, guess))")
    alone = source_of(OPENING, PARTLY_TRAINED, FORMULAS["a model's own"], leaks=False)
    assert done.honest["value"] == pytest.approx(last_number(alone))


def test_a_formula_that_is_not_known_gets_no_price(tmp_path):
    score = run(tmp_path, PARTLY_TRAINED, "print(np.exp(np.mean(guess == truth)))").score
    assert (score["honest"], "caulk fix" in score["honest_reason"]) == (None, True)


def test_untouched_rows_of_one_class_give_no_price(tmp_path):
    script = """
    model = KNN(1).fit(X[(np.arange(400) < 250) | (y == 1)], y[(np.arange(400) < 250) | (y == 1)])
    print(accuracy_score(y[200:], model.predict(X[200:])))
    """
    assert run(tmp_path, script).score["honest"] is None


NOISE = """
y = rng.integers(2, size=400)
def rival(at):
    return LogisticRegression().fit(X[:200, [at]], y[:200])
"""
CHOICES = {
    "a branch": """
        best = 0
        for at in range(60):
            now = np.mean(rival(at).predict(X[200:, [at]]) == y[200:])
            if now > best:
                best = now
        print(best)
    """,
    "the least error, scored again": """
        errors = [np.mean(rival(at).predict(X[200:, [at]]) != y[200:]) for at in range(60)]
        at = int(np.argmin(errors))
        print(accuracy_score(y[200:], rival(at).predict(X[200:, [at]])))
    """,
    "a metric that is no mean": """
        chances = (rival(at).predict_proba(X[200:, [at]])[:, 1] for at in range(25))
        print(max([roc_auc_score(y[200:], each) for each in chances]))
    """,
    "a search": """
        from sklearn.tree import DecisionTreeClassifier
        tree = DecisionTreeClassifier(splitter="random", max_features=1, max_depth=2)
        print(GridSearchCV(tree, {"random_state": range(60)}).fit(X, y).best_score_)
    """,
    "the split": """
        scores = []
        for seed in range(30):
            a, b, c, d = train_test_split(X[:, :2], y, random_state=seed)
            scores.append(KNN(1).fit(a, c).score(b, d))
        print(max(scores))
    """,
}


@pytest.mark.parametrize("name", CHOICES)
def test_the_best_of_many_guesses_is_worth_a_coin_toss(tmp_path, name):
    done = run(tmp_path, NOISE, CHOICES[name])
    honest = done.honest
    assert honest["method"] == ("mean-of-splits" if name == "the split" else "corrected-choice")
    assert honest["low"] < 0.5 < honest["high"]
    assert honest["value"] < done.score["value"] - 0.02
    assert f"honest about {honest['value']:.3f}" in done.stderr


def test_a_clear_winner_keeps_its_score(tmp_path):
    done = run(tmp_path, NOISE, "y = (X[:, 7] > 0).astype(int)", CHOICES["a branch"])
    assert done.honest["value"] == pytest.approx(done.score["value"], abs=0.005)
    assert "no measurable effect" in done.stderr


@pytest.mark.parametrize("truth", [0.5, 0.97])
def test_an_interval_for_a_share_covers_as_often_as_it_claims(truth):
    shares = np.random.default_rng(0).binomial(150, truth, 2000) / 150
    ends = np.array([uncertainty.of_share(share, 150) for share in shares])
    assert 0.93 < np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) < 0.98


def test_and_so_does_one_by_the_jackknife():
    covered = []
    for sample in np.random.default_rng(0).normal(size=(500, 200)):
        value = sample.std()
        terms = uncertainty.pseudo_values(lambda at, s=sample: s[at].std(), np.arange(200), value)
        low, high = uncertainty.around(value, terms.var(ddof=1) / 20, 19, (0, np.inf))
        covered.append(low <= 1 <= high)
    assert 0.92 < np.mean(covered) < 0.98
