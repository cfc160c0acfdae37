"""Choices made by score. On validation rows each is honest; on the test rows each is a leak."""

import pytest

from tests.trace.scripts import DATA, FIT, SCORE, SPLIT, VALIDATION

MEASURE = """
ks = [1, 3, 5, 7, 9]
def measure(k):
    return KNN(k).fit(X_train, y_train).score(X_by, y_by)
"""
ON_TEST, ON_VALIDATION = "X_by, y_by = X_test, y_test", "X_by, y_by = X_val, y_val"
REFIT = "model = KNN(n_neighbors=best_k).fit(X_train, y_train)"

CHOICES = {
    "if": """
        best, best_k = 0, 1
        for k in ks:
            score = measure(k)
            if score > best:  # leak
                best, best_k = score, k
        """,
    "the default wins": """
        best_k, best = 9, measure(9)
        for k in ks:
            if measure(k) > best + 1:  # leak
                best_k = k
        """,
    "continue": """
        best = 0
        for k in ks:
            score = measure(k)
            if score <= best:  # leak
                continue
            best, best_k = score, k
        """,
    "break": """
        for best_k in ks:
            if measure(best_k) > 0.99 or best_k == 7:  # leak
                break
        """,
    "conditional expression": "best_k = 3 if measure(3) > measure(5) else 5  # leak",
    "argmax": "best_k = ks[np.argmax([measure(k) for k in ks])]  # leak",
    "a field of the best row": """
        table = pd.DataFrame([{"k": k, "score": measure(k)} for k in ks])
        best_k = int(table.loc[table.score.idxmax()].k)  # leak
        """,
    "a cell of the best row of an array": """
        table = np.array([[k, measure(k)] for k in ks])
        best_k = int(table[table[:, 1].argmax()][0])  # leak
        """,
    "any": """
        scores = []
        for best_k in ks:
            scores.append(measure(best_k))
            if any(scores[-1] < each for each in scores) or best_k == 9:  # leak
                break
        """,
    "index of max": """
        errors = []
        for k in ks:
            errors.append(1 - measure(k))
        best_k = 2 * errors.index(min(errors)) + 1  # leak
        """,
    "filled array": """
        scores = np.zeros(10)
        for k in ks:
            scores[k] = measure(k)
        best_k = int(scores.argmax())  # leak
        """,
    "max with key": "best_k = max(ks, key=measure)  # leak",
    "max of dict": """
        scores = {k: round(measure(k), 3) for k in ks}
        best_k = max(scores, key=scores.get)  # leak
        """,
    "max of tuples": "_, best_k = max((measure(k), k) for k in ks)  # leak",
    "sorted items": """
        scores = {k: measure(k) for k in ks}
        best_k = sorted(scores.items(), key=lambda item: -item[1])[0][0]  # leak
        """,
    "sort in place": """
        results = [{"k": k, "score": measure(k)} for k in ks]
        results.sort(key=lambda result: result["score"])  # leak
        best_k = results[-1]["k"]
        """,
    "idxmax": """
        table = pd.DataFrame([{"k": k, "score": measure(k)} for k in ks])
        best_k = int(table.loc[table["score"].idxmax(), "k"])  # leak
        """,
    "sort_values": """
        table = pd.DataFrame({"k": ks})
        table["score"] = [measure(k) for k in ks]
        best_k = int(table.sort_values("score", ascending=False).iloc[0]["k"])  # leak
        """,
    "mask on max": """
        table = pd.DataFrame(columns=["k", "score"])
        for k in ks:
            table.loc[len(table)] = [k, measure(k)]
        best_k = int(table[table.score == table.score.max()].k.values[0])  # leak
        """,
    "attribute": """
        class Keeper:
            best = 0
            def offer(self, k, score):
                if score > self.best:  # leak
                    self.best, self.params = score, {"k": k}
        keeper = Keeper()
        for k in ks:
            keeper.offer(k, measure(k))
        best_k = (lambda k: k)(**keeper.params)
        """,
}


@pytest.mark.parametrize("choice", CHOICES)
def test_a_hyper_parameter_must_not_be_chosen_on_the_test_rows(trace, choice):
    start, rest = (DATA, SPLIT, VALIDATION), (MEASURE, CHOICES[choice], REFIT, SCORE)
    trace(*start, ON_TEST, *rest).assert_leaks("tuned-on-test")
    trace(*start, ON_VALIDATION, *rest).assert_honest()


def test_a_threshold_must_not_be_chosen_on_the_test_rows(trace):
    search = """
    p = model.predict_proba(X_by)[:, 1]
    cuts = np.linspace(0.1, 0.9, 9)
    cut = cuts[np.argmax([metrics.f1_score(y_by, p > c) for c in cuts])]  # leak
    p = model.predict_proba(X_test)[:, 1]
    print(metrics.f1_score(y_test, [1 if q > cut else 0 for q in p]))
    """
    start = (DATA, SPLIT, VALIDATION, FIT)
    trace(*start, ON_TEST, search).assert_leaks("tuned-on-test")
    trace(*start, ON_VALIDATION, search).assert_honest()


def test_the_best_seed_is_a_leak_and_the_mean_over_seeds_is_not(trace):
    seeds = """
    scores = []
    for seed in range(5):
        a, b, c, d = train_test_split(X, y, random_state=seed)
        scores.append(LogisticRegression().fit(a, c).score(b, d))
    """
    trace(DATA, seeds, "print(max(scores))  # leak").assert_leaks("tuned-on-test")
    trace(DATA, seeds, "print(np.mean(scores), min(scores), max(scores))").assert_honest()


ALL_SHOWN = """
scores = {}
for k in (1, 3, 9):
    scores[k] = KNN(k).fit(X_train, y_train).score(X_test, y_test)
    print(k, scores[k])
"""


def test_several_scores_are_silent_until_the_winner_is_shown_alone(trace):
    table = trace(DATA, SPLIT, ALL_SHOWN, "print(pd.Series(scores).sort_values())")
    table.assert_honest()
    assert not table.report["findings"]
    named = trace(DATA, SPLIT, ALL_SHOWN, "print('best:', max(scores, key=scores.get))")
    named.assert_honest()
    assert [f["rule"] for f in named.report["findings"]] == ["best-of-reported"]
    alone = trace(DATA, SPLIT, ALL_SHOWN, "print(max(scores.values()))  # leak")
    alone.assert_leaks("tuned-on-test")
    values = sorted(float(line.split()[1]) for line in alone.stdout.splitlines()[:3])
    assert alone.alarms[0]["evidence"]["rivals"] == 3
    assert alone.alarms[0]["evidence"]["lead_over_median"] == pytest.approx(values[2] - values[1])


def test_a_validation_score_is_superseded_by_the_test_score(trace):
    run = trace(
        DATA, SPLIT, VALIDATION, ON_VALIDATION, MEASURE, CHOICES["if"], "print(best)", REFIT, SCORE
    )
    run.assert_honest()
    assert run.verdicts == ["superseded", "clean"]
    assert f"quote train.py:{len(run.source.splitlines())} instead" in run.stderr


SEARCH = "search = GridSearchCV(KNN(), {'n_neighbors': [1, 5, 9]}, cv=3)"


def test_a_search_on_scaled_training_rows_is_superseded_whenever_it_is_printed(trace):
    script = """
    scaler = StandardScaler().fit(X_train)
    search.fit(scaler.transform(X_train), y_train)
    print(search.score(scaler.transform(X_test), y_test))
    print(search.best_score_)
    """
    run = trace(DATA, SPLIT, SEARCH, script)
    run.assert_honest()
    assert run.verdicts == ["superseded", "clean"]


@pytest.mark.parametrize(
    "ending",
    [
        "print(search.best_score_)",
        "print(cross_val_score(search.best_estimator_, X, y).mean())",
        f"{SPLIT}; model = KNN(**search.best_params_).fit(X_train, y_train); {SCORE}",
    ],
)
def test_a_search_on_all_rows_taints_what_it_picks(trace, ending):
    trace(DATA, SEARCH, "search.fit(X, y)  # leak", ending).assert_leaks("tuned-on-test")


def test_choices_inside_each_fold_stay_in_that_fold(trace):
    nested = """
    model, outer = KNN(), []
    for rest, fold in KFold(3).split(X):
        best = 0
        for k in (1, 5, 9):
            score = cross_val_score(KNN(k), X[rest], y[rest], cv=2).mean()
            if score > best:
                best, best_k = score, k
        model.set_params(n_neighbors=best_k).fit(X[rest] - X[rest].mean(0), y[rest])
        outer.append(model.score(X[fold] - X[rest].mean(0), y[fold]))
    print(np.mean(outer), max(outer))
    """
    trace(DATA, nested).assert_honest()


def test_guards_inside_a_hand_written_metric_choose_nothing(trace):
    metric = """
    def precision(truth, guess):
        tp, fp = ((truth == 1) & (guess == 1)).sum(), ((truth == 0) & (guess == 1)).sum()
        return tp / (tp + fp) if tp + fp > 0 else 0
    for k in (1, 3, 9):
        score = precision(y_test, KNN(k).fit(X_train, y_train).predict(X_test))
        print("good" if score > 0.7 else "poor", score)
    """
    run = trace(DATA, SPLIT, metric)
    run.assert_honest()
    assert not run.report["findings"]


def test_a_choice_goes_with_a_method_that_is_taken_from_the_winner(trace):
    choice = """
    models = [KNN(k).fit(X_train, y_train) for k in (1, 3, 9)]
    predict = max(models, key=lambda m: m.score(X_by, y_by)).predict  # leak
    print(accuracy_score(y_test, predict(X_test)))
    """
    trace(DATA, SPLIT, VALIDATION, ON_TEST, choice).assert_leaks("tuned-on-test")
    trace(DATA, SPLIT, VALIDATION, ON_VALIDATION, choice).assert_honest()


def test_to_print_the_setting_of_the_best_row_only_names_it(trace):
    naming = """
    table = pd.DataFrame([{"k": k, "score": measure(k)} for k in ks])
    print(table, table.loc[table.score.idxmax()]["k"])
    """
    run = trace(DATA, SPLIT, ON_TEST, MEASURE, naming)
    run.assert_honest()
    assert [finding["rule"] for finding in run.report["findings"]] == ["best-of-reported"]
