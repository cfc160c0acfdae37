"""Side doors by which the test rows can reach a model. None may end in a clean score.

`<<leaky|honest>>` marks how the two scenes of a pair differ. A word in capitals stands for the
lines that `ENDINGS` gives it.
"""

import re

import pytest

from tests.trace import scenes, toolbox
from tests.trace.scripts import DATA, FIT, FRAME_SPLIT, SCORE, SPLIT

OPENING = """
import asyncio, collections, dataclasses, functools, gzip, io, operator, os, queue, shelve
import multiprocessing as mp, sqlite3, time
import duckdb, lightgbm as lgb, matplotlib, xgboost as xgb, yaml
import scipy.signal, scipy.spatial, scipy.special, scipy.stats
matplotlib.use("Agg")
import matplotlib.pyplot as plt
from sklearn import cluster, compose, ensemble, tree, utils
from sklearn.inspection import DecisionBoundaryDisplay, partial_dependence
from tqdm import tqdm
np.random.seed(0)
"""
START = f"""
X, y = make_classification(n_samples=200, n_features=5, flip_y=0.2)
df = pd.DataFrame(X, columns=list("abcde")).assign(g=np.arange(200) % 7, label=y)
{SPLIT}
{FRAME_SPLIT}
"""
ENDINGS = {
    "SHIFT_FRAMES": "train, test = (d.assign(f=d.b - v) for d in (train, test))\nSCORE_FRAMES",
    "SCORE_FRAMES": "model = KNN().fit(train[['a', 'f']], train.label)\n"
    "print(model.score(test[['a', 'f']], test.label))",
    "SHIFT": "X_train, X_test = X_train - v, X_test - v",
}

DOORS = {
    "a table registered with DuckDB": """
        con = duckdb.connect()
        con.register('t', <<df|train>>)
        v = con.execute('select avg(a) from t').fetchone()[0]
        SHIFT_FRAMES
        """,
    "a table that a query names": """
        rows = <<df|train>>
        v = duckdb.sql('select avg(a) from rows').fetchall()[0][0]
        SHIFT_FRAMES
        """,
    "a file that a query names": """
        (<<df|train>>).to_parquet('q.parquet')
        v = duckdb.connect().execute("select avg(a) from 'q.parquet'").fetchone()[0]
        SHIFT_FRAMES
        """,
    "a file that a query wrote": """
        rows = df
        query = "select a, b - avg(b) over () as f, label from rows"
        copy = f"copy ({query}) to 'o.csv' (header)"
        <<duckdb.connect().execute(copy)|df.assign(f=df.b).to_csv('o.csv')>>
        train, test = train_test_split(pd.read_csv('o.csv'))
        SCORE_FRAMES
        """,
    "rows inserted one by one": """
        con = sqlite3.connect(':memory:')
        con.execute('create table t (a)')
        for x in (<<df|train>>).a:
            con.execute('insert into t values (?)', (x,))
        v = con.execute('select avg(a) from t').fetchone()[0]
        SHIFT_FRAMES
        """,
    "a cursor": """
        con = sqlite3.connect(':memory:')
        c = con.cursor()
        c.execute('create table t (a)')
        c.executemany('insert into t values (?)', (<<df|train>>)[['a']].itertuples(index=False))
        v, = con.cursor().execute('select avg(a) from t').fetchone()
        SHIFT_FRAMES
        """,
    "a loop over a query": """
        con = sqlite3.connect(':memory:')
        (<<df|train>>).to_sql('t', con)
        m = {g: x for g, x in con.execute('select g, avg(label) from t group by g')}
        train, test = train.assign(f=train.g.map(m)), test.assign(f=test.g.map(m))
        SCORE_FRAMES
        """,
    "a query merged back": """
        con = sqlite3.connect(':memory:')
        (<<df|train>>).to_sql('t', con)
        m = pd.read_sql('select g, avg(label) f from t group by g', con)
        train, test = train.merge(m, on='g'), test.merge(m, on='g')
        SCORE_FRAMES
        """,
    "a shelf": """
        with shelve.open('sh') as s:
            s['v'] = <<X|X_train>>.mean(0)
        with shelve.open('sh') as s:
            v = s['v']
        SHIFT
        """,
    "YAML": """
        with open('c.yml', 'w') as f:
            yaml.safe_dump({'v': float(<<X|X_train>>.mean())}, f)
        v = yaml.safe_load(open('c.yml'))['v']
        SHIFT
        """,
    "print to a file": """
        with open('p.txt', 'w') as f:
            print(<<X|X_train>>.mean(), file=f)
        v = float(open('p.txt').read())
        SHIFT
        """,
    "write_text": """
        import pathlib
        p = pathlib.Path('z.txt')
        p.write_text(str(<<X|X_train>>.mean()))
        v = float(p.read_text())
        SHIFT
        """,
    "a packed pickle": """
        with gzip.open('g.gz', 'wb') as f:
            pickle.dump(<<X|X_train>>.mean(0), f)
        v = pickle.load(gzip.open('g.gz'))
        SHIFT
        """,
    "bytes": """
        v = np.frombuffer(<<X|X_train>>.mean(0).tobytes())
        SHIFT
        """,
    "a binary file": """
        <<X|X_train>>.mean(0).tofile('b.bin')
        v = np.fromfile('b.bin')
        SHIFT
        """,
    "a text buffer": """
        b = io.StringIO()
        b.write(str(<<X|X_train>>.mean()))
        v = float(b.getvalue())
        SHIFT
        """,
    "a buffer": """
        b = io.BytesIO()
        np.save(b, <<X|X_train>>.mean(0))
        b.seek(0)
        v = np.load(b)
        SHIFT
        """,
    "a queue": """
        q = queue.Queue()
        q.put(int(<<X|X_train>>.mean() * 100))
        v = q.get()
        SHIFT
        """,
    "a deque": """
        q = collections.deque()
        q.append(int(<<X|X_train>>.mean() * 100))
        v = q.pop()
        SHIFT
        """,
    "a counter": """
        c = collections.Counter()
        c.update((<<df|train>>).g)
        train, test = train.assign(f=train.g.map(c)), test.assign(f=test.g.map(c))
        SCORE_FRAMES
        """,
    "reduce": """
        v = functools.reduce(operator.add, <<X|X_train>>) / 200
        SHIFT
        """,
    "map with a library's function": """
        v = np.array(list(map(np.mean, <<X|X_train>>.T)))
        SHIFT
        """,
    "map with the user's function": """
        m = <<X|X_train>>.mean()
        X_train = np.array(list(map(lambda r: r - m, X_train)))
        """,
    "a generator": """
        def rows(t):
            for r in t:
                yield int(r[0] * 10)
        v = sum(rows(<<X|X_train>>)) / 200
        SHIFT
        """,
    "a coroutine": """
        async def go(t):
            return int(t.mean() * 100)
        v = asyncio.run(go(<<X|X_train>>))
        SHIFT
        """,
    "a cache": """
        t = <<X|X_train>>
        @functools.lru_cache
        def get():
            return int(t.mean() * 100)
        get()
        v = get()
        SHIFT
        """,
    "a search tree": """
        t = scipy.spatial.cKDTree(<<X|X_train>>)
        X_train, X_test = t.query(X_train, 3)[0], t.query(X_test, 3)[0]
        """,
    "a filter across rows": """
        X = <<scipy.signal.detrend(X, axis=0)|X>>
        X_train, X_test, y_train, y_test = train_test_split(X, y)
        """,
    "a softmax across rows": """
        X = scipy.special.softmax(X, axis=<<0|1>>)
        X_train, X_test, y_train, y_test = train_test_split(X, y)
        """,
    "out=": """
        v = np.zeros(5)
        np.mean(<<X|X_train>>, axis=0, out=v)
        SHIFT
        """,
    "weights of an average": """
        v = np.average(X_train, axis=0, weights=np.abs(X_train - <<X|X_train>>.mean())[:, 0])
        SHIFT
        """,
    "fill_value=": """
        train, test = train.assign(f=train.b.shift(1,
            fill_value=(<<df|train>>).b.mean())), test.assign(f=test.b)
        SCORE_FRAMES
        """,
    "an expression": """
        v = (<<df|train>>).eval('a.mean()')
        SHIFT_FRAMES
        """,
    "init=": """
        k = cluster.KMeans(2, init=cluster.KMeans(2).fit(<<X|X_train>>).cluster_centers_,
            n_init=1).fit(X_train)
        X_train, X_test = k.transform(X_train), k.transform(X_test)
        """,
    "a fitted attribute that is set": """
        s = StandardScaler().fit(X_train)
        s.mean_ = <<X|X_train>>.mean(0)
        X_train, X_test = s.transform(X_train), s.transform(X_test)
        """,
    "a weight that is overwritten": """
        m = LogisticRegression().fit(X_train, y_train)
        m.coef_[0, 0] = <<X|X_train>>.mean()
        print(m.score(X_test, y_test))
        """,
    "scoring=": """
        t, u = <<X_test, y_test|X_train, y_train>>
        g = GridSearchCV(KNN(), dict(n_neighbors=[1, 5]), scoring=lambda m,
            *_: m.score(t, u)).fit(X_train, y_train)
        print(g.score(X_test, y_test))
        """,
    "a closure in a pipeline": """
        m = <<X|X_train>>.mean(0)
        print(make_pipeline(preprocessing.FunctionTransformer(lambda t: t - m), KNN()).fit(X_train,
            y_train).score(X_test, y_test))
        """,
    "an unknown function in a transformer": """
        X = preprocessing.FunctionTransformer(<<toolbox.centre|np.tanh>>).fit_transform(X)
        X_train, X_test, y_train, y_test = train_test_split(X, y)
        """,
    "an unknown function in apply": """
        df['f'] = df[['b']].apply(<<toolbox.centre|np.tanh>>).b
        train, test = train_test_split(df)
        SCORE_FRAMES
        """,
    "an unknown function in pipe": """
        df['f'] = df.b.pipe(<<toolbox.centre|np.tanh>>)
        train, test = train_test_split(df)
        SCORE_FRAMES
        """,
    "an unknown method in apply": """
        c = toolbox.Centre().learn((<<df|train>>).b)
        train, test = train.assign(f=train.b.apply(c.apply)), test.assign(f=test.b.apply(c.apply))
        SCORE_FRAMES
        """,
    "base_margin=": """
        b = LinearRegression().fit(*<<(X, y)|(X_train, y_train)>>)
        m = xgb.XGBRegressor(n_estimators=2).fit(X_train, y_train, base_margin=b.predict(X_train))
        print(metrics.r2_score(y_test, m.predict(X_test, base_margin=b.predict(X_test))))
        """,
    "labels as a margin": """
        m = xgb.XGBRegressor(n_estimators=2).fit(X_train, y_train)
        print(metrics.r2_score(y_test, m.predict(X_test, base_margin=<<y_test|X_test[:, 0]>>)))
        """,
    "init_score=": """
        b = LinearRegression().fit(*<<(X, y)|(X_train, y_train)>>)
        m = lgb.train(dict(verbose=-1),
            lgb.Dataset(X_train, y_train, init_score=b.predict(X_train)), 2)
        print(metrics.r2_score(y_test, m.predict(X_test)))
        """,
    "an objective": """
        t = <<y_test|y_train>>
        m = xgb.train({}, xgb.DMatrix(X_train, y_train), 2, obj=lambda p,
            d: (p - t.mean(), np.ones(len(p))))
        print(metrics.r2_score(y_test, m.predict(xgb.DMatrix(X_test))))
        """,
    "sample weights": """
        w = 1 / (1 + np.abs(X_train - <<X_test|X_train>>.mean(0)).sum(1))
        print(LogisticRegression().fit(X_train, y_train, w).score(X_test, y_test))
        """,
    "a step that is fitted again": """
        p = make_pipeline(StandardScaler(), KNN()).fit(X_train, y_train)
        p[0].fit(<<X|X_train>>)
        print(p.score(X_test, y_test))
        """,
    "the best estimator, fitted again": """
        g = GridSearchCV(KNN(), dict(n_neighbors=[1, 5])).fit(X_train, y_train)
        g.best_estimator_.fit(<<X[:100], y[:100]|X_train, y_train>>)
        print(g.score(X_test, y_test))
        """,
    "a clone that is fitted again": """
        c = compose.make_column_transformer((StandardScaler(), [0, 1])).fit(X_train)
        c.transformers_[0][1].fit(<<X|X_train>>[:, :2])
        X_train, X_test = c.transform(X_train), c.transform(X_test)
        """,
    "a forked child": """
        r, w = mp.Pipe()
        t = <<X|X_train>>
        child = mp.get_context('fork').Process(target=lambda: w.send(t.mean()))
        child.start()
        v = <<r.recv()|1>>
        SHIFT
        """,
    "a shell": """
        v = <<float(os.popen('echo 1').read())|1>>
        SHIFT
        """,
}
HARMLESS = {
    "plots": """
        plt.scatter(X[:, 0], X[:, 1], c=y)
        df.hist()
        pd.plotting.scatter_matrix(df[['a', 'b']])
        df.corr().style
        df.describe().T.round(2)
        plt.close('all')
        """,
    "inspecting a model": """
        m = ensemble.RandomForestClassifier(5).fit(X_train, y_train)
        partial_dependence(m, X, [0])
        DecisionBoundaryDisplay.from_estimator(KNN().fit(X_train[:, :2], y_train), X[:, :2])
        tree.plot_tree(m.estimators_[0])
        tree.export_text(m.estimators_[0])
        m.decision_path(X)
        print(m.feature_importances_.max())
        print(m.score(X_test, y_test))
        """,
    "logging": """
        logging.getLogger('a').info('%s', df.head())
        log = logging.getLogger('a')
        log.debug(f'{X.mean()}')
        time.sleep(0)
        """,
    "weights in a metric": """
        w = utils.class_weight.compute_sample_weight('balanced', y_train)
        m = LogisticRegression().fit(X_train, y_train, sample_weight=w)
        print(m.score(X_test, y_test, sample_weight=np.where(y_test == 1, 2, 1)),
            metrics.f1_score(y_test, m.predict(X_test), sample_weight=X_test[:, 0] ** 2,
            labels=np.unique(y)))
        """,
    "groups and a scorer": """
        print(cross_val_score(KNN(), X, y, groups=df.g, cv=model_selection.GroupKFold(3),
            scoring=metrics.make_scorer(lambda a, b: (a == b).mean())).mean())
        """,
    "a generator of folds": """
        print(cross_val_score(KNN(), X, y, cv=model_selection.StratifiedKFold(3).split(X,
            y)).mean())
        print(cross_val_score(LogisticRegression(), X, y,
            params=dict(sample_weight=np.abs(X[:, 0]))).mean())
        """,
    "a data class": """
        @dataclasses.dataclass
        class D:
            a: object
            b: object
            k: int = 3
        d = dataclasses.replace(D(X_train, X_test), k=5)
        print(KNN(d.k).fit(d.a, y_train).score(d.b, y_test))
        """,
    "a bunch": """
        d = utils.Bunch(a=X_train, b=X_test, k=3)
        print(KNN(d.k).fit(d.a, y_train).score(d.b, y_test))
        """,
    "a progress bar": """
        bar = tqdm(total=3, disable=True)
        for k in (1, 3):
            s = KNN(k).fit(X_train, y_train).score(X_test, y_test)
            bar.update(1)
            bar.set_postfix(s=s)
        """,
    "statistics of predictions": """
        m = LogisticRegression().fit(X_train, y_train)
        p = m.predict_proba(X_test)[:, 1]
        print(scipy.stats.ks_2samp(p[y_test == 0], p[y_test == 1]).statistic,
            scipy.stats.describe(p), scipy.stats.sem(cross_val_score(KNN(), X_train, y_train)),
            p[y_test == 1].mean())
        print(m.score(X_test, y_test))
        """,
}


def whole(source):
    source = scenes.joined(source)
    for word, lines in ENDINGS.items():
        source = source.replace(word, lines)
    return (
        source
        if re.search(r"print\(.*score", source, re.DOTALL)
        else scenes.joined(source, FIT, SCORE)
    )


played = scenes.fixture(
    scenes.joined(toolbox.INSTALL, DATA, OPENING),
    {
        **scenes.pairs({name: (None, whole(source)) for name, source in DOORS.items()}),
        **{name: whole(source) for name, source in HARMLESS.items()},
    },
    START,
)


@pytest.mark.parametrize("name", DOORS)
def test_the_leak_is_not_clean_and_its_honest_twin_is(played, name):
    assert played[f"{name}_leaky"].verdicts[-1] in ("leaked", "unchecked")
    played[f"{name}_honest"].assert_honest()


@pytest.mark.parametrize("name", HARMLESS)
def test_these_cost_no_verdict(played, name):
    played[name].assert_honest()
    assert "unchecked" not in played[name].verdicts
