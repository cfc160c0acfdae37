"""Code that caulk does not know, or cannot see: it proves what it can, and passes nothing else."""

import signal
import subprocess
import sys

import pytest

from tests.trace import scenes, toolbox
from tests.trace.scripts import DATA, FIT, SCORE, SPLIT

OPENING = scenes.joined(
    toolbox.INSTALL,
    DATA,
    """
    import csv, io, os, runpy, sqlite3, subprocess, tempfile, types, zipfile
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    from multiprocessing.pool import ThreadPool
    import joblib
    from tqdm import tqdm
    np.random.seed(0)
    def made():
        return make_classification(n_samples=200, n_features=5, flip_y=0.2)
    """,
)
START = scenes.joined("X, y = made()", SPLIT)
END = f"{FIT}\n{SCORE}  # score"
MODELS = """
X_train, X_val, y_train, y_val = train_test_split(X_train, y_train)
models = [KNN(k).fit(X_train, y_train) for k in (1, 5, 9)]
rows, labels = <<X_test, y_test|X_val, y_val>>
"""

# The first of each pair is unchecked, and the second is clean.
DOUBTS = {
    "a function of rows": "X_train = toolbox.centre(<<X|X_train>>)[:150]",
    "new rows": "X_train, y_train = toolbox.augment(*<<(X, y)|(X_train, y_train)>>)",
    "dropped rows": f"""
        <<X, y = toolbox.without_outliers(X, y)|>>
        {SPLIT}
        X_train, y_train = toolbox.without_outliers(X_train, y_train)
        """,
    "labels with the features": "X_test = <<toolbox.augment(X_test, y_test)[0][:50]|X_test>>",
    "an object that keeps rows": """
        centre = toolbox.Centre().learn(<<X|X_train>>)
        X_train, X_test = centre.apply(X_train), centre.apply(X_test)
        """,
    "an object that learns again": """
        centre = toolbox.Centre()
        X_train = centre.learn_and_apply(X_train)
        X_test = centre.<<learn_and_apply|apply>>(X_test)
        """,
    "an object that learns row by row": """
        running = toolbox.RunningMean()
        for row in <<X|X_train>>:
            running.centre(row)
        X_train = X_train - running.total / 200
        """,
    "a branch": """
        if toolbox.widest(<<X|X_train>>) >= 0:
            X_train, X_test = X_train * 2, X_test * 2
        """,
    "a number of columns": """
        count = toolbox.widest(<<X|X_train>>) + 1
        X_train, X_test = X_train[:, :count], X_test[:, :count]
        """,
    "a setting of a known call": """
        digits = toolbox.widest(<<X|X_train>>) + 1
        X_train = pd.DataFrame(X_train).rolling(digits, min_periods=1).mean().to_numpy()
        """,
    "an object of the user's": """
        holder = types.SimpleNamespace(table=<<X|X_train>>)
        X_train = X_train * toolbox.look(holder) / 1000
        """,
    "data that is new to us": """
        table = np.random.rand(200, 5)
        X_train, X_test = <<np.split(toolbox.centre(table), [150])|table[:150], table[150:]>>
        """,
    "a database file": """
        path = tempfile.mktemp()
        pd.DataFrame(X).to_sql("t", sqlite3.connect(path), index=False)
        query = "with recursive r as (select * from t union select * from r) select * from r"
        table = <<pd.read_sql(query, sqlite3.connect(path)).to_numpy()|X>>
        X_train, X_test = table[:150], table[150:]
        """,
    "a file that a child rewrote": """
        np.savetxt("t.txt", X)
        subprocess.run("sort -o t.txt t.txt" if <<True|False>> else "true", shell=True)
        X_train, X_test = np.split(np.loadtxt("t.txt"), [150])
        """,
    "a file that came out of an archive": """
        with zipfile.ZipFile("a.zip", "w") as archive:
            archive.writestr("u.txt", "\\n".join(f"{i * 0.37 % 1} {i % 7}" for i in range(200)))
        unzip = sys.executable + " -m zipfile -e a.zip ."
        <<os.system(unzip)|zipfile.ZipFile("a.zip").extractall()>>
        X_train, X_test = np.split(np.loadtxt("u.txt"), [150])
        """,
    "a file of rows written by hand": """
        with open("h.csv", "w", newline="") as file:
            csv.writer(file).writerows(<<X - X.mean()|X>>)
        X_train, X_test = np.split(np.loadtxt("h.csv", delimiter=","), [150])
        """,
    "a table as text": """
        text = pd.DataFrame(<<X - X.mean()|X>>).to_csv(index=False)
        X_train, X_test = np.split(pd.read_csv(io.StringIO(text)).to_numpy(), [150])
        """,
    "the output of a child": """
        scale = <<float(subprocess.check_output(["echo", "2"]))|2>>
        X_train = X_train * scale
        """,
}
CHOICES = {
    "the position of the best score": (
        "model = models[toolbox.position_of_best([m.score(rows, labels) for m in models])]"
    ),
    "a search that calls back": """
        model = models[toolbox.tune(lambda at: models[at].score(rows, labels), range(3))]
        """,
}
UNCHECKED_OR_CLEAN = {
    **{name: (None, scenes.joined(step, END)) for name, step in DOUBTS.items()},
    **{
        name: (None, scenes.joined(MODELS, step, f"{SCORE}  # score"))
        for name, step in CHOICES.items()
    },
    "an unknown model": (
        None,
        """
        model = toolbox.Model()
        model.learn(*<<(X, y)|(X_train, y_train)>>)
        print(accuracy_score(y_test, model.apply(X_test)))  # score
        """,
    ),
    "an unknown model, scored by hand": (
        None,
        """
        model = toolbox.Model()
        model.learn(*<<(X, y)|(X_train, y_train)>>)
        print((model.apply(X_test) == y_test).mean())  # score
        """,
    ),
    "an unknown model and metric": (
        None,
        """
        model = toolbox.Model()
        model.learn(*<<(X, y)|(X_train, y_train)>>)
        print(toolbox.accuracy(y_test, model.apply(X_test)))  # score
        """,
    ),
    "a score that an unknown function computes": (
        None,
        f"""
        {FIT}
        print(<<toolbox.evaluate(model, X_test, y_test)|model.score(X_test, y_test)>>)  # score
        """,
    ),
    "an argument that is not described": (
        None,
        """
        from sklearn.linear_model import SGDClassifier
        model = SGDClassifier().fit(X_train, y_train, coef_init=toolbox.mean(<<X|X_train>>))
        print(model.score(X_test, y_test))  # score
        """,
    ),
}


def chosen(way):
    """A pair whose `best`, a small integer, reaches the model in this way."""
    pick = "best = int(np.argmax([m.score(rows, labels) for m in models]))  # leak"
    return "tuned-on-test", scenes.joined(MODELS, pick, way, f"{SCORE}  # score")


def measured(formula):
    """A pair with this formula for a score of `p`, the predictions for the test rows."""
    source = """
    X = StandardScaler().fit(<<X|X_train>>)  # leak
    X_train, X_test = X.transform(X_train), X.transform(X_test)
    p = LogisticRegression().fit(X_train, y_train).predict_proba(X_test)[:, 1]
    """
    return "fit-on-test", scenes.joined(source, formula)


LEAKS = {
    "a choice on unknown predictions": (
        "tuned-on-test",
        scenes.joined(
            MODELS,
            """
            scores = [accuracy_score(labels, m.predict(toolbox.squash(rows))) for m in models]
            model = models[scores.index(max(scores))]  # leak
            print(accuracy_score(y_test, model.predict(toolbox.squash(X_test))))  # score
            """,
        ),
    ),
    "a scaler before an unknown split": (
        "fit-on-test",
        f"""
        X = <<StandardScaler().fit_transform(X)|X>>  # leak
        X_train, X_test, y_train, y_test = toolbox.split(X, y)
        {FIT}
        {SCORE}  # score
        """,
    ),
    "starting weights": (
        "fit-on-test",
        """
        from sklearn.linear_model import SGDClassifier
        start = LogisticRegression().fit(*<<(X, y)|(X_train, y_train)>>).coef_  # leak
        print(SGDClassifier().fit(X_train, y_train, coef_init=start).score(X_test, y_test))  # score
        """,
    ),
    "a generator of folds": (
        "test-in-train",
        """
        folds = ((np.arange(end), np.arange(<<100|150>>, 200)) for end in (150, 140))
        print(cross_val_score(KNN(), X, y, cv=folds))  # leak  # score
        """,
    ),
    "a splitter of the user's own": (
        "test-in-train",
        """
        class Careless:
            def get_n_splits(self, *_, **__):
                return 1
            def split(self, *_, **__):
                yield np.arange(150), np.arange(<<100|150>>, 200)
        print(cross_val_score(KNN(), X, y, cv=Careless()))  # leak  # score
        """,
    ),
    "a class body": chosen("class Settings:\n    at = best\nmodel = models[Settings().at]"),
    "exec": chosen(
        "names = dict(best=best)\nexec('at = best', names)\nmodel = models[names['at']]"
    ),
    "eval": chosen("model = eval('models[best]')"),
    "a thread": chosen(
        "with ThreadPoolExecutor() as pool:\n"
        "    model = models[pool.submit(lambda at: at, best).result()]"
    ),
    "a recursion": chosen(
        "def same(at, depth):\n    if depth:\n        same(0, depth - 1)\n    return at\n"
        "model = models[same(best, 2)]"
    ),
    "precision at ten": measured("print(y_test[np.argsort(-p)[:10]].mean())  # score"),
    "labels under a mask": measured("print(y_test[p > 0.5].sum())  # score"),
    "pairs in order": measured(
        "print((p[y_test == 1][:, None] > p[y_test == 0][None, :]).mean())  # score"
    ),
    "a dot product": measured("print(p @ y_test / 50)  # score"),
    "an unusual formula": measured("print(np.minimum(p, y_test).mean())  # score"),
    "a frame": measured(
        "table = pd.DataFrame({'p': p, 'y': y_test})\nprint(table[table.p > 0.5].y.mean())  # score"
    ),
    "a hit rate": measured(
        """
        hits = 0
        for label, top in zip(y_test, np.argsort(np.c_[1 - p, p], axis=1)[:, -1:]):
            if label in top:  # score
                hits += 1
        print(hits / 50)
        """
    ),
    "an object that prints itself": measured(
        """
        class Meter:
            def __str__(self):
                return f"{self.value:.3f}"
        meter = Meter()
        meter.value = accuracy_score(y_test, p > 0.5)  # score
        print(f"accuracy {meter}")
        """
    ),
    "an unknown logger": measured(
        "toolbox.Tracker().log(accuracy_score(y_test, p > 0.5))  # score"
    ),
}
HARMLESS = {
    "looking": "toolbox.look(X, y)\nX_train = toolbox.squash(X_train)",
    "a tracker": "tracker = toolbox.Tracker()\ntracker.log(X)",
    "a progress bar": "for row in tqdm(X, disable=True):\n    pass",
    "a shuffle": f"X, y = toolbox.shuffled(X, y)\n{SPLIT}",
    "a child whose output is only printed": "print(subprocess.check_output(['echo']))",
    "a pool of threads": """
        with ThreadPool(2) as pool:
            X_train, X_test = pool.map(lambda rows: rows * 2, [X_train, X_test])
        """,
    "joblib": """
        work = (joblib.delayed(np.tanh)(rows) for rows in (X_train, X_test))
        X_train, X_test = joblib.Parallel(2)(work)
        """,
}
played = scenes.fixture(
    OPENING,
    {
        **scenes.pairs(UNCHECKED_OR_CLEAN),
        **scenes.pairs(LEAKS),
        **{name: scenes.joined(step, END) for name, step in HARMLESS.items()},
    },
    START,
)
test_the_leak_is_found_and_its_honest_twin_is_clean = scenes.pair_test(LEAKS)


@pytest.mark.parametrize("name", UNCHECKED_OR_CLEAN)
def test_an_unknown_step_is_doubted_only_if_it_had_the_scored_rows(played, name):
    played[f"{name}_leaky"].assert_unchecked()
    played[f"{name}_honest"].assert_honest()


@pytest.mark.parametrize("name", HARMLESS)
def test_these_cost_no_verdict(played, name):
    played[name].assert_honest()


def test_an_unknown_function_of_the_scored_features_is_a_listed_assumption(trace):
    run = trace(toolbox.INSTALL, DATA, SPLIT, FIT, "X_test = toolbox.squash(X_test)  # it", SCORE)
    run.assert_honest()
    [line], [note] = run.lines("it"), run.report["figures"]["notes"]
    assert note.startswith(f"squash() at train.py:{line} is unknown")


def test_one_unchecked_score_makes_the_run_incomplete_and_says_what_to_do(trace):
    run = trace(
        toolbox.INSTALL, DATA, SPLIT, FIT, SCORE, "X = toolbox.centre(X)", SPLIT, FIT, SCORE
    )
    assert (run.verdicts, run.code) == (["clean", "unchecked"], 3)
    assert "centre()" in run.report["incomplete"]
    assert "--plugin" in run.report["incomplete"]


def test_a_clean_verdict_says_where_sight_begins(trace, tmp_path):
    rows = (f"{i * 0.37 % 1},{i % 2}" for i in range(100))
    (tmp_path / "features.csv").write_text("\n".join(["a,label", *rows]))
    run = trace(DATA, "df = pd.read_csv('features.csv')\nX, y = df[['a']], df.label", SPLIT, END)
    assert run.report["figures"]["scores"][0]["reason"] == "clean from features.csv on"
    assert "clean from features.csv on" in run.stderr


@pytest.mark.parametrize(
    "way",
    [
        "exec(open('prepare.py').read())",
        "exec(compile(open('prepare.py').read(), 'prepare.py', 'exec'))",
        "import runpy; X = runpy.run_path('prepare.py', {'X': X})['X']",
        "import runpy; X = runpy.run_module('prepare', {'X': X})['X']",
        """
        import importlib.util
        spec = importlib.util.spec_from_file_location("other", "prepare.py")
        module = importlib.util.module_from_spec(spec)
        module.X = X
        spec.loader.exec_module(module)
        X = module.X
        """,
    ],
    ids=["exec", "compile", "run_path", "run_module", "a loader"],
)
def test_a_leak_in_a_file_that_the_script_runs_is_found_there(trace, tmp_path, way):
    (tmp_path / "prepare.py").write_text("X = X * 2\nX = X - X.mean(axis=0)\n")
    run = trace(DATA, way, SPLIT, END)
    run.assert_no_fault()
    [cause] = [finding["locations"][0] for finding in run.alarms]
    assert (cause["file"], cause["line"]) == ("prepare.py", 2)


@pytest.mark.parametrize(("scaled", "code"), [("X", 3), ("X - X.mean()", 1)])
def test_sigterm_leaves_a_report(tmp_path, scaled, code):
    wait = "print('waiting', flush=True)\nimport time; time.sleep(60)"
    (tmp_path / "train.py").write_text(scenes.joined(DATA, f"X = {scaled}", SPLIT, END, wait))
    command = [sys.executable, "-m", "caulk", "run", "--report", "report.json", "train.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        assert "waiting\n" in process.stdout
        process.send_signal(signal.SIGTERM)
    assert process.returncode == code
    assert "SIGTERM" in (tmp_path / "report.json").read_text()


def test_the_record_of_a_run_is_the_same_each_time_and_survives_json(trace):
    keep = """
    from caulk.record import storage
    from caulk.tracer.conclusion import record
    again = storage.loads(storage.dumps(record()))
    assert again == record()
    print([source.id for source in again.sources], again.scores[0].hits[0].influence.id)
    """
    first, second = (trace(DATA, "X = X - X.mean()", SPLIT, END, keep) for _ in range(2))
    first.assert_no_fault()
    assert first.stdout == second.stdout
    assert len(first.stdout.split()[-1]) == 16
