"""What counts as a score, when it is reported, and which verdict it gets."""

import pytest

from tests.trace.scripts import DATA, FIT, SCORE, SPLIT

PREDICT = "p = model.predict(X_test)"
SCALED = "X = StandardScaler().fit_transform(X)  # leak"

HAND_WRITTEN = [
    "print((p == y_test).mean())",
    "print('%.2f' % (100 * np.sum(y_test == p) / len(p)))",
    "print('{:.2f}'.format(math.sqrt(((p - y_test) ** 2).mean())))",
    "print(sum(a == b for a, b in zip(p, y_test)) / len(p))",
    "print(sum(1 for a, b in zip(p.tolist(), y_test.tolist()) if a == b) / len(p))",
    "print(len([i for i in range(len(p)) if p[i] == y_test[i]]) / len(p))",
    "print(len(y_test[p == y_test]) / len(p))",
    "print(np.count_nonzero(p - y_test))",
    "t = pd.DataFrame({'p': p, 'y': y_test}); print((t.p == t.y).mean())",
    "print(pd.crosstab(y_test, p))",
    "c = metrics.confusion_matrix(y_test, p); print((c[0, 0] + c[1][1]) / c.sum())",
    "tn, fp, fn, tp = metrics.confusion_matrix(y_test, p).ravel(); print(tp / (tp + fp))",
    "print(-np.log(model.predict_proba(X_test)[np.arange(len(p)), y_test]).mean())",
    "print(np.corrcoef(p, y_test)[0, 1])",
    "print(((p - p.mean()) * (y_test - y_test.mean())).mean() / p.std() / y_test.std())",
    "print(np.abs((p - y_test) / y_test.std()).mean())",
    "print(1 - ((y_test - p) ** 2).sum() / ((y_test - y_test.mean()) ** 2).sum())",
    "n = 0\nfor i in range(len(p)):\n    if p[i] == y_test[i]:\n        n += 1\nprint(n / len(p))",
    "n = 0\nfor a, b in zip(p, y_test):\n    n += abs(a - b)\nprint(n / len(p))",
    "n = {'tp': 0}\nfor a, b in zip(p, y_test):\n    if a == 1 and b == 1:\n"
    "        n['tp'] += 1\nprint(n)",
    "c = np.zeros((2, 2))\nfor a, b in zip(p, y_test):\n    c[a, b] += 1\nprint(c)",
    "q = [model.predict([row])[0] for row in X_test]; print(accuracy_score(y_test, q))",
]


@pytest.mark.parametrize("score", HAND_WRITTEN)
def test_a_hand_written_score_is_judged(trace, score):
    # With another score on show, this one must be seen to be reported.
    other = "print(model.score(X_train, y_train))"
    trace(DATA, SCALED, SPLIT, FIT, other, PREDICT, score).assert_leaks("fit-on-test")
    trace(DATA, SPLIT, FIT, other, PREDICT, score).assert_honest()


@pytest.mark.parametrize(
    "report",
    [
        "logging.warning('accuracy %s', s)",
        "sys.stdout.write(f'{s:.2f}')",
        "open('out.txt', 'w').write('accuracy ' + str(round(s, 2)))",
        "json.dump({'scores': [s]}, open('out.json', 'w'))",
        "pd.DataFrame([{'accuracy': s}]).to_csv('out.csv')",
        "import csv; csv.writer(open('out.csv', 'w')).writerow(['accuracy', s])",
        "import matplotlib.pyplot as plt; plt.bar(['model'], [s])",
    ],
)
def test_only_reported_scores_are_judged(trace, report):
    unreported = "model.score(X, y)"
    run = trace(DATA, SPLIT, FIT, unreported, "s = model.score(X_test, y_test)", report)
    run.assert_honest()
    assert run.verdicts == ["clean"]


def test_computed_scores_are_judged_if_none_is_reported(trace):
    trace(DATA, SCALED, SPLIT, FIT, "model.score(X_test, y_test)").assert_leaks("fit-on-test")


def test_a_line_that_learns_twice_counts_the_rows_of_both(trace):
    centring = "X = X - (X[y == 0].mean(0) + X[y == 1].mean(0)) / 2  # leak"
    run = trace(DATA, centring, SPLIT, FIT, SCORE)
    run.assert_leaks("fit-on-test")
    assert run.alarms[0]["evidence"]["rows"] == 50


def test_a_call_that_returns_an_array_of_objects_is_no_fault(trace):
    trace(DATA, "df[['a']].hist()", SPLIT, FIT, SCORE).assert_honest()


def test_a_gap_keeps_the_verdicts_of_both_scores(trace):
    gap = "a = model.score(X_train, y_train)\nb = model.score(X_test, y_test)\nprint(a - b)"
    run = trace(DATA, SPLIT, FIT, gap)
    run.assert_honest()
    assert run.verdicts == ["training", "clean"]


def test_a_score_has_its_line_metric_value_and_rows(trace):
    run = trace(DATA, SPLIT, FIT, SCORE)
    (score,) = run.report["figures"]["scores"]
    assert score["line"] == len(run.source.splitlines())
    assert (score["metric"], score["rows"], score["value"]) == (
        "accuracy_score",
        50,
        float(run.stdout),
    )
    assert f"Safe to quote: train.py:{score['line']}." in run.stderr


def test_training_scores_alone_are_a_warning_and_no_pass(trace):
    run = trace(DATA, SPLIT + "  # leak", FIT, "print(model.score(X_train, y_train))")
    run.assert_leaks("no-held-out-score")
    assert (run.verdicts, run.report["status"], run.code) == (["training"], "incomplete", 3)


HAND_MODELS = {
    "normal equations": """
        w = np.linalg.inv(X_train.T @ X_train) @ X_train.T @ y_train
        print(np.mean((X_train @ w - y_train) ** 2))
        print(np.mean((X_test @ w - y_test) ** 2))
        """,
    "gradient descent": """
        w, b = np.zeros(5), 0.0
        for step in range(30):
            p = 1 / (1 + np.exp(-(np.dot(X_train, w) + b)))
            w -= 0.1 * np.dot(X_train.T, p - y_train) / len(p)
            b -= 0.1 * np.sum(p - y_train) / len(p)
        print(((X_train @ w + b > 0) == y_train).mean())
        print(((X_test @ w + b > 0) == y_test).mean())
        """,
    "a class": """
        class Nearest:
            def fit(self, rows, labels):
                self.rows, self.labels = rows, labels
            def predict(self, rows):
                near = [np.argmin(((self.rows - row) ** 2).sum(1)) for row in rows]
                return np.array([int(self.labels[i]) for i in near])
        model = Nearest()
        model.fit(X_train, y_train)
        print(np.mean(model.predict(X_train) == y_train))
        print(np.mean(model.predict(X_test) == y_test))
        """,
    "a class that returns more than its predictions": """
        class Nearest:
            def fit(self, rows, labels):
                self.rows, self.labels = rows, labels
            def predict(self, rows):
                near = [np.argsort(((self.rows - row) ** 2).sum(1))[:3] for row in rows]
                votes = [collections.Counter(self.labels[i] for i in each) for each in near]
                return np.array([each.most_common(1)[0][0] for each in votes]), near
        import collections
        model = Nearest()
        model.fit(X_train, y_train)
        print(np.mean(model.predict(X_train)[0] == y_train))
        found, _ = model.predict(X_test)
        print(np.mean(found == y_test))
        """,
    "functions that work cell by cell": """
        def gradient_descent(rows, labels):
            w = np.zeros(5)
            for i in range(len(rows)):
                error = np.dot(rows[i], w) - labels[i]
                for j in range(5):
                    w[j] = w[j] - 0.01 * error * rows[i, j]
            return w, 0.0
        def predict(rows, w, b):
            found = np.zeros(len(rows))
            for i in range(len(rows)):
                if np.dot(rows[i], w) + b > 0:
                    found[i] = 1
            return found
        w, b = gradient_descent(X_train, y_train)
        print(np.mean(predict(X_train, w, b) == y_train))
        print(np.mean(predict(X_test, w, b) == y_test))
        """,
    "a tree of dictionaries, from a table that holds the label": """
        def build_tree(table):
            return {"cut": float(f"{table[0].median()}"), "above": int(table.label.iloc[0])}
        def tree_predictions(table, tree):
            return pd.Series([tree["above"] if v > tree["cut"] else 0 for v in table[0]])
        train = pd.DataFrame(X_train).assign(label=y_train)
        test = pd.DataFrame(X_test).assign(label=y_test)
        tree = build_tree(train)
        print(np.mean(tree_predictions(train, tree) == train.label))
        print(np.mean(tree_predictions(test, tree) == test.label))
        """,
    "a long descent": """
        def descend(rows, labels):
            w = np.zeros(5)
            for step in range(70_000):
                w = w - 0.001 * rows.T @ (rows @ w - labels) / len(rows)
            return w
        w = descend(X_train, y_train)
        print(np.mean((X_train @ w - y_train) ** 2))
        print(np.mean((X_test @ w - y_test) ** 2))
        """,
    "a class with long loops": """
        class Nearest:
            def fit(self, rows, labels):
                self.rows, self.labels = rows, labels
            def __call__(self, rows):
                return [min((math.dist(a, b), c) for b, c in zip(self.rows, self.labels))[1]
                        for a in rows]
        model = Nearest()
        model.fit(X_train, y_train)
        print(np.mean(model(X_train) == y_train))
        print(np.mean(model(X_test) == y_test))
        """,
    "coefficients": """
        fitted = LinearRegression().fit(X_train, y_train)
        print(np.abs(X_train @ fitted.coef_ + fitted.intercept_ - y_train).mean())
        print(np.abs(X_test @ fitted.coef_ + fitted.intercept_ - y_test).mean())
        """,
}


@pytest.mark.parametrize("model", HAND_MODELS)
def test_a_hand_written_model_is_judged(trace, model):
    honest = trace(DATA, SPLIT, HAND_MODELS[model])
    honest.assert_honest()
    assert honest.verdicts == ["training", "clean"]
    trace(DATA, SCALED, SPLIT, HAND_MODELS[model]).assert_leaks("fit-on-test")


@pytest.mark.parametrize(
    "validation",
    [
        "print(cross_val_score(model, X, y, cv=KFold(3, shuffle=True)).mean())",
        "print(model_selection.cross_validate(model, X, y, return_train_score=True))",
        "print(accuracy_score(y, model_selection.cross_val_predict(model, X, y)))",
        "print(cross_val_score(model, X[:150], y[:150], cv=model_selection.LeaveOneOut()).mean())",
        "print(model_selection.learning_curve(model, X, y, cv=2)[2].mean(axis=1))",
        """
        guesses, truths = [], []
        for a, b in KFold(4).split(X):
            guesses.extend(model.fit(X[a], y[a]).predict(X[b]).tolist())
            truths += list(y[b])
        print(accuracy_score(truths, guesses))
        """,
        """
        df["out"] = 0
        for a, b in KFold(4).split(X):
            df.loc[b, "out"] = model.fit(X[a], y[a]).predict(X[b])
        print(accuracy_score(df.label, df.out))
        """,
    ],
)
def test_each_fold_is_judged_by_itself(trace, validation):
    trace(DATA, "model = KNN()", validation).assert_honest()
    trace(DATA, "model = KNN()", SCALED, validation).assert_leaks("fit-on-test")


def test_what_cannot_be_followed_is_unchecked_and_names_the_line(trace):
    step = "import scipy.linalg; X = scipy.linalg.orth(X)  # lost"
    run = trace(DATA, step, SPLIT, FIT, SCORE)
    run.assert_no_fault()
    assert (run.verdicts, run.alarms, run.code) == (["unchecked"], [], 3)
    assert f"train.py:{run.lines('lost').pop()}" in run.report["skipped"][0]["reason"]


@pytest.mark.parametrize(
    "predictions",
    [
        "[nearest(X_train, y_train, row) for row in X_test]",
        "(lambda a, b, c: [int(b[((a - r) ** 2).sum(1).argmin()]) for r in c])"
        "(X_train, y_train, X_test)",
    ],
)
def test_a_function_of_training_rows_labels_and_other_rows_is_a_model(trace, predictions):
    model = f"""
    from collections import Counter
    def nearest(rows, labels, row):
        near = np.argsort([np.linalg.norm(row - each) for each in rows[:]][:20])[:3]
        return Counter(labels[near].tolist()).most_common(1)[0][0]
    print(np.mean(np.array({predictions}) == y_test))
    """
    trace(DATA, SPLIT, model).assert_honest()
    trace(DATA, SCALED, SPLIT, model).assert_leaks("fit-on-test")


def test_a_baseline_must_not_be_the_mean_of_all_labels(trace):
    baseline = "print(metrics.r2_score(y_test, [seen.mean()] * len(y_test)))  # leak"
    trace(DATA, SPLIT, "seen = y_train", baseline).assert_honest()
    trace(DATA, SPLIT, "seen = y", baseline).assert_leaks("fit-on-test")


def test_a_generated_label_may_be_cut_from_one_feature(trace):
    generated = "X = np.random.rand(200, 5); y = (X[:, 0] > 0.5).astype(int)"
    by_hand = "w = np.linalg.lstsq(X_train, y_train)[0]\n"
    by_hand += "print(np.mean((X_test @ w > 0.5) == y_test))"
    run = trace(DATA, generated, SPLIT, FIT, SCORE, by_hand)
    run.assert_honest()
    assert run.verdicts == ["clean", "clean"]


@pytest.mark.parametrize("steps", [6, 60])
def test_a_loss_on_all_the_training_rows_is_no_leak_before_the_batches_cover_them(trace, steps):
    descent = f"""
    w, rng = np.zeros(5), np.random.default_rng(0)
    for step in range({steps}):
        batch = rng.choice(len(X_train), 16)
        w = w - 0.01 * X_train[batch].T @ (X_train[batch] @ w - y_train[batch])
        if step % 5 == 0:
            print(np.mean((X_train @ w - y_train) ** 2))
    print(np.mean((X_test @ w - y_test) ** 2))
    """
    trace(DATA, SPLIT, descent).assert_honest()


def test_a_score_on_all_rows_at_every_epoch_is_still_a_leak(trace):
    descent = """
    w = np.zeros(5)
    for step in range(6):
        w = w - 0.001 * X_train.T @ (X_train @ w - y_train)
        print(np.mean((X @ w - y) ** 2))  # leak
    """
    trace(DATA, SPLIT, descent).assert_leaks("test-in-train")


@pytest.mark.parametrize("rows", ["test", "train"])
def test_a_blend_by_least_squares_has_learned_from_its_rows(trace, rows):
    blend = f"""
    from scipy.optimize import nnls
    models = [KNN(k).fit(X_train, y_train) for k in (3, 9)]
    votes = lambda rows: np.column_stack([each.predict_proba(rows)[:, 1] for each in models])
    weights, _ = nnls(votes(X_{rows}), y_{rows})  # leak
    print(metrics.roc_auc_score(y_test, votes(X_test) @ weights))
    """
    run = trace(DATA, SPLIT, blend)
    run.assert_leaks("fit-on-test") if rows == "test" else run.assert_honest()
