"""Transformers and statistics that learn from the scored rows, each beside its honest twin."""

import pytest

from tests.trace.scripts import DATA, FIT, FRAME_SCORE, FRAME_SPLIT, SCORE, SPLIT

# Each step changes X by what it learns from `seen`.
ARRAY_STEPS = [
    "X = (X - seen.mean(axis=0)) / seen.std(axis=0)",
    "X = X / np.max(seen)",
    "X = X.copy(); X -= seen.mean(0)",
    "X = X.copy(); X[:, 1:3] = StandardScaler().fit(seen[:, 1:3]).transform(X[:, 1:3])",
    "X = X.copy(); view = X[:, :2]; view /= float(np.abs(seen).max())",
    "X = np.clip(X, *np.percentile(seen, [1, 99]))",
    "X = X @ np.linalg.eigh(np.cov(seen.T))[1]",
    "X = X[:, np.argsort(seen.var(0))[-3:]]",
    "X = np.array([[v - m for v, m in zip(row, seen.mean(0))] for row in X])",
    "X = X - sum(row[0] for row in seen) / len(seen)",
    "X = X - {'m': round(float(seen.mean()), 3)}['m']",
    "X = np.array(X.tolist()) - max(seen[:, 0].tolist())",
    "from sklearn.decomposition import PCA; X = make_pipeline(PCA(3)).fit(seen).transform(X)",
    "from sklearn.cluster import KMeans; X = np.c_[X, KMeans(2, n_init=1).fit(seen).predict(X)]",
    "import scipy.sparse as sp; X = sp.csr_matrix(X) / sp.csr_matrix(seen).max()",
    "X = pickle.loads(pickle.dumps(StandardScaler().fit(seen))).transform(X)",
]
CUT = "X_train, X_test, y_train, y_test = X[:150], X[150:], y[:150], y[150:]"


@pytest.mark.parametrize("step", ARRAY_STEPS)
def test_a_step_on_arrays_leaks_only_if_it_saw_the_test_rows(trace, step):
    trace(DATA, "seen = X", f"{step}  # leak", CUT, FIT, SCORE).assert_leaks("fit-on-test")
    trace(DATA, "seen = X[:150]", step, CUT, FIT, SCORE).assert_honest()


FRAME_STEPS = [
    "df.a = df.a.fillna(seen.a.median())",
    "df = df.fillna(seen.mean())",
    "df.fillna({'a': seen['a'].mode()[0]}, inplace=True)",
    "df.loc[df.a.isna(), 'a'] = seen.a.mean()",
    "df[['a', 'b']] = StandardScaler().fit(seen[['a', 'b']]).transform(df[['a', 'b']])",
    "df['f'] = df.g.map(seen.g.value_counts())",
    "df['f'] = df.g.map(seen.groupby('g').a.mean().to_dict())",
    "df = df.merge(seen.groupby('g', as_index=False).agg(f=('a', 'mean')), on='g', how='left')",
    "top = seen.a.max(); df['a'] = df['a'].apply(lambda v: v / top)",
    "mid = seen.a.median(); df['f'] = df.apply(lambda r: 1 if r['a'] > mid else 0, axis=1)",
    "df = df[seen.corr().label.abs().nlargest(4).index]",
    "c = seen.corr()['label'].abs(); df = df[c[c > 0.03].index.tolist()]",
    "df = df.drop(columns=[c for c in 'abcde' if abs(seen[c].corr(seen.label)) < 0.1])",
    "c = seen[['a', 'b', 'c']].corr(); df = df.drop(columns=[k for k in c if any(c[k] < 0)][:1])",
    "df['a'] = df.a - seen.mean().a",
    "df = df.assign(a=lambda d: d.a - seen.a.mean())",
    "df['a'] = np.where(df.a > seen.a.quantile(0.9), 1, df.a)",
]
FRAME_CUT = "train, test = df.iloc[:150], df.iloc[150:]"


@pytest.mark.parametrize("step", FRAME_STEPS)
def test_a_step_on_frames_leaks_only_if_it_saw_the_test_rows(trace, step):
    leaky = trace(DATA, "seen = df", f"{step}  # leak", FRAME_CUT, FRAME_SCORE)
    leaky.assert_leaks("fit-on-test")
    trace(DATA, "seen = df[:150]", step, FRAME_CUT, FRAME_SCORE).assert_honest()


@pytest.mark.parametrize(
    "step",
    [
        "df['a'] = df.groupby('g')['a'].transform(lambda s: s.fillna(s.median()))",
        "df['f'] = df.groupby('g').a.transform('max')",
        "df[['a', 'b']] = df[['a', 'b']].apply(lambda c: (c - c.min()) / (c.max() - c.min()))",
        "df[['a', 'b']] = preprocessing.scale(df[['a', 'b']])",
        "from scipy.stats import zscore; df['a'] = zscore(df['a'])",
        "df['a'] = pd.qcut(df.a, 4, labels=False)",
    ],
)
def test_a_statistic_hidden_in_one_call_is_found(trace, step):
    trace(DATA, f"{step}  # leak", FRAME_SPLIT, FRAME_SCORE).assert_leaks("fit-on-test")


@pytest.mark.parametrize(
    "step",
    [
        "print(df.describe(), df.corr(), df.label.value_counts()); StandardScaler().fit(X)",
        "df['z'] = df.a - df.a.mean(); df = df.drop(columns='z')",
        "df['g'] = df.g.map({v: i for i, v in enumerate(df.g.unique())})",
        "df['g'] = df.g.astype('category').cat.codes; df['f'] = pd.factorize(df.g)[0]",
        "df[['g']] = preprocessing.OrdinalEncoder().fit_transform(df[['g']])",
        "df[['a', 'b']] = preprocessing.Normalizer().fit_transform(df[['a', 'b']])",
        "df = df.loc[:, df.isna().mean() < 0.5]",
        "df = df[[c for c in df if df[c].nunique() > 1 and not df[c].isnull().any()]]",
        "df['f'] = df[['a', 'b']].mean(axis=1) + np.log1p(df.c.abs())",
        "df['label'] = (df.a + df.b > (df.a + df.b).median()).astype(int)",
        "df = df[df.g <= df.g.max()]",
        "df[df > 3] = 3",
        "t = df.to_numpy(); t[t < -3] = -3; df = pd.DataFrame(t, columns=df.columns)",
        "t = pd.to_datetime(df.g, unit='D'); df['f'] = (t - t.min()).dt.days",
        "df['f'] = df.a.apply(lambda v: math.tanh(v) if v > 0 else 0)",
    ],
)
def test_vocabulary_and_unused_statistics_are_no_influence(trace, step):
    trace(DATA, step, FRAME_SPLIT, FRAME_SCORE).assert_honest()


def test_a_composite_of_stateless_steps_is_no_influence(trace):
    steps = """
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.compose import make_column_transformer
    class Double(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            return self
        def transform(self, X):
            return X * 2
    steps = (preprocessing.OneHotEncoder(), ["g"]), (make_pipeline({}), ["a", "b"])
    X = make_column_transformer(*steps).fit_transform(df)  # leak
    """
    trace(DATA, steps.format("Double()"), SPLIT, FIT, SCORE).assert_honest()
    leaky = trace(DATA, steps.format("Double(), StandardScaler()"), SPLIT, FIT, SCORE)
    leaky.assert_leaks("fit-on-test")


def test_a_helper_is_named_with_the_line_that_called_it(trace):
    run = trace(
        DATA,
        """
        class Centre:
            def learn(self, rows):
                self.mean = rows.mean(0)  # leak
            def __call__(self, rows):
                return rows - self.mean
        centre = Centre()
        centre.learn(X)  # caller
        X = centre(X)
        """,
        *(SPLIT, FIT, SCORE),
    )
    run.assert_leaks("fit-on-test")
    cause, caller, *_ = run.alarms[0]["locations"]
    assert (cause["role"], caller["role"]) == ("cause", "caller")
    assert {caller["line"]} == run.lines("caller")


def test_a_line_that_runs_often_gives_one_finding_with_a_count(trace):
    loop = """
    for column in "abcde":
        df[column] = df[column] - df[column].mean()  # leak
    """
    run = trace(DATA, loop, FRAME_SPLIT, FRAME_SCORE)
    run.assert_leaks("fit-on-test")
    assert run.alarms[0]["count"] == 5
    assert run.alarms[0]["evidence"] == {
        "rows": 50,
        "of": 50,
        "used_labels": False,
        "step": "mean()",
    }


def test_texts_keep_their_rows_through_a_cleaning_loop(trace):
    script = """
    import re
    from sklearn.feature_extraction.text import TfidfVectorizer
    df["text"] = [f"Word{i} and Word{i % 9}! " * 9 for i in range(200)]
    corpus = []
    for i in range(len(df)):
        words = re.sub("!", "", df["text"][i]).lower().split()
        corpus.append(" ".join([word for word in words if word != "and"]))
    X = TfidfVectorizer().fit(corpus[:END]).transform(corpus)  # leak
    """
    trace(DATA, "END = 200", script, CUT, FIT, SCORE).assert_leaks("fit-on-test")
    trace(DATA, "END = 150", script, CUT, FIT, SCORE).assert_honest()


def test_each_side_scaled_by_its_own_statistics_is_found(trace):
    scale = """
    def scale(rows):
        return (rows - rows.mean(0)) / rows.std(0)  # leak
    X_train, X_test = scale(X_train), scale(X_test)
    """
    trace(DATA, SPLIT, scale, FIT, SCORE).assert_leaks("fit-on-test")


@pytest.mark.parametrize(
    ("write", "read"),
    [
        ("df.to_csv('d.csv', index=False)", "df = pd.read_csv('d.csv')"),
        ("df.to_parquet('d.pq')", "df = pd.read_parquet('d.pq')"),
        ("np.save('d', df[['a']].values)", "df[['a']] = np.load('d.npy')"),
        ("np.savez('d', a=df.a.values)", "df['a'] = np.load('d.npz')['a']"),
        ("pickle.dump({'d': df}, open('d', 'wb'))", "df = pickle.load(open('d', 'rb'))['d']"),
        ("import joblib; joblib.dump((df, 1), 'd')", "df, _ = joblib.load('d')"),
    ],
)
def test_lineage_goes_through_files(trace, write, read):
    step = "df['a'] -= df.a.mean()  # leak"
    trace(DATA, step, write, read, FRAME_SPLIT, FRAME_SCORE).assert_leaks("fit-on-test")
    trace(DATA, write, read, FRAME_SPLIT, FRAME_SCORE).assert_honest()


@pytest.mark.parametrize(
    "items",
    [
        "[np.random.rand(4, 4) for _ in range(200)]",
        "[series[4 * i : 4 * i + 4] for series in [np.random.rand(800)] for i in range(200)]",
    ],
)
def test_an_item_that_is_scaled_by_itself_is_no_influence(trace, items):
    scaled = f"X = np.array([item / item.max() for item in {items}]).reshape(200, -1)"
    trace(DATA, scaled, SPLIT, FIT, SCORE).assert_honest()


def test_a_selector_that_predicts_has_a_training_score(trace):
    fit = """
    from sklearn.feature_selection import RFE
    model = RFE(LogisticRegression()).fit(X_train, y_train)
    """
    run = trace(DATA, SPLIT, fit, SCORE, "print(model.score(X_train, y_train))")
    run.assert_honest()
    assert run.verdicts == ["clean", "training"]


def test_the_left_factor_of_all_rows_has_learned_from_them(trace):
    factor = "X = np.linalg.svd(X, full_matrices=False)[0]  # leak"
    trace(DATA, factor, CUT, FIT, SCORE).assert_leaks("fit-on-test")


@pytest.mark.parametrize("rows", ["test", "train"])
def test_models_that_are_weighed_by_their_scores_have_learned_from_those_rows(trace, rows):
    blend = f"""
    models = [KNN(k).fit(X_train, y_train) for k in (3, 9)]
    weights = [model.score(X_{rows}, y_{rows}) for model in models]  # leak
    votes = np.average([model.predict_proba(X_test) for model in models], 0, weights)
    print(accuracy_score(y_test, votes.argmax(1)))
    """
    run = trace(DATA, SPLIT, blend)
    run.assert_leaks("fit-on-test") if rows == "test" else run.assert_honest()


RESHAPED = {
    "windows paired with their targets": """
        pairs = np.array([(X[i : i + 4], X[i + 1 : i + 5]) for i in range(len(X) - 5)])
        X, y = pairs[:, 0, :, 0], pairs[:, 1, -1, 0] > 0
        """,
    "rows that are aggregated": """
        X = pd.DataFrame(np.tile(X, (2, 1))).groupby(np.arange(400) % 200).mean().to_numpy()
        """,
    "cells moved along the flattened table": "X = np.roll(X, 5)",
}


@pytest.mark.parametrize("layout", RESHAPED)
def test_a_scaler_is_not_forgotten_when_the_rows_are_laid_out_anew(trace, layout):
    apart = "X_train, X_test, y_train, y_test = X[:140], X[150:], y[:140], y[150:]"
    scaled = "X = StandardScaler().fit_transform(X)  # leak"
    trace(DATA, scaled, RESHAPED[layout], apart, FIT, SCORE).assert_leaks("fit-on-test")
    trace(DATA, RESHAPED[layout], apart, FIT, SCORE).assert_honest()


def test_data_out_of_an_unknown_object_is_unchecked_and_its_later_leaks_are_found(trace):
    pytest.importorskip("statsmodels")
    trend = """
    from statsmodels.tsa.seasonal import seasonal_decompose
    X = np.nan_to_num(seasonal_decompose(X, period=4).trend)
    """
    assert trace(DATA, trend, CUT, FIT, SCORE).verdicts == ["unchecked"]
    scaled = "X = StandardScaler().fit_transform(X)  # leak"
    trace(DATA, trend, scaled, CUT, FIT, SCORE).assert_leaks("fit-on-test")
