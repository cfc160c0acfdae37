"""Scored rows in the training: by index, copy, window, duplicate, label, group or time."""

import pytest

from tests.trace.scripts import DATA, FIT, FRAME_SCORE, FRAME_SPLIT, SCORE, SPLIT


@pytest.mark.parametrize(
    ("leaky", "honest"),
    [
        ("train, test = df[:160], df[150:]", "train, test = df[:150], df[150:]"),
        ("train, test = df.loc[:150], df.loc[150:]", "train, test = df.loc[:149], df.loc[150:]"),
        (
            "train, test = df.sample(150, random_state=0), df.sample(50, random_state=1)",
            "train = df.sample(150, random_state=0); test = df.drop(train.index)",
        ),
        (
            "m = np.random.rand(200); train, test = df[m < 0.8], df[m > 0.6]",
            "m = np.random.rand(200) < 0.8; train, test = df[m], df[~m]",
        ),
    ],
)
def test_an_index_bug_is_found(trace, leaky, honest):
    trace(DATA, f"{leaky}  # leak", FRAME_SCORE).assert_leaks("test-in-train")
    trace(DATA, honest, FRAME_SCORE).assert_honest()


def test_the_score_on_the_untouched_rows_is_given(trace):
    run = trace(
        DATA,
        SPLIT,
        "model = KNN(1).fit(X_train, y_train)",
        SCORE,
        "print(accuracy_score(y, model.predict(X)))  # leak",
    )
    run.assert_leaks("test-in-train")
    evidence = run.alarms[0]["evidence"]
    assert (evidence["rows"], evidence["of"]) == (150, 200)
    assert [evidence["value_on_untouched_rows"], evidence["value"]] == list(
        map(float, run.stdout.split())
    )


GROWTH = [
    "from imblearn.over_sampling import RandomOverSampler as R; "
    "X, y = R(sampling_strategy={1: 200}).fit_resample(X, y)",
    "from imblearn.over_sampling import SMOTE; "
    "X, y = SMOTE(sampling_strategy={1: 200}).fit_resample(X, y)",
    "X, y = np.vstack([X, X + np.random.normal(size=X.shape)]), np.tile(y, 2)",
    "X, y = np.repeat(X, 12, axis=0), np.repeat(y, 12)",
    "from sklearn.utils import resample; X, y = resample(X, y, n_samples=400)",
]


@pytest.mark.parametrize("growth", GROWTH)
def test_rows_are_multiplied_only_after_the_split(trace, growth):
    trace(DATA, f"{growth}  # leak", SPLIT, FIT, SCORE).assert_leaks("test-in-train")
    after = f"X, y = X_train, y_train\n{growth}\nmodel = LogisticRegression().fit(X, y)"
    trace(DATA, SPLIT, after, "print(model.score(X, y))", SCORE).assert_honest()


@pytest.mark.parametrize("growth", GROWTH[:2])
def test_rows_are_not_multiplied_before_cross_validation(trace, growth):
    validation = "print(cross_val_score(KNN(), X, y).mean())"
    trace(DATA, f"{growth}  # leak", validation).assert_leaks("test-in-train")


def test_a_sampler_inside_a_pipeline_is_honest(trace):
    pipeline = """
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline
    print(cross_val_score(make_pipeline(SMOTE(), KNN()), X, y).mean())
    """
    trace(DATA, pipeline).assert_honest()


def test_a_score_on_the_rows_before_undersampling_is_a_training_score(trace):
    fit = """
    from imblearn.under_sampling import RandomUnderSampler
    sampler = RandomUnderSampler(sampling_strategy={0: 20})
    model = LogisticRegression().fit(*sampler.fit_resample(X_train, y_train))
    print(model.score(X_train, y_train))
    """
    run = trace(DATA, SPLIT, fit, SCORE)
    run.assert_honest()
    assert run.verdicts == ["training", "clean"]


def test_an_average_of_training_and_held_out_folds_is_leaked(trace):
    folds = """
    from sklearn.naive_bayes import GaussianNB
    model, scores = GaussianNB(), []
    for a, b in KFold(3).split(X):
        model.{}
        scores.append(model.score(X[b], y[b]))
    print(np.mean(scores))
    """
    trace(DATA, folds.format("fit(X[a], y[a])")).assert_honest()
    leaky = trace(DATA, folds.format("partial_fit(X[a], y[a], classes=[0, 1])  # leak"))
    leaky.assert_leaks("test-in-train")


SERIES = "series = np.cumsum(np.random.default_rng(0).normal(size=300))"
WINDOWS = [
    "X = np.array([series[i - 9 : i] for i in range(9, 300)]); y = series[9:]",
    "w = np.lib.stride_tricks.sliding_window_view(series, 10); X, y = w[:, :-1], w[:, -1]",
    "X = series[np.arange(291)[:, None] + np.arange(9)]; y = series[9:]",
    "X = np.column_stack([series[i : 291 + i] for i in range(9)]); y = series[9:]",
    "X = [[(w := series[i - 9 : i]).mean(), w.std()] for i in range(9, 300)]; y = series[9:]",
    "t = pd.DataFrame({'v': series}); t['lag'] = t.v.shift(3); t = t.dropna(); "
    "X, y = t[['lag']], t.v",
]
FORECAST = """
X_train, X_test, y_train, y_test = train_test_split(X, y, shuffle=SHUFFLE, random_state=0)  # leak
print(LinearRegression().fit(X_train, y_train).score(X_test, y_test))
"""


@pytest.mark.parametrize("windows", WINDOWS)
def test_windows_must_not_be_shuffled(trace, windows):
    start = (DATA, SERIES, windows)
    trace(*start, "SHUFFLE = True", FORECAST).assert_leaks("test-in-train")
    trace(*start, "SHUFFLE = False", FORECAST).assert_honest()


def test_test_windows_may_reach_back_into_the_scaled_training_period(trace):
    script = """
    series = (series - series[:END].mean()) / series[:END].std()  # leak
    def cut(start, end):
        return np.array([series[i - 9 : i] for i in range(start, end)]), series[start:end]
    print(LinearRegression().fit(*cut(9, 200)).score(*cut(200, 300)))
    """
    trace(DATA, SERIES, "END = 200", script).assert_honest()
    trace(DATA, SERIES, "END = 300", script).assert_leaks("fit-on-test")


@pytest.mark.parametrize(("copies", "rules"), [(0, []), (3, []), (80, ["duplicate-rows"])])
def test_more_than_a_handful_of_copies_in_a_file_is_found(trace, tmp_path, copies, rules):
    rows = [f"{i * 0.37 % 1:.5f},{i * 0.91 % 1:.5f},{i % 2}" for i in range(100)]
    (tmp_path / "d.csv").write_text("\n".join(["a,b,label", *rows, *rows[:copies]]))
    run = trace(DATA, "df = pd.read_csv('d.csv')", FRAME_SPLIT, FRAME_SCORE)
    run.assert_no_fault()
    assert [finding["rule"] for finding in run.alarms] == rules


def test_the_same_file_read_twice_is_one_source(trace, tmp_path):
    (tmp_path / "d.csv").write_text("a,label\n" + "".join(f"{i},{i % 2}\n" for i in range(99)))
    read = "train, test = pd.read_csv('d.csv')[:80], pd.read_csv('./d.csv')[60:]  # leak"
    trace(DATA, read, FRAME_SCORE).assert_leaks("test-in-train")


@pytest.mark.parametrize(
    ("leaky", "honest"),
    [
        ("df['f'] = df.label * 2 + df.a", "df['f'] = df.b * 2 + df.a"),
        (
            "df['f'] = df.label.rolling(3, min_periods=1).mean()",
            "df['f'] = df.a.rolling(3, min_periods=1).mean()",
        ),
        ("df['f'] = pd.get_dummies(df.label)[0]", "df['f'] = pd.get_dummies(df.g)[0]"),
        ("df.loc[df.label == 1, 'a'] = 3.0", "df.loc[df.g == 1, 'a'] = 3.0"),
        (
            "df['f'] = df.apply(lambda r: r.label + r.a, axis=1)",
            "df['f'] = df.apply(lambda r: r.b + r.a, axis=1)",
        ),
    ],
)
def test_a_feature_must_not_descend_from_its_own_label(trace, leaky, honest):
    trace(DATA, f"{leaky}  # leak", FRAME_SPLIT, FRAME_SCORE).assert_leaks("label-in-features")
    trace(DATA, honest, FRAME_SPLIT, FRAME_SCORE).assert_honest()


def test_a_label_may_be_computed_from_several_features_but_not_recoded_from_one(trace):
    several = "df['label'] = (df.a + df.b > 0) * 1"
    trace(DATA, several, FRAME_SPLIT, FRAME_SCORE).assert_honest()
    one = "y = (df.a > 0).astype(int)\nX = df[['a', 'b']]  # leak"
    trace(DATA, one, SPLIT, FIT, SCORE).assert_leaks("label-in-features")


def test_a_label_that_a_pipeline_drops_is_no_feature(trace):
    pipeline = """
    from sklearn.compose import make_column_transformer
    model = make_pipeline(make_column_transformer((StandardScaler(), ["a", "b"])), KNN())
    print(model.fit(train, train.label).score(test, test.label))
    """
    trace(DATA, FRAME_SPLIT, pipeline).assert_honest()


@pytest.fixture
def visits(tmp_path):
    rows = (f"{i // 5},2024-01-{1 + i // 4:02},{i * 0.37 % 1},{i % 2}\n" for i in range(100))
    (tmp_path / "d.csv").write_text("patient,day,a,label\n" + "".join(rows))
    return "df = pd.read_csv('d.csv').drop(columns=['patient', 'day'])"


@pytest.mark.parametrize(
    ("option", "rule"), [("--group=patient", "shared-group"), ("--time=day", "train-on-future")]
)
def test_a_named_column_audits_the_split(trace, visits, option, rule):
    leaky = trace(DATA, visits, FRAME_SPLIT + "  # leak", FRAME_SCORE, options=[option])
    leaky.assert_leaks(rule)
    honest = trace(DATA, visits, "train, test = df[:80], df[80:]", FRAME_SCORE, options=[option])
    honest.assert_honest()
    assert rule in honest.report["checked"]


def test_a_named_column_that_does_not_exist_is_no_pass(trace, visits):
    run = trace(DATA, visits, FRAME_SPLIT, FRAME_SCORE, options=["--group=patients"])
    assert run.code == 3
    assert "did you mean 'patient'" in run.report["skipped"][0]["reason"]


def test_a_one_hot_sibling_of_the_label_is_the_label(trace):
    encode = """
    encoder = preprocessing.OneHotEncoder(sparse_output=False).set_output(transform="pandas")
    codes = encoder.fit_transform(df[["g", "label"]])
    X, y = codes.drop(columns=DROPPED), codes["label_1"]  # leak
    """
    leaky = trace(DATA, "DROPPED = ['label_1']", encode, SPLIT, FIT, SCORE)
    leaky.assert_leaks("label-in-features")
    trace(DATA, "DROPPED = ['label_0', 'label_1']", encode, SPLIT, FIT, SCORE).assert_honest()


@pytest.mark.parametrize("end", [150, 170])
def test_rows_keep_their_ids_when_unpacked_into_a_list(trace, end):
    fit = f"model = KNN().fit([*X[:100], *list(X[100:{end}])], y[:{end}])"
    run = trace(DATA, fit, "print(model.score(X[150:], y[150:]))")
    run.assert_no_fault()
    assert [f["evidence"]["rows"] for f in run.alarms] == ([20] if end > 150 else [])


@pytest.mark.parametrize("end", [150, 170])
def test_slices_of_a_plain_list_that_overlap_are_found(trace, end):
    script = f"""
    rows = [[math.sin(i), math.cos(i * i)] for i in range(200)]
    labels = [i % 2 for i in range(200)]
    model = KNN().fit(rows[:{end}], labels[:{end}])
    print(model.score(rows[150:], labels[150:]))
    """
    run = trace(DATA, script)
    run.assert_no_fault()
    found = [(f["rule"], f["evidence"]["rows"]) for f in run.alarms]
    assert found == ([("test-in-train", 20)] if end > 150 else [])


@pytest.mark.parametrize("rows", ["X, y", "X_test, y_test"])
def test_a_second_model_that_was_fitted_on_the_test_rows_draws_a_warning(trace, rows):
    again = f"other = KNN().fit({rows})  # leak\nprint(other.score(X_test, y_test))"
    run = trace(DATA, SPLIT, FIT, SCORE, again)
    run.assert_leaks("test-in-train")
    assert (run.alarms[0]["severity"], run.verdicts) == ("warning", ["clean", "training"])


@pytest.mark.parametrize(
    "again",
    [
        "print(KNN().fit(X, y).score(X, y))",
        "m = KNN().fit(X_test, y_test); print(m.score(X_test, y_test), m.score(X_train, y_train))",
    ],
)
def test_a_refit_on_all_rows_and_a_swap_of_the_sides_are_honest(trace, again):
    trace(DATA, SPLIT, FIT, SCORE, again).assert_honest()


@pytest.mark.parametrize("first", [290, 300])
def test_copied_texts_in_a_small_test_file_are_no_chance(trace, tmp_path, first):
    for name, numbers in (("train", range(300)), ("test", range(first, first + 60))):
        rows = (f"message number {n} of the day,{n % 2}" for n in numbers)
        (tmp_path / f"{name}.csv").write_text("\n".join(["text,label", *rows]))
    script = """
    from sklearn.feature_extraction.text import CountVectorizer
    train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
    model = make_pipeline(CountVectorizer(), KNN()).fit(train.text, train.label)
    print(model.score(test.text, test.label))
    """
    run = trace(DATA, script)
    found = [(f["rule"], f["evidence"]["rows"]) for f in run.alarms]
    assert found == ([("duplicate-rows", 10)] if first < 300 else [])
