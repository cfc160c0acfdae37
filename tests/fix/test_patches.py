"""The patches, and the prices that come with them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.fix.harness import OPENING, fix, last_number, source_of, write_visits
from tests.trace.scratch import needs_scratch_copy

pytestmark = needs_scratch_copy

KNOWN = Path(__file__).parent / "honest-scores"
SCRIPTS = Path(__file__).parents[1] / "trace" / "cases"


def assert_repaired(folder, done, name="train.py"):
    """The patch leaves a script that `caulk run` passes. Gives that run."""
    assert done.patch, done.stderr
    subprocess.run(["git", "apply", "fix.patch"], cwd=folder, check=True)
    after = fix(folder, command="run", name=name)
    after.assert_honest()
    return after


def patched(folder, *parts, options=()):
    return fix(folder, *parts, options=["--patch", "fix.patch", *options])


@pytest.mark.parametrize("name", sorted(each.name for each in KNOWN.iterdir()))
def test_a_known_honest_score_is_found(tmp_path, name):
    done = patched(tmp_path, (KNOWN / name / "leaky.py").read_text())
    honest = last_number((KNOWN / name / "fixed.py").read_text())
    assert done.honest["value"] == pytest.approx(honest, abs=0.03)
    assert done.reruns <= 2
    assert_repaired(tmp_path, done)


@pytest.mark.parametrize(
    "name",
    [
        "batchnorm-left-in-train-mode",
        "best-epoch-chosen-on-test",
        "duplicate-messages-across-split",
        "feature-selection-before-cross-validation",
        "lightgbm-early-stopping-on-test",
        "model-not-reset-between-folds",
        "optuna-tuned-on-test",
        "rolling-mean-includes-current-target",
        "scaler-refitted-on-test",
        "sliding-windows-then-shuffle",
        "test-loader-built-from-train-set",
    ],
)
def test_a_usual_leak_is_patched(tmp_path, name):
    shutil.copy(SCRIPTS / name / "leaky.py", tmp_path / "train.py")
    assert_repaired(tmp_path, patched(tmp_path))


FRAME = """
df = pd.DataFrame(X[:, :3], columns=list("abc")).assign(y=y)
df.loc[::3, "a"] = np.nan
"""
SCORE = "print(KNN(3).fit(X_train, y_train).score(X_test, y_test))"
# Each with the repair that we would write, whose score the patch must give.
REPAIRS = {
    "a statistic, with a seed that is set later": FRAME
    + """
<<|part = train_test_split(df, random_state=3, stratify=y)[0]>>
for name in "ab":
    df[name] = df[name].fillna(<<df|part>>[name].median())
seed = 3
labels = df["y"]
X_train, X_test, y_train, y_test = train_test_split(df[["a", "b"]], labels, random_state=seed, stratify=labels)
""",
    "two steps and a frame between them": """
        scaler, selector = StandardScaler(), SelectKBest(k=4)
        a, _, c, _ = <<0, 0, 0, 0|train_test_split(X, y, random_state=0)>>
        scaled = pd.DataFrame(<<scaler.fit_transform(X)|scaler.fit(a).transform(X)>>)
        best = <<selector.fit_transform(scaled, y)|selector.fit(scaler.transform(a), c).transform(scaled.values)>>
        X_train, X_test, y_train, y_test = train_test_split(best, y, random_state=0)
    """,
    "a table that is used again later": """
        a, _, c, _ = <<0, 0, 0, 0|train_test_split(X, y, random_state=0)>>
        X = <<SelectKBest(k=4).fit_transform(X, y)|SelectKBest(k=4).fit(a, c).transform(X)>>
        X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
        assert X.shape[1] == 4
    """,
    "a series that is cut at a row": """
        X = <<SelectKBest(k=4).fit_transform(X, y)|SelectKBest(k=4).fit(X[:300], y[:300]).transform(X)>>
        size = int(len(X) * 0.75)
        X_train, y_train = X[:size], y[:size]
        X_test, y_test = X[size:], y[size:]
    """,
    "each side by its own mean": """
        X_train, X_test, y_train, y_test = train_test_split(X[:, :2], y, test_size=40, random_state=0)
        <<|centre = X_train.mean(0)>>
        X_train = X_train - X_train.mean(0)
        X_test = X_test - <<X_test.mean(0)|centre>>
    """,
    "each side by its own scaler": """
        X_train, X_test, y_train, y_test = train_test_split(X[:, :2], y, test_size=40, random_state=0)
        <<|X_test = StandardScaler().fit(X_train).transform(X_test)>>
        X_train = StandardScaler().fit_transform(X_train)
        <<X_test = StandardScaler().fit_transform(X_test)|>>
    """,
    "a sampler after a statistic": FRAME
    + """
from imblearn.over_sampling import SMOTE
y = pd.Series((X[:, 0] > 1).astype(int))
<<|part = train_test_split(df, random_state=0)[0]>>
df["a"] = df["a"].fillna(<<df|part>>["a"].mean())
X = df[["a", "b"]]
<<X, y = SMOTE(random_state=0).fit_resample(X, y)|>>
counts = y.value_counts()
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
<<|X_train, y_train = SMOTE(random_state=0).fit_resample(X_train, y_train)>>
""",
}


@pytest.mark.parametrize("name", REPAIRS)
def test_the_patch_gives_the_score_of_our_own_repair(tmp_path, name):
    done = patched(tmp_path, OPENING, REPAIRS[name], SCORE)
    ours = last_number(source_of(OPENING, REPAIRS[name], SCORE, leaks=False))
    assert float(assert_repaired(tmp_path, done).stdout) == pytest.approx(ours)
    assert (done.honest["value"], done.honest["method"]) == (pytest.approx(ours), "patch")


@pytest.mark.parametrize("options", [[], ["--group", "day"], ["--time", "day"]])
def test_the_split_is_made_by_group_or_by_time(tmp_path, options):
    write_visits(tmp_path)
    script = """
    df = pd.read_csv("visits.csv")
    df = df.drop(columns="day")
    X_train, X_test, y_train, y_test = train_test_split(df[list("abc")], df.y, random_state=0)
    """
    done = patched(tmp_path, OPENING, script, SCORE, options=options)
    assert done.patch, done.stderr
    subprocess.run(["git", "apply", "fix.patch"], cwd=tmp_path, check=True)
    assert fix(tmp_path, command="run", options=options).code == 0
    assert done.honest["value"] < 0.8 < 0.95 < done.score["value"]


def test_rows_that_are_dropped_on_the_way_are_known_by_their_labels(tmp_path):
    script = """
    df["a"] = df["a"].fillna(df["a"].mean())
    df = df[df["b"] > -1]
    X_train, X_test, y_train, y_test = train_test_split(df[["a", "b"]], df["y"], random_state=0)
    """
    assert_repaired(tmp_path, patched(tmp_path, OPENING, FRAME, script, SCORE))


SCALED = """
# Prépare
X = StandardScaler().fit_transform(X)  # all columns

X_train, X_test, y_train, y_test = train_test_split(
    X,  # features
    y, random_state = 0)
"""


def test_a_patch_that_breaks_the_script_is_not_offered(tmp_path):
    script = SCALED + "assert not {'standard' + '_scaler', 'train' + '_rows'} & set(dir())"
    done = patched(tmp_path, OPENING, script, SCORE)
    assert (done.patch, done.honest["method"]) == (None, "replay")
    assert "did not finish" in done.report["figures"]["patch_reason"]
    assert not (tmp_path / "fix.patch").exists()


def test_a_waived_leak_is_not_patched(tmp_path):
    script = SCALED.replace("# all columns", "# caulk: ignore[fit-on-test] as in the paper")
    done = patched(tmp_path, OPENING, script, SCORE)
    assert (done.code, done.patch) == (0, None), done.stderr


@pytest.mark.parametrize(
    ("encoding", "newline", "head"),
    [("utf-8", "\n", ""), ("utf-8-sig", "\r\n", ""), ("latin-1", "\n", "# coding: latin-1\n")],
)
def test_comments_layout_and_encoding_stay(tmp_path, encoding, newline, head):
    def saved(text):
        return text.rstrip("\n").replace("\n", newline).encode(encoding)

    before = head + source_of(OPENING, SCALED, SCORE)
    (tmp_path / "my train.py").write_bytes(saved(before))
    done = fix(tmp_path, options=["--patch", "fix.patch"], name="my train.py")
    assert_repaired(tmp_path, done, "my train.py")
    moved = """standard_scaler = StandardScaler()
X_train = standard_scaler.fit_transform(X_train)  # all columns
X_test = standard_scaler.transform(X_test)
"""
    after = before.replace("X = StandardScaler().fit_transform(X)  # all columns\n", "")
    assert (tmp_path / "my train.py").read_bytes() == saved(
        after.replace("print(K", moved + "print(K")
    )


@pytest.mark.parametrize("indent", [1, None])
def test_a_notebook_changes_only_in_the_sources_of_its_cells(tmp_path, indent):
    sources = [OPENING, "%%time\nX = StandardScaler().fit_transform(X)\n!true", "%%sh\necho 'é'"]
    sources += ["X_train, X_test, y_train, y_test = train_test_split(X, y)  # é", SCORE]
    shown = [{"output_type": "stream", "name": "stdout", "text": ['"source": []']}]
    cell = {"cell_type": "code", "metadata": {}, "execution_count": 1, "outputs": shown}
    cells = [{"cell_type": "markdown", "metadata": {}, "source": ["# Title"]}]
    cells += [{**cell, "source": each.splitlines(keepends=True)} for each in sources]
    book = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    (tmp_path / "a.ipynb").write_text(json.dumps(book, indent=indent, ensure_ascii=False))
    done = fix(tmp_path, options=["--patch", "fix.patch"], name="a.ipynb")
    assert "a.ipynb:cell 5" in done.stderr
    assert_repaired(tmp_path, done, "a.ipynb")
    after = json.loads((tmp_path / "a.ipynb").read_text())
    assert after["cells"][2]["source"] == ["%%time\n", "!true"]
    assert len(after["cells"][4]["source"]) == 4
    for at in (2, 4):
        after["cells"][at]["source"] = cells[at]["source"]
    assert after == book


@pytest.mark.parametrize("name", ["breast_cancer.py", "gene_selection.py"])
def test_the_examples_are_repaired(tmp_path, name):
    shutil.copy(Path(__file__).parents[2] / "examples" / name, tmp_path / "train.py")
    assert_repaired(tmp_path, patched(tmp_path))
